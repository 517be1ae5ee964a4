"""The two routers that need only the previous tool."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from msgspec import Struct

from jevbench.arrays import RESERVED, Bools, Ints, Scores, pick
from jevbench.routers.answers import Answers, from_probabilities
from jevbench.snapshot.table import Table


def repeat_previous(variant: str, previous: Ints, offered: Bools) -> Answers:
    """With no previous tool on offer it picks the reserved option, which every policy answers with the catalog."""
    repeats = pick(offered, previous)
    certain = np.zeros(offered.shape, bool)
    certain[repeats, previous[repeats]] = True
    answers = from_probabilities("previous", variant, certain.view(np.uint8))
    return replace(
        answers,
        choice=np.where(repeats, previous, RESERVED),
        probabilities=lambda: certain.astype(np.float32),
        has_probabilities=False,
    )


class Markov(Struct, dict=True, tag="markov", tag_field="kind"):
    """How often each tool followed each other one, by agent. The first tool of an execution follows ""."""

    counts: dict[str, dict[str, dict[str, int]]]

    @cached_property
    def _totals(self) -> dict[str | None, Counter[str]]:
        """By agent, and for everyone under None."""
        totals: dict[str | None, Counter[str]] = {agent: Counter() for agent in (None, *self.counts)}
        for agent, by_previous in self.counts.items():
            for after in by_previous.values():
                totals[agent].update(after)
            totals[None].update(totals[agent])
        return totals

    def weights(self, agent: str, previous: Sequence[str], tools: Sequence[str]) -> Scores:
        """One row for each previous tool: the counts after it, smoothed towards the agent's, then everyone's."""
        column = {tool: position for position, tool in enumerate(tools)}
        after = [self.counts.get(agent, {}).get(tool, {}) for tool in previous]
        belief = np.full((1, len(tools)), 0.01)
        for rows in ([self._totals[None]], [self._totals.get(agent, Counter())], after):
            counts = np.zeros((len(rows), len(tools) + 1))  # the last column takes tools that are not on offer
            for row, times in enumerate(rows):
                for tool, seen in times.items():
                    counts[row, column.get(tool, -1)] += seen
            belief = (counts[:, :-1] + belief) / (counts.sum(1, keepdims=True) + 1)
        return np.array(belief.clip(1e-30), np.float32)


def fit_markov(table: Table, training: Bools) -> Markov:
    step, tool = (column[training[table.labels[0]]] for column in table.labels)
    model = Markov({})
    triples = zip(table.steps.agent[step].tolist(), table.steps.previous[step].tolist(), tool.tolist(), strict=True)
    for (agent, previous, called), times in Counter(triples).items():
        by_previous = model.counts.setdefault(table.agents[agent], {})
        by_previous.setdefault(table.tools[previous] if previous >= 0 else "", {})[table.tools[called]] = times
    return model


def markov_probabilities(model: Markov, table: Table, rows: Ints) -> Scores:
    weights, names = np.zeros((len(rows), len(table.tools)), np.float32), ["", *table.tools]
    agents = table.steps.agent[rows]
    for agent in np.unique(agents).tolist():
        own = agents == agent
        previous, position = np.unique(table.steps.previous[rows[own]].clip(-1) + 1, return_inverse=True)
        weights[own] = model.weights(table.agents[agent], [names[code] for code in previous], table.tools)[position]
    weights *= table.offered[rows]
    return normalized(weights)


def normalized(weights: Scores) -> Scores:
    total = weights.sum(1, keepdims=True)
    np.divide(weights, total, out=weights, where=total > 0)
    return weights
