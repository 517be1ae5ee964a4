"""The local router's forecasts for many batches of steps: in this process, or shared among workers.

Workers import this module, so it loads no data library.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import lru_cache, partial
from typing import Protocol, TypeVar

from jevbench.memory import expect_short_lived_data
from jevbench.model import Toolset
from jevbench.processes import WorkerPool
from jevbench.routers.features import read
from jevbench.routers.local import Forecast, Local
from jevbench.routers.matching import Profile, ToolIndex
from jevbench.state.glimpses import Glimpses

WORTH_STARTING_STEPS = 60_000
_MOST_WORKERS = 4
_AHEAD = 16  # batches for each worker, so that none idles while the next section is read


class Batch(Protocol):
    @property
    def fold(self) -> int: ...
    @property
    def catalog(self) -> int: ...
    @property
    def glimpses(self) -> Glimpses: ...


B = TypeVar("B", bound=Batch)


def tool_indexes(toolsets: Sequence[Toolset], profiles: Mapping[str, Profile]) -> Callable[[int], ToolIndex]:
    """Gives each catalog's index, and keeps the recent ones."""
    return lru_cache(maxsize=256)(lambda catalog: ToolIndex(toolsets[catalog], profiles))


class _Folds:
    def __init__(self, models: Sequence[Local], toolsets: Sequence[Toolset]) -> None:
        self._models, self._index_of = models, tool_indexes(toolsets, models[-1].profiles)

    def forecast(self, fold: int, catalog: int, glimpses: Glimpses) -> Forecast:
        return self._models[fold].forecast(read(glimpses), self._index_of(catalog))


def forecasts(
    models: Sequence[Local], toolsets: Sequence[Toolset], batches: Iterable[B], n_steps: int
) -> Iterator[tuple[B, Forecast]]:
    """Each batch with the forecast of its fold's model, in order. `n_steps` is their size in all."""
    count = min(_MOST_WORKERS, os.cpu_count() or 1)
    if count < 2 or n_steps < WORTH_STARTING_STEPS:
        folds = _Folds(models, toolsets)
        for batch in batches:
            yield batch, folds.forecast(batch.fold, batch.catalog, batch.glimpses)
        return
    with closing(WorkerPool(count, partial(_prepare, models, toolsets))) as pool:
        pending: deque[tuple[B, Future[Forecast]]] = deque()
        for batch in batches:
            pending.append((batch, pool.submit(_forecast, batch.fold, batch.catalog, batch.glimpses)))
            if len(pending) > _AHEAD * count:
                oldest, result = pending.popleft()
                yield oldest, result.result()
        for batch, result in pending:
            yield batch, result.result()


_in_worker: _Folds


def _prepare(models: Sequence[Local], toolsets: Sequence[Toolset]) -> None:
    global _in_worker
    _in_worker = _Folds(models, toolsets)
    expect_short_lived_data()


def _forecast(fold: int, catalog: int, glimpses: Glimpses) -> Forecast:
    return _in_worker.forecast(fold, catalog, glimpses)
