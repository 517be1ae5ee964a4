"""The router that an agent calls before each step."""

import math
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from jevbench.errors import JevbenchError
from jevbench.jsontext import Json
from jevbench.prices import Price, PriceBook
from jevbench.providers.endpoint import DEFAULT_MODEL, Endpoint, decisions_endpoint
from jevbench.runtime.asking import Asker, Submit
from jevbench.runtime.body import Body, own_copy
from jevbench.runtime.chains import Chains
from jevbench.runtime.chooser import Chooser
from jevbench.runtime.decision import Decision
from jevbench.runtime.dispatcher import Dispatcher, Switches, give_up, tool_names
from jevbench.runtime.file import RouterFile, brabo_rule, read_router_file
from jevbench.runtime.holdout import Holdout
from jevbench.runtime.narrowing import Narrower
from jevbench.runtime.preloading import Preloader
from jevbench.runtime.receipt import Listeners
from jevbench.runtime.safeguards import Safeguards
from jevbench.runtime.turn import BodyOptions, DecideOptions, Request, RouteOptions, Turn
from jevbench.storage import home

if TYPE_CHECKING:
    from jevbench.runtime.journal import Journal

TIMEOUT_SECONDS = 2.0

ToolT = TypeVar("ToolT")
ReplyT = TypeVar("ReplyT")
_Prepared = tuple[Json, Decision, Callable[[Any], Json | None]]  # the last gives the body to repeat after a reply


