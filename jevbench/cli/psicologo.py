from typing import Annotated

from jevbench.analysis.hints import same_ledger
from jevbench.cli.flags import Flags, option
from jevbench.cli.options import (
    CEILING,
    CHAT_ENDPOINT,
    CONCURRENCY,
    KEY_FILE,
    LIMIT,
    MAX_TOKENS,
    PRICES,
    Estimate,
    OnlyReport,
    OutputFlags,
    ScopeFlags,
    SourceFlags,
    dollars,
)
from jevbench.diagnose.settings import DiagnosisSettings

DiagnosisFlags = Annotated[
    DiagnosisSettings,
    Flags(
        sessions=option("--session", help="Only this one. Repeatable.", metavar="ID"),
        limit=LIMIT,
        rules=option("--rules", help="The project's rules, in place of the log's.", metavar="FILE"),
        reanalyze=option("--reanalyze", help="Supersede the current analyses."),
        heavy_from=option("--heavy-from", help="Events that make a session heavy.", metavar="N", min=0),
        light_model=option("--light-model", help="For short sessions.", metavar="ID"),
        light_iterations=option("--light-iterations", help="Its calls a session.", metavar="N", min=1),
        light_usd=dollars("--light-usd", help="Its budget a session."),
        heavy_model=option("--heavy-model", help="For the others.", metavar="ID"),
        heavy_iterations=option("--heavy-iterations", help="Its calls a session.", metavar="N", min=1),
        heavy_usd=dollars("--heavy-usd", help="Its budget a session."),
        max_tokens=MAX_TOKENS,
        prices=PRICES,
        chat_endpoint=CHAT_ENDPOINT,
        key_file=KEY_FILE,
        concurrency=CONCURRENCY,
        ceiling=CEILING,
    ),
]


def psicologo(
    source: SourceFlags,
    scope: ScopeFlags,
    settings: DiagnosisFlags,
    output: OutputFlags,
    estimate: Estimate = False,
    only_report: OnlyReport = False,
) -> None:
    """Have a chat model explain sessions (also: psicologo).

    This sends the log's events, masked, and costs money.

    \b
    Examples:
      jevbench diagnose --estimate
      jevbench diagnose logs/ --limit 5 --rules AGENTS.md
    """
    from jevbench.analysis.selection import SelectedSteps
    from jevbench.cli.console import TERMINAL, check_output, conclude, show, suggest
    from jevbench.diagnose.job import Diagnosis

    check_output(output)
    diagnosis = Diagnosis(SelectedSteps(source, scope, TERMINAL), settings)
    if estimate:
        show(diagnosis.estimate(), output)
        suggest("the same command without --estimate")
    else:
        conclude(diagnosis.report() if only_report else diagnosis.run(), output)
        suggest(f"jevbench hypotheses list{same_ledger(scope.ledger_dir)}")
