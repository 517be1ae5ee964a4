from typing import Annotated

from jevbench.cli.hints import same_data
from jevbench.cli.options import By, Output, Routing, Scope, Source, Targets, VariantName, option


def menu(
    source: Source,
    scope: Scope,
    routing: Routing,
    targets: Targets,
    output: Output,
    variant: VariantName = None,
    sensitivity: Annotated[bool, option("--sensibilidade", "--sensitivity", help="Compare every variant.")] = False,
    by: By = None,
) -> None:
    """Score the policies on the answers at hand. Free, offline.

    \b
    Examples:
      jevbench menu --sensibilidade
      jevbench menu new.json --dados-base old.json
    """
    from jevbench.cli.console import check_output, show, suggest
    from jevbench.cli.workbench import Routers, Workbench
    from jevbench.errors import UsageError
    from jevbench.report import menus, numbers
    from jevbench.report.sheet import Sheet
    from jevbench.state.variants import variant_named

    chosen = variant_named(variant) if variant else None
    check_output(output)
    bench = Workbench(source, scope, routing, targets)
    routers = (not sensitivity and bench.jev([chosen or variant_named("escopo")])) or bench.recorded_or_free(
        None, chosen
    )
    if chosen:
        routers = [found for found in routers if any(answers.variant == chosen.name for answers in found)]
        if not routers:
            raise UsageError(
                f"No answers are recorded for the variant {chosen.name}. Ask for it, or use --router local."
            )

    def write(sheet: Sheet, by_router: Routers) -> None:
        for found in by_router:
            named = [answers for answers in found if answers.variant == (chosen.name if chosen else "escopo")]
            menus.policy_tables(sheet, sheet.study.best_variant(named or found), bench.outliers, targets.min_coverage)
            if sensitivity:
                menus.sensitivity(sheet, found)

    document = bench.begin("menu")
    bench.describe(document)
    document.note(numbers.LEGEND)
    bench.fill(document, routers, by, write)
    show(document, output)
    suggest(f"jevbench report{same_data(source, scope)}")
