"""The A/B test: a coding agent does each task with the router on and off."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jevbench.errors import Stopped
from jevbench.jsontext import Json, encode
from jevbench.live.loop import Chat, Tooling, Trace, run_loop
from jevbench.live.routing import AGENT, NOT_RECORDED, RouterHealth, Routing
from jevbench.live.runs import OFF, ON, Run, RunLog, run_name
from jevbench.live.tasks import Task
from jevbench.live.workspace import DEFINITIONS, Workspace
from jevbench.masking import mask
from jevbench.model import BYTES_PER_TOKEN, Step
from jevbench.providers.client import AtCeiling, Budget, Client, OutOfCredit, Refused
from jevbench.providers.faults import Fault
from jevbench.providers.waste import InvalidAnswers
from jevbench.runtime.file import RouterFile
from jevbench.sources.usage import record_usage

SYSTEM = (
    "You are a developer working on a small Python project. Act only through the tools. Read what you need, make the "
    "change with write_file, and run the tests with terminal: python3 -m unittest. Call report_done once they pass. "
    "If you cannot finish, call report_blocked and say why."
)
_TOKENS_ADDED, _TOKENS_WRITTEN = 400, 150
_ACCOUNT_CODES = (401, 402, 403, 407, 429)


@dataclass(frozen=True)
class Slot:
    model: str
    task: Task
    arm: str
    round: int


@dataclass(frozen=True)
class Protocol:
    models: Sequence[str]
    tasks: Sequence[Task]
    rounds: int
    iterations: int
    max_tokens: int
    reserve_usd: float
    router: RouterFile
    setup: str
    prompt_cache: bool = False
    provider: str | None = None

    def slots(self) -> Iterator[Slot]:
        for round_ in range(self.rounds):
            for model in self.models:
                for position, task in enumerate(self.tasks):
                    arms = (ON, OFF) if (position + round_) % 2 == 0 else (OFF, ON)
                    yield from (Slot(model, task, arm, round_) for arm in arms)

    def name(self, slot: Slot) -> str:
        return run_name(self.setup, slot.model, slot.task.name, slot.task.digest, slot.arm, slot.round)


def estimated_tokens(task: Task, steps: int) -> tuple[float, float]:
    """Input and output of one run with the whole catalog and no cache."""
    opening = (len(encode(DEFINITIONS)) + len(SYSTEM) + len(task.settings.prompt)) / BYTES_PER_TOKEN
    return steps * opening + _TOKENS_ADDED * steps * (steps - 1) / 2, steps * _TOKENS_WRITTEN


class Experiment:
    def __init__(self, protocol: Protocol, chats: dict[str, Client], decider: Client | None, log: RunLog) -> None:
        self.protocol, self.chats, self.decider, self.log = protocol, chats, decider, log
        self._health = RouterHealth()

    async def do(self, slot: Slot) -> None:
        account, name = self.chats[slot.model].account, self.protocol.name(slot)
        with account.ledger.claim(name) as mine:
            if not mine or name in self.log.refresh().runs:
                return
            if account.spent > account.ceiling - self.protocol.reserve_usd:
                raise AtCeiling(
                    f"Stopped before a new run: US$ {account.spent:.4f} of {account.ceiling:g} is spent, within "
                    "--reserve-usd of the ceiling. Run the same command with a higher --max-usd to go on."
                )
            with tempfile.TemporaryDirectory(prefix="jevbench-task-", ignore_cleanup_errors=True) as folder:
                try:
                    self.log.append(*await self._run(slot, Path(folder)))
                except (Refused, OutOfCredit, InvalidAnswers) as error:
                    raise Stopped(f"{error} {NOT_RECORDED}") from None

    async def _run(self, slot: Slot, root: Path) -> tuple[Run, Json]:
        protocol = self.protocol
        slot.task.lay_out(root)
        # A cache matches from the first byte, and tools come first: with its own mark on every tool, an arm can
        # warm its own cache and never the other's.
        mark = "[A] " if slot.arm == ON else "[B] "
        tools = [
            tool | {"function": tool["function"] | {"description": mark + tool["function"]["description"]}}
            for tool in DEFINITIONS
        ]
        opening = [
            {"role": "system", "content": mark + SYSTEM},
            {"role": "user", "content": mask(slot.task.settings.prompt)},
        ]
        chat = Chat(self.chats[slot.model], protocol.max_tokens, Budget(tag="chat"), self._extra(slot))
        routing = Routing(protocol.router, self.decider, self._health, tools, slot.model)
        if slot.arm == OFF and self.decider and not self._health.was_asked:  # a resumed test may start with this arm
            await Routing(protocol.router, self.decider, self._health, tools, slot.model).route(opening)
        tooling, started = Tooling(tools, Workspace(root).run), time.monotonic()
        trace = await run_loop(chat, opening, tooling, protocol.iterations, routing.route if slot.arm == ON else None)
        seconds = time.monotonic() - started
        if trace.fault and not is_outcome(trace.fault, len(trace.turns)):
            raise Stopped(f"The chat server failed ({trace.fault.message}). {NOT_RECORDED}")
        solved = await slot.task.is_solved(root)
        run = Run(1, protocol.setup, slot.model, slot.task.name, slot.arm, slot.round, solved, trace.outcome, seconds)
        run.chat_usd, run.router_usd = chat.budget.spent, routing.budget.spent
        run.task_digest, run.error = slot.task.digest, trace.fault.message if trace.fault else None
        _count(run, trace)
        return run, _as_chat_log(run, opening, tools, trace)

    def _extra(self, slot: Slot) -> Json:
        extra: Json = {"cache_control": {"type": "ephemeral"}} if self.protocol.prompt_cache else {}
        if self.chats[slot.model].endpoint.is_openrouter:
            extra["session_id"] = f"jevbench-{self.protocol.setup}-{slot.arm}"  # keeps an arm on one provider
        if self.protocol.provider:
            extra["provider"] = {"only": [self.protocol.provider], "allow_fallbacks": False, "require_parameters": True}
        return extra


def is_outcome(fault: Fault, steps: int) -> bool:
    """What a provider does is part of the result. Our account, our network or a first request it rejects is not."""
    if fault.inside_200:
        return True
    return fault.code is not None and fault.code not in _ACCOUNT_CODES and (fault.code >= 500 or steps > 1)


def _count(run: Run, trace: Trace) -> None:
    for turn in trace.turns:
        run.steps += 1
        run.recovered += turn.completions[-1].recovered
        for completion in turn.completions:
            record_usage(usage := Step(), completion.usage)
            run.prompt_tokens += usage.input_tokens or 0
            run.cached_tokens += usage.cache_read or 0
            run.simulated |= completion.simulated
        if decision := turn.decision:
            run.applied += decision.applied
            run.fallbacks += decision.fallback is not None
            run.unrestricted += not decision.applied and decision.fallback is None
            run.repeats += decision.repeated
            run.outside_menu += len(decision.calls_outside_menu)


def _as_chat_log(run: Run, opening: list[Json], tools: list[Json], trace: Trace) -> Json:
    messages = list(opening)
    for turn in trace.turns:
        if not (reply := turn.completions[-1]).fault:
            routed = {"narrowed": turn.decision.applied, "router": turn.decision.as_dict()} if turn.decision else {}
            messages += [reply.message | {"usage": reply.usage, "timestamp": turn.at} | routed, *turn.results]
    described = {"id": run.name, "task_id": run.task, "agent": AGENT, "project": run.arm, "model": run.model}
    return described | {"outcome": run.outcome, "synthetic": run.simulated, "tools": tools, "messages": messages}
