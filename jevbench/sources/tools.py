"""Tool definitions in the shapes of OpenAI, Anthropic, Gemini, Bedrock and MCP."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from jevbench.jsontext import Json, compact, embedded, mapping, parse, string
from jevbench.model import Tool, Toolset

ANY_TOOL = "*"
"""Stands for the tools of a remote MCP server that a request names but does not list: `mcp__github__*`."""

_MCP = "mcp__"
_DEFAULT_NAMESPACE = "functions"
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")
_HOSTED_TYPES = (
    *("tool_search", "web_search", "web_fetch", "file_search", "code_execution", "code_interpreter"),
    *("image_generation", "advisor", "programmatic_tool_calling", "openrouter:"),
)


def qualified(name: str, namespace: str | None) -> str:
    """The one name of a function in a namespace, so that `crm` and `shop` may each have a `search`."""
    if not namespace or namespace in (_DEFAULT_NAMESPACE, name):
        return name
    return f"{namespace.rstrip('_')}__{name.lstrip('_')}"


def mcp_name(name: str, server: str | None) -> str:
    """The name of an MCP server's tool, as Claude Code and Codex write it."""
    return f"{_MCP}{server}__{name}" if server else name


def read_tools(definitions: Any) -> Toolset | None:
    """Every tool declared, with namespaces and MCP servers opened up. None when the log records no tools."""
    if isinstance(definitions, str):
        return _read_tools(definitions)
    return _read_tools(compact(definitions)) if isinstance(definitions, list) and definitions else None


@lru_cache(maxsize=256)  # logs repeat the same definitions on every request
def _read_tools(definitions: str) -> Toolset | None:
    return tuple({tool.name: tool for tool in _tools_in(embedded(definitions))}.values()) or None


def _tools_in(definitions: Any) -> Iterator[Tool]:
    for entry in definitions if isinstance(definitions, list) else ():
        definition = embedded(entry) if isinstance(entry, str) and entry.startswith("{") else entry
        fields = mapping(definition)
        kind = fields.get("type")
        if kind == "namespace":
            yield from _namespace(fields)
        elif kind == "mcp_toolset":
            yield from _mcp_toolset(fields)
        elif kind == "mcp":
            yield from _remote_server(fields)
        elif declarations := fields.get("function_declarations") or fields.get("functionDeclarations"):
            yield from _tools_in(declarations)
        elif tool := _read_tool(definition):
            yield tool


def _namespace(fields: Json) -> Iterator[Tool]:
    namespace = string(fields.get("name")) or _DEFAULT_NAMESPACE
    for tool in _tools_in(fields.get("tools")):
        if namespace == _DEFAULT_NAMESPACE:
            yield tool
        else:
            server = namespace.removeprefix(_MCP).rstrip("_")
            yield replace(tool, name=qualified(tool.name, namespace), server=server, in_namespace=True)


def served_by(server: str | None, tools: Iterable[Tool], deferred: bool = False) -> list[Tool]:
    """The tools of an MCP server that the provider calls itself."""
    return [
        replace(
            tool, name=mcp_name(tool.name, server), server=server, deferred=deferred, in_namespace=True, hosted=True
        )
        for tool in tools
    ]


def _mcp_toolset(fields: Json) -> Iterator[Tool]:
    """Anthropic's MCP connector: a default for the server, and exceptions by tool."""
    default, configs = mapping(fields.get("default_config")), mapping(fields.get("configs"))
    listed = list(_tools_in(fields.get("tools"))) or [*map(Tool, configs), Tool(ANY_TOOL)]
    for tool in listed:
        config = default | {key: value for key, value in mapping(configs.get(tool.name)).items() if value is not None}
        if config.get("enabled") is not False:
            yield from served_by(string(fields.get("mcp_server_name")), [tool], config.get("defer_loading") is True)


def _remote_server(fields: Json) -> list[Tool]:
    """OpenAI's `mcp` tool. Its definitions come later, in an `mcp_list_tools` item."""
    allowed = fields.get("allowed_tools")
    tools = list(_tools_in(mapping(allowed).get("tool_names", allowed))) or [Tool(ANY_TOOL)]
    return served_by(string(fields.get("server_label")), tools, fields.get("defer_loading") is True)


def summary_of(definition: Any) -> tuple[str | None, str | None]:
    """Its name and description. A hosted tool is named by its type."""
    if not isinstance(definition, dict):
        return string(definition) if isinstance(definition, str) else None, None
    body = _body(definition)
    name = string(body.get("name")) or (string(body.get("type")) if body.get("type") != "function" else None)
    return name, string(body.get("description"))


def _body(definition: Json) -> Json:
    body = definition.get("function") or definition.get("custom") or definition.get("toolSpec")
    return body if isinstance(body, dict) else definition


def _read_tool(definition: Any) -> Tool | None:
    name, description = summary_of(definition)
    if name is None:
        return None
    outer = mapping(definition)
    body = _body(outer)
    kind = string(outer.get("type")) or ""
    tool = Tool(
        name.removesuffix("_preview") if name == kind else name,  # its calls are `web_search_call` all the same
        description,
        deferred=bool(outer.get("defer_loading") or body.get("defer_loading")),
        hosted=kind.startswith(_HOSTED_TYPES) and outer.get("execution") != "client",
    )
    schema = next((embedded(body[key]) for key in _SCHEMA_KEYS if body.get(key) is not None), None)
    if isinstance(schema, dict):
        return sized(replace(tool, parameters=compact(schema["json"] if schema.keys() == {"json"} else schema)))
    return replace(tool, size=len(compact(outer).encode())) if kind == "custom" else tool  # free text, or a grammar


def sized(tool: Tool) -> Tool:
    return replace(tool, size=len(compact(openai_definition(tool)).encode()))


def openai_definition(tool: Tool) -> Json:
    parameters = parse(tool.parameters) if tool.parameters else {"type": "object", "properties": {}}
    function = {"name": tool.name, "description": tool.description or "", "parameters": parameters}
    return {"type": "function", "function": function}


def with_arrivals(declared: Toolset | None, arrived: Iterable[Tool]) -> Toolset | None:
    """The declared tools, and those that a conversation's own messages brought.

    An arrival that a declaration covers, by name or as one of a server's tools, is deferred or not as declared.
    Any other is deferred, and showed nothing before it came.
    """
    known = {tool.name: tool for tool in declared or ()}
    tools = dict(known)
    for tool in arrived:
        wildcard = known.get(mcp_name(ANY_TOOL, tool.server)) if tool.hosted else None
        if tool.name in tools:
            if tools[tool.name].size is None and tool.size is not None:
                definition = {"description": tool.description, "parameters": tool.parameters, "size": tool.size}
                tools[tool.name] = replace(tools[tool.name], **definition)
        elif wildcard:
            tools[tool.name] = replace(tool, deferred=wildcard.deferred)
        elif not tool.hosted or not any(other.server == tool.server for other in known.values()):
            tools[tool.name] = replace(tool, deferred=not tool.hosted, in_namespace=True)
        if wildcard and tool.size is not None:  # the server's own list has come
            tools.pop(wildcard.name, None)
    return tuple(tools.values()) or None
