"""The local router: a softmax over the tools on offer, linear in a state's features."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct

from jevbench.arrays import Ints, Scores
from jevbench.routers.features import N_SIGNALS, Reading, ToolIndex

Vocabulary = Mapping[str, Mapping[str, int]]


def feature_rows(vocabulary: Vocabulary, reading: Reading) -> tuple[list[int], list[float]]:
    rows: list[int] = []
    values: list[float] = []
    for role, bag, weight in reading.bags:
        known = vocabulary.get(role)
        if not (known and bag):
            continue
        # Sorted, because set order changes from run to run and the order of a sum changes its last digits.
        found = sorted([known[feature] for feature in bag if feature in known])
        rows += found
        values += [weight] * len(found)
    return rows, values


class Local(Struct, dict=True, tag="local", tag_field="kind"):
    vocabulary: dict[str, dict[str, int]]  # role -> feature -> its row of weights
    tools: list[str]  # those called in training; any other is ranked by the signals alone
    weights: bytes  # features × tools, as little-endian float32
    signal_weights: list[float]

    def __post_init__(self) -> None:
        rows = sorted(row for features in self.vocabulary.values() for row in features.values())
        fits = len(self.weights) == 4 * len(rows) * len(self.tools) and len(self.signal_weights) == N_SIGNALS
        if not fits or rows != list(range(len(rows))):
            raise ValueError("the local router's weights do not fit its vocabulary")

    @cached_property
    def _matrix(self) -> Scores:
        """With a last column of zeros, for the tools that training never saw."""
        weights = np.frombuffer(self.weights, "<f4").reshape(-1, len(self.tools) or 1)
        return np.pad(weights, ((0, 0), (0, 1)))

    @cached_property
    def _signal_weights(self) -> Scores:
        return np.array(self.signal_weights, np.float32)

    def columns(self, index: ToolIndex) -> Ints:
        column = {name: position for position, name in enumerate(self.tools)}
        return np.array([column.get(name, -1) for name in index.names], int)

    def probabilities(self, reading: Reading, index: ToolIndex, columns: Ints) -> Scores:
        """For the tools of `index`, in its order. `columns` is `self.columns(index)`, which callers keep."""
        rows, values = feature_rows(self.vocabulary, reading)
        logits = self._signal_weights @ index.signals(reading)
        if self.tools:
            logits += (np.array(values, np.float32) @ self._matrix.take(rows, 0))[columns]
        odds: Scores = np.exp(np.maximum(logits - logits.max(), -60))
        odds /= odds.sum()
        return odds
