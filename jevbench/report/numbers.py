"""All number formatting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # commands that print no rate need not load SciPy
    from jevbench.measure.intervals import Difference, Interval, Rate

DASH = "–"
SHORT_LEGEND = "[ ] is where the true rate lies, with 95% confidence, allowing for one task's steps being alike."
LEGEND = (
    "A rate reads: hits/steps = percent (interval) [interval]. Each interval holds the true rate with 95% confidence. "
    "The first, Wilson's, takes steps as independent; trust the second, which allows for one task's steps being alike."
)
SMALL_PRICE = 0.1  # US dollars


def _whole(share: float) -> int:
    return math.floor(100 * share + 0.5 + 1e-9)  # halves round up


def percent(share: float | None, digits: int = 0) -> str:
    if share is None:
        return DASH
    return f"{share:.{digits}%}" if digits else f"{_whole(share)}%"


def span(interval: Interval) -> str:
    return f"{_whole(interval[0])}–{_whole(interval[1])}"


def rate(value: Rate) -> str:
    if value.wilson is None:
        return DASH
    grouped = f" [{span(value.clustered)}]" if value.clustered else ""
    return f"{value.hits}/{value.n} = {percent(value.value)} ({span(value.wilson)}){grouped}"


def short_rate(value: Rate) -> str:
    return f"{percent(value.value)} [{span(value.clustered)}]" if value.clustered else DASH


def points(value: float, interval: Interval) -> str:
    return f"{100 * value:+.1f} [{100 * interval[0]:+.1f} to {100 * interval[1]:+.1f}]"


def difference(value: Difference | None) -> str:
    return points(value.value, value.clustered) if value else DASH


def amount(value: float | None, digits: int = 0) -> str:
    return DASH if value is None or math.isnan(value) else f"{value:,.{digits}f}"


def abbreviated(count: float) -> str:
    """Three significant digits from ten thousand up: 9,999, 10.0k, 1.23M."""
    if count < 10_000:
        return amount(count)
    rounded = float(f"{count:.3g}")
    unit, size = ("B", 1e9) if rounded >= 1e9 else ("M", 1e6) if rounded >= 1e6 else ("k", 1e3)
    digits = 2 if rounded < 10 * size else 1 if rounded < 100 * size else 0
    return f"{rounded / size:,.{digits}f}{unit}"


def dollars(value: float) -> str:
    """The digits of any amount of money: cents, and never zero for what is not."""
    return "<0.01" if 0 < abs(value) < 0.005 else f"{value:,.2f}"


def usd(value: float | None) -> str:
    return DASH if value is None else f"US$ {dollars(value)}"


def usd_each(value: float | None) -> str:
    """The price of one thing, such as an answer. Where cents would hide it, that of a thousand."""
    if value is None:
        return DASH
    return f"{usd(1000 * value)} per 1,000" if 0 < value < SMALL_PRICE else f"{usd(value)} each"


def share(part: float) -> str:
    """A percentage that is 0 or 100 only if it is exactly that."""
    return "<1%" if 0 < part < 0.005 else ">99%" if 0.995 <= part < 1 - 1e-9 else percent(part)


def ratio(value: float | None) -> str:
    return DASH if value is None else f"×{value:.2f}"


def signed(value: float) -> str:
    return f"{value:+.2f}" if abs(value) >= 0.005 else "0.00"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
