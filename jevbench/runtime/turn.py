"""One step on its way through the router."""

import time
from collections.abc import Callable, Collection, Hashable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from jevbench.jsontext import Json
from jevbench.model import Answer
from jevbench.runtime.catalog import Catalog, ToolChoice, narrow
from jevbench.runtime.decision import Decision
from jevbench.runtime.safeguards import WHOLE_CATALOG, Watch
from jevbench.runtime.threads import Thread

Api = Literal["anthropic", "responses", "chat", "litellm"]  # the last is a chat that is known to go through LiteLLM


class Options(TypedDict, total=False):
    """What every way to call the router takes."""

    chat_model: str
    always: Iterable[str]
    conversation: str | None


class BodyOptions(Options, total=False):
    api: Api | None


class RouteOptions(Options, total=False):
    system: Any
    tool_choice: Any


class DecideOptions(RouteOptions, total=False):
    api: Api | None
    thinking: Any


@dataclass(frozen=True)
class Request:
    """What the caller passed."""

    agent: str | None
    messages: Any
    tools: Any
    system: Any = None
    chat_model: str = ""
    tool_choice: Any = None
    always: Iterable[str] = ()
    conversation: str | None = None
    api: Api | None = None
    thinking: Any = None
    only_menu: bool = False  # the caller takes a list of tools, and nothing else
    cannot_repeat: bool = False  # the reply goes to the caller unseen, so a missing tool could not be made up for
    user: str | None = None  # the end user's id
    is_tail: bool = False  # the provider holds earlier messages, which are not known here
    is_chained: bool = False  # a later request may hold only what follows the reply
    stored_in: str | None = None  # a conversation that the provider keeps
    settings: Json = field(default_factory=dict)  # the body's other fields that a log needs


@dataclass
class Turn:
    request: Request
    watch: Watch
    timeout: float
    decision: Decision = field(default_factory=Decision)
    started: float = field(default_factory=time.monotonic)
    agent: str = "agent"
    tools: list[Any] = field(default_factory=list)
    menu: list[Any] = field(default_factory=list)
    catalog: Catalog | None = None
    thread: Thread | None = None
    marked: list[int] = field(default_factory=list)  # the positions of messages with a cache mark
    swaps_menu: bool = False
    pinned: frozenset[str] = frozenset()
    deferred: frozenset[str] = frozenset()  # the decision's, for looking up
    choice: ToolChoice = field(default_factory=ToolChoice)
    pending: "Future[Answer] | None" = None
    finish: Callable[[], None] | None = None  # what is left to do once `pending` is done, or has had its time
    consequence: str = WHOLE_CATALOG  # of a fallback from here on

    @property
    def time_left(self) -> float:
        return max(0.0, self.started + self.timeout - time.monotonic())

    def offer(self, catalog: Catalog, kept: Collection[str]) -> None:
        self.menu, self.decision.menu_after = narrow(self.tools, catalog, kept)
        self.decision.applied = len(self.decision.menu_after) < len(self.decision.menu_before)

    def fall_back(self, origin: str, reason: str, cause: Hashable = None) -> None:
        """`cause` stands in for a reason whose wording changes from step to step."""
        self.decision.fallback, self.decision.fallback_origin = reason, origin
        self.watch.safeguards.warn_of_fallback(origin, reason, cause, self.consequence)


@dataclass(frozen=True)
class Sent:
    """A step as it left. By the time of its reply, the caller may have changed its own lists."""

    request: Request
    thread: Thread
    length: int  # of its history, in the thread
    tools: list[Any]
    catalog: Catalog | None
    narrowed: bool  # by a policy that chooses at each step, unlike a fixed list
    started: float  # on the monotonic clock
