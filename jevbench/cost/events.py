"""The steps at which a thread first needs, finds or is offered a tool."""

from dataclasses import dataclass

import numpy as np

from jevbench.arrays import Bools, Ints
from jevbench.cost.workload import Workload

NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Events:
    """At most one for each thread and tool, sorted by both."""

    step: Ints
    tool: Ints
    key: Ints

    @classmethod
    def first_of(cls, workload: Workload, step: Ints, tool: Ints) -> "Events":
        """`step` is in order."""
        key, first = np.unique(key_of(workload, step, tool), return_index=True)
        return cls(step[first], tool[first], key)

    def where(self, keep: Bools) -> "Events":
        kept = np.flatnonzero(keep)
        return Events(self.step[kept], self.tool[kept], self.key[kept])

    def place_of(self, keys: Ints) -> Ints:
        """The position of the event with each key, or -1."""
        place = np.searchsorted(self.key, keys)
        return np.where(np.append(self.key, -1)[place] == keys, place, -1)

    def step_of(self, others: "Events") -> Ints:
        """For each of the others, the step of the event here with its thread and tool; never, if there is none."""
        return np.append(self.step, NEVER)[self.place_of(others.key)]


def key_of(workload: Workload, step: Ints, tool: Ints) -> Ints:
    return workload.timeline.thread[step] * len(workload.table.tools) + tool


NO_EVENTS = Events(np.zeros(0, int), np.zeros(0, int), np.zeros(0, int))
