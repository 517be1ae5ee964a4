"""The provider's tool search, with the five busiest tools loaded (`search`) or a core fitted to the bill (`core`)."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from jevbench.arrays import Bools, any_in_row
from jevbench.cost.cores import Cores, loaded_tools
from jevbench.cost.deferral import Deferring
from jevbench.cost.events import NO_EVENTS, Events
from jevbench.cost.lever import Lever, Part, Situation
from jevbench.cost.setup import Setup
from jevbench.measure.policies import CORE, SEARCH, Deferral

_BUSIEST = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Search(Lever):
    deferring: Deferring
    deferred: Bools  # rows × tools
    offers: Events = NO_EVENTS  # a router's
    search_off: bool = False
    servers: dict[int, list[str]] = field(default_factory=dict)  # those that each agent of a client always loads

    def apply(self, setup: Setup) -> Setup:
        return self.deferring.apply(setup, self.deferred, self.offers, search_off=self.search_off)

    def tools(self, agent: int) -> list[str]:
        """Those that stay loaded; for a client, their servers."""
        if self.deferring.workload.clients[agent]:
            return self.servers.get(agent, [])
        return loaded_tools(self.deferring, self.deferred, agent)

    def instructions(self, agent: int) -> dict[str, object]:
        return {"deferral": Deferral(self.tools(agent))} if self.policy else {}


def able_agents(deferring: Deferring) -> Bools:
    workload = deferring.workload
    return workload.mostly(deferring.able_steps & any_in_row(deferring.deferrable)[workload.row])


def search(deferring: Deferring, policy: str, deferred: Bools) -> Search:
    return Search(
        action=policy,
        parts=frozenset({Part.DELIVERY}),
        agents=able_agents(deferring),
        one_setting=deferring.workload.agents_by_client,
        steps=deferring.able_steps,
        policy=policy,
        deferring=deferring,
        deferred=deferred,
    )


def propose(situation: Situation) -> Iterator[Lever]:
    workload, deferring = situation.workload, situation.deferring
    if situation.study.frozen or not able_agents(deferring).any():
        return
    # A client's own search loads no MCP tool beforehand.
    busiest = np.where(workload.agents_where(), _BUSIEST, 0)
    yield search(deferring, SEARCH, Cores(situation, per_token=False).deferred(busiest))
    cores = Cores(situation, per_token=True)
    sizes = [np.full(len(busiest), size) for size in cores.sizes()]
    best = cores.cheapest(sizes, lambda setup, size: cores.sample.deferring.apply(setup, cores.deferred(size)))
    core = replace(search(deferring, CORE, cores.deferred(best)), servers=cores.servers(best))
    # For a client an empty core is `search` again, and where search is on already, only the servers are to be set.
    is_code = workload.agents_where()
    has_servers = np.array([bool(core.servers.get(agent)) for agent in range(len(is_code))])
    searching = workload.by_agent(any_in_row(workload.definitions.deferred)[workload.row])
    could_search = workload.by_agent(deferring.able_steps & any_in_row(deferring.deferrable)[workload.row])
    is_on = ~is_code & (workload.pooled(could_search - searching, np.sum) <= 0)
    yield replace(core, agents=core.agents & (is_code | (has_servers & ~is_on)))
    if is_on.any():
        yield replace(core, action="always_load", agents=core.agents & has_servers & is_on)
