"""What `jevbench compare` found, in words and as JSON."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date

from jevbench.jsontext import Json
from jevbench.measure.changes import Change
from jevbench.measure.comparison import Drift, Kept, Outcome, Side
from jevbench.report import numbers
from jevbench.report.document import Bar, Bars, Document, Grid, Heading, Items, Text, Tile, Tiles
from jevbench.report.snapshot import left_out as left_out_of_import
from jevbench.snapshot.format import Manifest


def _count(value: float) -> str:
    return numbers.amount(value, 2)


def _share(value: float) -> str:
    return numbers.percent(value, 1)


_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "steps": ("steps", _count),
    "time": ("seconds", lambda seconds: numbers.amount(seconds, 1 if seconds >= 1 else 3)),
    "cache_hits": ("cache hits", _share),
    "searches": ("tool searches", _count),
    "repeats": ("repeated steps", _count),
    "fallbacks": ("router fallbacks", _count),
    "success": ("success", _share),
    "finished": ("finished", _share),
}
_NOTABLE_FALL = 0.05
_READINGS = {1: "higher", -1: "lower", 0: "no change shown"}
_LEFT_OUT = {
    "no_arm": "in neither arm",
    "held_out": "held out from the router, on the later side",
    "in_both": "of the later log that the earlier one holds too",
    "across": "that went on across the change",
    "undated": "with no time",
}
_CACHE_ON_BOTH_SIDES = (
    "The forecast includes the file's changes to the cache. If you also made them by hand, both sides may have them, "
    "and then their saving cannot show here."
)
_STATUS = {
    "met": "The saving came true.",
    "beaten": "The saving is larger than forecast.",
    "missed": "The forecast was not met.",
    "unclear": "These runs cannot yet tell whether the saving came true.",
}


@dataclass(frozen=True)
class Prices:
    source: str
    day: date | None
    unknown: list[str]  # models


def _ratio_as_json(found: Change | None) -> Json | None:
    return asdict(found.ratio) if found and found.ratio else None


def _ratio(found: Change) -> str:
    if found.ratio is None:
        return numbers.DASH
    interval = found.ratio.interval
    return numbers.ratio(found.ratio.value) + (f" [{interval[0]:.2f}–{interval[1]:.2f}]" if interval else "")


def add_outcome(document: Document, outcome: Outcome, *, folders_match: bool) -> None:
    changes = {name: found for name, found in outcome.changes.items() if found}
    document.data |= {f"{name}_ratio": _ratio_as_json(found) for name, found in outcome.changes.items()}
    document.data |= {
        "paired": outcome.paired,
        "design": outcome.design,
        "experiment": outcome.design != "periods",
        "worse": outcome.worse,
        "per_run": {
            name: {"before": found.before, "after": found.after, "difference": found.difference, "sign": found.sign}
            for name, found in changes.items()
        },
        "before": asdict(outcome.before),
        "after": asdict(outcome.after),
    }
    sides, cost = ("holdout", "routed") if outcome.design == "holdout" else ("before", "after"), changes.get("cost")
    document.add(
        Text(_cost_sentence(cost), "lead"),
        Text(f"{_success_sentence(outcome)} {_design(outcome)}"),
        *([_tiles(cost, changes.get("success"), sides)] if cost else []),
    )
    if outcome.design == "periods":
        doubt = "This is not an experiment: the two sides may have done different work, which could explain any change."
        pairing = "Their folders have the same names: if those are tasks, --group-by folder pairs them."
        document.warn(f"{doubt} {pairing}" if folders_match else doubt)
    if (finished := changes.get("finished")) and finished.sign < 0:
        document.warn("Fewer runs finished after the change, and the cost per run does not show that.")
    shown = {name: found for name, found in changes.items() if found.before or found.after or name == "success"}
    document.add(Heading("What changed"), *_charts(shown, sides))
    rows = [[*_cells(name, found), _ratio(found), _reading(found)] for name, found in shown.items()]
    document.add(Grid("", ["per run", *sides, "ratio [95% interval]", ""], rows))


def _is_small(cost: Change) -> bool:
    """Cents would hide a change in it, so it is shown for a thousand runs."""
    return 0 < max(cost.before, cost.after) < numbers.SMALL_PRICE


def _money(cost: Change, usd: float) -> str:
    return numbers.usd(1000 * usd if _is_small(cost) else usd)


def _per(cost: Change) -> str:
    return " per 1,000 runs" if _is_small(cost) else ""


def _cells(name: str, found: Change) -> list[str]:
    if name == "cost":
        return [
            "cost of 1,000" if _is_small(found) else "cost",
            _money(found, found.before),
            _money(found, found.after),
        ]
    label, shown = _MEASURES[name]
    return [label, shown(found.before), shown(found.after)]


def _tone(found: Change, better: int = -1) -> str:
    return {better: "good", -better: "bad", 0: "plain"}[found.sign]


def _tiles(cost: Change, success: Change | None, sides: tuple[str, str]) -> Tiles:
    unit = _per(cost).strip() or "per run"
    tiles = [
        Tile(f"Cost, {side}", _money(cost, usd), unit)
        for side, usd in zip(sides, (cost.before, cost.after), strict=True)
    ]
    if cost.ratio:
        tiles.append(
            Tile("Change in cost", f"{cost.ratio.value - 1:+.0%}".replace("-", "−"), _reading(cost), _tone(cost))
        )
    if success:
        note = f"against {_share(success.before)}: {_reading(success)}"
        tiles.append(Tile(f"Success, {sides[1]}", _share(success.after), note, _tone(success, better=1)))
    return Tiles(tiles)


def _reading(found: Change) -> str:
    return _READINGS[found.sign] if found.difference else "too few runs"


def _charts(changes: Mapping[str, Change], sides: tuple[str, str]) -> list[Bars]:
    ratios = {name: changes[name] for name in ("cost", "steps", "time", "success") if name in changes}
    reading = "The tick, at ×1, is no change. A whisker is where the true ratio lies, with 95% confidence."
    charts = [Bars(f"{sides[1].capitalize()}, against {sides[0]}", reading, _ratio_bars(ratios))]
    if cost := changes.get("cost"):
        bars = [
            Bar(sides[0], cost.before, _money(cost, cost.before), tone="muted"),
            Bar(sides[1], cost.after, _money(cost, cost.after), tone=_tone(cost)),
        ]
        charts.insert(0, Bars(f"Cost{_per(cost) or ' of a run'}", "The mean over the runs of each side.", bars))
    return charts


def _ratio_bars(changes: Mapping[str, Change]) -> list[Bar]:
    bars = []
    for name, found in changes.items():
        if found.ratio:
            value, _, interval = _ratio(found).partition(" ")
            tone = _tone(found, better=1 if name == "success" else -1)
            bars.append(
                Bar(name, found.ratio.value, value, interval, whisker=found.ratio.interval, target=1, tone=tone)
            )
    return bars


def _cost_sentence(cost: Change | None) -> str:
    if cost is None:
        return "The cost of these runs is unknown."
    amounts = f"from {_money(cost, cost.before)} to {_money(cost, cost.after)}{_per(cost)}"
    if cost.ratio is None or cost.ratio.interval is None:
        doubt = "" if cost.difference else " The runs are too few to say whether that is chance."
        return f"The cost of a run went {amounts}.{doubt}"
    low, high = cost.ratio.interval
    if cost.sign:
        least, size, most = map(_percent, sorted(abs(ratio - 1) for ratio in (low, cost.ratio.value, high)))
        return f"The cost of a run {'rose' if cost.sign > 0 else 'fell'} by {size} ({least} to {most}), {amounts}."
    return (
        f"No change in the cost of a run is shown. It went {amounts}, and the true change may be anything from "
        f"{_percent(max(0, 1 - low))} less to {_percent(max(0, high - 1))} more."
    )


def _percent(share: float) -> str:
    return numbers.percent(share, 1 if 0 < share < 0.01 else 0)


def _success_sentence(outcome: Outcome) -> str:
    success = outcome.changes["success"]
    if success is None:
        return "Success is not recorded on both sides, so nothing here says that the work is as good."
    shares = f"from {_share(success.before)} to {_share(success.after)}"
    if success.sign:
        return f"Success {'rose' if success.sign > 0 else 'fell'}, {shares}."
    if success.difference is None:
        return f"Success went {shares}, in too few runs to judge."
    worst = min(success.before, -success.difference[0])
    doubt = f", though a fall of up to {100 * worst:.0f} points is possible" if worst >= 0.005 else ""
    return f"Success went {shares}. No change is shown{doubt}."


def _design(outcome: Outcome) -> str:
    before, after = outcome.before, outcome.after
    tasks = f", task by task over {numbers.counted(after.groups, 'task')}" if outcome.paired else ""
    if outcome.design == "holdout":
        return (
            f"This is an experiment: {numbers.counted(after.runs, 'routed run')} against {before.runs:,} that chance "
            f"held out{tasks}."
        )
    compared = f"It compares {numbers.counted(before.runs, 'run')} before with {after.runs:,} after{tasks}."
    return f"{compared} Whatever else changed between them is in the result too." if outcome.paired else compared


def add_promise(document: Document, outcome: Outcome, promise: Kept | None, drift: Drift | None) -> None:
    """`drift` is None where there is no router file."""
    document.data |= {"promise": None, "drift": drift and asdict(drift)}
    if drift is None:
        return
    document.add(Heading("The forecast, and what happened"))
    if promise is None:
        document.add(Text("The router file holds no forecast."))
    else:
        forecast = {name: value for name, value in vars(promise).items() if name != "cost"}
        document.data["promise"] = forecast | {"measured": _ratio_as_json(promise.cost), "status": promise.status}
        document.add(Text(_STATUS[promise.status] + _but_success(outcome), "lead"), _promise_grid(outcome, promise))
        document.add(_promise_chart(promise))
        if promise.status == "missed" and promise.changes_cache:
            document.add(Text(_CACHE_ON_BOTH_SIDES))
    if findings := _drift(drift, promise):
        document.add(Text("The agent has drifted from the logs that the router was made from:"), Items(findings))
    else:
        document.add(Text("No drift: no new tools, and no excess of searches or fallbacks."))


def _but_success(outcome: Outcome) -> str:
    """A run that gives up is cheap."""
    success = outcome.changes["success"]
    if success and success.sign < 0:
        return " But fewer runs succeed."
    if success and success.before - success.after >= _NOTABLE_FALL:
        return " But success is lower so far, and it takes more runs to tell whether that is chance."
    return ""


def _promise_chart(promise: Kept) -> Bars:
    span = "({:.2f}–{:.2f})".format(*promise.range)
    bars = [
        Bar(
            "forecast",
            promise.cost_ratio,
            numbers.ratio(promise.cost_ratio),
            span,
            whisker=promise.range,
            target=1,
            tone="muted",
        )
    ]
    bars += _ratio_bars({"measured": promise.cost} if promise.cost else {})
    return Bars("Cost with the plan, against cost without it", "The tick, at ×1, is no saving.", bars)


def _promise_grid(outcome: Outcome, promise: Kept) -> Grid:
    low, high = promise.range
    cost = f"{numbers.ratio(promise.cost_ratio)} ({low:.2f} to {high:.2f})"
    rows = [["cost of the plan's agents", cost, _ratio(promise.cost) if promise.cost else "unknown"]]
    if searches := outcome.changes["searches"]:
        rows.append(["tool searches a run", _count(promise.searches_per_run), _count(searches.after)])
    return Grid("", ["", "forecast (range)", "measured [95% interval]"], rows)


def _drift(drift: Drift, promise: Kept | None) -> list[str]:
    found = []
    if drift.new_tools:
        found.append(f"New tools: {', '.join(drift.new_tools)}. Export again from newer logs, so that it learns them.")
    if drift.searches_per_run and promise:
        found.append(
            f"More searches: {_count(drift.searches_per_run)} a run, against a forecast of "
            f"{_count(promise.searches_per_run)}. The runs need tools that the router does not foresee."
        )
    if drift.fallback_share:
        found.append(
            f"More fallbacks: the router failed at {_share(drift.fallback_share)} of steps, and the forecast has none. "
            f"The commonest reason: {drift.commonest_fallback}"
        )
    return found


def add_method(
    document: Document, outcome: Outcome, prices: Prices, left_out: Mapping[str, int], manifests: Sequence[Manifest]
) -> None:
    """How the runs were counted."""
    left_out = {reason: runs for reason, runs in left_out.items() if runs}
    notes = ["A run is a session, with its subagents, its side work and the router's fees."]
    notes += _cost_notes(outcome, prices) + _unfinished_notes(outcome)
    if unmatched := _on_each_side(outcome, lambda side: side.unmatched):
        notes.append(f"Left out, with no finished run of their task on the other side: {unmatched}.")
    notes += [f"Left out: {numbers.counted(runs, 'run')} {_LEFT_OUT[reason]}." for reason, runs in left_out.items()]
    if outcome.changes["time"]:
        is_stated = outcome.time_basis == "stated"
        notes.append(f"Time is {'as each run states it' if is_stated else 'from first step to last, with any pauses'}.")
    if outcome.has_one_group:
        notes.append("A side has only one task, so its runs are taken as independent, and say nothing of other tasks.")
    for manifest in manifests:
        notes += [f"{manifest.name}: {note}" for note in left_out_of_import(manifest.findings)]
        notes += [f"{manifest.name} is synthetic, and says nothing of a real agent."] if manifest.synthetic else []
    document.add(Heading("How the runs were counted"), Items(notes))
    document.data |= {
        "cost_basis": outcome.cost_basis,
        "price_day": prices.day and prices.day.isoformat(),
        "logged_cost_ratio": _ratio_as_json(outcome.cost_by_logs),
        "cost_ratio_with_unfinished": _ratio_as_json(outcome.cost_with_unfinished),
        "left_out": left_out,
        "notes": notes,
    }


def _on_each_side(outcome: Outcome, count: Callable[[Side], int]) -> str | None:
    before, after = count(outcome.before), count(outcome.after)
    names = ("held out", "routed") if outcome.design == "holdout" else ("before", "after")
    return f"{numbers.counted(before, 'run')} {names[0]}, and {after:,} {names[1]}" if before or after else None


def _cost_notes(outcome: Outcome, prices: Prices) -> list[str]:
    if outcome.cost_basis != "prices":
        names = ", ".join(name or "a model that the log does not name" for name in prices.unknown)
        basis = "Cost is the logs' own totals" if outcome.cost_basis else "Cost is unknown"
        return [f"{basis}, since no price is known for {names}. Give one with --price MODEL=IN/OUT[/READ/WRITE]."]
    day = f"of {prices.day}" if prices.day else "of today"
    notes = [f"Both sides' tokens are priced alike, at the list prices {day} from {prices.source}, unless given."]
    if outcome.cost_by_logs:
        notes[0] += f" The logs' own totals give {_ratio(outcome.cost_by_logs)}."
    if unpriced := _on_each_side(outcome, lambda side: side.unpriced):
        notes.append(f"Left out of the cost, with a call that has no price: {unpriced}.")
    if estimated := _on_each_side(outcome, lambda side: side.estimated):
        notes.append(f"The logs lack token counts, so cost is an estimate from the text, for {estimated}.")
    return notes


def _unfinished_notes(outcome: Outcome) -> list[str]:
    unfinished = _on_each_side(outcome, lambda side: side.unfinished)
    if not unfinished:
        return []
    text = (
        f"Unfinished runs are left out of the means: {unfinished}. They stop at a tool call and record no end, so "
        "their whole cost is unknown."
    )
    if outcome.cost_with_unfinished:
        text += f" Counted as far as they got, the cost would be {_ratio(outcome.cost_with_unfinished)}."
    return [f"{text} For success, they count as failures." if outcome.unfinished_fail else text]
