"""The work of `jevbench hypotheses`: reading and deciding what a diagnosis proposed."""

from pathlib import Path
from typing import TYPE_CHECKING

from jevbench.diagnose.report import BY_A_MODEL, finding, listing
from jevbench.diagnose.store import STATUSES, Store
from jevbench.errors import JevbenchError, unknown_name
from jevbench.report.document import Block, Document, Heading, Text
from jevbench.storage import home

if TYPE_CHECKING:  # reviewing a hypothesis needs no data library
    from jevbench.analysis.selection import SelectedSteps


def list_hypotheses(
    folder: Path | None = None, *, agent: str | None = None, status: str | None = None, superseded: bool = False
) -> Document:
    """`folder` holds the analyses; by default it is the data folder."""
    if status and status not in STATUSES:
        raise unknown_name("status", status, STATUSES)
    condition = "agent = coalesce(?, agent) AND status = coalesce(?, status) AND (? OR superseded IS NULL)"
    return listing(_store(folder).hypotheses(condition, agent, status, superseded))


def show_hypothesis(number: int, folder: Path | None = None) -> Document:
    found = _store(folder).one(number)
    return Document("jevbench hypotheses", [finding(found), Text(BY_A_MODEL, "note")], data=found, holds_log_text=True)


def decide_hypothesis(number: int, status: str, note: str | None = None, folder: Path | None = None) -> None:
    _store(folder).decide(number, status, note)


def hypotheses_about(steps: "SelectedSteps") -> list[Block]:
    """A report's section on the standing hypotheses about a snapshot's sessions; empty if there are none."""
    store, sessions = Store.existing(steps.ledger_folder), set(steps.view.conversations["session"])
    standing = store.hypotheses("superseded IS NULL AND status != 'dismissed'") if store else []
    found = [finding(hypothesis) for hypothesis in standing if hypothesis["session"] in sessions]
    return [Heading("Hypotheses"), Text(BY_A_MODEL, "note"), *found] if found else []


def _store(folder: Path | None) -> Store:
    store = Store.existing(folder or home())
    if store is None:
        raise JevbenchError("No session has been analysed yet. Start with `jevbench diagnose --estimate`.")
    return store
