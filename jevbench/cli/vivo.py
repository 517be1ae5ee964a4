import shlex
from typing import Annotated

from jevbench.cli.flags import Flags, option
from jevbench.cli.options import (
    CEILING,
    CHAT_ENDPOINT,
    KEY_FILE,
    MAX_TOKENS,
    PRICES,
    Estimate,
    OnlyReport,
    OutputFlags,
    RouterFlags,
    dollars,
)
from jevbench.live.settings import LiveSettings

LiveFlags = Annotated[
    LiveSettings,
    Flags(
        models=option("--modelos", "--models", help="Chat models, with commas.", metavar="A,B"),
        tasks=option("--tarefas", "--tasks", help="Ids or task folders. [default: the five built in]", metavar="A,B"),
        rounds=option("--rodadas", "--rounds", help="Runs per model, task and arm.", metavar="N", min=1),
        iterations=option("--max-iteracoes", "--max-iterations", help="Steps per run.", metavar="N", min=1),
        reserve=dollars("--reserva-usd", "--reserve-usd", help="No new run this close to the ceiling."),
        estimated_steps=option("--passos", "--steps", help="Steps per run, for --estimate.", metavar="N", min=1),
        prompt_cache=option("--prompt-cache", help="Send cache_control, which Claude needs to cache."),
        provider=option("--provider", help="Pin one OpenRouter provider.", metavar="NAME"),
        max_tokens=MAX_TOKENS,
        prices=PRICES,
        chat_endpoint=CHAT_ENDPOINT,
        key_file=KEY_FILE,
        ceiling=CEILING,
        folder=option(
            "--saida", "--saida-dir", "--runs-dir", help="Holds execucoes.jsonl and a ledger.", metavar="DIR"
        ),
    ),
]


def vivo(
    settings: LiveFlags,
    choice: RouterFlags,
    output: OutputFlags,
    estimate: Estimate = False,
    only_report: OnlyReport = False,
) -> None:
    """Run a coding agent with the router on and off (also: vivo).

    The router is Jev with P3, or an exported --router FILE. This costs money.

    \b
    Examples:
      jevbench live --estimate
      jevbench live --models anthropic/claude-haiku-4.5 --rounds 4
    """
    from jevbench.cli.console import TERMINAL, check_output, conclude, show, suggest
    from jevbench.live.ab_job import LiveTest

    check_output(output)
    test = LiveTest(settings, choice, TERMINAL)
    if estimate:
        show(test.estimate(), output)
        suggest("the same command without --estimate")
    else:
        conclude(test.report() if only_report else test.run(), output)
        suggest(f"jevbench report {shlex.quote(str(test.log.path))} --where \"project = 'desligado'\"")
