"""A core, and a router that appends a deferred definition just before it is needed: policy P8."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, starts_of_runs
from jevbench.cost.cores import Cores
from jevbench.cost.events import Events, key_of
from jevbench.cost.lever import EVERY_TOOL, Lever, Situation
from jevbench.cost.levers.search import Search, able_agents
from jevbench.cost.levers.swap import fees
from jevbench.cost.setup import Setup
from jevbench.cost.workload import Workload
from jevbench.measure.policies import LEAST_NEED, PRELOAD, Deferral, preload_scores
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import BOTH

# As the need at which a definition of 800 bytes is appended.
_THRESHOLDS = np.array([0.6, 0.4, 0.28, 0.2, 0.14, 0.1, 0.07, 0.05, 0.035, 0.025, 0.017, 0.01]) / 1000
_FIRST_THRESHOLD = _THRESHOLDS[5]


def _next_chance(workload: Workload) -> Ints:
    """The first step from each on, in its thread, before which a tool can be appended; -1 if there is none.

    With a budget for thinking, Claude's turn must open with its own thinking, so tools wait for its first result.
    """
    table, usage, thread = workload.table, workload.table.usage, workload.timeline.thread
    opens_turn = table.opens_execution | table.steps.after_text | (usage.said_chars + usage.injected_chars > 0)
    waits = usage.thinking_budget & opens_turn & workload.defers_like("anthropic")
    chances = np.flatnonzero(~waits)
    chance = np.append(chances, -1)[np.searchsorted(chances, np.arange(len(table)))]
    return np.where(thread[chance] == thread, chance, -1)


class Offers:
    """A router's scores, kept only where they could reach a threshold, and sorted by thread and tool."""

    def __init__(self, workload: Workload, answers: Answers) -> None:
        table = workload.table
        need = (answers.need or answers.probabilities)()
        step, tool = np.nonzero(need >= LEAST_NEED)
        asked = (answers.ok & table.half(BOTH))[step]
        step, tool = step[asked], tool[asked]
        size = workload.declared.size[table.steps.catalog[step], tool].astype(np.float32)
        score, step = preload_scores(need[step, tool], size), _next_chance(workload)[step]
        step, tool, score = step[step >= 0], tool[step >= 0], score[step >= 0]
        key = key_of(workload, step, tool)
        order = np.argsort(key, kind="stable")
        self._every, self._score = Events(step[order], tool[order], key[order]), score[order]
        self._agent = table.steps.agent[self._every.step]

    def reaching(self, thresholds: Floats) -> Events:
        """Where each tool first reaches its agent's threshold, in each thread."""
        reached = self._every.where(self._score >= thresholds.astype(np.float32)[self._agent])
        return reached.where(starts_of_runs(reached.key))


@dataclass(frozen=True, eq=False, kw_only=True)
class Preload(Search):
    """Nothing is ever removed, so no tool is lost and the cache holds. What is not foreseen is searched for."""

    thresholds: Floats  # each agent's

    def apply(self, setup: Setup) -> Setup:
        assert self.answers
        changed = super().apply(setup)
        return replace(changed, fee=fees(self.deferring.workload.table, self.answers))

    def instructions(self, agent: int) -> dict[str, object]:
        return {"routed": True, "deferral": Deferral(self.tools(agent), float(self.thresholds[agent]))}


def preload(situation: Situation, answers: Answers, deferred: Bools, thresholds: Floats, offers: Offers) -> Preload:
    return Preload(
        action="preload",
        parts=EVERY_TOOL,
        agents=able_agents(situation.deferring) & situation.workload.agents_where(),
        steps=situation.deferring.able_steps,
        policy=PRELOAD,
        answers=answers,
        deferring=situation.deferring,
        deferred=deferred,
        thresholds=thresholds,
        offers=offers.reaching(thresholds),
    )


def _fitted(situation: Situation, cores: Cores, answers: Answers) -> Preload:
    """The core at a usual threshold, the threshold for that core, and the core again."""
    deferring, offers = situation.deferring, Offers(situation.workload, answers)
    n_agents = len(situation.workload.table.agents)

    def best_size(thresholds: Floats) -> np.ndarray:
        events, sizes = offers.reaching(thresholds), [np.full(n_agents, size) for size in cores.sizes()]
        return cores.cheapest(sizes, lambda setup, size: deferring.apply(setup, cores.deferred(size), events))

    deferred = cores.deferred(best_size(np.full(n_agents, _FIRST_THRESHOLD)))
    thresholds = cores.cheapest(
        [np.full(n_agents, threshold) for threshold in _THRESHOLDS],
        lambda setup, option: deferring.apply(setup, deferred, offers.reaching(option)),
    )
    return preload(situation, answers, cores.deferred(best_size(thresholds)), thresholds, offers)


def propose(situation: Situation) -> Iterator[Lever]:
    routers = [answers for answers in situation.routers if answers.has_probabilities]
    if routers and not situation.study.frozen and able_agents(situation.deferring).any():
        cores = Cores(situation, per_token=True)
        for answers in routers:
            yield _fitted(situation, cores, answers)
