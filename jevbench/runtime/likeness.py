"""Shows whether the caller's messages or tools are still what they were, be they new objects or edited in place."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from jevbench.jsontext import compact
from jevbench.sources.content import as_plain


def likeness(value: Any, ignored: Collection[str] = ()) -> Any:
    """Equal to whatever holds what `value` holds now, except under the keys in `ignored`. Put it left of the `==`.

    It is new dicts and lists around the same strings, so it takes little memory and is compared at C's speed.
    """
    if isinstance(value, dict):
        return {key: _ANYTHING if key in ignored else likeness(item, ignored) for key, item in value.items()}
    if isinstance(value, list):
        return [likeness(item, ignored) for item in value]
    return value if isinstance(value, str | int | float | None) else _Object(value)


class _Anything:
    def __eq__(self, other: object) -> bool:
        return True


class _Object:
    """Stands for an SDK's or a framework's object, which would equal itself whatever became of it."""

    def __init__(self, value: Any) -> None:
        self._bytes = packed(value)

    def __eq__(self, other: object) -> bool:
        return packed(other) == self._bytes


def packed(value: Any) -> bytes:
    """The same for values that hold the same. Where all of many small parts count, it is the quicker to compare."""
    if _is_run_item(value.__class__):
        value = as_plain(value)
    try:
        return _pack(value)
    except (UnicodeError, OverflowError):  # half an emoji, or an integer beyond 64 bits
        return compact(as_plain(value)).encode()


@lru_cache(maxsize=256)
def _is_run_item(kind: type) -> bool:
    """One of the OpenAI Agents SDK, which also holds its whole agent. Pydantic is slow to say what a class lacks."""
    return hasattr(kind, "to_input_item")


def _contents(value: Any) -> Any:
    """Dumping a pydantic model would take many times as long, and so would printing a tool's artifact."""
    if hasattr(value, "__pydantic_extra__"):
        return [vars(value), value.__pydantic_extra__]
    return as_plain(value) if isinstance(value, Mapping | str) or hasattr(value, "model_dump") else id(value)


_ANYTHING = _Anything()
_pack = msgspec.msgpack.Encoder(enc_hook=_contents).encode
