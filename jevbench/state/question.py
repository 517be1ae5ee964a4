"""The question that a decision server is asked about a state."""

from jevbench.family import Wording
from jevbench.jsontext import Json, compact
from jevbench.masking import mask
from jevbench.model import NO_TOOL, Toolset
from jevbench.state.variants import Variant

QUESTION_ID = "ferramenta_do_passo"
MAX_LABELS = 255


def question(tools: Toolset, variant: Variant, wording: Wording) -> Json:
    """Option order is part of the request: routers favour some positions."""
    criteria = {tool.name: mask(tool.description or tool.name) for tool in tools} | {NO_TOOL: wording.no_tool}
    instructions = f"{wording.question} {wording.flow}" if variant.flow else wording.question
    return {QUESTION_ID: {"type": "choice", "instructions": instructions, "criteria": criteria}}


def decision_body(model: str, state: Json, questions: object) -> bytes:
    return compact({"model": model, "state": state, "questions": questions}).encode()
