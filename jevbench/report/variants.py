"""The `analise` report: variants side by side, the cascade, and one variant in detail."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from jevbench.arrays import RESERVED, Bools, quantile
from jevbench.measure.equivalence import LAYERS, RULES, Serving
from jevbench.measure.intervals import Rate
from jevbench.measure.misses import CAUSES, miss_causes
from jevbench.model import NO_TOOL
from jevbench.report import numbers
from jevbench.report.document import Chart, Grid, Heading, Point, Text
from jevbench.report.first_round import confidence_curve, latency_and_cost
from jevbench.report.sheet import HALF_NAMES, Sheet
from jevbench.routers.answers import STATUSES, Answers
from jevbench.snapshot.table import BOTH
from jevbench.state.variants import VARIANTS

_CASCADE = ("kickoff", "escopo", "resultados", "texto", "progresso")
_PAIRS_SHOWN = 15
_MATRIX_TOOLS = 12
_AGENTS_CHARTED = 20


def variant_name(answers: Answers) -> str:
    return f"{answers.variant} ({VARIANTS[answers.variant].meaning})"


def point(position: float, found: Rate, label: str) -> Point:
    return Point(position, found.value or 0.0, label, *(found.clustered or (None, None)))


def accuracy(sheet: Sheet, answers: Answers, half: str) -> dict[tuple[str, str], Rate]:
    """The standard rates of one set of answers, by metric and rule."""
    study, previous = sheet.study, sheet.study.table.steps.previous
    sheet, among = sheet.about(answers, half=half), study.with_tool(half) & answers.ok
    rates: dict[tuple[str, str], Rate] = {}
    for rule, serving in study.serving.items():
        hits = {f"top{places}": (study.top(answers, places, rule), among) for places in (1, 2, 3)}
        hits["previous_tool"] = serving.by(previous), among & (previous >= 0)
        hits["union"] = serving.by(answers.choice, previous), among
        rates |= {(metric, rule): sheet.measure(metric, *masks, rule=rule) for metric, masks in hits.items()}
    return rates


def variant_table(sheet: Sheet, variants: list[Answers], halves: Sequence[str], outliers: list[str]) -> None:
    study, document = sheet.study, sheet.document
    document.add(Heading(f"Variants: {variants[0].name}"))
    document.note(
        "Strict: the very tool called. Equivalent: also " + "; ".join(f"{k}, {v}" for k, v in LAYERS.items()) + "."
    )
    for half in halves:
        rows = [_variant_row(sheet, answers, half, outliers) for answers in variants]
        headers = ["variant", "top-1 strict", "top-1 equivalent", "top-2 equivalent", "failed, unasked"]
        extra = ["tokens p50", "ms p50", "ms max"] if variants[0].model else []
        document.add(Grid(f"On {HALF_NAMES[half]}", headers + extra, rows))
    models = sorted({model for answers in variants for model in answers.answered_by})
    if len(models) > 1:
        document.warn(f"This table mixes several models: {', '.join(models)}.")
    best = study.best_variant(variants)
    if len(variants) > 1 and "tuning" in halves and sheet.gaps(best, "tuning").conclusive:
        document.data.setdefault("best_variant", best.variant)
        document.add(Text(f"Best on tuning: {variant_name(best)}. The other rows on validation are sensitivity only."))
        rows = []
        for answers in (answers for answers in variants if answers is not best):
            among = study.with_tool("tuning") & answers.ok & best.ok
            at = sheet.about(answers, half="tuning", rule="equivalence")
            found = at.difference("top1_difference", study.top1(answers), study.top1(best), among, best.variant)
            rows.append([answers.variant, numbers.difference(found), sheet.gap_cell(answers, "tuning")])
        document.add(Grid(f"Top-1 minus {best.variant}'s, on tuning", ["variant", "points", "failed, unasked"], rows))


def _variant_row(sheet: Sheet, answers: Answers, half: str, outliers: list[str]) -> list[str]:
    study, rates = sheet.study, accuracy(sheet, answers, half)
    at, steps = sheet.about(answers, half=half), study.table.half(half)
    answered, right = steps & answers.ok, study.top1(answers)
    at.measure("top1_without_tool", right, answered & ~study.table.has_tool, rule="equivalence")
    if outliers:
        among = answered & study.table.has_tool & sheet.without(outliers)
        at.measure("top1_without_outliers", right, among, rule="equivalence")
    shown = [rates["top1", "strict"], rates["top1", "equivalence"], rates["top2", "equivalence"]]
    row = [variant_name(answers), *map(numbers.rate, shown), sheet.gap_cell(answers, half)]
    if answers.tokens is not None and answers.latency_ms is not None:
        for code in np.unique(answers.status[steps]).tolist():
            at.count("requests", steps & (answers.status == code), status=STATUSES[code])
        figures = {
            "input_tokens_p50": quantile(np.nan_to_num(answers.tokens[answered]), 0.5),
            "latency_ms_p50": quantile(answers.latency_ms[answered], 0.5),
            "latency_ms_max": quantile(answers.latency_ms[answered], 1),
        }
        row += [numbers.amount(at.value(metric, value)) for metric, value in figures.items()]
    return row


def cascade(sheet: Sheet, variants: list[Answers], final: Answers, half: str) -> None:
    study, by_name = sheet.study, {answers.variant: answers for answers in variants}
    base, layers = by_name.get("original", final), tuple(LAYERS)
    rungs = [(base, layers[:count]) for count in range(len(layers) + 1)]
    rungs += [(by_name[name], layers) for name in _CASCADE if name in by_name and by_name[name] is not base]
    rows, points = [], list[Point]()
    for answers, used in rungs:
        serving, among = Serving(study.table, used), study.with_tool(half) & answers.ok
        at = sheet.about(answers, half=half, layers="+".join(used))
        top1 = at.measure("cascade_top1", serving.top1(answers.choice), among)
        top2 = at.rate("cascade_top2", serving.by(*answers.ranking.T[:2]), among)
        name = f"{answers.variant}, {'+'.join(used) or 'strict'}"
        rows.append([name, numbers.rate(top1), top2, sheet.gap_cell(answers, half)])
        points.append(point(len(points), top1, name))
    reading = "Each bar loosens the rule or enriches the state; overlapping whiskers mean the gain may be noise."
    sheet.document.add(
        Grid(f"Cascade, on {HALF_NAMES[half]}", ["rung", "top-1", "top-2", "failed, unasked"], rows),
        Chart("bars", "The cascade", reading, {"top-1": points}, "top-1"),
    )


def variant_detail(sheet: Sheet, answers: Answers, half: str, outliers: list[str], first_round: Bools | None) -> None:
    study, table, document = sheet.study, sheet.study.table, sheet.document
    rates, at = accuracy(sheet, answers, half), sheet.about(answers, half=half)
    answered, right = table.half(half) & answers.ok, study.top1(answers)
    among, equivalent = answered & table.has_tool, at.about(rule="equivalence")
    document.add(Heading(f"{answers.name}, {variant_name(answers)}, on {HALF_NAMES[half]}"))
    names = {"top1": "top-1", "top2": "top-2", "top3": "top-3", "previous_tool": "previous tool", "union": "either"}
    rows = [[name, *(numbers.rate(rates[metric, rule]) for rule in RULES)] for metric, name in names.items()]
    if outliers:
        found = equivalent.rate("top1_without_outliers", right, among & sheet.without(outliers))
        rows.append([f"top-1 without {', '.join(outliers)}", "", found])
    rows.append(
        ["top-1, steps without a tool", "", equivalent.rate("top1_without_tool", right, answered & ~table.has_tool)]
    )
    both = sheet.about(answers, half=BOTH)
    if first_round is not None:
        fresh = study.with_tool(BOTH) & answers.ok & ~first_round
        rows.append(
            ["top-1, steps not in the first round", "", both.rate("top1_fresh", right, fresh, rule="equivalence")]
        )
    document.add(Grid("Accuracy", ["", "strict", "equivalent"], rows))
    sheet.note_gaps(answers, half)
    for section in (_by_agent, _error_pairs, _causes):
        section(at, answers, answered)
        sheet.note_gaps(answers, half)
    confidence_curve(at, answers, answered, half, "equivalence", "equivalent tools count")
    latency_and_cost(both, answers, table.half(BOTH) & answers.ok)


def _by_agent(sheet: Sheet, answers: Answers, answered: Bools) -> None:
    study = sheet.study
    among = answered & study.table.has_tool
    columns = [("top1", 1, "strict"), ("top1", 1, "equivalence"), ("top2", 2, "equivalence")]
    hits = [(metric, study.top(answers, places, rule), rule) for metric, places, rule in columns]
    rates = {
        name: [sheet.measure(metric, hit, among & own, rule=rule, agent=name) for metric, hit, rule in hits]
        for name, own in sheet.agents(among)
    }
    busiest = sorted(rates, key=lambda name: -rates[name][1].n)[:_AGENTS_CHARTED]
    points = [point(place, rates[name][1], f"{name} ({rates[name][1].n})") for place, name in enumerate(busiest)]
    rows = [[name, *map(numbers.rate, found)] for name, found in rates.items()]
    reading = "How often the first choice served each agent; a long whisker means few independent runs."
    sheet.document.add(
        Chart("bars", "Agents", reading, {"top-1": points}, "top-1"),
        Grid("By agent", ["agent", "top-1 strict", "top-1 equivalent", "top-2 equivalent"], rows),
    )


def _error_pairs(sheet: Sheet, answers: Answers, answered: Bools) -> None:
    table = sheet.study.table
    names = {RESERVED: NO_TOOL} | dict(enumerate(table.tools))
    wrong = sheet.oldest_first(answered & ~sheet.study.top1(answers))
    choices = [names.get(choice, "?") for choice in answers.choice[wrong].tolist()]
    pairs = Counter(zip((table.label_names[step] or NO_TOOL for step in wrong), choices, strict=True)).most_common()
    for (label, choice), times in pairs[:200]:
        sheet.value("error_pair", times, label=label, choice=choice)
    rows = [[label, choice, str(times)] for (label, choice), times in pairs[:_PAIRS_SHOWN]]

    step, tool = (column[(answered & (answers.choice >= 0))[table.labels[0]]] for column in table.labels)
    common = [number for number, _ in Counter(tool.tolist()).most_common(_MATRIX_TOOLS)]
    cells = Counter(zip(tool.tolist(), answers.choice[step].tolist(), strict=True))
    matrix = {
        table.tools[called]: [
            Point(place, cells[called, chosen], table.tools[chosen]) for place, chosen in enumerate(common)
        ]
        for called in common
    }
    reading = (
        "Rows are the commonest tools called, columns the router's choice; counts off the diagonal are confusions."
    )
    sheet.document.add(
        Chart("matrix", "Confusion matrix", reading, matrix, "chosen", "called", percent=False),
        Grid("Commonest errors", ["called", "chosen", "steps"], rows, labels=2),
    )


def _causes(sheet: Sheet, answers: Answers, answered: Bools) -> None:
    causes = miss_causes(sheet.study, answers)
    missed = answered & np.logical_or.reduce(list(causes.values()))
    rows = [
        [cause.replace("_", " "), CAUSES[cause], sheet.rate("miss_cause", steps, missed, cause=cause)]
        for cause, steps in causes.items()
    ]
    sheet.document.add(Grid("Strict misses by cause", ["cause", "meaning", "share of misses"], rows, labels=2))
