"""A log with a record for each call repeats the whole history in each. This reads and keeps only what is new."""

from array import array
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from jevbench.jsontext import encode
from jevbench.model import Step, Tool
from jevbench.sources.blocks import Stray
from jevbench.sources.findings import Findings
from jevbench.sources.messages import ItemReader, is_reply
from jevbench.sources.shelf import Place, Shelf
from jevbench.sources.transcript import Transcript

UNKNOWN_SHAPES = "messages or blocks of an unknown shape"

_REQUESTS_KEPT = 64
_REPLIES_TRIED = 12

_STEPS = list[Step]
_Key = tuple[int, bytes]  # a message's position, and the message


def gist(step: Step) -> int:
    """Equal for a reply and for another account of it, which may have lost its ids, namespaces or commentary."""
    made = [(call.tool.rpartition("__")[2], call.arguments) for call in step.calls if not call.hosted]
    return hash(tuple(made) or step.text.replace("\n", "").strip())


def call_ids(step: Step) -> tuple[str, ...]:
    return tuple([call.id for call in step.calls if call.id and not call.hosted])


def chained(link: int, step: Step) -> int:
    """A hash of the history up to and with a step. Results are left out, since agents trim old ones."""
    return hash((link, step.user, gist(step)))


def copy_lead(source: Step, step: Step) -> None:
    """Give a step what led up to it."""
    step.user, step.preamble = source.user, source.preamble
    step.appended = "\n".join(filter(None, (source.appended, step.appended))) or None
    step.compacted |= source.compacted


class History(Struct, eq=False):
    """The steps in a request. Those before `start` are the `base`'s, and the rest are on the shelf."""

    base: "History | None"
    start: int
    links: "array[int]"
    place: Place | list[Step]  # the steps themselves, if no other record can share them
    system: Place | None
    opening: int | None  # a hash of the first thing that the user said
    arrived: tuple[Tool, ...]
    strays: list[Stray]

    @property
    def size(self) -> int:
        return self.start + len(self.links)

    @property
    def link(self) -> int:
        return self.links[-1] if self.links else 0

    def links_backwards(self) -> Iterator[tuple[int, int]]:
        """Each step's link, with the number of steps that it covers."""
        for part, end in self._parts(0):
            for size in range(end, part.start, -1):
                yield size, part.links[size - part.start - 1]

    def steps(self, shelf: Shelf, since: int = 0) -> list[Step]:
        found: list[Step] = []
        for part, end in self._parts(since):
            own = part.place if isinstance(part.place, list) else shelf.get(part.place, _STEPS)
            found[:0] = own[max(0, since - part.start) : end - part.start]
        return found

    def _parts(self, since: int) -> Iterator[tuple["History", int]]:
        part: History | None = self
        end = self.size
        while part and end > since:
            if part.start < end:
                yield part, end
            end = min(end, part.start)
            part = part.base


class _Bookmark(Struct, gc=False):
    """Where to take up another request that begins with the same messages: at the reply of a step."""

    messages: list[Any]
    position: int
    system: str
    history: History
    index: int
    link: int
    lead: Step


class Reading(Struct):
    """A request's history, with its last steps and the one about to be made still at hand."""

    history: History
    recent: list[Step]
    upcoming: Step


class Histories:
    def __init__(self, shelf: Shelf, findings: Findings) -> None:
        self._shelf, self._findings = shelf, findings
        self._bookmarks: dict[_Key, _Bookmark] = {}
        self._left: deque[dict[_Key, _Bookmark]] = deque()  # by each of the latest requests

    def read(
        self, system: str, messages: list[Any], place: str, split_replies: bool = False, is_alone: bool = False
    ) -> Reading:
        """`is_alone` says that no other record shares these messages, and that they are used at once."""
        mark = None if is_alone else self._find_bookmark(system, messages)
        reader = ItemReader(Transcript(), self._findings, split_replies)
        steps, starts = reader.transcript.steps, list[int]()
        reader.transcript.system("" if mark else system)
        for position in range(mark.position if mark else 0, len(messages)):
            reader.feed(messages[position])
            if len(steps) > len(starts):
                starts.append(position)
        report_unknown(reader, place, self._findings)
        upcoming = reader.step()
        steps.pop()
        if mark and steps:
            copy_lead(mark.lead, steps[0])
        history = self._shelve(reader, upcoming, mark, is_alone)

        marks = {}
        for at in range(0 if is_alone else _settled(steps)):
            link = history.links[at - 1] if at else mark.link if mark else 0
            found = _Bookmark(messages, starts[at], system, history, history.start + at, link, steps[at])
            marks[_key(messages, starts[at])] = found
        if marks:
            self._remember(marks)
        return Reading(history, steps[-2:], upcoming)

    def _shelve(self, reader: ItemReader, upcoming: Step, mark: _Bookmark | None, is_alone: bool) -> History:
        steps, link = reader.transcript.steps, mark.link if mark else 0
        links = array("q", [link := chained(link, step) for step in steps])
        first = steps[0] if steps else upcoming
        text, first.system = first.system, None
        place, arrived = steps if is_alone else self._shelf.put(steps), tuple(reader.arrived.values())
        if mark:
            base = mark.history
            arrived = tuple(dict.fromkeys(base.arrived + arrived)) if arrived else base.arrived
            return History(base, mark.index, links, place, base.system, base.opening, arrived, base.strays)
        said = next((step.preamble or step.user for step in (*steps, upcoming) if step.user), None)
        system = self._shelf.put_once(text) if text else None
        return History(None, 0, links, place, system, hash(said) if said else None, arrived, reader.strays)

    def _find_bookmark(self, system: str, messages: list[Any]) -> _Bookmark | None:
        """Not at the last reply, so that the last two steps are always read."""
        replies = (position for position in range(len(messages) - 1, 0, -1) if is_reply(messages[position]))
        latest = list(islice(replies, _REPLIES_TRIED))
        inputs_between = (at for at in range(1, len(latest)) if latest[at] < latest[at - 1] - 1)
        for position in latest[next(inputs_between, len(latest)) :]:
            mark = self._bookmarks.get(_key(messages, position))
            if mark is None or mark.system != system:
                continue
            shared = len(mark.messages) if mark.history.arrived else position  # tools may have come after the mark
            if messages[:shared] == mark.messages[:shared]:
                return mark
        return None

    def _remember(self, marks: dict[_Key, _Bookmark]) -> None:
        self._bookmarks |= marks
        self._left.append(marks)
        if len(self._left) > _REQUESTS_KEPT:
            for key, mark in self._left.popleft().items():
                if self._bookmarks.get(key) is mark:
                    del self._bookmarks[key]


def _key(messages: list[Any], position: int) -> _Key:
    return position, encode(messages[position])


def _settled(steps: list[Step]) -> int:
    """How many steps began with every earlier call answered."""
    for index, step in enumerate(steps):
        for call in step.calls:
            if call.result is None or call.late:
                return index + 1
    return len(steps)


def report_unknown(reader: ItemReader, place: str, findings: Findings) -> None:
    for shape in reader.unknown:
        findings.skip(UNKNOWN_SHAPES, f"{place} ({shape})")
