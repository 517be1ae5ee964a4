"""Every policy's forecast, whether a plan could use it or not: the evidence beside the verdict."""

from dataclasses import dataclass, replace

import numpy as np

from jevbench.cost.assumptions import EXPECTED
from jevbench.cost.bounds import perfect_menus
from jevbench.cost.forecast import forecast
from jevbench.cost.forecaster import Pull, Pulls, Ratio
from jevbench.cost.lever import Lever, Part
from jevbench.cost.setup import END, Anchors, Setup
from jevbench.cost.today import as_recorded, with_shared_prefix
from jevbench.cost.verdict import Deciding
from jevbench.cost.workload import Workload
from jevbench.measure.policies import POLICIES, WHOLE
from jevbench.prices import Cache, provider_caches
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import VALIDATION

CALLS_PER_MISS = (0, 1, 3)


@dataclass(frozen=True)
class Option:
    """One policy, pulled for every agent."""

    policy: str
    on_validation: Ratio  # against today's bill, with today's cache
    on_all_steps: Ratio
    after_cache: Ratio  # on validation, with the plan's changes to the cache on both sides
    searches_per_run: float  # on validation, as is the next
    calls_per_run: float  # added, or saved if negative
    pulls: Pulls


@dataclass(frozen=True)
class Sensitivity:
    """What one option's forecast rests on, over all steps."""

    by_cache: dict[str, float]  # with other cache rules, against today's bill
    within_cache: dict[str, float]  # the same, against the whole catalog under those rules
    by_miss: dict[int, float]  # by the calls that a missed tool costs
    break_even_calls_per_miss: float | None
    break_even_input_price: float | None  # US$ per million tokens at which the saving just pays the router
    extra_calls: float  # for each step
    added_latency_ms: float  # for each step
    latency_has_calls: bool  # the log has times, so the extra calls are in it


@dataclass(frozen=True)
class CacheCheck:
    """Shares of validation's input read from the cache."""

    recorded: float
    simulated: float  # from the prompts alone
    predicted: float  # allowing for as many unexplained misses as tuning had


@dataclass(frozen=True, eq=False, kw_only=True)
class _OtherCache(Lever):
    """As if the provider had these cache rules, every breakpoint were set, and no miss were unexplained."""

    workload: Workload
    cache: Cache | None
    long_lived: bool

    def apply(self, setup: Setup) -> Setup:
        n_steps, is_on = len(setup.times), float(self.cache is not None)
        zeros = np.zeros(n_steps)
        changed = replace(
            setup,
            tariffs=replace(setup.tariffs, caches=[self.cache] * len(setup.tariffs.caches)),
            tools=replace(setup.tools, marked=setup.tools.marked * is_on),
            system=replace(setup.system, marked=setup.system.marked * is_on),
            history=replace(setup.history, marked=zeros + is_on),
            long_share=zeros + self.long_lived,
            minimum=zeros + (self.cache.minimum if self.cache else 0),
            anchors=Anchors(
                own_limit=self.workload.history_kept,
                shared_limit=zeros + END,
                floor=zeros,
                unbilled_writes=zeros,
                counted_prompt=zeros,
                counted_read=zeros,
            ),
        )
        return with_shared_prefix(self.workload, changed, np.full(n_steps, self.cache is not None))


