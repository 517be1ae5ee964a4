"""Which definitions stay loaded, learned from tuning. A tuning step gets the core that the other folds would choose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jevbench.arrays import Bools, Floats, Ints
from jevbench.cost.assumptions import EXPECTED, UNFAVOURABLE
from jevbench.cost.clients import Client
from jevbench.cost.deferral import Deferring
from jevbench.cost.events import Events
from jevbench.cost.forecast import forecast
from jevbench.cost.lever import Situation
from jevbench.cost.reach import reachable, vouched_rows
from jevbench.cost.setup import Setup

# Half way to the unfavourable end, since what is fitted must hold there too.
_FITTING = replace(
    EXPECTED,
    searches_per_need=(1 + UNFAVOURABLE.searches_per_need) / 2,
    other_steps_per_search=UNFAVOURABLE.other_steps_per_search / 2,
    search_finds=UNFAVOURABLE.search_finds,
)
_MOST_FITTED_STEPS = 10_000  # of each agent
_SIZE_STEP = 1.3


@dataclass(frozen=True)
class Sample:
    """The executions that hold each agent's first steps, on which its core is fitted."""

    keep: Bools  # over all steps
    deferring: Deferring
    setup: Setup
    fitted: Ints | slice  # among its own steps


class Cores:
    """A core is the first so many of a ranking. Code can load any tool, and a client only whole servers."""

    def __init__(self, situation: Situation, per_token: bool) -> None:
        """Tools are ranked by the runs that they serve: outright, or for each token that they take."""
        self.deferring, self._situation = situation.deferring, situation
        workload = self._workload = situation.workload
        table = workload.table
        tokens = workload.definition_tokens(EXPECTED).loaded * self.deferring.deferrable
        self._rank = self._ranks(np.arange(len(table.tools)), tokens, per_token)
        if workload.agents_by_client:
            # One setting serves all of a client's agents and projects, so they share one ranking.
            most = np.zeros((len(table.agents), len(table.tools)))
            np.maximum.at(most, workload.row_agent, tokens * vouched_rows(workload)[:, None])
            most = workload.pooled(most, np.max) * reachable(workload, Client.can_always_load)
            servers = np.unique(table.servers, return_inverse=True)[1]
            of_client = ~workload.agents_where()[workload.row_agent]
            self._rank[of_client] = self._ranks(servers, most[workload.row_agent], per_token)[of_client]

    def _ranks(self, unit: Ints, tool_tokens: Floats, per_token: bool) -> Floats:
        """Rows × tools: the place of the tool's unit, from 0; infinite with no tokens, or no call in training."""
        workload, table = self._workload, self._workload.table
        n_units, n_folds = int(unit.max()) + 1, table.n_folds + 1
        on_tuning = table.half("tuning")[table.calls.step]
        used = Events.first_of(workload, table.calls.step[on_tuning], unit[table.calls.tool[on_tuning]])
        runs = np.zeros((len(table.agents), n_folds, n_units))
        np.add.at(runs, (table.steps.agent[used.step], table.fold[used.step], used.tool), 1)
        runs = workload.pooled(runs, np.sum)
        value = (runs.sum(1, keepdims=True) - runs)[workload.row_agent, workload.row_fold]
        tokens = np.zeros(value.shape)
        np.add.at(tokens.T, unit, tool_tokens.T)
        value = value / np.maximum(tokens, 1) if per_token else value
        value *= tokens > 0
        place = np.argsort(np.argsort(-value, axis=1, kind="stable"), axis=1)
        return np.where(value > 0, place, np.inf)[:, unit]

    def deferred(self, size: Ints) -> Bools:
        """Rows × tools, for cores of each agent's size."""
        deferred: Bools = self.deferring.deferrable & (self._rank >= size[self._workload.row_agent, None])
        return deferred

    def servers(self, size: Ints) -> dict[int, list[str]]:
        """For each agent of a client: the servers of its core, as all of tuning chose it."""
        workload, found = self._workload, dict[int, list[str]]()
        for agents in workload.agents_by_client:
            if len(rows := np.flatnonzero(agents[workload.row_agent])):
                row = rows[workload.row_fold[rows].argmax()]
                kept = np.flatnonzero(self._rank[row] < size[workload.row_agent[row]])
                names = sorted({workload.table.servers[column] for column in kept})
                found |= dict.fromkeys(np.flatnonzero(agents).tolist(), names)
        return found

    def sizes(self) -> list[int]:
        """Those worth trying."""
        most = int(self._rank[np.isfinite(self._rank)].max(initial=0)) + 1
        return sorted(
            {most, *(round(_SIZE_STEP**power) for power in range(int(np.log(most) / np.log(_SIZE_STEP)) + 1))}
        )

    @cached_property
    def sample(self) -> Sample:
        table, setup = self._workload.table, self._situation.setup(_FITTING)
        agent, execution = table.steps.agent, table.steps.execution
        order = np.argsort(agent, kind="stable")
        is_fitted = np.zeros(len(table), bool)
        is_fitted[order] = np.arange(len(order)) - np.searchsorted(agent[order], agent[order]) < _MOST_FITTED_STEPS
        if is_fitted.all():
            return Sample(is_fitted, self.deferring, setup, slice(None))
        keep = np.isin(execution, execution[is_fitted])
        deferring = self.deferring.on_excerpt(keep)
        return Sample(keep, deferring, setup.take(np.flatnonzero(keep)), np.flatnonzero(is_fitted[keep]))

    def cheapest(self, options: Sequence[np.ndarray], apply: Callable[[Setup, np.ndarray], Setup]) -> np.ndarray:
        """For each agent, its entry in the option that costs it least on tuning. An option has one for every agent.

        `apply` is given the set-up of the sample's executions alone.
        """
        table, setup, fitted = self.sample.deferring.workload.table, self.sample.setup, self.sample.fitted
        agent, tuning = table.steps.agent[fitted], table.half("tuning")[fitted]
        costs = [
            np.bincount(agent, forecast(apply(setup, option).take(fitted)).usd * tuning, len(table.agents))
            for option in options
        ]
        best = self._workload.pooled(np.transpose(costs), np.sum).argmin(1)
        return np.take_along_axis(np.array(options), best[None], axis=0).ravel()


def loaded_tools(deferring: Deferring, deferred: Bools, agent: int) -> list[str]:
    """The agent's core as all of tuning chose it, in the catalog's order."""
    workload, table = deferring.workload, deferring.workload.table
    rows = workload.row_agent == agent
    rows &= workload.row_fold == workload.row_fold[rows].max()
    kept = (deferring.deferrable & ~deferred)[rows].any(0)
    return [name for name in table.tools_offered_to(agent) if kept[table.column[name]]]
