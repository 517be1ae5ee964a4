"""Where an analysis meets the cost model: the bill, the verdict, and every policy's forecast as scored rows."""

from collections.abc import Callable, Iterable
from functools import cached_property

from jevbench.analysis.lineup import AnswersByRouter, RouterPolicy
from jevbench.analysis.pricing import priced_workload
from jevbench.analysis.settings import Pricing
from jevbench.cost.bill import Bill, bill_of
from jevbench.cost.breakdown import BillLine, lines_of_tools, merged_by_server
from jevbench.cost.costs import Costs
from jevbench.cost.forecaster import Forecaster, Pull, Ratio
from jevbench.cost.lever import Lever
from jevbench.cost.options import CacheCheck, Option, Options, Sensitivity, check_cache
from jevbench.cost.outlook import Outlook, outlook_of
from jevbench.cost.plan import Planner
from jevbench.cost.verdict import Deciding, Verdict, no_verdict_on_routed_runs
from jevbench.measure.policies import POLICIES
from jevbench.measure.scores.card import VALIDATION_HALF, Scorecard
from jevbench.measure.study import Study
from jevbench.prices import PriceBook
from jevbench.report.money import Shares
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import BOTH

_DUST = 1e-9  # US dollars that rounding leaves


class Costing:
    """Prices one study. `routers` is called only once a router matters, so the bill trains none.

    With `only_paid`, the free routers are shown but cannot be chosen. Where the study has only some of a log's steps,
    `in_context` gives their costs among the others, so that a run that is cut does not seem to start there.
    """

    def __init__(
        self,
        study: Study,
        pricing: Pricing,
        routers: Callable[[], AnswersByRouter],
        *,
        min_coverage: float,
        only_paid: bool,
        already_routed: bool = False,
        in_context: Callable[[], Costs] | None = None,
    ) -> None:
        self.study, self.min_coverage, self.already_routed = study, min_coverage, already_routed
        self._routers, self._only_paid, self._in_context = routers, only_paid, in_context
        book = PriceBook(pricing.prices or ())
        self.price_date, self.price_source = book.date, book.source
        self.forecaster = Forecaster(priced_workload(study.table, pricing, book))
        self.planner = Planner(self.forecaster, study, min_coverage)
        self.deciding = Deciding(self.planner, self._eligible_routers)

    @cached_property
    def bill(self) -> Bill:
        return bill_of(self._in_context() if self._in_context else self.forecaster.costs)

    @cached_property
    def verdict(self) -> Verdict:
        return no_verdict_on_routed_runs(self.planner) if self.already_routed else self.deciding.verdict

    @cached_property
    def shares(self) -> Shares:
        bill = self.bill
        tools = lines_of_tools(bill.tools)
        return Shares(
            content=_dearest_first(BillLine(*part) for part in bill.by_content.items()),
            servers=_dearest_first(merged_by_server(tools)),
            tools=_dearest_first(tools),
            misses=_dearest_first(BillLine(*part) for part in bill.cache_misses.items()),
        )

    @cached_property
    def outlook(self) -> Outlook | None:
        """The plan, beside tool search and the router that the verdict tested. It trains no other."""
        trial = self.verdict.router
        levers = (
            [*self.planner.tool_levers, *([trial.pull.lever] if trial else [])] if self.search_bears_on_plan else []
        )
        return self._outlook([lever for lever in levers if lever.policy and POLICIES[lever.policy].defers])

    @cached_property
    def whole_outlook(self) -> Outlook | None:
        """The plan, beside every policy with the first of the best routers."""
        return self._outlook([*self.planner.compared_levers, *self.deciding.levers_of(self.best[0])])

    def _outlook(self, levers: list[Lever]) -> Outlook | None:
        if self.bill.total_usd is None or not self.forecaster.workload.is_priced:
            return None
        return outlook_of(self.planner, self.verdict, levers, self.bill.priced_usd)

    @property
    def search_bears_on_plan(self) -> bool:
        """The plan uses tool search, or was preferred to a router that does."""
        plan, trial = self.verdict.plan, self.verdict.router
        pulls = [*plan.pulls, *([trial.pull] if trial and plan.actions else [])]
        return any(pull.lever.policy and POLICIES[pull.lever.policy].defers for pull in pulls)

    def planned_policy(self, answers: Answers) -> str | None:
        """The policy that the plan uses, if that needs no router or this one."""
        levers = [pull.lever for pull in reversed(self.verdict.plan.pulls)]
        return next((lever.policy for lever in levers if lever.policy and lever.answers in (None, answers)), None)

    @cached_property
    def by_router(self) -> AnswersByRouter:
        """Each router's variants, the best on tuning first."""
        ordered = []
        for variants in self._routers():
            best = self.study.best_variant(variants)
            ordered.append([best, *(answers for answers in variants if answers is not best)])
        return ordered

    @property
    def best_variants(self) -> list[Answers]:
        return [variants[0] for variants in self.by_router]

    def _eligible_routers(self) -> list[Answers]:
        return [answers for answers in self.best_variants if answers.model or not self._only_paid]

    @cached_property
    def best(self) -> list[Answers]:
        """Each router's best variant, starting with the one that the verdict tested, or else the most accurate."""
        best, trial = self.best_variants, self.verdict.router
        first = (trial.pull.lever.answers if trial else None) or self.study.best_variant(best)
        return sorted(best, key=lambda answers: answers is not first)

    @property
    def tested(self) -> RouterPolicy | None:
        return self._pair(self.verdict.router.pull if self.verdict.router else None)

    @property
    def best_menus(self) -> RouterPolicy | None:
        """The best router on tuning among those that narrow the menu, whether it pays or not."""
        return self._pair(self.deciding.best_of([lever for lever in self.deciding.router_levers if lever.menus]))

    def _pair(self, pull: Pull | None) -> RouterPolicy | None:
        if pull is None or pull.lever.policy is None:
            return None
        return RouterPolicy(pull.lever.answers or self.best[0], pull.lever.policy)

    @cached_property
    def options(self) -> Options:
        return Options(self.deciding)

    def score_options(self, card: Scorecard, answers: Answers) -> list[Option]:
        """Every policy's forecast with this router. Empty where there are no prices."""
        options = self.options.of(answers) if self.forecaster.workload.is_priced else []
        for option in options:
            on_validation = card.about(answers, half=VALIDATION_HALF, policy=option.policy)
            _keep_ratio(on_validation, "cost_ratio", option.on_validation)
            _keep_ratio(on_validation, "cost_ratio_after_cache", option.after_cache)
            on_validation.value("searches_per_run", option.searches_per_run)
            on_validation.value("calls_per_run", option.calls_per_run)
            _keep_ratio(card.about(answers, half=BOTH, policy=option.policy), "cost_ratio", option.on_all_steps)
        return options

    def score_sensitivity(self, card: Scorecard, answers: Answers, option: Option) -> Sensitivity:
        found, card = self.options.sensitivity(option), card.about(answers, half=BOTH, policy=option.policy)
        for cache, ratio in found.by_cache.items():
            card.value("cost_ratio_by_cache", ratio, cache=cache)
            card.value("cost_ratio_within_cache", found.within_cache[cache], cache=cache)
        if option.pulls:
            for calls, ratio in found.by_miss.items():
                card.value("cost_ratio_by_miss", ratio, calls_per_miss=calls)
            for metric in ("break_even_calls_per_miss", "break_even_input_price", "extra_calls", "added_latency_ms"):
                card.value(metric, getattr(found, metric))
        return found

    def score_limits(self, card: Scorecard) -> tuple[dict[str, float], dict[str, Ratio], CacheCheck | None]:
        """Perfect routers, the levers that are no policy, and the check of the cache model."""
        perfect, others = self.options.perfect(), self.options.without_policy()
        for unit, bound in perfect.items():
            card.value("perfect_cost_ratio", bound, per=unit)
        for action, ratio in others.items():
            _keep_ratio(card.about(action=action), "alternative_cost_ratio", ratio)
        if check := check_cache(self.forecaster.workload):
            for name, share in vars(check).items():
                card.value(f"cached_share_{name}", share, half=VALIDATION_HALF)
        return perfect, others, check


def _dearest_first(lines: Iterable[BillLine]) -> list[BillLine]:
    """Without those that cost nothing."""
    return sorted((line for line in lines if line.priced_usd > _DUST), key=lambda line: -line.priced_usd)


def _keep_ratio(card: Scorecard, metric: str, ratio: Ratio) -> None:
    card.ranged(metric, ratio.value, ratio.range)
