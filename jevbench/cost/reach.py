"""Which MCP tools a client's settings can reach, as far as its log vouches for them."""

from collections.abc import Callable

import numpy as np

from jevbench.arrays import Bools, any_in_row
from jevbench.cost.clients import Client, is_mcp
from jevbench.cost.workload import Workload


def in_use(workload: Workload) -> Bools:
    """Agents × tools: called by the agent or by one with the same settings, also at steps that were not chosen."""
    table = workload.table
    elsewhere, is_client = table.left_out_calls, ~workload.agents_where()[:, None]
    called = workload.pooled(table.called(np.ones(len(table), bool)), np.max)
    used: Bools = called | elsewhere | (is_client & elsewhere.any(0))
    return used


def reachable(workload: Workload, test: Callable[[Client, str, str], bool]) -> Bools:
    """Agents × tools: for each client, the tools that pass the test, given with their server.

    A client that calls servers out of the log's sight gets none, since nothing shows which of them it needs.
    """
    table = workload.table
    found, used = np.zeros((len(table.agents), len(table.tools)), bool), in_use(workload)
    for agents in workload.agents_by_client:
        client = workload.clients[agents.argmax()]
        assert client
        called = np.flatnonzero(used[agents].any(0))
        if not any(table.tools[column] in client.hides_calls for column in called):
            found[agents] = [test(client, *named) for named in zip(table.tools, table.servers, strict=True)]
    return found


def vouched_rows(workload: Workload) -> Bools:
    """The rows whose MCP tools are all known, and known to be loaded or deferred.

    Where only the user's catalog lists a client's tools, they are taken as loaded. But the client may have deferred
    them with no sign in the log, unless its model cannot, or it called one with no search.
    """
    table, row = workload.table, workload.row
    catalog, is_code = workload.row_catalog, workload.agents_where()[workload.row_agent]
    if is_code.all():
        return np.asarray(~table.catalogs.inferred[catalog])
    origin = np.array(table.catalogs.origins)[catalog]
    from_server = np.array(list(map(is_mcp, table.tools)), bool)
    calls_one = np.bincount(row[table.calls.step], from_server[table.calls.tool], len(catalog)) > 0
    calls_one = (np.bincount(catalog, calls_one) > 0)[catalog]
    could_defer = np.bincount(row, workload.defers_like()) > 0
    is_shown = (origin == "log") | any_in_row(workload.definitions.deferred) | calls_one | ~could_defer
    vouched: Bools = (origin != "inferred") & (is_code | is_shown)
    return vouched
