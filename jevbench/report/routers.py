"""Routers side by side: accuracy, paired differences, calibration, and coverage against menu size."""

import numpy as np

from jevbench.measure.economics import Economics
from jevbench.measure.verdict import Candidate
from jevbench.report import numbers
from jevbench.report.document import Chart, Grid, Heading, Point, Text
from jevbench.report.forecast import cost_ratio
from jevbench.report.menus import VALIDATION, asked, coverage
from jevbench.report.sheet import Sheet, policy_name
from jevbench.report.variants import accuracy, point
from jevbench.routers.answers import Answers

_BINS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)


def comparison(sheet: Sheet, routers: list[Answers], full: bool) -> None:
    study, document = sheet.study, sheet.document
    free = [answers for answers in routers if not answers.model]
    rival = study.best_variant(free or routers)
    show = numbers.rate if full else numbers.short_rate
    rows, findings = [], []
    for answers in routers:
        accuracy(sheet, answers, "tuning")
        rates, found = accuracy(sheet, answers, VALIDATION), None
        if answers is not rival:
            at = sheet.about(answers, half=VALIDATION, rule="equivalence")
            among = study.with_tool(VALIDATION) & answers.ok & rival.ok
            found = at.difference("top1_difference", study.top1(answers), study.top1(rival), among, rival.name)
        if found and answers.model and sheet.gaps(answers, VALIDATION).conclusive:
            outcome = {1: "beats", -1: "loses to", 0: "cannot be told apart from"}[found.sign]
            findings.append(f"{answers.name} {outcome} {rival.name}, the best {'free ' * bool(free)}router on tuning.")
        cells = [show(rates[metric, "equivalence"]) for metric in ("top1", "top3")]
        rows.append([answers.name, *cells, numbers.difference(found), sheet.gap_cell(answers, VALIDATION)])
    headers = ["router", "first choice", "top three", f"first minus {rival.name}'s", "failed, unasked"]
    document.add(Heading("Routers, on validation steps with a tool"), Grid("", headers, rows))
    if findings:
        document.add(Text(" ".join(findings)))
    document.note(numbers.LEGEND if full else numbers.SHORT_LEGEND)


def policy_summary(
    sheet: Sheet, economics: Economics, routers: list[Answers], chosen: Candidate | None, min_coverage: float
) -> None:
    """The table shows the first router; the chart and the JSON rows have them all."""
    study = sheet.study
    series: dict[str, list[Point]] = {}
    for answers in routers:
        rows = []
        among = asked(sheet, answers, VALIDATION) & study.table.has_tool
        for policy in study.policies(answers):
            is_choice = chosen is not None and chosen.answers is answers and chosen.policy == policy
            rates = coverage(sheet, answers, policy, VALIDATION)
            size = float(study.menus(answers, policy).size[among].mean()) if among.any() else None
            cells = [numbers.short_rate(rates["full_coverage"]), numbers.percent(rates["restricted"].value)]
            ratio = numbers.ratio(cost_ratio(sheet, economics, answers, policy))
            rows.append([policy_name(policy) + " ←" * is_choice, *cells, numbers.amount(size, 1), ratio])
            if size is not None and (answers is routers[0] or policy not in ("P0", "P7")):
                series.setdefault(answers.name, []).append(point(size, rates["full_coverage"], policy))
        if answers is routers[0]:
            headers = ["policy", "every call served", "narrowed", "tools", "cost"]
            sheet.document.add(Heading(f"Menus from {answers.name}, on validation"), Grid("", headers, rows))
            sheet.note_gaps(answers, VALIDATION)
            marks = "← was chosen on tuning; the other rows" if chosen else "None was chosen on tuning; all rows"
            sheet.document.note(f"{marks} are sensitivity. Cost is against today's bill, with today's cache.")
    reading = "Up and to the left is better; a policy is safe only if its whole whisker is above the dashed target."
    axes = "tools on the menu", "every call served"
    sheet.document.add(Chart("scatter", "Coverage against menu size", reading, series, *axes, target=min_coverage))


def calibration(sheet: Sheet, routers: list[Answers]) -> None:
    """Does a choice given 80% turn out right 80% of the time? Measured on the choice's own probability."""
    study, rows = sheet.study, []
    series: dict[str, list[Point]] = {}
    for answers in (answers for answers in routers if answers.has_probabilities and study.table.tools):
        among = study.with_tool(VALIDATION) & answers.ok & (answers.choice >= 0)
        probabilities = answers.probabilities()
        total = probabilities.sum(1)
        among &= total > 0
        stated = probabilities[np.arange(len(among)), answers.choice.clip(0)] / np.where(among, total, 1)
        bins, right = np.digitize(stated, _BINS[1:-1]), study.top1(answers, "strict")
        for number in np.unique(bins[among]).tolist():
            inside, name = among & (bins == number), numbers.span(_BINS[number : number + 2]) + "%"  # type: ignore[arg-type]
            at = sheet.about(answers, half=VALIDATION, rule="strict", bin=name)
            mean, found = float(stated[inside].mean()), at.measure("calibration", right, inside)
            cells = [numbers.percent(at.value("stated_probability", mean)), numbers.rate(found)]
            rows.append([answers.name, name, *cells, sheet.gap_cell(answers, VALIDATION)])
            series.setdefault(answers.name, []).append(point(mean, found, ""))
    reading = "On the diagonal a router's probabilities mean what they say; below it, it is overconfident."
    sheet.document.add(
        Heading("Calibration"),
        Chart("lines", "Calibration", reading, series, "probability given to the choice", "choice was right"),
        Grid("", ["router", "probability", "mean", "right", "failed, unasked"], rows, labels=2),
    )
