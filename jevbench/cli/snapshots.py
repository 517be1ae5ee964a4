from typing import Annotated

import typer

from jevbench.cli.flags import option
from jevbench.cli.options import OutputFlags, PeriodFlags, SourceFlags


def import_(
    source: SourceFlags,
    period: PeriodFlags,
    output: OutputFlags,
    name: Annotated[
        str | None, option("--name", help="The snapshot's name. [default: the source's]", metavar="NAME")
    ] = None,
) -> None:
    """Freeze logs or a database as the current snapshot.

    \b
    Examples:
      jevbench import ~/.claude/projects --name march
      jevbench import --container brabo-postgres --project shop
    """
    from jevbench.analysis.opening import freeze
    from jevbench.cli.console import TERMINAL, check_output, show, suggest
    from jevbench.report.snapshot import import_summary

    check_output(output)
    show(import_summary(freeze(source, name, TERMINAL, period).manifest), output)
    suggest("jevbench report")


def snapshots(output: OutputFlags) -> None:
    """List the snapshots.

    \b
    Example:
      jevbench snapshots --json
    """
    from jevbench.cli.console import show, suggest
    from jevbench.report.snapshot import snapshot_listing
    from jevbench.snapshot import library
    from jevbench.snapshot.folders import CACHED, FROZEN

    show(snapshot_listing(library.listed(FROZEN), library.listed(CACHED), library.current_name()), output)
    suggest("jevbench report NAME for a frozen one, or jevbench remove NAME")


def remove(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="As `jevbench snapshots` lists them.")],
) -> None:
    """Delete snapshots. Cached imports of the same logs go too. Paid answers stay in the ledger.

    \b
    Example:
      jevbench remove march
    """
    from jevbench.cli.console import notice, suggest
    from jevbench.snapshot import library

    removal = library.remove(*names)
    notice(f"Removed {', '.join(names)}.")
    if removal.still_open:
        notice("A running program still reads these logs. Their files are deleted when it is done.")
    if removal.also_frozen_in:
        notice(f"Some of the same logs are still frozen in {', '.join(removal.also_frozen_in)}.")
    suggest("jevbench snapshots")
