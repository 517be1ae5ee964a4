"""The local router, in two stages.

The first guesses the next tool: a softmax over the tools on offer, linear in a step's features and signals. The second
weighs that guess against other evidence, once for the next tool, and once for each tool that the run will soon need.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct

from jevbench.arrays import Bools, Ints, Scores
from jevbench.model import Toolset
from jevbench.routers.answers import Answers, from_probabilities
from jevbench.routers.features import Reading, read
from jevbench.routers.matching import N_SIGNALS, USED, Profile, ToolIndex, share_of_best
from jevbench.routers.precedents import Precedents
from jevbench.routers.protocol import LiveStep
from jevbench.routers.words import bags_of
from jevbench.sparse import ABSENT, Sparse, numbered, numbers_of
from jevbench.state.glimpses import glimpses_of

# What the second stage weighs. A file names the weights that it has, and the others are 0.
EVIDENCE = (
    "guess",
    "guess when fresh",
    "precedent",
    "precedent when fresh",
    "precedent when used",
    "usual",
    "relevance",
    "relevance when fresh",
    "relevance by usual",
    "server relevance",
    "server used",
    "used",
    "always",
    "fresh",
    "since request",
    "novelty",
)

_LEAST_LOGIT = -60
_LEAST_GUESS = -16
_LEAST_SHARE = 0.02
_LIVE_REQUESTS = 256


class Forecast(NamedTuple):
    """Steps × tools."""

    probabilities: Scores  # of the next call, given that there is one
    need: Scores  # see `Answers.need`

    def as_answers(self, variant: str) -> Answers:
        return from_probabilities("local", variant, self.probabilities, self.need)


class RequestEvidence(NamedTuple):
    """Distinct requests × tools: what follows from a request's words alone."""

    precedent: Scores
    relevance: Scores
    server_relevance: Scores


class _Columns(NamedTuple):
    """For each tool of an index."""

    own: Ints  # where it stands in `Local._matrix`
    precedent: Ints  # and among the precedents
    usual: Scores  # the logarithm of its share of turns


@dataclass(slots=True)
class Evidence:
    guess: Scores  # steps × tools: the first stage's log-probabilities
    values: Scores  # EVIDENCE × steps × tools
    used: Bools  # steps × tools: already called in this run


class Vocabulary:
    """Finds the row of weights for each feature of a reading."""

    def __init__(self, rows: Mapping[str, Mapping[str, int]]) -> None:
        self.size = sum(map(len, rows.values()))
        self._role, self._term = numbered(rows), numbered({term: None for terms in rows.values() for term in terms})
        self._rows = np.full((len(self._role) + 1, len(self._term) + 1), ABSENT, np.int32)
        for role, terms in enumerate(rows.values()):
            self._rows[role, numbers_of(list(terms), self._term)] = list(terms.values())

    def features(self, reading: Reading) -> Sparse:
        """Steps × rows of weights."""
        role = numbers_of(reading.roles, self._role)[reading.role]
        term = numbers_of(reading.terms, self._term)[reading.features.columns]
        return reading.features.moved_to(self._rows[role, term], self.size)


