"""The free routers, answering every scored step of a table: out of fold on tuning, and from all of tuning elsewhere."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import TypeVar

import msgspec
import numpy as np

from jevbench import __version__
from jevbench.arrays import Ints, Scores
from jevbench.model import Toolset
from jevbench.routers.answers import Answers, from_probabilities
from jevbench.routers.counting import fit_markov, markov_probabilities, repeat_previous
from jevbench.routers.features import Reading, ToolIndex, read_state
from jevbench.routers.local import Local
from jevbench.snapshot.store import Snapshot
from jevbench.snapshot.table import BOTH, Table
from jevbench.state.variants import Variant
from jevbench.storage import replacing, write_private

BUILT_IN = {
    "local": "learned from the tuning half",
    "markov": "what usually follows the previous tool",
    "previous": "repeats the previous tool",
}

T = TypeVar("T")
Track = Callable[[Iterable[T], int], Iterable[T]]


def untracked(items: Iterable[T], _total: int) -> Iterable[T]:
    return items


class BuiltIn:
    def __init__(
        self,
        snapshot: Snapshot,
        table: Table,
        track: Track[Reading] = untracked,
        index_of: Callable[[Toolset], ToolIndex] = ToolIndex,
    ) -> None:
        self._snapshot, self._table, self._track = snapshot, table, track
        self._index = lru_cache(maxsize=256)(lambda catalog: index_of(table.catalogs.toolsets[catalog]))

    def answers(self, router: str, variant: Variant) -> Answers:
        table = self._table
        if router == "previous":
            return repeat_previous(variant.name, table.steps.previous, table.offered)
        return from_probabilities(
            router, variant.name, self._markov() if router == "markov" else self.local(variant)[1]
        )

    def _markov(self) -> Scores:
        table = self._table
        probabilities = np.zeros(table.offered.shape, np.float32)
        for fold in range(table.n_folds + 1):
            rows = np.flatnonzero(table.fold == fold)
            probabilities[rows] = markov_probabilities(fit_markov(table, table.training_steps(fold)), table, rows)
        return probabilities

    def local(self, variant: Variant) -> tuple[Local, Scores]:
        """The model fitted on all of tuning, and every step's probabilities. Both are kept beside the snapshot."""
        steps = self._table.steps
        inputs = b"".join(column.tobytes() for column in (steps.row, steps.half, self._table.fold))
        digest = hashlib.sha1(__version__.encode() + inputs).hexdigest()[:16]
        path = self._snapshot.folder / "derived" / f"local-{variant.name}-{digest}.npy"
        with suppress(OSError, ValueError, EOFError):
            return msgspec.json.decode(path.with_suffix(".json").read_bytes(), type=Local), np.load(path, "r")

        from jevbench.routers.training import fit_local, training_sample

        sample = training_sample(self._table)
        readings = list(self._readings(sample, variant))
        models = fit_local(self._table, sample, readings, self._index)
        probabilities = self.predict(models, variant, dict(zip(sample.tolist(), readings, strict=True)))
        with suppress(OSError):  # on a full or read-only disk, the next run trains again
            with replacing(path) as file:
                np.save(file, probabilities)
            write_private(path.with_suffix(".json"), msgspec.json.encode(models[-1]))
            for stale in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-40]:
                stale.unlink()
        return models[-1], probabilities

    def predict(self, models: list[Local], variant: Variant, known: dict[int, Reading]) -> Scores:
        """`models` has one entry per fold; `known` holds readings that need not be made again."""
        table = self._table
        steps = np.flatnonzero(table.half(BOTH))
        unknown = self._readings(steps[~np.isin(steps, list(known))], variant)
        readings = self._track((known.get(step) or next(unknown) for step in steps.tolist()), len(steps))
        columns = cache(lambda fold, catalog: models[fold].columns(self._index(catalog)))
        probabilities = np.zeros(table.offered.shape, np.float32)
        places = zip(steps.tolist(), table.fold[steps].tolist(), table.steps.catalog[steps].tolist(), strict=True)
        for reading, (step, fold, catalog) in zip(readings, places, strict=True):
            row = models[fold].probabilities(reading, self._index(catalog), columns(fold, catalog))
            probabilities[step][table.offered[step]] = row
        return probabilities

    def _readings(self, steps: Ints, variant: Variant) -> Iterator[Reading]:
        return (read_state(state) for _, state in self._snapshot.states(self._table.steps.row[steps], variant))
