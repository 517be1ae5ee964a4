"""The work of `jevbench bill`. Start-up is most of its time, so it imports no router, planner, SciPy or DuckDB."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from jevbench.analysis.keywords import NameOrPath, When, log_source, period_of, pricing_of
from jevbench.analysis.selection import SelectedSteps
from jevbench.analysis.settings import Pricing, StepScope
from jevbench.analysis.shown import Shown
from jevbench.cost import breakdown
from jevbench.cost.bill import total_of
from jevbench.cost.breakdown import BillLine, Breakdown
from jevbench.cost.costs import Costs
from jevbench.disk_errors import explaining_disk_errors
from jevbench.errors import unknown_name
from jevbench.prices import PriceBook
from jevbench.report import bill as wording
from jevbench.report.document import Document
from jevbench.report.snapshot import begin
from jevbench.snapshot.columns import codes

_UNDATED, _NONE = "(no date)", "(none)"
_OF_PROMPTS: dict[str, Callable[[Costs], list[BillLine]]] = {
    "server": breakdown.lines_by_server,
    "tool": breakdown.lines_by_tool,
    "content": breakdown.lines_by_content,
    "miss": breakdown.lines_by_miss,
}
_OF_DEFINITIONS = ("server", "tool", "content")
COLUMNS = ("day", "project", "model", "agent", "session", *_OF_PROMPTS)


@explaining_disk_errors()
def bill(
    *sources: NameOrPath,
    by: str | None = None,
    since: When | None = None,
    until: When | None = None,
    timezone: str | None = None,
    where: str | None = None,
    catalog: NameOrPath | Iterable[NameOrPath] = (),
    format: str | None = None,
    price: str | Iterable[str] = (),
    chat_model: str | None = None,
) -> "BillTable":
    """Read an agent's logs, and return the table that `jevbench bill` would print. It is free and offline.

        jevbench.bill("~/.claude/projects", by="project", since="2026-03-01").rows

    Sources and keywords are as for `analyze`. See docs/bill.md.
    """
    check_column(by)
    scope, pricing = StepScope(where=where, period=period_of(since, until, timezone)), pricing_of(price, chat_model)
    return BillTable(SelectedSteps(log_source(sources, catalog, format), scope, pricing=pricing), pricing, by)


def check_column(by: str | None) -> None:
    if by is not None and by not in COLUMNS:
        raise unknown_name("column", by, COLUMNS)


class BillTable(Shown):
    """The bill, split one way. `jevbench.bill` makes one."""

    def __init__(self, steps: SelectedSteps, pricing: Pricing, by: str | None = None) -> None:
        """By default it is by day, or by model where the log has no times."""
        self._steps, self._costs = steps, steps.costs(pricing)
        self._price_source = PriceBook(pricing.prices or ()).source
        self._total = total_of(self._costs)
        self.breakdown = self._breakdown(by or ("model" if np.isnan(steps.times).all() else "day"))

    @property
    def total_usd(self) -> float | None:
        """None if any call has no price."""
        return self.breakdown.total.usd

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Every line but the total. `usd` is null where it is unknown, and `priced_usd` is the part that is known."""
        types = {self.breakdown.by: pl.String, "usd": pl.Float64, "priced_usd": pl.Float64}
        records = wording.records(self.breakdown)
        return pl.from_dicts(records, schema_overrides=types) if records else pl.DataFrame(schema=types)

    def document(self, *, full: bool = True) -> Document:
        """Unless `full`, a long table is cut short."""
        document = begin("bill", self._steps.manifest)
        wording.add_bill_table(document, self.breakdown, full=full)
        if not self.breakdown.steps:
            document.note(self._steps.why_none())
        elif self._steps.description:
            document.note(f"Only the steps {self._steps.description} are counted.")
        left_out = self._steps.manifest.findings.left_out
        wording.add_basis(document, self.breakdown, self._total, self._price_source, left_out)
        return document

    def __repr__(self) -> str:
        return f"<BillTable of {self._steps.manifest.name} by {self.breakdown.by}>"

    def _breakdown(self, by: str) -> Breakdown:
        costs, zone = self._costs, self._steps.window.zone
        lines = _OF_PROMPTS[by](costs) if by in _OF_PROMPTS else self._lines_of_calls(by)
        if by != "day":
            lines.sort(key=lambda line: -round(line.priced_usd, 9))  # so that equal lines stay in order
        times = self._steps.times[costs.counted & ~np.isnan(self._steps.times)]
        return Breakdown(
            by=by,
            lines=lines,
            others=breakdown.remainder(costs, lines) if by in _OF_PROMPTS else [],
            guesses_sizes=by in _OF_DEFINITIONS and not costs.workload.sizes_known,
            steps=int(costs.counted.sum()),
            sessions=int(np.count_nonzero(np.bincount(costs.workload.table.usage.session[costs.counted]))),
            zone=zone.name,
            first=zone.clock(times.min()).isoformat(timespec="seconds") if len(times) else None,
            last=zone.clock(times.max()).isoformat(timespec="seconds") if len(times) else None,
        )

    def _lines_of_calls(self, by: str) -> list[BillLine]:
        if by == "model":
            return breakdown.lines_by_model(self._costs, unnamed=_NONE)
        lengths, values = (self._days if by == "day" else self._steps.view.of_conversation(by)).rle().struct.unnest()
        values = values.cast(pl.String).fill_null(_UNDATED if by == "day" else _NONE)
        names = values.unique().sort().to_list()
        lines = breakdown.lines_by_step(self._costs, names, codes(values, names).repeat(lengths.to_numpy()))
        return self._with_project_and_day(lines) if by == "session" else lines

    @cached_property
    def _days(self) -> pl.Series:
        return self._steps.window.zone.days(self._steps.times)

    def _with_project_and_day(self, sessions: list[BillLine]) -> list[BillLine]:
        """An id alone tells a reader nothing."""
        view = self._steps.view
        steps = pl.DataFrame([*map(view.of_conversation, ("session", "project")), self._days.alias("last_day")])
        about = steps.filter(self._costs.counted).group_by("session")
        labels = about.agg(pl.col("project").drop_nulls().first(), pl.col("last_day").max().cast(pl.String))
        by_session = labels.rows_by_key("session", named=True, unique=True)
        return [replace(line, labels=by_session[line.name]) for line in sessions]
