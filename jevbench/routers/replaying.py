"""The local router over a whole table, kept beside the snapshot."""

import hashlib
import os
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from jevbench import __version__
from jevbench.arrays import Scores
from jevbench.routers.answers import Answers, from_probabilities
from jevbench.routers.blocks import Blocks
from jevbench.routers.forecasting import forecasts
from jevbench.routers.local import Forecast, Local
from jevbench.routers.protocol import Replay
from jevbench.snapshot.table import BOTH
from jevbench.storage import replacing, write_private

_KEPT_FILES = 60


def predict(replay: Replay, models: Sequence[Local]) -> Forecast:
    """`models` has one entry for each fold. Steps that are not scored get zeros."""
    table = replay.table
    steps = np.flatnonzero(table.half(BOTH))
    whole = Forecast(np.zeros(table.offered.shape, np.float32), np.zeros(table.offered.shape, np.float32))
    progress = iter(replay.track(range(len(steps)), len(steps)))
    blocks = Blocks(replay, models[-1].profiles).of(steps, replay.variant.unmasked())
    for block, forecast in forecasts(models, replay.toolsets, blocks, len(steps)):
        cells = np.ix_(block.steps, block.columns)
        whole.probabilities[cells], whole.need[cells] = forecast
        list(islice(progress, len(block.steps)))
    next(progress, None)  # ends the display
    return whole


def learn_or_recall(replay: Replay) -> tuple[Local, Answers]:
    """The model fitted on all of tuning, and every scored step's answers: out of fold on tuning."""
    model_path, *score_paths = _paths(replay)
    with suppress(OSError, ValueError, EOFError):
        model = msgspec.json.decode(model_path.read_bytes(), type=Local)
        return model, _stored_answers(replay, score_paths)

    from jevbench.routers.training import fit_local

    models = fit_local(replay)
    forecast = predict(replay, models)
    with suppress(OSError):  # on a full or read-only disk, the next run trains again
        for path, scores in zip(score_paths, forecast, strict=True):
            with replacing(path) as file:
                np.save(file, scores)
        write_private(model_path, msgspec.json.encode(models[-1]))
        for stale in sorted(model_path.parent.glob("local-*"), key=os.path.getmtime)[:-_KEPT_FILES]:
            stale.unlink()
        return models[-1], _stored_answers(replay, score_paths)
    return models[-1], forecast.as_answers(replay.variant.name)


class _StoredScores:
    """Maps its file afresh for each reader, so that scores take memory only while they are in use."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")  # held, since another run may clear the file away
        weakref.finalize(self, self._file.close)
        stored = np.load(path, "r")
        self._offset, self._shape = stored.offset, stored.shape

    def __call__(self) -> Scores:
        return np.asarray(np.memmap(self._file, np.float32, "r", self._offset, self._shape))


def _stored_answers(replay: Replay, paths: Sequence[Path]) -> Answers:
    probabilities, need = map(_StoredScores, paths)
    answers = from_probabilities("local", replay.variant.name, probabilities())
    return replace(answers, probabilities=probabilities, need=need)


def _paths(replay: Replay) -> list[Path]:
    """The model's file, then one for each part of a forecast."""
    table = replay.table
    digest = hashlib.sha1(f"{__version__} {replay.snapshot.manifest.id}".encode())
    for column in (table.steps.row, table.steps.half, table.steps.group, table.calls.tool):
        digest.update(column.tobytes())
    stem = f"local-{replay.variant.name}-{digest.hexdigest()[:16]}"
    names = [f"{stem}.json", *(f"{stem}-{part}.npy" for part in Forecast._fields)]
    return [replay.snapshot.folder / "derived" / name for name in names]
