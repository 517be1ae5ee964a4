"""Whether to route: the best router on tuning is tested once, against the best plan that needs none."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from jevbench.cost.bounds import most_a_router_could_save
from jevbench.cost.forecaster import Pull, Pulls, with_pull
from jevbench.cost.lever import Lever
from jevbench.cost.levers import WITH_A_ROUTER
from jevbench.cost.levers.exported import exported
from jevbench.cost.levers.unused import DROP_SERVER
from jevbench.cost.plan import Action, Plan, Planner, action_of, plan_of
from jevbench.cost.trial import MIN_SAVING, Outcome, Trial
from jevbench.measure.calibration import MIN_GROUPS
from jevbench.measure.intervals import MIN_DEGREES_OF_FREEDOM
from jevbench.measure.study import gaps
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import BOTH

ROUTE, DO_NOT_ROUTE, NOT_ENOUGH_DATA = "route", "do_not_route", "not_enough_data"
_WORTH_A_SIBLING = 0.2  # of the bill


class Obstacle(Enum):
    """Why no router could be advised, whatever its trial."""

    CLIENT = auto()  # the agent is a ready-made client, which cannot run one
    ALREADY_ROUTED = auto()  # a replay would ask what a second router adds to the first
    NOTHING_TO_GAIN = auto()  # even a perfect, free router would save too little
    NO_PRICES = auto()
    NO_CATALOG = auto()
    NO_CHOICE = auto()  # no step has two tools on offer
    NO_CALLS = auto()
    NOTHING_TO_TUNE_ON = auto()
    NO_ANSWERS = auto()
    FEW_GROUPS = auto()  # too few for a router to learn from
    NONE_QUALIFIES = auto()  # on tuning, none was both possible and kept the coverage


_LACKS = {
    Obstacle.NO_PRICES: "prices",
    Obstacle.NO_CATALOG: "catalog",
    Obstacle.NO_CALLS: "groups",
    Obstacle.NOTHING_TO_TUNE_ON: "groups",
    Obstacle.FEW_GROUPS: "groups",
    Obstacle.NO_ANSWERS: "answers",
    Outcome.TOO_FEW_GROUPS: "groups",
    Outcome.UNANSWERED: "answers",
    Outcome.SIZES_UNKNOWN: "catalog",
}


@dataclass(frozen=True)
class Waiting:
    """A lever with no router that more data could add to the plan."""

    action: Action
    trial: Trial


@dataclass(frozen=True)
class Verdict:
    """The decision on routing, the plan, and what stands in the way of a better one."""

    decision: str
    plan: Plan
    agents: list[str]  # all that have steps
    min_coverage: float
    obstacles: list[Obstacle] = field(default_factory=list)
    router: Trial | None = None  # of the best router and policy on tuning, where one was tested
    router_ratio: float | None = None  # the whole plan's cost ratio with that router
    rival_ratio: float = 1.0  # and with none
    waiting: list[Waiting] = field(default_factory=list)  # best first
    idle_servers: list[str] = field(default_factory=list)  # never called, and yet the plan does not drop them
    clients: list[str] = field(default_factory=list)  # the ready-made clients among the agents' families
    siblings: dict[str, str] = field(default_factory=dict)  # for a model that cannot defer definitions, one that can
    unanswered: list[Answers] = field(default_factory=list)  # routers left out for too many gaps on tuning
    most_saving: float | None = None  # by a perfect, free router, as a share of the bill
    missing: list[str] = field(default_factory=list)  # "groups", "answers", "prices" or "catalog"
    more_groups: int | None = None


def no_verdict_on_routed_runs(planner: Planner) -> Verdict:
    forecaster = planner.forecaster
    agents = [planner.study.table.agents[agent] for agent in np.unique(forecaster.cells.agent)]
    return Verdict(NOT_ENOUGH_DATA, plan_of(forecaster, ()), agents, planner.min_coverage, [Obstacle.ALREADY_ROUTED])


class Deciding:
    """`routers` gives each router's best variant. It is called only if a router could matter, since it trains them."""

    def __init__(self, planner: Planner, routers: Callable[[], Sequence[Answers]]) -> None:
        self.planner, self._routers = planner, routers
        self._workload, self._study, self._judge = planner.forecaster.workload, planner.study, planner.judge
        self._levers: dict[Answers, list[Lever]] = {}

    @cached_property
    def rival(self) -> Pulls:
        return self.planner.without_router if self._workload.is_priced else ()

    @cached_property
    def _usable(self) -> list[Answers]:
        tuning = self._study.table.half("tuning")
        return [answers for answers in self._routers() if self._study.frozen or gaps(answers, tuning).conclusive]

    def levers_of(self, answers: Answers) -> list[Lever]:
        if answers not in self._levers:
            base, frozen = self.planner.on_the_cache, self._study.frozen
            if frozen:
                self._levers[answers] = [exported(self.planner.situation(base), frozen, answers)]
            else:
                table = WITH_A_ROUTER if self._study.table.tools else ()
                self._levers[answers] = self.planner.proposed(table, base, [answers])
        return self._levers[answers]

    @cached_property
    def router_levers(self) -> list[Lever]:
        return [lever for answers in self._usable for lever in self.levers_of(answers)]

    def best_of(self, levers: list[Lever]) -> Pull | None:
        """The best router and policy on tuning, whether it pays or not."""
        if self._study.frozen:
            return next(map(Pull.of, levers), None)
        covering = [pull for pull in map(Pull.of, levers) if pull.agents and self._judge.covers_on_tuning(pull)]
        if not self._workload.is_priced:
            return min((pull for pull in covering if pull.lever.menus), key=self._by_size, default=None)
        tuning = self.planner.forecaster.cells.choosing
        paying = [self._judge.worthwhile(self.rival, pull.lever, pull.mask) for pull in covering]
        if paying := [pull for pull in paying if pull.agents and self._judge.covers_on_tuning(pull)]:
            return min(paying, key=lambda pull: (self._is_doubtful(pull), self.planner.merit(self.rival, pull, tuning)))
        return max(covering, key=lambda pull: self._judge.saving(self.rival, pull, tuning), default=None)

    def _is_doubtful(self, pull: Pull) -> bool:
        return pull.lever.menus is not None and self._judge.coverage(pull, "tuning").lower < self.planner.min_coverage

    def _by_size(self, pull: Pull) -> tuple[bool, float]:
        assert pull.lever.menus
        return self._is_doubtful(pull), float(pull.lever.menus.size[self._judge.steps_of(pull, "tuning")].mean())

    @cached_property
    def _most_saving(self) -> float:
        return most_a_router_could_save(self.planner, self.rival)

    def _obstacles(self) -> list[Obstacle]:
        workload, table = self._workload, self._study.table
        found = [] if workload.is_priced else [Obstacle.NO_PRICES]
        in_use = workload.by_agent(workload.priced | (not workload.is_priced)) > 0
        if not (workload.agents_where() & in_use).any():
            return [Obstacle.CLIENT, *found]
        is_listed = (workload.knows_catalog & workload.agents_where()).any()
        if is_listed and (table.catalog_size < 2).all():
            return [Obstacle.NO_CHOICE]
        if workload.is_priced and self._most_saving < MIN_SAVING:
            return [Obstacle.NOTHING_TO_GAIN]
        found += [] if is_listed else [Obstacle.NO_CATALOG]
        if not table.has_tool.any():
            found.append(Obstacle.NO_CALLS)
        elif table.half("novos").sum() == table.half(BOTH).sum() > 0:
            found.append(Obstacle.NOTHING_TO_TUNE_ON)
        return found

    def _siblings(self) -> dict[str, str]:
        """Only where definitions cost enough for deferring them to matter."""
        workload, costs = self._workload, self.planner.forecaster.costs
        unable = ~self.planner.deferring.able_steps & workload.knows_catalog[workload.table.steps.agent]
        model = workload.table.usage.model
        usd = np.bincount(model, costs.of_first(costs.today.tools.tokens) * unable, len(workload.models))
        return {
            name: abilities.sibling
            for name, abilities, definitions in zip(workload.models, workload.abilities, usd, strict=True)
            if abilities.sibling and definitions > _WORTH_A_SIBLING * costs.by_step.sum()
        }

    def _idle_servers(self, plan: Pulls) -> list[str]:
        def names(pulls: Iterable[Pull]) -> set[str]:
            dropping = [pull for pull in pulls if pull.lever.action == DROP_SERVER]
            return {name for pull in dropping for agent in pull.agents for name in pull.lever.tools(agent)}

        if not self._workload.is_priced:
            return []
        table = self._study.table
        called = {table.servers[column] for column in np.unique(table.calls.tool)}  # by an agent with other settings
        return sorted(names(map(Pull.of, self.planner.tool_levers)) - names(plan) - called)

    def _trial(self, pull: Pull) -> Trial:
        judge = self._judge
        if self._study.frozen or judge.worthwhile(self.rival, pull.lever, pull.mask).agents:
            return judge.test(self.rival, pull)
        unsized = self.planner.if_sizes_were_known(self.rival, pull.lever, pull.mask)
        return replace(
            judge.test_coverage(pull), outcome=unsized.outcome if unsized else Outcome.COSTS_MORE, more_groups=None
        )

    @cached_property
    def verdict(self) -> Verdict:
        obstacles, trial, pulls, more_groups = self._obstacles(), None, self.rival, None
        unanswered: list[Answers] = []
        if not obstacles:
            unanswered = [answers for answers in self._routers() if answers not in self._usable]
            chosen = self.best_of(self.router_levers)
            trial = self._trial(chosen) if chosen and chosen.agents else None
            groups = len(np.unique(self._study.table.steps.group[self._study.with_tool("tuning")]))
            if not self._usable:
                obstacles = [Obstacle.NO_ANSWERS]
            elif (
                groups < MIN_GROUPS
                and not self._study.frozen
                and (trial is None or trial.outcome in (Outcome.COSTS_MORE, Outcome.SAVING_UNSURE))
            ):
                obstacles, more_groups = [Obstacle.FEW_GROUPS], 2 * (MIN_DEGREES_OF_FREEDOM + 1 - groups)
            elif trial is None:
                obstacles = [Obstacle.NONE_QUALIFIES]
        if trial and trial.outcome is Outcome.PASSED:
            pulls = with_pull(pulls, trial.pull)

        lacks = [_LACKS[cause] for cause in (*obstacles, trial and trial.outcome) if cause in _LACKS]
        decision = NOT_ENOUGH_DATA if lacks and Obstacle.CLIENT not in obstacles else DO_NOT_ROUTE
        waiting = self.planner.waiting(pulls) if self._workload.is_priced else []
        wanted = [more_groups, trial.more_groups if trial else None, *(each.more_groups for each in waiting)]
        forecaster = self.planner.forecaster
        agents = np.unique(forecaster.cells.agent)
        return Verdict(
            decision=ROUTE if trial and trial.outcome is Outcome.PASSED else decision,
            plan=plan_of(forecaster, pulls),
            agents=[self._study.table.agents[agent] for agent in agents],
            min_coverage=self.planner.min_coverage,
            obstacles=obstacles,
            router=trial,
            router_ratio=forecaster.ratio(with_pull(self.rival, trial.pull)) if trial else None,
            rival_ratio=forecaster.ratio(self.rival),
            waiting=[Waiting(action_of(forecaster, pulls, each.pull), each) for each in waiting],
            idle_servers=self._idle_servers(pulls),
            clients=sorted({self._workload.families[agent] for agent in agents if self._workload.clients[agent]}),
            siblings=self._siblings(),
            unanswered=unanswered,
            most_saving=self._most_saving if Obstacle.NOTHING_TO_GAIN in obstacles else None,
            missing=list(dict.fromkeys([*lacks, *(_LACKS[each.outcome] for each in waiting)])),
            more_groups=next(filter(None, wanted), None),
        )
