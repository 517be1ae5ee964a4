"""Asks a decision server about recorded steps, and prices that beforehand."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import msgspec

from jevbench.arrays import Ints
from jevbench.errors import JevbenchError, Stopped
from jevbench.jsontext import encode
from jevbench.masking import MASK
from jevbench.model import BYTES_PER_TOKEN, NO_TOOL, Answer, Toolset
from jevbench.providers.batch import FAILURES_OF_A_BAD_SETUP, outage, run_jobs
from jevbench.providers.client import Budget, Client, Request
from jevbench.providers.decisions import decision_request
from jevbench.providers.faults import Fault, Remedy
from jevbench.providers.ledger import Ledger, Series
from jevbench.routers.shortlist import Shortlists, is_too_large
from jevbench.snapshot.store import Snapshot
from jevbench.state.question import decision_body, question
from jevbench.state.variants import VARIANTS

MAX_STATE_BYTES = 32_000
_CHUNK = 256


@dataclass(frozen=True)
class Item:
    step: str
    request: Request
    problem: str | None  # why it cannot be sent, with the remedy


@dataclass(frozen=True)
class Plan:
    """What to ask."""

    snapshot: Snapshot
    rows: Ints
    series: Sequence[Series]
    answered_elsewhere: Mapping[str, Collection[str]]  # step ids by variant, from brabo's files
    shortlists: Shortlists
    repeats: int = 1
    max_state_bytes: int = MAX_STATE_BYTES

    def __len__(self) -> int:
        return len(self.rows) * len(self.series) * self.repeats

    def items(self, series: Series, repeat: int = 0) -> Iterator[Item]:
        variant = VARIANTS[series.variant]
        questions: dict[Toolset, tuple[msgspec.Raw, set[str]]] = {}
        for place, state in self.snapshot.states(self.rows, variant):
            tools = place.step.tools or ()
            if tools not in questions or is_too_large(tools):
                if any(tool.name == NO_TOOL for tool in tools):
                    raise JevbenchError(f"A tool is named {NO_TOOL}, like the reserved option. Rename it.")
                listed = self.shortlists.options(place.row, tools)
                asked = question(listed, variant, self.snapshot.family(place.conversation).wording)
                questions[tools] = msgspec.Raw(encode(asked)), {NO_TOOL, *(tool.name for tool in listed)}
            asked_json, options = questions[tools]
            body = decision_body(series.model, state, asked_json)
            problem = None
            if len(body) > self.max_state_bytes and len(encode(state)) > self.max_state_bytes:
                problem = (
                    f"A state is over {self.max_state_bytes} bytes. Use a leaner variant, or raise --max-state-bytes."
                )
            yield Item(place.step.id, decision_request(series.endpoint, body, options, repeat), problem)


@dataclass
class Tally:
    requests: int = 0
    duplicates: int = 0
    answered: int = 0
    unsendable: int = 0
    to_send: int = 0
    tokens: int = 0
    masked: int = 0  # credentials hidden, over the requests to send
    problem: str | None = None
    failed: int = 0
    first_failure: str = ""
    budget: Budget = field(default_factory=Budget)


def _to_send(plan: Plan, ledger: Ledger | None, tally: Tally, record: bool) -> Iterator[Item]:
    seen: set[str] = set()
    for repeat in range(plan.repeats):
        for series in plan.series:
            elsewhere = () if repeat else plan.answered_elsewhere.get(series.variant, ())
            items = plan.items(series, repeat)
            while chunk := list(islice(items, _CHUNK)):
                if ledger and record and not repeat:
                    _note(chunk, ledger, series, plan.snapshot)
                for item in chunk:
                    tally.requests += 1
                    key, body = item.request.key, item.request.body
                    if item.step in elsewhere or (key not in seen and ledger and ledger.is_answered(key)):
                        tally.answered += 1
                    elif item.problem:
                        tally.unsendable, tally.problem = tally.unsendable + 1, item.problem
                    elif key in seen:
                        tally.duplicates += 1
                    else:
                        seen.add(key)
                        tally.to_send += 1
                        tally.tokens += math.ceil(len(body.decode()) / BYTES_PER_TOKEN)
                        tally.masked += body.count(MASK.encode())
                        yield item


def _note(chunk: list[Item], ledger: Ledger, series: Series, snapshot: Snapshot) -> None:
    ledger.note_asked(series, snapshot.manifest.id, ((item.step, item.request.key) for item in chunk))
    if unsendable := [item for item in chunk if item.problem]:
        ledger.keep_failures(
            (item.request.key, encode(Answer("too_large", detail=item.problem))) for item in unsendable
        )


def estimate(plan: Plan, ledger: Ledger | None) -> Tally:
    tally = Tally()
    for _ in _to_send(plan, ledger, tally, record=False):
        pass
    return tally


def ask(
    plan: Plan, client: Client, concurrency: int, progress: Callable[[int], None]
) -> tuple[Tally, JevbenchError | None]:
    """Returns what was met, and why the run is incomplete if it is."""
    ledger, tally = client.account.ledger, Tally()
    finished = measured = 0

    async def work(item: Item) -> Fault | None:
        nonlocal finished, measured
        reply = await client.send(item.request, tally.budget)
        finished += 1
        progress(tally.requests - tally.to_send + finished)
        if reply and reply.fault and reply.fault.remedy is Remedy.RETRY:
            return reply.fault
        measured += reply is None or reply.fault is None
        if reply and (failure := f"{reply.fault.status}, {reply.fault.message}" if reply.fault else reply.flaw):
            tally.failed += 1
            tally.first_failure = tally.first_failure or failure
        return None

    stop, unanswered = run_jobs(_to_send(plan, ledger, tally, record=True), work, [client], concurrency)
    if stop is None and measured:
        # Slowness is a measurement only while the server is seen to answer others.
        slow = [(item, fault) for item, fault in unanswered if fault.status == "timeout"]
        ledger.keep_failures(
            (item.request.key, encode(Answer("timeout", detail=fault.message))) for item, fault in slow
        )
        unanswered = [(item, fault) for item, fault in unanswered if fault.status != "timeout"]
    if stop is None and unanswered:
        fault = unanswered[0][1]
        partly = Stopped(
            f"{len(unanswered)} requests got no answer ({fault.message}). Run the same command to ask again."
        )
        stop = partly if measured else outage(fault)
    if stop is None and tally.problem and tally.unsendable == tally.requests:
        stop = JevbenchError(f"Nothing could be sent. {tally.problem}")
    if stop is None and tally.failed == finished >= FAILURES_OF_A_BAD_SETUP and not tally.answered:
        stop = JevbenchError(f"All {finished:,} requests failed, the first with: {tally.first_failure}")
    return tally, stop


def changed_answers(plan: Plan, ledger: Ledger) -> dict[str, tuple[int, int]]:
    """By step: how many repeats differ from the first answer, and how many were compared."""
    changes: dict[str, tuple[int, int]] = {}
    seen: set[str] = set()
    for series in plan.series:
        for item in plan.items(series):
            if item.request.key in seen:
                continue
            seen.add(item.request.key)
            keys = [item.request.key, *(f"{item.request.key}#{repeat}" for repeat in range(1, plan.repeats))]
            stored = [found[1] for key in keys if (found := ledger.answer(key)) and found[0]]
            choices = [msgspec.json.decode(body, type=Answer).choice for body in stored]
            differing, compared = changes.get(item.step, (0, 0))
            changes[item.step] = differing + sum(c != choices[0] for c in choices[1:]), compared + len(choices[1:])
    return changes
