"""Charts as inline SVG whose ink follows the page, light or dark."""

import io
import re
import warnings

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jevbench.report.document import Chart, Point
from jevbench.report.text import printable

_INK = "#010203"  # replaced by currentColor
_COLOURS = ("#3d8bd4", "#e08a1e", "#2fa37c", "#c96aa8", "#8f7fe0", "#9a9a9a")
_MARKERS = "osD^vP"
_LONGEST_LABEL = 36
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "jevbench",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}


def as_svg(chart: Chart) -> str:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.simplefilter("ignore")  # about glyphs: the browser draws the text, with its own fonts
        figure = Figure((6.6, 3.8), layout="constrained")
        axes = figure.add_subplot()
        {"bars": _bars, "matrix": _matrix}.get(chart.kind, _scatter)(figure, axes, chart)
        axes.set(xlabel=chart.x_title, ylabel=chart.y_title)
        if len(chart.series) > 1 and chart.kind != "matrix":
            figure.legend(loc="outside upper center", ncols=min(4, len(chart.series)))
        text = io.StringIO()
        figure.savefig(
            text, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    svg = text.getvalue()
    return re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg[svg.index("<svg") :], count=2).replace(_INK, "currentColor")


def _label(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_LABEL else f"…{text[1 - _LONGEST_LABEL :]}"


def _whiskers(points: list[Point]) -> list[list[float]] | None:
    if all(point.low is None for point in points):
        return None
    return [
        [max(0, point.y - (point.low or 0)) for point in points],
        [max(0, (point.high or 0) - point.y) for point in points],
    ]


def _bars(figure: Figure, axes: Axes, chart: Chart) -> None:
    first, thickness = next(iter(chart.series.values())), 0.8 / len(chart.series)
    figure.set_figheight(0.9 + len(first) * (0.2 + 0.1 * len(chart.series)))
    for number, (name, points) in enumerate(chart.series.items()):
        places = [point.x - 0.4 + thickness * (number + 0.5) for point in points]
        colour = _COLOURS[number % len(_COLOURS)]
        axes.barh(
            places,
            [p.y for p in points],
            thickness,
            xerr=_whiskers(points),
            color=colour,
            ecolor=_INK,
            label=_label(name),
        )
    axes.set_yticks([point.x for point in first], [_label(point.label) for point in first])
    axes.invert_yaxis()
    if chart.percent:
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    if chart.target is not None:
        axes.axvline(chart.target, color=_INK, linestyle="--", linewidth=1)


def _scatter(_: Figure, axes: Axes, chart: Chart) -> None:
    for number, (name, points) in enumerate(chart.series.items()):
        style = _MARKERS[number % len(_MARKERS)] + "-" * (chart.kind == "lines")
        colour = _COLOURS[number % len(_COLOURS)]
        x, y = [point.x for point in points], [point.y for point in points]
        axes.errorbar(x, y, _whiskers(points), fmt=style, color=colour, elinewidth=1, label=_label(name))
        if number == 0:
            _name_points(axes, points)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    if chart.kind == "lines":
        axes.plot([0, 1], [0, 1], color=_INK, linestyle="--", linewidth=1)
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    if chart.target is not None:
        axes.axhline(chart.target, color=_INK, linestyle="--", linewidth=1)


def _name_points(axes: Axes, points: list[Point]) -> None:
    """Each on the side with more room, so that two policies with one menu size stay readable."""
    points = sorted(points, key=lambda point: point.x)
    room = np.diff([point.x for point in points], prepend=-np.inf, append=np.inf)
    for point, before, after in zip(points, room, room[1:], strict=False):
        offset, side = ((5, 3), "left") if after >= before else ((-5, 3), "right")
        axes.annotate(point.label, (point.x, point.y), offset, textcoords="offset points", ha=side, fontsize=9)


def _matrix(figure: Figure, axes: Axes, chart: Chart) -> None:
    counts = np.array([[point.y for point in points] for points in chart.series.values()])
    figure.set_figheight(2.4 + 0.28 * len(counts))
    shades = LinearSegmentedColormap.from_list("shades", [f"{_COLOURS[0]}00", f"{_COLOURS[0]}cc"])
    axes.pcolormesh(counts / np.maximum(1, counts.sum(1, keepdims=True)), cmap=shades, vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(counts), strict=True):
        axes.text(column + 0.5, row + 0.5, f"{counts[row, column]:.0f}", ha="center", va="center", fontsize=9)
    names, centres = [_label(name.rpartition("__")[2] or name) for name in chart.series], np.arange(len(counts)) + 0.5
    axes.set_xticks(centres, names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, names)
    axes.invert_yaxis()
