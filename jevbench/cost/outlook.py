"""The plan beside the other ways to give an agent its tools, in dollars of the same bill."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jevbench.cost.forecaster import Forecaster, Pull, Pulls, with_pull
from jevbench.cost.lever import Lever, Part
from jevbench.cost.plan import Action, Planner
from jevbench.cost.verdict import Verdict
from jevbench.measure.intervals import Rate
from jevbench.measure.policies import POLICIES, WHOLE

_FEW = 0.05  # of the steps
_LEAST_LATER_RUNS = 3


@dataclass(frozen=True)
class Choice:
    """One set-up, over all steps. Ranges run from the cheapest set of assumptions to the dearest."""

    policy: str | None  # None for a plan that is more than the cache's changes and one policy for all
    usd: float
    usd_range: tuple[float, float]
    saving_range: tuple[float, float]  # as shares of today's bill, the least first
    calls_per_run: float  # added, or saved if negative
    searches_per_run: float
    is_plan: bool
    is_possible: bool = True  # else no agent of this log could have it


@dataclass(frozen=True)
class LaterRuns:
    """The log's last runs, on which an action would change nothing: its user may have taken it already."""

    since: float  # seconds since the epoch
    runs: int


@dataclass(frozen=True)
class Footing:
    """What one action's saving rests on."""

    action: Action
    is_on_tools: bool  # and so was chosen on tuning and tested on validation
    coverage: Rate | None  # on validation, where it takes tools away
    assumes_cache_off: bool  # it turns on a cache, where the log does not say that there was none
    unaffected: LaterRuns | None


@dataclass(frozen=True)
class Outlook:
    plan: Choice
    choices: list[Choice]  # each with the plan's changes to the cache; the plan is one of them
    footings: list[Footing]  # in the plan's order
    calls_per_run: float  # today
    routed_usd: float | None  # the bill with the router that was tested, if one was
    unrouted_usd: float  # and with the best plan that has none


def outlook_of(planner: Planner, verdict: Verdict, levers: Sequence[Lever], bill_usd: float) -> Outlook:
    """`levers` are those to compare. Of several with one policy, the plan's is taken, or else one that is possible."""
    forecaster, plan = planner.forecaster, verdict.plan
    today, runs = forecaster.totals(), forecaster.cells.runs.sum()
    on_cache = tuple(pull for pull in plan.pulls if not pull.lever.is_on_tools)

    def dollars(cost_ratio: float) -> float:
        return bill_usd - (1 - cost_ratio) * float(today.usd.sum())

    def choice(policy: str | None, pulls: Pulls, is_possible: bool = True) -> Choice:
        ratio, totals = forecaster.ranged(pulls), forecaster.totals(pulls)
        usd, low, high = map(dollars, (ratio.value, *ratio.range))
        return Choice(
            policy=policy,
            usd=usd,
            usd_range=(low, high),
            saving_range=(1 - ratio.range[1], 1 - ratio.range[0]),
            calls_per_run=float((totals.calls - today.calls).sum() / runs),
            searches_per_run=float(totals.searches.sum() / runs),
            is_plan=pulls == plan.pulls,
            is_possible=is_possible,
        )

    in_plan = [pull.lever for pull in plan.pulls]
    preferred = sorted(levers, key=lambda lever: (lever not in in_plan, not lever.agents.any()))
    choices = [choice(WHOLE, on_cache)]
    for policy in POLICIES:
        if lever := next((lever for lever in preferred if lever.policy == policy), None):
            is_possible = bool(lever.agents.any())
            pulls = (*on_cache, Pull.of(lever, lever.agents | (not is_possible)))
            if verdict.router and lever is verdict.router.pull.lever:  # as it was tested, so that the figures agree
                pulls = with_pull(planner.without_router, verdict.router.pull)
            choices.append(choice(policy, pulls, is_possible))
    if not any(each.is_plan for each in choices):
        choices.append(choice(None, plan.pulls))
    return Outlook(
        plan=next(each for each in choices if each.is_plan),
        choices=choices,
        footings=[_footing(planner, action, plan.pulls[:place]) for place, action in enumerate(plan.actions)],
        calls_per_run=float(today.calls.sum() / runs),
        routed_usd=None if verdict.router_ratio is None else dollars(verdict.router_ratio),
        unrouted_usd=dollars(verdict.rival_ratio),
    )


def _footing(planner: Planner, action: Action, earlier: Pulls) -> Footing:
    workload, pull = planner.forecaster.workload, action.pull
    uncounted = ~workload.cache_recorded[pull.mask[workload.table.steps.agent]]
    return Footing(
        action=action,
        is_on_tools=pull.lever.is_on_tools,
        coverage=planner.judge.coverage(pull, "validacao") if pull.lever.menus else None,
        assumes_cache_off=Part.BREAKPOINTS in pull.lever.parts and bool(np.mean(uncounted) > _FEW),
        unaffected=_unaffected(planner.forecaster, earlier, pull),
    )


def _unaffected(forecaster: Forecaster, earlier: Pulls, pull: Pull) -> LaterRuns | None:
    table, at = forecaster.workload.table, forecaster.workload.timeline.at
    before, after = forecaster.totals(earlier).usd, forecaster.totals(with_pull(earlier, pull)).usd
    affected = ~np.isclose(before, after, rtol=1e-9, atol=0)[forecaster.cells.of_step]
    later = table.opens_execution & pull.mask[table.steps.agent] & (at > at[affected].max(initial=-np.inf))
    return LaterRuns(float(at[later].min()), int(later.sum())) if later.sum() >= _LEAST_LATER_RUNS else None
