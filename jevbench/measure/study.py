"""Routers and policies scored on one table, each computed once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, Scores, distinct, whole_runs
from jevbench.measure.calibration import learn_habits, learn_threshold
from jevbench.measure.equivalence import RULES, Serving
from jevbench.measure.intervals import Rate, rate
from jevbench.measure.policies import (
    ALLOWLIST,
    POLICIES,
    WHOLE,
    Batch,
    Deferral,
    Habits,
    Threshold,
    allowlist_scores,
    menus,
    policy_scores,
)
from jevbench.routers.answers import OK, UNASKED, Answers, from_records
from jevbench.snapshot.table import BOTH, Table

MOST_GAPS = 0.05
MIN_NARROWED = 0.5  # a router that narrows fewer steps is not worth running
_BATCH_CELLS = 2**18  # steps × tools


@dataclass(frozen=True)
class Frozen:
    """What an exported router learned elsewhere, to be scored here unchanged."""

    policy: str
    threshold: Threshold
    habits: Habits  # one row per agent of this table
    deferrals: dict[str, Deferral] = field(default_factory=dict)  # by agent


@dataclass(frozen=True)
class Gaps:
    failed: int
    unasked: int
    steps: int

    @property
    def conclusive(self) -> bool:
        return self.failed + self.unasked <= MOST_GAPS * self.steps


def gaps(answers: Answers, among: Bools) -> Gaps:
    status = answers.status[among]
    unasked = int((status == UNASKED).sum())
    return Gaps(int((status != OK).sum()) - unasked, unasked, len(status))


class Menus:
    """The menu at every step, stored once for each distinct menu."""

    def __init__(self, study: "Study", matrix: Bools, threshold: Threshold | None = None) -> None:
        table = self._table = study.table
        self.threshold = threshold or Threshold()
        self._serving, self._servable = study.serving, study.servable
        hashes = _row_hashes(matrix)
        examples, self._index = distinct(hashes + table.steps.catalog.astype(np.uint64))
        self._distinct, self._hashes, self._catalog = matrix[examples], hashes[examples], table.steps.catalog[examples]
        self.restricted: Bools = self.size < table.catalog_size
        self._covered: dict[str, Bools] = {}
        self._fully_covered: dict[str, Bools] = {}

    @property
    def identity(self) -> np.ndarray:
        """For each step, a hash of its menu."""
        return self._hashes.take(self._index)

    @property
    def size(self) -> Ints:
        sizes: Ints = self._distinct.sum(1).take(self._index)
        return sizes

    def covered(self, rule: str = "equivalence") -> Bools:
        """The steps at which the menu serves some call."""
        if rule not in self._covered:
            self._covered[rule] = self._serving[rule].some_call(self.matrix)
        return self._covered[rule]

    def fully_covered(self, rule: str = "equivalence") -> Bools:
        """The steps at which it serves every call."""
        if rule not in self._fully_covered:
            self._fully_covered[rule] = self._serving[rule].every_call(self.matrix)
        return self._fully_covered[rule]

    @cached_property
    def missed(self) -> Bools:
        """Steps with a call that the catalog could serve, and the menu could not."""
        missed: Bools = self._servable & ~self.fully_covered()
        return missed

    @property
    def matrix(self) -> Bools:
        return self._distinct.take(self._index, 0)

    def tokens(self, by_catalog: Floats) -> Floats:
        """Definition tokens at each step, given those of each catalog's tools."""
        by_menu: Floats = np.einsum(
            "mt,mt->m", by_catalog.astype(np.float32)[self._catalog], self._distinct, dtype=float
        )
        return by_menu.take(self._index)

    def names(self, step: int) -> tuple[str, ...]:
        return tuple(self._table.tools[column] for column in self._distinct[self._index[step]].nonzero()[0].tolist())


def _row_hashes(matrix: Bools) -> np.ndarray:
    packed = np.packbits(matrix, axis=1)
    salts = np.random.default_rng(0).integers(2**64, size=(packed.shape[1], 256), dtype=np.uint64)
    hashes = np.zeros(len(matrix), np.uint64)
    for column, salt in zip(packed.T, salts, strict=True):
        hashes ^= salt.take(column)
    return hashes


