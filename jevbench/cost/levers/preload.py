"""A core, and a router that appends a deferred definition just before it is needed: policy P8."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, starts_of_runs, whole_runs
from jevbench.cost.cache import BATCH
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

    def __init__(self, workload: Workload, answers: Answers, least: Floats | None = None) -> None:
        """`least` is each agent's lowest threshold that will be asked for."""
        table, next_chance = workload.table, _next_chance(workload)
        need = (answers.need or answers.probabilities)()
        asked = answers.ok & table.half(BOTH) & (next_chance >= 0)
        floor = np.zeros(len(table.agents), np.float32) if least is None else least.astype(np.float32)
        batches = []
        for steps in whole_runs(workload.opens_thread, BATCH):
            step, tool = np.divmod(np.flatnonzero((need[steps] >= LEAST_NEED) & asked[steps, None]), len(table.tools))
            step += steps.start
            size = workload.declared.size[table.steps.catalog[step], tool].astype(np.float32)
            score = preload_scores(need[step, tool], size)
            kept = np.flatnonzero(score >= floor[table.steps.agent[step]])
            kept = kept[np.argsort(key_of(workload, step[kept], tool[kept]), kind="stable")]
            batches.append((next_chance[step[kept]], tool[kept], score[kept]))
        step, tool, self._score = map(np.concatenate, zip(*batches, strict=True))
        self._every, self._agent = Events(step, tool, key_of(workload, step, tool)), table.steps.agent[step]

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


def preload(situation: Situation, answers: Answers, deferred: Bools, thresholds: Floats) -> Preload:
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
        offers=Offers(situation.workload, answers, thresholds).reaching(thresholds),
    )


def _fitted(situation: Situation, cores: Cores, answers: Answers) -> Preload:
    """The core at a usual threshold, the threshold for that core, and the core again."""
    deferring = cores.sample.deferring
    offers = Offers(deferring.workload, answers.take(cores.sample.keep))
    n_agents = len(situation.workload.table.agents)

    def best_size(thresholds: Floats) -> np.ndarray:
        events, sizes = offers.reaching(thresholds), [np.full(n_agents, size) for size in cores.sizes()]
        return cores.cheapest(sizes, lambda setup, size: deferring.apply(setup, cores.deferred(size), events))

    deferred = cores.deferred(best_size(np.full(n_agents, _FIRST_THRESHOLD)))
    thresholds = cores.cheapest(
        [np.full(n_agents, threshold) for threshold in _THRESHOLDS],
        lambda setup, option: deferring.apply(setup, deferred, offers.reaching(option)),
    )
    return preload(situation, answers, cores.deferred(best_size(thresholds)), thresholds)


def propose(situation: Situation) -> Iterator[Lever]:
    routers = [answers for answers in situation.routers if answers.has_probabilities]
    if routers and not situation.study.frozen and able_agents(situation.deferring).any():
        cores = Cores(situation, per_token=True)
        for answers in routers:
            yield _fitted(situation, cores, answers)
