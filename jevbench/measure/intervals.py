"""Rates with intervals that respect groups, and the sample sizes that claims need."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from jevbench.arrays import Bools, Floats, Ints

Interval = tuple[float, float]

MIN_DEGREES_OF_FREEDOM = 10
_Z = 1.96
_POWER = 0.8
_normal = NormalDist().inv_cdf


@dataclass(frozen=True)
class Rate:
    hits: int
    n: int
    groups: int = 0
    clustered: Interval | None = None
    df: float = 0.0
    effective_n: float = 0.0

    @property
    def value(self) -> float | None:
        return self.hits / self.n if self.n else None

    @property
    def wilson(self) -> Interval | None:
        return wilson(self.hits, self.n) if self.n else None

    @property
    def lower(self) -> float:
        return self.clustered[0] if self.clustered else 0.0


@dataclass(frozen=True)
class Difference:
    value: float
    clustered: Interval
    n: int

    @property
    def sign(self) -> int:
        """1 or -1 when the interval leaves out zero."""
        return (self.clustered[0] > 0) - (self.clustered[1] < 0)


def wilson(hits: int, n: int) -> Interval:
    centre = (hits + _Z**2 / 2) / (n + _Z**2)
    spread = _Z * math.sqrt(hits * (n - hits) / n + _Z**2 / 4) / (n + _Z**2)
    return (centre - spread if hits else 0.0), (centre + spread if hits < n else 1.0)


def rate(hit: Bools, among: Bools, group: Ints) -> Rate:
    return grouped_rate(*by_group(hit[among], group[among]))


def by_group(values: Bools | Floats, group: Ints) -> tuple[Floats, Floats]:
    """The sum and the size of each group that has members."""
    sizes = np.bincount(group)
    present = sizes > 0
    return np.bincount(group, values)[present].astype(float), sizes[present].astype(float)


def grouped_rate(hits: Floats, sizes: Floats) -> Rate:
    """Korn–Graubard: Clopper–Pearson on an effective sample size, here from the CR2 variance.

    With one group nothing is known about how groups differ, so the interval is 0 to 1. With no variance between
    groups, the effective size starts from the number of steps.
    """
    from scipy.special import betaincinv  # slow to load, and many reports need no interval

    total, n = round(float(hits.sum())), round(float(sizes.sum()))
    if len(sizes) < 2:
        return Rate(total, n, len(sizes), (0.0, 1.0) if n else None)
    share, variance, df = total / n, cr2_variance(hits, sizes), degrees_of_freedom(sizes)
    independent = min(n, share * (1 - share) / variance) if variance > 0 else n
    effective = independent * (t_975(n - 1) / t_975(df)) ** 2
    right = share * effective
    low = float(betaincinv(right, effective - right + 1, 0.025)) if total else 0.0
    high = float(betaincinv(right + 1, effective - right, 0.975)) if total < n else 1.0
    return Rate(total, n, len(sizes), (low, high), df, effective)


def cr2_variance(sums: Floats, sizes: Floats) -> float:
    n = sizes.sum()
    return float(((sums - sums.sum() / n * sizes) ** 2 / (1 - sizes / n)).sum() / n**2)


def degrees_of_freedom(sizes: Floats) -> float:
    """Bell–McCaffrey, expanded so that it needs no groups × groups matrix."""
    n = sizes.sum()
    scaled = sizes**2 / (1 - sizes / n)
    return float(n**2 / ((sizes**2).sum() + (scaled.sum() ** 2 - (scaled**2).sum()) / n**2))


def t_975(df: float) -> float:
    """Student's t for a two-sided 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(df, 0.975))


def paired_difference(first: Bools, second: Bools, among: Bools, group: Ints) -> Difference | None:
    """First minus second on the same steps: a t interval on the CR2 variance.

    The variance is never taken below that of one step in n differing, since few disagreements say little.
    """
    sums, sizes = by_group(first[among].astype(float) - second[among], group[among])
    if not len(sizes):
        return None
    n = int(sizes.sum())
    value = float(sums.sum() / n)
    if len(sizes) < 2:
        return Difference(value, (-1.0, 1.0), n)
    spread = t_975(degrees_of_freedom(sizes)) * math.sqrt(max(cr2_variance(sums, sizes), 1 / n**2))
    return Difference(value, (max(-1.0, value - spread), min(1.0, value + spread)), n)


def mean_interval(sums: Floats, sizes: Floats) -> Interval:
    """A t interval on the CR2 variance for a mean over steps, from each group's sum. One group bounds nothing."""
    if len(sizes) < 2:
        return -math.inf, math.inf
    value = float(sums.sum() / sizes.sum())
    spread = t_975(degrees_of_freedom(sizes)) * math.sqrt(cr2_variance(sums, sizes))
    return value - spread, value + spread


def independent_difference(first: Rate, second: Rate) -> Interval:
    """Newcombe's interval for first minus second, from the two Wilson intervals."""
    (low1, high1), (low2, high2) = wilson(first.hits, first.n), wilson(second.hits, second.n)
    p1, p2 = first.hits / first.n, second.hits / second.n
    return p1 - p2 - math.hypot(p1 - low1, high2 - p2), p1 - p2 + math.hypot(high1 - p1, p2 - low2)


def steps_to_show(true_rate: float, floor: float) -> int:
    """Independent steps needed to show a rate above a floor (two-sided 5%, power 80%)."""
    spread = _normal(0.975) * math.sqrt(floor * (1 - floor)) + _normal(_POWER) * math.sqrt(true_rate * (1 - true_rate))
    return math.ceil((spread / (true_rate - floor)) ** 2)


def runs_for_non_inferiority(success: float, margin: float) -> int:
    """Runs in each arm (one-sided 5%, power 80%)."""
    return math.ceil(2 * success * (1 - success) * ((_normal(0.95) + _normal(_POWER)) / margin) ** 2)


def more_groups_needed(observed: Rate, floor: float) -> int | None:
    """Further groups like these that would lift the lower bound over the floor; None if the rate is not above it."""
    if observed.value is None or observed.value <= floor:
        return None
    if observed.groups < 2:
        return MIN_DEGREES_OF_FREEDOM + 1 - observed.groups
    needed = observed.groups * (MIN_DEGREES_OF_FREEDOM + 1) / (observed.df + 1)
    if observed.lower < floor:
        penalty = (t_975(observed.n - 1) / t_975(observed.df)) ** 2  # it fades as groups are added
        needed = max(needed, observed.groups * steps_to_show(observed.value, floor) * penalty / observed.effective_n)
    enough = observed.lower >= floor and observed.df >= MIN_DEGREES_OF_FREEDOM
    return 0 if enough else max(1, math.ceil(needed) - observed.groups)
