"""From a log file to JSON records."""

import codecs
import io
import json
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import msgspec
from msgspec import Raw

from jevbench.errors import JevbenchError
from jevbench.jsontext import Json, compact, encode, parse
from jevbench.sources import unpacking
from jevbench.sources.findings import Findings
from jevbench.sources.stamps import without_suffix

MAX_LINE_BYTES = 256 * 2**20
MAX_DOCUMENT_BYTES = 2 * 2**30
_BRACE, _BRACKET, _LINE_BREAK = b"{[\n"
_SNIFFED_BYTES = 2**16
_GLANCED_BYTES = 2**13
_SNIFFED_LINES = 20
_UNCHECKED_BYTES = 16 * 2**20  # a longer line is measured before it is read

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
    """A file of JSON, JSON Lines or a JSON array, compressed or not, as a stream of records."""

    def __init__(self, path: Path, findings: Findings, glance: bool = False) -> None:
        """With `glance`, a record that is too large to look at quickly is refused."""
        self.path = path
        self.glance = glance
        self.findings = findings
        self.stem = without_suffix(path.name)
        self.damage: list[tuple[int, str]] = []
        self.sound = 0
        self.unfinished_line = 0
        self._reading = self._read()
        self._records: Iterator[Record] = self._reading
        self._examined: tuple[bytes, dict[str, Any]] = b"", {}

    def close(self) -> None:
        """For a file that was not read to its end, which would stay open until the next garbage collection."""
        self._reading.close()

    def fields_of(self, record: bytes) -> dict[str, Any]:
        """The first record, which may be long, tells both how the file is laid out and what its format is."""
        if record is not self._examined[0]:
            self._examined = record, fields_of(record)
        return self._examined[1]

    def peek(self, most: int) -> Iterator[bytes]:
        """The first records, which stay to be read."""
        rest, seen = self._records, list[Record]()
        self._records = chain(seen, rest)
        for record in islice(rest, most):
            seen.append(record)
            yield record[1]

    def peek_decoded(self, decode: Callable[[bytes], T], most: int) -> Iterator[T]:
        """Those of the first records that are sound."""
        for record in self.peek(most):
            try:
                yield decode(_repaired(record) if b"\\ud" in record else record)
            except (ValueError, RecursionError):
                continue

    def decoded(self, decode: Callable[[bytes], T]) -> Iterator[tuple[int, T]]:
        for line, record in self._records:
            try:
                try:
                    value = decode(record)
                except msgspec.DecodeError:
                    value = decode(_repaired(record))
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
        damage = [entry for entry in self.damage if entry[0] != self.unfinished_line or not self.sound]
        if len(damage) > self.sound:
            line, reason = damage[0]
            raise JevbenchError(
                f"{self.path} is mostly damaged: {len(damage)} of {len(damage) + self.sound} records cannot be read "
                f"(line {line}: {reason}). Repair it or move it away."
            )
        for line, reason in self.damage:
            self.findings.skip("damaged lines", f"{self.path}:{line} ({reason})")

    def _read(self) -> Generator[Record, None, None]:
        with ExitStack() as stack:
            try:
                for line, record in _Splitter(self, stack).records():
                    if record[0] == _BRACKET:
                        yield from ((line, item) for item in _items(record))
                    else:
                        yield line, record
            except FileNotFoundError:
                raise NoLog("it has just been deleted") from None
            except (*unpacking.DAMAGE, UnicodeDecodeError):
                if not self.sound:
                    raise NoLog("it is cut short, or its compression is damaged") from None
                self.damage.append((self.sound + len(self.damage) + 1, "the file is cut short here"))


class _Splitter:
    """Cuts an open file into lines or documents, and refuses one that is too large before it is in memory."""

    def __init__(self, log: LogFile, stack: ExitStack) -> None:
        self._log = log
        self._scout: unpacking.Scout | None = unpacking.Scout(log.path, stack)
        stream, is_packed = unpacking.open_unpacked(log.path, stack, _GLANCED_BYTES if log.glance else _SNIFFED_BYTES)
        buffered: Any = io.BufferedReader(cast(io.RawIOBase, stream), _SNIFFED_BYTES) if is_packed else stream
        self._file: IO[bytes] = buffered
        head = buffered.peek(_SNIFFED_BYTES)[:_SNIFFED_BYTES]
        encoding = json.detect_encoding(head)
        is_utf8 = encoding.startswith("utf-8")
        if not (is_utf8 and head.startswith(b"{")):
            text = head.decode(encoding, "replace")
            if not text or text.isspace():
                raise NoLog("it is empty, or cut short" if is_packed else "it is empty")
            if not re.search(r"(?m)^[ \t]*[\[{]", text):
                raise NoLog("it is not JSON")
        if not is_utf8:
            text = self._rest(b"", MAX_DOCUMENT_BYTES, line=1, one_line=False).decode(encoding)
            self._file, self._scout = io.BytesIO(text.encode()), None

    def records(self) -> Iterator[Record]:
        lines = self._lines()
        head = list(islice(lines, 2))
        if len(head) > 1 and not self._log.fields_of(head[0][1]):
            head += islice(lines, _SNIFFED_LINES)
            if not _are_json_lines([text for _, text in head]):
                beginning = b"".join(text for _, text in head).lstrip()
                return _documents(self._rest(beginning, MAX_DOCUMENT_BYTES, line=1, one_line=False))
        return chain(head, lines)

    def _lines(self) -> Iterator[Record]:
        unchecked = min(_UNCHECKED_BYTES, MAX_LINE_BYTES)
        for number, text in enumerate(iter(partial(self._file.readline, unchecked), b""), 1):
            if text[0] == _BRACE and text[-1] == _LINE_BREAK:
                yield number, text
                continue
            if len(text) == unchecked and text[-1] != _LINE_BREAK:
                limit = MAX_LINE_BYTES if number > 1 else MAX_DOCUMENT_BYTES  # the first may be a whole document
                text = self._rest(text, limit, number, one_line=True)
            if text[-1] != _LINE_BREAK:
                self._log.unfinished_line = number
            if (text := text.removeprefix(codecs.BOM_UTF8)) and not text.isspace():
                yield number, text

    def _rest(self, beginning: bytes, limit: int, line: int, one_line: bool) -> bytes:
        size, limit = len(beginning), _UNCHECKED_BYTES if self._log.glance else limit
        unquoted = 0  # a document may be far larger than a line, but no one value in it is
        for chunk in self._scout.chunks(self._file.tell(), one_line) if self._scout else ():
            size += len(chunk)
            unquoted = 0 if b'"' in chunk else unquoted + len(chunk)
            if size > limit or unquoted > MAX_LINE_BYTES:
                most = limit if size > limit else MAX_LINE_BYTES
                raise JevbenchError(f"{self._log.path}:{line} holds a record of over {most // 2**20} MiB. Split it.")
        return beginning + (self._file.readline() if one_line else self._file.read())


def _repaired(record: bytes) -> bytes:
    """Without the lone surrogates and NaNs that only the slower parser takes."""
    return encode(parse(record))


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
