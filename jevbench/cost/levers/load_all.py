"""Switching tool search off, where its calls cost more than the definitions that it keeps out."""

from collections.abc import Iterator

import numpy as np

from jevbench.arrays import any_in_row
from jevbench.cost.lever import Lever, Part, Situation
from jevbench.cost.levers.search import Search


def propose(situation: Situation) -> Iterator[Lever]:
    workload = situation.workload
    deferred = workload.definitions.deferred
    if deferred.any():
        yield Search(
            action="load_all",
            parts=frozenset({Part.DELIVERY}),
            agents=workload.agents_where("switches_search") & workload.mostly(any_in_row(deferred)[workload.row]),
            one_setting=workload.agents_by_client,
            deferring=situation.deferring,
            deferred=np.zeros_like(deferred),
            search_off=True,
        )
