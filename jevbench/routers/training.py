"""Fits the local router on the tuning half, once for each fold and once on all of it."""

from collections import Counter, deque
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from jevbench.arrays import Bools, Ints, Scores
from jevbench.routers.features import N_SIGNALS, Reading, ToolIndex
from jevbench.routers.local import Local, feature_rows
from jevbench.snapshot.table import Table

_MOST_STEPS = 12_000
_MOST_CELLS = 2_000_000  # steps × tools
_MOST_FEATURES = 8_000
_MOST_WEIGHTS = 400_000
_PENALTY = 3.0
_SIGNAL_SCALE = 2.0  # signals are shared by all tools, so they are penalised less
_ITERATIONS = 40
_TOLERANCE = 1e-4

Objective = Callable[[Scores], tuple[float, Scores]]


def training_sample(table: Table) -> Ints:
    """Tuning steps with a tool. Beyond a few thousand, more add time and little accuracy."""
    steps = np.flatnonzero(table.half("tuning") & table.has_tool)
    most = min(_MOST_STEPS, _MOST_CELLS // max(1, len(table.tools)))
    return steps if len(steps) <= most else np.sort(np.random.default_rng(0).choice(steps, most, replace=False))


def fit_local(
    table: Table, sample: Ints, readings: Sequence[Reading], indexes: Callable[[int], ToolIndex]
) -> list[Local]:
    """One model for each value of `table.fold`."""
    kept = np.zeros(len(table), bool)
    kept[sample] = True
    steps = table.take(kept)
    targets = np.zeros(steps.offered.shape, np.float32)
    targets[steps.labels] = 1
    targets *= steps.offered
    usable = targets.any(1)
    targets /= np.maximum(1, targets.sum(1, keepdims=True))
    vocabulary = _vocabulary(readings, steps.steps.group, _MOST_WEIGHTS // max(1, int(targets.any(0).sum())))
    features, signals = _features(vocabulary, readings), _signals(steps, readings, indexes)
    models = []
    for fold in range(table.n_folds + 1):
        rows = np.flatnonzero(table.training_steps(fold)[sample] & usable)
        cells = (rows[:, None] * len(table.tools) + np.arange(len(table.tools))).ravel()
        seen, weights, shared = _fit(features[rows], signals[cells], steps.offered[rows], targets[rows])
        names = [table.tools[column] for column in seen]
        models.append(Local(vocabulary, names, weights.astype("<f4").tobytes(), (shared * _SIGNAL_SCALE).tolist()))
    return models


def _vocabulary(readings: Sequence[Reading], group: Ints, most: int) -> dict[str, dict[str, int]]:
    """The features found in the most groups."""
    by_group: dict[tuple[int, str], set[str]] = {}
    for reading, number in zip(readings, group.tolist(), strict=True):
        for role, bag, _ in reading.bags:
            by_group.setdefault((number, role), set()).update(bag)
    spread: dict[str, Counter[str]] = {}
    for (_, role), found in by_group.items():
        spread.setdefault(role, Counter()).update(found)
    ranked = sorted((-groups, role, feature) for role, counts in spread.items() for feature, groups in counts.items())
    vocabulary: dict[str, dict[str, int]] = {}
    for row, (_, role, feature) in enumerate(ranked[: min(most, _MOST_FEATURES)]):
        vocabulary.setdefault(role, {})[feature] = row
    return vocabulary


def _features(vocabulary: dict[str, dict[str, int]], readings: Sequence[Reading]) -> "sparse.csr_array[np.float32]":
    columns: list[int] = []
    values: list[float] = []
    ends = [0]
    for reading in readings:
        found, weights = feature_rows(vocabulary, reading)
        columns += found
        values += weights
        ends.append(len(columns))
    shape = len(readings), sum(map(len, vocabulary.values()))
    return sparse.csr_array((np.array(values, np.float32), np.array(columns, int), np.array(ends)), shape=shape)


def _signals(
    steps: Table, readings: Sequence[Reading], indexes: Callable[[int], ToolIndex]
) -> "sparse.csr_array[np.float32]":
    """One row for each step and tool."""
    signals = np.zeros((len(steps), len(steps.tools), N_SIGNALS), np.float32)
    for position, (reading, catalog) in enumerate(zip(readings, steps.steps.catalog.tolist(), strict=True)):
        signals[position, steps.offered[position]] = indexes(catalog).signals(reading).T
    signals *= _SIGNAL_SCALE
    return sparse.csr_array(signals.reshape(-1, N_SIGNALS))


def _fit(
    features: "sparse.csr_array[np.float32]", signals: "sparse.csr_array[np.float32]", offered: Bools, targets: Scores
) -> tuple[Ints, Scores, Scores]:
    """Conditional logistic regression with a ridge penalty. Returns the tools seen, their weights and the shared."""
    seen = np.flatnonzero(targets.any(0))
    shape = features.shape[1], len(seen)
    barred = np.where(offered, 0, -np.inf).astype(np.float32)
    right = np.nonzero(targets)

    def objective(point: Scores) -> tuple[float, Scores]:
        logits = (signals @ point[:N_SIGNALS]).reshape(targets.shape) + barred
        logits[:, seen] += features @ point[N_SIGNALS:].reshape(shape)
        logits -= logits.max(1, keepdims=True)
        odds = np.exp(logits)
        total = odds.sum(1, keepdims=True)
        loss = np.log(total).sum() - logits[right] @ targets[right] + _PENALTY / 2 * (point @ point)
        error = odds / total - targets
        gradient = np.concatenate([signals.T @ error.ravel(), (features.T @ error[:, seen]).ravel()])
        return float(loss), gradient + np.float32(_PENALTY) * point

    point = np.zeros(N_SIGNALS + shape[0] * shape[1], np.float32)
    point = _minimize(objective, point) if len(seen) else point
    return seen, point[N_SIGNALS:].reshape(shape), point[:N_SIGNALS]


def _minimize(objective: Objective, point: Scores) -> Scores:
    """L-BFGS in float32. SciPy's works in float64, and with its import takes several times as long."""
    loss, gradient = objective(point)
    history: deque[tuple[Scores, Scores, float]] = deque(maxlen=5)
    scale = 1 / max(1.0, float(np.linalg.norm(gradient)))
    for _ in range(_ITERATIONS):
        direction, amounts = -gradient, []
        for moved, changed, curvature in reversed(history):
            amounts.append(float(moved @ direction) / curvature)
            direction -= amounts[-1] * changed
        direction *= scale
        for (moved, changed, curvature), amount in zip(history, reversed(amounts), strict=True):
            direction += (amount - float(changed @ direction) / curvature) * moved
        for _ in range(10):
            new_loss, new_gradient = objective(point + direction)
            if new_loss <= loss:
                break
            direction /= 2
        changed = new_gradient - gradient
        curvature = float(direction @ changed)
        if not new_loss < loss or curvature <= 0:
            break
        point = point + direction
        if history and loss - new_loss < _TOLERANCE * loss:
            break
        history.append((direction, changed, curvature))
        loss, gradient, scale = new_loss, new_gradient, curvature / float(changed @ changed)
    return point
