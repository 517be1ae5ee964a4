"""A router's answers to the steps of a table."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from operator import attrgetter
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jevbench.arrays import NOTHING, RESERVED, Bools, Codes, Floats, Ints, Scores, slim, starts_of_runs
from jevbench.model import NO_TOOL, Answer

STATUSES = (
    *("unasked", "ok", "timeout", "erro_http", "erro_de_rede", "resposta_invalida", "escolha_fora_das_opcoes"),
    *("refused", "blocked", "too_large"),
)
UNASKED, OK = 0, 1
RANKED = 3
_BLOCK = 2**14  # steps ranked at a time, to bound the copy
_STATUS_CODES = {name: code for code, name in enumerate(STATUSES)}


@dataclass(frozen=True, eq=False)
class Answers:
    """One entry per step. Equal and hashed by identity, so that what is worked out from them can be cached."""

    router: str
    variant: str
    status: Codes
    choice: Codes
    confidence: Floats
    ranking: Codes  # steps × RANKED, best first
    probabilities: Callable[[], Scores]  # steps × tools: large, so made when needed
    has_probabilities: bool = True
    model: str | None = None
    server: str | None = None
    label: str | None = None  # tells it from other models in the same report
    latency_ms: Floats | None = None
    cost: Floats | None = None
    tokens: Floats | None = None
    answered_by: Mapping[str, int] = field(default_factory=dict)
    # Steps × tools: the chance that the run calls the tool at this step, or soon enough to load it now. Rows need not
    # sum to 1. None where the router only knows the next step, whose probabilities then stand in.
    need: Callable[[], Scores] | None = None

    @property
    def name(self) -> str:
        return f"{self.router} ({self.label})" if self.label else self.router

    @property
    def mean_latency_ms(self) -> float:
        known = np.zeros(0) if self.latency_ms is None else self.latency_ms[~np.isnan(self.latency_ms)]
        return float(known.mean()) if len(known) else 0.0

    @property
    def ok(self) -> Bools:
        answered: Bools = self.status == OK
        return answered

    def take(self, keep: Bools | NDArray[np.integer]) -> Self:
        arrays = {name: value[keep] for name, value in vars(self).items() if isinstance(value, np.ndarray)}

        def kept(scores: Callable[[], Scores]) -> Callable[[], Scores]:
            return lambda: scores()[keep]

        need = kept(self.need) if self.need else None
        return replace(self, **arrays, probabilities=kept(self.probabilities), need=need)  # type: ignore[arg-type]


def from_probabilities(router: str, variant: str, probabilities: Scores, need: Scores | None = None) -> Answers:
    """Ties rank in column order."""
    n = len(probabilities)
    ranking, confidence = np.full((n, RANKED), NOTHING, np.int32), np.zeros(n)
    for start in range(0, n if probabilities.shape[1] else 0, _BLOCK):
        block, part = np.array(probabilities[start : start + _BLOCK]), slice(start, start + _BLOCK)
        rows = np.arange(len(block))
        for place in range(RANKED):
            best = block.argmax(1)
            values = block[rows, best]
            ranking[part, place] = np.where(values <= 0, NOTHING, best)
            block[rows, best] = 0
            if place == 0:
                confidence[part] = values
    return Answers(
        router=router,
        variant=variant,
        status=np.full(n, OK, np.int8),
        choice=ranking[:, 0],
        confidence=confidence,
        ranking=ranking,
        probabilities=lambda: probabilities,
        need=None if need is None else lambda: need,
    )


def from_records(
    variant: str, by_row: Mapping[int, Answer], n: int, tools: Sequence[str], model: str | None = None
) -> Answers:
    """Ties rank in the order of the stored probabilities; with none, the choice ranks alone."""
    column: dict[str | None, int] = {name: position for position, name in enumerate(tools)}
    column[NO_TOOL] = RESERVED
    rows, records = np.fromiter(by_row, int, len(by_row)), list(by_row.values())

    def numbers(name: str) -> Floats:
        values = np.full(n, np.nan)
        values[rows] = np.array(list(map(attrgetter(name), records)), float)
        return slim(values)

    status, choice = np.full(n, UNASKED), np.full(n, NOTHING)
    status[rows] = [_STATUS_CODES.get(record.status, _STATUS_CODES["resposta_invalida"]) for record in records]
    choice[rows] = [column.get(record.choice, NOTHING) for record in records]
    choice[status != OK] = NOTHING

    stored = [record.probabilities or {} for record in records]
    sizes = np.fromiter(map(len, stored), int, len(stored))
    row = np.repeat(rows, sizes)
    tool = np.fromiter(map(column.get, chain.from_iterable(stored), repeat(NOTHING)), int, len(row))
    value = np.fromiter(chain.from_iterable(map(dict.values, stored)), float, len(row))
    kept = (tool != RESERVED) & (status[row] == OK)
    row, tool, value = row[kept], tool[kept], value[kept]

    ranking = np.full((n, RANKED), NOTHING)
    ranking[:, 0] = np.where(choice >= 0, choice, NOTHING)
    _rank(ranking, row, tool, value.copy())
    likely = (tool >= 0) & (value > 0)
    row, tool, value = row[likely], tool[likely], value[likely]

    def probabilities() -> Scores:
        matrix = np.zeros((n, len(tools)), np.float32)
        matrix[row, tool] = value
        return matrix

    models = Counter(record.detail for record in records if record.status == "ok" and record.detail)
    return Answers(
        router="jev",
        variant=variant,
        status=slim(status),
        choice=slim(choice),
        confidence=numbers("confidence"),
        ranking=slim(ranking),
        probabilities=probabilities,
        has_probabilities=bool(len(row)),
        model=model,
        latency_ms=numbers("latency_ms"),
        cost=numbers("cost_usd"),
        tokens=numbers("input_tokens"),
        answered_by=models,
    )


def _rank(ranking: Ints, row: Ints, tool: Ints, value: Floats) -> None:
    starts = np.flatnonzero(starts_of_runs(row))
    sizes = np.diff(starts, append=len(row))
    for place in range(RANKED if len(row) else 0):
        best = np.flatnonzero((value == np.repeat(np.maximum.reduceat(value, starts), sizes)) & (value > -np.inf))
        best = best[starts_of_runs(row[best])]
        ranking[row[best], place] = tool[best]
        value[best] = -np.inf
