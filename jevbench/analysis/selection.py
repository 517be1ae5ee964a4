"""The steps that a command works on."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from jevbench.analysis.opening import open_view
from jevbench.analysis.period import Window, times_of
from jevbench.analysis.pricing import priced_workload
from jevbench.analysis.settings import LogSource, Pricing, StepScope
from jevbench.arrays import Bools, Floats, Ints
from jevbench.cost.costs import Costs
from jevbench.errors import UsageError
from jevbench.observer import QUIET, Observer
from jevbench.prices import PriceBook
from jevbench.report.numbers import counted
from jevbench.report.snapshot import left_out, name_of, size_of
from jevbench.snapshot.table import Table
from jevbench.storage import home

_COST_COLUMN = "computed_cost"


class SelectedSteps:
    """A snapshot's steps under one split: all of them, or those in the period that meet `scope.where`.

    `pricing` is for the cost that SQL shows.
    """

    def __init__(
        self, source: LogSource, scope: StepScope, observer: Observer = QUIET, pricing: Pricing | None = None
    ) -> None:
        self.source, self.scope, self.observer, self._pricing = source, scope, observer, pricing or Pricing()
        window = Window.of(scope.period)  # before the import, so that a slip costs no time
        self.view = open_view(source, scope, observer)
        self.manifest = self.view.snapshot.manifest
        self.window = window.within(*self.manifest.period)
        self.ledger_folder = scope.ledger_dir or home()
        self._costs: tuple[Pricing, Costs] | None = None
        self.keep: Bools | None = None  # over the view's steps; None keeps all
        if self.window.is_bounded:
            self._note_undated()
            self.keep = self.in_period
        if scope.where:
            from jevbench.snapshot.query import rows_where  # DuckDB is slow to load

            columns = self.computed_columns(with_cost=_COST_COLUMN in scope.where.lower())
            self.keep = self.in_period & rows_where(self.view, columns, scope.where)

    @cached_property
    def times(self) -> Floats:
        """For each of the view's steps; NaN where its session has no time."""
        return times_of(self.view)

    @cached_property
    def in_period(self) -> Bools:
        return self.window.holds(self.times)

    @cached_property
    def table(self) -> Table:
        if self.keep is None:
            return self.view.table
        if not self.keep.any():
            raise UsageError(self.why_none())
        # A period stands for how the agent is used now. The steps that a condition leaves out still go on.
        table = self.view.table.take(self.in_period) if self.window.is_bounded else self.view.table
        return table.part(self.keep[self.in_period]) if self.scope.where else table

    @property
    def description(self) -> str | None:
        """Words to follow "the steps", if not all are used."""
        parts = [self.window.is_bounded and str(self.window), self.scope.where and f"where {self.scope.where}"]
        return " ".join(part for part in parts if part) or None

    def why_none(self) -> str:
        """For a period that leaves no step."""
        first, last = (self.window.zone.shown(extreme(self.times)) for extreme in (np.nanmin, np.nanmax))
        return f"There is no step {self.description}. The steps of {self.manifest.name} run from {first} to {last}."

    def costs(self, pricing: Pricing, rows: Ints | None = None) -> Costs:
        """Of the steps that are kept, or of these rows, each priced among all that came before it."""
        if self._costs is None or self._costs[0] != pricing:
            workload = priced_workload(self.view.table, pricing, PriceBook(pricing.prices or ()))
            self._costs = pricing, Costs(workload)
        wanted = self.keep if rows is None else np.isin(np.arange(len(self.view)), rows)
        return self._costs[1] if wanted is None else self._costs[1].only(wanted)

    def computed_columns(self, *, with_cost: bool) -> pl.DataFrame:
        """Those of the SQL view `steps` that no snapshot stores."""
        columns = {"local_day": self.window.zone.days(self.times)}
        if with_cost:
            costs = self.costs(self._pricing, np.arange(len(self.view)))
            columns[_COST_COLUMN] = pl.Series(costs.known_by_step, nan_to_null=True)
        return pl.DataFrame(columns)

    @property
    def outliers(self) -> list[str]:
        """The agents that the logs' families ask to have scored apart."""
        return [agent for family in self.manifest.families.values() for agent in family.outliers]

    def slices(self, column: str) -> Iterator[tuple[str, Bools]]:
        """Each value of a column of the SQL view `steps`, and which of the table's steps have it."""
        from jevbench.snapshot.query import slices_by

        columns = self.computed_columns(with_cost=column == _COST_COLUMN)
        for value, rows in slices_by(self.view, columns, self.keep, column):
            yield value, rows[self.table.steps.row]

    def announce(self) -> None:
        """Say what was read, for work whose result has no section on the data."""
        self.observer.notice(f"Snapshot {name_of(self.manifest)}: {size_of(self.manifest)}.")
        for note in left_out(self.manifest.findings):
            self.observer.notice(note)

    def _note_undated(self) -> None:
        undated = np.isnan(self.times)
        if undated.all():
            raise UsageError(f"No step of {self.manifest.name} has a time, so --since and --until cannot choose any.")
        if undated.any():
            self.observer.notice(f"Left out of the period, with no time: {counted(int(undated.sum()), 'step')}.")
