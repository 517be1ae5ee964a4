"""The `menu` report: what each policy covers, how far it narrows, and what it misses."""

from collections import Counter

import numpy as np

from jevbench.arrays import Bools
from jevbench.measure.equivalence import RULES
from jevbench.measure.intervals import Rate, more_groups_needed
from jevbench.measure.policies import FIXED_RULES
from jevbench.measure.verdict import MIN_NARROWED
from jevbench.report import numbers
from jevbench.report.document import Grid, Heading
from jevbench.report.sheet import HALF_NAMES, Sheet, policy_name
from jevbench.report.variants import variant_name
from jevbench.routers.answers import UNASKED, Answers
from jevbench.snapshot.table import BOTH

VALIDATION = "validacao"
_MISSES_SHOWN = 10


def asked(sheet: Sheet, answers: Answers, half: str) -> Bools:
    """A failed answer counts, as the whole catalog: that is what production does."""
    steps: Bools = sheet.study.table.half(half) & (answers.status != UNASKED)
    return steps


def coverage(sheet: Sheet, answers: Answers, policy: str, half: str) -> dict[str, Rate]:
    """The standard figures of one policy. Returns the rates under equivalence."""
    study, menus = sheet.study, sheet.study.menus(answers, policy)
    at, among = sheet.about(answers, half=half, policy=policy), asked(sheet, answers, half) & study.table.has_tool
    at.mean("menu_size", menus.size, among)
    rates = {"restricted": at.measure("restricted", menus.restricted, among)}
    for rule in RULES:
        suffix = "_strict" * (rule == "strict")
        rates["coverage" + suffix] = at.measure("coverage", menus.covered[rule], among, rule=rule)
        rates["full_coverage" + suffix] = at.measure("full_coverage", menus.fully_covered[rule], among, rule=rule)
    return rates


def policy_tables(sheet: Sheet, answers: Answers, outliers: list[str], min_coverage: float) -> None:
    study, document = sheet.study, sheet.document
    document.add(Heading(f"Menus: {answers.name}, {variant_name(answers)}"))
    document.note(
        "Coverage: the menu served some call of the step; full: every call. It is the ceiling of accuracy. "
        "Guaranteed, where every tool on the menu serves, is its floor. "
        f"P5–P7 are calibrated on tuning for {numbers.percent(study.coverage)} coverage."
    )
    for half in (*sheet.halves(), BOTH):
        rows = [_policy_row(sheet, answers, policy, half) for policy in study.policies(answers)]
        tables = {
            "Coverage": ["coverage", "strict", "full coverage", "restricted"],
            "Menu size": ["covered among restricted", "strict", "tools", "definition tokens", "break-even price"],
            "Floor and ceiling": [
                "guaranteed",
                "disputed (choice right, wrong)",
                "one-tool menus covering",
                "text steps left whole",
            ],
        }
        start = 1
        for title, headers in tables.items():
            cells = [row[:1] + row[start : start + len(headers)] for row in rows]
            document.add(Grid(f"{title}, on {HALF_NAMES[half]}", ["policy", *headers], cells))
            sheet.note_gaps(answers, half)
            start += len(headers)
    document.note(
        "Break-even price: the chat input price per million above which the router's fee pays off, with no cache."
    )
    if outliers:
        _without_outliers(sheet, answers, outliers)
    for policy in (policy for policy in ("P1", "P3", "P5") if policy in study.policies(answers)):
        _detail(sheet, answers, policy)
    _bar(sheet, answers, min_coverage)


def _policy_row(sheet: Sheet, answers: Answers, policy: str, half: str) -> list[str]:
    study, table, menus = sheet.study, sheet.study.table, sheet.study.menus(answers, policy)
    rates, at = coverage(sheet, answers, policy, half), sheet.about(answers, half=half, policy=policy)
    steps = asked(sheet, answers, half)
    among, covered, right = steps & table.has_tool, menus.covered["equivalence"], study.top1(answers)
    tokens = np.nan_to_num(table.catalogs.tokens)
    before, after = study.whole.tokens(tokens), menus.tokens(tokens)
    guaranteed = np.count_nonzero(menus.matrix & study.serving["equivalence"].matrix, axis=1) == menus.size
    disputed = among & covered & ~guaranteed
    break_even = None
    if answers.cost is not None and policy not in ("P0", "P7") and (saved := float((before - after)[among].sum())) > 0:
        fees = answers.cost[among & ~np.isnan(answers.cost)]
        break_even = 1e6 * float(fees.mean()) * int(among.sum()) / saved if len(fees) else None
    return [
        policy_name(policy),
        *(numbers.rate(rates[name]) for name in ("coverage", "coverage_strict", "full_coverage", "restricted")),
        *(
            at.rate("covered_among_restricted", menus.covered[rule], among & menus.restricted, rule=rule)
            for rule in ("equivalence", "strict")
        ),
        f"{at.mean('catalog_size', table.catalog_size, among)} → {at.mean('menu_size', menus.size, among)}",
        f"{at.mean('catalog_tokens', before, among, 0)} → {at.mean('menu_tokens', after, among, 0)}",
        numbers.usd(at.value("break_even_price", break_even)),
        at.rate("guaranteed", guaranteed, among, rule="equivalence"),
        f"{at.count('disputed', disputed)} ({at.count('disputed_choice_right', disputed & right)}, "
        f"{at.count('disputed_choice_wrong', disputed & ~right)})",
        at.rate("one_tool_menus_covering", covered, among & (menus.size == 1), rule="equivalence"),
        at.rate("unrestricted_without_tool", ~menus.restricted, steps & ~table.has_tool),
    ]


