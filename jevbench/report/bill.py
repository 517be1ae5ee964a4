"""The table of `jevbench bill`, in words and as records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath

from jevbench.cost.bill import BillTotal
from jevbench.cost.breakdown import BillLine, Breakdown, merged
from jevbench.jsontext import Json
from jevbench.report import numbers
from jevbench.report.document import Bar, Bars, Document, Grid, Heading, Text
from jevbench.report.money import CONTENT, MISSES, basis, share_bar, unpriced_names

UNKNOWN = "unknown"
_MOST_DAYS, _MOST_LINES = 31, 20
_HEADERS = {
    "tools": "tools",
    "calls": "calls",
    "steps": "steps",
    "uncached_input_tokens": "input",
    "cache_write_tokens": "cache write",
    "cache_read_tokens": "cache read",
    "output_tokens": "output",
    "loaded_usd": "loaded",
    "deferred_usd": "deferred",
    "results_usd": "results",
}
_WORDS = {"content": CONTENT, "miss": MISSES}
_OF_TOOLS = (
    "Loaded and deferred are what the definitions cost. Each token is charged for every step that sent it again."
)
_READINGS = {
    "server": _OF_TOOLS,
    "tool": _OF_TOOLS,
    "content": "Each token is charged for every step that sent it again.",
    "miss": "A miss is charged what its tokens cost above the price of a cache hit.",
}


def records(breakdown: Breakdown) -> list[Json]:
    """One for each line, all with the same keys."""
    lines = breakdown.lines + breakdown.others
    blank = dict.fromkeys([*(lines[0].labels if lines else ()), *breakdown.total.figures])
    return [{breakdown.by: line.name} | blank | line.labels | _amounts(line) for line in lines]


def csv_rows(breakdown: Breakdown) -> list[list[object]]:
    """A header, and no total, so that a column's sum is the bill. An empty cost would be summed as zero."""
    found = records(breakdown)
    header: list[object] = list(found[0]) if found else [breakdown.by, "usd", "priced_usd"]
    return [header, *(list((record | {"usd": _or_unknown(record["usd"])}).values()) for record in found)]


def _or_unknown(usd: float | None) -> float | str:
    return UNKNOWN if usd is None else usd


def _amounts(line: BillLine) -> Json:
    is_priceless = not line.is_known and not line.priced_usd
    figures = {name: None if is_priceless and name.endswith("_usd") else value for name, value in line.figures.items()}
    return figures | {"usd": line.usd, "priced_usd": line.priced_usd}


def add_bill_table(document: Document, breakdown: Breakdown, *, full: bool) -> None:
    total = breakdown.total
    document.data |= {
        "by": breakdown.by,
        "period": {"first": breakdown.first, "last": breakdown.last, "timezone": breakdown.zone},
        "total_usd": total.usd,
        "total": _amounts(total),
        "rows": records(breakdown),
    }
    document.add(Text(_headline(breakdown), "lead"))
    if not breakdown.steps:
        return
    lines = breakdown.lines if full else _shortened(breakdown)
    document.add(bill_chart(breakdown), _grid(breakdown, lines))
    if len(lines) < len(breakdown.lines):
        document.note("Every line is shown by --full, --csv and --json.")


def bill_chart(breakdown: Breakdown) -> Bars:
    total = breakdown.total.priced_usd
    if breakdown.by == "day":
        return _days_chart(breakdown)
    names = _short_ids(breakdown.lines) if breakdown.by == "session" else {}
    bars = [
        share_bar(names.get(line.name) or _name(breakdown, line), line.priced_usd, total)
        for line in _shortened(breakdown) + breakdown.others
        if line.priced_usd
    ]
    return Bars(f"By {breakdown.by}", "Each bar is a share of the whole bill.", bars, scale=total)


def _days_chart(days: Breakdown) -> Bars:
    """One bar for the sum of earlier days would dwarf the rest, so they are named in words."""
    lines, reading = days.lines[-_MOST_DAYS:], f"Days with calls, in the time zone {days.zone}."
    if earlier := days.lines[:-_MOST_DAYS]:
        reading += (
            f" {numbers.counted(len(earlier), 'earlier day')} cost {numbers.usd(merged('', earlier).priced_usd)}."
        )
    bars = [Bar(line.name, line.priced_usd, numbers.usd(line.priced_usd)) for line in lines]
    return Bars("By day", reading, bars if len(bars) > 1 and days.total.priced_usd else [], upright=True)


