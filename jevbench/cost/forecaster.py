"""Forecasts for any set of levers, each made once and kept as sums."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, numbered, slim
from jevbench.cost.assumptions import COLD, EVERY_SET, EXPECTED, Assumptions
from jevbench.cost.costs import Costs, Replay
from jevbench.cost.forecast import forecast
from jevbench.cost.lever import Lever
from jevbench.cost.setup import Setup
from jevbench.cost.today import today
from jevbench.cost.workload import Workload
from jevbench.snapshot.table import NEW, VALIDATION

_RECENT_TOTALS = 4


@dataclass(frozen=True)
class Pull:
    """A lever, and the agents that it is pulled for."""

    lever: Lever
    agents: tuple[int, ...]

    @classmethod
    def of(cls, lever: Lever, agents: Bools | None = None) -> "Pull":
        return cls(lever, tuple(np.flatnonzero(lever.agents if agents is None else agents).tolist()))

    @property
    def mask(self) -> Bools:
        mask = np.zeros(len(self.lever.agents), bool)
        mask[list(self.agents)] = True
        return mask


Pulls = tuple[Pull, ...]


def with_pull(pulls: Pulls, new: Pull) -> Pulls:
    """The new lever takes the place of any that settles the same part, for its agents."""
    kept = (
        Pull.of(pull.lever, pull.mask & ~new.mask) if pull.lever.parts & new.lever.parts else pull for pull in pulls
    )
    return tuple(pull for pull in (*kept, new) if pull.agents)


@dataclass(frozen=True)
class Cells:
    """Steps of one agent, group and half: the finest unit that any choice or test needs."""

    of_step: Ints
    agent: Ints
    group: Ints
    half: Ints
    steps: Floats
    runs: Floats

    @property
    def testing(self) -> Bools:
        return np.isin(self.half, (VALIDATION, NEW))

    @property
    def choosing(self) -> Bools:
        """Tuning, and the steps that no router is scored on."""
        return ~self.testing


@dataclass(frozen=True, eq=False)
class Totals:
    """For each cell."""

    usd: Floats
    calls: Floats
    searches: Floats
    fee: Floats

    def changed_to(self, other: "Totals", cells: Bools) -> "Totals":
        return Totals(**{name: np.where(cells, getattr(other, name), own) for name, own in vars(self).items()})


@dataclass(frozen=True)
class Ratio:
    """A forecast as a multiple of today's bill."""

    value: float
    range: tuple[float, float]


class Forecaster:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self._replay = Replay(workload)
        self._today = lru_cache(maxsize=len(EVERY_SET) + 1)(self._new_today)
        self._totals = lru_cache(maxsize=_RECENT_TOTALS)(self._assembled)
        self._known: dict[tuple[int, tuple[Lever, ...], Assumptions], Totals] = {}  # each holds for that agent's cells

    def _new_today(self, assumptions: Assumptions) -> Setup:
        expected = self._replay.today
        return expected if assumptions == EXPECTED else today(self.workload, assumptions).slimmed().slimmed(expected)

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.workload, replay=self._replay)

    @cached_property
    def cells(self) -> Cells:
        table, steps = self.workload.table, self.workload.table.steps
        key = (steps.group * len(table.agents) + steps.agent) * (NEW + 2) + steps.half + 1
        keys, cell = numbered(key)
        example = np.empty(len(keys), int)
        example[cell] = np.arange(len(cell))  # any of a cell's steps will do
        sizes, runs = np.bincount(cell).astype(float), np.bincount(cell, table.opens_execution).astype(float)
        return Cells(cell, steps.agent[example], steps.group[example], steps.half[example], sizes, runs)

    def setup(self, pulls: Pulls, assumptions: Assumptions = EXPECTED) -> Setup:
        setup, workload = self._today(assumptions), self.workload
        for pull in pulls:
            agents = pull.mask
            changed = pull.lever.apply(setup)
            setup = setup.changed_to(changed, agents[workload.table.steps.agent], agents[workload.row_agent])
        return setup

    @cached_property
    def _guesses_hits(self) -> bool:
        return bool((self._today(EXPECTED).is_cached & np.isnan(self.workload.timeline.at)).any())

    def totals(self, pulls: Pulls = (), assumptions: Assumptions = EXPECTED) -> Totals:
        changes_cache = not all(pull.lever.is_on_tools for pull in pulls)
        if assumptions == COLD and not changes_cache and not self._guesses_hits:
            assumptions = EXPECTED  # which then gives the same
        return self._totals(pulls, assumptions)

    def _assembled(self, pulls: Pulls, assumptions: Assumptions) -> Totals:
        """Agents share no cache, so an agent's totals depend on its own levers alone, whatever the others pull."""
        levers: list[list[Lever]] = [[] for _ in self.workload.table.agents]
        for pull in pulls:
            for agent in pull.agents:
                levers[agent].append(pull.lever.acts_as or pull.lever)
        keys = [(agent, tuple(own), assumptions) for agent, own in enumerate(levers)]
        if missing := [key for key in keys if key not in self._known]:
            totals = self.totals_of(self.setup(pulls, assumptions))
            self._known |= dict.fromkeys(missing, totals)
        sources = [self._known[key] for key in keys]
        totals, *others = dict.fromkeys(sources)
        for other in others:
            totals = totals.changed_to(other, np.array([source is other for source in sources])[self.cells.agent])
        return totals

    def totals_of(self, setup: Setup) -> Totals:
        found = self._replay.forecast if setup is self._replay.today else forecast(setup)
        by_step = found.usd + self.costs.side_work, found.calls, setup.searches, setup.fee
        return Totals(*(slim(np.bincount(self.cells.of_step, values).astype(float)) for values in by_step))

    def ratio(
        self, pulls: Pulls, among: Bools | None = None, assumptions: Assumptions = EXPECTED, *, against: Pulls = ()
    ) -> float:
        """Of the cost with these levers to that with others, or today's, over some cells."""
        if pulls == against:
            return 1.0
        cells = slice(None) if among is None else among
        before = self.totals(against, assumptions).usd[cells].sum()
        return float(self.totals(pulls, assumptions).usd[cells].sum() / before) if before else 1.0

    def ranged(self, pulls: Pulls, among: Bools | None = None, *, against: Pulls = ()) -> Ratio:
        ratios = [self.ratio(pulls, among, assumptions, against=against) for assumptions in EVERY_SET]
        return Ratio(ratios[0], (min(ratios), max(ratios)))

    def by_agent(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.cells.agent, values, len(self.workload.table.agents)).astype(float)
