"""What each policy's menus cover, how far they narrow, and what they miss."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jevbench.arrays import Bools, Floats
from jevbench.measure.equivalence import RULES
from jevbench.measure.intervals import Difference, Rate, more_groups_needed
from jevbench.measure.policies import POLICIES
from jevbench.measure.scores.card import VALIDATION_HALF, ScoreBasis, Scorecard
from jevbench.routers.answers import UNASKED, Answers
from jevbench.snapshot.table import BOTH

REFERENCE_POLICY = "P3"  # what the others are compared with
SENSITIVITY_POLICIES = ("P1", "P2", REFERENCE_POLICY)
_POLICIES_IN_DETAIL = ("P1", REFERENCE_POLICY, "P5")
_MOST_MISSES = 10
_HALF_THE_STEPS = 0.5


@dataclass(frozen=True)
class Coverage:
    """A policy's standard figures, on steps with a tool. The two tables are by rule."""

    menu_size: float | None
    restricted: Rate
    some_call: dict[str, Rate]
    every_call: dict[str, Rate]


@dataclass(frozen=True)
class PolicyScores:
    coverage: Coverage
    covered_among_restricted: dict[str, Rate]  # by rule
    catalog_size: float | None
    catalog_tokens: float | None
    menu_tokens: float | None
    break_even_price: float | None
    guaranteed: Rate  # every tool on the menu serves
    disputed: int  # covered, but not guaranteed
    disputed_choice_right: int
    disputed_choice_wrong: int
    one_tool_menus_covering: Rate
    unrestricted_without_tool: Rate


@dataclass(frozen=True)
class CoverageWithoutOutliers:
    some_call: dict[str, Rate]  # by rule
    restricted: Rate


@dataclass(frozen=True)
class MenuMiss:
    called: str
    menu: tuple[str, ...]
    steps: int


@dataclass(frozen=True)
class PolicyDetail:
    by_agent: dict[str, tuple[Rate, Rate]]  # covered, and restricted
    misses: list[MenuMiss]  # commonest first


@dataclass(frozen=True)
class PolicyBar:
    """Whether a policy narrows enough and covers enough, on validation."""

    restricts_half: bool
    reaches_minimum: bool
    reaches_minimum_wilson: bool
    more_groups: int | None
    versus_reference: Difference | None


@dataclass(frozen=True)
class MenuScores:
    """Every policy on one router's answers. The innermost tables are by policy."""

    answers: Answers
    calibrated_for: float
    min_coverage: float
    outliers: Sequence[str]
    bases: dict[str, ScoreBasis]  # by half
    by_half: dict[str, dict[str, PolicyScores]]
    without_outliers: dict[str, CoverageWithoutOutliers]
    details: dict[str, PolicyDetail]
    bars: dict[str, PolicyBar]  # empty where the answers allow no conclusion


def score_coverage(card: Scorecard, answers: Answers, policy: str, half: str) -> Coverage:
    menus, at = card.study.menus(answers, policy), card.about(answers, half=half, policy=policy)
    among = _asked_with_tool(card, answers, half)
    size, restricted = at.mean("menu_size", menus.size, among), at.rate("restricted", menus.restricted, among)
    some_call, every_call = {}, {}
    for rule in RULES:
        some_call[rule] = at.rate("coverage", menus.covered(rule), among, rule=rule)
        every_call[rule] = at.rate("full_coverage", menus.fully_covered(rule), among, rule=rule)
    return Coverage(size, restricted, some_call, every_call)


def score_menus(card: Scorecard, answers: Answers, outliers: Sequence[str], min_coverage: float) -> MenuScores:
    policies, halves = card.study.policies(answers), [*card.halves(), BOTH]
    bases = {half: card.basis(answers, half) for half in (*halves, VALIDATION_HALF)}
    by_half, without_outliers, bars = {}, {}, {}
    for half in halves:
        by_half[half] = {policy: _score_policy(card, answers, policy, half) for policy in policies}
    if outliers:
        without_outliers = {policy: _score_without(card, answers, policy, outliers) for policy in policies}
    details = {policy: _score_detail(card, answers, policy) for policy in _POLICIES_IN_DETAIL if policy in policies}
    if bases[VALIDATION_HALF].gaps.conclusive:
        bars = {policy: _score_bar(card, answers, policy, min_coverage) for policy in policies[1:]}
    return MenuScores(
        answers=answers,
        calibrated_for=card.study.coverage,
        min_coverage=min_coverage,
        outliers=outliers,
        bases=bases,
        by_half=by_half,
        without_outliers=without_outliers,
        details=details,
        bars=bars,
    )


def score_sensitivity(card: Scorecard, variants: list[Answers]) -> list[tuple[ScoreBasis, dict[str, Coverage]]]:
    """For each variant, the coverage of the simplest policies on validation."""
    rows = []
    for answers in variants:
        by_policy = {policy: score_coverage(card, answers, policy, VALIDATION_HALF) for policy in SENSITIVITY_POLICIES}
        rows.append((card.basis(answers, VALIDATION_HALF), by_policy))
    return rows


def _asked(card: Scorecard, answers: Answers, half: str) -> Bools:
    """A failed answer counts, as the whole catalog: that is what production does."""
    steps: Bools = card.study.table.half(half) & (answers.status != UNASKED)
    return steps


