"""The work of `jevbench compare`: which runs go on each side, and what changed between them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl

from jevbench.analysis.deployment import drift_of
from jevbench.analysis.keywords import NameOrPath, When, as_text, log_source, period_of, pricing_of
from jevbench.analysis.pricing import priced_workload
from jevbench.analysis.runs import HOLDOUT, ROUTED, runs_of, side_by_side
from jevbench.analysis.selection import SelectedSteps
from jevbench.analysis.settings import LogSource, Pricing, StepScope
from jevbench.analysis.shown import Shown
from jevbench.cost.costs import Costs
from jevbench.disk_errors import explaining_disk_errors
from jevbench.errors import GateFailed, JevbenchError, UsageError
from jevbench.measure.changes import Change, Ratio
from jevbench.measure.comparison import Contrast, Kept, outcome_of
from jevbench.observer import QUIET, Observer
from jevbench.prices import PriceBook
from jevbench.report import comparison as wording
from jevbench.report import numbers
from jevbench.report.document import Document
from jevbench.runtime.file import RouterFile, read_router_file
from jevbench.snapshot import library


@explaining_disk_errors()
def compare(
    before: NameOrPath,
    after: NameOrPath | None = None,
    *,
    router: NameOrPath | None = None,
    changed_at: When | None = None,
    catalog: NameOrPath | Iterable[NameOrPath] = (),
    format: str | None = None,
    group_by: str | None = None,
    since: When | None = None,
    until: When | None = None,
    timezone: str | None = None,
    where: str | None = None,
    price: str | Iterable[str] = (),
) -> "Comparison":
    """What a change did to an agent's runs, as `jevbench compare` would say. It is free and offline.

        jevbench.compare("before/", "after/").cost_ratio
        jevbench.compare("agent.jsonl", router="router.json").worse

    One source alone is split by its holdout, or at `changed_at`. Other keywords are as for `analyze`. See
    docs/compare.md.
    """
    source = log_source([before] if after is None else [before, after], catalog, format, group_by)
    scope, pricing = StepScope(where=where, period=period_of(since, until, timezone)), pricing_of(price, None)
    file = read_router_file(Path(router).expanduser()) if router else None
    return Comparison(open_sides(source, scope, pricing), pricing, file, as_text(changed_at))


def open_sides(
    source: LogSource, scope: StepScope, pricing: Pricing, observer: Observer = QUIET
) -> list[SelectedSteps]:
    """Each name of `source` is a log of its own. With none, it is the current snapshot."""
    if len(source.names) > 2:
        raise UsageError(f"Give two sources, or one, not {len(source.names)}. Quote a glob to make it one source.")
    sources = [replace(source, sources=[name]) for name in source.names] or [source]
    if len(sources) == 2:  # a frozen snapshot has its own catalog
        sources = [replace(each, catalogs=None) if library.named(each.names[0]) else each for each in sources]
    return [SelectedSteps(each, scope, observer, pricing) for each in sources]


@dataclass(frozen=True)
class _Sides:
    before: pl.DataFrame
    after: pl.DataFrame
    names: tuple[str, str]
    left_out: dict[str, int]  # runs, by reason
    randomised: bool = False


class Comparison(Shown):
    """Two sets of runs, measure by measure. `jevbench.compare` makes one. Each ratio is after over before."""

    def __init__(
        self, logs: list[SelectedSteps], pricing: Pricing, file: RouterFile | None = None, changed_at: str | None = None
    ) -> None:
        self._logs, book = logs, PriceBook(pricing.prices or ())
        # One day's prices for both sides, so that a provider's price cut is not taken for the change's doing.
        self._price_day, self._price_source = _last_day(logs), book.source
        costs = [Costs(priced_workload(log.view.table, pricing, book, self._price_day)) for log in logs]
        self._unpriced = sorted({tariff.model for each in costs for tariff in each.unpriced_tariffs()})
        planned = file.plan or () if file else ()
        self._sides = _sides(logs, [runs_of(*each, planned) for each in zip(logs, costs, strict=True)], changed_at)
        self.runs = side_by_side(self._sides.before, self._sides.after, one_log=len(logs) == 1)
        contrast = Contrast(self.runs, randomised=self._sides.randomised)
        self.outcome = outcome_of(contrast, self._sides.names)
        self.promise = self._promise(file, contrast) if file else None
        self.drift = drift_of(file, logs[-1].view, self._sides.after["session"], contrast) if file else None

    @property
    def paired(self) -> bool:
        """Whether runs are compared task by task."""
        return self.outcome.paired

    @property
    def changes(self) -> dict[str, Change | None]:
        """By measure: each side's mean for a run, and their ratio. None where the logs do not tell."""
        return self.outcome.changes

    @property
    def cost_ratio(self) -> Ratio | None:
        return self._ratio("cost")

    @property
    def steps_ratio(self) -> Ratio | None:
        return self._ratio("steps")

    @property
    def time_ratio(self) -> Ratio | None:
        return self._ratio("time")

    @property
    def worse(self) -> list[str]:
        """Of "cost" and "success", those that are shown to be worse."""
        return self.outcome.worse

    def check(self) -> None:
        """What `--gate` does: raises if cost or success is shown to be worse, or if cost is unknown."""
        if self.worse:
            raise GateFailed(f"The gate failed: {' and '.join(self.worse)} got worse.")
        if self.changes["cost"] is None:
            raise JevbenchError("The gate cannot judge these runs: their cost is unknown. The comparison says why.")

    def document(self) -> Document:
        names = self._sides.names
        title = f"{names[0]} to {names[1]}" if len(self._logs) == 2 else self._logs[0].manifest.name
        document = Document(f"jevbench compare: {title}")
        wording.add_outcome(document, self.outcome, folders_match=self._folders_match())
        wording.add_promise(document, self.outcome, self.promise, self.drift)
        prices = wording.Prices(self._price_source, self._price_day, self._unpriced)
        wording.add_method(document, self.outcome, prices, self._sides.left_out, [log.manifest for log in self._logs])
        return document

    def __repr__(self) -> str:
        ratio = numbers.ratio(self.cost_ratio.value if self.cost_ratio else None)
        return f"<Comparison of {' and '.join(self._sides.names)}: cost {ratio}>"

    def _ratio(self, measure: str) -> Ratio | None:
        found = self.changes[measure]
        return found.ratio if found else None

    def _promise(self, file: RouterFile, contrast: Contrast) -> Kept | None:
        if (promise := file.promise) is None:
            return None
        by_prices = self.outcome.cost_basis == "prices"
        return Kept(
            cost_ratio=promise.cost_ratio,
            range=promise.range,
            searches_per_run=promise.searches_per_run,
            calls_per_run=promise.calls_per_run,
            changes_cache=any(plan.breakpoints or plan.long_lived is not None for plan in (file.plan or {}).values()),
            cost=contrast.of("cost_of_plan") if by_prices else self.changes["cost"],
        )

    def _folders_match(self) -> bool:
        shared = set(self._sides.before["folder"]) & set(self._sides.after["folder"])
        return len(self._logs) == 2 and len(shared) > 1 and self._logs[0].view.group_by != "folder"


