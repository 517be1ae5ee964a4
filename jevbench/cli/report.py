from typing import Annotated

from jevbench.cli.hints import flags, same_data
from jevbench.cli.options import By, Gate, Output, Pricing, Routing, Scope, Source, Targets, VariantName, option
from jevbench.errors import GateFailed, UsageError


def report(
    source: Source,
    scope: Scope,
    routing: Routing,
    targets: Targets,
    pricing: Pricing,
    output: Output,
    full: Annotated[bool, option("--full", help="Every table. JSON and HTML always have them.")] = False,
    with_text: Annotated[bool, option("--with-text", help="Add missed steps and hypotheses to the HTML.")] = False,
    gate: Gate = False,
    variant: VariantName = None,
    by: By = None,
) -> None:
    """The verdict, the bill and the routers. Start here. Free, offline.

    \b
    Examples:
      jevbench report
      jevbench report logs/ --catalog tools.json --output report.html
      jevbench report ~/.claude/projects --by project
    """
    from jevbench.cli.console import check_output, show, suggest
    from jevbench.cli.workbench import Routers, Workbench
    from jevbench.prices import PriceBook
    from jevbench.report import money, overview
    from jevbench.report.document import Heading
    from jevbench.report.sheet import Sheet
    from jevbench.state.variants import variant_named

    suffix = output.output.suffix.lower() if output.output else ""
    if with_text and suffix != ".html":
        raise UsageError("--with-text needs --output FILE.html.")
    check_output(output, with_text)
    chosen, book = variant_named(variant) if variant else None, PriceBook(pricing.price or ())
    full = full or output.json or suffix in (".html", ".json")
    bench = Workbench(source, scope, routing, targets)
    document = bench.begin("report")

    def write(sheet: Sheet, routers: Routers) -> None:
        found = bench.overview(sheet.study, routers, pricing)
        is_whole, first_row = not sheet.labels, len(document.data.setdefault("results", []))
        document.add(*[Heading("Verdict")] * is_whole)
        verdict = overview.verdict_section(sheet, found)
        bill = money.bill_section(sheet, found.economics, book.date, full and is_whole)
        overview.summary(sheet, found, full and is_whole)
        if is_whole:
            document.data |= {"verdict": verdict, "bill": bill}
            document.add(Heading("The data"))
            bench.describe(document)
            if full:
                overview.details(sheet, found, bench.outliers, bench.segments)
            if with_text:
                _add_text(found)
        else:
            document.data.setdefault("by", []).append(sheet.labels | {"verdict": verdict, "bill": bill})
        overview.mark_sensitivity(document.data["results"][first_row:], verdict)

    def _add_text(found: overview.Overview) -> None:
        from jevbench.cli.misses import add_explorer
        from jevbench.diagnose.report import add_hypotheses_about

        tested, policies = found.verdict.chosen, bench.study.policies(found.best[0])
        usual = "P5" if "P5" in policies else policies[1]
        add_explorer(document, bench, found.best[0], tested.policy if tested else usual)
        add_hypotheses_about(document, bench.folder, set(bench.view.conversations["session"]))

    bench.fill(document, bench.all_routers(chosen), by, write)
    show(document, output)
    decision = document.data["verdict"]["decision"]
    if gate and decision != "route":
        raise GateFailed(f"The gate failed: the verdict is {decision}.")
    data = same_data(source, scope, pricing)
    if decision == "route" and bench.file:
        suggest(f"jevbench shadow{data}{flags({'--router': [routing.router]})} --estimar")
    elif decision == "route":
        tested = document.data["verdict"]["tested"]
        pair = {f"--{name}": [tested[name]] for name in ("router", "variant", "policy")}
        settings: dict[str, list[object]] = {"--model": [routing.model], "--coverage": [targets.coverage]}
        suggest(f"jevbench export{data}{flags(pair)}{flags(settings)} --output router.json")
    elif suffix == ".html":
        suggest(f"open {output.output} in a browser")
    else:
        suggest(f"jevbench report{data} --output report.html")
