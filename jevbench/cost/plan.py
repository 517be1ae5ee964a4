"""The levers to pull together, with one forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from jevbench.arrays import Bools
from jevbench.cost import levers
from jevbench.cost.assumptions import EVERY_SET, EXPECTED, USUAL
from jevbench.cost.deferral import Deferring
from jevbench.cost.forecaster import Forecaster, Pull, Pulls, Ratio, with_pull
from jevbench.cost.lever import Lever, Propose, Situation
from jevbench.cost.reach import vouched_rows
from jevbench.cost.trial import Judge, Outcome, Trial
from jevbench.cost.workload import Workload
from jevbench.measure.study import Study
from jevbench.routers.answers import Answers

_AT_THE_USUAL_SIZE = [replace(each, unknown_definition_tokens=EXPECTED.unknown_definition_tokens) for each in EVERY_SET]


@dataclass(frozen=True)
class Action:
    """One lever of a plan. Its saving is what it adds to the actions that are applied before it."""

    action: str  # the lever's name, such as "enable_cache" or "preload"
    tools: dict[str, list[str]]  # for each agent that it applies to: the tools or servers that it keeps or drops
    servers: dict[str, str]  # of each of those tools that has one
    audiences: dict[str, str]  # for each of those: its client, or else its provider's API if that is known
    models: list[str]  # where it concerns only some of their models; else empty
    saving_usd: float
    cost_ratio: float  # today's bill less this saving, over today's bill
    calls_per_run: float  # model calls that it adds, or saves if negative
    pull: Pull = field(repr=False)

    @property
    def agents(self) -> list[str]:
        return list(self.tools)


@dataclass(frozen=True)
class Plan:
    """Over all the steps of the log. With no actions it is today's set-up."""

    actions: list[Action]  # in the order of applying them
    cost_ratio: float
    range: tuple[float, float]
    saving_usd: float
    calls_per_run: float  # added, or saved if negative
    searches_per_run: float

    @property
    def pulls(self) -> Pulls:
        return tuple(action.pull for action in self.actions)


def action_of(forecaster: Forecaster, rival: Pulls, pull: Pull) -> Action:
    before, after = forecaster.totals(rival), forecaster.totals(with_pull(rival, pull))
    saved, table = float((before.usd - after.usd).sum()), forecaster.workload.table
    tools = {table.agents[agent]: pull.lever.tools(agent) for agent in pull.agents}
    named = {name for names in tools.values() for name in names}
    return Action(
        action=pull.lever.action,
        tools=tools,
        servers={
            tool: server for tool, server in zip(table.tools, table.servers, strict=True) if server and tool in named
        },
        audiences={table.agents[agent]: forecaster.workload.audience(agent) for agent in pull.agents},
        models=_some_models(forecaster.workload, pull),
        saving_usd=saved,
        cost_ratio=1 - saved / float(forecaster.totals().usd.sum()),
        calls_per_run=float((after.calls - before.calls).sum() / forecaster.cells.runs.sum()),
        pull=pull,
    )


def _some_models(workload: Workload, pull: Pull) -> list[str]:
    own, model = pull.mask[workload.table.steps.agent], workload.table.usage.model
    concerned = own if pull.lever.steps is None else own & pull.lever.steps
    some, every = ({workload.models[number] for number in np.unique(model[steps])} for steps in (concerned, own))
    return sorted(some) if some != every else []


def plan_of(forecaster: Forecaster, pulls: Pulls) -> Plan:
    actions = [action_of(forecaster, pulls[:place], pull) for place, pull in enumerate(pulls)]
    ratio = forecaster.ranged(pulls) if pulls else Ratio(1.0, (1.0, 1.0))
    return Plan(
        actions=actions,
        cost_ratio=ratio.value,
        range=ratio.range,
        saving_usd=sum((action.saving_usd for action in actions), 0.0),
        calls_per_run=sum((action.calls_per_run for action in actions), 0.0),
        searches_per_run=float(forecaster.totals(pulls).searches.sum() / forecaster.cells.runs.sum()),
    )


@dataclass(frozen=True)
class Stage:
    """Some levers that were weighed together, on top of those of the stages before."""

    base: Pulls
    levers: list[Lever]  # all that were proposed
    trials: list[Trial]  # of those that were chosen
    pulls: Pulls  # the base, and those that passed


