from pathlib import Path
from typing import Annotated

import typer

from jevbench.analysis.hints import same_ledger
from jevbench.cli.flags import flattened, option
from jevbench.cli.options import LEDGER_DIR, Output, OutputFlags

LedgerDir = Annotated[Path | None, LEDGER_DIR]
Number = Annotated[int, typer.Argument(metavar="ID", help="As `list` shows it.", min=0, max=2**62)]
Note = Annotated[str | None, option("--note", help="Kept in the audit log.", metavar="TEXT")]


def list_(
    output: OutputFlags,
    agent: Annotated[str | None, option("--agent", help="Only about this agent.", metavar="NAME")] = None,
    status: Annotated[str | None, option("--status", help="proposed, accepted or dismissed.", metavar="NAME")] = None,
    superseded: Annotated[bool, option("--all", help="Those of superseded analyses too.")] = False,
    folder: LedgerDir = None,
) -> None:
    """List them by agent."""
    from jevbench.cli import console
    from jevbench.diagnose.review import list_hypotheses

    console.show(list_hypotheses(folder, agent=agent, status=status, superseded=superseded), output)
    console.suggest(f"jevbench hypotheses show ID{same_ledger(folder)}")


def show(number: Number, output: OutputFlags, folder: LedgerDir = None) -> None:
    """Show one, with its evidence in place."""
    from jevbench.cli import console
    from jevbench.diagnose.review import show_hypothesis

    console.show(show_hypothesis(number, folder), output)
    console.suggest(f"jevbench hypotheses accept {number}{same_ledger(folder)}, or dismiss it")


def _decide(number: int, status: str, note: str | None, folder: Path | None) -> None:
    from jevbench.cli import console
    from jevbench.diagnose.review import decide_hypothesis

    decide_hypothesis(number, status, note, folder)
    console.notice(f"Hypothesis {number} is {status}.")
    console.suggest(f"jevbench hypotheses export{same_ledger(folder)}")


def accept(number: Number, note: Note = None, folder: LedgerDir = None) -> None:
    """Accept a proposed one."""
    _decide(number, "accepted", note, folder)


def dismiss(number: Number, note: Note = None, folder: LedgerDir = None) -> None:
    """Dismiss a proposed one."""
    _decide(number, "dismissed", note, folder)


def export(output: OutputFlags, folder: LedgerDir = None) -> None:
    """Print the accepted ones as JSON."""
    from jevbench.cli import console
    from jevbench.diagnose.review import list_hypotheses

    accepted = list_hypotheses(folder, status="accepted", superseded=True)
    console.show(accepted, Output(json=not output.path, path=output.path))
    console.suggest("apply their suggestions, record new runs, and jevbench report them")


def application() -> typer.Typer:
    summary = (
        "Review what diagnose proposed.\n\n\b\nExamples:\n  jevbench hypotheses list\n  jevbench hypotheses accept 3"
    )
    app = typer.Typer(help=summary, rich_markup_mode=None, no_args_is_help=True)
    for command in (list_, show, accept, dismiss, export):
        app.command(command.__name__.rstrip("_"))(flattened(command))
    return app
