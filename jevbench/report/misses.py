"""The words around the explorer of missed steps."""

from jevbench.measure.policies import POLICIES
from jevbench.report import numbers
from jevbench.report.document import Chapter, Document, Explorer, Heading, Miss, Text
from jevbench.report.wording import policy_name

_CAUSES = {
    "rule": "the guess does the same job",
    "missing_input": "the router saw no request, or no last result",
    "pace": "the guess was a few steps early or late",
    "other": "the guess was another tool",
    None: "the first guess was right, but not enough",
}


def cause_in_words(cause: str | None) -> str:
    return _CAUSES[cause]


def add_misses(document: Document, misses: list[Miss], *, total: int, router: str, policy: str, is_plans: bool) -> None:
    """`misses` are a sample of `total`. With none, there is no section."""
    if not misses:
        return
    whose = "The plan's router" if is_plans else "The plan has no router. Had it one, the router"
    effect = (
        "the model would search for it" if POLICIES[policy].defers else "the call would be made again with every tool"
    )
    steps = numbers.counted(total, "step")
    document.holds_log_text = True
    document.add(
        Chapter("Missed steps"),
        Text(
            f"{whose}, {router}, with the policy {policy_name(policy)}, would have left the model without a tool that "
            f"it needed at {steps}. There, {effect}. Log text is shortened, and what looks like a secret is masked."
        ),
        Heading(f"Read the {steps}" if len(misses) == total else f"Read {len(misses):,} of the {steps}"),
        Explorer(misses),
    )
