"""One step's question to a decision server, and its answer or the reason why there is none."""

import math
from collections.abc import Callable, Collection
from concurrent.futures import Future

from jevbench.errors import JevbenchError
from jevbench.model import BYTES_PER_TOKEN, NO_TOOL, Answer
from jevbench.runtime.chooser import Chooser, Situation
from jevbench.runtime.safeguards import CODE, INFRA, MODEL
from jevbench.runtime.turn import Turn
from jevbench.state.question import decision_body, question
from jevbench.state.variants import VARIANTS

MAX_REQUEST_TOKENS = 8000
RESERVED_NAME = f"a tool is named {NO_TOOL}, like the reserved option"

Submit = Callable[[bytes, Collection[str]], "Future[Answer]"]

_ORIGINS = dict.fromkeys(("resposta_invalida", "escolha_fora_das_opcoes", "refused"), MODEL)


class Asker:
    def __init__(self, chooser: Chooser, model: str, submit: Submit) -> None:
        self._chooser, self.model, self._submit = chooser, model, submit

    def ask(self, turn: Turn, situation: Situation) -> None:
        file, options = self._chooser.file, self._chooser.options(situation)
        names = [tool.name for tool in options]
        asked = question(options, VARIANTS[file.variant], file.family.wording)
        body = decision_body(self.model, self._chooser.state(situation), asked)
        tokens = math.ceil(len(body.decode()) / BYTES_PER_TOKEN)
        if NO_TOOL in names:
            turn.fall_back(CODE, RESERVED_NAME)
        elif tokens > MAX_REQUEST_TOKENS:
            turn.fall_back(CODE, f"the request is too large: {tokens} tokens, {len(names)} tools", "too large")
        else:
            turn.pending = self._submit(body, {NO_TOOL, *names})

    def answer(self, turn: Turn) -> Answer:
        """Call it once the turn has waited. Anything but a valid answer is a fallback."""
        pending = turn.pending
        if pending is None:
            return Answer("too_large")
        if not pending.done() or pending.cancelled():
            pending.cancel()
            answer = Answer("timeout", detail=f"no reply within {turn.timeout:g} s")
        elif error := pending.exception():
            detail = str(error) if isinstance(error, JevbenchError) else type(error).__name__
            answer = Answer("erro_http", detail=detail)
        else:
            answer = pending.result()
        turn.decision.cost_usd = answer.cost_usd
        if answer.status != "ok":
            origin = _ORIGINS.get(answer.status, INFRA)
            # What follows "HTTP 429:" or "ConnectError:", and a model's own words, differ at every step.
            kind = (answer.detail or "").partition(":")[0] if origin == INFRA else None
            turn.fall_back(origin, f"{answer.status}: {answer.detail}", (answer.status, kind))
        return answer
