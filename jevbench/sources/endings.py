"""How a session ended, in the same few words for every format."""

import re
from functools import lru_cache

NORMAL, TIMEOUT, NODE_SHUTDOWN, KILL, CRASH, UNKNOWN = "normal", "timeout", "node_shutdown", "kill", "crash", "unknown"
OPEN = "open"  # not finished yet
ABNORMAL = (TIMEOUT, NODE_SHUTDOWN, KILL, CRASH, UNKNOWN)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_NO_TROUBLE = re.compile(r"\b(?:no|not|without|zero|0) (?:errors?|exceptions?|fail\w*|timeouts?|timed out|killed)\b")
_DONE = r"(?:succe|stop|submit|complet|done|finish|blocked|(?:re)?solved)"
# The first that matches decides. Each matches from the start of a word.
_MARKS = (
    (TIMEOUT, re.compile(r"\b(?:timeout|time[d]? out|max |limit|budget|exit cost|exit context)")),
    (KILL, re.compile(r"\b(?:kill|sigkill|interrupt|abort|cancel)")),
    (CRASH, re.compile(r"\b(?:error|crash|exception|exit format|exit api)")),
    (UNKNOWN, re.compile(rf"\b(?:fail|abandon|(?:un|in|non ?|not (?:yet )?|no |never |partial(?:ly)? )(?!bl){_DONE})")),
    (NORMAL, re.compile(rf"\b{_DONE}")),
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


@lru_cache(maxsize=256)
def ending_of(outcome: str | None) -> str | None:
    """For the other formats' status words. Running into a limit counts as a time-out."""
    if not outcome:
        return None
    words = _NO_TROUBLE.sub("", " ".join(_WORD.findall(outcome)).lower())
    return next((ending for ending, marks in _MARKS if marks.search(words)), None)