def _asked_with_tool(card: Scorecard, answers: Answers, half: str) -> Bools:
    return _asked(card, answers, half) & card.study.table.has_tool


def _score_policy(card: Scorecard, answers: Answers, policy: str, half: str) -> PolicyScores:
    study, table, menus = card.study, card.study.table, card.study.menus(answers, policy)
    at, asked = card.about(answers, half=half, policy=policy), _asked(card, answers, half)
    among, covered, right = asked & table.has_tool, menus.covered(), study.top1(answers)
    tokens = np.nan_to_num(table.catalogs.tokens)
    before, after = study.whole.tokens(tokens), menus.tokens(tokens)
    guaranteed = np.count_nonzero(menus.matrix & study.serving["equivalence"].matrix, axis=1) == menus.size
    disputed = among & covered & ~guaranteed
    break_even = _break_even_price(answers, before - after, among) if POLICIES[policy].routed else None
    return PolicyScores(
        coverage=score_coverage(card, answers, policy, half),
        covered_among_restricted={
            rule: at.rate("covered_among_restricted", menus.covered(rule), among & menus.restricted, rule=rule)
            for rule in ("equivalence", "strict")
        },
        catalog_size=at.mean("catalog_size", table.catalog_size, among),
        catalog_tokens=at.mean("catalog_tokens", before, among),
        menu_tokens=at.mean("menu_tokens", after, among),
        break_even_price=at.value("break_even_price", break_even),
        guaranteed=at.rate("guaranteed", guaranteed, among, rule="equivalence"),
        disputed=at.count("disputed", disputed),
        disputed_choice_right=at.count("disputed_choice_right", disputed & right),
        disputed_choice_wrong=at.count("disputed_choice_wrong", disputed & ~right),
        one_tool_menus_covering=at.rate(
            "one_tool_menus_covering", covered, among & (menus.size == 1), rule="equivalence"
        ),
        unrestricted_without_tool=at.rate("unrestricted_without_tool", ~menus.restricted, asked & ~table.has_tool),
    )


def _break_even_price(answers: Answers, tokens_saved: Floats, among: Bools) -> float | None:
    """The input price per million at which the tokens saved pay the router's mean fee at every step."""
    if answers.cost is None:
        return None
    fees, saved = answers.cost[among & ~np.isnan(answers.cost)], float(tokens_saved[among].sum())
    return 1e6 * float(fees.mean()) * int(among.sum()) / saved if saved > 0 and len(fees) else None


def _score_without(card: Scorecard, answers: Answers, policy: str, outliers: Sequence[str]) -> CoverageWithoutOutliers:
    menus, at = card.study.menus(answers, policy), card.about(answers, half=BOTH, policy=policy)
    among = _asked_with_tool(card, answers, BOTH) & card.steps_without(outliers)
    return CoverageWithoutOutliers(
        some_call={rule: at.rate("coverage_without_outliers", menus.covered(rule), among, rule=rule) for rule in RULES},
        restricted=at.rate("restricted_without_outliers", menus.restricted, among),
    )


def _score_detail(card: Scorecard, answers: Answers, policy: str) -> PolicyDetail:
    table, menus = card.study.table, card.study.menus(answers, policy)
    at, covered = card.about(answers, half=VALIDATION_HALF, policy=policy), menus.covered()
    among = _asked_with_tool(card, answers, VALIDATION_HALF)
    by_agent = {}
    for agent, own in card.agents(among):
        by_agent[agent] = (
            at.rate("coverage", covered, among & own, rule="equivalence", agent=agent),
            at.rate("restricted", menus.restricted, among & own, agent=agent),
        )
    uncovered = Counter((table.label_names[step], menus.names(step)) for step in card.oldest_first(among & ~covered))
    misses = []
    for (label, menu), times in uncovered.most_common(_MOST_MISSES):
        at.value("menu_miss", times, label=label, menu=menu)
        misses.append(MenuMiss(label, menu, times))
    return PolicyDetail(by_agent, misses)


def _score_bar(card: Scorecard, answers: Answers, policy: str, min_coverage: float) -> PolicyBar:
    coverage = score_coverage(card, answers, policy, VALIDATION_HALF)
    at, covered = card.about(answers, half=VALIDATION_HALF, policy=policy), coverage.some_call["equivalence"]
    more_groups, difference = more_groups_needed(covered, min_coverage), None
    at.value("more_groups", more_groups)
    if policy != REFERENCE_POLICY:
        own, reference = (card.study.menus(answers, name).covered() for name in (policy, REFERENCE_POLICY))
        among = _asked_with_tool(card, answers, VALIDATION_HALF)
        difference = at.difference("coverage_difference", own, reference, among, versus=REFERENCE_POLICY)
    bar = PolicyBar(
        restricts_half=(coverage.restricted.value or 0) >= _HALF_THE_STEPS,
        reaches_minimum=covered.lower >= min_coverage,
        reaches_minimum_wilson=bool(covered.wilson and covered.wilson[0] >= min_coverage),
        more_groups=more_groups,
        versus_reference=difference,
    )
    at.value("restricts_half", bar.restricts_half)
    at.value("reaches_minimum", bar.reaches_minimum)
    at.value("reaches_minimum_wilson", bar.reaches_minimum_wilson)
    return bar
