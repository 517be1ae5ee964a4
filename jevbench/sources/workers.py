"""Other processes for the files of a large folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from jevbench.memory import expect_short_lived_data
from jevbench.processes import WorkerPool
from jevbench.sources.unpacking import SUFFIXES

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_STARTING_BYTES = 100 * 2**20
_LARGEST_SHARE_BYTES = 256 * 2**20  # progress shows only as a share ends
_OPENING_BYTES = 2**13  # as many can be read in the time that opening a file takes
_MOST_WORKERS = 4  # each takes about 200 MB


def work_of(path: str, size: int) -> int:
    """Roughly what reading a file takes, in bytes of plain text."""
    return _OPENING_BYTES + (size * 8 if path.endswith(SUFFIXES) else size)


class Workers:
    """They start when they are first given work. Close them to end them."""

    def __init__(self) -> None:
        self._count = min(_MOST_WORKERS, os.cpu_count() or 1)
        self._pool: WorkerPool | None = None

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def shares(self, items: Sequence[Item], work: Sequence[int]) -> list[Sequence[Item]]:
        """The items, cut into ever smaller shares so that all workers end together. None if they would gain nothing."""
        left, start, taken = sum(work), 0, 0
        if self._count < 2 or len(items) < 2 or left < WORTH_STARTING_BYTES:
            return []
        shares = []
        for stop, amount in enumerate(work, 1):
            taken += amount
            enough = min(_LARGEST_SHARE_BYTES, max(WORTH_STARTING_BYTES // 4, left // (2 * self._count)))
            if taken >= enough or stop == len(items):
                shares.append(items[start:stop])
                left, start, taken = left - taken, stop, 0
        return shares

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        if not items:
            return
        pool = self._pool = self._pool or WorkerPool(min(self._count, len(items)), _prepare)
        for future in [pool.submit(function, item) for item in items]:
            yield future.result()


def _prepare() -> None:
    expect_short_lived_data()
    os.environ["POLARS_MAX_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the other cores have workers too
