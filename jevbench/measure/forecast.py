"""What a sequence of menus would cost, through a prefix cache in which the tools come first."""

from dataclasses import dataclass

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, starts_of_runs
from jevbench.measure.study import Menus, Study
from jevbench.measure.workload import Caches, Workload
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import BOTH

CALLS_PER_MISS = 1.0
"""A log cannot show what a missed tool costs. The assumption: one more call, with the whole catalog."""


@dataclass(frozen=True)
class Forecast:
    """Per step; money in US dollars."""

    first_call: Floats
    second_call: Floats  # with the whole catalog, after a miss or a text reply
    missed: Bools
    repeated: Bools
    fee: Floats
    read: Floats  # tokens of the first call
    written: Floats

    def cost(self, among: Bools | None = None, calls_per_miss: float = CALLS_PER_MISS) -> float:
        costs = self.first_call + self.fee + self.second_call * np.where(self.missed, calls_per_miss, 1)
        return float(costs.sum() if among is None else costs[among].sum())

    @property
    def extra_calls(self) -> float:
        return float((self.missed | self.repeated).mean())


def _previous_alike(*keys: np.ndarray, order: Ints | None = None) -> Ints:
    """For each request, the latest earlier one with the same keys, or -1. Earlier is by `order`, else by position."""
    key = np.zeros(len(keys[0]), np.uint64)
    for part in keys:
        key = key * np.uint64(0x9E3779B97F4A7C15) + part.astype(np.uint64)
    order = np.argsort(key, kind="stable") if order is None else order[np.argsort(key[order], kind="stable")]
    previous = np.empty(len(key), int)
    previous[order] = np.where(starts_of_runs(key[order]), -1, np.roll(order, 1))
    return previous


class Requests:
    """The chat calls that some menus lead to, and which earlier call each could find in a cache."""

    def __init__(
        self, study: Study, workload: Workload, menus: Menus, routed: bool = False, answers: Answers | None = None
    ) -> None:
        table = study.table
        self._workload, self._menus = workload, menus
        self._missed = table.has_tool & menus.restricted & ~menus.fully_covered["equivalence"]
        self._missed &= study.whole.fully_covered["equivalence"]
        self._repeated = ~table.has_tool & menus.restricted & routed
        self._step = np.repeat(np.arange(len(table)), 1 + (self._missed | self._repeated))
        self._first = starts_of_runs(self._step)
        menu = np.where(self._first, menus.identity[self._step], study.whole.identity[self._step])
        self._at = table.usage.at[self._step]
        self._own = _previous_alike(workload.chain[self._step], menu)
        self._others = _previous_alike(workload.tenant[self._step], menu, order=np.argsort(self._at, kind="stable"))
        self._fee = np.zeros(len(table))
        if routed and answers and answers.cost is not None and not np.isnan(answers.cost).all():
            self._fee = np.where(np.isnan(answers.cost), np.nanmean(answers.cost), answers.cost) * table.half(BOTH)

    def forecast(self, caches: Caches, size: str = "middle") -> Forecast:
        workload, step, first = self._workload, self._step, self._first
        cache = workload.cache_arrays(caches)
        saved = workload.catalog_tokens(size) - self._menus.tokens(workload.definitions[size])
        saved = np.where(first, saved[step], 0)
        prompt = (workload.prompt[step] - saved).clip(0)

        def is_warm(previous: Ints) -> Bools:
            # Without timestamps, calls are taken to follow each other closely.
            warm: Bools = (previous >= 0) & ~(self._at - self._at[previous] > cache.lifetime[step])
            return warm

        extends = is_warm(self._own) & (prompt[self._own] <= prompt)
        shared = np.where(is_warm(self._others), workload.shared_prefix[step] - saved, 0)
        read = np.maximum(np.where(extends, prompt[self._own], 0), shared).clip(0, prompt)
        read *= cache.on[step] & (read >= cache.minimum[step])
        written = (prompt - read) * (cache.on[step] & (prompt >= cache.minimum[step]))
        tokens = prompt + read * (cache.read[step] - 1) + written * (cache.write[step] - 1)
        cost = tokens * workload.input_price[step] + (workload.output * workload.output_price)[step]
        second = np.bincount(step[~first], cost[~first], len(workload.prompt)).astype(float)
        return Forecast(cost[first], second, self._missed, self._repeated, self._fee, read[first], written[first])
