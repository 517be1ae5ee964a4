"""The caller's tool definitions, and the narrower lists that a provider still accepts and caches."""

import re
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

from jevbench.jsontext import Json, mapping, mappings
from jevbench.model import Toolset
from jevbench.runtime.likeness import likeness
from jevbench.runtime.shapes import MARK, NotUnderstood, describe
from jevbench.sources.content import as_plain
from jevbench.sources.tools import qualified, read_tools, summary_of

_OWN_TYPES = (None, "function", "custom")
_SCHEMAS = ("input_schema", "inputSchema", "parameters")
_NAMING_KEYS = ("type", "name", "function", "custom")
_SEARCH = re.compile(r"tools?[_.-]?search|search[_.-]?tools?", re.IGNORECASE)


class _Sized(NamedTuple):
    seen: Any  # a whole definition, to compare with the caller's
    sizes: dict[str, int | None]  # of its tool, or of a namespace's


@dataclass(frozen=True, eq=False)
class Catalog:
    """All about a list of definitions but their schemas. Hashed by identity, so that what follows from one is cached.

    Walking every schema at every step would be a third of its time. `size_of` reads the few that a step needs.
    """

    seen: list[Any]  # to compare with the caller's
    plain: list[Json]
    names: list[str]  # in the caller's order, with a namespace's functions in its place
    places: dict[str, int]  # of each one's definition, or its namespace's
    tools: Toolset  # as the log readers have them, but for their sizes
    loaded: list[str]
    aliases: dict[str, list[str]]  # a namespace's name, or a function's name without its namespace
    marked: frozenset[str]  # they carry a cache mark
    fixed: frozenset[str]  # never cut
    deferrable: frozenset[str]
    has_search: bool  # the provider's, or the caller's own way to load what it defers
    lacks_search: bool  # some are deferred, and none is recognised as the search that finds them
    unread: str | None  # why a definition is missing here, if one is
    sized: dict[int, _Sized] = field(default_factory=dict)  # by place, as `size_of` has needed them

    def meant_by(self, names: Collection[str]) -> set[str]:
        return {*names, *(member for name in names for member in self.aliases.get(name, ()))}

    def needed_by(self, names: Collection[str]) -> set[str]:
        """The tools that those names stand for, and those that every menu holds."""
        return self.meant_by(names) | self.fixed


_catalogs: deque[Catalog] = deque(maxlen=64)


def read_catalog(definitions: list[Any]) -> Catalog:
    """An agent sends the same definitions at every step, so a catalog is made once."""
    for catalog in _catalogs.copy():
        if catalog.seen == definitions:
            return catalog
    _catalogs.appendleft(catalog := _make_catalog(definitions))
    return catalog


def size_of(name: str, definitions: list[Any], catalog: Catalog) -> int | None:
    """A tool's bytes, as a log's reader would count them now."""
    place = catalog.places.get(name)
    if place is None:
        return None
    definition, known = definitions[place], catalog.sized.get(place)
    if known is None or known.seen != definition:
        sizes = {tool.name: tool.size for tool in read_tools([plain_tool(definition)]) or ()}
        known = catalog.sized[place] = _Sized(likeness(definition), sizes)
    return known.sizes.get(name)


def _make_catalog(definitions: list[Any]) -> Catalog:
    """Only the caller's own loaded functions may be cut.

    A provider's tool may be tied to a container, a server list or another tool. A deferred one saves next to nothing,
    and the model may still search for it. The search stays with them, so every menu has a loaded tool.
    """
    entries: list[tuple[str, Json]] = []
    aliases: dict[str, list[str]] = {}
    plain, places, unread = [], dict[str, int](), None
    for place, definition in enumerate(definitions):
        known = len(entries)
        try:
            plain.append(tool := plain_tool(_without_schemas(definition)))
            if tool.get("type") == "namespace":
                for own, member in map(_named, map(plain_tool, tool["tools"])):
                    entries.append((name := qualified(own, tool["name"]), member))
                    for alias in (own, tool["name"]):
                        aliases.setdefault(alias, []).append(name)
            else:
                entries.append(_named(tool))
        except NotUnderstood as error:
            unread = unread or str(error)
        places |= {name: place for name, _ in entries[known:]}
    loaded = [name for name, tool in entries if not is_deferred(tool)]
    defers = len(loaded) < len(entries)
    searches = [name for name in loaded if _SEARCH.search(name)] if defers else []
    providers_searches = [tool for _, tool in entries if "tool_search" in str(tool.get("type"))]
    # A search that the caller runs itself finds only the tools that the caller has deferred.
    is_hosted = any(tool.get("execution") != "client" for tool in providers_searches)
    has_chosen = (defers or bool(providers_searches)) and not is_hosted
    functions = [(name, tool) for name, tool in entries if tool.get("type") in _OWN_TYPES]
    cuttable = {name for name, tool in functions if not is_deferred(tool)}
    return Catalog(
        seen=likeness(definitions, ignored=_SCHEMAS),
        plain=plain,
        names=[name for name, _ in entries],
        places=places,
        tools=read_tools(plain) or (),
        loaded=loaded,
        aliases=aliases,
        marked=frozenset(name for name, tool in entries if cache_mark(tool)),
        fixed=frozenset([name for name, _ in entries if name not in cuttable] + searches),
        deferrable=frozenset(name for name, tool in functions if is_deferred(tool) or not has_chosen),
        has_search=defers or bool(providers_searches),
        lacks_search=defers and not searches,
        unread=unread,
    )


