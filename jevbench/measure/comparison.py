"""Two sets of runs side by side: which runs count, whether they pair, and how each measure changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jevbench.arrays import Bools, Floats, Ints
from jevbench.measure.changes import Change, change

NONE = -1
_COUNTS = ("searches", "repeats", "fallbacks", "success", "finished")
_LEAST_PAIRED = 0.5  # of a side's runs
_USUAL_END = 0.1  # of the runs that record an end
_MOST_UNKNOWN = 0.05  # of a side's runs


@dataclass(frozen=True)
class Runs:
    """One entry a run, of both sides."""

    is_after: Bools
    task: Ints  # the same on both sides for the same task, or NONE
    group: Ints  # runs that are not independent of each other
    end_is_recorded: Bools  # by an outcome, a total or a judgement
    last_tool: Ints  # that its last step called, or NONE
    values: Mapping[str, Floats]  # NaN where unknown


class Contrast:
    """`randomised` says that chance put each run on its side, as with a holdout."""

    def __init__(self, runs: Runs, *, randomised: bool) -> None:
        self.runs, self.randomised = runs, randomised

    def by_side(self, runs: Bools) -> tuple[int, int]:
        return int((runs & ~self.runs.is_after).sum()), int((runs & self.runs.is_after).sum())

    @cached_property
    def unfinished(self) -> Bools:
        """Runs that stop at a tool call and record no end, where others do. Some agents end with a tool, though."""
        last_tool, has_end = self.runs.last_tool, self.runs.end_is_recorded
        tools, times = np.unique(last_tool[has_end], return_counts=True)
        ways_to_end = [NONE, *tools[times >= _USUAL_END * has_end.sum()]]
        runs: Bools = ~has_end & ~np.isin(last_tool, ways_to_end) & has_end.any()
        return runs

    @cached_property
    def _of_shared_task(self) -> Bools:
        task, is_after = self.runs.task, self.runs.is_after
        runs: Bools = np.isin(task, np.intersect1d(task[is_after], task[~is_after])) & (task != NONE)
        return runs

    @cached_property
    def paired(self) -> bool:
        """Where two or more shared tasks hold half of one side's runs; with a holdout, half of each side's."""
        shares = np.divide(self.by_side(self._of_shared_task), self.by_side(np.ones(len(self.runs.task), bool)))
        share = shares.min() if self.randomised else shares.max()
        return bool(share >= _LEAST_PAIRED and len(np.unique(self.runs.task[self._of_shared_task])) > 1)

    @cached_property
    def unmatched(self) -> Bools:
        """Runs that pairing leaves out."""
        runs: Bools = ~self._of_shared_task & self.paired
        return runs

    @cached_property
    def has_one_group(self) -> bool:
        """On a side. Then runs are taken as independent, and the result is about that group alone."""
        group, is_after = self.runs.group, self.runs.is_after
        return not self.paired and min(len(np.unique(group[side])) for side in (is_after, ~is_after)) < 2

    @cached_property
    def group(self) -> Ints:
        if self.has_one_group:
            return np.arange(len(self.runs.group))
        return self.runs.task if self.paired else self.runs.group

    @cached_property
    def counted(self) -> Bools:
        """The runs of the means. An unfinished one would have gone on, and counted as it is would pass for a saving."""
        kept = ~self.unfinished & ~self.unmatched
        if self.paired:
            task, is_after = self.runs.task, self.runs.is_after
            kept &= np.isin(task, np.intersect1d(task[kept & is_after], task[kept & ~is_after]))
        return kept

    def is_known(self, name: str) -> bool:
        """For nearly all runs of each side. Leaving out more would pick the runs by their result."""
        unknown = self.by_side(self.counted & np.isnan(self.runs.values[name]))
        return bool((np.array(unknown) <= _MOST_UNKNOWN * np.array(self.by_side(self.counted))).all())

    def of(self, name: str, *, with_unfinished: bool = False) -> Change | None:
        return self._change(self.runs.values[name], name, ~self.unmatched if with_unfinished else self.counted)

    @cached_property
    def unfinished_fail(self) -> bool:
        """Where most runs are judged, one that never finished is a failure, so that crashing cannot raise success."""
        judged = ~np.isnan(self.runs.values["success"][~self.unfinished])
        return bool(self.unfinished.any() and 2 * judged.sum() >= len(judged))

    def success(self) -> Change | None:
        judged = np.where(self.unfinished & self.unfinished_fail, 0, self.runs.values["success"])
        return self._change(judged, "success", ~self.unmatched)

    def finished(self) -> Change | None:
        return (
            self._change((~self.unfinished).astype(float), "finished", ~self.unmatched)
            if self.unfinished.any()
            else None
        )

    def _change(self, values: Floats, name: str, among: Bools) -> Change | None:
        is_after, group = self.runs.is_after[among], self.group[among]
        return change(values[among], is_after, group, paired=self.paired, counts=name in _COUNTS)


@dataclass(frozen=True)
class Side:
    name: str
    runs: int  # in the means
    groups: int
    unfinished: int
    unmatched: int  # whose task the other side lacks
    unpriced: int
    estimated: int  # whose tokens are estimated from their text


@dataclass(frozen=True)
class Outcome:
    """All that a comparison found."""

    design: str  # "holdout", "paired" or "periods"
    paired: bool
    before: Side
    after: Side
    changes: dict[str, Change | None]  # by measure; None where the logs do not tell
    cost_basis: str | None  # "prices", or "logs" for their own totals
    time_basis: str  # "stated" or "steps"
    cost_by_logs: Change | None  # beside a cost by prices
    cost_with_unfinished: Change | None
    unfinished_fail: bool
    has_one_group: bool

    @property
    def worse(self) -> list[str]:
        """Of cost and success, those that are shown to be."""
        signs = {name: found.sign for name, found in self.changes.items() if found}
        return [name for name, sign in (("cost", 1), ("success", -1)) if signs.get(name) == sign]


def outcome_of(contrast: Contrast, names: tuple[str, str]) -> Outcome:
    """Both sides get the same basis. Cost is by prices where they are known, since a client's own total rests on its
    release's price list, and is missing where a run was cut off."""
    cost_basis = next((basis for basis in ("prices", "logs") if contrast.is_known(f"cost_by_{basis}")), None)
    time_basis = "stated" if contrast.is_known("time_stated") else "steps"
    cost, time = f"cost_by_{cost_basis}", f"time_{time_basis}"
    changes = {
        "cost": contrast.of(cost) if cost_basis else None,
        "steps": contrast.of("steps"),
        "time": contrast.of(time) if contrast.is_known(time) else None,
        **{name: contrast.of(name) for name in ("cache_hits", "searches", "repeats", "fallbacks")},
        "success": contrast.success(),
        "finished": contrast.finished(),
    }
    by_prices = cost_basis == "prices"
    return Outcome(
        design="holdout" if contrast.randomised else "paired" if contrast.paired else "periods",
        paired=contrast.paired,
        before=_side(contrast, names[0], ~contrast.runs.is_after),
        after=_side(contrast, names[1], contrast.runs.is_after),
        changes=changes,
        cost_basis=cost_basis,
        time_basis=time_basis,
        cost_by_logs=contrast.of("cost_by_logs") if by_prices and contrast.is_known("cost_by_logs") else None,
        cost_with_unfinished=contrast.of(cost, with_unfinished=True) if by_prices and changes["finished"] else None,
        unfinished_fail=contrast.unfinished_fail,
        has_one_group=contrast.has_one_group,
    )


