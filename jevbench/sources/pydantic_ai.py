"""Pydantic AI's messages as plain ones: from `all_messages_json` or the objects themselves."""

from datetime import timedelta
from functools import lru_cache
from typing import Any

import msgspec

from jevbench.jsontext import Json, embedded, instant, mapping, mappings
from jevbench.model import Toolset
from jevbench.sources.content import UnknownShape
from jevbench.sources.tools import read_tools

_CALLS = {"tool-call": "tool_call", "builtin-tool-call": "server_tool_call"}
_RETURNS = ("tool-return", "builtin-tool-return")
_INSTRUCTIONS = ("system-prompt", "instruction", "instruction-delta")
_PROMPTS = ("user-prompt", "retry-prompt", "retry-feedback", "capability")
_BOOKKEEPING = ("capability-load-delta", "model-settings-delta", "instruction-baseline", "instruction-digest")


def is_pydantic_ai(message: Json) -> bool:
    return "parts" in message and message.get("kind") in ("request", "response")


def from_pydantic_ai(message: Json) -> list[Json]:
    """A part of an unknown kind becomes a block of that type, which the reader then reports."""
    if mappings(message["parts"]) != message["parts"]:
        raise UnknownShape("a Pydantic AI part that is no object")
    parts = [part for part in message["parts"] if part.get("part_kind") not in _BOOKKEEPING]
    if message["kind"] == "response":
        return [_reply(message, parts)]
    system = [part.get("content") for part in parts if part.get("part_kind") in _INSTRUCTIONS]
    system = [text for text in (*system, message.get("instructions")) if text]
    said = [block for part in parts if part.get("part_kind") not in _INSTRUCTIONS for block in _blocks(part)]
    return [*({"role": "system", "content": text} for text in system), {"role": "user", "content": said}]


def _reply(message: Json, parts: list[Json]) -> Json:
    return {
        "role": "assistant",
        "content": [block for part in parts for block in _blocks(part)],
        "usage": message.get("usage"),
        "model": message.get("model_name"),
        "provider": message.get("provider_name"),
        "provider_url": message.get("provider_url"),
        "service_tier": mapping(message.get("provider_details")).get("service_tier"),
        "response_id": message.get("provider_response_id") or message.get("vendor_id"),
        "timestamp": instant(message.get("request_timestamp") or message.get("timestamp")),
        "seconds": _seconds(message.get("duration")),
    }


def _seconds(duration: Any) -> float | None:
    try:
        return msgspec.convert(duration, timedelta).total_seconds()
    except msgspec.ValidationError:
        return None


def _blocks(part: Json) -> list[Any]:
    kind, content = str(part.get("part_kind")), part.get("content")
    call = {"id": part.get("tool_call_id"), "name": part.get("tool_name")}
    if kind in _CALLS:
        namespace = mapping(part.get("provider_details")).get("namespace")
        return [call | {"type": _CALLS[kind], "arguments": part.get("args"), "namespace": namespace}]
    if kind in _RETURNS or (kind == "retry-prompt" and call["name"]):
        failed = kind == "retry-prompt" or part.get("outcome", "success") != "success"
        return [call | {"type": "tool_result", "content": content, "is_error": failed}]
    if kind == "tool-availability-delta":
        added = part.get("tools_added") or part.get("added")
        names = added if isinstance(added, list) else []
        return [{"type": "tool_addition", "tool": {"name": name}} for name in names]
    if kind in _PROMPTS:
        return [_user_content(item) for item in (content if isinstance(content, list) else [content])]
    if kind == "speech":
        return [{"type": "text", "text": part.get("transcript")}]
    return [{"type": kind, "content": content}]


def _user_content(item: Any) -> Any:
    kind = mapping(item).get("kind")
    if kind in ("text-content", "structured-content"):
        return {"type": "text", "text": item.get("content")}
    if kind == "binary" and str(item.get("media_type")).startswith("image/"):
        return {"type": "image"}
    return {"type": kind} if kind else {"type": "text", "text": item}  # such as a validation error


@lru_cache(maxsize=16)
@lru_cache(maxsize=64)  # every span of an agent repeats them
def traced_tools(parameters: str) -> Toolset | None:
    """The tools in a span's `model_request_parameters`, the only place that says which are deferred."""
    fields = mapping(embedded(parameters))
    visibility = mapping(fields.get("tool_visibility"))
    definitions = []
    for tool in mappings(fields.get("function_tools")) + mappings(fields.get("output_tools")):
        seen_as = visibility.get(str(tool.get("name")), "visible")
        if seen_as != "withheld":
            definitions.append(tool | {"defer_loading": seen_as != "visible"})
    is_deferring = any(tool["defer_loading"] for tool in definitions)
    native = [tool.get("kind") for tool in mappings(fields.get("native_tools") or fields.get("builtin_tools"))]
    return read_tools(definitions + [{"type": kind} for kind in native if is_deferring or kind != "tool_search"])
