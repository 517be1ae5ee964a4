"""What every integration does the same way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypedDict, TypeVar

from jevbench.measure.policies import ALLOWLIST
from jevbench.runtime.decision import Decision
from jevbench.runtime.dispatcher import give_up
from jevbench.runtime.router import Router
from jevbench.runtime.safeguards import Safeguards

_UNNAMED = "agent"  # as a log with no names has it

T = TypeVar("T")


def twin(value: T, **changes: Any) -> T:
    """For a tool that is only read. Its own way to copy itself would rebuild it, for every tool at every step."""
    other = object.__new__(type(value))
    vars(other).update(vars(value), **changes)
    return other


class Options(TypedDict, total=False):
    """What every integration takes beside its router."""

    agent: str  # its name in the logs
    chat_model: str  # the model's real name, where the framework has an alias
    on_decision: Callable[[Decision], object]  # called after each reply


class Link:
    """A router with an integration's options. Bad ones raise here, and nothing does later."""

    def __init__(self, router: Router, options: Options) -> None:
        if not isinstance(router, Router):
            raise TypeError(f"Pass a Router, such as Router.load(FILE) or Router(log=PATH), not {router!r}.")
        if unknown := options.keys() - Options.__annotations__:
            raise TypeError(f"Unknown option {min(unknown)!r}. The options are {', '.join(Options.__annotations__)}.")
        self.router, self._options = router, options
        self._safeguards = Safeguards()

    def agent(self, frameworks_name: str | None = None) -> str | None:
        is_unnamed = self.router.file.agents == [_UNNAMED]
        return self._options.get("agent") or (None if is_unnamed else frameworks_name)

    def chat_model(self, frameworks_name: object) -> str:
        return self._options.get("chat_model") or str(frameworks_name or "")

    def swaps_menu(self, agent: str | None) -> bool:
        """Whether a step of this agent may have to be repeated with every tool. None stands for any agent."""
        file = self.router.file
        if not self.router.enabled or file.policy == ALLOWLIST:
            return False
        if file.plan is None:
            return True
        return any(plan.routed and not plan.deferral for name, plan in file.plan.items() if agent in (None, name))

    def may_repeat(self, agent: str | None, decision: Decision) -> bool:
        """Such a reply is held back until it is whole, so that nobody sees one that is then discarded."""
        return decision.applied and self.swaps_menu(agent)

    def repeats(self, agent: str | None, decision: Decision, reply: Any) -> bool:
        return self.swaps_menu(agent) and decision.should_repeat(reply)

    @contextmanager
    def guarding(self, decision: Decision | None = None) -> Iterator[None]:
        """For code that changes a request. On a fault the caller sends its own, and the decision says so."""
        try:
            yield
        except Exception as error:
            give_up(decision or Decision(), error, self._safeguards)

    def warn(self, message: str) -> None:
        self._safeguards.warn(message)

    def warn_of_unset_marks(self, decision: Decision, model: object, name: str) -> None:
        """Only Claude needs breakpoints."""
        if (decision.breakpoints and "claude" in name.lower()) or decision.long_lived is not None:
            self.warn(f"The tool router cannot set the plan's cache marks on {type(model).__name__}: set them there.")

    def finish(self, decision: Decision, reply: Any) -> None:
        decision.record(reply)
        try:
            if on_decision := self._options.get("on_decision"):
                on_decision(decision)
        except Exception as error:
            self.warn(f"The tool router's on_decision raised {type(error).__name__}.")
