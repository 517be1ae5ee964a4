"""LangChain's tools as definitions, and changed definitions as its tools again."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from jevbench.jsontext import Json
from jevbench.runtime.likeness import likeness
from jevbench.runtime.memory import Recent
from jevbench.runtime.shapes import MARK
from jevbench.runtime.turn import Api

_EXTRAS = ("defer_loading", MARK)
_REMEMBERED = 4096

_Tool: TypeAlias = BaseTool | Json


@dataclass
class Converted:
    tool: _Tool  # held, so that no other takes its id
    definition: Json
    made_from: list[Any] | None = None

    def as_tool(self, definition: Json) -> _Tool:
        """`definition` is this tool's, as the router leaves it."""
        if definition == self.definition:
            return self.tool
        if not isinstance(self.tool, BaseTool):
            return definition
        return self._deferred if definition.get("defer_loading") else _with_extras(self.tool, definition)

    @cached_property
    def _deferred(self) -> BaseTool:
        assert isinstance(self.tool, BaseTool)
        return _with_extras(self.tool, {"defer_loading": True})


class Converter:
    """Making a tool's schema takes longer than all that the router does, so each is converted once."""

    def __init__(self) -> None:
        self._converted: Recent[tuple[int, Api | None], Converted] = Recent(_REMEMBERED)

    def convert(self, tool: _Tool, api: Api | None) -> Converted:
        if not isinstance(tool, BaseTool):
            return Converted(tool, _definition(tool, tool, api))
        schema = tool.args_schema  # JSON Schema, which may be edited in place, or a class
        made_from = [tool.name, tool.description, tool.extras, schema]
        converted = self._converted.get((id(tool), api))
        if converted is None or converted.made_from != made_from:
            kept = [*likeness(made_from[:-1]), likeness(schema) if isinstance(schema, dict) else schema]
            converted = Converted(tool, _definition(tool, tool.extras or {}, api), kept)
            self._converted.put((id(tool), api), converted)
        return converted


def as_tools(definitions: list[Json], converted: list[Converted]) -> list[_Tool]:
    """An added search goes last: the caching middleware marks a last BaseTool, which may not be a deferred one."""
    by_name = {_name(one.definition): one for one in converted}
    own: list[_Tool] = []
    added: list[_Tool] = []
    for definition in definitions:
        if one := by_name.get(_name(definition)):
            own.append(one.as_tool(definition))
        else:
            added.append(definition)
    return own + added


def _definition(tool: _Tool, extras: Json, api: Api | None) -> Json:
    if isinstance(tool, dict) and tool.get("type") not in (None, "function", "object"):
        return tool  # the provider's own
    if api == "anthropic" and "input_schema" in extras:
        return {"description": ""} | extras
    if api == "anthropic" and "provider_tool_definition" in extras:
        return dict(extras["provider_tool_definition"])
    definition = convert_to_openai_tool(tool)
    function = definition.get("function")
    if function and api == "anthropic":
        schema = function.get("parameters", {"type": "object"})
        definition = {"name": function["name"], "description": function.get("description", ""), "input_schema": schema}
    elif function and api == "responses":
        definition = {"type": "function", "strict": False, **function}
    return definition | {key: extras[key] for key in _EXTRAS if key in extras}


def _with_extras(tool: BaseTool, source: Json) -> BaseTool:
    extras = {key: value for key, value in (tool.extras or {}).items() if key not in _EXTRAS}
    return tool.model_copy(update={"extras": extras | {key: source[key] for key in _EXTRAS if key in source}})


def _name(definition: Json) -> object:
    named = definition.get("function", definition)
    return named.get("name") or named.get("server_label") or named.get("mcp_server_name") or definition.get("type")
