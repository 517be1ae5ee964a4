"""Takes a step through the file's plan for its agent. Every way to call a `Router` ends here, and nothing raises."""

import time
from collections.abc import Iterable, Mapping
from concurrent.futures import wait
from dataclasses import dataclass

from jevbench.family import matches
from jevbench.runtime.catalog import read_catalog, read_tool_choice
from jevbench.runtime.decision import Decision
from jevbench.runtime.deferring import defer
from jevbench.runtime.file import RouterFile
from jevbench.runtime.holdout import HOLDOUT
from jevbench.runtime.narrowing import Narrower
from jevbench.runtime.plan import AgentPlan
from jevbench.runtime.preloading import Preloader
from jevbench.runtime.receipt import Listeners, Receipt
from jevbench.runtime.safeguards import CODE, Safeguards, Watch
from jevbench.runtime.shapes import NotUnderstood, describe
from jevbench.runtime.threads import Thread, Threads, listed_messages
from jevbench.runtime.turn import Request, Sent, Turn

_BY_POLICY = AgentPlan(routed=True)


def tool_names(always: Iterable[str]) -> frozenset[str]:
    names = [always] if isinstance(always, str) else list(always or ())
    for name in names:
        if not isinstance(name, str):
            raise NotUnderstood(f"always takes the names of tools, not {describe(name)}")
    return frozenset(names)


def reason_for(error: Exception) -> str:
    """Only our own messages are known to quote no conversation."""
    return str(error) if isinstance(error, NotUnderstood) else f"the step could not be read: {type(error).__name__}"


def give_up(decision: Decision, error: Exception, safeguards: Safeguards) -> None:
    """For a request that goes out as the caller made it, whatever had been decided."""
    decision.menu_after, decision.applied = decision.menu_before, False
    decision.deferred, decision.appended, decision.insertions = [], [], []
    decision.fallback, decision.fallback_origin = reason_for(error), CODE
    safeguards.warn_of_fallback(CODE, decision.fallback, did="left a request as it was")


@dataclass(frozen=True)
class Switches:
    enabled: bool
    off_for: list[str]
    always: frozenset[str]
    timeout: float


class Dispatcher:
    def __init__(self, file: RouterFile, listeners: Listeners, narrower: Narrower, preloader: Preloader) -> None:
        self._file, self._listeners, self._narrower, self._preloader = file, listeners, narrower, preloader
        self._agents = file.agents
        self._threads = Threads(tuple(file.family.injected))
        self._uses_ledger = file.router == "jev" and any(plan.deferral for plan in (file.plan or {}).values())

    def run(self, request: Request, switches: Switches) -> Turn:
        turn = self._begin(request, switches)
        if turn.pending:
            wait([turn.pending], turn.time_left)
        return self._finish(turn)

    async def arun(self, request: Request, switches: Switches) -> Turn:
        import asyncio

        if self._uses_ledger:  # which may wait for a lock or a disk
            turn = await asyncio.to_thread(self._begin, request, switches)
        else:
            turn = self._begin(request, switches)
        if turn.pending:
            waiting = asyncio.wrap_future(turn.pending)
            waiting.add_done_callback(lambda done: done.cancelled() or done.exception())  # read by _finish instead
            await asyncio.wait([waiting], timeout=turn.time_left)
        return await asyncio.to_thread(self._finish, turn) if self._uses_ledger else self._finish(turn)

    def _begin(self, request: Request, switches: Switches) -> Turn:
        turn = Turn(request, Watch(self._listeners.safeguards), switches.timeout)
        turn.decision._watch, is_on = turn.watch, switches.enabled
        try:
            is_on = is_on and not matches(request.chat_model or "", switches.off_for)
            turn.agent = request.agent or (self._agents[0] if len(self._agents) == 1 else turn.agent)
            turn.watch.caller = turn.agent, request.chat_model or ""
            self._read_tools(turn)
            if is_on or self._listeners.journal:
                turn.thread = self._threads.take(turn.agent, listed_messages(request.messages), request.system)
                turn.marked = sorted(turn.thread.marked)
                if not is_on and turn.catalog and turn.catalog.unread:
                    turn.watch.safeguards.warn(f"The tool router logs no tools: {turn.catalog.unread}")
                if is_on and (plan := self._plan(turn)):
                    self._carry_out(turn, turn.thread, plan, switches.always)
        except Exception as error:
            turn.finish = None
            if is_on:
                turn.fall_back(CODE, reason_for(error))
            elif self._listeners.journal:
                turn.watch.safeguards.warn(f"The tool router could not log a call: {reason_for(error)}")
        return turn

    def _read_tools(self, turn: Turn) -> None:
        tools = turn.request.tools
        turn.menu = turn.tools = list(tools or ())
        if isinstance(tools, str | Mapping):
            raise NotUnderstood(f"the tools are no list of definitions ({type(tools).__name__})")
        turn.catalog = read_catalog(turn.tools)
        turn.decision.menu_before = turn.decision.menu_after = list(turn.catalog.names)

    def _plan(self, turn: Turn) -> AgentPlan | None:
        """None for an agent that was measured, and for which nothing paid."""
        named = turn.request.agent
        if self._agents and (turn.agent not in self._agents or not (named or len(self._agents) == 1)):
            lack = f"does not know the agent {named!r}" if named else "needs agent="
            raise NotUnderstood(f"the router's file {lack}; it knows {', '.join(map(repr, self._agents[:10]))}")
        return _BY_POLICY if self._file.plan is None else self._file.plan.get(turn.agent)

    def _carry_out(self, turn: Turn, thread: Thread, plan: AgentPlan, always: frozenset[str]) -> None:
        request, decision, catalog, history = turn.request, turn.decision, turn.catalog, thread.history()
        decision.arm = self._listeners.holdout.arm(request, history, catalog)
        if decision.arm == HOLDOUT:
            return
        turn.watch.active = True
        if not request.only_menu:
            decision.breakpoints, decision.long_lived = plan.breakpoints, plan.long_lived
        elif plan.breakpoints or plan.long_lived is not None:
            turn.watch.safeguards.warn("The plan's cache marks are set only by Router.prepare.")
        if catalog is None or catalog.unread:
            raise NotUnderstood(catalog and catalog.unread)
        if len(catalog.names) < 2 or not (plan.routed or plan.deferral or plan.dropped):
            return
        turn.pinned = always | tool_names(request.always)
        for name in turn.pinned.difference(catalog.places, catalog.aliases):
            message = f"The tool router's always= names {name!r}, which agent {turn.agent!r} does not offer."
            turn.watch.safeguards.warn(message)
        turn.choice = read_tool_choice(request.tool_choice, catalog)
        if plan.deferral:
            defer(turn, catalog, history, plan.deferral, plan.dropped, self._preloader)
        else:
            self._narrower.begin(turn, catalog, history, plan.dropped, by_policy=plan.routed)

    def _finish(self, turn: Turn) -> Turn:
        decision, finish, turn.finish = turn.decision, turn.finish, None
        try:
            if finish:
                finish()
        except Exception as error:
            turn.fall_back(CODE, f"the decision could not be made: {type(error).__name__}")
        if thread := turn.thread:
            narrowed = turn.swaps_menu and decision.applied
            sent = Sent(turn.request, thread, len(thread.plain), turn.tools, turn.catalog, narrowed, turn.started)
            decision._receiver = Receipt(self._listeners, sent)
            self._threads.put_back(thread)
        decision.latency_ms = (time.monotonic() - turn.started) * 1000
        return turn
