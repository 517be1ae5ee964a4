"""One variant in detail: for which agents it goes wrong, on which tools, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jevbench import model
from jevbench.arrays import RESERVED, Bools
from jevbench.measure.intervals import Rate
from jevbench.measure.misses import miss_causes
from jevbench.measure.scores.answers import ConfidenceCurve, LatencyAndCost, score_confidence, score_latency_and_cost
from jevbench.measure.scores.card import ScoreBasis, Scorecard
from jevbench.measure.scores.variants import Accuracy, score_accuracy
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import BOTH, Table

_MOST_ERROR_PAIRS = 200
_CONFUSION_TOOLS = 9
NO_TOOL, OTHER_TOOLS = "no tool", "other tools"


@dataclass(frozen=True)
class AgentAccuracy:
    top1_strict: Rate
    top1: Rate
    top2: Rate


@dataclass(frozen=True)
class ErrorPair:
    called: str
    chosen: str
    steps: int


@dataclass(frozen=True)
class ConfusionCounts:
    """Every answered step counts once, under its first call. The last two names stand for all the rest."""

    names: list[str]
    right: list[int]  # by the name that was called
    wrong: list[list[int]]  # by the name that was called, and then by the one that was chosen


@dataclass(frozen=True)
class VariantDetail:
    basis: ScoreBasis
    accuracy: Accuracy
    outliers: Sequence[str]
    top1_without_outliers: Rate | None
    top1_without_tool: Rate
    top1_fresh: Rate | None
    by_agent: dict[str, AgentAccuracy]
    error_pairs: list[ErrorPair]  # commonest first
    confusion: ConfusionCounts
    causes: dict[str, Rate]
    confidence: ConfidenceCurve | None
    latency_and_cost: LatencyAndCost | None


def score_variant_detail(
    card: Scorecard, answers: Answers, half: str, outliers: Sequence[str], seen_before: Bools | None = None
) -> VariantDetail:
    """`seen_before` are steps that an earlier round looked at; the rest are then scored apart."""
    study, table = card.study, card.study.table
    accuracy = score_accuracy(card, answers, half)
    at, overall = card.about(answers, half=half), card.about(answers, half=BOTH)
    answered, right = table.half(half) & answers.ok, study.top1(answers)

    without_outliers = fresh = None
    if outliers:
        among = answered & table.has_tool & card.steps_without(outliers)
        without_outliers = at.rate("top1_without_outliers", right, among, rule="equivalence")
    without_tool = at.rate("top1_without_tool", right, answered & ~table.has_tool, rule="equivalence")
    if seen_before is not None:
        fresh = overall.rate("top1_fresh", right, study.with_tool(BOTH) & answers.ok & ~seen_before, rule="equivalence")
    return VariantDetail(
        basis=card.basis(answers, half),
        accuracy=accuracy,
        outliers=outliers,
        top1_without_outliers=without_outliers,
        top1_without_tool=without_tool,
        top1_fresh=fresh,
        by_agent=_by_agent(at, answers, answered & table.has_tool),
        error_pairs=_error_pairs(at, answers, answered & ~right),
        confusion=_confusion(table, answers, answered, right),
        causes=_causes(at, answers, answered),
        confidence=score_confidence(at, answers, answered, half, "equivalence"),
        latency_and_cost=score_latency_and_cost(overall, answers, table.half(BOTH) & answers.ok),
    )


def _by_agent(card: Scorecard, answers: Answers, among: Bools) -> dict[str, AgentAccuracy]:
    strict, first, top_two = card.study.top1(answers, "strict"), card.study.top1(answers), card.study.top(answers, 2)
    return {
        agent: AgentAccuracy(
            top1_strict=card.rate("top1", strict, among & own, rule="strict", agent=agent),
            top1=card.rate("top1", first, among & own, rule="equivalence", agent=agent),
            top2=card.rate("top2", top_two, among & own, rule="equivalence", agent=agent),
        )
        for agent, own in card.agents(among)
    }


def _error_pairs(card: Scorecard, answers: Answers, wrong: Bools) -> list[ErrorPair]:
    table, steps = card.study.table, card.oldest_first(wrong)
    names = {RESERVED: model.NO_TOOL} | dict(enumerate(table.tools))
    called = [table.label_names[step] or model.NO_TOOL for step in steps]
    chosen = [names.get(choice, "?") for choice in answers.choice[steps].tolist()]
    pairs = []
    for (label, choice), times in Counter(zip(called, chosen, strict=True)).most_common(_MOST_ERROR_PAIRS):
        card.value("error_pair", times, label=label, choice=choice)
        pairs.append(ErrorPair(_in_words(label), _in_words(choice), times))
    return pairs


def _in_words(name: str) -> str:
    """JSON keeps the name that a text reply has in requests and answer files."""
    return NO_TOOL if name == model.NO_TOOL else name


def _confusion(table: Table, answers: Answers, answered: Bools, right: Bools) -> ConfusionCounts:
    """The tools that take part in the most errors are named."""
    called, wrong = np.full(len(table), RESERVED), answered & ~right
    steps, first_call = np.unique(table.calls.step, return_index=True)
    called[steps] = table.calls.tool[first_call]
    in_errors = Counter(tool for tool in [*called[wrong].tolist(), *answers.choice[wrong].tolist()] if tool >= 0)
    named = [tool for tool, _ in in_errors.most_common(_CONFUSION_TOOLS)]
    names = [*(table.tools[tool] for tool in named), OTHER_TOOLS, NO_TOOL]
    row, column = (
        np.select([tools == tool for tool in (*named, RESERVED)], [*range(len(named)), len(names) - 1], len(named))
        for tools in (called, answers.choice)
    )
    cells = np.bincount((row * len(names) + column)[wrong], minlength=len(names) ** 2).reshape(len(names), -1)
    return ConfusionCounts(names, np.bincount(row[answered & right], minlength=len(names)).tolist(), cells.tolist())


def _causes(card: Scorecard, answers: Answers, answered: Bools) -> dict[str, Rate]:
    causes = miss_causes(card.study, answers)
    missed = answered & np.logical_or.reduce(list(causes.values()))
    return {cause: card.rate("miss_cause", steps, missed, cause=cause) for cause, steps in causes.items()}