class Study:
    def __init__(self, table: Table, coverage: float = 0.95, frozen: Frozen | None = None) -> None:
        self.table, self.coverage, self.frozen = table, coverage, frozen
        self.serving = {rule: Serving(table, layers) for rule, layers in RULES.items()}
        self._menus: dict[tuple[Answers | None, str], Menus] = {}

    def rate(self, hit: Bools, among: Bools) -> Rate:
        return rate(hit, among, self.table.steps.group)

    def with_tool(self, half: str) -> Bools:
        return self.table.half(half) & self.table.has_tool

    def top1(self, answers: Answers, rule: str = "equivalence") -> Bools:
        return self.serving[rule].top1(answers.choice) & answers.ok

    def top(self, answers: Answers, places: int, rule: str = "equivalence") -> Bools:
        return self.top1(answers, rule) if places == 1 else self.serving[rule].by(*answers.ranking.T[:places])

    def best_variant(self, variants: list[Answers]) -> Answers:
        """By top-1 on tuning alone, among those answered well enough there."""
        if len(variants) == 1:
            return variants[0]
        tuning = self.with_tool("tuning")

        def merit(answers: Answers) -> tuple[bool, float]:
            answered = tuning & answers.ok
            hits = self.top1(answers)[answered]
            return gaps(answers, tuning).conclusive, float(hits.mean()) if len(hits) else -1.0

        return max(variants, key=merit)

    def policies(self, answers: Answers) -> list[str]:
        if self.frozen:
            has_menus = self.frozen.policy != WHOLE and not POLICIES[self.frozen.policy].defers
            return [WHOLE, self.frozen.policy] if has_menus else [WHOLE]
        possible = (code for code, policy in POLICIES.items() if not policy.defers)
        return [code for code in possible if answers.has_probabilities or not POLICIES[code].needs_probabilities]

    @cached_property
    def servable(self) -> Bools:
        """Steps with a tool whose calls the whole catalog serves."""
        return self.serving["equivalence"].every_call(self.table.offered)

    @cached_property
    def habits(self) -> tuple[Habits, Ints]:
        return (self.frozen.habits, self.table.steps.agent) if self.frozen else learn_habits(self.table)

    @cached_property
    def nobody(self) -> Answers:
        """Stands in for a router, under the policies that ask none."""
        return from_records("", {}, len(self.table), self.table.tools)

    def matrix(self, answers: Answers, policy: str) -> tuple[Bools, Threshold]:
        """A policy's menus, and its threshold."""
        table, steps = self.table, self.table.steps
        threshold = self.frozen.threshold if self.frozen else Threshold()
        probabilities = cache(answers.probabilities)
        if POLICIES[policy].scores and not self.frozen and table.has_tool.any():
            tuning = self.with_tool("tuning") & (answers.ok | (not POLICIES[policy].routed))
            needed = [
                self.serving["equivalence"].every_call(policy_scores(policy, batch), rows.start)
                for rows, batch in self._batches(answers, probabilities)
            ]
            threshold = learn_threshold(table, np.concatenate(needed), tuning, self.coverage)
        matrix, by_agent = np.empty_like(table.offered), threshold.of(table.agents)
        for rows, batch in self._batches(answers, probabilities):
            matrix[rows] = menus(policy, batch, by_agent[steps.agent[rows]])
        unscored = np.flatnonzero(~table.half(BOTH))
        matrix[unscored] = table.offered[unscored]
        return matrix, threshold

    def _batches(self, answers: Answers, probabilities: Callable[[], Scores]) -> Iterator[tuple[slice, Batch]]:
        """Of whole executions, so that a policy's scores for every tool never stand in memory at once."""
        table, steps, answered = self.table, self.table.steps, answers.ok

        def batch(rows: slice) -> Batch:
            return Batch(
                offered=table.offered[rows],
                answered=answered[rows],
                choice=answers.choice[rows],
                ranking=answers.ranking[rows],
                previous=steps.previous[rows],
                probabilities=lambda: probabilities()[rows],
                after_text=steps.after_text[rows],
                opens_execution=table.opens_execution[rows],
                habits=self.habits[0],
                habit_row=self.habits[1][rows],
                declared=table.catalogs.declared[steps.catalog[rows]],
            )

        for rows in whole_runs(table.opens_execution, _BATCH_CELLS // (len(table.tools) + 1) + 1):
            yield rows, batch(rows)

    def menus(self, answers: Answers, policy: str) -> Menus:
        key = (answers if POLICIES[policy].routed else None, policy)
        if key not in self._menus:
            self._menus[key] = Menus(self, *self.matrix(answers, policy))
        return self._menus[key]

    def allowlists(self) -> dict[str, list[str]]:
        """P7's tools for each agent, as they stand outside the tuning half, in the catalog's order."""
        table, lists = self.table, {}
        scores = allowlist_scores(self.habits[0])[-len(table.agents) :]  # the rows that saw all of tuning
        kept = scores >= self.menus(self.nobody, ALLOWLIST).threshold.of(table.agents)[:, None]
        for agent in np.unique(table.steps.agent).tolist():
            offered = table.tools_offered_to(agent)
            lists[table.agents[agent]] = [name for name in offered if kept[agent, table.column[name]]] or offered
        return lists

    @cached_property
    def whole(self) -> Menus:
        return Menus(self, self.table.offered)
