"""The bill: what the recorded calls cost, and what for. It needs no router."""

from dataclasses import dataclass

import numpy as np

from jevbench.arrays import Bools, Ints
from jevbench.cost.assumptions import EXPECTED, FAVOURABLE, UNFAVOURABLE
from jevbench.cost.content import Content, by_content
from jevbench.cost.costs import Costs, Line, Reconciliation
from jevbench.cost.misses import misses_by_cause
from jevbench.snapshot.table import Table, Tariff


@dataclass(frozen=True)
class ToolCost:
    """US dollars."""

    name: str
    server: str  # empty for the agent's own tools
    calls: int
    definition: float  # while it was loaded
    deferred: float  # for what showed of it while it was not
    results: float
    is_priced: bool  # else only calls with no price had it, and its cost is unknown


@dataclass(frozen=True)
class Server:
    name: str  # empty for the agent's own tools
    offered: int
    never_called: list[str]


@dataclass(frozen=True)
class BillTotal:
    """The sum, and what it rests on. Money is in US dollars, and leaves out the calls that have no price."""

    total_usd: float | None  # None if over 5% of the input has no price
    priced_usd: float
    lines: dict[str, Line]  # by kind of token
    reconciliation: Reconciliation | None
    router_fees_usd: float  # that the log itself records
    unpriced: list[Tariff]
    unpriced_tokens: float
    estimated_steps_share: float  # whose tokens are estimated from their text
    estimated_outputs: int  # steps whose output count was a placeholder
    estimated_hits: bool
    repriced: bool


@dataclass(frozen=True)
class Bill(BillTotal):
    """The sum, and what it was for."""

    by_content: dict[str, float]
    cache_misses: dict[str, float]  # by cause: what they cost above the price of a hit
    tools: list[ToolCost]
    servers: list[Server]
    definition_share: dict[str, float]  # of the bill, with definitions at their "low", "middle" and "high" size
    sizes_known: bool
    is_timed: bool


def total_of(costs: Costs) -> BillTotal:
    workload, usage, counted = costs.workload, costs.workload.table.usage, costs.counted
    total = float(costs.by_step.sum())
    estimated = counted & ~workload.recorded & ~usage.unbilled
    has_fee = counted & ~np.isnan(usage.session_router_cost)
    return BillTotal(
        total_usd=total if workload.are_priced(counted) else None,
        priced_usd=total,
        lines=costs.lines(),
        reconciliation=costs.reconciliation(),
        router_fees_usd=float((usage.session_router_cost[has_fee] / usage.session_steps[has_fee]).sum()),
        unpriced=costs.unpriced_tariffs(),
        unpriced_tokens=costs.unpriced_tokens(),
        estimated_steps_share=float(estimated.sum() / max(counted.sum(), 1)),
        estimated_outputs=int(usage.output_estimated[counted].sum()),
        estimated_hits=bool((costs.tokens.cache_read > 0)[counted & ~workload.cache_recorded].any()),
        repriced=workload.repriced,
    )


def bill_of(costs: Costs) -> Bill:
    workload, total, content = costs.workload, total_of(costs), by_content(costs)
    later_usd = content.kinds["definitions"] + content.kinds["deferred_definitions"]
    later_usd -= float(costs.of_first(costs.today.tools.tokens).sum())
    shares = {}
    for size, assumptions in (("low", UNFAVOURABLE), ("middle", EXPECTED), ("high", FAVOURABLE)):
        tokens = workload.definition_tokens(assumptions).in_prompt(workload.definitions)
        shares[size] = (float(costs.of_first(tokens).sum()) + later_usd) / total.priced_usd if total.priced_usd else 0.0
    return Bill(
        **vars(total),
        by_content=content.kinds,
        cache_misses={cause: float(usd.sum()) for cause, usd in misses_by_cause(costs).items()},
        tools=tool_costs(costs, content),
        servers=_servers(workload.table, costs.counted),
        definition_share=shares,
        sizes_known=workload.sizes_known,
        is_timed=bool(workload.is_timed.any()),
    )


def tool_costs(costs: Costs, content: Content) -> list[ToolCost]:
    """The dearest first."""
    table = costs.workload.table
    calls, usd = _calls(table, costs.counted), content.definitions + content.deferred_definitions + content.tool_results
    in_use = _offered(table, costs.counted) | (calls > 0) | (usd > 0)
    priced = costs.counted & costs.workload.priced
    is_priced = _offered(table, priced) | (_calls(table, priced) > 0) | (usd > 0)
    return [
        ToolCost(
            name=table.tools[column],
            server=table.servers[column],
            calls=int(calls[column]),
            definition=float(content.definitions[column]),
            deferred=float(content.deferred_definitions[column]),
            results=float(content.tool_results[column]),
            is_priced=bool(is_priced[column]),
        )
        for column in np.argsort(-usd, kind="stable").tolist()
        if in_use[column]
    ]


def _servers(table: Table, steps: Bools) -> list[Server]:
    calls = _calls(table, steps)
    columns: dict[str, list[int]] = {}
    for column in np.flatnonzero(_offered(table, steps)).tolist():
        columns.setdefault(table.servers[column], []).append(column)
    return [
        Server(name, len(members), [table.tools[column] for column in members if not calls[column]])
        for name, members in sorted(columns.items())
    ]


def _offered(table: Table, steps: Bools) -> Bools:
    in_use = np.bincount(table.steps.catalog[steps], minlength=len(table.catalogs.offered)) > 0
    return np.asarray(table.catalogs.offered[in_use].any(0))


def _calls(table: Table, steps: Bools) -> Ints:
    return np.bincount(table.calls.tool[steps[table.calls.step]], minlength=len(table.tools))