def _last_day(logs: list[SelectedSteps]) -> date | None:
    times = np.concatenate([log.times[log.in_period] for log in logs])
    return None if np.isnan(times).all() else datetime.fromtimestamp(np.nanmax(times), UTC).date()


def _sides(logs: list[SelectedSteps], runs: list[pl.DataFrame], changed_at: str | None) -> _Sides:
    for log, found in zip(logs, runs, strict=True):
        if found.is_empty():
            raise UsageError(f"No run of {log.manifest.name} starts {log.description}.")
    if len(logs) == 2:
        if changed_at is not None:
            raise UsageError("--changed-at splits one source in two. Give one source, or leave it out.")
        sides = _of_two_logs(logs, *runs)
    elif changed_at is not None:
        sides = _around(logs[0], runs[0], changed_at)
    else:
        return _of_holdout(logs[0], runs[0])
    treated = sides.after.filter(pl.col("arm").ne_missing(HOLDOUT))
    if treated.is_empty():
        return sides
    return replace(sides, after=treated, left_out=sides.left_out | {"held_out": len(sides.after) - len(treated)})


def _of_two_logs(logs: list[SelectedSteps], before: pl.DataFrame, after: pl.DataFrame) -> _Sides:
    """A later copy of a folder still holds the earlier runs. Only times can show that two runs are one."""
    first, second = (log.manifest.name for log in logs)
    new = after.join(before, ["session", "start"], "anti", maintain_order="left")
    new = after if new.is_empty() else new
    names = (first, second) if first != second else (f"{first} (before)", f"{second} (after)")
    return _Sides(before, new, names, {"in_both": len(after) - len(new)})


def _around(log: SelectedSteps, runs: pl.DataFrame, changed_at: str) -> _Sides:
    zone = log.window.zone
    moment = zone.moment("--changed-at", changed_at)
    before, after = runs.filter(pl.col("last") < moment), runs.filter(pl.col("start") >= moment)
    when = f"{zone.shown(moment)} ({zone.name})"
    if before.is_empty() or after.is_empty():
        raise UsageError(
            f"No run of {log.manifest.name} is wholly {'before' if before.is_empty() else 'after'} {when}."
        )
    undated = runs["start"].null_count()
    left_out = {"undated": undated, "across": len(runs) - len(before) - len(after) - undated}
    return _Sides(before, after, (f"before {when}", "after"), left_out)


def _of_holdout(log: SelectedSteps, runs: pl.DataFrame) -> _Sides:
    held, routed = runs.filter(arm=HOLDOUT), runs.filter(arm=ROUTED)
    if held.is_empty() or routed.is_empty():
        raise UsageError(
            f"{log.manifest.name} has {len(routed):,} routed and {len(held):,} held-out runs, and a comparison needs "
            "both. Give BEFORE and AFTER, or --changed-at WHEN, or record with Router.load(FILE, log=LOG, holdout=0.1)."
        )
    return _Sides(held, routed, (HOLDOUT, ROUTED), {"no_arm": len(runs) - len(held) - len(routed)}, randomised=True)
