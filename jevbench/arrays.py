"""Array types, small operations on them, and the two column numbers that are not tools."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Codes = NDArray[np.signedinteger]  # small numbers, which may be stored in few bytes
Floats = NDArray[np.float64]
Scores = NDArray[np.float32]
Array = TypeVar("Array", bound=np.ndarray)

RESERVED = -1  # the router chose to call no tool
NOTHING = -2  # no answer, no previous tool, or a name that no catalog holds


def pick(matrix: Bools, columns: Codes) -> Bools:
    """Each row's cell in its own column; False where the column is no tool."""
    if not matrix.shape[1]:
        return np.zeros(len(columns), bool)
    picked: Bools = matrix[np.arange(len(columns)), np.maximum(columns, 0)] & (columns >= 0)
    return picked


def any_in_row(matrix: Bools) -> Bools:
    return np.asarray(matrix.any(axis=1))


def starts_of_runs(values: NDArray[np.integer]) -> Bools:
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys in order, and each key's position among them. It sorts only the first key of each run."""
    starts = np.flatnonzero(starts_of_runs(keys))
    distinct, positions = np.unique(keys[starts], return_inverse=True)
    return distinct, positions.repeat(np.diff(starts, append=len(keys)))


def or_zero(values: Floats) -> Floats:
    """Zero for NaN. Where there is none, this is the same array."""
    missing = np.isnan(values)
    return np.where(missing, 0.0, values) if missing.any() else values


def filled_in(values: Floats, known: Bools, estimates: Callable[[], Floats]) -> Floats:
    """The values where they are known. Estimates are made only if some are not."""
    return values if known.all() else np.where(known, values, estimates())


def quantile(values: Floats, share: float) -> float | None:
    """The sorted value at rank ceil(share × n), leaving out NaN."""
    known = values[~np.isnan(values)]
    return float(np.quantile(known, share, method="inverted_cdf")) if len(known) else None


def running_totals(counts: Ints | Sequence[int]) -> Ints:
    """The sum before each count, and then that of all."""
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def slim(values: Array) -> Array:
    """The same values. Where all are alike, as a read-only view of one, which takes no memory."""
    if not values.size:
        return values
    first, last = values.flat[0], values.flat[-1]
    is_constant = np.isnan(values).all() if np.isnan(first) else first == last and (values == first).all()
    return np.broadcast_to(first, values.shape) if is_constant else values  # type: ignore[return-value]


def take(values: Array, rows: Ints | slice) -> Array:
    """`values[rows]`, which stays slim if it was."""
    if isinstance(rows, slice):
        return values[rows]  # type: ignore[return-value]
    if values.strides == (0,) and len(values):
        return np.broadcast_to(values[0], rows.shape)  # type: ignore[return-value]
    return values.take(rows, 0)  # type: ignore[return-value]


def distinct(values: NDArray[np.integer]) -> tuple[Ints, NDArray[np.unsignedinteger]]:
    """A position of each distinct value, by ascending value; and each value's number among them, in few bytes."""
    ordered = sorted_set(values)
    number = ordered.searchsorted(values)
    position = np.empty(len(ordered), int)
    position[number] = np.arange(len(values))
    return position, number.astype(np.min_scalar_type(len(ordered)))


def whole_runs(opens_run: Bools, size: int) -> list[slice]:
    """Batches of about this size, each from the start of a run. The first entry opens one."""
    starts = np.flatnonzero(opens_run)
    cuts = starts[starts_of_runs(starts // size)].tolist()
    return list(map(slice, cuts, [*cuts[1:], len(opens_run)]))


def sorted_set(values: Array) -> Array:
    """As `np.unique`, which is several times slower where many integers are distinct."""
    ordered = np.sort(values)
    return ordered[starts_of_runs(ordered)]  # type: ignore[return-value]
