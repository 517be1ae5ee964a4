"""An agent sends nearly the same messages and tools at every step. These read only what is new."""

import copy
import threading
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, Generic, TypeVar

import msgspec

from jevbench.model import Step, Tool, Toolset
from jevbench.runtime.decision import as_json
from jevbench.sources.messages import feed, text_of
from jevbench.sources.tools import summary_of
from jevbench.sources.transcript import Transcript

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Recent(Generic[K, V]):
    """A dict that threads share, and that forgets its oldest entries."""

    def __init__(self, most: int) -> None:
        self._entries: dict[K, V] = {}
        self._most, self._lock = most, threading.Lock()

    def get(self, key: K) -> V | None:
        return self._entries.get(key)

    def take(self, key: K) -> V | None:
        with self._lock:
            return self._entries.pop(key, None)

    def put(self, key: K, value: V) -> None:
        with self._lock:
            self._entries[key] = value
            if len(self._entries) > self._most:
                del self._entries[next(iter(self._entries))]


def _remembered(value: Any) -> Any:
    """New containers around the same strings: quick to compare, and safe from the caller's later changes."""
    try:
        return msgspec.to_builtins(value)
    except TypeError:  # an SDK's object
        return copy.deepcopy(value)


class Histories:
    def __init__(self, injected: tuple[str, ...]) -> None:
        self._injected = injected
        self._read: Recent[int, tuple[list[Any], Transcript]] = Recent(64)

    def steps(self, messages: Any, system: Any) -> list[Step]:
        """The steps so far, and the one about to be made."""
        messages, system = list(messages), text_of(system)
        opening = hash((system, *(text_of(as_json(message).get("content")) for message in messages[:2])))
        known = self._read.take(opening)
        if known is None or messages[: len(known[0])] != known[0]:
            known = [], Transcript(injected=self._injected)
            known[1].system(system)
        seen, transcript = known
        fresh = messages[len(seen) :]
        feed(transcript, map(as_json, fresh))
        seen += map(_remembered, fresh)
        steps = [*transcript.steps, transcript.upcoming()]
        self._read.put(opening, known)
        return steps


def read_catalog(tools: list[Any]) -> tuple[list[str | None], Toolset]:
    """Each definition's name, and the distinct tools. No router reads a schema, so none is even compared."""
    return _catalog(tuple([summary_of(tool if type(tool) is dict else as_json(tool)) for tool in tools]))


@lru_cache(maxsize=64)
def _catalog(summaries: tuple[tuple[str | None, str | None], ...]) -> tuple[list[str | None], Toolset]:
    distinct = {name: Tool(name, description) for name, description in summaries if name}
    return [name for name, _ in summaries], tuple(distinct.values())
