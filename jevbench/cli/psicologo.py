from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from jevbench.cli.hints import same_ledger
from jevbench.cli.options import (
    Ceiling,
    ChatEndpoint,
    Concurrency,
    Estimate,
    KeyFile,
    Limit,
    MaxTokens,
    OnlyReport,
    Output,
    Prices,
    Routing,
    Scope,
    Source,
    dollars,
    option,
)


@dataclass
class Diagnosis:
    sessions: Annotated[list[str] | None, option("--session", help="Only this one. Repeatable.", metavar="ID")] = None
    limit: Limit = None
    rules: Annotated[
        Path | None, option("--rules", help="The project's rules, in place of the log's.", metavar="FILE")
    ] = None
    reanalyze: Annotated[bool, option("--reanalyze", help="Supersede the current analyses.")] = False
    heavy_from: Annotated[int, option("--heavy-from", help="Events that make a session heavy.", metavar="N", min=0)] = (
        20
    )
    light_model: Annotated[str, option("--light-model", help="For short sessions.", metavar="ID")] = (
        "anthropic/claude-haiku-4.5"
    )
    light_iterations: Annotated[int, option("--light-iterations", help="Its calls a session.", metavar="N", min=1)] = 4
    light_usd: Annotated[float, dollars("--light-usd", help="Its budget a session.")] = 0.05
    heavy_model: Annotated[str, option("--heavy-model", help="For the others.", metavar="ID")] = (
        "anthropic/claude-opus-4.8"
    )
    heavy_iterations: Annotated[int, option("--heavy-iterations", help="Its calls a session.", metavar="N", min=1)] = 8
    heavy_usd: Annotated[float, dollars("--heavy-usd", help="Its budget a session.")] = 0.30
    max_tokens: MaxTokens = 1500
    price: Prices = None
    chat_endpoint: ChatEndpoint = None
    key_file: KeyFile = None
    concurrency: Concurrency = 1
    ceiling: Ceiling = 1.0


def psicologo(
    source: Source,
    scope: Scope,
    diagnosis: Diagnosis,
    output: Output,
    estimate: Estimate = False,
    only_report: OnlyReport = False,
) -> None:
    """Have a chat model explain each finished session (also: diagnose).

    This sends the log's events, masked, and costs money.

    \b
    Examples:
      jevbench psicologo --estimar
      jevbench psicologo logs/ --limite 5 --rules AGENTS.md
    """
    from jevbench.cli.console import check_output, conclude, show, suggest
    from jevbench.cli.diagnosing import Diagnosing
    from jevbench.cli.workbench import Workbench

    check_output(output)
    bench = Workbench(source, scope, Routing())
    bench.announce()
    work, document = Diagnosing(bench, diagnosis), bench.begin("psicologo")
    if estimate:
        work.estimate(document)
        show(document, output)
        return suggest("the same command without --estimar")
    stop = None if only_report else work.run()
    work.report(document)
    conclude(document, output, stop)
    return suggest(f"jevbench hypotheses list{same_ledger(scope.ledger_dir)}")
