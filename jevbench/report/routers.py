"""Routers side by side: accuracy, paired differences, calibration, and coverage against menu size."""

from jevbench.measure.scores.routers import CalibrationBin, PolicySummary, RouterComparison
from jevbench.report import numbers
from jevbench.report.document import Axis, Bar, Bars, Document, Grid, Heading, Point, Scatter, Text
from jevbench.report.wording import GAPS_HEADER, gaps_cell, note_gaps, policy_name, rate_bar
from jevbench.routers.answers import Answers
from jevbench.routers.builtin import BUILT_IN

_MENUS = (
    "A menu is the tools that the model is offered at one step, and a policy is a rule that makes one. Calls are "
    "served if their tools were on it. Menus are scored on the runs kept for testing; cost is over all runs, with "
    "today's cache."
)
_JEV = "a paid decision model"
_OUTCOMES = {1: "beats", -1: "loses to", 0: "cannot be told apart from"}


def add_router_comparison(document: Document, comparison: RouterComparison, full: bool) -> None:
    rival = comparison.rival
    best = "the best router" if rival.model else "the best free router"
    show = numbers.rate if full else numbers.short_rate
    rows, findings = [], []
    for scores in comparison.routers:
        answers, difference = scores.basis.answers, scores.versus_rival
        rows.append(
            [
                answers.name,
                show(scores.top1),
                show(scores.top3),
                numbers.difference(difference),
                gaps_cell(scores.basis),
            ]
        )
        if difference and answers.model and scores.basis.gaps.conclusive:
            findings.append(f"{answers.name} {_OUTCOMES[difference.sign]} {rival.name}, {best} on tuning.")
    headers = ["router", "first guess", "top three", f"first minus {rival.name}'s", GAPS_HEADER]
    names = dict.fromkeys(scores.basis.answers.router for scores in comparison.routers)
    meanings = "; ".join(f"{name}, {BUILT_IN.get(name, _JEV)}" for name in names)
    document.add(
        Heading("How well each router guesses"),
        Text(f"How often it named the next tool, on runs that it had not seen. Routers: {meanings}.", "note"),
        Grid("", headers, rows),
        Text(" ".join(findings)),
    )
    document.note(numbers.LEGEND if full else numbers.SHORT_LEGEND)


def add_policy_summary(
    document: Document, summaries: list[PolicySummary], planned: str | None, min_coverage: float
) -> None:
    """Of the first router. `planned` is the policy that the plan uses, if any."""
    basis = summaries[0].basis
    own = [summary for summary in summaries if summary.basis.answers is basis.answers]
    cells, points = [], []
    for summary in own:
        name, coverage = policy_name(summary.policy), summary.coverage
        served, size = coverage.every_call["equivalence"], numbers.amount(coverage.menu_size, 1)
        cells.append(
            {
                "policy": name,
                "every call served": numbers.short_rate(served),
                "narrowed": numbers.percent(coverage.restricted.value),
                "tools": size,
                "cost against today": numbers.ratio(summary.cost_ratio),
            }
        )
        if coverage.menu_size is not None and served.value is not None:
            text, is_plans = f"{numbers.short_rate(served)}, {size} tools", summary.policy == planned
            points.append(Point(name, coverage.menu_size, served.value, text, served.clustered, is_plans))
    plans_row = next((place for place, summary in enumerate(own) if summary.policy == planned), None)
    chart = Scatter(
        "Calls served against menu size",
        "Up and to the left is better. A policy is safe only if its whole whisker is above the dashed line, at "
        f"{numbers.percent(min_coverage)}.",
        points,
        x=Axis("tools on the menu"),
        y=Axis("steps with every call served", unit="%", factor=100),
        target=min_coverage,
    )
    document.add(
        Heading(f"Shorter menus from {basis.answers.name}"),
        Text(_MENUS, "note"),
        chart,
        Grid.from_records("", cells, plans_row=plans_row),
    )
    note_gaps(document, basis)


def add_calibration(document: Document, bins: list[CalibrationBin]) -> None:
    if not bins:
        return
    rows, bars = [], dict[Answers, list[Bar]]()
    for found in bins:
        answers, stated = found.basis.answers, numbers.percent(found.stated)
        edges = f"{numbers.span(found.edges)}%"
        rows.append([answers.name, edges, stated, numbers.rate(found.right), gaps_cell(found.basis)])
        bars.setdefault(answers, []).append(rate_bar(f"said {stated}", found.right, target=found.stated))
    reading = "How often it was right. A bar that stops short of its tick shows overconfidence."
    document.add(
        Heading("Whether a router's confidence can be trusted"),
        *(Bars(answers.name, reading, own, scale=1) for answers, own in bars.items()),
        Grid("", ["router", "probability given", "mean", "right", GAPS_HEADER], rows, labels=2),
    )
