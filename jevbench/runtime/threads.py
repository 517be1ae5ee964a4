"""Finds the conversation that a request continues, so that only its new messages are copied, read and logged.

This is a cache. Whatever is decided for a request can be worked out again from the request alone.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple

from jevbench.jsontext import compact, mapping
from jevbench.runtime.history import History, HistoryReader
from jevbench.runtime.likeness import likeness
from jevbench.runtime.memory import Recent
from jevbench.runtime.shapes import MARK, NotUnderstood, blocks_in, describe, plain_message, without
from jevbench.sources.content import as_plain, text_of

_THREADS = 256
_MOST_NEW_MESSAGES = 64

_Key = tuple[str, int, int]  # the agent, the number of messages, and a hash of the last


class Logged(NamedTuple):
    """A call in a log file whose history holds a thread's first messages."""

    file: bytes
    call: str
    length: int


@dataclass(eq=False)
class Thread:
    """Its lists only grow, so the first so many messages stay what one request held."""

    agent: str
    system: str
    reader: HistoryReader
    seen: list[Any] = field(default_factory=list)  # to compare with the caller's
    plain: list[Any] = field(default_factory=list)
    marked: set[int] = field(default_factory=set)  # the positions of those with a cache mark
    logged: Logged | None = None

    def history(self) -> History:
        return self.reader.history(self.plain)

    def shared_with(self, messages: list[Any]) -> int:
        """How many first messages are the same. Callers move their cache marks at each step, which changes nothing."""
        if self.seen == messages[: len(self.seen)]:
            return len(self.seen)
        for position in compress(count(), map(ne, self.seen, messages)):
            plain = plain_message(messages[position])
            if _unmarked(plain) != _unmarked(self.plain[position]):
                return position
            self.seen[position] = likeness(messages[position])
            self._note_marks(position, plain)
        return len(self.seen)

    def extend(self, messages: list[Any]) -> None:
        for message in messages[len(self.seen) :]:
            plain = plain_message(message)
            self._note_marks(len(self.seen), plain)
            self.seen.append(plain if type(message) is dict and message == plain else likeness(message))
            self.plain.append(plain)

    def _note_marks(self, position: int, plain: Any) -> None:
        if any(block.get(MARK) for block in blocks_in(plain)):
            self.marked.add(position)
        else:
            self.marked.discard(position)


class Threads:
    """A thread belongs to one request at a time, from `take` to `put_back`."""

    def __init__(self, injected: tuple[str, ...]) -> None:
        self._injected = injected
        self._threads: Recent[_Key, Thread] = Recent(_THREADS)

    def take(self, agent: str, messages: list[Any], system: Any) -> Thread:
        system = text_of(as_plain(system or None))  # an SDK's marker for "not given" is false
        thread = self._nearest(agent, messages)
        shared = thread.shared_with(messages) if thread else 0
        if thread is None or shared < len(thread.seen) or thread.system != system:
            other, thread = thread, Thread(agent, system, HistoryReader(agent, system, self._injected))
            if other:
                if logged := other.logged:
                    thread.logged = logged._replace(length=min(shared, logged.length))
                self.put_back(other)
        thread.extend(messages)
        return thread

    def put_back(self, thread: Thread) -> None:
        if thread.plain:
            self._threads.put(_key(thread.agent, len(thread.plain), thread.plain[-1]), thread)

    def _nearest(self, agent: str, messages: list[Any]) -> Thread | None:
        for length in range(len(messages), max(0, len(messages) - _MOST_NEW_MESSAGES), -1):
            if thread := self._threads.take(_key(agent, length, plain_message(messages[length - 1]))):
                return thread
        return None


def listed_messages(messages: Any) -> list[Any]:
    if isinstance(messages, str):  # the short form of a Responses input
        return [{"role": "user", "content": messages}]
    if isinstance(messages, Mapping) or not isinstance(messages, Iterable):
        raise NotUnderstood(f"the history is no list of messages ({describe(messages)})")
    return list(messages)


def _key(agent: str, length: int, last: Any) -> _Key:
    return agent, length, hash(compact(_unmarked(last)))


def _unmarked(part: Any) -> Any:
    """With no cache mark, and with a lone block of text as the string that it was before it took one."""
    if not isinstance(part, dict):
        return part
    part = without(part, MARK)
    if isinstance(part.get("content"), list):
        blocks = part["content"] = list(map(_unmarked, part["content"]))
        if len(blocks) == 1 and mapping(blocks[0]).keys() == {"type", "text"}:
            part["content"] = blocks[0]["text"]
    return part
