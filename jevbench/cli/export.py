from pathlib import Path
from typing import Annotated

from jevbench.analysis.hints import flags, same_data
from jevbench.cli.flags import option
from jevbench.cli.options import (
    PolicyName,
    PricingFlags,
    RouterFlags,
    ScopeFlags,
    SourceFlags,
    TargetFlags,
    VariantName,
)


def export(
    source: SourceFlags,
    scope: ScopeFlags,
    choice: RouterFlags,
    targets: TargetFlags,
    pricing: PricingFlags,
    path: Annotated[Path, option("--output", "-o", help="Where to write it.", metavar="FILE")] = Path("router.json"),
    policy: PolicyName = None,
    variant: VariantName = None,
    plain: Annotated[bool, option("--plain", help="Only the names of the tools to offer or load.")] = False,
) -> None:
    """Write the report's plan to a file that your agent loads.

    \b
    Examples:
      jevbench export --output router.json
      jevbench export --router local --policy P5 --output router.json
      jevbench export --policy P7 --plain --output tools.json
    """
    from jevbench.analysis.lineup import RouterLineup
    from jevbench.analysis.result import Analysis
    from jevbench.analysis.selection import SelectedSteps
    from jevbench.cli.console import TERMINAL, suggest
    from jevbench.measure.policies import POLICIES, WHOLE
    from jevbench.runtime.file import read_router_file

    lineup = RouterLineup(SelectedSteps(source, scope, TERMINAL, pricing), choice, targets)
    path = Analysis(lineup, pricing, variant=variant).export(path, policy=policy, plain=plain)
    if plain:
        suggest("give the agent only those tools, or defer the others")
    elif (written := read_router_file(path).policy) == WHOLE or POLICIES[written].defers:
        suggest("pass each request through the router's prepare, as docs/loop.md shows")
    else:
        suggest(f"jevbench shadow{same_data(source, scope, pricing)}{flags({'--router': [path]})} --estimate")
