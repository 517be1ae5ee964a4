"""Where a chart's marks go, in percent of its frame. The browser lays out every label as text, so none can overlap."""

import math
from dataclasses import dataclass

from jevbench.report.document import Axis, Bars, Point, Scatter

_TICKS = 5  # at most
_MARGIN = 0.06  # of an axis, at each end


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...] = ()  # each value, and its label

    def at(self, value: float) -> float:
        return round(100 * min(1.0, max(0.0, (value - self.low) / (self.high - self.low))), 2)


def bar_scale(chart: Bars) -> Scale:
    ends = (max(bar.value, bar.target or 0, *(bar.whisker or ())) for bar in chart.bars)
    return Scale(0, chart.scale or max(ends) or 1)


def _axis_scale(axis: Axis, values: list[float]) -> Scale:
    """Ticks are round numbers."""
    low, high = min(values), max(values)
    spread = high - low or abs(high) or 1
    low, high = low - _MARGIN * spread, high + _MARGIN * spread
    unit = 10 ** math.floor(math.log10((high - low) / _TICKS))
    step = next(unit * times for times in (1, 2, 5, 10) if (high - low) / (unit * times) <= _TICKS)
    ticks = [round(step * number, 12) for number in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Scale(low, high, tuple((tick, f"{tick * axis.factor:,g}{axis.unit}") for tick in ticks))


@dataclass(frozen=True)
class Plot:
    x: Scale
    y: Scale
    points: list[Point]  # highest first: their labels stand beside the plot in this order, each joined to its point


def plot_of(chart: Scatter) -> Plot:
    heights = [value for point in chart.points for value in (point.y, *(point.whisker or ()))]
    return Plot(
        x=_axis_scale(chart.x, [0.0, *(point.x for point in chart.points)]),
        y=_axis_scale(chart.y, heights if chart.target is None else [*heights, chart.target]),
        points=sorted(chart.points, key=lambda point: (-point.y, point.x)),
    )
