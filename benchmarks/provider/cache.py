"""A prefix cache over the real text of prompts, and what a call used of it."""

import hashlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import accumulate
from typing import Any

import msgspec

from benchmarks.provider.models import Model

LONG = 3600  # a lifetime from here up is written at the higher price
_UNRENEWED = 12 * 3600


def dumps(value: Any) -> str:
    return msgspec.json.encode(value).decode()


@dataclass
class Block:
    """One piece of a prompt."""

    text: str  # two blocks are the same to the cache if this is
    tokens: int
    lifetime: int | None = None  # in seconds, where the block carries a breakpoint


@dataclass(frozen=True)
class Usage:
    """Tokens by price. The first four add up to the prompt."""

    plain: int = 0
    read: int = 0
    written: int = 0
    written_long: int = 0
    output: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def prompt(self) -> int:
        return self.plain + self.read + self.written + self.written_long

    def usd(self, model: Model) -> float:
        cached = self.read * model.read + self.written * model.write + self.written_long * model.long_write
        return ((self.plain + cached) * model.input_price + self.output * model.output_price) / 1e6


def digest(before: str, text: str) -> str:
    return hashlib.sha1(f"{before}\0{text}".encode()).hexdigest()


class PrefixCache:
    """Entries by the digest of their whole prefix. A `scope` is the model, with any key that separates caches."""

    def __init__(self) -> None:
        self.now = 0.0
        self._entries: dict[str, tuple[float, int]] = {}  # when each expires, and its lifetime

    def at_breakpoints(self, scope: str, model: Model, blocks: Sequence[Block], look_back: int | None) -> Usage:
        """Entries exist only where a breakpoint was. Each breakpoint looks at `look_back` blocks, its own included."""
        prefixes = list(accumulate((block.text for block in blocks), digest, initial=scope))[1:]
        sizes = list(accumulate(block.tokens for block in blocks))
        marks = [at for at, block in enumerate(blocks) if block.lifetime and sizes[at] >= model.minimum]
        reach = look_back or len(blocks)
        looked_at = {at for mark in marks for at in range(max(0, mark - reach + 1), mark + 1)}
        hits = [at for at in looked_at if self._is_warm(prefixes[at])]
        read = 0
        if hits:
            read = sizes[max(hits)]
            self._renew(prefixes[max(hits)])
        long_end = max([read, *(sizes[at] for at in marks if blocks[at].lifetime >= LONG)])
        end = max([read, *(sizes[at] for at in marks)])
        for at in marks:
            if self._is_warm(prefixes[at]):
                self._renew(prefixes[at])
            else:
                self._entries[prefixes[at]] = (self.now + blocks[at].lifetime, blocks[at].lifetime)
        return Usage(plain=sizes[-1] - end, read=read, written=end - long_end, written_long=long_end - read)

    def at_intervals(self, scope: str, model: Model, blocks: Sequence[Block], lifetime: int) -> Usage:
        """Entries are made for free at every multiple of the model's interval, also in the middle of a block."""
        before, size, read = scope, 0, 0
        for block in blocks:
            for stop in range(size + model.interval - size % model.interval, size + block.tokens + 1, model.interval):
                if stop >= model.minimum:
                    prefix = digest(before, block.text[: len(block.text) * (stop - size) // block.tokens])
                    if self._is_warm(prefix):
                        read = stop
                    self._entries[prefix] = (self.now + lifetime, lifetime)
            before = digest(before, block.text)
            size += block.tokens
        return Usage(plain=size - read, read=read)

    def _is_warm(self, prefix: str) -> bool:
        return prefix in self._entries and self._entries[prefix][0] > self.now

    def _renew(self, prefix: str) -> None:
        _, lifetime = self._entries[prefix]
        if lifetime != _UNRENEWED:
            self._entries[prefix] = (self.now + lifetime, lifetime)
