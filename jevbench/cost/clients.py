"""What the users of a ready-made agent client can change. The facts are in catalogs/clients.toml."""

import tomllib
from functools import cache

import msgspec
from msgspec import Struct

from jevbench.family import Family, load_family, matches
from jevbench.storage import shipped


class Client(Struct, frozen=True, forbid_unknown_fields=True):
    """No client can run a router, or place its own cache marks. Servers are given as shell-style patterns."""

    family: Family  # as it is shipped: advice is for today's client, whatever a snapshot stored
    sets_lifetime: bool = False  # with one setting for its main thread, and one for all subagents
    switches_search: bool = False
    results_per_search: float | None = None
    search_bytes: int = 0  # its search tool, and the words before its list of deferred names
    least_system_bytes: int = 0  # of its system prompt, for logs that do not hold it
    own_servers: tuple[str, ...] = ()  # the client relies on them
    servers_with_no_entry: tuple[str, ...] = ()  # in no file of the user's, so they cannot be set to always load
    hides_calls: tuple[str, ...] = ()  # tools through which a server is used with no trace in the log
    optional: dict[
        str, tuple[str, ...]
    ] = {}  # the built-in tools that can be denied, by the feature that goes with them
    built_in_bytes: dict[str, tuple[int, int, int]] = {}  # least, usual and most, for logs that give no size

    def is_users(self, tool: str, server: str) -> bool:
        """Whether the tool is of an MCP server that the user added. Codex keeps its own tools in namespaces too."""
        return is_mcp(tool) and bool(server) and not matches(server, self.own_servers)

    def can_always_load(self, tool: str, server: str) -> bool:
        return self.is_users(tool, server) and not matches(server, self.servers_with_no_entry)

    def feature_of(self, tool: str) -> str | None:
        return next((feature for feature, tools in self.optional.items() if tool in tools), None)

    def measured_bytes(self, tool: str) -> tuple[int, int, int] | None:
        return None if is_mcp(tool) else self.built_in_bytes.get(tool) or self.built_in_bytes.get("*")


def is_subagent(agent: str) -> bool:
    return "/" in agent


def is_mcp(tool: str) -> bool:
    return tool.startswith("mcp__")


@cache
def clients() -> dict[str, Client]:
    """By agent family."""
    tables = tomllib.loads(shipped("catalogs", "clients.toml").read_text("utf-8"))
    del tables["format"]
    return {name: msgspec.convert(table | {"family": load_family(name)}, Client) for name, table in tables.items()}
