"""The two routers that need only the previous tool."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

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


class Markov(Struct, tag="markov", tag_field="kind"):
    """How often each tool followed each other one, by agent. The first tool of an execution follows ""."""

    counts: dict[str, dict[str, dict[str, int]]]

    def weights(self, agent: str, previous: str, tools: Sequence[str]) -> Scores:
        """The counts after this tool, smoothed towards the agent's, then towards everyone's."""
        own = self.counts.get(agent, {})
        everyone = [after for by_previous in self.counts.values() for after in by_previous.values()]
        belief = np.full(len(tools), 0.01)
        for tables in (everyone, own.values(), [own.get(previous, {})]):
            counts: Counter[str] = Counter()
            for after in tables:
                counts.update(after)
            belief = (np.array([counts[tool] for tool in tools]) + belief) / (counts.total() + 1)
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
    width = len(table.tools) + 1
    context = table.steps.agent[rows] * width + np.maximum(table.steps.previous[rows], -1) + 1
    contexts, position = np.unique(context, return_inverse=True)
    names = ["", *table.tools]
    weights = [model.weights(table.agents[code // width], names[code % width], table.tools) for code in contexts]
    return normalized(np.array(weights, np.float32).reshape(len(contexts), width - 1)[position] * table.offered[rows])


def normalized(weights: Scores) -> Scores:
    total = weights.sum(1, keepdims=True)
    np.divide(weights, total, out=weights, where=total > 0)
    return weights
