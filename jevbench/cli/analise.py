from typing import Annotated

from jevbench.analysis.hints import TO_ASK, same_data
from jevbench.analysis.settings import VariantRequest
from jevbench.cli.flags import Flags, option
from jevbench.cli.options import (
    BY,
    FIRST_ROUND_FILE,
    HALF,
    Audit,
    Ceiling,
    Estimate,
    JevFlags,
    OnlyReport,
    OutputFlags,
    RouterFlags,
    ScopeFlags,
    SourceFlags,
)
from jevbench.errors import UsageError

RequestFlags = Annotated[
    VariantRequest,
    Flags(
        variants=option("--variante", "--variant", help="The state's recipe, a list, or all.", metavar="NAME"),
        half=HALF,
        final=option("--final", help="The variant in detail. [default: escopo]", metavar="NAME"),
        dump=option("--dump-erros", "--dump-errors", help="Write the misses, with log text.", metavar="FILE"),
        first_round=FIRST_ROUND_FILE,
        by=BY,
    ),
]


def analise(
    request: RequestFlags,
    source: SourceFlags,
    scope: ScopeFlags,
    choice: RouterFlags,
    settings: JevFlags,
    output: OutputFlags,
    ceiling: Ceiling = 1.0,
    estimate: Estimate = False,
    only_report: OnlyReport = False,
    audit: Audit = False,
) -> None:
    """Ask with one state variant on one half (also: analise).

    \b
    Examples:
      jevbench analyze --variant scope --half validation
      jevbench analyze logs/ --router jev --variant all --half both
      jevbench analyze logs/ --report-only
    """
    from jevbench.analysis.lineup import RouterLineup
    from jevbench.analysis.selection import SelectedSteps
    from jevbench.analysis.variants import VariantTrial
    from jevbench.cli.console import TERMINAL, check_output, conclude, show, suggest
    from jevbench.state.variants import VARIANTS

    if not (request.variants or only_report or audit):
        raise UsageError(f"Give --variant, or --report-only to only report. The variants are: {', '.join(VARIANTS)}.")
    check_output(output)
    job = VariantTrial(RouterLineup(SelectedSteps(source, scope, TERMINAL), choice), request, settings, ceiling=ceiling)
    if estimate or audit:
        show(job.estimate() if estimate else job.audit(), output)
        suggest(TO_ASK)
    else:
        conclude(job.report() if only_report else job.run(), output)
        suggest(f"jevbench menu{same_data(source, scope)} --sensitivity")
