"""The router that an agent calls before each step."""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from jevbench.errors import JevbenchError
from jevbench.family import matches
from jevbench.model import BYTES_PER_TOKEN, NO_TOOL, Answer
from jevbench.prices import Price, PriceBook
from jevbench.providers.endpoint import DEFAULT_MODEL, Endpoint, decisions_endpoint
from jevbench.runtime.chooser import Chooser, Situation
from jevbench.runtime.decision import CODE, INFRA, MODEL, Decision
from jevbench.runtime.file import RouterFile, brabo_rule, read_router_file
from jevbench.runtime.memory import read_catalog
from jevbench.state.question import MAX_LABELS, decision_body, question
from jevbench.state.variants import VARIANTS
from jevbench.storage import home

MAX_REQUEST_TOKENS = 8000
TIMEOUT_SECONDS = 2.0

ToolT = TypeVar("ToolT")
ReplyT = TypeVar("ReplyT")
Submit = Callable[[bytes, Collection[str]], "Future[Answer]"]

_ORIGINS = dict.fromkeys(("resposta_invalida", "escolha_fora_das_opcoes", "refused"), MODEL)
_log = logging.getLogger("jevbench")


@dataclass
class _Turn:
    tools: list[Any] = field(default_factory=list)
    names: list[str | None] = field(default_factory=list)
    decision: Decision = field(default_factory=Decision)
    started: float = field(default_factory=time.monotonic)
    situation: Situation | None = None
    pending: "Future[Answer] | None" = None


