"""What the documents of several commands share: the section on the data, `--by`, and how the work ended."""

from collections.abc import Iterator
from dataclasses import dataclass

from jevbench.analysis.census import census_of
from jevbench.analysis.lineup import AnswersByRouter, RouterLineup
from jevbench.arrays import Bools
from jevbench.errors import JevbenchError
from jevbench.measure.scores.card import Scorecard
from jevbench.measure.study import Study
from jevbench.report import snapshot
from jevbench.report.document import Document, Heading, Items


@dataclass(frozen=True)
class JobResult:
    """The report on work that may be paid for. There is one even when the work stopped early; `stop` then says why."""

    document: Document
    stop: JevbenchError | None = None

    def __post_init__(self) -> None:
        self.document.data["stopped"] = self.stop and str(self.stop)


def add_data_section(document: Document, lineup: RouterLineup) -> None:
    """What was read and left out. Call it once the answers are loaded: it lists their damaged lines too."""
    steps = lineup.steps
    snapshot.describe(document, steps.manifest, census_of(steps.view, lineup.table), steps.description)
    if notes := snapshot.left_out(lineup.recorded.findings):
        document.add(Items(notes))
        document.data["snapshot"]["notes"] += notes


def scorecard_for(document: Document, study: Study) -> Scorecard:
    """A card whose rows are the document's `results`."""
    return Scorecard(study, rows=document.data.setdefault("results", []))


def whole_then_slices(
    document: Document, lineup: RouterLineup, routers: AnswersByRouter, by: str | None
) -> Iterator[tuple[Scorecard, AnswersByRouter]]:
    """A card and the answers for all the steps; then, each under a heading, for each value of the column `by`."""
    yield (card := scorecard_for(document, lineup.study)), routers
    for part, inside in slices(document, lineup, card, by):
        yield part, sliced(routers, inside)


def slices(
    document: Document, lineup: RouterLineup, card: Scorecard, by: str | None
) -> Iterator[tuple[Scorecard, Bools]]:
    """For each value of the column `by`: adds a heading, and gives a card and which of the steps have that value."""
    if not by:
        return
    whole = lineup.study
    column = "chat_model" if by == "model" else by.replace("-", "_").replace(" ", "_")
    for value, inside in lineup.steps.slices(column):
        document.add(Heading(f"Where {column} is {value}"))
        study = Study(whole.table.part(inside), whole.coverage, whole.frozen)
        yield card.of_part(study, {"by": column, column: value}), inside


def sliced(routers: AnswersByRouter, inside: Bools) -> AnswersByRouter:
    return [[answers.take(inside) for answers in variants] for variants in routers]