def _without_outliers(sheet: Sheet, answers: Answers, outliers: list[str]) -> None:
    study = sheet.study
    among = asked(sheet, answers, BOTH) & study.table.has_tool & sheet.without(outliers)
    rows = []
    for policy in study.policies(answers):
        at, menus = sheet.about(answers, half=BOTH, policy=policy), study.menus(answers, policy)
        rates = [at.rate("coverage_without_outliers", menus.covered[rule], among, rule=rule) for rule in RULES]
        rows.append([policy_name(policy), *rates, at.rate("restricted_without_outliers", menus.restricted, among)])
    headers = ["policy", "strict", "coverage", "restricted"]
    sheet.document.add(Grid(f"Coverage on all steps, without {', '.join(outliers)}", headers, rows))
    sheet.note_gaps(answers, BOTH)


def _detail(sheet: Sheet, answers: Answers, policy: str) -> None:
    table, menus = sheet.study.table, sheet.study.menus(answers, policy)
    at, covered = sheet.about(answers, half=VALIDATION, policy=policy), menus.covered["equivalence"]
    among = asked(sheet, answers, VALIDATION) & table.has_tool
    rows = [
        [
            name,
            at.rate("coverage", covered, among & own, rule="equivalence", agent=name),
            at.rate("restricted", menus.restricted, among & own, agent=name),
        ]
        for name, own in sheet.agents(among)
    ]
    sheet.document.add(
        Grid(f"{policy_name(policy)}: by agent, on validation", ["agent", "coverage", "restricted"], rows)
    )
    misses = Counter((table.label_names[step], menus.names(step)) for step in sheet.oldest_first(among & ~covered))
    rows = [
        [label, numbers.some(menu), numbers.amount(at.value("menu_miss", times, label=label, menu=menu))]
        for (label, menu), times in misses.most_common(_MISSES_SHOWN)
    ]
    sheet.document.add(Grid(f"{policy_name(policy)}: commonest misses", ["called", "menu", "steps"], rows, labels=2))
    sheet.note_gaps(answers, VALIDATION)


def _bar(sheet: Sheet, answers: Answers, min_coverage: float) -> None:
    """brabo's two tests of a policy, and how each differs from its P3."""
    study = sheet.study
    if not sheet.gaps(answers, VALIDATION).conclusive:
        return
    among, rows = asked(sheet, answers, VALIDATION) & study.table.has_tool, []
    for policy in study.policies(answers)[1:]:
        rates, at = coverage(sheet, answers, policy, VALIDATION), sheet.about(answers, half=VALIDATION, policy=policy)
        found = rates["coverage"]
        tests = {
            "restricts_half": (rates["restricted"].value or 0) >= MIN_NARROWED,
            "reaches_minimum": found.lower >= min_coverage,
            "reaches_minimum_wilson": bool(found.wilson and found.wilson[0] >= min_coverage),
        }
        more = at.value("more_groups", more_groups_needed(found, min_coverage))
        first, second = (study.menus(answers, name).covered["equivalence"] for name in (policy, "P3"))
        versus = None if policy == "P3" else at.difference("coverage_difference", first, second, among, "P3")
        cells = ["yes" if at.value(metric, passed) else "no" for metric, passed in tests.items()]
        rows.append([policy_name(policy), *cells, numbers.amount(more), numbers.difference(versus)])
    bound = f"lower bound ≥ {numbers.percent(min_coverage)}"
    headers = ["policy", "restricts half", bound, "by Wilson", "more groups needed", "coverage minus P3's"]
    sheet.document.add(Grid("Does it clear the bar, on validation?", headers, rows))
    sheet.note_gaps(answers, VALIDATION)


def sensitivity(sheet: Sheet, variants: list[Answers]) -> None:
    rows = []
    for answers in variants:
        rates = {policy: coverage(sheet, answers, policy, VALIDATION) for policy in FIXED_RULES[1:4]}
        cells = [*(found["coverage"] for found in rates.values()), rates["P3"]["restricted"]]
        rows.append([variant_name(answers), *map(numbers.rate, cells), sheet.gap_cell(answers, VALIDATION)])
    headers = ["variant", *map(policy_name, FIXED_RULES[1:4]), "P3 restricted", "failed, unasked"]
    sheet.document.add(Grid(f"Sensitivity: coverage of {variants[0].name} by variant, on validation", headers, rows))
