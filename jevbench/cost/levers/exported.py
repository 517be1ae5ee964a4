"""The one lever that an exported file holds, to be tested on other logs with nothing refitted."""

import numpy as np

from jevbench.cost.lever import Lever, Situation
from jevbench.cost.levers.allowlist import allowlist
from jevbench.cost.levers.preload import preload
from jevbench.cost.levers.search import search
from jevbench.cost.levers.swap import swap
from jevbench.measure.policies import POLICIES
from jevbench.measure.study import Frozen
from jevbench.routers.answers import Answers


def exported(situation: Situation, frozen: Frozen, answers: Answers) -> Lever:
    policy, workload, table = POLICIES[frozen.policy], situation.workload, situation.workload.table
    if not policy.defers:
        return swap(situation, answers, frozen.policy) if policy.routed else allowlist(situation, frozen.policy)
    known = [frozen.deferrals.get(agent) for agent in table.agents]
    deferred = np.array([~np.isin(table.tools, own.core) if own else np.zeros(len(table.tools), bool) for own in known])
    deferred = deferred[workload.row_agent] & situation.deferring.deferrable
    if not policy.routed:
        return search(situation.deferring, frozen.policy, deferred)
    thresholds = np.array([(own and own.threshold) or np.inf for own in known], float)
    return preload(situation, answers, deferred, thresholds)
