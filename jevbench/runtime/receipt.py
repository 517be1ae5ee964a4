"""Takes one step's reply to all that wait for it: the log, the holdout, and the chains of responses."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jevbench.jsontext import Json, string
from jevbench.runtime.chains import Chains
from jevbench.runtime.decision import Decision
from jevbench.runtime.holdout import Holdout
from jevbench.runtime.reply import read_reply, reply_body
from jevbench.runtime.safeguards import Safeguards
from jevbench.runtime.shapes import NotUnderstood
from jevbench.runtime.turn import Sent

if TYPE_CHECKING:  # it loads the log readers, which a router with no log does not need
    from jevbench.runtime.journal import Journal


@dataclass(frozen=True)
class Listeners:
    safeguards: Safeguards
    holdout: Holdout
    chains: Chains
    journal: "Journal | None"


class Receipt:
    def __init__(self, listeners: Listeners, sent: Sent) -> None:
        self._listeners, self._sent = listeners, sent
        self._discarded: Any = None
        self._reply: Json | None = None
        self._call: str | None = None  # its id in the log
        self._outcome: Json = {}

    def discard(self, reply: Any) -> None:
        self._discarded = reply

    def record(self, decision: Decision, reply: Any, task: Any, success: Any) -> None:
        try:
            self._note_outcome(task, success)
            body = reply_body(reply)
            if body is not None and body != self._reply:
                self._reply = body
                self._remember(decision, body)
                self._log(decision, body)
            if self._outcome and self._listeners.journal:
                self._log_outcome(self._listeners.journal)
        except Exception as error:
            if self._listeners.journal:
                reason = str(error) if isinstance(error, NotUnderstood | OSError) else type(error).__name__
                self._listeners.safeguards.warn(f"The tool router could not log a call: {reason}")

    def _note_outcome(self, task: Any, success: Any) -> None:
        if task is not None:
            self._outcome["task"] = str(task)
        if success in (True, False):
            self._outcome["success"] = bool(success)
        elif success is not None:
            self._listeners.safeguards.warn("The tool router's log takes success=True or False, and nothing else.")

    def _log(self, decision: Decision, reply: Json) -> None:
        if journal := self._listeners.journal:
            self._call = journal.add_call(self._sent, decision, reply, self._discarded)
            self._discarded = None

    def _log_outcome(self, journal: "Journal") -> None:
        """A step that got no reply has no call of its own, so its conversation's last one stands in."""
        call = self._call or (self._sent.thread.logged and self._sent.thread.logged.call)
        if call:
            journal.add_outcome(call, self._outcome)
            self._outcome = {}

    def _remember(self, decision: Decision, reply: Json) -> None:
        sent, request, listeners = self._sent, self._sent.request, self._listeners
        if request.is_chained and not request.is_tail and isinstance(reply.get("output"), list):
            history = sent.thread.plain[: sent.length] + reply["output"]
            for name in (string(reply.get("id")), request.stored_in):
                listeners.chains.remember(name, history)
        with suppress(NotUnderstood):  # the log takes it all the same, and its reader names what it cannot read
            if listeners.holdout.share and (read := read_reply(reply)):
                listeners.holdout.note(read.calls, decision.arm)
