"""Forecasts against today's bill: for each policy, for a perfect router, and for what needs no router."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from jevbench.arrays import Bools, Ints
from jevbench.measure.bill import Bill, bill, tools_by_server
from jevbench.measure.calibration import server_of
from jevbench.measure.forecast import CALLS_PER_MISS, Forecast, Requests
from jevbench.measure.policies import ROUTED
from jevbench.measure.study import Menus, Study
from jevbench.measure.workload import Caches, Workload, for_an_hour
from jevbench.routers.answers import Answers

_WORTH_SAYING = 0.005
_TURN_ON = "Turn prompt caching on"
_MAKE_HIT = "Keep the start of the prompt the same between calls, since the automatic prompt cache is never hit"


@dataclass(frozen=True)
class Action:
    kind: str
    text: str
    ratio: float  # of today's bill
    caches: Caches | None = None

    @property
    def clause(self) -> str:
        return self.text[0].lower() + self.text[1:]


class Economics:
    def __init__(self, study: Study, workload: Workload) -> None:
        self.study, self.workload = study, workload
        self._whole = Requests(study, workload, study.whole)
        self.today = self._whole.forecast(workload.today)
        self._requests = lru_cache(maxsize=1)(self._make_requests)  # they are large, and used policy by policy
        self._answers: dict[int, Answers] = {}

    @cached_property
    def bill(self) -> Bill:
        return bill(self.workload, self.today)

    def _make_requests(self, answers_id: int, policy: str) -> Requests:
        answers = self._answers[answers_id]
        return Requests(self.study, self.workload, self.study.menus(answers, policy), policy in ROUTED, answers)

    def forecast(self, answers: Answers, policy: str, caches: Caches | None = None, size: str = "middle") -> Forecast:
        self._answers[id(answers)] = answers
        return self._requests(id(answers), policy).forecast(caches or self.workload.today, size)

    def unrouted(self, caches: Caches) -> Forecast:
        return self._whole.forecast(caches)

    def ratio(self, forecast: Forecast, among: Bools | None = None, calls_per_miss: float = CALLS_PER_MISS) -> float:
        today = self.today.cost(among)
        return forecast.cost(among, calls_per_miss) / today if today else 1.0

    @cached_property
    def perfect(self) -> dict[str, float]:
        """Cost ratios of a free router that is never wrong, with unknown definitions at their largest."""
        table = self.study.table
        units = {"step": np.arange(len(table)), "execution": table.steps.execution, "agent": table.steps.agent}
        return {name: self._ratio_of_one_menu_per(unit) for name, unit in units.items()}

    def _ratio_of_one_menu_per(self, unit: Ints) -> float:
        table = self.study.table
        called = np.zeros((unit.max() + 1, len(table.tools)), bool)
        called[unit[table.calls.step], table.calls.tool] = True
        requests = Requests(self.study, self.workload, Menus(self.study, called[unit] & table.offered))
        return self.ratio(requests.forecast(self.workload.today, "high"))

    @cached_property
    def cache_changes(self) -> list[Action]:
        """Each change that could be made to the cache, whether it saves or not."""
        today = self.workload.today
        pairs = [(now, price.cache if price else None) for now, price in zip(today, self.workload.prices, strict=True)]
        setups: list[tuple[str, str, Caches]] = [
            ("enable_cache", _TURN_ON, [now or (None if cache and cache.automatic else cache) for now, cache in pairs]),
            ("fix_cache", _MAKE_HIT, [now or (cache if cache and cache.automatic else None) for now, cache in pairs]),
            ("cache_lifetime", "Keep the cache for 1 hour", [now and for_an_hour(now) for now in today]),
            ("cache_lifetime", "Keep the cache for 5 minutes instead of 1 hour", [now and new for now, new in pairs]),
        ]
        models, actions = self.study.table.models, []
        used = np.unique(self.study.table.usage.model).tolist()
        for kind, text, caches in setups:
            if changed := [models[number] for number in used if caches[number] != today[number]]:
                which = f" ({', '.join(changed)})" * (len(changed) < len(used))
                actions.append(Action(kind, text + which, self.ratio(self.unrouted(caches)), caches))
        return actions

    def alternatives(self, answers: Answers, min_coverage: float) -> list[Action]:
        """What saves money with no router, best first. A router may come with a cache change, so these may too."""
        actions, both = list(self.cache_changes), list[Action]()
        for kind, text, menus in () if self.catalog_is_inferred else self._fixed_menus(answers, min_coverage):
            requests = Requests(self.study, self.workload, menus)
            actions.append(cut := Action(kind, text, self.ratio(requests.forecast(self.workload.today))))
            for change in self.cache_changes:
                ratio = self.ratio(requests.forecast(change.caches or self.workload.today))
                both.append(Action(f"{change.kind}+{kind}", f"{change.text}, and {cut.clause}", ratio))
        best = min(both, key=lambda action: action.ratio, default=None)
        if best and best.ratio < min(action.ratio for action in actions) - _WORTH_SAYING:
            actions.append(best)
        return sorted((action for action in actions if action.ratio < 1 - _WORTH_SAYING), key=lambda a: a.ratio)

    def _fixed_menus(self, answers: Answers, min_coverage: float) -> Iterator[tuple[str, str, Menus]]:
        study, table = self.study, self.study.table
        if idle := [server.name for server in tools_by_server(table) if server.is_idle]:
            in_use = np.array([server_of(tool) not in idle for tool in table.tools])
            text = f"Disconnect the MCP server{'s' * (len(idle) > 1)} never used: {', '.join(idle)}"
            yield "drop_server", text, Menus(study, table.offered & in_use)
        if "P7" in study.policies(answers):
            menus, validation, new = study.menus(answers, "P7"), study.with_tool("validacao"), study.with_tool("novos")
            served = menus.fully_covered["equivalence"]
            coverage = study.rate(served, validation).value or 0
            if coverage >= min_coverage and served[new].sum() >= min_coverage * new.sum():
                text = (
                    f"Offer a fixed list of {menus.size[validation].mean():.0f} of the "
                    f"{table.catalog_size[validation].mean():.0f} tools (P7, allowlist; it served {coverage:.0%} "
                    "of validation steps)"
                )
                yield "allowlist", text, menus

    @cached_property
    def catalog_is_inferred(self) -> bool:
        table = self.study.table
        return bool(table.catalogs.inferred[table.steps.catalog].mean() > 0.5)

    def cached_share(self, among: Bools) -> tuple[float, float] | None:
        """Recorded and predicted: a check of the cache model against the log."""
        workload = self.workload
        among = among & workload.cache_recorded & workload.priced
        prompt, recorded = workload.prompt[among].sum(), workload.table.usage.cache_read[among].sum()
        return (float(recorded / prompt), float(self.today.read[among].sum() / prompt)) if recorded else None
