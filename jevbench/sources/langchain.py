"""LangChain's messages as plain ones: from `dumpd`, `messages_to_dict`, `model_dump` or the objects themselves."""

import re

from jevbench.jsontext import Json, mapping, mappings
from jevbench.sources.content import UnknownShape, python_literal

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function"}
_KINDS = {*_ROLES, "chat", "remove"}
_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call", "custom_tool_call")
_SPEAKER = re.compile(r"(?:\A|\n)(System|Human|AI|Tool|Function): ")


def _kind(name: object) -> str:
    return str(name).removesuffix("Chunk").removesuffix("Message").lower()


def is_langchain(message: Json) -> bool:
    return "lc" in message or (_kind(message.get("type")) in _KINDS and ("data" in message or "content" in message))


def from_langchain(message: Json) -> list[Json]:
    """Raises UnknownShape for an object that is no message."""
    path = message.get("id")
    fields = mapping(message.get("kwargs") or message.get("data")) or message
    name = fields.get("type") or (path[-1] if isinstance(path, list) and path else message.get("type"))
    kind = _kind(name)
    if kind not in _KINDS:
        raise UnknownShape(f"a LangChain object of type {name!r}")
    if kind == "remove":
        return []
    role = _ROLES.get(kind) or fields.get("role")
    if role == "assistant":
        return [_reply(fields)]
    answers = {"tool_call_id": fields.get("tool_call_id"), "name": fields.get("name")}
    return [{"role": role, "content": fields.get("content"), "error": fields.get("status") == "error"} | answers]


def _reply(fields: Json) -> Json:
    content, extra = fields.get("content"), mapping(fields.get("additional_kwargs"))
    calls = mappings(fields.get("tool_calls")) + mappings(fields.get("invalid_tool_calls"))
    if isinstance(content, list):
        content = list(map(_as_the_provider_wrote, content))
        if calls:  # the provider's own blocks repeat them, and lack the arguments after streaming
            calls = [_with_namespace(call, mappings(content)) for call in calls]
            content = [block for block in content if mapping(block).get("type") not in _CALL_BLOCKS]
    about = mapping(fields.get("response_metadata"))
    return {
        "role": "assistant",
        "content": content,
        "tool_calls": calls or extra.get("tool_calls"),
        "function_call": extra.get("function_call"),
        "usage": _usage(fields, about),
        "model": about.get("model_name") or about.get("model"),
        "provider": about.get("model_provider"),
        "service_tier": about.get("service_tier"),
        "response_id": about.get("id"),
        "cache_hit": mapping(fields.get("usage_metadata")).get("total_cost") == 0,  # how its own cache marks a hit
        "timestamp": about.get("created_at"),
    }


def _as_the_provider_wrote(block: object) -> object:
    """LangChain's standard form of OpenAI's search gives the result an id that is not its call's."""
    fields = mapping(block)
    kind = fields.get("type")
    if kind == "server_tool_call" and fields.get("name") == "tool_search":
        return {"type": "tool_search_call", "arguments": fields.get("args")}
    if kind == "server_tool_result" and mapping(fields.get("extras")).get("name") == "tool_search":
        tools = mapping(fields.get("output")).get("tools")
        return {"type": "tool_search_output", "tools": tools, "status": fields.get("status")}
    return fields.get("value") if kind == "non_standard" else block


def _with_namespace(call: Json, blocks: list[Json]) -> Json:
    for block in blocks:
        if block.get("call_id", block.get("id")) == call.get("id"):
            return call | {"namespace": block.get("namespace") or mapping(block.get("extras")).get("namespace")}
    return call


def _usage(fields: Json, about: Json) -> object:
    """LangChain's own counts mean the same for every provider, but leave out side charges, speed and cost."""
    reported, own = mapping(about.get("token_usage") or about.get("usage")), mapping(fields.get("usage_metadata"))
    if not own or reported.get("iterations"):
        return reported
    return {name: reported.get(name) for name in ("speed", "service_tier", "cost")} | own


def from_prompt(prompt: str) -> list[Json]:
    """The messages of a chat that LangChain has flattened into one text, as its local tracers do."""
    opening, *pieces = _SPEAKER.split(prompt)
    if opening:
        return [{"role": "user", "content": prompt}]
    messages = []
    for speaker, text in zip(pieces[::2], pieces[1::2], strict=True):
        message: Json = {"role": _ROLES[speaker.lower()], "content": text}
        start = text.find("[{'name': ") if speaker == "AI" else -1
        if start >= 0 and (calls := mappings(python_literal(text[start:]))):
            message |= {"content": text[:start], "tool_calls": calls}
        messages.append(message)
    return messages
