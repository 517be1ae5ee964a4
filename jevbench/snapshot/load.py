"""A snapshot under one split."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import polars as pl

from jevbench.arrays import Ints
from jevbench.snapshot.real_steps import RealSteps
from jevbench.snapshot.split import SALT, by_step, marks
from jevbench.snapshot.store import Snapshot
from jevbench.snapshot.table import HALVES, NEW, Table
from jevbench.snapshot.tabulate import table_of


@dataclass
class View:
    """`steps` and its table have one row per step, in the same order. Each is read when it is first used."""

    snapshot: Snapshot
    group_by: str | None = None
    base: "View | None" = None
    include_narrowed: bool = False
    salt: str = SALT

    def __len__(self) -> int:
        return self.snapshot.manifest.steps

    @cached_property
    def table(self) -> Table:
        return table_of(self._real, self._split, include_narrowed=self.include_narrowed)

    @property
    def conversations(self) -> pl.DataFrame:
        return self._real.conversations

    @property
    def calls(self) -> pl.DataFrame:
        """The calls that a router could foresee, which leaves out the provider's own tool searches."""
        return self._real.calls

    @property
    def split(self) -> pl.DataFrame:
        """The `group` and `half` of each stretch of so many `steps`."""
        return self._split()

    @cached_property
    def steps(self) -> pl.DataFrame:
        """What names and describes each step. The table has its numbers."""
        return self._real.read(["id", "previous_tool"]).with_columns(*self._real.settings, *by_step(self.split))

    @property
    def narrowed(self) -> pl.Series:
        return self._real.settings["narrowed"]

    def marks(self, *, of_every_run: bool = False) -> pl.DataFrame:
        """For each step, the `name` that its ids give its group, and its run's `signature`."""
        return marks(self.snapshot, self.group_by or self.snapshot.manifest.group_by, of_every_run=of_every_run)

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.steps["id"].to_list())}

    def of_conversation(self, column: str) -> pl.Series:
        return self.conversations[column].gather(self._real.conversation)

    def oldest_first(self, rows: Ints) -> Ints:
        return rows[np.argsort(self.table.usage.at[rows], kind="stable")]

    @cached_property
    def _real(self) -> RealSteps:
        return RealSteps(self.snapshot)

    @cached_property
    def _split(self) -> Callable[[], pl.DataFrame]:
        """No method: a table that referred to its view would keep the snapshot's lease until the next collection."""
        return cache(partial(_split_of, self._real, self.group_by, self.salt, self.base))


def _split_of(real: RealSteps, group_by: str | None, salt: str, base: View | None) -> pl.DataFrame:
    snapshot = real.snapshot
    if base is None:
        return snapshot.split_in_stretches(group_by, salt)
    split = snapshot.split(group_by, salt).with_columns(steps=pl.lit(1, pl.Int64))
    old = base.steps.drop_nulls("half")
    kept = real.read(["id"])["id"].replace_strict(old["id"], old["half"], default=None, return_dtype=pl.String)
    # A copy of an old run is nothing new, so it goes where the original is.
    of_original = pl.when(pl.col("signature").is_not_null()).then(pl.col("kept").min().over("signature"))
    marked = marks(snapshot, group_by or snapshot.manifest.group_by).with_columns(kept=kept)
    half = marked.select(pl.coalesce("kept", of_original, pl.lit(HALVES[NEW])))
    return split.with_columns(half=pl.when(pl.col("half").is_not_null()).then(half.to_series()))
