"""Fits the local router on the tuning half, once for each fold and once on all of it."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from jevbench.arrays import Bools, Ints, Scores
from jevbench.routers import regression
from jevbench.routers.blocks import Block, Blocks, rows_of
from jevbench.routers.features import Reading, read
from jevbench.routers.lessons import CONTENDERS, Lessons, contenders, lessons_of, log_counts, training_sample
from jevbench.routers.local import Local, Vocabulary
from jevbench.routers.matching import N_SIGNALS, USED, Profile, profile_of
from jevbench.routers.precedents import Precedents
from jevbench.routers.protocol import Replay
from jevbench.routers.second_stage import with_second_stage
from jevbench.routers.words import bags_of
from jevbench.sparse import Sparse, numbered, numbers_of

_PENALTY = 3.0
_SIGNAL_SCALE = 2.0  # signals are shared by all tools, so they are penalised less
_PRECEDENT_PENALTY = 1.0
_MOST_THREADS = 3

# These bound the time that training takes, and the size of an exported file.
_MOST_FEATURES = 8_000
_MOST_WEIGHTS = 400_000
_MOST_REQUEST_WORDS = 1_200
_CELLS = 200_000, 2_000_000  # steps × tools with weights of their own: the least and most that a log is allowed
_CELLS_PER_STEP = 20


def fit_local(replay: Replay) -> list[Local]:
    """One model for each value of `table.fold`. The last has seen all of tuning.

    It learns from masked text, since its words are stored and exported.
    """
    table = replay.table
    profiles = _profiles(replay)
    blocks = list(Blocks(replay, profiles).of(training_sample(table), replay.variant))
    lessons = lessons_of(table, np.array([step for block in blocks for step in block.steps.tolist()], int))
    if not lessons.has_tool.any():
        return [Local({}, [], b"", [0.0] * N_SIGNALS)] * (table.n_folds + 1)
    folds = [lessons.fold != fold for fold in range(table.n_folds + 1)]
    requests = [request for block in blocks for request in block.glimpses.text("request")]

    cells = int(np.clip(_CELLS_PER_STEP * len(table), *_CELLS))
    first_stages = _FirstStage(blocks, lessons, folds, table.tools, cells).fit()
    models = [
        replace(model, profiles=profiles, precedents=_fit_precedents(lessons, requests, rows, table.tools))
        for model, rows in zip(first_stages, folds, strict=True)
    ]
    return with_second_stage(models, blocks, lessons)


def _profiles(replay: Replay) -> dict[str, Profile]:
    """By name, from the definition with the longest schema."""
    tools = sorted(replay.snapshot.manifest.tools, key=lambda tool: len(tool.parameters or ""))
    profiles = {name: profile_of(tool) for name, tool in sorted({tool.name: tool for tool in tools}.items())}
    return {name: profile for name, profile in profiles.items() if profile != Profile()}


class _FirstStage:
    """A step's options are the tools that have weights of their own in some fold, then a sample of the others."""

    def __init__(
        self, blocks: Sequence[Block], lessons: Lessons, folds: Sequence[Bools], tools: Sequence[str], cells: int
    ) -> None:
        self._lessons, self._folds, self._tools = lessons, folds, tools
        most_tools = cells // int(lessons.has_tool.sum())
        self._own = [_most_called(lessons.called[rows], most_tools) for rows in folds]
        self._common = np.unique(np.concatenate(self._own))

        readings = [read(block.glimpses) for block in blocks]
        most_features = min(_MOST_FEATURES, _MOST_WEIGHTS // len(self._common))
        self._vocabulary = _vocabulary(readings, lessons, most_features)
        lookup = Vocabulary(self._vocabulary)
        self._features = sparse.vstack([lookup.features(reading).for_scipy() for reading in readings], "csr")

        width = min(len(tools), len(self._common) + CONTENDERS)
        self._signals = np.zeros((len(lessons.steps), width, N_SIGNALS), np.float32)
        self._stands_for, self._choice = np.zeros((2, len(lessons.steps), width), np.float32)
        self._novelty = np.zeros(len(lessons.steps), np.float32)
        for block, reading, rows in zip(blocks, readings, rows_of(blocks), strict=True):
            self._lay_out(block, block.index.signals(reading), rows)

    def _lay_out(self, block: Block, signals: Scores, rows: slice) -> None:
        need, called = self._lessons.need[rows][:, block.columns], self._lessons.called[rows][:, block.columns]
        self._novelty[rows] = (need * (1 - signals[USED])).max(1)
        is_common = np.isin(block.columns, self._common)
        common, rest = np.flatnonzero(is_common), np.flatnonzero(~is_common)
        drawn, stands_for = contenders(signals.sum(0)[:, rest], called[:, rest], CONTENDERS)
        source = np.hstack([np.broadcast_to(common, (len(called), len(common))), rest[drawn]])
        sampled = len(self._common) + np.arange(drawn.shape[1])
        place = np.concatenate([self._common.searchsorted(block.columns[common]), sampled])
        step = np.arange(len(called))[:, None]
        self._signals[rows, place] = _SIGNAL_SCALE * signals[:, step, source].transpose(1, 2, 0)
        self._choice[rows, place] = called[step, source]
        self._stands_for[rows, place] = np.hstack([np.ones((len(called), len(common))), stands_for])

    def fit(self) -> list[Local]:
        """Folds are fitted side by side, since SciPy and numpy let other threads run while they multiply."""
        signals = sparse.csr_array(self._signals.reshape(-1, N_SIGNALS))
        with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as threads:
            # The last is the largest, so it goes first.
            return list(threads.map(partial(self._fit_fold, signals), self._folds[::-1], self._own[::-1]))[::-1]

    def _fit_fold(self, signals: "regression.Matrix", training: Bools, own: Ints) -> Local:
        width, totals = self._choice.shape[1], self._choice.sum(1, keepdims=True)
        rows = np.flatnonzero(training & (totals[:, 0] > 0))
        weights, shared = regression.fit_choice(
            features=self._features[rows],
            own=self._common.searchsorted(own),
            signals=signals[(rows[:, None] * width + np.arange(width)).ravel()],
            offsets=log_counts(self._stands_for[rows]),
            targets=self._choice[rows] / totals[rows],
            penalty=_PENALTY,
        )
        novelty = regression.fit_logistic(self._features[training], self._novelty[training], _PENALTY / 2)
        return Local(
            vocabulary=self._vocabulary,
            tools=[self._tools[column] for column in own],
            weights=_stored(weights),
            signal_weights=(shared * _SIGNAL_SCALE).tolist(),
            novelty_weights=_stored(novelty),
        )


def _most_called(called: Bools, most: int) -> Ints:
    counts = called.sum(0)
    busiest = np.argsort(-counts, kind="stable")[:most]
    return np.sort(busiest[counts[busiest] > 0])


def _stored(weights: Scores) -> bytes:
    return weights.astype("<f4").tobytes()


def _vocabulary(readings: Sequence[Reading], lessons: Lessons, most: int) -> dict[str, dict[str, int]]:
    """The features found in the most groups, at steps with a tool. Ties go in alphabetical order."""
    roles = sorted({role for reading in readings for role in reading.roles})
    terms = sorted({term for reading in readings for term in reading.terms})
    role_number, term_number = numbered(roles), numbered(terms)
    features, steps, first_step = [], [], 0
    for reading in readings:
        role = numbers_of(reading.roles, role_number)[reading.role]
        features.append(role * len(terms) + numbers_of(reading.terms, term_number)[reading.features.columns])
        steps.append(first_step + reading.features.rows)
        first_step += len(reading.glimpses)
    feature, step = np.concatenate(features), np.concatenate(steps)
    with_tool = lessons.has_tool[step]
    shape = len(roles) * len(terms), int(lessons.group.max()) + 1
    found, groups = np.unique(
        Sparse.marking(feature[with_tool], lessons.group[step[with_tool]], shape).rows, return_counts=True
    )
    vocabulary: dict[str, dict[str, int]] = {}
    for row, kept in enumerate(found[np.argsort(-groups, kind="stable")[:most]].tolist()):
        vocabulary.setdefault(roles[kept // len(terms)], {})[terms[kept % len(terms)]] = row
    return vocabulary


def _fit_precedents(lessons: Lessons, requests: Sequence[str], training: Bools, tools: Sequence[str]) -> Precedents:
    """On one step of each turn. The turns of a group resemble each other, so together they count as their root."""
    rows = np.flatnonzero(training)
    rows = rows[np.unique(lessons.turn[rows], return_index=True)[1]]
    weights = (np.bincount(lessons.group[rows])[lessons.group[rows]] ** -0.5).astype(np.float32)
    called = np.flatnonzero(lessons.in_turn[rows].any(0))
    targets = lessons.in_turn[rows][:, called].astype(np.float32)
    bags, terms = bags_of([requests[row] for row in rows.tolist()])
    spread = np.bincount(bags.columns, weights[bags.rows], len(terms))
    kept = np.lexsort((np.array(terms, str), -spread))[
        : min(_MOST_REQUEST_WORDS, _MOST_WEIGHTS // 2 // max(1, len(called)))
    ]
    counted = Precedents(
        turns=float(weights.sum()),
        words={terms[term]: round(float(spread[term]), 3) for term in kept},
        tools={
            tools[column]: round(turns, 3)
            for column, turns in zip(called.tolist(), (weights @ targets).tolist(), strict=True)
        },
        weights=bytes(4 * len(kept) * len(called)),
    )
    vectors = counted.weigh(bags, terms)[1].for_scipy()
    fitted = regression.fit_linear(vectors, targets - counted.usual[:-1], weights, _PRECEDENT_PENALTY)
    return replace(counted, weights=_stored(fitted))
