"""One fixed list of tools for each agent, and no router."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jevbench.arrays import any_in_row
from jevbench.cost.cutting import cut_to
from jevbench.cost.lever import EVERY_TOOL, Lever, Situation
from jevbench.cost.reach import in_use
from jevbench.cost.setup import Setup
from jevbench.cost.workload import Workload
from jevbench.measure.policies import ALLOWLIST
from jevbench.measure.study import Menus


@dataclass(frozen=True, eq=False, kw_only=True)
class Allowlist(Lever):
    """`offered` is what each step is given, and `menus` what the risk of a miss is judged by."""

    workload: Workload
    offered: Menus

    def apply(self, setup: Setup) -> Setup:
        assert self.menus
        return cut_to(setup, self.workload.menu_tokens(self.offered, setup), self.menus)

    def tools(self, agent: int) -> list[str]:
        table = self.workload.table
        steps = np.flatnonzero(table.steps.agent == agent)
        one_per_catalog = steps[np.unique(table.steps.catalog[steps], return_index=True)[1]]
        kept = {name for step in one_per_catalog.tolist() for name in self.offered.names(step)}
        return [name for name in table.tools_offered_to(agent) if name in kept]

    def instructions(self, agent: int) -> dict[str, object]:
        kept = set(self.tools(agent))
        return {"dropped": [name for name in self.workload.table.tools_offered_to(agent) if name not in kept]}


def allowlist(situation: Situation, policy: str = ALLOWLIST) -> Allowlist:
    """P7 as calibrated, which gives up rare tools."""
    workload, study = situation.workload, situation.study
    menus = study.menus(study.nobody, policy)
    return Allowlist(
        action="allowlist",
        parts=EVERY_TOOL,
        agents=workload.agents_where(),
        menus=menus,
        policy=policy,
        workload=workload,
        offered=menus,
    )


def _every_tool_in_use(situation: Situation, calibrated: Allowlist) -> Allowlist:
    """Keeps all that the log ever calls. Its risk is that of the same rule on tuning alone."""
    workload, study, table = situation.workload, situation.study, situation.study.table
    never_cut = (workload.declared.hosted | workload.declared.deferred)[table.steps.catalog]
    used, (habits, row) = in_use(workload), study.habits
    on_tuning = ((habits.step_share > 0) | ~habits.known_to_agent)[row]
    return replace(
        calibrated,
        agents=calibrated.agents & any_in_row(used),
        menus=Menus(study, table.offered & (on_tuning | never_cut)),
        offered=Menus(study, table.offered & (used[table.steps.agent] | never_cut)),
    )


def propose(situation: Situation) -> Iterator[Lever]:
    """No second call brings back a tool that a fixed list lacks, so a task that needs one fails. Only the list of
    every tool in use can therefore be advised."""
    if not situation.study.frozen and situation.workload.agents_where().any():
        yield _every_tool_in_use(situation, allowlist(situation))


def propose_as_evidence(situation: Situation) -> Iterator[Lever]:
    """The calibrated list, for no agent."""
    if not situation.study.frozen:
        calibrated = allowlist(situation)
        yield replace(calibrated, agents=np.zeros_like(calibrated.agents))
