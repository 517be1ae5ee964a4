import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from jevbench.cli.options import (
    Ceiling,
    ChatEndpoint,
    Estimate,
    KeyFile,
    MaxTokens,
    OnlyReport,
    Output,
    Prices,
    Routing,
    dollars,
    option,
)


@dataclass
class Design:
    models: Annotated[str, option("--modelos", "--models", help="Chat models, with commas.", metavar="A,B")] = (
        "deepseek/deepseek-v4.1-flash,anthropic/claude-haiku-4.5"
    )
    tasks: Annotated[
        str | None,
        option("--tarefas", "--tasks", help="Ids or task folders. [default: the five built in]", metavar="A,B"),
    ] = None
    rounds: Annotated[
        int, option("--rodadas", "--rounds", help="Runs per model, task and arm.", metavar="N", min=1)
    ] = 2
    iterations: Annotated[
        int, option("--max-iteracoes", "--max-iterations", help="Steps per run.", metavar="N", min=1)
    ] = 30
    reserve: Annotated[
        float, dollars("--reserva-usd", "--reserve-usd", help="No new run this close to the ceiling.")
    ] = 0.1
    steps: Annotated[int, option("--passos", "--steps", help="Steps per run, for --estimar.", metavar="N", min=1)] = 12
    prompt_cache: Annotated[bool, option("--prompt-cache", help="Send cache_control, which Claude needs to cache.")] = (
        False
    )
    provider: Annotated[str | None, option("--provider", help="Pin one OpenRouter provider.", metavar="NAME")] = None
    max_tokens: MaxTokens = 4096
    price: Prices = None
    chat_endpoint: ChatEndpoint = None
    key_file: KeyFile = None
    ceiling: Ceiling = 4.5


def vivo(
    design: Design,
    routing: Routing,
    output: Output,
    folder: Annotated[
        Path | None,
        option("--saida", "--saida-dir", "--runs-dir", help="Holds execucoes.jsonl and a ledger.", metavar="DIR"),
    ] = None,
    estimate: Estimate = False,
    only_report: OnlyReport = False,
) -> None:
    """Run a coding agent with the router on and off (also: live).

    The router is Jev with P3, or an exported --router FILE. This costs money.

    \b
    Examples:
      jevbench vivo --estimar
      jevbench vivo --modelos anthropic/claude-haiku-4.5 --rodadas 4
    """
    from jevbench.cli.console import check_output, conclude, show, suggest
    from jevbench.cli.live_test import LiveTest
    from jevbench.errors import JevbenchError
    from jevbench.live.report import experiment_report
    from jevbench.report.document import Text
    from jevbench.storage import home

    check_output(output)
    test = LiveTest(design, routing, folder or home() / "live")
    if estimate:
        show(test.estimate(), output)
        return suggest("the same command without --estimar")
    stop = None if only_report else test.run()
    runs = test.recorded(any_setup=only_report)
    if not (runs or stop):
        raise JevbenchError(f"No runs are recorded in {test.log.path}. Run `jevbench vivo` without --relatorio.")
    document = experiment_report(runs)
    document.add(Text(f"Router: {runs[0].setup if runs else test.protocol.setup}. The runs are in {test.log.path}."))
    conclude(document, output, stop)
    return suggest(f"jevbench report {shlex.quote(str(test.log.path))} --where \"project = 'desligado'\"")
