"""The router that knows what usually follows the previous tool."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from msgspec import Struct

from jevbench.arrays import Bools, Ints, Scores, distinct
from jevbench.model import Toolset
from jevbench.routers.answers import Answers, from_probabilities
from jevbench.routers.protocol import LiveStep, Replay
from jevbench.snapshot.table import Table
from jevbench.sparse import ABSENT, numbered


class Markov(Struct, dict=True, tag="markov", tag_field="kind"):
    """How often each tool followed each other one, by agent. The first tool of an execution follows ""."""

    counts: dict[str, dict[str, dict[str, int]]]

    meaning: ClassVar[str] = "what usually follows the previous tool"
    reads_states: ClassVar[bool] = False

    @classmethod
    def learn(cls, replay: Replay) -> tuple[Self, Answers]:
        table = replay.table
        models = [cls._fit(table, table.training_steps(fold)) for fold in range(table.n_folds + 1)]
        return models[-1], _answers(replay, models)

    def answers(self, replay: Replay) -> Answers:
        return _answers(replay, [self] * (replay.table.n_folds + 1))

    def live(self, agent: str, tools: Toolset) -> Callable[[LiveStep], Answers]:
        column = numbered(sorted(tool.name for tool in tools))

        def answer(step: LiveStep) -> Answers:
            weights = self._weights(agent, [step.previous or ""], column)
            return from_probabilities("markov", step.variant, _normalized(weights))

        return answer

    @classmethod
    def _fit(cls, table: Table, training: Bools) -> Self:
        step, tool = (column[training[table.labels[0]]] for column in table.labels)
        names = ["", *table.tools]
        shape = len(table.agents), len(names), len(names)
        cell = np.ravel_multi_index((table.steps.agent[step], _after(table, step), tool + 1), shape)
        cells, counts = np.unique(cell, return_counts=True)
        model = cls({})
        for agent, previous, called, times in np.column_stack([*np.unravel_index(cells, shape), counts]).tolist():
            model.counts.setdefault(table.agents[agent], {}).setdefault(names[previous], {})[names[called]] = times
        return model

    def predict(self, table: Table, steps: Ints) -> Scores:
        """Those steps × tools."""
        names, agents = ["", *table.tools], table.steps.agent[steps]
        weights = np.zeros((len(steps), len(table.tools)), np.float32)
        for agent in np.unique(agents).tolist():
            own = agents == agent
            previous, position = np.unique(_after(table, steps[own]), return_inverse=True)
            weights[own] = self._weights(table.agents[agent], [names[code] for code in previous], table.column)[
                position
            ]
        weights *= table.catalogs.offered[table.steps.catalog[steps]]
        return _normalized(weights)

    @cached_property
    def _totals(self) -> dict[str | None, Counter[str]]:
        """By agent, and for everyone under None."""
        totals: dict[str | None, Counter[str]] = {agent: Counter() for agent in (None, *self.counts)}
        for agent, by_previous in self.counts.items():
            for after in by_previous.values():
                totals[agent].update(after)
            totals[None].update(totals[agent])
        return totals

    def _weights(self, agent: str, previous: Sequence[str], column: dict[str, int]) -> Scores:
        """One row for each previous tool: the counts after it, smoothed towards the agent's, then everyone's."""
        after = [self.counts.get(agent, {}).get(tool, {}) for tool in previous]
        belief = np.full((1, len(column)), 0.01)
        for rows in ([self._totals[None]], [self._totals.get(agent, Counter())], after):
            counts = np.zeros((len(rows), len(column) + 1))  # the last column takes tools that are not on offer
            for row, times in enumerate(rows):
                for tool, seen in times.items():
                    counts[row, column.get(tool, ABSENT)] += seen
            belief = (counts[:, :-1] + belief) / (counts.sum(1, keepdims=True) + 1)
        return np.array(belief.clip(1e-30), np.float32)


def _answers(replay: Replay, models: Sequence[Markov]) -> Answers:
    """`models` has one entry for each fold. Steps that agree in all that a model reads share one stored answer."""
    table, steps = replay.table, replay.table.steps
    columns = table.fold, steps.agent, steps.catalog, _after(table, np.arange(len(table)))
    sizes = len(models), len(table.agents), len(table.catalogs.toolsets), len(table.tools) + 1
    examples, alike = distinct(np.ravel_multi_index(columns, sizes))
    probabilities = np.zeros((len(examples), len(table.tools)), np.float32)
    for fold, model in enumerate(models):
        own = table.fold[examples] == fold
        probabilities[own] = model.predict(table, examples[own])
    return from_probabilities("markov", replay.variant.name, probabilities).take(alike)


def _after(table: Table, steps: Ints) -> Ints:
    """One more than the previous tool's column, and 0 where there is none."""
    return np.maximum(table.steps.previous[steps] + 1, 0)


def _normalized(weights: Scores) -> Scores:
    total = weights.sum(1, keepdims=True)
    np.divide(weights, total, out=weights, where=total > 0)
    return weights
