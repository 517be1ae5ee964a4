"""What a log format provides. The table of them is in formats.py."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from jevbench.family import Family
from jevbench.jsontext import Json
from jevbench.model import Conversation
from jevbench.sources.ancestry import Origin
from jevbench.sources.files import LogFile
from jevbench.sources.findings import Findings


class Reader(Protocol):
    """Reads the files of one format, for one import."""

    held: int
    """How many records it has kept for `finish`. A file that adds none must neither affect nor depend on others."""

    def read(self, file: LogFile) -> Iterable[Conversation]:
        """The conversations that are complete once this file is read."""

    def finish(self) -> Iterable[Conversation]:
        """Those that were held back, since a later file might have carried them on."""


@dataclass(frozen=True)
class Format:
    """A log format: how to tell it, and how to read it.

    `recognises` gets a record's top-level fields, with their values possibly undecoded. Give `read` where each file
    stands alone, so that files can be read in parallel, and `reader` where a conversation may span files.

    Where one thread's file may copy from another's, `origin` tells whose a file is from its first records, and
    `settle` gets the conversations that `read` gave for all files of one lineage, ancestors first.
    """

    name: str
    recognises: Callable[[Json], bool]
    read: Callable[[LogFile, Family], Iterable[Conversation]] | None = None
    reader: Callable[[Findings], Reader] | None = None
    family: str = "generic"  # the file in catalogs/ whose facts `read` gets
    aliases: Sequence[str] = ()  # other names that --format takes
    origin: Callable[[LogFile], Origin | None] | None = None
    settle: Callable[[Iterable[Conversation], Findings], Iterable[Conversation]] | None = None


def has_keys(*signatures: set[str]) -> Callable[[Json], bool]:
    """Recognises a record that has every key of any one signature."""
    mentioned = set[str]().union(*signatures)  # most records are ruled out by this alone
    return lambda fields: not mentioned.isdisjoint(fields) and any(map(fields.keys().__ge__, signatures))
