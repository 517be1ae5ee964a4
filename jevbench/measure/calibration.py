"""What the calibrated policies learn from the tuning half: each agent's habits, and a threshold."""

import numpy as np

from jevbench.arrays import Bools, Ints, Scores, sorted_set
from jevbench.measure.intervals import wilson
from jevbench.measure.policies import Habits, Threshold
from jevbench.snapshot.table import Table

MIN_GROUPS = 5
_ROUNDING = 1e-5  # a live step sums its probabilities in another order
_SERVER_WEIGHT = 1e-3


def learn_habits(table: Table) -> tuple[Habits, Ints]:
    """One row per fold and agent, and each step's row: a tuning step never sees its own group."""
    folds = [_habits(table, fold) for fold in range(table.n_folds + 1)]
    habits = Habits(*(np.concatenate(parts) for parts in zip(*folds, strict=True)))
    return habits, table.fold * len(table.agents) + table.steps.agent


def _habits(table: Table, fold: int) -> tuple[np.ndarray, ...]:
    shape = n_agents, n_tools = len(table.agents), len(table.tools)
    training, steps = table.training_steps(fold), table.steps
    step, tool = (column[training[table.labels[0]]] for column in table.labels)

    def share(cell: Ints, agent: Ints) -> Scores:
        counts = np.bincount(cell, minlength=n_agents * n_tools).reshape(shape)
        return (counts / np.maximum(1, np.bincount(agent, minlength=n_agents))[:, None]).astype(np.float32)

    def once_per_group(values: Ints, width: int) -> Ints:
        return sorted_set(steps.group[step] * width + values) % width

    cell = steps.agent[step] * n_tools + tool
    group_share = share(once_per_group(cell, max(1, n_agents * n_tools)), once_per_group(steps.agent[step], n_agents))
    # Among tools never called, those of a server in use are likelier to be needed than those of an idle one.
    servers = np.array(table.servers)
    for server in set(servers):
        siblings = servers == server
        group_share[:, siblings] += _SERVER_WEIGHT * group_share[:, siblings].max(1, keepdims=True)

    known = np.zeros(shape, bool)
    catalogs, first = np.unique(steps.catalog[training], return_index=True)
    np.logical_or.at(known, steps.agent[training][first], table.catalogs.offered[catalogs])
    return share(cell, steps.agent[step]), group_share, np.broadcast_to(known.any(0), shape), known


def learn_threshold(table: Table, needed: Scores, among: Bools, coverage: float) -> Threshold:
    """A small agent can be cut off from its tools while the average holds. One that clearly is gets its own."""
    needed, group, agent = needed[among], table.steps.group[among], table.steps.agent[among]
    common, by_agent = calibrate(needed, group, coverage), {}
    for number in np.unique(agent).tolist():
        own = agent == number
        # Wilson's is the narrower interval, so it widens more often, which is the safe side.
        if wilson(int((needed[own] >= common).sum()), int(own.sum()))[1] < coverage:
            by_agent[table.agents[number]] = min(common, calibrate(needed[own], group[own], coverage))
    return Threshold(common, by_agent)


def calibrate(needed: Scores, group: Ints, coverage: float) -> float:
    """The highest threshold that keeps the promised coverage, or 0, the whole catalog, when none does.

    `needed` holds, for each step, the highest threshold that would have served it, scored by a fit that never saw
    the step's group. The rank is that of split conformal prediction, interpolated; ties with the threshold stay in.
    """
    rank = (1 - coverage) * (len(needed) + 1)
    if rank < 1 - 1e-9 or len(sorted_set(group)) < MIN_GROUPS:
        return 0.0
    return max(0.0, float(np.quantile(needed, 1 - coverage, method="weibull")) * (1 - _ROUNDING))
