"""Where the money goes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from jevbench.cost.bill import Bill, BillTotal
from jevbench.cost.breakdown import BUILT_IN, BillLine, merged
from jevbench.jsontext import Json
from jevbench.report import numbers
from jevbench.report.document import Bar, Bars, Block, Document, Grid, Heading, Items, Text
from jevbench.report.room import WHOLE, Room

LINES = {
    "input": "uncached input",
    "cache_read": "cache reads",
    "cache_write_5m": "cache writes, 5 minutes",
    "cache_write_1h": "cache writes, 1 hour",
    "output": "output",
    "output_in_totals_only": "output seen only in run totals",
}
CONTENT = {
    "definitions": "loaded tool definitions",
    "deferred_definitions": "deferred tool definitions",
    "system": "system prompt and instructions",
    "user": "the user's text",
    "model": "the model's own text",
    "tool_results": "tool results",
    "summaries": "summaries and context added after compactions",
    "side_work": "compactions and other side calls",
    "unrecorded_prefix": "prompt text that the log lacks",
    "unattributed": "not attributed",
}
MISSES = {
    "not_cached": "caching was off",
    "cold_start": "cold start of a run",
    "compacted": "compacted",
    "model_switched": "model switched",
    "expired": "expired while idle",
    "tools_changed": "tools changed",
    "system_changed": "system prompt changed",
    "history_changed": "earlier messages changed",
    "settings_changed": "the request's settings changed",
    "unexplained": "unexplained",
}
_CHARTED = 6
_IDLE, _IDLE_CHARS = "MCP servers never used", 240
_WORTH_A_WORD = 0.02  # of the bill
_LARGE_PART = 0.25  # of the bill
_HALF_A_CENT = 0.005


@dataclass(frozen=True)
class Shares:
    """The bill split four ways, each with the dearest first."""

    content: list[BillLine]
    servers: list[BillLine]
    tools: list[BillLine]
    misses: list[BillLine]


def unpriced_names(bill: BillTotal) -> list[str]:
    names = (
        (tariff.model or "a model that the log does not name") + (f" ({tariff.tier})" if tariff.tier else "")
        for tariff in bill.unpriced
    )
    return list(dict.fromkeys(names))


def bill_as_json(bill: Bill, price_date: str) -> Json:
    is_priced, any_priced = bill.total_usd is not None, bill.total_usd is not None or bill.priced_usd > 0
    return {
        "total_usd": bill.total_usd,
        "unpriced_tokens": bill.unpriced_tokens,
        "lines": {
            name: {"tokens": line.tokens, "usd": line.usd if any_priced else None} for name, line in bill.lines.items()
        },
        "by_content": bill.by_content if is_priced else None,
        "cache_misses": bill.cache_misses if is_priced else None,
        "tools": [asdict(tool) for tool in bill.tools] if is_priced else None,
        "definition_share": bill.definition_share if is_priced else None,
        "estimated_steps_share": bill.estimated_steps_share,
        "estimated_outputs": bill.estimated_outputs,
        "unpriced_models": list(dict.fromkeys(tariff.model for tariff in bill.unpriced)),
        "price_date": price_date,
        "reconciliation": bill.reconciliation and asdict(bill.reconciliation),
        "router_fees_usd": bill.router_fees_usd,
        "servers": [asdict(server) for server in bill.servers],
    }


def add_where_it_goes(document: Document, bill: Bill, shares: Shares, idle_servers: list[str], room: Room) -> None:
    total = bill.priced_usd
    if not bill.total_usd:
        return
    content, misses = _worded(shares.content, CONTENT), _worded(shares.misses, MISSES)
    servers = [line for line in shares.servers if line.name != BUILT_IN]
    missed = f"Cache misses cost {numbers.usd(merged('', misses).priced_usd)} more than hits would have"
    causes = (
        Items([f"{missed}: {misses[0].name}."])
        if len(misses) == 1
        else _ranking(missed, _top(misses, max(2, room.rows)))
    )
    resent = "Text is paid for again at every call that sends it."
    document.add(
        Heading("Where the money goes"),
        _split_chart("By content", resent, content, total, _content(content, total, room)),
        _split_chart("Cache misses, by cause", f"{missed}.", misses, total, causes),
        _dearest_chart("Costliest MCP servers", servers, bill, room),
        _dearest_chart("Costliest tools", shares.tools, bill, room),
    )
    idle = [f"{line.name} ({numbers.usd(line.priced_usd)})" for line in servers if line.name in idle_servers]
    if room.repeats:
        document.add((room if room is WHOLE else replace(room, longest_list=_IDLE_CHARS)).names(_IDLE, idle))


def _split_chart(title: str, reading: str, lines: Sequence[BillLine], total: float, in_text: Block) -> Bars:
    bars = [share_bar(line.name, line.priced_usd, total, is_rest=line not in lines) for line in _top(lines, _CHARTED)]
    return Bars(title, f"{reading} Shares are of the whole bill.", bars, scale=total, in_text=[in_text])


def _dearest_chart(title: str, lines: Sequence[BillLine], bill: Bill, room: Room) -> Bars:
    reading = "Their definitions and results."
    if not bill.sizes_known:
        reading += " Some definitions' sizes are guesses."
    if len(lines) > _CHARTED:
        reading += f" All {len(lines):,} are in the evidence."
    bars = [share_bar(line.name, line.priced_usd, bill.priced_usd) for line in lines[:_CHARTED]]
    return Bars(title, reading, bars, in_text=[_ranking(title, lines[: max(room.rows - 1, min(room.rows, 2))])])


def share_bar(label: str, usd: float, total: float, *, is_rest: bool = False) -> Bar:
    return Bar(label, usd, numbers.usd(usd), numbers.share(usd / total), tone="muted" if is_rest else "plain")


def _worded(lines: Sequence[BillLine], words: dict[str, str]) -> list[BillLine]:
    return [BillLine(words[line.name], line.priced_usd) for line in lines]


def _top(lines: Sequence[BillLine], most: int) -> list[BillLine]:
    """They add up to the same."""
    if len(lines) <= most:
        return list(lines)
    return [*lines[: most - 1], merged(f"{len(lines) - most + 1:,} others", lines[most - 1 :])]


def _ranking(opening: str, lines: Sequence[BillLine]) -> Items:
    worth_a_cent = [line for line in lines if line.priced_usd >= _HALF_A_CENT] or lines
    amounts = ", ".join(f"{line.name} {numbers.usd(line.priced_usd)}" for line in worth_a_cent)
    return Items([f"{opening}: {amounts}."])


def _content(lines: Sequence[BillLine], total: float, room: Room) -> Block:
    shown = _top(lines, max(3, room.rows + 1))
    return _grid("", "content", shown, total) if room.has_asides else _ranking("By content", shown)


def _grid(title: str, header: str, lines: Sequence[BillLine], total: float) -> Grid:
    return Grid(
        title, [header, "cost", "of the bill"], [[line.name, *_amount(line.priced_usd, total)] for line in lines]
    )


def _amount(usd: float, total: float) -> list[str]:
    return [numbers.usd(usd), numbers.share(usd / total)]


def add_whole_bill(document: Document, bill: Bill, shares: Shares) -> None:
    """Every line of what the summary ranks."""
    document.add(Heading("The bill in full"))
    total = bill.priced_usd
    lines = {LINES[name]: bill.lines[name] for name in LINES if bill.lines[name].tokens >= 0.5}
    if not total:
        document.add(Grid("", ["", "tokens"], [[name, numbers.amount(line.tokens)] for name, line in lines.items()]))
    else:
        rows = [[name, numbers.amount(line.tokens), *_amount(line.usd, total)] for name, line in lines.items()]
        rows.append(["total of those with a price" if bill.unpriced_tokens else "total", "", numbers.usd(total), ""])
        if bill.unpriced_tokens:
            rows.append(["models with no price", numbers.amount(bill.unpriced_tokens), "unknown", ""])
        document.add(Grid("By kind of token", ["", "tokens", "cost", "of the bill"], rows))
    if bill.total_usd:
        document.add(
            _grid("By content", "content", _worded(shares.content, CONTENT), total),
            Text(_definitions(bill)),
            _grid("Cache misses, above the price of a hit", "cause", _worded(shares.misses, MISSES), total),
        )
    if bill.servers or shares.tools:
        document.add(Heading("Every server and tool"))
    if bill.total_usd:
        document.add(_tools_grid("By server", shares.servers, total), _tools_grid("By tool", shares.tools, total))
    for server in bill.servers:
        label = f"Never called, of the {server.offered} " + (f"from {server.name}" if server.name else "built in")
        document.add(WHOLE.names(label, server.never_called))


def _tools_grid(title: str, lines: Sequence[BillLine], total: float) -> Grid:
    rows = [
        [
            line.name,
            numbers.amount(line.figures["calls"]),
            *(numbers.usd(line.figures[part]) for part in ("loaded_usd", "deferred_usd", "results_usd")),
            *(_amount(line.priced_usd, total) if line.is_known else ("unknown", "")),
        ]
        for line in lines
    ]
    return Grid(title, ["", "calls", "definitions, loaded", "deferred", "results", "in all", "of the bill"], rows)


def _definitions(bill: Bill) -> str:
    low, middle, high = (numbers.percent(bill.definition_share[size], 1) for size in ("low", "middle", "high"))
    share, doubt = (middle, "") if bill.sizes_known else (f"{low} to {high}", " Some have no known size.")
    return f"Tool definitions are {share} of the bill: the most that any narrowing could save.{doubt}"


def basis(bill: BillTotal, price_source: str, *, asides: bool = True) -> list[str]:
    """What the figures rest on, a sentence each. Without `asides`, only what could move them much."""
    found = []
    if bill.priced_usd:
        found.append(
            f"List prices of each call's day, from {price_source}, unless given." if asides else "List prices."
        )
    if bill.repriced and asides:
        found.append("Repriced for another model, with the same token counts where the log has them.")
    if bill.estimated_steps_share and (asides or bill.estimated_steps_share < 1):  # else the headline says it
        found.append(f"Tokens are estimated from the text for {numbers.share(bill.estimated_steps_share)} of steps.")
    if bill.estimated_outputs:
        steps = numbers.counted(bill.estimated_outputs, "step")
        found.append(f"Output tokens are estimated from the text for {steps} whose count is a placeholder.")
    if bill.estimated_hits:
        found.append("Cache hits that the log does not record are estimated.")
    if bill.priced_usd and isinstance(bill, Bill) and not bill.is_timed:
        found.append("The log has no times, so a cache is taken never to expire within a run.")
    if (
        asides
        and isinstance(bill, Bill)
        and bill.by_content.get("unrecorded_prefix", 0) > _LARGE_PART * bill.priced_usd
    ):
        found.append(f"The {CONTENT['unrecorded_prefix']} is usually the system prompt and tool definitions.")
    if bill.unpriced and bill.priced_usd:
        found.append(f"Price unknown, cost left out: {', '.join(unpriced_names(bill))}.")
    if bill.router_fees_usd:
        found.append(f"The log also records {numbers.usd(bill.router_fees_usd)} of router fees.")
    return found + _reconciliation(bill, asides)


def _reconciliation(bill: BillTotal, asides: bool) -> list[str]:
    found = bill.reconciliation
    if found is None:
        return []
    ours = found.by_steps + found.output_in_totals_only
    gap = ours - found.logged
    if not asides and abs(gap) < _WORTH_A_WORD * bill.priced_usd:
        return []
    text = f"The log's own total is {numbers.usd(found.logged)}, against {numbers.usd(ours)} here"
    if ours < 0.995 * bill.priced_usd:
        text = (
            f"Only some runs state a cost of their own. They make up {numbers.usd(ours)} of this "
            f"{numbers.usd(bill.priced_usd)}, and state {numbers.usd(found.logged)}"
        )
    if abs(gap) < 0.005 * found.logged:
        return [f"{text}: no gap."]
    text += f": a gap of {numbers.usd(abs(gap))}."
    if gap > 0 and found.hourly_premium > gap / 2:
        text += f" Pricing 1-hour cache writes as 5-minute ones would take {numbers.usd(found.hourly_premium)} off."
    if found.input_tokens_in_totals_only >= 1:
        text += f" The totals also hold {numbers.amount(found.input_tokens_in_totals_only)} input tokens of no step."
    return [text]
