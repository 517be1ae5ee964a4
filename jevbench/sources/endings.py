"""How a session ended, in the same few words for every format."""

NORMAL, TIMEOUT, NODE_SHUTDOWN, KILL, CRASH, UNKNOWN = "normal", "timeout", "node_shutdown", "kill", "crash", "unknown"
OPEN = "open"  # not finished yet
ABNORMAL = (TIMEOUT, NODE_SHUTDOWN, KILL, CRASH, UNKNOWN)

_MARKS = (
    (TIMEOUT, ("timeout", "timed_out", "max_", "limit", "budget", "exit_cost", "exit_context")),
    (KILL, ("kill", "interrupt", "abort", "cancel")),
    (CRASH, ("error", "crash", "exception", "exit_format", "exit_api")),
    (NORMAL, ("success", "stop", "submit", "complete", "done", "blocked", "solved")),
)


def brabo_ending(status: str | None, reason: str | None) -> str:
    text = reason or ""
    if "heartbeat_timeout" in text:
        return TIMEOUT
    if "node_shutdown" in text:
        return NODE_SHUTDOWN
    if "kill" in text.lower():
        return KILL
    if status == "closed_abnormally":
        return UNKNOWN if text in ("", "normal") else CRASH
    return NORMAL


def ending_of(outcome: str | None) -> str | None:
    """For the other formats' status words. Running into a limit counts as a time-out."""
    lowered = (outcome or "").lower()
    return next((ending for ending, marks in _MARKS if any(mark in lowered for mark in marks)), None)
