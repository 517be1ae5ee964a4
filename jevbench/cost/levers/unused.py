"""Taking away what is never called: whole MCP servers, or single tools of a client."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jevbench.arrays import Bools, Ints, any_in_row
from jevbench.cost.assumptions import EXPECTED
from jevbench.cost.clients import Client, is_mcp
from jevbench.cost.cutting import cut_to
from jevbench.cost.lever import Lever, Part, Situation
from jevbench.cost.reach import in_use, reachable, vouched_rows
from jevbench.cost.setup import Setup
from jevbench.cost.workload import Workload
from jevbench.measure.study import Menus

DROP_SERVER = "drop_server"


@dataclass(frozen=True, eq=False, kw_only=True)
class Unused(Lever):
    """Only what the whole log never calls is taken away. Its risk is that of the same rule on tuning alone."""

    workload: Workload
    cut: Bools  # rows × tools
    names: list[str]  # what a user calls each tool, or its server

    def apply(self, setup: Setup) -> Setup:
        assert self.menus
        definitions = replace(setup.definitions, offered=setup.definitions.offered & ~self.cut)
        sizes = self.workload.definition_tokens(setup.assumptions)
        saved = sizes.in_prompt(setup.definitions) - sizes.in_prompt(definitions)
        in_client = ~self.workload.agents_where()[self.workload.table.steps.agent]
        return replace(cut_to(setup, setup.tools.tokens - saved, self.menus, in_client), definitions=definitions)

    def _columns(self, agent: int) -> list[int]:
        columns: list[int] = np.flatnonzero(self.cut[self.workload.row_agent == agent].any(0)).tolist()
        return columns

    def tools(self, agent: int) -> list[str]:
        return sorted({self.names[column] for column in self._columns(agent)})

    def instructions(self, agent: int) -> dict[str, object]:
        return {"dropped": [self.workload.table.tools[column] for column in self._columns(agent)]}


def _with_their_units(called: Bools, unit: Ints) -> Bools:
    """Agents × tools: those called, and the others of their units."""
    agents, tools = np.nonzero(called)
    by_unit = np.zeros((len(called), unit.max() + 1), bool)
    by_unit[agents, unit[tools]] = True
    return by_unit[:, unit]


def _unused(situation: Situation, action: str, part: Part, units: list[str], removable: Bools) -> Unused:
    """The tools of one unit stay or go together. `removable` is rows × tools."""
    workload, table = situation.workload, situation.workload.table
    unit, offered = np.unique(units, return_inverse=True)[1], workload.definitions.offered
    cut = offered & removable & ~_with_their_units(in_use(workload), unit)[workload.row_agent]
    menus = None
    if cut.any():
        trained_on = (table.called(table.training_steps(fold)) for fold in range(table.n_folds + 1))
        by_fold = np.array([_with_their_units(workload.pooled(called, np.max), unit) for called in trained_on])
        kept = by_fold[workload.row_fold, workload.row_agent] | ~removable
        menus = Menus(situation.study, (offered & kept)[workload.row])
    return Unused(
        action=action,
        parts=frozenset({part}),
        agents=np.bincount(workload.row_agent, any_in_row(cut), len(table.agents)) > 0,
        one_setting=workload.agents_by_client,
        menus=menus,
        workload=workload,
        cut=cut,
        names=table.servers if part is Part.SERVERS else table.tools,
    )


def _any_spelling(name: str) -> str:
    """A client replaces the characters that it cannot send, so names that differ only in those may be one."""
    return re.sub(r"[^A-Za-z0-9]", "_", name)


def _server_units(workload: Workload) -> list[str]:
    """A client's rule for a server also fits any other whose name goes on after two underscores."""
    table = workload.table
    if not workload.agents_by_client:
        return table.servers
    return [
        _any_spelling(tool).split("__")[1] if is_mcp(tool) and server else server
        for tool, server in zip(table.tools, table.servers, strict=True)
    ]


def _users_tools(workload: Workload) -> Bools:
    """Rows × tools: those of the MCP servers that a client's user added."""
    tools: Bools = reachable(workload, Client.is_users)[workload.row_agent] & vouched_rows(workload)[:, None]
    return tools


def propose_servers(situation: Situation) -> Iterator[Lever]:
    workload = situation.workload
    in_code = workload.agents_where()[workload.row_agent, None] & (np.array(workload.table.servers) != "")
    yield _unused(situation, DROP_SERVER, Part.SERVERS, _server_units(workload), in_code | _users_tools(workload))


def propose_tools(situation: Situation) -> Iterator[Lever]:
    """Only those that the plan leaves loaded: a deferred tool would be lost for the price of its name."""
    workload, table = situation.workload, situation.workload.table
    if not workload.agents_by_client:
        return
    definitions = situation.setup(EXPECTED).definitions
    loaded = np.zeros((len(table.agents), len(table.tools)), bool)
    np.logical_or.at(loaded, workload.row_agent, definitions.offered & ~definitions.deferred)
    loaded = workload.pooled(loaded, np.max)[workload.row_agent]

    optional = reachable(workload, lambda client, tool, _: client.feature_of(tool) is not None)[workload.row_agent]
    known = [client for client in workload.clients if client]
    features = [next(filter(None, (client.feature_of(tool) for client in known)), tool) for tool in table.tools]
    yield _unused(situation, "deny_tools", Part.BUILT_IN_TOOLS, features, optional & loaded)

    servers = np.unique(_server_units(workload), return_inverse=True)[1]
    of_busy_server = _with_their_units(in_use(workload), servers)[workload.row_agent]
    units = list(map(_any_spelling, table.tools))
    yield _unused(
        situation, "disable_tools", Part.SERVER_TOOLS, units, _users_tools(workload) & of_busy_server & loaded
    )
