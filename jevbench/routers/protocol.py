"""What a free router is. `free.py` lists them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol, TypeVar

from jevbench.jsontext import Json
from jevbench.model import Toolset
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import Table
from jevbench.state.variants import Variant

if TYPE_CHECKING:  # it loads polars, which a live router may not
    from jevbench.snapshot.store import Snapshot

T = TypeVar("T")


class Track(Protocol):
    """Shows progress through a known number of items."""

    def __call__(self, items: Iterable[T], total: int, /) -> Iterable[T]: ...


def untracked(items: Iterable[T], _total: int) -> Iterable[T]:
    return items


@dataclass(frozen=True)
class Replay:
    """The recorded steps to answer."""

    snapshot: "Snapshot"
    table: Table
    variant: Variant
    toolsets: list[Toolset]  # the table's catalogs, as the router is to read them
    track: Track = untracked


@dataclass(frozen=True)
class LiveStep:
    variant: str
    previous: str | None  # the last tool called
    state: Callable[[], Json]  # unmasked, and built only for a router that reads it


class FreeRouter(Protocol):
    """A msgspec Struct of what was learned, tagged with the router's name. An exported file holds it as it is.

    This is all that a live router loads. `builtin.py` has how each one learns, and answers a whole table.
    """

    meaning: ClassVar[str]
    reads_states: ClassVar[bool]  # so the variant matters, and what it learned holds words from the logs

    def live(self, agent: str, tools: Toolset) -> Callable[[LiveStep], Answers]:
        """Prepares to answer one step at a time. The columns are the tools, sorted by name."""
