from typing import Annotated

from jevbench.cli.flags import Flags, option
from jevbench.cli.options import (
    CEILING,
    CHAT_ENDPOINT,
    CONCURRENCY,
    KEY_FILE,
    MAX_TOKENS,
    POLICY,
    Estimate,
    Gate,
    OnlyReport,
    OutputFlags,
    PricingFlags,
    RouterFlags,
    ScopeFlags,
    SourceFlags,
    TargetFlags,
    VariantName,
)
from jevbench.errors import GateFailed
from jevbench.live.settings import ShadowSettings

ShadowFlags = Annotated[
    ShadowSettings,
    Flags(
        policy=POLICY,
        sample=option("--sample", "--limite", help="Steps to ask about.", metavar="N", min=1),
        chat_endpoint=CHAT_ENDPOINT,
        key_file=KEY_FILE,
        max_tokens=MAX_TOKENS,
        concurrency=CONCURRENCY,
        ceiling=CEILING,
    ),
]


def shadow(
    settings: ShadowFlags,
    source: SourceFlags,
    scope: ScopeFlags,
    choice: RouterFlags,
    targets: TargetFlags,
    pricing: PricingFlags,
    output: OutputFlags,
    variant: VariantName = None,
    estimate: Estimate = False,
    only_report: OnlyReport = False,
    gate: Gate = False,
) -> None:
    """Ask recorded steps again, with and without the menu.

    No tool runs. This sends the log's messages, masked, and costs money.

    \b
    Examples:
      jevbench shadow --router local --policy P5 --estimate
      jevbench shadow logs/ --router router.json --chat-model openai/gpt-4.1 --max-usd 10
    """
    from jevbench.analysis.lineup import RouterLineup
    from jevbench.analysis.result import Analysis
    from jevbench.analysis.selection import SelectedSteps
    from jevbench.cli.console import TERMINAL, check_output, conclude, show, suggest
    from jevbench.live.shadow_job import ShadowTest

    check_output(output)
    lineup = RouterLineup(SelectedSteps(source, scope, TERMINAL), choice, targets)
    test = ShadowTest(Analysis(lineup, pricing, variant=variant), settings)
    if estimate:
        show(test.estimate(), output)
        suggest("the same command without --estimate")
        return
    result = test.report() if only_report else test.run()
    conclude(result, output)
    decision = result.document.data["verdict"]["decision"]
    if gate and decision != "pass":
        raise GateFailed(f"The gate failed: the shadow test gave {decision}.")
    suggest("jevbench live --estimate, for whole tasks")
