"""The door for the caller's own objects: each is copied or read as plain values, and never changed."""

from collections.abc import Iterator
from typing import Any

from jevbench.jsontext import Json, mapping, string
from jevbench.sources.content import as_plain

MARK = "cache_control"

_HOLDS_BLOCKS = (
    *("content", "tool_references", "tool_changes", "tool", "thinking_blocks", "reasoning_details"),
    *("parts", "kwargs", "data"),  # Pydantic AI's messages, and LangChain's dumps
)


class NotUnderstood(ValueError):
    """Its message names a shape and never quotes a conversation, since it is logged."""


def describe(value: Any) -> str:
    """What a value is, for a warning."""
    if not isinstance(value, dict):
        package = type(value).__module__.partition(".")[0]
        return type(value).__name__ if package == "builtins" else f"{package}.{type(value).__name__}"
    for key in ("type", "role"):
        if isinstance(value.get(key), str):
            return f"{key} {value[key][:40]!r}"
    keys = sorted(str(key)[:40] for key, held in value.items() if held is not None)
    return "keys " + ", ".join(keys[:5]) if keys else "an empty dict"


def plain_message(value: Any) -> Any:
    """As JSON values. An object that has no fields becomes an item of its type, which no reader takes for text."""
    plain = as_plain(value)
    if isinstance(plain, tuple):
        return list(plain)
    return plain if isinstance(plain, dict | list) or isinstance(value, str) else {"type": describe(value)}


def fields_of(value: Any) -> Json:
    """A dict itself, or what was set on an SDK's object: all that the SDK would send of it."""
    if isinstance(value, dict):
        return value
    return value.model_dump(exclude_unset=True, by_alias=True) if hasattr(value, "model_dump") else dict(value)


def without(fields: Json, key: str) -> Json:
    rest = fields.copy()
    rest.pop(key, None)
    return rest


def blocks_in(value: Any) -> Iterator[Json]:
    """A message or block, and every block inside it. A call's arguments are the model's data, and are not entered."""
    if isinstance(value, list):
        for part in value:
            yield from blocks_in(part)
    elif isinstance(value, dict):
        yield value
        for key in _HOLDS_BLOCKS:
            if key in value and isinstance(value[key], list | dict):
                yield from blocks_in(value[key])


def thinking_signature(block: Json) -> str | None:
    """What identifies a block of Claude's thinking: Anthropic's own, or as a gateway or a framework passes it on."""
    kind = block.get("type")
    if kind in ("thinking", "redacted_thinking") or str(block.get("format")).startswith("anthropic"):
        return string(block.get("signature") or block.get("data"))
    if kind == "reasoning":
        return string(mapping(block.get("extras")).get("signature"))
    if block.get("part_kind") == "thinking" and block.get("provider_name") in ("anthropic", "bedrock"):
        return string(block.get("signature"))
    return None
