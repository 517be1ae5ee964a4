"""Counts the steps that are used, and those that the split leaves out or may have grouped wrongly."""

import numpy as np
import polars as pl

from jevbench.report.snapshot import StepCensus
from jevbench.snapshot.load import View
from jevbench.snapshot.table import BOTH, Table


def census_of(view: View, table: Table) -> StepCensus:
    """`table` holds the steps of `view` that are used."""
    manifest = view.snapshot.manifest
    steps, groups = view.split.drop_nulls("group").select("steps", "group")
    by_task = (view.group_by or manifest.group_by) == "task"
    by_session_alone = int(steps.filter(groups.str.starts_with("session:")).sum())
    return StepCensus(
        steps=len(table),
        groups=int(np.count_nonzero(np.bincount(table.steps.group[table.half(BOTH)]))),
        tuning=int(table.half("tuning").sum()),
        validation=int(table.half("validacao").sum()),
        without_choice=int(view.split.filter(pl.col("half").is_null())["steps"].sum()),
        narrowed_and_unscored=0 if view.include_narrowed else int(view.narrowed.sum()),
        tasks_unknown=by_task and 2 * by_session_alone > int(steps.sum()),
        all_one_task=by_task and groups.n_unique() == 1 and manifest.executions > 1,
    )
