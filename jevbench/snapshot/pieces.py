"""What an import remembers, so that the next one need read only what has changed.

An import is a sequence of *pieces*: the conversations of one lineage of files, or those that a reader held back. A
piece depends on nothing but its own files and the pieces with which it shares a *tie*: a response id, a conversation's
name, or a reader that holds something of both. So a piece is kept if its files are the same, and no chain of ties leads
from it to a piece that is new, changed or gone. Whatever carries state from one piece to the next must add a tie.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from jevbench.arrays import Bools, Ints, running_totals
from jevbench.model import Tool
from jevbench.snapshot.catalogs import Offer
from jevbench.snapshot.format import Part
from jevbench.snapshot.parts import are_intact
from jevbench.sources.ancestry import Lineage
from jevbench.sources.findings import Findings
from jevbench.sources.reader import Glance
from jevbench.sources.stamps import Stamp

_FILE = "pieces.msgpack"

Ties = NDArray[np.uint64]


def hashed(ties: Sequence[str]) -> Ties:
    """Two ties that hash alike only cause a needless reading."""
    return pl.Series(ties, dtype=pl.String).hash().to_numpy()


class Piece(Struct, array_like=True, gc=False):
    files: Lineage
    held_by: str  # the reader's name, for a piece with no files
    conversations: int
    ties: int
    findings: Findings
    called: dict[int, list[str]]  # the tools called under each offer, with the offers in order of first use


class Source(Struct, array_like=True, gc=False):
    """A file, as it was before it was read."""

    stamp: Stamp
    glance: Glance


class _Stored(Struct):
    sources: dict[str, Source]
    pieces: list[Piece]
    ties: bytes
    parts: list[Part]
    tools: list[Tool]
    offers: dict[int, tuple[str, str, list[int] | None]]


@dataclass
class Pieces:
    """Pieces, and the parts in `folder` that hold their conversations."""

    folder: Path
    pieces: list[Piece] = field(default_factory=list)
    ties: Ties = field(default_factory=lambda: np.zeros(0, np.uint64))  # piece by piece
    parts: list[Part] = field(default_factory=list)
    offers: dict[int, Offer] = field(default_factory=dict)  # by the numbers that the parts know them by
    sources: dict[str, Source] = field(default_factory=dict)

    def save(self) -> None:
        tools: dict[Tool, int] = {}  # most offers repeat the same long definitions
        offers = {
            number: (family, agent, None if offered is None else [tools.setdefault(t, len(tools)) for t in offered])
            for number, (family, agent, offered) in self.offers.items()
        }
        stored = _Stored(self.sources, self.pieces, self.ties.tobytes(), self.parts, list(tools), offers)
        (self.folder / _FILE).touch(0o600)  # nobody can see this folder yet, so the file need not appear whole
        (self.folder / _FILE).write_bytes(msgspec.msgpack.encode(stored))

    @classmethod
    def load(cls, folder: Path) -> "Pieces":
        """None at all if anything is damaged, since the logs are there to be read again."""
        try:
            stored = msgspec.msgpack.decode((folder / _FILE).read_bytes(), type=_Stored)
        except (OSError, ValueError):
            return cls(folder)
        if not are_intact(folder, stored.parts):
            return cls(folder)
        offers = {
            number: (family, agent, None if positions is None else tuple(stored.tools[at] for at in positions))
            for number, (family, agent, positions) in stored.offers.items()
        }
        return cls(folder, stored.pieces, np.frombuffer(stored.ties, np.uint64), stored.parts, offers, stored.sources)

    @cached_property
    def first_conversation(self) -> Ints:
        """Of each piece, and of one past the last. `first_tie` is alike."""
        return running_totals([piece.conversations for piece in self.pieces])

    @cached_property
    def first_tie(self) -> Ints:
        return running_totals([piece.ties for piece in self.pieces])

    def unchanged(self, lineages: Iterable[Lineage], changed: Collection[str]) -> Bools:
        """The pieces that can be kept, as far as can be told before the `changed` files are read."""
        positions = {piece.files: position for position, piece in enumerate(self.pieces)}
        kept, last = np.array([not piece.files for piece in self.pieces], bool), -1
        for lineage in lineages:
            position = positions.get(lineage, -1)
            # Of two tied pieces the first keeps what they share, so one that has moved counts as changed.
            if position > last and not any(path in changed for path in lineage):
                kept[position], last = True, position
        return self.untied(kept, self.ties[np.repeat(~kept, np.diff(self.first_tie))])

    def untied(self, kept: Bools, ties: Ties) -> Bools:
        """Those of the `kept` pieces to which no chain leads from these ties."""
        kept, counts = kept.copy(), np.diff(self.first_tie)
        while len(ties) and kept.any():
            shared = pl.Series(self.ties).is_in(pl.Series(ties).implode()).arg_true().to_numpy()
            reached = np.zeros(len(kept), bool)
            reached[self.first_tie.searchsorted(shared, "right") - 1] = True
            ties = self.ties[np.repeat(reached & kept, counts)]
            kept &= ~reached
        return kept


@dataclass(frozen=True)
class Kept:
    """Those of an import's pieces that need not be read again."""

    of: Pieces
    mask: Bools

    @classmethod
    def whole(cls, pieces: Pieces) -> "Kept":
        return cls(pieces, np.ones(len(pieces.pieces), bool))

    def __len__(self) -> int:
        return int(self.mask.sum())

    def untied(self, ties: Ties) -> "Kept":
        return Kept(self.of, self.of.untied(self.mask, ties))


def without_ties_between(imports: Sequence[Kept]) -> list[Kept]:
    """Pieces of different imports were read apart, so where they are tied, neither can be kept."""
    each = [pl.Series(kept.of.ties[np.repeat(kept.mask, np.diff(kept.of.first_tie))]).unique() for kept in imports]
    ties = np.sort(pl.concat(each).to_numpy())
    shared = ties[1:][ties[1:] == ties[:-1]]
    return [kept.untied(shared) for kept in imports]
