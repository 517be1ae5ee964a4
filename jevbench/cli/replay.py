from jevbench.cli.hints import TO_ASK, same_data
from jevbench.cli.options import Asking, By, Ceiling, FirstRoundFile, Output, Routing, Scope, Source


def replay(
    source: Source,
    scope: Scope,
    routing: Routing,
    asking: Asking,
    output: Output,
    ceiling: Ceiling = 2.0,
    answer_file: FirstRoundFile = None,
    by: By = None,
) -> None:
    """Ask a router about every step; print the first-round report.

    \b
    Examples:
      jevbench replay --estimar
      jevbench replay logs/ --router jev --teto-usd 0.50
    """
    from jevbench.cli.answer_file import report_on_file
    from jevbench.cli.console import check_output, conclude, notice, show, suggest
    from jevbench.cli.paying import Asker
    from jevbench.cli.workbench import Workbench
    from jevbench.report import numbers
    from jevbench.report.first_round import first_round
    from jevbench.routers.brabo_answers import brabo_cache
    from jevbench.routers.recorded import Recorded
    from jevbench.state.variants import VARIANTS

    check_output(output)
    bench = Workbench(source, scope, routing)
    variants = [VARIANTS["original"]]
    is_named = source.source or source.cache or source.database_url or source.container
    path = answer_file or brabo_cache() / "respostas.jsonl"
    if (
        path.is_file()
        and asking.only_report
        and not is_named
        and (alone := report_on_file(path, bench, bool(answer_file)))
    ):
        show(alone, output)
        return suggest("jevbench analise --dados-cache FILE --relatorio")
    if answer_file or (bench.is_brabo and path.is_file()):
        bench.folder = scope.ledger_dir or (path.parent if answer_file else bench.folder)
        bench.recorded = Recorded(bench.view, bench.folder, {"original": path} if path.is_file() else {})
    if answer_file and asking.only_report and not bench.jev(variants):
        bench.routing.router = "jev"  # so that the error says what is missing

    document, stop = bench.begin("replay"), None
    asker = Asker(bench, asking, "replay", ceiling)
    if asking.estimate or asking.audit:
        asker.estimate(document, variants, "ambas") if asking.estimate else asker.audit(document)
        show(document, output)
        return suggest(TO_ASK)
    if asking.only_report or (answer_file and not bench.asks_jev(asking.key_file)):
        routers = bench.recorded_or_free(variants, variants[0])
    elif bench.asks_jev(asking.key_file):
        stop = asker.ask(document, variants, "ambas")
        routers = [found for found in bench.jev(variants) if asker.owns(found[0])]
    else:
        routers = [[bench.free(variants[0])]]
        notice(f"Using the free router {routers[0][0].router}; nothing is sent. --router jev asks Jev.")

    bench.describe(document)
    if routers:
        document.note(numbers.LEGEND)
        bench.fill(
            document, routers, by, lambda sheet, found: first_round(sheet, [one for (one,) in found], bench.segments)
        )
    conclude(document, output, stop)
    return suggest(f"jevbench report{same_data(source, scope)}")
