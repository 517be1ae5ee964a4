"""Settles which tools were on offer at each step: from the log, the user's files, or the calls."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from jevbench.family import Family
from jevbench.model import Tool, Toolset
from jevbench.snapshot.format import Catalog
from jevbench.snapshot.prefixes import named_as_logged, with_servers_opened
from jevbench.sources.user_catalogs import UserCatalogs

_Agent = tuple[str, str]  # its family and its name
Offer = tuple[str, str, Toolset | None]
"""An agent's family and name, and the tools that the log says it had at some step."""


class CatalogCollector:
    def __init__(self, given: UserCatalogs) -> None:
        self._given = given
        self._numbers: dict[Offer, int] = {}
        self._definitions: dict[tuple[str, str], Tool] = {}  # by family and name
        self._found: dict[_Agent, set[str]] = defaultdict(set)
        self.called: list[dict[str, None]] = []
        self.tools: dict[Tool, int] = {}
        self.called_not_listed: set[str] = set()
        self.offered_not_described: set[str] = set()

    def add(self, offer: Offer, called: Iterable[str]) -> int:
        """Give offers in order of first use, with the tools called under each. Returns the catalog's number."""
        family, agent, offered = offer
        if offered and self._given.family(family).search_tool:
            offered = self._pooled((family, agent), offered)
        number = self._numbers.setdefault((family, agent, offered), len(self.called))
        if number == len(self.called):
            self.called.append({})
        self.called[number] |= dict.fromkeys(called)
        return number

    def _pooled(self, agent: _Agent, offered: Toolset) -> Toolset:
        """A client logs a deferred tool's definition only where it was loaded. All its sessions share what is known."""
        names_only_found = _names_only_found(offered)
        kept = []
        for tool in offered:
            if not tool.deferred or _is_more(tool):
                kept.append(tool)
                continue
            if tool.size is not None:
                self._definitions.setdefault((agent[0], tool.name), tool)
            if names_only_found:
                self._found[agent].add(tool.name)
            else:
                kept.append(tool if tool.size is None else Tool(tool.name, deferred=True))
        return tuple(kept)

    def settle(self) -> list[Catalog]:
        seen = {tool.name for _, _, offered in self._numbers for tool in offered or ()}
        seen = seen.union(*self.called, *self._found.values())
        given = named_as_logged(self._given.listings, seen)
        # Where the log's list is missing or incomplete, an agent is taken to have had whatever it called anywhere.
        called: dict[_Agent, set[str]] = defaultdict(set)
        searching: dict[_Agent, Toolset] = {}  # nor does a run that made no search show that there was none to make
        for (family, agent, offered), number in self._numbers.items():
            if offered and _names_only_found(offered):
                search = self._given.family(family).search_tool
                searching[family, agent] = tuple(tool for tool in offered if tool.name == search or _is_more(tool))
            if not offered or any(map(_is_more, offered)):
                deferred = {tool.name for tool in offered or () if tool.deferred}
                called[family, agent] |= self.called[number].keys() - deferred - {""}
        return [
            self._settle(
                (family, agent), offered or searching.get((family, agent), ()), number, called[family, agent], given
            )
            for (family, agent, offered), number in self._numbers.items()
        ]

    def _settle(self, agent: _Agent, offered: Toolset, number: int, ever: set[str], given: dict[str, Tool]) -> Catalog:
        family = self._given.family(agent[0])
        more = next(filter(_is_more, offered), None)
        is_whole = bool(offered) and more is None
        called = self.called[number].keys() - {""} if is_whole else ever
        known = () if is_whole else family.tools_of(agent[1]) or tuple(given.values())
        listed = {tool.name: tool for tool in with_servers_opened(offered, given) if not _is_more(tool)}
        if more and more.deferred:
            listed |= {name: replace(more, name=name) for name in sorted(self._found[agent])}
        unlisted = sorted(called - listed.keys() - {tool.name for tool in known})
        if is_whole or known:
            self.called_not_listed.update(unlisted)

        origin = "declared" if family.declared_catalogs else "log" if is_whole else "given" if known else "inferred"
        if not is_whole:
            if not family.declared_catalogs:
                known += tuple(map(Tool, unlisted))  # the log has no list, and the agent could call them
                # Such as one MCP server's list, for an agent with many other tools.
                if 2 * len(unlisted) > len(called - listed.keys()):
                    origin = "inferred"
            for tool in known:
                if more is None or not family.defers(tool.name):
                    listed.setdefault(tool.name, tool)
                elif more.deferred:
                    listed.setdefault(tool.name, replace(tool, deferred=True, in_namespace=more.in_namespace))
                elif tool.name in self.called[number]:  # the log would have named it, had it been deferred
                    listed.setdefault(tool.name, tool)

        tools = [self._completed(tool, agent[0], given, family) for tool in listed.values()]
        if origin == "log":
            self.offered_not_described.update(tool.name for tool in tools if _lacks_schema(tool))
        positions = [self.tools.setdefault(tool, len(self.tools)) for tool in tools]
        names_deferred = more is not None and not more.deferred
        has_servers = family.search_tool and given and all(name in given for name in listed if name.startswith("mcp__"))
        is_partial = origin == "inferred" and (names_deferred or bool(has_servers))
        return Catalog(agent[1], agent[0], origin, positions, is_partial)

    def _completed(self, tool: Tool, family_name: str, given: dict[str, Tool], family: Family) -> Tool:
        logged = self._definitions.get((family_name, tool.name)) if tool.deferred else None
        known = given.get(tool.name)
        tool = logged or _described(tool, known, family)
        return replace(tool, server=known.server) if known and known.server and not tool.server else tool


def _is_more(tool: Tool) -> bool:
    """Whether it is MORE_LOADED or MORE_OF_BOTH."""
    return not tool.name


def _names_only_found(offered: Toolset) -> bool:
    return any(_is_more(tool) and tool.deferred for tool in offered)


def _lacks_schema(tool: Tool) -> bool:
    """A provider's own tool has none to give."""
    return tool.size is None and not tool.deferred and not (tool.hosted and tool.server is None)


def _described(tool: Tool, given: Tool | None, family: Family) -> Tool:
    if tool.parameters is not None:
        return tool
    known = given or tool
    size = family.definition_bytes.get(tool.name) if known.size is None else known.size
    description = known.description or tool.description or family.descriptions.get(tool.name)
    return replace(tool, description=description, parameters=known.parameters, size=size)
