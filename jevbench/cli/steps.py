from typing import Annotated

from jevbench.cli.hints import same_data
from jevbench.cli.options import (
    Half,
    Limit,
    PolicyName,
    Routing,
    Scope,
    Source,
    Targets,
    VariantName,
    half_named,
    option,
)


def steps(
    source: Source,
    scope: Scope,
    routing: Routing,
    targets: Targets,
    json: Annotated[bool, option("--json", help="One JSON object a line.")] = False,
    variant: VariantName = None,
    policy: PolicyName = None,
    half: Half = "",
    limit: Limit = None,
) -> None:
    """List the steps; with --variante, the states as they would be sent.

    With --policy, each step's menu too.

    \b
    Examples:
      jevbench steps --limite 5
      jevbench steps --json --variante escopo --limite 1
    """
    from jevbench.cli.console import suggest
    from jevbench.cli.listing import print_steps
    from jevbench.cli.options import Pricing
    from jevbench.cli.workbench import Workbench
    from jevbench.state.variants import variant_named

    chosen, half = variant_named(variant) if variant else None, half and half_named(half)
    bench = Workbench(source, scope, routing, targets)
    menus = None
    if policy or routing.router:
        pair, _ = bench.pair(variant, policy, Pricing())
        menus = bench.study.menus(pair.answers, pair.policy)
    rows = bench.table.steps.row[bench.table.half(half)] if half else bench.table.steps.row
    bench.announce()
    print_steps(bench, bench.view.oldest_first(rows)[:limit], chosen, menus, json or bool(chosen))
    suggest(f"jevbench report{same_data(source, scope)}")
