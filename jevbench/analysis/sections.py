"""The sections of `report`, in order: each is scored, and then worded."""

from collections.abc import Callable, Sequence

from jevbench.analysis.costing import Costing
from jevbench.cost.breakdown import Breakdown
from jevbench.cost.verdict import ROUTE
from jevbench.jsontext import Json
from jevbench.measure.scores.card import VALIDATION_HALF, Scorecard
from jevbench.measure.scores.detail import score_variant_detail
from jevbench.measure.scores.menus import score_menus, score_sensitivity
from jevbench.measure.scores.routers import compare_routers, score_calibration, summarise_policies
from jevbench.measure.scores.variants import compare_variants, score_cascade
from jevbench.report import choices, forecast, menus, money, routers, variants, verdict
from jevbench.report.advice import notes_for
from jevbench.report.bill import add_days, bill_chart
from jevbench.report.document import Chapter, Document, Heading, Text
from jevbench.report.room import WHOLE, Room, fitted
from jevbench.report.summary import Summary, add_summary
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import BOTH


def add_short_report(
    document: Document,
    card: Scorecard,
    costing: Costing,
    summary: Summary,
    limits: Callable[[Room], list[str]],
    *,
    with_routers: bool,
) -> None:
    """Unless `with_routers`, it trains none that the verdict did not. `limits` words those of the data."""
    comparison = compare_routers(card, costing.best_variants) if with_routers else None

    def write(draft: Document, room: Room) -> None:
        add_summary(draft, summary, room)
        money.add_where_it_goes(draft, summary.bill, costing.shares, summary.verdict.idle_servers, room)
        draft.add(Heading("Evidence"))
        verdict.add_routing_briefly(draft, summary.verdict, summary.bill, summary.outlook, room)
        if summary.outlook and costing.search_bears_on_plan:
            choices.add_search_briefly(draft, summary.outlook, room)
        notes = [*_basis(costing, asides=room.has_asides), *limits(room)]
        draft.note(" ".join([*notes, "For more, add --full or --output report.html."]))
        if comparison:
            routers.add_router_comparison(draft, comparison, full=False)

    document.add(*fitted(write).blocks)


def add_long_report(
    document: Document, card: Scorecard, costing: Costing, summary: Summary, days: Breakdown | None
) -> None:
    """The summary with nothing left out, and the evidence that bears on the plan."""
    bill, outlook, best = summary.bill, costing.whole_outlook, costing.best[0]
    add_summary(document, summary, WHOLE)
    money.add_where_it_goes(document, bill, costing.shares, summary.verdict.idle_servers, WHOLE)
    if days and bill.total_usd:
        document.add(bill_chart(days))
    document.add(Chapter("Evidence"))
    verdict.add_routing_briefly(document, summary.verdict, bill, outlook, WHOLE)
    document.add(Text(" ".join(_basis(costing, asides=True)), "note"), Text(verdict.TERMS, "note"))
    if outlook:
        choices.add_choices(document, outlook, best.name, bill.priced_usd)
        forecast.add_deferral(document, costing.score_options(card, best), costing.planned_policy(best))
    verdict.add_reasons(document, summary.verdict, bill)
    money.add_whole_bill(document, bill, costing.shares)
    if days:
        add_days(document, days, full=True)
    routers.add_router_comparison(document, compare_routers(card, costing.best_variants), full=True)
    add_menus_summary(document, card, costing, costing.best)


def _basis(costing: Costing, *, asides: bool) -> list[str]:
    for_subscribers = notes_for(costing.verdict.clients) if costing.bill.priced_usd else []
    return [*for_subscribers, *money.basis(costing.bill, costing.price_source, asides=asides)]


def add_menus_summary(document: Document, card: Scorecard, costing: Costing, shown: list[Answers]) -> None:
    """Scores each of these routers, and shows the first."""
    options = {answers: costing.score_options(card, answers) for answers in shown}
    ratios = {(answers, option.policy): option.on_all_steps.value for answers in shown for option in options[answers]}
    summaries = summarise_policies(card, shown, lambda answers, policy: ratios.get((answers, policy)))
    routers.add_policy_summary(document, summaries, costing.planned_policy(shown[0]), costing.min_coverage)


def summary_as_json(costing: Costing) -> Json:
    return {
        "verdict": verdict.as_json(costing.verdict, costing.bill),
        "bill": money.bill_as_json(costing.bill, costing.price_date),
    }


def add_details(
    document: Document,
    card: Scorecard,
    costing: Costing,
    outliers: Sequence[str],
    after_router: Callable[[list[Answers]], None],
) -> None:
    """Every table, for each decision server and for the router that matters most."""
    best = costing.best
    if costing.bill.total_usd is not None:
        for answers in (answers for answers in best if answers.model or answers is best[0]):
            options = costing.score_options(card, answers)
            rested = [(option, costing.score_sensitivity(card, answers, option)) for option in options]
            forecast.add_forecast(document, card.basis(answers, BOTH), rested, costing.planned_policy(answers))
        forecast.add_limits(document, *costing.score_limits(card))
    routers.add_calibration(document, score_calibration(card, best))
    # Where none pays, the cheapest is merely the one that narrows least, and its errors teach little.
    leader = best[0] if costing.verdict.decision == ROUTE else card.study.best_variant(best)
    for found in costing.by_router:
        answers = found[0]
        if answers.model or answers is leader:
            variants.add_variant_comparison(document, compare_variants(card, found, card.halves(), outliers))
            variants.add_cascade(document, score_cascade(card, found, answers, VALIDATION_HALF))
            variants.add_variant_detail(document, score_variant_detail(card, answers, VALIDATION_HALF, outliers))
            menus.add_menus(document, score_menus(card, answers, outliers, costing.min_coverage))
            if len(found) > 1:
                document.add(Heading(f"Menus by variant: {answers.name}"))
                menus.add_sensitivity(document, score_sensitivity(card, found))
            after_router(found)


def mark_sensitivity(rows: list[Json], summary: Json) -> None:
    """Says, in each row about a policy, whether it is other than the one tested."""
    tested = summary["verdict"]["tested"] or {}
    for row in rows:
        if row["policy"]:
            row["sensitivity"] = any(tested.get(name) not in (row[name], None) for name in tested) or not tested