def _without_schemas(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: None if key in _SCHEMAS else _without_schemas(item) for key, item in value.items()}
    return list(map(_without_schemas, value)) if isinstance(value, list) else value


def plain_tool(definition: Any) -> Json:
    if isinstance(definition, str):
        return {"name": definition}
    plain = as_plain(definition)
    # A framework's tool has a name too, but keeps its cache mark and deferral where only the framework finds them.
    if isinstance(plain, dict) and (isinstance(definition, Mapping) or plain.keys() & {"type", *_SCHEMAS}):
        return plain
    raise _unknown_tool(definition)


def _unknown_tool(definition: Any) -> NotUnderstood:
    return NotUnderstood(f"a tool is in neither OpenAI's nor Anthropic's shape ({describe(definition)})")


def _named(tool: Json) -> tuple[str, Json]:
    name, _ = summary_of(tool)
    if name is None or tool.keys().isdisjoint(_NAMING_KEYS):
        raise _unknown_tool(tool)
    return name, tool


def is_deferred(tool: Json) -> bool:
    """The flag stands on the tool, on a chat function inside it, or on an MCP toolset's defaults."""
    inner = mapping(tool.get("function") or tool.get("default_config"))
    return bool(tool.get("defer_loading") or inner.get("defer_loading"))


def narrow(definitions: list[Any], catalog: Catalog, kept: Collection[str]) -> tuple[list[Any], list[str]]:
    """The definitions to offer, and their names. Where one must change, it is a copy."""
    menu: list[Any] = []
    offered: list[str] = []
    names = iter(catalog.names)
    for definition, plain in zip(definitions, catalog.plain, strict=True):
        if plain.get("type") == "namespace":
            members = [next(names) for _ in plain["tools"]]
            offered += [name for name in members if name in kept]
            menu += narrow_namespace(definition, [name in kept for name in members])
            continue
        name = next(names)
        if name in kept or (name in catalog.marked and not pass_mark_back(cache_mark(plain), menu)):
            menu.append(definition)
            offered.append(name)
    return menu, offered


def narrow_namespace(namespace: Any, stays: list[bool]) -> list[Any]:
    """An empty namespace is refused, so it goes with its last function."""
    if all(stays):
        return [namespace]
    if not any(stays):
        return []
    if isinstance(namespace, Mapping):
        return [{**namespace, "tools": list(compress(namespace["tools"], stays))}]
    return [namespace.model_copy(update={"tools": list(compress(namespace.tools, stays))})]


def cache_mark(tool: Json) -> Any:
    """Chat gateways also take it on the function."""
    return tool.get(MARK) or mapping(tool.get("function")).get(MARK)


def pass_mark_back(mark: Any, menu: list[Any]) -> bool:
    """Put a cache mark on the last loaded tool of a menu, so that marks keep their number and order.

    False when that tool cannot take it.
    """
    for position in reversed(range(len(menu))):
        tool = menu[position]
        if not (mark and isinstance(tool, dict)) or cache_mark(tool):
            return False
        if not is_deferred(tool):
            menu[position] = tool | {MARK: mark}
            return True
    return False


@dataclass(frozen=True)
class ToolChoice:
    names: frozenset[str] = frozenset()  # a request that lacks one of these is refused
    exclusive: bool = False  # no other tool can be called, so more tools would not change the reply


def read_tool_choice(value: Any, catalog: Catalog) -> ToolChoice:
    """`tool_choice` as Anthropic, OpenAI's chat or Responses take it. Raises NotUnderstood for anything else."""
    if not value:
        return ToolChoice()
    choice = {"type": value} if isinstance(value, str) else mapping(as_plain(value))
    kind = choice.get("type")
    if kind in ("auto", "any", "required", "none"):
        return ToolChoice(exclusive=kind == "none")
    entries = [choice]
    if kind == "allowed_tools":
        entries = mappings(list(mapping(choice.get("allowed_tools", choice)).get("tools", ())))
    names = set()
    for entry in entries:
        name = "mcp" if entry.get("type") == "mcp" else summary_of(entry)[0]
        if name is None or (name not in catalog.names and name not in catalog.aliases):
            raise NotUnderstood(f"tool_choice names nothing in the catalog ({describe(entry or value)})")
        names.add(name)
    return ToolChoice(frozenset(names), exclusive=True)
