"""Why a router missed, as far as a log can tell without a model."""

import numpy as np

from jevbench.arrays import Bools
from jevbench.measure.study import Study
from jevbench.routers.answers import Answers

CAUSES = {
    "rule": "the choice does the same job: served under equivalence",
    "missing_input": "the state had no request, or no result for the last call",
    "pace": "the agent stayed on its previous tool, or used the choice within three steps",
    "other": "none of these",
}
_LOOKAHEAD = 3


def miss_causes(study: Study, answers: Answers) -> dict[str, Bools]:
    """Each strict top-1 miss on a step with a tool, under the first cause that fits."""
    table, strict = study.table, study.serving["strict"]
    soon = np.zeros(len(table), bool)
    for ahead in range(1, _LOOKAHEAD + 1):
        same_execution = table.steps.execution[ahead:] == table.steps.execution[:-ahead]
        soon[:-ahead] |= strict.by(np.roll(answers.choice, ahead))[ahead:] & same_execution
    tests = (
        study.top1(answers),
        table.steps.input_missing,
        strict.by(table.steps.previous) | soon,
        np.ones(len(table), bool),
    )
    left = answers.ok & table.has_tool & ~study.top1(answers, "strict")
    causes = {}
    for cause, fits in zip(CAUSES, tests, strict=True):
        causes[cause], left = left & fits, left & ~fits
    return causes
