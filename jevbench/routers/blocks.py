"""A replay's steps in blocks that share a fold and a catalog, so that each is one batch for one model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jevbench.arrays import Ints, starts_of_runs
from jevbench.routers.forecasting import tool_indexes
from jevbench.routers.matching import Profile, ToolIndex
from jevbench.routers.protocol import Replay
from jevbench.snapshot.glimpses import read_glimpses
from jevbench.state.glimpses import Glimpses
from jevbench.state.variants import Variant

_MOST_STEPS = 2048
_MOST_CELLS = 2**16  # steps × tools: a block's arrays stay in the processor's cache


@dataclass(frozen=True)
class Block:
    steps: Ints  # of the table
    columns: Ints  # its catalog's tools, in the table
    fold: int
    catalog: int
    glimpses: Glimpses
    index_of: Callable[[int], ToolIndex]

    @property
    def index(self) -> ToolIndex:
        return self.index_of(self.catalog)


def rows_of(blocks: Sequence[Block]) -> list[slice]:
    """Where each block's steps stand, with the blocks end to end."""
    ends = np.cumsum([len(block.steps) for block in blocks]).tolist()
    return list(map(slice, [0, *ends], ends))


class Blocks:
    def __init__(self, replay: Replay, profiles: Mapping[str, Profile]) -> None:
        self._replay = replay
        self._index_of = tool_indexes(replay.toolsets, profiles)

    def of(self, steps: Ints, variant: Variant) -> Iterator[Block]:
        """`steps` must ascend. Only one section of the snapshot is read at a time."""
        replay, table = self._replay, self._replay.table
        for glimpses in read_glimpses(replay.snapshot, table.steps.row[steps], variant):
            batch, steps = steps[: len(glimpses)], steps[len(glimpses) :]
            kind = table.steps.catalog[batch] * (table.n_folds + 1) + table.fold[batch]
            order = kind.argsort(kind="stable")
            for alike in np.split(order, np.flatnonzero(starts_of_runs(kind[order]))[1:]):
                catalog, fold = divmod(int(kind[alike[0]]), table.n_folds + 1)
                columns = np.flatnonzero(table.catalogs.offered[catalog])
                size = min(_MOST_STEPS, _MOST_CELLS // len(columns) + 1)
                for start in range(0, len(alike), size):
                    rows = alike[start : start + size]
                    yield Block(batch[rows], columns, fold, catalog, glimpses.take(rows), self._index_of)