def _side(contrast: Contrast, name: str, runs: Bools) -> Side:
    counted, values = runs & contrast.counted, contrast.runs.values
    return Side(
        name=name,
        runs=int(counted.sum()),
        groups=len(np.unique(contrast.group[counted])),
        unfinished=int((runs & contrast.unfinished).sum()),
        unmatched=int((runs & ~contrast.counted & ~contrast.unfinished).sum()),
        unpriced=int(np.isnan(values["cost_by_prices"][counted]).sum()),
        estimated=int(values["estimated"][counted].sum()),
    )


@dataclass(frozen=True)
class Kept:
    """A router file's forecast beside what happened."""

    cost_ratio: float
    range: tuple[float, float]
    searches_per_run: float
    calls_per_run: float
    changes_cache: bool
    cost: Change | None  # of the plan's agents alone

    @property
    def status(self) -> str:
        """To be "met" takes a saving that is shown, and an interval that reaches the forecast's range."""
        ratio = self.cost and self.cost.ratio
        if not (self.cost and ratio and ratio.interval):
            return "unclear"
        if ratio.interval[0] > self.range[1]:
            return "missed"
        if ratio.interval[1] < self.range[0]:
            return "beaten"
        return "met" if self.cost.sign < 0 else "unclear"


@dataclass(frozen=True)
class Drift:
    """How the routed runs differ from those that a router was made from. Each is empty or None unless it does."""

    new_tools: list[str]
    searches_per_run: float | None
    fallback_share: float | None  # of steps
    commonest_fallback: str | None
