"""JSON as logs really hold it, and careful access to untyped values."""

import json
import math
import re
from datetime import UTC, datetime
from typing import Any

import msgspec

Json = dict[str, Any]

encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_SURROGATE = re.compile("[\ud800-\udfff]")
_LAST_SECOND = 3e10


def clean(text: str) -> str:
    """Replace lone surrogates, which a string cut inside an emoji leaves behind."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def parse(data: bytes | str) -> Any:
    """Decode JSON. Raises ValueError when it is none, RecursionError when it nests too deeply."""
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeError):
        # JavaScript writes lone surrogates and Python writes NaN; only the slower parser takes them.
        return _decode(compact(json.loads(data)))


def compact(value: Any) -> str:
    try:
        return encode(value).decode()
    except UnicodeEncodeError:
        return encode(_cleaned(value)).decode()


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return clean(value) if isinstance(value, str) else value


def embedded(value: Any) -> Any:
    """A value that some writers store as JSON inside a string."""
    if not isinstance(value, str):
        return value
    try:
        return parse(value)
    except (ValueError, RecursionError):
        return value


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any) -> str | None:
    """A name or an id: a non-empty string, or a whole number as text."""
    if isinstance(value, str):
        return value or None
    return str(value) if type(value) is int else None


def number(value: Any) -> float | None:
    """A finite number that is not negative, also when written as text."""
    if value is None or isinstance(value, bool):
        return None
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return found if 0 <= found < math.inf else None


def count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value < 2**40 else None
    found = None if value is None else number(value)
    return None if found is None else count(int(found))


def instant(value: Any) -> float | None:
    """Seconds since the epoch, from ISO text (UTC unless it says) or from s, ms, µs or ns."""
    if isinstance(value, str) and "-" in value:
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    seconds = number(value)
    while seconds and seconds > _LAST_SECOND:
        seconds /= 1000
    return seconds or None
