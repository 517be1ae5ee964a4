"""What the local router reads in a state: facts and words, and how well each tool fits them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np

from jevbench.arrays import Scores
from jevbench.jsontext import Json
from jevbench.model import Tool

_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][a-zß-ÿ]+|[^\W\d_\x00-\xff]+")
_SHAPE = re.compile(r"[^\W\d]+|\b[01]\b")
_ONLY_LETTERS = bytes(byte if byte > 127 or chr(byte).isalpha() else 32 for byte in range(256))
_STEM_LENGTH = 6
_TEXTS = ("request", "said", "result", "arguments")
_RECENT = 3
_FACT_WEIGHT = 0.8
N_SIGNALS = _RECENT + 4 + 3 * len(_TEXTS) + 2

Words = frozenset[str]


@lru_cache(maxsize=2**16)
def _stems(letters: bytes) -> tuple[str, ...]:
    """Lower-case word beginnings: a crude stemmer that needs no language."""
    return tuple(word.lower().removesuffix("s")[:_STEM_LENGTH] for word in _WORD.findall(letters.decode()))


@lru_cache(maxsize=2048)  # a text recurs in the next few states
def words(text: str) -> Words:
    runs = text.encode(errors="replace").translate(_ONLY_LETTERS).split()
    return frozenset(chain.from_iterable(map(_stems, runs)))


@dataclass(frozen=True)
class Reading:
    bags: list[tuple[str, Words, float]]  # features by role, with the weight that each of them has
    texts: tuple[str, ...]  # as in _TEXTS
    recent: list[str]  # tools, latest first
    counts: dict[str, int]
    fresh: bool  # the user has just spoken


def _size(count: int) -> int:
    return count if count < 4 else count.bit_length() + 1


def read_state(state: Json) -> Reading:
    """Works on any variant; fields that the variant lacks add nothing."""
    entries, turn = state["passos_recentes"], state.get("turno", {})
    calls = [entry for entry in entries if entry["ferramenta"] is not None]
    trail = [tool for step in state.get("trilha", ())[-20:] if step for tool in step.split("+")]
    recent = ([call["ferramenta"] for call in calls] if len(calls) >= min(len(trail), _RECENT) else trail)[::-1]
    counts = (turn or state.get("progresso", {})).get("chamadas_por_ferramenta") or dict.fromkeys(recent + trail, 1)
    since_request = turn.get("passos_desde_o_pedido", len(entries))
    fresh = since_request == 0 if turn else not entries and not trail
    last, second, third = [*recent, "", "", ""][:3]
    said = next((entry["texto_do_modelo"] for entry in reversed(entries) if "texto_do_modelo" in entry), "")
    result, arguments = (calls[-1]["resultado"], calls[-1]["argumentos"]) if calls else ("", "")
    opening = _SHAPE.findall(result[:120].lower())
    before = calls[-2] if len(calls) > 1 else {"resultado": "", "argumentos": ""}
    facts = [
        "always",
        f"agent {state['agente']}",
        f"fresh {fresh}",
        f"last {last}",
        f"last {last} fresh {fresh}",
        f"last {last} after {second}",
        f"last {last} after {second} {third}",
        f"last {last} since {_size(since_request)}",
        f"last {last} times {_size(counts.get(last, 0))}",
        f"last {last} length {len(result).bit_length()}",
        *(f"last {last} begins {' '.join(opening[:length])}" for length in (2, 4, 8)),
        f"last {last} called with {' '.join(_SHAPE.findall(arguments[:40].lower())[:2])}",
        f"{second} called with {' '.join(_SHAPE.findall(before['argumentos'][:40].lower())[:2])} then {last}",
        f"{second} began {' '.join(_SHAPE.findall(before['resultado'][:60].lower())[:3])} then {last}",
        f"steps {_size(turn.get('passos_anteriores', len(entries)))}",
        *(f"used {tool}" for tool in counts),
    ]
    request = state["pedido"]
    # A request that was just made says what comes next. Later it is the same at every step, and only invites
    # memorising the execution, so the latest result counts instead.
    if fresh:
        bags = [
            ("new talk", words(request) | words(said), 4.0),
            ("new request", words(request), 4.0),
            ("new said", words(said), 2.0),
        ]
    else:
        bags = [
            ("request", words(request), 0.6),
            ("said", words(said), 2.0),
            ("result", words(result), 2.0),
            (f"result of {last}", words(result[:150]), 1.4),
            ("arguments", words(arguments), 1.2),
        ]
    bags = [(role, bag, weight / math.sqrt(len(bag) + 3)) for role, bag, weight in bags]
    bags.append(("fact", frozenset(facts), _FACT_WEIGHT))
    return Reading(bags, (request, said, result, arguments), recent[:_RECENT], counts, fresh)


class ToolIndex:
    """The words of each tool's name and description, weighted by how few of the tools share them."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        tools = sorted(tools, key=lambda tool: tool.name)  # as the columns of a table are
        self.names = [tool.name for tool in tools]
        self._column = {name: position for position, name in enumerate(self.names)}
        self._short = [name.rpartition("__")[2] for name in self.names]
        self._servers = np.unique([name.rpartition("__")[0] for name in self.names], return_inverse=True)[1]
        self._several_servers = bool(self._servers.any())
        in_names = [words(name) for name in self._short]
        in_descriptions = [words((tool.description or "")[:400]) for tool in tools]
        vocabulary = sorted(frozenset().union(*in_names, *in_descriptions))
        self._word_row = {word: row for row, word in enumerate(vocabulary)}
        self._words = frozenset(vocabulary)
        by_name = self._weigh(in_names, 1)
        self._weights = np.hstack([by_name, self._weigh(in_descriptions, 2), np.zeros_like(by_name)])
        self.match = lru_cache(maxsize=64)(self._match)

    def _weigh(self, bags: list[Words], norm: int) -> Scores:
        weights = np.zeros((len(self._word_row), len(bags)), np.float32)
        for column, bag in enumerate(bags):
            weights[[self._word_row[word] for word in bag], column] = 1
        weights *= np.log((len(bags) + 1) / np.maximum(weights.sum(1, keepdims=True), 1))
        scaled: Scores = weights / np.maximum(np.linalg.norm(weights, norm, axis=0), 1e-6)
        return scaled

    def _match(self, text: str) -> Scores:
        """Three rows: the text's overlap with each name, with each description, and whether it names the tool."""
        rows = sorted(map(self._word_row.__getitem__, words(text) & self._words))
        match: Scores = self._weights.take(rows, 0).sum(0).reshape(3, -1)
        for column in (match[0] > 0.999).nonzero()[0].tolist():
            match[2, column] = self._short[column] in text
        return match

    def signals(self, reading: Reading) -> Scores:
        """Signals × tools. Their weights are shared by all tools, so they also rank a tool never seen in training."""
        signals = np.zeros((N_SIGNALS, len(self.names)), np.float32)
        for place, tool in enumerate(reading.recent):
            if (column := self._column.get(tool)) is not None:
                signals[place, column] = 1
                if place == 0:
                    signals[_RECENT, column] = reading.fresh
                    if self._several_servers:
                        signals[_RECENT + 1] = self._servers == self._servers[column]
        for tool, times in reading.counts.items():
            if (column := self._column.get(tool)) is not None:
                signals[_RECENT + 2, column] = 1
                signals[_RECENT + 3, column] = math.log(times)
        for position, text in enumerate(reading.texts):
            start = _RECENT + 4 + 3 * position
            signals[start : start + 3] = self.match(text)
        if reading.fresh:
            signals[-2:] = self.match(reading.texts[0])[:2]
        return signals
