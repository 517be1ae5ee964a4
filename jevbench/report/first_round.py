"""The `replay` report: strict agreement by agent, confidence curves, latency and cost."""

from collections.abc import Mapping

import numpy as np

from jevbench.arrays import RESERVED, Bools, Floats, quantile
from jevbench.family import matches
from jevbench.report import numbers
from jevbench.report.document import Grid, Heading, Text
from jevbench.report.sheet import Sheet
from jevbench.routers.answers import STATUSES, Answers
from jevbench.snapshot.table import BOTH

THRESHOLDS = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SLOW_MS = 2000
_TARGET = 0.9


def first_round(sheet: Sheet, routers: list[Answers], segments: Mapping[str, list[str]]) -> None:
    for answers in routers:
        _one_router(sheet, answers, segments)


def _one_router(sheet: Sheet, answers: Answers, segments: Mapping[str, list[str]]) -> None:
    sheet = sheet.about(answers, half=BOTH)
    table, document = sheet.study.table, sheet.document
    scored = table.half(BOTH)
    document.add(Heading(f"First round: {answers.name}, strict rule (the very tool that was called)"))
    if answers.model:
        codes = np.unique(answers.status[scored]).tolist()
        rows = [
            [STATUSES[n], sheet.count("requests", scored & (answers.status == n), status=STATUSES[n])] for n in codes
        ]
        document.add(Grid("Requests", ["status", "steps"], rows))

    parts = [(sheet.about(agent=name), name, own & scored) for name, own in sheet.agents(scored)]
    rows = [_agreement(part, name, among, answers) for part, name, among in [*parts, (sheet, "all", scored)]]
    first = ["agent", "options", "steps", "several tools", "agreement", "on clean steps"]
    document.add(Grid("Agreement", first, [row[:6] for row in rows]))
    sheet.note_gaps(answers, BOTH)
    rest = ["agent", "per call", "when a tool was chosen", "previous tool", "steps without a tool"]
    document.add(Grid("Agreement, in detail", rest, [row[:1] + row[6:] for row in rows]))
    sheet.note_gaps(answers, BOTH)

    for segment, patterns in {"all": ["*"], **segments}.items():
        members = np.array([matches(agent, patterns) for agent in table.agents])[table.steps.agent]
        confidence_curve(sheet.about(segment=segment), answers, members, BOTH, "strict", segment.replace("_", " "))
    latency_and_cost(sheet, answers, scored)


def _agreement(sheet: Sheet, name: str, steps: Bools, answers: Answers) -> list[str]:
    study, table = sheet.study, sheet.study.table
    answered, agrees = steps & answers.ok, study.top1(answers, "strict")
    among, previous, calls = answered & table.has_tool, table.steps.previous_in_conversation, table.calls
    strict = sheet.about(rule="strict")
    return [
        name,
        numbers.amount(sheet.value("options", int(table.catalog_size[steps].max(initial=0)) + 1)),
        sheet.count("steps_with_tool", among),
        sheet.count("heterogeneous", among & _heterogeneous(sheet)),
        strict.rate("top1", agrees, among),
        strict.rate("top1_clean", agrees, among & table.steps.clean),
        strict.rate(
            "per_call", calls.tool == answers.choice[calls.step], among[calls.step], table.steps.group[calls.step]
        ),
        strict.rate("top1_when_tool_chosen", agrees, among & (answers.choice != RESERVED)),
        strict.rate("previous_tool", study.serving["strict"].by(previous), among & (previous >= 0)),
        strict.rate("top1_without_tool", agrees, answered & ~table.has_tool),
    ]


def _heterogeneous(sheet: Sheet) -> Bools:
    table = sheet.study.table
    return np.bincount(table.labels[0], minlength=len(table)) > 1


def confidence_curve(sheet: Sheet, answers: Answers, members: Bools, half: str, rule: str, title: str) -> None:
    among = members & sheet.study.with_tool(half) & answers.ok
    if not among.any():
        return
    sheet = sheet.about(rule=rule)
    right, several = sheet.study.top1(answers, rule), _heterogeneous(sheet)
    confidence = np.nan_to_num(answers.confidence)
    rows, by_wilson, by_group = [], [], []
    for threshold in THRESHOLDS:
        at = sheet.about(threshold=threshold)
        restricted = among & (answers.choice != RESERVED) & (confidence >= threshold)
        share = at.measure("threshold_restricted", restricted, among)
        accuracy = at.measure("threshold_right", right, restricted)
        by_wilson += [threshold] * bool(accuracy.wilson and accuracy.wilson[0] >= _TARGET)
        by_group += [threshold] * (accuracy.lower >= _TARGET)
        wrong = at.count("threshold_wrong", restricted & ~right)
        cut = at.count("threshold_heterogeneous", restricted & right & several)
        rows.append(
            [f"{threshold:g}", numbers.rate(share), f"{share.n - share.hits:,}", numbers.rate(accuracy), wrong, cut]
        )
    headers = ["confidence", "restricted", "not", "right among restricted", "wrong", "right, several tools"]
    sheet.document.add(Grid(f"Confidence curve: {title}", headers, rows))
    sheet.note_gaps(answers, half)
    if sheet.gaps(answers, half).conclusive:
        wilson = sheet.value("suggested_threshold_wilson", min(by_wilson, default=None))
        grouped = sheet.value("suggested_threshold", min(by_group, default=None))
        lowest = ["none" if found is None else f"{found:g}" for found in (grouped, wilson)]
        sheet.document.add(Text(f"Lowest threshold with a lower bound of 90%: {lowest[0]} (by Wilson: {lowest[1]})."))


def spread(sheet: Sheet, metric: str, values: Floats) -> list[str]:
    shares = {"p50": 0.5, "p95": 0.95, "max": 1.0}
    return [numbers.amount(sheet.value(f"{metric}_{name}", quantile(values, share))) for name, share in shares.items()]


def latency_and_cost(sheet: Sheet, answers: Answers, among: Bools) -> None:
    if answers.latency_ms is None or answers.cost is None or answers.tokens is None:
        return
    status = np.array(STATUSES)[answers.status]
    among = among & (status != "unasked")
    replied = among & (status != "timeout") & (status != "erro_de_rede")
    rows = [
        ["latency, ms", *spread(sheet, "latency_ms", answers.latency_ms[replied])],
        ["input tokens", *spread(sheet, "input_tokens", np.nan_to_num(answers.tokens[among & answers.ok]))],
    ]
    slow = sheet.rate("slow", (answers.latency_ms > SLOW_MS) | (status == "timeout"), among)
    priced = among & ~np.isnan(answers.cost)
    total = sheet.value("cost_usd", float(answers.cost[priced].sum()))
    mean = sheet.value("cost_usd_per_priced_answer", float(answers.cost[priced].mean()) if priced.any() else None)
    overall = sheet.value("cost_usd_per_answer", (total or 0) / int(among.sum()) if among.any() else None)
    sheet.document.add(
        Grid("Latency and cost", ["", "p50", "p95", "max"], rows),
        Text(
            f"Over {SLOW_MS:,} ms or timed out: {slow}. These answers cost {numbers.usd(total)}, {numbers.usd(mean)} "
            f"each; {sheet.count('without_cost', among & ~priced)} have no cost on record "
            f"(over them too, {numbers.usd(overall)} each). "
            f"Answered by: {', '.join(answers.answered_by) or numbers.DASH}."
        ),
    )
