"""Variants side by side, the cascade, and one variant in detail."""

from jevbench.measure.equivalence import LAYERS, RULES
from jevbench.measure.misses import CAUSES
from jevbench.measure.scores.detail import VariantDetail
from jevbench.measure.scores.variants import CascadeRung, VariantComparison, VariantScores
from jevbench.report import numbers
from jevbench.report.answers import add_confidence_curve, add_latency_and_cost
from jevbench.report.document import Bars, Confusion, Document, Grid, Heading, Text
from jevbench.report.wording import GAPS_HEADER, HALF_NAMES, gaps_cell, note_gaps, rate_bar, variant_name

_METRICS = {"top1": "top-1", "top2": "top-2", "top3": "top-3", "previous_tool": "previous tool", "union": "either"}
_ACCURACY_HEADERS = ("top-1 strict", "top-1 equivalent", "top-2 equivalent")
_PAIRS_SHOWN = 15
_AGENTS_CHARTED = 20


def add_variant_comparison(document: Document, comparison: VariantComparison) -> None:
    first, best = comparison.variants[0], comparison.best
    layers = "; ".join(f"{layer}, {meaning}" for layer, meaning in LAYERS.items())
    document.add(Heading(f"Variants: what {first.name} is shown"))
    document.note(
        "A variant is a recipe for what the router is shown of a step. Top-1 and top-2: its first guess, or one of its "
        f"first two, was right. Strict: it named the very tool called. Equivalent: also {layers}."
    )
    headers = ["variant", *_ACCURACY_HEADERS, GAPS_HEADER]
    if first.model:
        headers += ["tokens p50", "ms p50", "ms max"]
    for half, variants in comparison.by_half.items():
        document.add(Grid(f"On {HALF_NAMES[half]}", headers, list(map(_variant_row, variants))))
    models = sorted({model for answers in comparison.variants for model in answers.answered_by})
    if len(models) > 1:
        document.warn(f"This table mixes several models: {', '.join(models)}.")
    if best:
        document.data.setdefault("best_variant", best.variant)
        rows = [
            [basis.answers.variant, numbers.difference(difference), gaps_cell(basis)]
            for basis, difference in comparison.behind_best
        ]
        document.add(
            Text(f"Best on tuning: {variant_name(best)}. The other rows on validation are sensitivity only."),
            Grid(f"Top-1 minus {best.variant}'s, on tuning", ["variant", "points", GAPS_HEADER], rows),
        )


def _variant_row(scores: VariantScores) -> list[str]:
    row = [
        variant_name(scores.basis.answers),
        numbers.rate(scores.accuracy["top1", "strict"]),
        numbers.rate(scores.accuracy["top1", "equivalence"]),
        numbers.rate(scores.accuracy["top2", "equivalence"]),
        gaps_cell(scores.basis),
    ]
    if scores.basis.answers.model:
        row += map(numbers.amount, (scores.input_tokens_p50, scores.latency_ms_p50, scores.latency_ms_max))
    return row


def add_cascade(document: Document, rungs: list[CascadeRung]) -> None:
    rows, bars = [], []
    for rung in rungs:
        name = f"{rung.basis.answers.variant}, {'+'.join(rung.layers) or 'strict'}"
        rows.append([name, numbers.rate(rung.top1), numbers.rate(rung.top2), gaps_cell(rung.basis)])
        bars.append(rate_bar(name, rung.top1))
    reading = "Each bar loosens the rule or enriches the state; overlapping whiskers mean the gain may be noise."
    document.add(
        Grid(f"Cascade, on {HALF_NAMES[rungs[0].basis.half]}", ["rung", "top-1", "top-2", GAPS_HEADER], rows),
        Bars("First guess right, rung by rung", reading, bars, scale=1),
    )


def add_variant_detail(document: Document, detail: VariantDetail) -> None:
    answers = detail.basis.answers
    document.add(Heading(f"Where {answers.name} goes wrong"))
    document.note(f"With the variant {variant_name(answers)}, on {HALF_NAMES[detail.basis.half]}.")
    for add_section in (_add_accuracy, _add_agents, _add_errors, _add_causes):
        add_section(document, detail)
        note_gaps(document, detail.basis)
    if detail.confidence:
        add_confidence_curve(document, detail.confidence, "equivalent tools count")
    if detail.latency_and_cost:
        add_latency_and_cost(document, detail.latency_and_cost)


def _add_accuracy(document: Document, detail: VariantDetail) -> None:
    rows = []
    for metric, name in _METRICS.items():
        rows.append([name, *(numbers.rate(detail.accuracy[metric, rule]) for rule in RULES)])
    on_some_steps = {
        f"top-1 without {', '.join(detail.outliers)}": detail.top1_without_outliers,
        "top-1, steps without a tool": detail.top1_without_tool,
        "top-1, steps not in the first round": detail.top1_fresh,
    }
    rows += [[name, "", numbers.rate(rate)] for name, rate in on_some_steps.items() if rate]
    document.add(Grid("Accuracy", ["", "strict", "equivalent"], rows))


def _add_agents(document: Document, detail: VariantDetail) -> None:
    rows = [
        [agent, numbers.rate(found.top1_strict), numbers.rate(found.top1), numbers.rate(found.top2)]
        for agent, found in detail.by_agent.items()
    ]
    busiest = sorted(detail.by_agent.items(), key=lambda entry: -entry[1].top1.n)[:_AGENTS_CHARTED]
    bars = [rate_bar(agent, found.top1) for agent, found in busiest] if len(busiest) > 1 else []
    reading = "For the busiest agents. A long whisker means few independent runs."
    document.add(
        Bars("First guess right, by agent", reading, bars, scale=1),
        Grid("By agent", ["agent", *_ACCURACY_HEADERS], rows),
    )


def _add_errors(document: Document, detail: VariantDetail) -> None:
    counts, pairs = detail.confusion, detail.error_pairs[:_PAIRS_SHOWN]
    errors = sum(map(sum, counts.wrong))
    if not errors:
        return
    reading = (
        f"All {numbers.counted(errors, 'error')}, in red. A row is what the agent called, and a column what the router "
        "chose instead. Under ✓ it was right."
    )
    title = f"The commonest errors: {sum(pair.steps for pair in pairs):,} of {errors:,}"
    rows = [[pair.called, pair.chosen, numbers.amount(pair.steps)] for pair in pairs]
    document.add(
        Confusion("What was mistaken for what", reading, counts.names, counts.right, counts.wrong),
        Grid(title, ["called", "chosen", "steps"], rows, labels=2),
    )


def _add_causes(document: Document, detail: VariantDetail) -> None:
    rows = [[cause.replace("_", " "), CAUSES[cause], numbers.rate(share)] for cause, share in detail.causes.items()]
    document.add(Grid("Strict misses by cause", ["cause", "meaning", "share of misses"], rows, labels=2))