class Router:
    """Narrows an agent's tools before a step. `route` never raises: on any failure the menu is the whole catalog.

    Without a file it is brabo's rule, Jev with P3. Paid requests go through the ledger, under `max_usd_per_day`.
    """

    def __init__(
        self,
        file: RouterFile | None = None,
        *,
        enabled: bool = True,
        off_for: Iterable[str] = (),
        model: str | None = None,
        endpoint: str | None = None,
        api_key: str | None = None,
        price: float | None = None,
        max_usd_per_day: float = 1.0,
        ledger_dir: str | PathLike[str] | None = None,
        timeout: float = TIMEOUT_SECONDS,
        submit: Submit | None = None,
    ) -> None:
        for option, value in (("timeout", timeout), ("max_usd_per_day", max_usd_per_day), ("price", price or 0)):
            if not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise ValueError(f"{option} must be a finite number that is not negative, not {value!r}.")
        self.file = file = file or brabo_rule()
        self.enabled, self.timeout = enabled, timeout
        self.off_for = [off_for] if isinstance(off_for, str) else list(off_for)
        self.model = name = model or file.model or DEFAULT_MODEL
        self._chooser = Chooser(file)
        self._warned: set[str] = set()
        self._submit = submit if file.router == "jev" else None
        if file.router == "jev" and submit is None:
            from jevbench.runtime.remote import Remote

            server = decisions_endpoint(endpoint or file.endpoint)
            given = Price(price, 0) if price is not None else file.price if name == file.model else None

            def connect() -> tuple[Endpoint, Price]:
                if not (known := given or PriceBook().find(name)):
                    raise JevbenchError(f"No price is known for {name}. Pass price=, in US$ per million tokens.")
                return server.with_key(key=api_key), known

            self._submit = Remote(connect, name, Path(ledger_dir or home()), max_usd_per_day, timeout).submit

    @classmethod
    def load(cls, path: str | PathLike[str], **options: Any) -> Self:
        """Read a file made by `jevbench export`. Takes the constructor's options."""
        return cls(read_router_file(Path(path)), **options)

    def route(
        self, agent: str, messages: Sequence[Any], tools: Sequence[ToolT], *, system: Any = None, chat_model: str = ""
    ) -> tuple[list[ToolT], Decision]:
        """The tools to offer, in catalog order, and the record. `system` is for Anthropic's separate field."""
        turn = self._begin(agent, messages, tools, system, chat_model)
        if turn.pending:
            wait([turn.pending], self._time_left(turn))
        return self._finish(turn)

    async def aroute(
        self, agent: str, messages: Sequence[Any], tools: Sequence[ToolT], *, system: Any = None, chat_model: str = ""
    ) -> tuple[list[ToolT], Decision]:
        turn = self._begin(agent, messages, tools, system, chat_model)
        if turn.pending:
            import asyncio

            waiting = asyncio.wrap_future(turn.pending)
            waiting.add_done_callback(lambda done: done.cancelled() or done.exception())  # read by _finish instead
            await asyncio.wait([waiting], timeout=self._time_left(turn))
        return self._finish(turn)

    def step(
        self,
        agent: str,
        messages: Sequence[Any],
        tools: Sequence[ToolT],
        call: Callable[[list[ToolT]], ReplyT],
        **options: Any,
    ) -> tuple[ReplyT, Decision]:
        """Route, `call` the chat model with the menu, and repeat with every tool if it called none."""
        menu, decision = self.route(agent, messages, tools, **options)
        reply = call(menu)
        return (call(list(tools)) if decision.should_repeat(reply) else reply), decision

    async def astep(
        self,
        agent: str,
        messages: Sequence[Any],
        tools: Sequence[ToolT],
        call: Callable[[list[ToolT]], Awaitable[ReplyT]],
        **options: Any,
    ) -> tuple[ReplyT, Decision]:
        menu, decision = await self.aroute(agent, messages, tools, **options)
        reply = await call(menu)
        return (await call(list(tools)) if decision.should_repeat(reply) else reply), decision

    def _time_left(self, turn: _Turn) -> float:
        return max(0.0, turn.started + self.timeout - time.monotonic())

    def _begin(self, agent: str, messages: Any, tools: Any, system: Any, chat_model: str) -> _Turn:
        turn = _Turn()
        decision = turn.decision
        try:
            turn.tools = list(tools or ())
            turn.names, catalog = read_catalog(turn.tools)
            decision.menu_before = decision.menu_after = [name for name in turn.names if name]
            if not self.enabled or len(decision.menu_before) < 2 or matches(chat_model or "", self.off_for):
                return turn
            decision.asked, decision._repeats = True, self.file.policy != "P7"
            if NO_TOOL in turn.names:
                return self._fall_back(turn, CODE, f"a tool is named {NO_TOOL}, like the reserved option")
            turn.situation = self._chooser.read(agent, messages, catalog, system)
            decision.previous_tool = turn.situation.previous
            if self._submit:
                asked = question(turn.situation.columns.tools, VARIANTS[self.file.variant], self.file.family.wording)
                body = decision_body(self.model, self._chooser.state(turn.situation), asked)
                tokens = math.ceil(len(body.decode()) / BYTES_PER_TOKEN)
                if tokens > MAX_REQUEST_TOKENS or len(turn.names) >= MAX_LABELS:
                    return self._fall_back(
                        turn, CODE, f"the request is too large: {tokens} tokens, {len(turn.names)} tools"
                    )
                turn.pending = self._submit(body, {NO_TOOL, *decision.menu_before})
        except Exception as error:
            turn.situation = None
            self._fall_back(turn, CODE, f"the step could not be read: {type(error).__name__}")
        return turn

    def _fall_back(self, turn: _Turn, origin: str, reason: str) -> _Turn:
        turn.decision.fallback, turn.decision.fallback_origin = reason, origin
        if origin not in self._warned:  # once: a wrong key must not go unnoticed, nor flood the log
            self._warned.add(origin)
            _log.warning("The tool router offered the whole catalog (%s): %s", origin, reason)
        return turn

    def _answer(self, turn: _Turn) -> Answer | None:
        pending = turn.pending
        if pending is None:
            return Answer("too_large") if turn.decision.fallback else None
        if not pending.done() or pending.cancelled():
            pending.cancel()
            answer = Answer("timeout", detalhe=f"no reply within {self.timeout:g} s")
        elif error := pending.exception():
            answer = Answer(
                "erro_http", detalhe=str(error) if isinstance(error, JevbenchError) else type(error).__name__
            )
        else:
            answer = pending.result()
        turn.decision.cost_usd = answer.custoUsd
        if answer.status != "ok":
            self._fall_back(turn, _ORIGINS.get(answer.status, INFRA), f"{answer.status}: {answer.detalhe}")
        return answer

    def _finish(self, turn: _Turn) -> tuple[list[Any], Decision]:
        decision, menu = turn.decision, turn.tools
        try:
            if turn.situation:
                kept = self._chooser.decide(turn.situation, self._answer(turn), decision)
                if not decision.fallback:
                    menu = [tool for tool, name in zip(menu, turn.names, strict=True) if name in kept or not name]
                    decision.menu_after = [name for name in decision.menu_before if name in kept]
        except Exception as error:
            self._fall_back(turn, CODE, f"the menu could not be made: {type(error).__name__}")
        decision.applied = len(menu) < len(turn.tools)
        decision.latency_ms = (time.monotonic() - turn.started) * 1000
        return menu, decision
