"""When a tool serves a call: the same tool, or one that does the same job."""

from functools import cached_property
from typing import TypeVar

import numpy as np

from jevbench.arrays import RESERVED, Bools, Codes, Ints, Scores, pick
from jevbench.snapshot.table import Table

LAYERS = {
    "E1": "a reading tool serves a shell command that only reads",
    "E2": "reading tools serve each other",
    "E3": "a writing tool serves a shell command that writes a file",
}
RULES = {"strict": (), "equivalence": tuple(LAYERS)}

Offer = TypeVar("Offer", Bools, Scores)


class Serving:
    def __init__(self, table: Table, layers: tuple[str, ...]) -> None:
        self._table = table
        calls, catalogs = table.calls, table.catalogs
        is_reader = catalogs.readers[table.steps.catalog[calls.step], calls.tool]
        reads = (calls.reads & ("E1" in layers)) | (is_reader & ("E2" in layers))
        writes = calls.writes & ("E3" in layers)
        self._stand_ins = [(np.flatnonzero(reads), catalogs.readers), (np.flatnonzero(writes), catalogs.writers)]

    @cached_property
    def matrix(self) -> Bools:
        """Steps × tools: the tool serves some call of the step."""
        calls = self._table.calls
        serves = np.zeros(self._table.offered.shape, bool)
        serves[calls.step, calls.tool] = True
        for served, tools in self._stand_ins:
            serves[calls.step[served]] |= tools[self._catalogs(served)]
        return serves

    def by(self, *columns: Codes) -> Bools:
        """Steps at which one of these tools serves a call."""
        served: Bools = np.logical_or.reduce([pick(self.matrix, column) for column in columns])
        return served

    def top1(self, choice: Codes) -> Bools:
        return np.where(self._table.has_tool, self.by(choice), choice == RESERVED)

    def some_call(self, menus: Bools) -> Bools:
        return self._per_step(np.maximum, menus)

    def every_call(self, offer: Offer, first_step: int = 0) -> Offer:
        """For menus, whether all calls are served; for scores, the highest threshold at which they are.

        `offer` has a row for each step from `first_step` on, and may end before the table does.
        """
        return self._per_step(np.minimum, offer, first_step)

    def _catalogs(self, calls: Ints) -> Ints:
        return self._table.steps.catalog[self._table.calls.step[calls]]

    def _per_step(self, combine: np.ufunc, offer: Offer, first_step: int = 0) -> Offer:
        calls = self._table.calls
        first_call, end = calls.step.searchsorted([first_step, first_step + len(offer)])
        row = calls.step[first_call:end] - first_step
        best = offer[row, calls.tool[first_call:end]]
        for served, tools in self._stand_ins:
            served = served[slice(*served.searchsorted([first_call, end]))]
            catalog = self._catalogs(served)
            for column in np.flatnonzero(tools.any(0)):
                eligible = served[tools[catalog, column]] - first_call
                best[eligible] = np.maximum(best[eligible], offer[row[eligible], column])
        per_step = np.zeros_like(offer, shape=len(offer))
        per_step[row] = best
        with_next = np.flatnonzero(row[1:] == row[:-1])
        for of_several in (with_next, with_next + 1):
            combine.at(per_step, row[of_several], best[of_several])
        return per_step
