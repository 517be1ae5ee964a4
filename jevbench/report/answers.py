"""A router's confidence curve, and its latency and cost."""

from jevbench.measure.scores.answers import SLOW_MS, TARGET_ACCURACY, ConfidenceCurve, LatencyAndCost, Quantiles
from jevbench.report import numbers
from jevbench.report.document import Document, Grid, Text
from jevbench.report.wording import note_gaps


def add_confidence_curve(document: Document, curve: ConfidenceCurve, title: str) -> None:
    headers = ["confidence", "restricted", "not", "right among restricted", "wrong", "right, several tools"]
    rows = [
        [
            f"{point.threshold:g}",
            numbers.rate(point.restricted),
            numbers.amount(point.unrestricted),
            numbers.rate(point.right),
            numbers.amount(point.wrong),
            numbers.amount(point.right_with_several_tools),
        ]
        for point in curve.points
    ]
    document.add(Grid(f"Confidence curve: {title}", headers, rows))
    note_gaps(document, curve.basis)
    if curve.basis.gaps.conclusive:
        lowest = f"{_threshold(curve.lowest_safe)} (by Wilson: {_threshold(curve.lowest_safe_by_wilson)})"
        document.add(Text(f"Lowest threshold with a lower bound of {numbers.percent(TARGET_ACCURACY)}: {lowest}."))


def _threshold(value: float | None) -> str:
    return "none" if value is None else f"{value:g}"


def add_latency_and_cost(document: Document, found: LatencyAndCost) -> None:
    rows = [_quantile_row("latency, ms", found.latency_ms), _quantile_row("input tokens", found.input_tokens)]
    document.add(
        Grid("Latency and cost", ["", "p50", "p95", "max"], rows),
        Text(
            f"Over {SLOW_MS:,} ms or timed out: {numbers.rate(found.slow)}. "
            f"These answers cost {numbers.usd(found.usd)}, {numbers.usd_each(found.usd_per_priced_answer)}; "
            f"{found.without_cost:,} have no cost on record (over them too, {numbers.usd_each(found.usd_per_answer)}). "
            f"Answered by: {', '.join(found.answered_by) or numbers.DASH}."
        ),
    )


def _quantile_row(name: str, found: Quantiles) -> list[str]:
    return [name, numbers.amount(found.p50), numbers.amount(found.p95), numbers.amount(found.max)]
