from pathlib import Path
from typing import Annotated

from jevbench.cli.hints import TO_ASK, same_data
from jevbench.cli.options import (
    Asking,
    By,
    Ceiling,
    FirstRoundFile,
    Half,
    Output,
    Routing,
    Scope,
    Source,
    half_named,
    option,
)
from jevbench.errors import UsageError


def analise(
    source: Source,
    scope: Scope,
    routing: Routing,
    asking: Asking,
    output: Output,
    variant: Annotated[
        str | None,
        option("--variante", "--variant", help="The state's recipe, a list, or todas (all).", metavar="NAME"),
    ] = None,
    half: Half = "tuning",
    ceiling: Ceiling = 1.0,
    final: Annotated[
        str | None, option("--final", help="The variant in detail. [default: escopo]", metavar="NAME")
    ] = None,
    dump: Annotated[
        Path | None, option("--dump-erros", "--dump-errors", help="Write the misses, with log text.", metavar="FILE")
    ] = None,
    answer_file: FirstRoundFile = None,
    by: By = None,
) -> None:
    """Ask with one state variant on one half (also: analyze).

    \b
    Examples:
      jevbench analise --variante escopo --metade validacao
      jevbench analise logs/ --router jev --variante todas --metade ambas
      jevbench analise logs/ --relatorio
    """
    from jevbench.cli.console import check_output, conclude, notice, show, suggest
    from jevbench.cli.misses import dump_errors, first_round_steps
    from jevbench.cli.paying import Asker
    from jevbench.cli.workbench import Routers, Workbench
    from jevbench.report import numbers, routers, variants
    from jevbench.report.document import Text
    from jevbench.report.sheet import Sheet
    from jevbench.routers.answers import Answers
    from jevbench.state.variants import VARIANTS, variant_named, variants_named
    from jevbench.storage import refuse_inside_git

    half, named = half_named(half), variants_named(variant) if variant else []
    detailed = variant_named(final) if final else named[0] if len(named) == 1 else VARIANTS["escopo"]
    if not (named or asking.only_report or asking.audit):
        raise UsageError(f"Give --variante, or --relatorio to only report. The variants are: {', '.join(VARIANTS)}.")
    check_output(output)
    if dump:
        refuse_inside_git(dump)
    bench = Workbench(source, scope, routing)
    document, stop = bench.begin("analise"), None
    asker = Asker(bench, asking, "analise", ceiling)
    if asking.estimate or asking.audit:
        asker.estimate(document, named or [detailed], half) if asking.estimate else asker.audit(document)
        show(document, output)
        return suggest(TO_ASK)
    if asking.only_report:
        found = bench.recorded_or_free(None, detailed)
    elif bench.asks_jev(asking.key_file):
        stop = asker.ask(document, named, half)
        found = [answers for answers in bench.jev(named) if asker.owns(answers[0])]
    elif not (found := bench.jev(named) if dump else []):
        found = [[bench.free(entry) for entry in named]]
        notice(f"Using the free router {found[0][0].router}; nothing is sent. --router jev asks Jev.")

    # A run on tuning shows nothing of validation, so that trying variants cannot spoil it.
    everything = asking.only_report or half == "ambas"
    shown = "validacao" if everything else half

    def in_detail(sheet: Sheet, answers: list[Answers]) -> Answers:
        match = next((entry for entry in answers if entry.variant == detailed.name), None)
        if match is None and (final or dump):
            raise UsageError(f"No answers are recorded for the variant {detailed.name}. Ask for it first.")
        return match or sheet.study.best_variant(answers)

    def write(sheet: Sheet, by_router: Routers) -> None:
        for answers in by_router:
            chosen = in_detail(sheet, answers)
            variants.variant_table(sheet, answers, sheet.halves() if everything else [half], bench.outliers)
            variants.cascade(sheet, answers, chosen, shown)
            earlier = first_round_steps(answer_file, bench, sheet.study.table) if chosen.model and everything else None
            variants.variant_detail(sheet, chosen, shown, bench.outliers, earlier)
        if len(by_router) > 1:
            routers.comparison(sheet, [in_detail(sheet, answers) for answers in by_router], full=True)

    bench.describe(document)
    if found:
        document.note(numbers.LEGEND)
        bench.fill(document, found, by, write)
        if found[0][0].model:
            document.data["spend"] = document.data.get("spend", {}) | {"usd": (spent := asker.spent())}
            document.add(Text(f"Spent by analise in this ledger, brabo's files included: {numbers.usd(spent)}."))
        if dump:
            dump_errors(dump, bench, in_detail(Sheet(document, bench.study), found[0]), half)
    conclude(document, output, stop)
    return suggest(f"jevbench menu{same_data(source, scope)} --sensibilidade")
