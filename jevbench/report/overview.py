"""The `report` command's document: the verdict, then what it rests on."""

from dataclasses import dataclass

from jevbench.jsontext import Json
from jevbench.measure.economics import Economics
from jevbench.measure.verdict import DO_NOT_ROUTE, NOT_ENOUGH_DATA, ROUTE, Verdict
from jevbench.report import forecast, menus, numbers, routers, variants
from jevbench.report.document import Heading, Items, Text
from jevbench.report.first_round import first_round
from jevbench.report.sheet import Sheet
from jevbench.routers.answers import Answers

_HEADLINES = {
    ROUTE: "Route.",
    DO_NOT_ROUTE: "Do not route.",
    NOT_ENOUGH_DATA: "Not enough data to say whether to route.",
}


@dataclass(frozen=True)
class Overview:
    economics: Economics
    verdict: Verdict
    by_router: list[list[Answers]]  # each router's variants, the best on tuning first
    min_coverage: float

    @property
    def best(self) -> list[Answers]:
        """Each router's best variant, starting with the one chosen on tuning."""
        chosen = self.verdict.chosen
        return sorted((found[0] for found in self.by_router), key=lambda a: chosen is None or a is not chosen.answers)


def verdict_section(sheet: Sheet, overview: Overview) -> Json:
    verdict, total = overview.verdict, overview.economics.bill.total
    chosen = verdict.chosen
    tested = chosen and {"router": chosen.answers.router, "variant": chosen.answers.variant, "policy": chosen.policy}
    sheet.document.add(Text(_HEADLINES[verdict.decision], "lead"), Text(" ".join(verdict.reasons)))
    actions = [
        f"{action.text}. It saves about {numbers.percent(1 - action.ratio)} "
        f"({numbers.usd(total * (1 - action.ratio))} of {numbers.usd(total)})."
        for action in verdict.actions
    ]
    if actions:
        sheet.document.add(Text("What to do, by saving (the savings overlap):"), Items(actions, numbered=True))
    routed = tested if tested and verdict.decision == ROUTE else {}
    return {
        "decision": verdict.decision,
        "router": routed.get("router"),
        "policy": routed.get("policy"),
        "reasons": verdict.reasons + actions,
        "missing": list(dict.fromkeys(verdict.missing)),
        "more_groups": verdict.more_groups,
        "tested": tested,
        "actions": [
            {
                "action": action.kind,
                "text": action.text,
                "cost_ratio": action.ratio,
                "saving_usd": total * (1 - action.ratio),
            }
            for action in verdict.actions
        ],
    }


def summary(sheet: Sheet, overview: Overview, full: bool) -> None:
    routers.comparison(sheet, [found[0] for found in overview.by_router], full)
    shown = overview.best if full else overview.best[:1]
    routers.policy_summary(sheet, overview.economics, shown, overview.verdict.chosen, overview.min_coverage)


def details(sheet: Sheet, overview: Overview, outliers: list[str], segments: dict[str, list[str]]) -> None:
    """Every table, for each decision server and for the router that matters most."""
    economics, best = overview.economics, overview.best
    # Where none pays, the cheapest is merely the one that narrows least, and its errors teach little.
    leader = best[0] if overview.verdict.decision == ROUTE else sheet.study.best_variant(best)
    featured = [answers for answers in best if answers.model or answers is leader]
    if economics.workload.is_priced:
        for answers in (answers for answers in best if answers.model or answers is best[0]):
            forecast.forecast_section(sheet, economics, answers, overview.verdict.chosen)
        forecast.limits_section(sheet, economics)
    routers.calibration(sheet, best)
    for found in overview.by_router:
        answers = found[0]
        if any(answers is shown for shown in featured):
            variants.variant_table(sheet, found, sheet.halves(), outliers)
            variants.cascade(sheet, found, answers, menus.VALIDATION)
            variants.variant_detail(sheet, answers, menus.VALIDATION, outliers, None)
            menus.policy_tables(sheet, answers, outliers, overview.min_coverage)
            if len(found) > 1:
                sheet.document.add(Heading("Sensitivity"))
                menus.sensitivity(sheet, found)
            first = next((entry for entry in found if entry.variant == "original"), answers)
            first_round(sheet.about(round="first"), [first], segments)


def mark_sensitivity(rows: list[Json], verdict: Json) -> None:
    tested = verdict["tested"] or {}
    for row in rows:
        if row["policy"]:
            row["sensitivity"] = any(row[name] != tested.get(name) for name in ("router", "variant", "policy"))