class Router:
    """Carries out an exported plan, one step at a time. A bad file or option raises here, and no step ever does.

        router = Router.load("router.json", log="agent.jsonl", holdout=0.1)
        reply, decision = router.send(request, client.messages.create)

    `Router(log=PATH)` with no file only records. `Router()` is brabo's rule, Jev with P3. Paid requests go through the
    ledger, under `max_usd_per_day`. docs/router.md has every option.
    """

    def __init__(
        self,
        file: RouterFile | None = None,
        *,
        enabled: bool | None = None,
        always: Iterable[str] = (),
        off_for: Iterable[str] = (),
        log: str | PathLike[str] | None = None,
        holdout: float = 0.0,
        model: str | None = None,
        endpoint: str | None = None,
        api_key: str | None = None,
        price: float | None = None,
        max_usd_per_day: float = 1.0,
        ledger_dir: str | PathLike[str] | None = None,
        timeout: float = TIMEOUT_SECONDS,
        submit: Submit | None = None,
    ) -> None:
        _check_numbers(timeout=timeout, max_usd_per_day=max_usd_per_day, price=price or 0, holdout=holdout)
        only_records = file is None and log is not None and enabled is None
        if only_records and (holdout or model or endpoint or api_key):
            raise ValueError(
                "Router(log=...) with no file only records. To route too, use Router.load(FILE, log=...), "
                "or pass enabled=True for brabo's rule, which pays Jev."
            )
        self.file = file = file or brabo_rule()
        self.enabled = not only_records if enabled is None else enabled
        self.timeout, self.always = timeout, tool_names(always)
        self.off_for = [off_for] if isinstance(off_for, str) else list(off_for)
        self.model = model or file.model or DEFAULT_MODEL

        self._safeguards, self._chains = Safeguards(), Chains()
        listeners = Listeners(self._safeguards, Holdout(holdout, self._safeguards), self._chains, self._journal(log))
        chooser, asker, kept_offers = Chooser(file), None, None
        if file.router == "jev" and not only_records:
            from jevbench.runtime.offers import KeptOffers

            folder = Path(ledger_dir or home())
            submit = submit or self._remote(endpoint, api_key, price, folder, max_usd_per_day)
            asker, kept_offers = Asker(chooser, self.model, submit), KeptOffers(folder, timeout)
        self._dispatcher = Dispatcher(file, listeners, Narrower(chooser, asker), Preloader(chooser, asker, kept_offers))

    @classmethod
    def load(cls, path: str | PathLike[str], **options: Any) -> Self:
        """Read a file made by `jevbench export`. Takes the constructor's options."""
        return cls(read_router_file(Path(path)), **options)

    def prepare(
        self, request: Mapping[str, Any], agent: str | None = None, **options: Unpack[BodyOptions]
    ) -> tuple[Json, Decision]:
        """The body to send in place of `request`, and the record. Keep your own history, not the prepared one.

        `request` is a body of Anthropic's Messages, OpenAI's Responses or a chat API, or an SDK's arguments for one. It
        is not changed. `agent` may be left out where the file knows only one. Give the reply to `decision.record`.
        """
        prepared, decision, _ = self._prepare(request, agent, options)
        return prepared, decision

    async def aprepare(
        self, request: Mapping[str, Any], agent: str | None = None, **options: Unpack[BodyOptions]
    ) -> tuple[Json, Decision]:
        """`prepare`, without blocking the event loop while a decision server answers."""
        prepared, decision, _ = await self._aprepare(request, agent, options)
        return prepared, decision

    def send(
        self,
        request: Mapping[str, Any],
        create: Callable[..., ReplyT],
        agent: str | None = None,
        **options: Unpack[BodyOptions],
    ) -> tuple[ReplyT, Decision]:
        """Prepare, call `create(**body)`, repeat if a narrowed menu got no tool call, and record.

        A stream is returned as it is, so P1 to P6 offer it every tool. Give its final message to `decision.record`.
        """
        prepared, decision, repeat_of = self._prepare(request, agent, options, by_send=True)
        reply = create(**prepared)
        if not prepared.get("stream"):
            if whole := repeat_of(reply):
                reply = create(**whole)
            decision.record(reply)
        return reply, decision

    async def asend(
        self,
        request: Mapping[str, Any],
        create: Callable[..., Awaitable[ReplyT]],
        agent: str | None = None,
        **options: Unpack[BodyOptions],
    ) -> tuple[ReplyT, Decision]:
        """`send`, for a `create` that is awaited."""
        prepared, decision, repeat_of = await self._aprepare(request, agent, options, by_send=True)
        reply = await create(**prepared)
        if not prepared.get("stream"):
            if whole := repeat_of(reply):
                reply = await create(**whole)
            decision.record(reply)
        return reply, decision

    def decide(
        self, agent: str | None, messages: Sequence[Any], tools: Sequence[Any], **options: Unpack[DecideOptions]
    ) -> Decision:
        """What `prepare` would do, for code that builds the body itself, as a framework does.

        Offer `menu_after`, defer `deferred` with the provider's search, and load each of `insertions` at its place.
        `messages` is the whole history, in any shape that a log may have, and without earlier insertions.
        """
        return self._dispatcher.run(Request(agent, messages, tools, **options), self._switches).decision

    async def adecide(
        self, agent: str | None, messages: Sequence[Any], tools: Sequence[Any], **options: Unpack[DecideOptions]
    ) -> Decision:
        """`decide`, without blocking the event loop while a decision server answers."""
        return (await self._dispatcher.arun(Request(agent, messages, tools, **options), self._switches)).decision

    def route(
        self, agent: str | None, messages: Sequence[Any], tools: Sequence[ToolT], **options: Unpack[RouteOptions]
    ) -> tuple[list[ToolT], Decision]:
        """The tools to offer, in catalog order, and the record. On any failure the menu is the whole catalog.

        `system`, `chat_model` and `tool_choice` are those of the request that you are about to send. `always` adds
        to the router's own pinned tools, for this step.
        """
        turn = self._dispatcher.run(Request(agent, messages, tools, only_menu=True, **options), self._switches)
        return turn.menu, turn.decision

    async def aroute(
        self, agent: str | None, messages: Sequence[Any], tools: Sequence[ToolT], **options: Unpack[RouteOptions]
    ) -> tuple[list[ToolT], Decision]:
        """`route`, without blocking the event loop while a decision server answers."""
        turn = await self._dispatcher.arun(Request(agent, messages, tools, only_menu=True, **options), self._switches)
        return turn.menu, turn.decision

    def step(
        self,
        agent: str | None,
        messages: Sequence[Any],
        tools: Sequence[ToolT],
        call: Callable[[list[ToolT]], ReplyT],
        **options: Unpack[RouteOptions],
    ) -> tuple[ReplyT, Decision]:
        """Route, `call` the chat model with the menu, repeat with every tool if it called none, and record."""
        tools = list(tools) if isinstance(tools, Iterator) else tools
        menu, decision = self.route(agent, messages, tools, **options)
        reply = call(menu)
        if decision.should_repeat(reply):
            reply = call(list(tools))
        decision.record(reply)
        return reply, decision

    async def astep(
        self,
        agent: str | None,
        messages: Sequence[Any],
        tools: Sequence[ToolT],
        call: Callable[[list[ToolT]], Awaitable[ReplyT]],
        **options: Unpack[RouteOptions],
    ) -> tuple[ReplyT, Decision]:
        """`step`, for a `call` that is awaited."""
        tools = list(tools) if isinstance(tools, Iterator) else tools
        menu, decision = await self.aroute(agent, messages, tools, **options)
        reply = await call(menu)
        if decision.should_repeat(reply):
            reply = await call(list(tools))
        decision.record(reply)
        return reply, decision

    @property
    def _switches(self) -> Switches:
        return Switches(self.enabled, self.off_for, self.always, self.timeout)

    def _prepare(self, request: Any, agent: str | None, options: BodyOptions, by_send: bool = False) -> _Prepared:
        body = self._read(request, agent, options, by_send)
        if not isinstance(body, Body):
            return body
        return self._written(body, self._dispatcher.run(body.request, self._switches))

    async def _aprepare(
        self, request: Any, agent: str | None, options: BodyOptions, by_send: bool = False
    ) -> _Prepared:
        body = self._read(request, agent, options, by_send)
        if not isinstance(body, Body):
            return body
        return self._written(body, await self._dispatcher.arun(body.request, self._switches))

    def _read(self, request: Any, agent: str | None, options: BodyOptions, by_send: bool) -> Body | _Prepared:
        """What cannot be read is ready to go as it is."""
        for name in options.keys() - BodyOptions.__optional_keys__:
            raise TypeError(f"Unexpected keyword argument {name!r}.")
        try:
            request = own_copy(request)
            return Body(request, agent, options, self._chains, by_send)
        except Exception as error:
            return self._untouched(request, Decision(), error)

    def _written(self, body: Body, turn: Turn) -> _Prepared:
        def repeat_of(reply: Any) -> Json | None:
            is_needed = turn.swaps_menu and turn.decision.should_repeat(reply)
            return body.prepared(turn, with_every_tool=True) if is_needed else None

        try:
            prepared = body.prepared(turn)
        except Exception as error:
            return self._untouched(body.fields, turn.decision, error)
        turn.decision.latency_ms = (time.monotonic() - turn.started) * 1000
        return prepared, turn.decision, repeat_of

    def _untouched(self, request: Any, decision: Decision, error: Exception) -> _Prepared:
        give_up(decision, error, self._safeguards)
        return request, decision, lambda _: None

    def _journal(self, log: str | PathLike[str] | None) -> "Journal | None":
        if log is None:
            return None
        from jevbench.runtime.journal import Journal

        journal = Journal(Path(log).expanduser().absolute())
        try:
            journal.check()
        except OSError as error:  # an agent must still start, and the fault may pass
            self._safeguards.warn(f"The tool router could not log a call: {error}")
        return journal

    def _remote(self, url: str | None, key: str | None, price: float | None, folder: Path, daily_usd: float) -> Submit:
        from jevbench.runtime.remote import Remote

        file, name = self.file, self.model
        server = decisions_endpoint(url or file.endpoint)
        given = Price(price, 0) if price is not None else file.price if name == file.model else None

        def connect() -> tuple[Endpoint, Price]:
            if not (known := given or PriceBook().find(name)):
                raise JevbenchError(f"No price is known for {name}. Pass price=, in US$ per million tokens.")
            return server.with_key(key=key), known

        return Remote(connect, name, folder, daily_usd, self.timeout).submit


def _check_numbers(**options: Any) -> None:
    for option, value in options.items():
        if not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise ValueError(f"{option} must be a finite number that is not negative, not {value!r}.")
    if options["holdout"] > 1 or options["holdout"] is True:
        raise ValueError(f"holdout is a share from 0 to 1, such as 0.1, not {options['holdout']!r}.")
