"""Keeps what an import has read but cannot yet hand on, so that memory stays bounded."""

import tempfile
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

from jevbench.jsontext import encode

T = TypeVar("T")
Place = tuple[int, int]  # offset and length

_IN_MEMORY_BYTES = 32 * 2**20

_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)  # making one for a list is slow


class Shelf:
    """Values in a temporary file that has no name, and so cannot be opened or left behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._end = 0
        self._at_end = True
        self._texts: dict[int, Place] = {}

    def put(self, value: Any) -> Place:
        if not self._at_end:
            self._file.seek(self._end)
        start = self._end
        self._end += self._file.write(encode(value))
        self._at_end = True
        return start, self._end - start

    def put_once(self, text: str) -> Place:
        """For a text that many records repeat."""
        if hash(text) not in self._texts:
            self._texts[hash(text)] = self.put(text)
        return self._texts[hash(text)]

    def get(self, place: Place, kind: type[T]) -> T:
        self._file.seek(place[0])
        self._at_end = False
        value: T = _decoder(kind).decode(self._file.read(place[1]))
        return value

    def close(self) -> None:
        self._file.close()
