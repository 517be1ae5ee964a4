"""The steps at which a router would have left the model without a tool that it needed, each as a short conversation."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from jevbench.analysis.costing import Costing
from jevbench.analysis.lineup import RouterLineup
from jevbench.arrays import RESERVED, Bools
from jevbench.cost.forecaster import Pull
from jevbench.cost.levers.search import Search
from jevbench.jsontext import compact, embedded
from jevbench.masking import mask
from jevbench.measure.misses import miss_causes
from jevbench.measure.policies import POLICIES
from jevbench.measure.scores.detail import NO_TOOL
from jevbench.model import Call
from jevbench.report.document import Document, Miss, ShownCall
from jevbench.report.misses import add_misses, cause_in_words
from jevbench.routers.answers import Answers
from jevbench.snapshot.store import Located
from jevbench.snapshot.table import BOTH
from jevbench.state.builder import cut

_MOST_EXPLORED = 500
_RECENT_CALLS = 3
_MOST_ARGUMENTS = 12
_REQUEST_CHARS, _MISSED_CHARS, _RECENT_CHARS = 600, 400, 120


@dataclass(frozen=True)
class _Missed:
    policy: str
    steps: Bools
    at_hand: Callable[[int], Collection[str]]  # the tools that a step would have had


def add_explorer(document: Document, lineup: RouterLineup, costing: Costing) -> None:
    """An even sample of what the plan's router misses; without one, of what a router's shorter menus would."""
    answers, table = costing.best[0], costing.study.table
    routed = next((pull for pull in costing.verdict.plan.pulls if pull.lever.answers), None)
    missed = _searched_for(routed) if routed and isinstance(routed.lever, Search) else _off_menu(costing, answers)
    every = np.flatnonzero(table.half(BOTH) & missed.steps)
    steps = every[:: max(1, math.ceil(len(every) / _MOST_EXPLORED))].tolist()
    causes, names = miss_causes(costing.study, answers), {RESERVED: NO_TOOL} | dict(enumerate(table.tools))
    misses = []
    for step, place in zip(steps, lineup.steps.view.snapshot.steps(table.steps.row[steps]), strict=True):
        guesses = (
            dict.fromkeys([int(answers.choice[step]), *answers.ranking[step].tolist()]) if answers.ok[step] else {}
        )
        cause = cause_in_words(next((cause for cause, fits in causes.items() if fits[step]), None))
        misses.append(_miss(place, cause, [names[guess] for guess in guesses if guess in names], missed.at_hand(step)))
    add_misses(document, misses, total=len(every), router=answers.name, policy=missed.policy, is_plans=bool(routed))


def _off_menu(costing: Costing, answers: Answers) -> _Missed:
    study, tested = costing.study, costing.tested
    policies = study.policies(answers)
    calibrated = (name for name in policies if POLICIES[name].scores and POLICIES[name].routed)
    policy = next(calibrated, policies[-1 if study.frozen else 1])
    if tested and tested.policy in policies:
        policy = tested.policy
    menus = study.menus(answers, policy)
    return _Missed(policy, menus.missed, menus.names)


def _searched_for(pull: Pull) -> _Missed:
    lever = pull.lever
    assert isinstance(lever, Search) and lever.policy
    workload, appended = lever.deferring.workload, lever.deferring.appended(lever.deferred, lever.offers)
    table, lacking = workload.table, lever.deferring.unforeseen(lever.deferred, appended)

    def at_hand(step: int) -> list[str]:
        row, first = workload.row[step], workload.opener[step]
        has = workload.definitions.offered[row] & ~lever.deferred[row]
        has[appended.tool[(first <= appended.step) & (appended.step <= step)]] = True
        has[table.calls.tool[(first <= table.calls.step) & (table.calls.step < step)]] = True
        return [table.tools[column] for column in np.flatnonzero(has)]

    searches = np.bincount(lacking.step, minlength=len(table)) > 0
    return _Missed(lever.policy, searches & pull.mask[table.steps.agent] & lever.deferring.able_steps, at_hand)


def _miss(place: Located, cause: str, expected: list[str], at_hand: Collection[str]) -> Miss:
    step, so_far = place.step, place.conversation.steps[: place.index + 1]
    said_at = max((at for at, each in enumerate(so_far) if each.user is not None), default=0)
    before = [call for each in so_far[max(said_at, step.execution_start) : -1] for call in each.calls]
    return Miss(
        step=step.id,
        agent=place.conversation.agent,
        cause=cause,
        request=cut(step.kickoff or step.request or so_far[said_at].user or "", _REQUEST_CHARS),
        calls_omitted=max(0, len(before) - _RECENT_CALLS),
        recent=[
            ShownCall(call.tool, _arguments(call, _RECENT_CHARS), cut(call.result or "", _RECENT_CHARS))
            for call in before[-_RECENT_CALLS:]
        ],
        expected=expected,
        at_hand=list(at_hand),
        calls=[
            ShownCall(call.tool, _arguments(call, _MISSED_CHARS), missed=call.tool not in at_hand)
            for call in step.calls
        ],
    )


def _arguments(call: Call, most_chars: int) -> list[tuple[str, str]]:
    """Masked as a whole first, since a value may be a secret only by its name."""
    masked = mask(call.arguments)
    parsed = embedded(masked)
    if not isinstance(parsed, dict) or len(parsed) > _MOST_ARGUMENTS:
        return [("", cut(masked, most_chars))] if masked else []
    texts = {name: value if isinstance(value, str) else compact(value) for name, value in parsed.items()}
    return [(cut(name, _RECENT_CHARS), cut(text, most_chars)) for name, text in texts.items()]
