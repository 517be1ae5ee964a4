"""The one tool that the model has, and the checks that a batch must pass as a whole."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from jevbench.diagnose.sessions import Session
from jevbench.jsontext import Json, embedded
from jevbench.live.loop import function

Words = Annotated[str, Meta(pattern=r"\S")]


class Termination(Struct):
    cause: Words
    session_state: Words
    consequences: Words


class Hypothesis(Struct):
    target_agent: Words
    observation: Words
    hypothesis: Words
    suggestion: Words
    confidence: Annotated[int, Meta(ge=0, le=100)]
    evidence_ids: Annotated[list[str], Meta(min_length=1)]
    termination_analysis: Termination | None = None


class _Batch(Struct):
    hypotheses: Annotated[list[Hypothesis], Meta(min_length=1)]


class Rejected(Exception):
    """The message goes back to the model."""


def _object(properties: Json, optional: str = "") -> Json:
    return {"type": "object", "properties": properties, "required": [name for name in properties if name != optional]}


_TEXT = {"type": "string"}
_HYPOTHESIS = {
    **dict.fromkeys(Hypothesis.__struct_fields__[:4], _TEXT),
    "confidence": {"type": "integer", "minimum": 0, "maximum": 100},
    "evidence_ids": {"type": "array", "items": _TEXT, "minItems": 1},
    "termination_analysis": _object(dict.fromkeys(Termination.__struct_fields__, _TEXT)),
}
DEFINITION = function(
    "emit_hypotheses",
    "Submits the hypotheses. If any one is not valid the whole batch is rejected, and you may send it again.",
    {"hypotheses": {"type": "array", "minItems": 1, "items": _object(_HYPOTHESIS, "termination_analysis")}},
)


def checked(arguments: Json, session: Session) -> list[Hypothesis]:
    try:
        batch = msgspec.convert({"hypotheses": embedded(arguments.get("hypotheses"))}, _Batch).hypotheses
    except msgspec.ValidationError as error:
        raise Rejected(str(error)) from None
    real = {event.id for event in session.events}
    if invented := sorted({name for hypothesis in batch for name in hypothesis.evidence_ids} - real):
        raise Rejected(f"These evidence ids are not events of this session: {', '.join(invented)[:500]}")
    if session.is_abnormal and not any(hypothesis.termination_analysis for hypothesis in batch):
        raise Rejected(
            f"The session ended abnormally ({session.ending}), so one hypothesis needs a termination_analysis"
        )
    return batch
