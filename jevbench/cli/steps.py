from typing import Annotated

from jevbench.analysis.hints import same_data
from jevbench.cli.flags import option
from jevbench.cli.options import (
    HALF,
    LIMIT,
    PolicyName,
    PricingFlags,
    RouterFlags,
    ScopeFlags,
    SourceFlags,
    TargetFlags,
    VariantName,
)


def steps(
    source: SourceFlags,
    scope: ScopeFlags,
    choice: RouterFlags,
    targets: TargetFlags,
    pricing: PricingFlags,
    json: Annotated[bool, option("--json", help="One JSON object a line.")] = False,
    variant: VariantName = None,
    policy: PolicyName = None,
    half: Annotated[str | None, HALF] = None,
    limit: Annotated[int | None, LIMIT] = None,
) -> None:
    """List the steps; with --variant, what a router is shown.

    With --policy, each step's menu too; for search, core and P8, the tools that are loaded and appended.

    \b
    Examples:
      jevbench steps --limit 5
      jevbench steps --json --variant scope --limit 1
    """
    from jevbench.analysis.lineup import RouterLineup
    from jevbench.analysis.selection import SelectedSteps
    from jevbench.analysis.steps import listed_steps
    from jevbench.cli.console import TERMINAL, suggest, write_lines
    from jevbench.report.render import as_json_line, step_as_text_line

    lineup = RouterLineup(SelectedSteps(source, scope, TERMINAL), choice, targets)
    render = as_json_line if json or variant else step_as_text_line
    write_lines(listed_steps(lineup, render, variant=variant, policy=policy, pricing=pricing, half=half, limit=limit))
    suggest(f"jevbench report{same_data(source, scope)}")
