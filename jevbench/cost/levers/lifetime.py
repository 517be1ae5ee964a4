"""The cache's longer lifetime, which costs more to write, or its shorter one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jevbench.arrays import Bools
from jevbench.cost.assumptions import EXPECTED
from jevbench.cost.clients import is_subagent
from jevbench.cost.lever import Lever, Part, Situation
from jevbench.cost.setup import Setup
from jevbench.cost.workload import Workload


@dataclass(frozen=True, eq=False, kw_only=True)
class Lifetime(Lever):
    workload: Workload
    long_lived: bool

    def apply(self, setup: Setup) -> Setup:
        workload, anchors, tariff = self.workload, setup.anchors, setup.timeline.tariff
        idle = np.diff(setup.timeline.at, prepend=np.nan) > setup.tariffs.fact("lifetime")[tariff]
        outlasts_short = idle | workload.opens_thread
        if self.long_lived:
            steps = _can_be_long(workload) & (setup.long_share < 1)
            # The log cannot confirm that these would have hit.
            doubtful = steps & outlasts_short & workload.doubtful(setup.assumptions)
            limit = np.where(doubtful, 0, anchors.own_limit)
            return replace(
                setup, long_share=np.maximum(setup.long_share, steps), anchors=replace(anchors, own_limit=limit)
            )
        # Whatever kept these warm may have needed the longer lifetime.
        floor = np.where(outlasts_short & (setup.long_share > 0), 0, anchors.floor)
        return replace(setup, long_share=np.zeros(len(floor)), anchors=replace(anchors, floor=floor))

    def instructions(self, agent: int) -> dict[str, object]:
        return {"long_lived": self.long_lived}


def _can_be_long(workload: Workload) -> Bools:
    """The simulator renews an entry at each read, so a lifetime that is not renewed is never forecast as a gain."""
    tariffs = workload.tariffs
    steps: Bools = ((tariffs.fact("write_1h") > 0) & (tariffs.fact("long_renews") > 0))[workload.table.usage.tariff]
    return steps


def propose(situation: Situation) -> Iterator[Lever]:
    """Only where the log has times: without them nothing expires, and the shorter lifetime would always win."""
    workload, setup = situation.workload, situation.setup(EXPECTED)
    possible = workload.agents_where("sets_lifetime") & workload.is_timed
    subagents = np.array(list(map(is_subagent, workload.table.agents)))
    settings = [agents & (subagents == below) for agents in workload.agents_by_client for below in (False, True)]
    # What a request asked for can differ from what was billed, behind a gateway. Asking again would change nothing.
    usage = workload.table.usage
    asked, short = usage.cache_seconds, workload.tariffs.fact("lifetime")[usage.tariff]
    changes = {
        "long_cache": setup.is_cached & _can_be_long(workload) & (setup.long_share < 1) & ~(asked > short),
        "short_cache": (setup.long_share > 0) & ~(asked <= short),
    }
    for change, steps in changes.items():
        yield Lifetime(
            action=change,
            parts=frozenset({Part.LIFETIME}),
            agents=possible & (workload.by_agent(steps) > 0),
            one_setting=settings,
            workload=workload,
            long_lived=change == "long_cache",
        )
