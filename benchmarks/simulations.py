"""Seeded simulations of the statistics, where the truth is known."""

from dataclasses import fields, replace
from itertools import product

import numpy as np

from jevbench.arrays import NOTHING
from jevbench.cost.forecaster import Forecaster
from jevbench.cost.plan import Planner
from jevbench.cost.verdict import ROUTE, Deciding
from jevbench.cost.workload import Workload
from jevbench.measure.intervals import grouped_rate
from jevbench.measure.study import Study
from jevbench.model import Tool
from jevbench.prices import Price
from jevbench.routers.answers import from_probabilities
from jevbench.snapshot.table import Calls, Catalogs, Steps, Table, Usage

GROUP_SIZES = np.array([38, 38, 34, 24, 16, 3, 2, 2, 2, 1])  # brabo's ten validation executions
RATES = (0.7, 0.8, 0.9, 0.95)
CORRELATIONS = (0.05, 0.1, 0.2, 0.3)
_TOOLS = 20


def group_rates(rng: np.random.Generator, rate: float, correlation: float, groups: int) -> np.ndarray:
    concentration = 1 / correlation - 1
    return rng.beta(rate * concentration, (1 - rate) * concentration, groups)


def interval_coverage(trials: int) -> tuple[list[float], list[float]]:
    """How often the group-aware and the Wilson interval hold the true rate, for each cell of the grid."""
    rng, grouped, wilson = np.random.default_rng(0), [], []
    for rate, correlation in product(RATES, CORRELATIONS):
        draws = (
            rng.binomial(GROUP_SIZES, group_rates(rng, rate, correlation, len(GROUP_SIZES))) for _ in range(trials)
        )
        found = [grouped_rate(hits.astype(float), GROUP_SIZES.astype(float)) for hits in draws]
        grouped.append(float(np.mean([each.clustered[0] <= rate <= each.clustered[1] for each in found])))
        wilson.append(float(np.mean([each.wilson[0] <= rate <= each.wilson[1] for each in found])))
    return grouped, wilson


def false_route_rate(true_coverage: float, trials: int, groups: int = 120, steps: int = 8) -> float:
    """How often the verdict is `route` for a router that saves money and whose first choice is right at this rate."""
    rng, routed = np.random.default_rng(0), 0
    for _ in range(trials):
        table = _uniform_table(rng, groups, steps)
        is_right = rng.random(len(table)) < group_rates(rng, true_coverage, 0.1, groups)[table.steps.group]
        chosen = np.where(is_right, table.calls.tool, (table.calls.tool + 1) % _TOOLS)
        answers = from_probabilities("stand-in", "escopo", np.eye(_TOOLS, dtype=np.float32)[chosen])
        planner = Planner(Forecaster(Workload(table, lambda _: Price(3, 15))), Study(table), min_coverage=0.9)
        routers = [replace(answers, has_probabilities=False)]
        routed += Deciding(planner, routers.copy).verdict.decision == ROUTE
    return routed / trials


def _uniform_table(rng: np.random.Generator, groups: int, steps: int) -> Table:
    n = groups * steps
    group, zeros, no, none = np.arange(n) // steps, np.zeros(n, int), np.zeros(n, bool), np.full(n, NOTHING)
    offered, unflagged = np.ones((1, _TOOLS), bool), np.zeros(1, bool)
    tools = tuple(Tool(f"tool{number:02}", size=1200) for number in range(_TOOLS))
    known = {"session": group, "session_steps": np.full(n, float(steps)), "searches": np.zeros(n)}
    known |= dict.fromkeys(("model", "tariff", "system"), zeros)
    known |= dict.fromkeys(("compacted", "unbilled", "thinking_budget", "only_searches"), no)
    known |= dict.fromkeys(("system_chars", "history_chars", "reply_chars"), np.full(n, 400.0))
    return Table(
        [tool.name for tool in tools],
        ["agent"],
        ["model"],
        Catalogs([tools], offered, offered * 300.0, ~offered, ~offered, unflagged, unflagged, ["generic"]),
        Steps(np.arange(n), zeros, group, group, group, group % 2, zeros, none, none, no, ~no, no),
        Calls(np.arange(n), rng.integers(_TOOLS, size=n), no, no, np.zeros(n)),
        Usage(**{field.name: known.get(field.name, np.full(n, np.nan)) for field in fields(Usage)}),
    )