class Options:
    def __init__(self, deciding: Deciding) -> None:
        self._deciding, self._planner, self._forecaster = deciding, deciding.planner, deciding.planner.forecaster
        workload = self._forecaster.workload
        self._everyone = np.ones(len(workload.table.agents), bool)
        setups: dict[str, tuple[Cache | None, bool]] = {"no cache": (None, False)}
        for cache in provider_caches():
            setups[cache.title] = cache, False
            if cache.write_1h and cache.long_renews:
                setups[f"{cache.title} 1h"] = cache, True
        self._other_caches = {
            name: Pull.of(
                _OtherCache(
                    action=name,
                    parts=frozenset({Part.BREAKPOINTS}),
                    agents=self._everyone,
                    workload=workload,
                    cache=cache,
                    long_lived=long_lived,
                )
            )
            for name, (cache, long_lived) in setups.items()
        }

    def levers(self, answers: Answers) -> dict[str, Lever]:
        """By policy: those of this router, and those that need none."""
        found = [*self._planner.compared_levers, *self._deciding.levers_of(answers)]
        by_policy = {lever.policy: lever for lever in reversed(found) if lever.policy}
        return {policy: by_policy[policy] for policy in POLICIES if policy in by_policy}

    def of(self, answers: Answers) -> list[Option]:
        levers = self.levers(answers).items()
        return [
            self._option(WHOLE, ()),
            *(self._option(name, (Pull.of(lever, self._everyone),)) for name, lever in levers),
        ]

    def _option(self, policy: str, pulls: Pulls) -> Option:
        forecaster, base = self._forecaster, self._planner.on_the_cache
        validation = forecaster.cells.half == VALIDATION
        among = validation if validation.any() else ~validation
        before, after, runs = forecaster.totals(), forecaster.totals(pulls), max(1, forecaster.cells.runs[among].sum())
        return Option(
            policy=policy,
            on_validation=forecaster.ranged(pulls, among),
            on_all_steps=forecaster.ranged(pulls),
            after_cache=forecaster.ranged((*base, *pulls), among, against=base),
            searches_per_run=float(after.searches[among].sum() / runs),
            calls_per_run=float((after.calls - before.calls)[among].sum() / runs),
            pulls=pulls,
        )

    def sensitivity(self, option: Option) -> Sensitivity:
        forecaster, workload, pulls = self._forecaster, self._forecaster.workload, option.pulls
        today, totals = forecaster.totals(), forecaster.totals(pulls)
        by_miss = dict.fromkeys(CALLS_PER_MISS, option.on_all_steps.value)
        if any(pull.lever.menus for pull in pulls):
            by_miss = {
                calls: forecaster.ratio(pulls, None, replace(EXPECTED, calls_per_miss=calls)) for calls in by_miss
            }
        per_call, fee = by_miss[1] - by_miss[0], float(totals.fee.sum())
        saved, costs = float((today.usd - totals.usd).sum()) + fee, forecaster.costs
        price = 1e6 * float(costs.rates.input @ costs.forecast.prompt / max(1, costs.forecast.prompt.sum()))
        extra_calls = float((totals.calls - today.calls).sum() / len(workload.table))
        router_ms = sum(pull.lever.answers.mean_latency_ms for pull in pulls if pull.lever.answers)
        caches = self._other_caches.items()
        return Sensitivity(
            by_cache={name: forecaster.ratio((cache, *pulls)) for name, cache in caches},
            within_cache={name: forecaster.ratio((cache, *pulls), against=(cache,)) for name, cache in caches},
            by_miss=by_miss,
            break_even_calls_per_miss=(1 - by_miss[0]) / per_call if per_call > 0 and by_miss[0] < 1 else None,
            break_even_input_price=price * fee / saved if fee and saved > 0 else None,
            extra_calls=extra_calls,
            added_latency_ms=router_ms + extra_calls * 1000 * (workload.seconds_per_call or 0),
            latency_has_calls=workload.seconds_per_call is not None or not extra_calls,
        )

    def perfect(self) -> dict[str, float]:
        return perfect_menus(self._planner) if self._planner.study.table.tools else {}

    def without_policy(self) -> dict[str, Ratio]:
        """Each other lever that was open to some agent, by its action, on top of those that were chosen before it."""
        return {
            lever.action: self._forecaster.ranged((*stage.base, Pull.of(lever)), against=stage.base)
            for stage in self._planner.stages
            for lever in stage.levers
            if lever.agents.any() and not lever.policy
        }


def check_cache(workload: Workload) -> CacheCheck | None:
    """How well the simulator foresees validation's cache reads without seeing them. None if the log has none."""
    known, simulated = workload.cache_recorded & workload.priced, forecast(as_recorded(workload, EXPECTED))
    tuning, validation = known & workload.table.half("tuning"), known & workload.table.half("validacao")
    recorded, prompt = workload.table.usage.cache_read, simulated.prompt[validation].sum()
    if not recorded[validation].sum():
        return None
    later = ~workload.opens_thread
    foreseen = simulated.read[tuning & later].sum()
    missed = max(0, 1 - recorded[tuning & later].sum() / foreseen) if foreseen else 0
    shares = recorded, simulated.read, simulated.read * (1 - missed * later)
    return CacheCheck(*(float(read[validation].sum() / prompt) for read in shares))