class Local(Struct, dict=True, omit_defaults=True, tag="local", tag_field="kind"):
    """What the router learned. With the fields that have defaults left out, it is the first stage alone."""

    vocabulary: dict[str, dict[str, int]]  # role -> term -> its row of weights
    tools: list[str]  # those with weights of their own; any other is ranked by what all tools share
    weights: bytes  # features × tools, as little-endian float32
    signal_weights: list[float]
    novelty_weights: bytes = b""  # one for each feature: whether a tool that is new to the run comes next
    precedents: Precedents = Precedents()
    profiles: dict[str, Profile] = {}
    next_weights: dict[str, float] = {}  # by EVIDENCE, as is the next; both correct the guess
    need_weights: dict[str, float] = {}

    meaning: ClassVar[str] = "learned from the tuning half"
    reads_states: ClassVar[bool] = True

    def __post_init__(self) -> None:
        rows = sorted(row for features in self.vocabulary.values() for row in features.values())
        fits = len(self.weights) == 4 * len(rows) * len(self.tools) and len(self.novelty_weights) in (0, 4 * len(rows))
        if not fits or len(self.signal_weights) != N_SIGNALS or rows != list(range(len(rows))):
            raise ValueError("the local router's weights do not fit its vocabulary")
        if unknown := {*self.next_weights, *self.need_weights}.difference(EVIDENCE):
            raise ValueError(f"the local router weighs unknown evidence: {', '.join(sorted(unknown))}")

    def live(self, agent: str, tools: Toolset) -> Callable[[LiveStep], Answers]:
        index = ToolIndex(tools, self.profiles)

        @lru_cache(maxsize=_LIVE_REQUESTS)  # every step of a turn has the same one
        def of_request(request: str) -> RequestEvidence:
            return self._of_requests(*bags_of([request]), index)

        def answer(step: LiveStep) -> Answers:
            reading = read(glimpses_of([step.state()]))
            return self.forecast(reading, index, of_request(reading.texts[0])).as_answers(step.variant)

        return answer

    def forecast(self, reading: Reading, index: ToolIndex, of_requests: RequestEvidence | None = None) -> Forecast:
        evidence = self.evidence(reading, index, of_requests)
        for_next, for_need = evidence.guess + _weighted(self._second_stage, evidence.values)
        probabilities = np.exp(log_softmax(for_next))
        need = 1 / (1 + np.exp(-np.maximum(for_need, _LEAST_LOGIT)))
        # Need is learned on tools that are new to the run. One that it has called is loaded, as a rule.
        return Forecast(probabilities, np.where(evidence.used, probabilities, need))

    def evidence(self, reading: Reading, index: ToolIndex, of_requests: RequestEvidence | None = None) -> Evidence:
        """Pass `of_requests` where that part is known already."""
        own_column, _, usual = self._columns(index)
        signals = index.signals(reading)
        learned = self._vocabulary.features(reading) @ self._matrix
        guess = log_softmax(_weighted(self._signal_weights, signals)[0] + learned[:, own_column])

        of_requests = of_requests or self._of_requests(*reading.requests(), index)
        precedent, relevance, server_relevance = (part.take(reading.text[0], 0) for part in of_requests)
        used = signals[USED]
        bounded, fresh = np.maximum(guess, _LEAST_GUESS), reading.glimpses.fresh[:, None]
        named = {
            "guess": bounded,
            "guess when fresh": bounded * fresh,
            "precedent": precedent,
            "precedent when fresh": precedent * fresh,
            "precedent when used": precedent * used,
            "usual": usual,
            "relevance": relevance,
            "relevance when fresh": relevance * fresh,
            "relevance by usual": relevance * usual,
            "server relevance": server_relevance,
            "server used": index.server_means(used) > 0,
            "used": used,
            "always": 1,
            "fresh": fresh,
            "since request": np.log1p(reading.glimpses.since_request)[:, None],
            "novelty": -np.logaddexp(0, -learned[:, :1]),
        }
        values = np.empty((len(EVIDENCE), *guess.shape), np.float32)
        for row, name in enumerate(EVIDENCE):
            values[row] = named[name]
        return Evidence(guess, values, used > 0)

    def _of_requests(self, requests: Sparse, terms: Sequence[str], index: ToolIndex) -> RequestEvidence:
        weighted, vectors = self.precedents.weigh(requests, terms)
        expected = self.precedents.expected(vectors)[:, self._columns(index).precedent]
        relevance = index.relevance(weighted, terms)
        return RequestEvidence(
            precedent=np.log(np.maximum(expected, 0) + _LEAST_SHARE),
            relevance=relevance,
            server_relevance=share_of_best(index.server_means(relevance**2)),
        )

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.vocabulary)

    @cached_property
    def _matrix(self) -> Scores:
        """Features × novelty, a column of zeros for tools with no weights of their own, and then `tools`."""
        matrix = np.zeros((self._vocabulary.size, 2 + len(self.tools)), np.float32)
        matrix[:, 2:] = np.frombuffer(self.weights, "<f4").reshape(len(matrix), len(self.tools))
        if self.novelty_weights:
            matrix[:, 0] = np.frombuffer(self.novelty_weights, "<f4")
        return matrix

    @cached_property
    def _signal_weights(self) -> Scores:
        return np.array([self.signal_weights], np.float32)

    @cached_property
    def _second_stage(self) -> Scores:
        heads = self.next_weights, self.need_weights
        return np.array([[weights.get(name, 0) for name in EVIDENCE] for weights in heads], np.float32)

    @cached_property
    def _known_columns(self) -> WeakKeyDictionary[ToolIndex, _Columns]:
        return WeakKeyDictionary()

    def _columns(self, index: ToolIndex) -> _Columns:
        if index not in self._known_columns:
            own = numbers_of(index.names, numbered(self.tools)) + 2
            precedent = numbers_of(index.names, numbered(self.precedents.tools))
            self._known_columns[index] = _Columns(own, precedent, np.log(self.precedents.usual[precedent]))
        return self._known_columns[index]


def _weighted(weights: Scores, planes: Scores) -> Scores:
    """For each row of weights, the weighted sum of the planes."""
    sums: Scores = (weights @ planes.reshape(len(planes), -1)).reshape(len(weights), *planes.shape[1:])
    return sums


def log_softmax(logits: Scores) -> Scores:
    shifted: Scores = np.maximum(logits - logits.max(1, keepdims=True), _LEAST_LOGIT)
    shifted -= np.log(np.exp(shifted).sum(1, keepdims=True))
    return shifted
