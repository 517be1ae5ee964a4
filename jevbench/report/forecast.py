"""What each policy's forecast rests on, and what bounds it."""

from collections.abc import Sequence

from jevbench.cost.forecaster import Ratio
from jevbench.cost.options import CALLS_PER_MISS, CacheCheck, Option, Sensitivity
from jevbench.measure.policies import POLICIES, WHOLE
from jevbench.measure.scores.card import ScoreBasis
from jevbench.report import numbers
from jevbench.report.document import Document, Grid, Heading
from jevbench.report.wording import note_gaps, policy_name


def _ranged(ratio: Ratio) -> str:
    return f"{numbers.ratio(ratio.value)} ({ratio.range[0]:.2f}–{ratio.range[1]:.2f})"


def _row_of(options: Sequence[Option], policy: str | None) -> int | None:
    return next((place for place, option in enumerate(options) if option.policy == policy), None)


def add_deferral(document: Document, options: Sequence[Option], planned: str | None) -> None:
    """The policies that cut no tool. `planned` is the policy that the plan uses, if any."""
    options = [option for option in options if POLICIES[option.policy].defers]
    rows = [
        [
            policy_name(option.policy),
            _ranged(option.on_validation),
            _ranged(option.after_cache),
            numbers.amount(option.searches_per_run, 2),
            numbers.signed(option.calls_per_run),
        ]
        for option in options
    ]
    headers = [
        "policy",
        "alone, against today's bill (range)",
        "against the bill after the plan's caching",
        "searches a run",
        "extra calls a run",
    ]
    document.add(Grid("Tool search, on validation alone", headers, rows, plans_row=_row_of(options, planned)))


def add_forecast(
    document: Document, basis: ScoreBasis, rested: Sequence[tuple[Option, Sensitivity]], planned: str | None
) -> None:
    by_cache, assumptions, options = [], [], [option for option, _ in rested]
    for option, rests_on in rested:
        ratios = option.on_all_steps.value, *rests_on.by_cache.values()
        by_cache.append([policy_name(option.policy), *map(numbers.ratio, ratios)])
        if option.policy != WHOLE:
            assumptions.append([policy_name(option.policy), *_assumptions(rests_on)])
    headers = ["policy", "today's cache", *rested[0][1].by_cache]
    document.add(
        Heading(f"What the forecasts for {basis.answers.name} rest on"),
        Grid("Cost against today's bill, by cache", headers, by_cache, plans_row=_row_of(options, planned)),
    )
    note_gaps(document, basis)
    document.note(
        "Each policy stands alone here, without the plan's other changes. Each column keeps this log's prices and "
        "swaps the cache rules. A policy pays only where it is under P0 in the same column."
    )
    headers = [
        "policy",
        *(f"a miss costs {numbers.counted(calls, 'call')}" for calls in CALLS_PER_MISS),
        "break-even calls per miss",
        "break-even input price",
        "extra calls",
        "added ms a step",
    ]
    title = "Cost against today's bill, by what a missed tool costs"
    document.add(Grid(title, headers, assumptions, plans_row=_row_of(options[1:], planned)))
    document.note(
        "A log cannot show what a missed tool costs. The forecast assumes 1 more call with the whole catalog; 0 and 3 "
        "stand beside it. A text reply under a narrowed menu is repeated once. The break-even input price, per million "
        "tokens, is where the saving would just pay the router's fee."
    )


def _assumptions(rests_on: Sensitivity) -> list[str]:
    latency = numbers.amount(rests_on.added_latency_ms)
    return [
        *map(numbers.ratio, rests_on.by_miss.values()),
        numbers.amount(rests_on.break_even_calls_per_miss, 1),
        numbers.usd(rests_on.break_even_input_price),
        numbers.percent(rests_on.extra_calls),
        latency if rests_on.latency_has_calls else f"{latency} + calls",
    ]


def add_limits(
    document: Document, perfect: dict[str, float], others: dict[str, Ratio], check: CacheCheck | None
) -> None:
    rows = [
        [f"A perfect, free router: one menu per {unit.replace('execution', 'run')}", numbers.ratio(ratio)]
        for unit, ratio in perfect.items()
    ]
    document.add(Grid("Bounds", ["", "cost against today"], rows))
    rows = [[action.replace("_", " "), _ranged(ratio)] for action, ratio in others.items()]
    document.add(Grid("Other changes", ["change", "cost against the plan's changes before it (range)"], rows))
    if check:
        document.note(
            f"Check of the cache model on validation: it predicts {numbers.percent(check.predicted, 1)} of input read "
            f"from the cache, and the log records {numbers.percent(check.recorded, 1)}."
        )
