"""What each policy covers, how far it narrows, and what it misses."""

from collections.abc import Callable

from jevbench.measure.scores.card import VALIDATION_HALF, ScoreBasis
from jevbench.measure.scores.menus import (
    REFERENCE_POLICY,
    SENSITIVITY_POLICIES,
    Coverage,
    MenuScores,
    PolicyDetail,
    PolicyScores,
)
from jevbench.report import numbers
from jevbench.report.document import Document, Grid, Heading
from jevbench.report.wording import GAPS_HEADER, HALF_NAMES, gaps_cell, note_gaps, policy_name, variant_name
from jevbench.snapshot.table import BOTH


def add_menus(document: Document, scores: MenuScores) -> None:
    document.add(Heading(f"Menus in detail: {scores.answers.name}"))
    document.note(
        f"With the variant {variant_name(scores.answers)}. Restricted: the menu was smaller than the catalog. "
        "Coverage: the menu served some call of the step; full: every call. It is the ceiling of accuracy. "
        "Guaranteed, where every tool on the menu serves, is its floor. "
        f"P5–P7 are calibrated on tuning for {numbers.percent(scores.calibrated_for)} coverage."
    )
    for half, policies in scores.by_half.items():
        for title, cells_of in _TABLES.items():
            cells = [{"policy": policy_name(policy)} | cells_of(found) for policy, found in policies.items()]
            document.add(Grid.from_records(f"{title}, on {HALF_NAMES[half]}", cells))
            note_gaps(document, scores.bases[half])
    document.note(
        "Break-even price: the chat input price per million above which the router's fee pays off, with no cache."
    )
    if scores.without_outliers:
        _add_without_outliers(document, scores)
    for policy, detail in scores.details.items():
        _add_detail(document, policy, detail)
        note_gaps(document, scores.bases[VALIDATION_HALF])
    if scores.bars:
        _add_bars(document, scores)


def _coverage_cells(found: PolicyScores) -> dict[str, str]:
    return {
        "coverage": numbers.rate(found.coverage.some_call["equivalence"]),
        "strict": numbers.rate(found.coverage.some_call["strict"]),
        "full coverage": numbers.rate(found.coverage.every_call["equivalence"]),
        "restricted": numbers.rate(found.coverage.restricted),
    }


def _size_cells(found: PolicyScores) -> dict[str, str]:
    return {
        "covered among restricted": numbers.rate(found.covered_among_restricted["equivalence"]),
        "strict": numbers.rate(found.covered_among_restricted["strict"]),
        "tools": f"{numbers.amount(found.catalog_size, 1)} → {numbers.amount(found.coverage.menu_size, 1)}",
        "definition tokens": f"{numbers.amount(found.catalog_tokens)} → {numbers.amount(found.menu_tokens)}",
        "break-even price": numbers.usd(found.break_even_price),
    }


def _bound_cells(found: PolicyScores) -> dict[str, str]:
    disputed = f"{found.disputed:,} ({found.disputed_choice_right:,}, {found.disputed_choice_wrong:,})"
    return {
        "guaranteed": numbers.rate(found.guaranteed),
        "disputed (choice right, wrong)": disputed,
        "one-tool menus covering": numbers.rate(found.one_tool_menus_covering),
        "text steps left whole": numbers.rate(found.unrestricted_without_tool),
    }


_TABLES: dict[str, Callable[[PolicyScores], dict[str, str]]] = {
    "Coverage": _coverage_cells,
    "Menu size": _size_cells,
    "Floor and ceiling": _bound_cells,
}


def _add_without_outliers(document: Document, scores: MenuScores) -> None:
    cells = [
        {
            "policy": policy_name(policy),
            "strict": numbers.rate(found.some_call["strict"]),
            "coverage": numbers.rate(found.some_call["equivalence"]),
            "restricted": numbers.rate(found.restricted),
        }
        for policy, found in scores.without_outliers.items()
    ]
    document.add(Grid.from_records(f"Coverage on all steps, without {', '.join(scores.outliers)}", cells))
    note_gaps(document, scores.bases[BOTH])


def _add_detail(document: Document, policy: str, detail: PolicyDetail) -> None:
    agents = [[agent, *map(numbers.rate, rates)] for agent, rates in detail.by_agent.items()]
    misses = [[miss.called, ", ".join(miss.menu), numbers.amount(miss.steps)] for miss in detail.misses]
    document.add(
        Grid(f"{policy_name(policy)}: by agent, on validation", ["agent", "coverage", "restricted"], agents),
        Grid(f"{policy_name(policy)}: commonest misses", ["called", "menu", "steps"], misses, labels=2),
    )


def _add_bars(document: Document, scores: MenuScores) -> None:
    cells = [
        {
            "policy": policy_name(policy),
            "restricts half": _yes_or_no(bar.restricts_half),
            f"lower bound ≥ {numbers.percent(scores.min_coverage)}": _yes_or_no(bar.reaches_minimum),
            "by Wilson": _yes_or_no(bar.reaches_minimum_wilson),
            "more groups needed": numbers.amount(bar.more_groups),
            f"coverage minus {REFERENCE_POLICY}'s": numbers.difference(bar.versus_reference),
        }
        for policy, bar in scores.bars.items()
    ]
    document.add(Grid.from_records("Does it clear the bar, on validation?", cells))
    note_gaps(document, scores.bases[VALIDATION_HALF])


def _yes_or_no(passed: bool) -> str:
    return "yes" if passed else "no"


def add_sensitivity(document: Document, variants: list[tuple[ScoreBasis, dict[str, Coverage]]]) -> None:
    rows = []
    for basis, by_policy in variants:
        covered = [numbers.rate(coverage.some_call["equivalence"]) for coverage in by_policy.values()]
        restricted = numbers.rate(by_policy[REFERENCE_POLICY].restricted)
        rows.append([variant_name(basis.answers), *covered, restricted, gaps_cell(basis)])
    headers = ["variant", *map(policy_name, SENSITIVITY_POLICIES), f"{REFERENCE_POLICY} restricted", GAPS_HEADER]
    router = variants[0][0].answers.name
    document.add(Grid(f"Sensitivity: coverage of {router} by variant, on validation", headers, rows))
