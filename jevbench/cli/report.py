from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from jevbench.analysis.hints import flags, same_data
from jevbench.analysis.settings import LogSource
from jevbench.cli.flags import option
from jevbench.cli.options import (
    By,
    Gate,
    OutputFlags,
    PricingFlags,
    RouterFlags,
    ScopeFlags,
    SourceFlags,
    TargetFlags,
    VariantName,
)
from jevbench.errors import GateFailed, UsageError

if TYPE_CHECKING:
    from jevbench.analysis.result import Analysis


def report(
    source: SourceFlags,
    scope: ScopeFlags,
    choice: RouterFlags,
    targets: TargetFlags,
    pricing: PricingFlags,
    output: OutputFlags,
    full: Annotated[bool, option("--full", help="Every table. JSON and HTML always have them.")] = False,
    with_text: Annotated[bool, option("--with-text", help="Add missed steps and hypotheses to the HTML.")] = False,
    gate: Gate = False,
    variant: VariantName = None,
    by: By = None,
) -> None:
    """What to change, what that saves, and where the money goes. Start here. Free, offline.

    \b
    Examples:
      jevbench report
      jevbench report logs/ --catalog tools.json --output report.html
      jevbench report ~/.claude/projects --by project
    """
    from jevbench.analysis.lineup import RouterLineup
    from jevbench.analysis.result import Analysis
    from jevbench.analysis.selection import SelectedSteps
    from jevbench.cli.console import TERMINAL, check_output, show, suggest
    from jevbench.cost.verdict import Obstacle
    from jevbench.diagnose.review import hypotheses_about

    if with_text and output.suffix != ".html":
        raise UsageError("--with-text needs --output FILE.html.")
    check_output(output, holds_log_text=with_text)
    steps = SelectedSteps(source, scope, TERMINAL, pricing)
    analysis = Analysis(RouterLineup(steps, choice, targets), pricing, variant=variant, by=by)
    document = analysis.document(
        full=full or output.json or output.suffix in (".html", ".json"),
        with_text=with_text,
        appendix=hypotheses_about(steps) if with_text else (),
    )
    show(document, output)

    decision, data = analysis.verdict.decision, same_data(source, scope, pricing)
    if Obstacle.ALREADY_ROUTED in analysis.verdict.obstacles:
        _point_to_compare(analysis, source, gate=gate)
        return
    if gate and decision != "route":
        raise GateFailed(f"The gate failed: the verdict is {decision}.")
    if decision == "route" and analysis.lineup.file:
        suggest(f"jevbench shadow{data}{flags({'--router': [choice.router]})} --estimate")
    elif command := analysis.export_command:
        suggest(command)
    elif output.suffix == ".html":
        suggest(f"open {output.path} in a browser")
    else:
        suggest(f"jevbench report{data} --output report.html")


def _point_to_compare(analysis: "Analysis", source: LogSource, *, gate: bool) -> None:
    """On routed runs the gate is that of `compare`, so that it passes a good deployment and stops a bad one."""
    from jevbench.analysis.comparing import Comparison
    from jevbench.analysis.deployment import holds_a_holdout
    from jevbench.cli.console import suggest

    lineup, steps = analysis.lineup, analysis.lineup.steps
    pricing, has_holdout = replace(analysis.pricing, chat_model=None), holds_a_holdout(steps)
    data = same_data(source, replace(steps.scope, base=None, ledger_dir=None), pricing)
    router = flags({"--router": [lineup.file and lineup.choice.router]})
    command = f"jevbench compare{'' if has_holdout else ' BEFORE'}{data}{router}"
    if gate and not has_holdout:
        raise UsageError(f"The gate has no verdict to check on routed runs. Use: {command} --gate")
    suggest(command)
    if gate:
        Comparison([steps], pricing, lineup.file).check()
