"""The bill as lines that add up to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from jevbench.arrays import Floats, Ints, starts_of_runs
from jevbench.cost.bill import ToolCost, tool_costs
from jevbench.cost.content import by_content
from jevbench.cost.costs import Costs
from jevbench.cost.misses import misses_by_cause

REST, UNPRICED, BUILT_IN = "(everything else)", "(calls with no price)", "(built in)"
_DUST = 1e-9  # US dollars that rounding leaves


@dataclass(frozen=True)
class BillLine:
    name: str
    priced_usd: float
    is_known: bool = True  # else some or all of its calls have no price
    figures: dict[str, float] = field(default_factory=dict)  # counts, and parts of its cost; they add up over lines
    labels: dict[str, str | None] = field(default_factory=dict)  # what else tells a reader which it is

    @property
    def usd(self) -> float | None:
        return self.priced_usd if self.is_known else None


def merged(name: str, lines: Sequence[BillLine]) -> BillLine:
    figures: dict[str, float] = {}
    for line in lines:
        for figure, value in line.figures.items():
            figures[figure] = figures.get(figure, 0) + value
    return BillLine(name, sum((line.priced_usd for line in lines), 0.0), all(line.is_known for line in lines), figures)


def lines_by_step(costs: Costs, names: Sequence[str], line_of_step: Ints) -> list[BillLine]:
    """Side work, such as a compaction, goes with its step."""
    return _lines_of_calls(costs, names, line_of_step, line_of_step[costs.workload.table.charges.step])


def lines_by_model(costs: Costs, unnamed: str) -> list[BillLine]:
    """Side work goes to the model that did it. A tier other than the standard one has a line of its own."""
    table = costs.workload.table
    of_tariffs = [(tariff.model or unnamed) + (f" ({tariff.tier})" if tariff.tier else "") for tariff in table.tariffs]
    names, line = np.unique(of_tariffs, return_inverse=True)
    return _lines_of_calls(costs, names.tolist(), line[table.usage.tariff], line[table.charges.tariff])


def _lines_of_calls(costs: Costs, names: Sequence[str], of_step: Ints, of_charge: Ints) -> list[BillLine]:
    starts = np.flatnonzero(starts_of_runs(of_step))  # steps in a row mostly share a line

    def sums(steps: np.ndarray, charges: np.ndarray | None = None) -> Floats:
        of_steps = np.bincount(of_step[starts], np.add.reduceat(steps, starts, dtype=float), len(names)).astype(float)
        return of_steps if charges is None else of_steps + np.bincount(of_charge, charges, len(names))

    own, side = costs.tokens, costs.charged
    figures = {
        "steps": sums(costs.counted),
        "unpriced_calls": sums(costs.unpriced_steps, costs.unpriced_charges),
        "uncached_input_tokens": sums(own.input, side.input),
        "cache_write_tokens": sums(own.cache_write_5m + own.cache_write_1h, side.cache_write_5m + side.cache_write_1h),
        "cache_read_tokens": sums(own.cache_read, side.cache_read),
        "output_tokens": sums(own.output + costs.unlisted_output, side.output),
    }
    usd = sums(costs.by_step - costs.side_work, np.sum(list(costs.charged_usd.values()), 0))
    in_use = sums(costs.counted, costs.counted[costs.workload.table.charges.step]) > 0
    return [
        BillLine(
            name=names[line],
            priced_usd=float(usd[line]),
            is_known=not figures["unpriced_calls"][line],
            figures={figure: round(values[line]) for figure, values in figures.items()},
        )
        for line in np.flatnonzero(in_use).tolist()
    ]


def lines_by_tool(costs: Costs) -> list[BillLine]:
    return lines_of_tools(tool_costs(costs, by_content(costs)))


def lines_of_tools(tools: Sequence[ToolCost]) -> list[BillLine]:
    return [
        BillLine(
            name=tool.name,
            priced_usd=tool.definition + tool.deferred + tool.results,
            is_known=tool.is_priced,
            figures={
                "calls": tool.calls,
                "loaded_usd": tool.definition,
                "deferred_usd": tool.deferred,
                "results_usd": tool.results,
            },
            labels={"server": tool.server or BUILT_IN},
        )
        for tool in tools
    ]


def lines_by_server(costs: Costs) -> list[BillLine]:
    return merged_by_server(lines_by_tool(costs))


def merged_by_server(lines_of_tools: Sequence[BillLine]) -> list[BillLine]:
    tools: dict[str, list[BillLine]] = {}
    for line in lines_of_tools:
        tools.setdefault(line.labels["server"] or BUILT_IN, []).append(line)
    lines = []
    for server, members in tools.items():
        whole = merged(server, members)
        lines.append(BillLine(server, whole.priced_usd, whole.is_known, {"tools": len(members)} | whole.figures))
    return lines


def lines_by_content(costs: Costs) -> list[BillLine]:
    return [BillLine(kind, usd) for kind, usd in by_content(costs).kinds.items() if usd > _DUST]


def lines_by_miss(costs: Costs) -> list[BillLine]:
    return [
        BillLine(cause, float(usd.sum()), figures={"steps": int(np.count_nonzero(usd))})
        for cause, usd in misses_by_cause(costs).items()
        if usd.any()
    ]


def remainder(costs: Costs, lines: Sequence[BillLine]) -> list[BillLine]:
    """What lines about parts of prompts leave of the bill."""
    rest = float(costs.by_step.sum()) - sum(line.priced_usd for line in lines)
    unpriced = round(costs.unpriced_calls.sum())
    found = [BillLine(REST, rest)] if rest > _DUST else []
    return found + ([BillLine(UNPRICED, 0.0, False, {"unpriced_calls": unpriced})] if unpriced else [])


@dataclass(frozen=True)
class Breakdown:
    by: str
    lines: list[BillLine]  # days in order; otherwise the dearest first
    others: list[BillLine]  # what those leave of the bill
    guesses_sizes: bool  # of some definitions, where its lines depend on those
    steps: int
    sessions: int
    zone: str
    first: str | None  # the times of the first and the last step, in ISO form
    last: str | None

    @property
    def total(self) -> BillLine:
        return merged("total", self.lines + self.others)
