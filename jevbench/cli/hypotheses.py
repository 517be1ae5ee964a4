from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jevbench.cli.hints import same_ledger
from jevbench.cli.options import LedgerDir, Output, flattened, option
from jevbench.errors import JevbenchError, unknown_name

if TYPE_CHECKING:
    from jevbench.diagnose.store import Store

Number = Annotated[int, typer.Argument(metavar="ID", help="As `list` shows it.", min=0, max=2**62)]
Note = Annotated[str | None, option("--note", help="Kept in the audit log.", metavar="TEXT")]


def _store(folder: Path | None) -> "Store":
    from jevbench.diagnose.store import Store
    from jevbench.storage import home

    store = Store.existing(folder or home())
    if store is None:
        raise JevbenchError("No session has been analysed yet. Start with `jevbench psicologo --estimar`.")
    return store


def list_(
    output: Output,
    agent: Annotated[str | None, option("--agent", help="Only about this agent.", metavar="NAME")] = None,
    status: Annotated[str | None, option("--status", help="proposed, accepted or dismissed.", metavar="NAME")] = None,
    superseded: Annotated[bool, option("--all", help="Those of superseded analyses too.")] = False,
    folder: LedgerDir = None,
) -> None:
    """List them by agent."""
    from jevbench.cli import console
    from jevbench.diagnose.report import listing
    from jevbench.diagnose.store import STATUSES

    if status and status not in STATUSES:
        raise unknown_name("status", status, STATUSES)
    condition = "agent = coalesce(?, agent) AND status = coalesce(?, status) AND (? OR superseded IS NULL)"
    console.show(listing(_store(folder).hypotheses(condition, agent, status, superseded)), output)
    console.suggest(f"jevbench hypotheses show ID{same_ledger(folder)}")


def show(number: Number, output: Output, folder: LedgerDir = None) -> None:
    """Show one, with its evidence in place."""
    from jevbench.cli import console
    from jevbench.diagnose.report import BY_A_MODEL, finding
    from jevbench.report.document import Document, Text

    found = _store(folder).one(number)
    console.show(Document("jevbench hypotheses", [finding(found), Text(BY_A_MODEL, "note")], found, True), output)
    console.suggest(f"jevbench hypotheses accept {number}{same_ledger(folder)}, or dismiss it")


def _decide(number: int, status: str, note: str | None, folder: Path | None) -> None:
    from jevbench.cli import console

    _store(folder).decide(number, status, note)
    console.notice(f"Hypothesis {number} is {status}.")
    console.suggest(f"jevbench hypotheses export{same_ledger(folder)}")


def accept(number: Number, note: Note = None, folder: LedgerDir = None) -> None:
    """Accept a proposed one."""
    _decide(number, "accepted", note, folder)


def dismiss(number: Number, note: Note = None, folder: LedgerDir = None) -> None:
    """Dismiss a proposed one."""
    _decide(number, "dismissed", note, folder)


def export(output: Output, folder: LedgerDir = None) -> None:
    """Print the accepted ones as JSON."""
    from jevbench.cli import console
    from jevbench.diagnose.report import listing

    console.show(listing(_store(folder).hypotheses("status = 'accepted'")), Output(not output.output, output.output))
    console.suggest("apply their suggestions, record new runs, and jevbench report them")


def application() -> typer.Typer:
    summary = (
        "Review what psicologo proposed.\n\n\b\nExamples:\n  jevbench hypotheses list\n  jevbench hypotheses accept 3"
    )
    app = typer.Typer(help=summary, rich_markup_mode=None, no_args_is_help=True)
    for command in (list_, show, accept, dismiss, export):
        app.command(command.__name__.rstrip("_"))(flattened(command))
    return app
