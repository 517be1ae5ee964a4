"""The live test's decision rule, fixed before any run."""

import math
from dataclasses import dataclass
from statistics import median

from jevbench.live.runs import OFF, ON, Run
from jevbench.measure.intervals import Interval, Rate, independent_difference, runs_for_non_inferiority

MOST_DROP = 0.10
MOST_SLOWDOWN = 1.2
FEWEST_RUNS = 10
SETTLED_RUNS = math.ceil(runs_for_non_inferiority(0.8, MOST_DROP) / 100) * 100
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Comparison:
    model: str
    runs: int  # in the smaller arm
    solved_difference: float
    interval: Interval
    cost_ratio: float  # per solved task
    time_ratio: float
    flaw: str | None = None  # why these runs cannot judge the router, however many they are

    @property
    def passes(self) -> bool:
        return (
            self.solved_difference >= -MOST_DROP - _ROUNDING
            and self.cost_ratio <= 1 + _ROUNDING
            and self.time_ratio <= MOST_SLOWDOWN + _ROUNDING
        )


def cost_per_solved(runs: list[Run]) -> float:
    solved = sum(run.solved for run in runs)
    return sum(run.chat_usd + run.router_usd for run in runs) / solved if solved else math.inf


def _ratio(on: float, off: float) -> float:
    if math.isinf(on):  # nothing was solved with the router
        return math.inf
    return on / off if off else 1.0 if on == 0 else math.inf


def compare(model: str, runs: list[Run]) -> Comparison | None:
    on, off = ([run for run in runs if (run.model, run.arm) == (model, arm)] for arm in (ON, OFF))
    if not on or not off:
        return None
    first, second = (Rate(sum(run.solved for run in arm), len(arm)) for arm in (on, off))
    return Comparison(
        model,
        min(len(on), len(off)),
        first.hits / first.n - second.hits / second.n,
        independent_difference(first, second),
        _ratio(cost_per_solved(on), cost_per_solved(off)),
        _ratio(median(run.seconds for run in on), median(run.seconds for run in off)),
        _flaw(on, off),
    )


def _flaw(on: list[Run], off: list[Run]) -> str | None:
    if not any(run.solved for run in on + off):
        return "neither arm solved a task"
    if 2 * sum(run.fallbacks for run in on) > sum(run.steps for run in on):
        return "the router failed at most steps"
    return None


def decide(comparisons: list[Comparison | None]) -> tuple[str, list[str]]:
    """The decision, and the models that pass."""
    complete = [found for found in comparisons if found and found.runs >= FEWEST_RUNS and not found.flaw]
    if not comparisons or len(complete) < len(comparisons):
        return "insufficient_sample", []
    passing = [found.model for found in complete if found.passes]
    return ("keep_on" if len(passing) == len(complete) else "restrict" if passing else "switch_off"), passing
