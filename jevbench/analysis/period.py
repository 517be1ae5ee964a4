"""When steps were made: `--since`, `--until`, and days in one time zone."""

import os
import time
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl

from jevbench.analysis.settings import Period
from jevbench.arrays import Bools, Floats
from jevbench.errors import UsageError
from jevbench.snapshot.columns import floats, owners
from jevbench.snapshot.load import View

_QUARTER_HOUR = 900  # every zone's days begin on one
_LAST_SECOND = 2e11  # a time outside 0 and this is a placeholder, such as the year 1


@dataclass(frozen=True)
class Zone:
    name: str
    rules: ZoneInfo | None = None  # None is this machine's

    @classmethod
    def named(cls, name: str | None) -> "Zone":
        if name is None:
            return cls(_name_of_local_zone())
        try:
            return cls(name, ZoneInfo(name))
        except (KeyError, ValueError, OSError):
            known = sorted(available_timezones())
            close = next((zone for zone in known if name.lower() in (zone.lower(), zone.lower().split("/")[-1])), None)
            hint = f"Did you mean {close}?" if close else "Give a name such as UTC or America/New_York."
            raise UsageError(f"Unknown time zone {name!r}. {hint}") from None

    def moment(self, flag: str, text: str, *, day_ends: bool = False) -> float:
        """Seconds since the epoch. A date stands for its first instant or, with `day_ends`, for the next day's."""
        try:
            try:
                moment = datetime.combine(date.fromisoformat(text) + timedelta(day_ends), datetime.min.time())
            except ValueError:
                moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or self.rules).timestamp()
        except (ValueError, OverflowError, OSError):
            raise UsageError(
                f"{flag} takes a date or a date-time, such as 2026-03-01 or 2026-03-01T14:30, not {text!r}."
            ) from None

    def clock(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, self.rules).astimezone(self.rules)

    def shown(self, seconds: float) -> str:
        return f"{self.clock(seconds):%Y-%m-%d %H:%M:%S}".removesuffix(":00")

    def first_and_last_day(self, times: Floats) -> tuple[str, str] | None:
        if np.isnan(times).all():
            return None
        return f"{self.clock(np.nanmin(times)):%Y-%m-%d}", f"{self.clock(np.nanmax(times)):%Y-%m-%d}"

    def days(self, times: Floats) -> pl.Series:
        """Null where the time is NaN."""
        lengths, quarters = pl.Series(np.floor(times / _QUARTER_HOUR), nan_to_null=True).rle().struct.unnest()
        quarters = quarters.cast(pl.Int64)
        day_of = {quarter: self.clock(quarter * _QUARTER_HOUR).date() for quarter in quarters.drop_nulls().unique()}
        return quarters.replace_strict(day_of, default=None, return_dtype=pl.Date).gather(owners(lengths))


def _name_of_local_zone() -> str:
    setting = os.environ.get("TZ", "").lstrip(":")
    _, found, name = str(Path(setting or "/etc/localtime").resolve()).rpartition("/zoneinfo/")
    return name.replace("Etc/UTC", "UTC") if found else setting or time.tzname[0]


@dataclass(frozen=True)
class Window:
    """From `start`, up to but not including `end`."""

    zone: Zone
    start: float | None = None
    end: float | None = None

    @classmethod
    def of(cls, period: Period) -> "Window":
        zone = Zone.named(period.timezone)
        start = None if period.since is None else zone.moment("--since", period.since)
        end = None if period.until is None else zone.moment("--until", period.until, day_ends=True)
        if start is not None and end is not None and start >= end:
            raise UsageError(f"--since {period.since} is not before --until {period.until}.")
        return cls(zone, start, end)

    def within(self, start: float | None, end: float | None) -> "Window":
        starts = [limit for limit in (self.start, start) if limit is not None]
        ends = [limit for limit in (self.end, end) if limit is not None]
        return replace(self, start=max(starts, default=None), end=min(ends, default=None))

    @property
    def is_bounded(self) -> bool:
        return self.start is not None or self.end is not None

    def holds(self, times: Floats) -> Bools:
        """A step with no time is in no bounded window."""
        inside = np.ones(len(times), bool)
        if self.start is not None:
            inside &= times >= self.start
        if self.end is not None:
            inside &= times < self.end
        return inside

    def __str__(self) -> str:
        limits = (("from", self.start), ("before", self.end))
        words = [f"{word} {self.zone.shown(limit)}" for word, limit in limits if limit is not None]
        return f"{' and '.join(words)} ({self.zone.name})"


def times_of(view: View) -> Floats:
    """Each step's time. An undated one has that of the step before it in its session, else after it; else NaN."""
    usage = view.table.usage
    is_dated = (usage.at > 0) & (usage.at < _LAST_SECOND)
    if is_dated.all():
        return usage.at
    steps = pl.DataFrame({"at": np.where(is_dated, usage.at, np.nan), "session": usage.session}, nan_to_null=True)
    return floats(steps.select(pl.col("at").forward_fill().backward_fill().over("session"))["at"])
