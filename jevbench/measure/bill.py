"""Where the money went. It needs no router."""

from dataclasses import dataclass

import numpy as np

from jevbench.arrays import Floats
from jevbench.measure.calibration import server_of
from jevbench.measure.forecast import Forecast
from jevbench.measure.workload import UNKNOWN_DEFINITION, Workload
from jevbench.snapshot.table import Table


@dataclass(frozen=True)
class Line:
    tokens: float
    usd: float


@dataclass(frozen=True)
class Reconciliation:
    """Over the steps for which the log states a cost of its own."""

    logged: float
    by_steps: float
    output_in_totals_only: float
    input_tokens_in_totals_only: float  # of calls that left no step; their price is not known
    hourly_premium: float  # of 1-hour writes over 5-minute ones


@dataclass(frozen=True)
class Bill:
    lines: dict[str, Line]
    definitions: dict[str, float]  # US$, by the size taken for unknown definitions
    reconciliation: Reconciliation | None
    router_fees: float
    unpriced_tokens: float  # left out of the lines

    @property
    def total(self) -> float:
        return sum(line.usd for line in self.lines.values())

    def definition_share(self, size: str = "middle") -> float:
        return self.definitions[size] / self.total if self.total else 0.0


def bill(workload: Workload, today: Forecast) -> Bill:
    """`today` fills in the cache hits that the log does not record."""
    usage, recorded, price = workload.table.usage, workload.cache_recorded, workload.input_price
    listed = [known.cache if known else None for known in workload.prices]
    rates = workload.cache_arrays(listed)
    hourly_rate = np.array([(cache.write_1h or cache.write) if cache else 1 for cache in listed])[usage.model]
    read = np.where(recorded, usage.cache_read, today.read)
    written = np.where(recorded & ~np.isnan(usage.cache_write), usage.cache_write, 0)
    written = np.where(recorded, written, today.written * (rates.write > 1))
    writes_hourly = workload.cache_arrays(workload.today).write > rates.write
    hourly = np.minimum(written, np.where(recorded, np.nan_to_num(usage.cache_write_1h), written * writes_hourly))
    # In prompt order, which is how tool definitions, coming first, are priced.
    inputs = {
        "cache_read": (read, price * rates.read),
        "cache_write_1h": (hourly, price * hourly_rate),
        "cache_write_5m": (written - hourly, price * rates.write),
        "input": ((workload.prompt - read - written).clip(0), price),
    }
    parts = inputs | {
        "output": (workload.step_output, workload.output_price),
        "output_in_totals_only": (workload.output - workload.step_output, workload.output_price),
    }
    costs = {name: tokens * each for name, (tokens, each) in parts.items()}

    counted = workload.priced | (not workload.priced.any())  # so that a line's tokens and dollars are of the same steps

    def definitions(size: str) -> float:
        left, usd = workload.catalog_tokens(size), 0.0
        for tokens, each in inputs.values():
            taken = np.minimum(left, tokens)
            left, usd = left - taken, usd + float(taken @ each)
        return usd

    return Bill(
        {name: Line(float(tokens[counted].sum()), float(costs[name].sum())) for name, (tokens, _) in parts.items()},
        {size: definitions(size) for size in UNKNOWN_DEFINITION},
        _reconcile(workload, costs, hourly * price * (hourly_rate - rates.write)),
        float(np.nansum(usage.session_router_cost / usage.session_steps)),
        float((workload.prompt + workload.output)[~counted].sum()),
    )


def _reconcile(workload: Workload, costs: dict[str, Floats], premium: Floats) -> Reconciliation | None:
    usage = workload.table.usage
    logged = np.where(np.isnan(usage.session_cost), usage.cost, usage.session_cost / usage.session_steps)
    stated = ~np.isnan(logged) & workload.priced
    if workload.repriced or not stated.any():
        return None
    unlisted = float(costs["output_in_totals_only"][stated].sum())
    total = sum(float(cost[stated].sum()) for cost in costs.values())
    unseen = max(0.0, float(np.nansum((usage.session_input / usage.session_steps - workload.prompt)[stated])))
    return Reconciliation(float(logged[stated].sum()), total - unlisted, unlisted, unseen, float(premium[stated].sum()))


@dataclass(frozen=True)
class Server:
    name: str  # empty for the agent's own tools
    offered: int
    never_called: list[str]

    @property
    def is_idle(self) -> bool:
        return bool(self.name) and len(self.never_called) == self.offered


def tools_by_server(table: Table) -> list[Server]:
    offered = table.catalogs.offered[np.unique(table.steps.catalog)].any(0)
    called = np.bincount(table.calls.tool, minlength=len(table.tools)) > 0
    columns: dict[str, list[int]] = {}
    for column in np.flatnonzero(offered).tolist():
        columns.setdefault(server_of(table.tools[column]), []).append(column)
    return [
        Server(name, len(members), [table.tools[column] for column in members if not called[column]])
        for name, members in sorted(columns.items())
    ]
