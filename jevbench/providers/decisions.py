"""The Decisions protocol: one choice question about a state."""

import math
import uuid
from collections.abc import Collection
from dataclasses import replace

from jevbench.jsontext import count, encode, mapping, number, string
from jevbench.model import Answer
from jevbench.providers.client import Reply, Request, request_key
from jevbench.state.question import QUESTION_ID


def _output_allowance(options: Collection[str]) -> int:
    """Tokens to reserve for the answer, for a server that prices its output."""
    return 100 + sum(len(option.encode()) + 10 for option in options)


def live_request(body: bytes, options: Collection[str]) -> Request:
    """A live step is new, so its answer is neither looked up nor kept."""
    return _request(body, uuid.uuid4().hex, options)


def decision_request(url: str, body: bytes, options: Collection[str], repeat: int = 0) -> Request:
    def keep(reply: Reply) -> tuple[bool, bytes]:
        answer = read_answer(reply, options)
        return answer.status == "ok", encode(answer)

    return replace(_request(body, request_key(url, body, repeat), options), keep=keep)


def _request(body: bytes, key: str, options: Collection[str]) -> Request:
    def judge(reply: Reply) -> str | None:
        answer = read_answer(reply, options)
        return None if answer.status == "ok" else f"{answer.status}, {answer.detail}"

    return Request(body, key, _output_allowance(options), judge=judge)


def read_answer(reply: Reply, options: Collection[str]) -> Answer:
    def failure(status: str, detail: str) -> Answer:
        return Answer(status, latency_ms=reply.latency_ms, cost_usd=reply.cost or None, detail=detail[:300])

    if reply.fault:
        return failure(reply.fault.status, reply.fault.message)
    answer = mapping(mapping(reply.payload.get("answers")).get(QUESTION_ID))
    choice = answer.get("choice")
    if answer.get("type") == "refusal":
        return failure("refused", "the model refused to answer")
    if not isinstance(choice, str):
        return failure("resposta_invalida", "the reply holds no choice")
    if choice not in options:
        return failure("escolha_fora_das_opcoes", choice)
    given = mapping(answer.get("probabilities"))
    probabilities = {name: found for name in given if name in options and (found := number(given[name])) is not None}
    # Jev rounds each to two decimals, so the sum drifts more the more options there are.
    total, tolerance = math.fsum(probabilities.values()), max(0.05, 0.005 * len(options)) + 1e-9
    if given and (not total or abs(total - 1) > tolerance or any(number(value) is None for value in given.values())):
        return failure("resposta_invalida", f"the probabilities are not valid; they sum to {total:.2f}")
    return Answer(
        "ok",
        choice,
        number(answer.get("confidence")),
        probabilities,
        reply.latency_ms,
        reply.cost,
        count(mapping(reply.payload.get("usage")).get("input_tokens")),
        string(reply.payload.get("id")),
        string(reply.payload.get("model")),
    )