def add_days(document: Document, days: Breakdown, *, full: bool) -> None:
    document.add(Heading("By day"), Text(_headline(days)), _grid(days, days.lines if full else _shortened(days)))
    if not full:
        document.note(
            "`jevbench bill` gives this table alone, and splits it in other ways. --full gives a report a day."
        )


def _headline(breakdown: Breakdown) -> str:
    total, period = breakdown.total, ""
    if breakdown.first and breakdown.last:
        first, last = breakdown.first[:10], breakdown.last[:10]
        period = f", on {first}" if first == last else f", from {first} to {last}"
        period += f" (time zone {breakdown.zone})"
    cost = numbers.usd(total.priced_usd)
    if not total.is_known:
        cost = f"At least {cost}" if total.priced_usd else "An unknown cost"
    steps, sessions = numbers.counted(breakdown.steps, "step"), numbers.counted(breakdown.sessions, "session")
    return f"{cost} for {steps} in {sessions}{period}."


def _shortened(breakdown: Breakdown) -> list[BillLine]:
    """The latest days, or the dearest of anything else, and one line for the others."""
    lines = breakdown.lines
    if breakdown.by == "day":
        if len(lines) <= _MOST_DAYS + 1:
            return lines
        return [merged(f"({len(lines) - _MOST_DAYS:,} others)", lines[:-_MOST_DAYS]), *lines[-_MOST_DAYS:]]
    if len(lines) <= _MOST_LINES + 1:
        return lines
    return [*lines[:_MOST_LINES], merged(f"({len(lines) - _MOST_LINES:,} others)", lines[_MOST_LINES:])]


def _grid(breakdown: Breakdown, lines: Sequence[BillLine]) -> Grid:
    total, is_by_session = breakdown.total, breakdown.by == "session"
    figures = [name for name in _HEADERS if name in total.figures and (name == "steps" or not is_by_session)]
    labels = [name for name in ("project", "last_day") if any(line.labels.get(name) for line in lines)]
    names = _short_ids(breakdown.lines) if is_by_session else {}
    rows = []
    for line in (*lines, *breakdown.others, total):
        amounts = _amounts(line)
        rows.append(
            [
                names.get(line.name) or _name(breakdown, line),
                *(PureWindowsPath(line.labels.get(name) or "").name for name in labels),  # it takes either slash
                *(_figure(name, amounts[name]) if name in amounts else "" for name in figures),
                _cost(line),
                numbers.share(line.priced_usd / total.priced_usd) if line.priced_usd else "",
            ]
        )
    headers = [breakdown.by, *(name.replace("_", " ") for name in labels), *map(_HEADERS.__getitem__, figures)]
    return Grid("", [*headers, "US$", "share"], rows, labels=1 + len(labels))


def _name(breakdown: Breakdown, line: BillLine) -> str:
    return _WORDS.get(breakdown.by, {}).get(line.name, line.name)


def _short_ids(sessions: Sequence[BillLine]) -> dict[str, str]:
    """UUIDs are cut at the first dash that leaves them all distinct."""
    uuids = [line.name for line in sessions if len(line.name) == 36 and line.name.count("-") == 4]
    length = next(end for end in (8, 13, 18, 36) if len({name[:end] for name in uuids}) == len(uuids))
    return {name: name[:length] for name in uuids}


def _figure(name: str, value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if name.endswith("_usd"):
        return numbers.dollars(value)
    return numbers.abbreviated(value) if name.endswith("_tokens") else numbers.amount(value)


def _cost(line: BillLine) -> str:
    if line.is_known:
        return numbers.dollars(line.priced_usd)
    return f"{numbers.dollars(line.priced_usd)} + {UNKNOWN}" if line.priced_usd else UNKNOWN


def add_basis(
    document: Document, breakdown: Breakdown, total: BillTotal, price_source: str, left_out: Mapping[str, int]
) -> None:
    """What the figures rest on."""
    if not breakdown.steps:
        return
    if total.unpriced:
        names = ", ".join(unpriced_names(total))
        document.warn(f"No price is known for {names}. Give one with --price MODEL=IN/OUT[/READ/WRITE].")
    notes = [_READINGS[breakdown.by]] if breakdown.by in _READINGS else []
    if breakdown.guesses_sizes:
        notes.append("The log lacks some definitions, so their sizes are guesses; --catalog gives them.")
    notes += basis(replace(total, unpriced=[]), price_source)
    if left_out:
        notes.append(f"Left out: {'; '.join(f'{reason} ({times:,})' for reason, times in left_out.items())}.")
    document.data |= {"router_fees_usd": total.router_fees_usd, "notes": notes}
    if notes:
        document.note(" ".join(notes))
