"""Forecasts against today's bill: for each policy, for a perfect router, and for what needs no router."""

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


@dataclass(frozen=True)
class Action:
    kind: str
    text: str
    ratio: float  # of today's bill
    caches: Caches | None = None


class Economics:
    def __init__(self, study: Study, workload: Workload) -> None:
        self.study, self.workload = study, workload
        self._whole = Requests(study, workload, study.whole, False, None)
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

    def _ratio_of(self, matrix: Bools, size: str = "middle") -> float:
        requests = Requests(self.study, self.workload, Menus(self.study, matrix), False, None)
        return self.ratio(requests.forecast(self.workload.today, size))

    @cached_property
    def perfect(self) -> dict[str, float]:
        """Cost ratios of a free router that is never wrong, with unknown definitions at their largest."""
        table = self.study.table
        units = {"step": np.arange(len(table)), "execution": table.steps.execution, "agent": table.steps.agent}
        return {name: self._ratio_of(self._called_within(unit), "high") for name, unit in units.items()}

    def _called_within(self, unit: Ints) -> Bools:
        table = self.study.table
        called = np.zeros((unit.max() + 1, len(table.tools)), bool)
        called[unit[table.calls.step], table.calls.tool] = True
        return called[unit] & table.offered

    @cached_property
    def cache_changes(self) -> list[Action]:
        """Each change that could be made to the cache, whether it saves or not."""
        today = self.workload.today
        listed = [price.cache if price else None for price in self.workload.prices]
        pairs = list(zip(today, listed, strict=True))
        setups: list[tuple[str, str, Caches]] = [
            ("enable_cache", "Turn prompt caching on", [now or cache for now, cache in pairs]),
            ("cache_lifetime", "Keep the cache for 1 hour", [now and for_an_hour(now) for now in today]),
            (
                "cache_lifetime",
                "Keep the cache for 5 minutes instead of 1 hour",
                [now and cache for now, cache in pairs],
            ),
        ]
        return [
            Action(kind, text, self.ratio(self.unrouted(caches)), caches)
            for kind, text, caches in setups
            if list(caches) != list(today)
        ]

    def alternatives(self, answers: Answers, min_coverage: float) -> list[Action]:
        """What saves money with no router, best first."""
        study, table = self.study, self.study.table
        actions = list(self.cache_changes)
        if not self.catalog_is_inferred:
            idle = [server.name for server in tools_by_server(table) if server.is_idle]
            if idle:
                in_use = np.array([server_of(tool) not in idle for tool in table.tools])
                text = f"Disconnect the MCP server{'s' * (len(idle) > 1)} never used: {', '.join(idle)}"
                actions.append(Action("drop_server", text, self._ratio_of(table.offered & in_use)))
            if "P7" in study.policies(answers):
                menus, validation = study.menus(answers, "P7"), study.with_tool("validacao")
                coverage = study.rate(menus.fully_covered["equivalence"], validation).value or 0
                if coverage >= min_coverage:
                    text = (
                        f"Offer a fixed list of {menus.size[validation].mean():.0f} of the "
                        f"{table.catalog_size[validation].mean():.0f} tools (P7, allowlist; it served {coverage:.0%} "
                        "of validation steps)"
                    )
                    actions.append(Action("allowlist", text, self.ratio(self.forecast(answers, "P7"))))
        return sorted((action for action in actions if action.ratio < 1 - _WORTH_SAYING), key=lambda a: a.ratio)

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