class Planner:
    """Takes up the levers on the cache, on the tools, and on those that stay loaded. Routers are the verdict's part.

    In each stage the lever that saves most on tuning is chosen, then the best that goes with it, and so on. Each choice
    is then tested once on validation, and one that fails is left out, with no second choice in its place.
    """

    def __init__(self, forecaster: Forecaster, study: Study, min_coverage: float) -> None:
        self.forecaster, self.study, self.min_coverage = forecaster, study, min_coverage
        self.judge = Judge(forecaster, study, min_coverage)

    @cached_property
    def deferring(self) -> Deferring:
        return Deferring(self.forecaster.workload)

    def situation(self, pulls: Pulls, routers: Sequence[Answers] = ()) -> Situation:
        return Situation(
            self.forecaster.workload, self.study, self.deferring, partial(self.forecaster.setup, pulls), routers
        )

    @cached_property
    def compared_levers(self) -> list[Lever]:
        """Those on the tools, after those that no plan can have."""
        evidence = self.proposed(levers.AS_EVIDENCE, self.on_the_cache) if self.study.table.tools else []
        return [*evidence, *self.tool_levers]

    def proposed(self, table: Sequence[Propose], pulls: Pulls, routers: Sequence[Answers] = ()) -> list[Lever]:
        situation = self.situation(pulls, routers)
        return [lever for propose in table for lever in propose(situation)]

    @cached_property
    def _cache_stages(self) -> list[Stage]:
        """One after another, since a lifetime matters only once the cache is on."""
        stages: list[Stage] = []
        for propose in levers.ON_THE_CACHE if self.forecaster.workload.is_priced else ():
            base = stages[-1].pulls if stages else ()
            stages.append(self._stage(base, self.proposed([propose], base), on_tools=False))
        return stages

    @property
    def on_the_cache(self) -> Pulls:
        return self._cache_stages[-1].pulls if self._cache_stages else ()

    @cached_property
    def tool_levers(self) -> list[Lever]:
        return self.proposed(levers.ON_THE_TOOLS, self.on_the_cache) if self.study.table.tools else []

    @cached_property
    def stages(self) -> list[Stage]:
        tools = self._stage(self.on_the_cache, self.tool_levers, on_tools=True)
        last_levers = self.proposed(levers.ON_WHAT_STAYS_LOADED, tools.pulls) if self.study.table.tools else []
        return [*self._cache_stages, tools, self._stage(tools.pulls, last_levers, on_tools=True)]

    @property
    def without_router(self) -> Pulls:
        return self.stages[-1].pulls

    @property
    def trials(self) -> list[Trial]:
        return [trial for stage in self.stages for trial in stage.trials]

    def _stage(self, base: Pulls, proposals: list[Lever], *, on_tools: bool) -> Stage:
        pulls, trials = base, list[Trial]()
        for pull in self._chosen(base, proposals, on_tools):
            trials.append(trial := self.judge.test(pulls, pull))
            if trial.outcome is Outcome.PASSED:
                pulls = (*pulls, trial.pull)
        return Stage(base, proposals, trials, pulls)

    @cached_property
    def _knows_tools(self) -> Bools:
        """For each agent."""
        workload = self.forecaster.workload
        return workload.mostly(vouched_rows(workload)[workload.row])

    def _chosen(self, base: Pulls, proposals: list[Lever], on_tools: bool) -> list[Pull]:
        judge, chosen = self.judge, list[Pull]()
        among = self.forecaster.cells.choosing | (not on_tools)
        while True:
            pulls = (*base, *chosen)
            options = [judge.worthwhile(pulls, lever, self._free_for(lever, pulls, on_tools)) for lever in proposals]
            options = [judge.testable(pull) for pull in options if pull.agents]
            options = [pull for pull in options if pull.agents and judge.covers_on_tuning(pull)]
            if not options:
                return chosen
            merits = [self.merit(pulls, pull, among) for pull in options]
            # Of levers that save the same, the table lists the milder first.
            chosen.append(options[int(np.argmax(np.array(merits) <= min(merits) * 1.001))])

    def merit(self, rival: Pulls, pull: Pull, among: Bools) -> float:
        """The mean of the expected cost and the highest, so that a small gain never buys a wide range."""
        ratio = self.forecaster.ranged(with_pull(rival, pull), among)
        return (ratio.value + ratio.range[1]) / 2

    def _free_for(self, lever: Lever, pulls: Pulls, on_tools: bool) -> Bools:
        agents = lever.agents & (self._knows_tools | (not on_tools))
        for pull in pulls:
            if pull.lever.parts & lever.parts:
                agents = agents & ~pull.mask
        return agents

    def waiting(self, plan: Pulls) -> list[Trial]:
        """Levers on the tools that would beat this plan, and lack only groups or the sizes of definitions."""
        judge, found = self.judge, [trial for trial in self.trials if trial.outcome is Outcome.TOO_FEW_GROUPS]
        tested = [trial.pull.lever for trial in self.trials]
        proposed = (lever for stage in self.stages for lever in stage.levers)
        for lever in (lever for lever in proposed if lever.is_on_tools and lever not in tested):
            agents = lever.agents & self._knows_tools
            pull = judge.worthwhile(plan, lever, agents)
            if not pull.agents and (unsized := self.if_sizes_were_known(plan, lever, agents)):
                found.append(unsized)
            elif pull.agents and judge.covers_on_tuning(pull) and not judge.testable(pull).agents:
                found.append(judge.test(plan, pull))
        found = [trial for trial in found if trial.outcome in (Outcome.TOO_FEW_GROUPS, Outcome.SIZES_UNKNOWN)]
        cells = self.forecaster.cells.choosing
        found = [trial for trial in found if judge.saving(plan, trial.pull, cells) > 0]
        return sorted(found, key=lambda trial: -judge.saving(plan, trial.pull, cells))

    def if_sizes_were_known(self, rival: Pulls, lever: Lever, agents: Bools) -> Trial | None:
        """For a lever that fails only for want of sizes that a catalog could give, unlike a client's own tools'."""
        if not np.isnan(self.forecaster.workload.declared.size_at(USUAL)).any():
            return None
        pull = self.judge.worthwhile(rival, lever, agents, _AT_THE_USUAL_SIZE)
        return Trial(pull, Outcome.SIZES_UNKNOWN) if pull.agents and self.judge.covers_on_tuning(pull) else None
