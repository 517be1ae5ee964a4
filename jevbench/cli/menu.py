from typing import Annotated

from jevbench.analysis.hints import same_data
from jevbench.cli.flags import option
from jevbench.cli.options import By, OutputFlags, RouterFlags, ScopeFlags, SourceFlags, TargetFlags, VariantName


def menu(
    source: SourceFlags,
    scope: ScopeFlags,
    choice: RouterFlags,
    targets: TargetFlags,
    output: OutputFlags,
    variant: VariantName = None,
    sensitivity: Annotated[bool, option("--sensibilidade", "--sensitivity", help="Compare every variant.")] = False,
    by: By = None,
) -> None:
    """Score the policies on the answers at hand. Free, offline.

    \b
    Examples:
      jevbench menu --sensitivity
      jevbench menu new.json --dados-base old.json
    """
    from jevbench.analysis.lineup import RouterLineup
    from jevbench.analysis.menus import menu_report
    from jevbench.analysis.selection import SelectedSteps
    from jevbench.cli.console import TERMINAL, check_output, show, suggest

    check_output(output)
    lineup = RouterLineup(SelectedSteps(source, scope, TERMINAL), choice, targets)
    show(menu_report(lineup, variant=variant, sensitivity=sensitivity, by=by), output)
    suggest(f"jevbench report{same_data(source, scope)}")
