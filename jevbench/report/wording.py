"""The words that several sections share."""

from jevbench.measure.intervals import Rate
from jevbench.measure.policies import POLICIES
from jevbench.measure.scores.card import ScoreBasis
from jevbench.report import numbers
from jevbench.report.document import Bar, Document
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import BOTH
from jevbench.state.variants import VARIANTS

HALF_NAMES = {"tuning": "tuning", "validacao": "validation", "novos": "new steps", BOTH: "all steps"}
GAPS_HEADER = "failed, unasked"


def policy_name(policy: str) -> str:
    return f"{policy} {POLICIES[policy].name}" if policy[1:].isdigit() else f"{policy} ({POLICIES[policy].name})"


def variant_name(answers: Answers) -> str:
    return f"{answers.variant} ({VARIANTS[answers.variant].meaning})"


def rate_bar(label: str, rate: Rate, target: float | None = None) -> Bar:
    interval = f"[{numbers.span(rate.clustered)}]" if rate.clustered else ""
    return Bar(label, rate.value or 0.0, numbers.percent(rate.value), interval, whisker=rate.clustered, target=target)


def gaps_cell(basis: ScoreBasis) -> str:
    counts = f"{basis.gaps.failed}, {basis.gaps.unasked}"
    return counts if basis.gaps.conclusive else f"{counts} (over 5%)"


def note_gaps(document: Document, basis: ScoreBasis) -> None:
    """Beside every table: a failed answer gives the whole catalog, which makes coverage look good."""
    answers, gaps = basis.answers, basis.gaps
    text = f"{answers.name}, {HALF_NAMES[basis.half]}: {gaps.failed} failed and {gaps.unasked} unasked of {gaps.steps}."
    if not gaps.conclusive:
        document.warn(f"{text} That is over 5%, so no conclusion is drawn.")
    elif answers.model:
        document.note(text)
    if len(answers.answered_by) > 1:
        models = ", ".join(f"{name} ({times})" for name, times in answers.answered_by.items())
        document.warn(f"These answers mix several models: {models}.")
