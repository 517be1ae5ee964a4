"""How a mean over runs changed between two sets of runs, with intervals that respect groups."""

import math
from dataclasses import dataclass

import numpy as np

from jevbench.arrays import Bools, Floats, Ints
from jevbench.measure.intervals import Interval, degrees_of_freedom, t_975

_NOISE = 1e-9  # relative; sums of equal values can differ by this much


@dataclass(frozen=True)
class Ratio:
    """After over before."""

    value: float
    interval: Interval | None  # 95%; None where the runs are too few to bound it


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    ratio: Ratio | None  # None where `before` is zero
    difference: Interval | None  # 95%, for after minus before

    @property
    def sign(self) -> int:
        """1 or -1 when a rise or a fall is shown. The ratio decides where it has an interval."""
        if self.ratio and self.ratio.interval:
            return (self.ratio.interval[0] > 1 + _NOISE) - (self.ratio.interval[1] < 1 - _NOISE)
        low, high = self.difference or (0, 0)
        noise = _NOISE * max(self.before, self.after)
        return (low > noise) - (high < -noise)


def change(values: Floats, is_after: Bools, group: Ints, *, paired: bool, counts: bool = False) -> Change | None:
    """The delete-one-group jackknife, on the log of the ratio of means and on their difference, with a t interval.

    Values are one a run, and not negative; NaN leaves a run out. None if that leaves a side with no run.

    Paired, the means are Mantel–Haenszel's: each group that both sides have weighs n₁n₂/(n₁+n₂), so a change in the mix
    of groups moves nothing. Unpaired, they are plain means, and a group that is on both sides is deleted from both.
    The degrees of freedom are Bell and McCaffrey's, of the side that has fewer.

    A small side often shows too little spread, so two floors apply. Unpaired, the variance is at least what the spread
    of both sides together gives. With `counts`, for events such as successes, it is at least that of one run
    differing. There is no interval with under two groups on a side, and none for the ratio where deleting a group
    leaves a side at zero.
    """
    known = ~np.isnan(values)
    values, is_after, group = values[known], is_after[known], np.unique(group[known], return_inverse=True)[1]
    n_groups = int(group.max(initial=-1)) + 1
    runs = np.array([np.bincount(group, side, n_groups) for side in (~is_after, is_after)], float)
    sums = np.array([np.bincount(group, values * side, n_groups) for side in (~is_after, is_after)], float)
    sizes = runs
    if paired:
        shared = (runs > 0).all(axis=0)
        runs, sums = runs[:, shared], sums[:, shared]
        sizes = np.tile(runs.prod(axis=0) / runs.sum(axis=0), (2, 1))
        sums = sums / runs * sizes
    if not sizes.sum(axis=1).all():
        return None
    means = sums.sum(axis=1) / sizes.sum(axis=1)
    before, after = means.tolist()
    if (sizes > 0).sum(axis=1).min() < 2:
        return Change(before, after, Ratio(after / before, None) if before else None, None)

    t = t_975(min(degrees_of_freedom(side[side > 0]) for side in sizes))
    without = (sums.sum(axis=1, keepdims=True) - sums) / (sizes.sum(axis=1, keepdims=True) - sizes)
    one_run = counts / runs.sum(axis=1).min() ** 2
    own_mean = means[is_after.astype(int)]

    def spread(deleted: Floats, estimate: float, residuals: Floats, floor: float) -> float:
        jackknife = (1 - 1 / len(deleted)) * ((deleted - estimate) ** 2).sum()
        pooled = 0 if paired else (residuals**2).sum() / (len(values) - 2) * (1 / runs.sum(axis=1)).sum()
        return t * math.sqrt(max(jackknife, pooled, floor))

    margin = spread(without[1] - without[0], after - before, values - own_mean, one_run)
    difference = after - before - margin, after - before + margin
    if not before:
        return Change(before, after, None, difference)
    ratio, interval = after / before, None
    if (without > _NOISE * means[:, None]).all() and after:
        margin = spread(
            np.log(without[1] / without[0]), math.log(ratio), values / own_mean - 1, one_run / before / after
        )
        interval = ratio * math.exp(-margin), ratio * math.exp(min(margin, 700))
    return Change(before, after, Ratio(ratio, interval), difference)
