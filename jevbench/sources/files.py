"""From a log file to JSON records."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import msgspec
from msgspec import Raw

from jevbench.errors import JevbenchError
from jevbench.jsontext import Json, compact, encode, parse
from jevbench.sources.findings import Findings

MAX_LINE_BYTES = 256 * 2**20
MAX_DOCUMENT_BYTES = 2 * 2**30
_BRACE, _BRACKET, _LINE_BREAK = b"{[\n"
_SNIFFED_BYTES = 2**16
_SNIFFED_LINES = 20

T = TypeVar("T")
Record = tuple[int, bytes]  # line number and JSON text

_split_array = msgspec.json.Decoder(list[Raw]).decode
_split_object = msgspec.json.Decoder(dict[str, Raw]).decode


class NoLog(Exception):
    """The file is not a log; the message says why."""


def fields_of(record: bytes) -> dict[str, Any]:
    """A record's top-level keys, without the cost of decoding its values. Empty when it is no JSON object."""
    try:
        return _split_object(record)
    except msgspec.ValidationError:
        return {}
    except (ValueError, RecursionError):
        try:
            value = parse(record)
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}


class LogFile:
    """A file of JSON, JSON Lines or a JSON array, gzipped or not, as a stream of records."""

    def __init__(self, path: Path, findings: Findings) -> None:
        self.path = path
        self.findings = findings
        self.stem = path.name.removesuffix(".gz").rsplit(".", 1)[0]
        self.damage: list[tuple[int, str]] = []
        self.sound = 0
        self._unfinished_line = 0
        self._records = self._read()

    def peek(self, most: int) -> Iterator[bytes]:
        """The first records, which stay to be read."""
        rest, seen = self._records, list[Record]()
        self._records = chain(seen, rest)
        for record in islice(rest, most):
            seen.append(record)
            yield record[1]

    def decoded(self, decode: Callable[[bytes], T]) -> Iterator[tuple[int, T]]:
        for line, record in self._records:
            try:
                try:
                    value = decode(record)
                except msgspec.DecodeError:
                    value = decode(encode(parse(record)))
            except msgspec.ValidationError as error:
                self.damage.append((line, f"unexpected shape: {error}"))
            except UnicodeDecodeError:
                self.damage.append((line, "not UTF-8; save the file as UTF-8"))
            except ValueError:
                self.damage.append((line, "not valid JSON"))
            except RecursionError:
                self.damage.append((line, "nested too deeply"))
            else:
                self.sound += 1
                yield line, value

    def objects(self) -> Iterator[tuple[int, Json]]:
        return self.decoded(msgspec.json.Decoder(Json).decode)

    def account_for_damage(self) -> None:
        # A last line with no line break is one that is still being written.
        damage = [entry for entry in self.damage if entry[0] != self._unfinished_line or not self.sound]
        if len(damage) > self.sound:
            line, reason = damage[0]
            raise JevbenchError(
                f"{self.path} is mostly damaged: {len(damage)} of {len(damage) + self.sound} records cannot be read "
                f"(line {line}: {reason}). Repair it or move it away."
            )
        for line, reason in self.damage:
            self.findings.skip("damaged lines", f"{self.path}:{line} ({reason})")

    def _read(self) -> Iterator[Record]:
        with ExitStack() as stack:
            try:
                for line, record in self._split(self._open(stack)):
                    if record[0] == _BRACKET:
                        yield from ((line, item) for item in _items(record))
                    else:
                        yield line, record
            except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeDecodeError):
                if not self.sound:
                    raise NoLog("it is cut short, or its compression is damaged") from None
                self.damage.append((self.sound + len(self.damage) + 1, "the file is cut short here"))

    def _open(self, stack: ExitStack) -> IO[bytes]:
        plain = stack.enter_context(io.BufferedReader(io.FileIO(self.path), _SNIFFED_BYTES))
        file: io.BufferedReader[Any] = plain
        if plain.peek(2).startswith(b"\x1f\x8b"):
            file = io.BufferedReader(cast(io.RawIOBase, gzip.GzipFile(fileobj=plain)), _SNIFFED_BYTES)
        head = file.peek(_SNIFFED_BYTES)[:_SNIFFED_BYTES]
        encoding = json.detect_encoding(head)
        text = head.decode(encoding, "replace")
        if not text or text.isspace():
            raise NoLog("it is empty")
        if head.startswith(b"\x28\xb5\x2f\xfd"):
            raise NoLog("it is compressed with zstd; unpack it first")
        if not re.search(r"(?m)^[ \t]*[\[{]", text):
            raise NoLog("it is not JSON")
        if encoding.startswith("utf-8"):
            return file
        return io.BytesIO(file.read(MAX_DOCUMENT_BYTES).decode(encoding).encode())

    def _split(self, file: IO[bytes]) -> Iterator[Record]:
        lines = self._lines(file)
        head = list(islice(lines, 2))
        if len(head) > 1 and not fields_of(head[0][1]):
            head += islice(lines, _SNIFFED_LINES)
            if not _are_json_lines([text for _, text in head]):
                rest = file.read(MAX_DOCUMENT_BYTES)
                self._limit(len(rest) + 1, MAX_DOCUMENT_BYTES, 1)
                yield from _documents(b"".join(text for _, text in head).lstrip() + rest)
                return
        yield from chain(head, lines)

    def _lines(self, file: IO[bytes]) -> Iterator[Record]:
        number, limit = 0, MAX_DOCUMENT_BYTES  # the first line may be a whole document
        while text := file.readline(limit + 1):
            number += 1
            is_plain = text[0] == _BRACE and text[-1] == _LINE_BREAK and len(text) <= limit
            if not is_plain:
                self._limit(len(text), limit, number)
                self._unfinished_line = number * (text[-1] != _LINE_BREAK)
                text = text.removeprefix(codecs.BOM_UTF8)
            limit = MAX_LINE_BYTES
            if is_plain or text.strip():
                yield number, text

    def _limit(self, size: int, limit: int, line: int) -> None:
        if size > limit:
            raise JevbenchError(f"{self.path}:{line} holds a record of over {limit // 2**20} MiB. Split it.")


def _are_json_lines(lines: list[bytes]) -> bool:
    if lines[0].strip() in (b"[", b"{"):
        return False
    if lines[0].startswith(b"[") and lines[0].rstrip().endswith(b"]"):
        return True
    return any(line.startswith(b"{") and fields_of(line) for line in lines[1:])


def _documents(data: bytes) -> Iterator[Record]:
    """One indented document, or several in a row, as jq prints them."""
    line = 1
    for document in re.split(rb"(?<=\n[\]}])\s*\n(?=[\[{])", data):
        yield line, document
        line += document.count(b"\n") + 1


def _items(array: bytes) -> list[bytes]:
    try:
        try:
            items = [bytes(item) for item in _split_array(array)]
        except msgspec.DecodeError:
            items = [compact(item).encode() for item in parse(array)]
    except (ValueError, RecursionError):
        return [array]  # counted as damaged when it is decoded
    return [b'{"messages":%s}' % array] if items and "role" in fields_of(items[0]) else items
