"""Polars columns as numpy arrays."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from jevbench.arrays import NOTHING, Floats, Ints


def floats(values: pl.Series) -> Floats:
    """Null becomes NaN."""
    if values.null_count() == len(values):  # as most formats leave many columns: this takes no memory
        return np.broadcast_to(np.nan, len(values))
    return values.cast(pl.Float64).to_numpy()


def codes(values: pl.Series, names: Sequence[str], missing: int = NOTHING) -> Ints:
    """Each value's position among the names."""
    positions = values.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int64).fill_null(missing)
    return positions.to_numpy(writable=True)


def codes_of_runs(values: pl.Series, names: Sequence[str], missing: int = NOTHING) -> Ints:
    """As `codes`, but quicker where values come in long runs."""
    lengths, distinct = values.rle().struct.unnest()
    return codes(distinct, names, missing).repeat(lengths.to_numpy())


def owners(counts: pl.Series) -> Ints:
    """For rows that belong to those of another table, so many to each: which one each belongs to."""
    return np.arange(len(counts)).repeat(counts.to_numpy())


def ranks(values: pl.Series) -> Ints:
    """Equal numbers for equal values, from 1; null becomes 0."""
    lengths, distinct = values.rle().struct.unnest()  # they come in long runs, and sorting text is slow
    return distinct.rank("dense").cast(pl.Int64).fill_null(0).to_numpy().repeat(lengths.to_numpy())
