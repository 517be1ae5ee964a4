"""Some executions of a workload, for work that needs only those."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from jevbench.arrays import Bools, Ints
from jevbench.cost.assumptions import Assumptions
from jevbench.cost.definitions import Declared, DefinitionTokens
from jevbench.cost.sizes import TokenRates
from jevbench.cost.workload import Workload


class Excerpt(Workload):
    """It has the whole's rows, and keeps every estimate that was made from all steps."""

    def __init__(self, whole: Workload, keep: Bools) -> None:
        """`keep` must hold whole executions."""
        prices = dict(zip(whole.table.tariffs, whole.tariffs.prices, strict=True))
        super().__init__(whole.table.take(keep), prices.get)
        self._whole, self._steps = whole, np.flatnonzero(keep)
        self.repriced, self.models, self.abilities = whole.repriced, whole.models, whole.abilities
        self.cache_recorded = whole.cache_recorded[keep]

    @property
    def whole(self) -> Workload:
        return self._whole

    @cached_property
    def declared(self) -> Declared:
        return self._whole.declared

    @cached_property
    def rates(self) -> TokenRates:
        return TokenRates(**{name: values[self._steps] for name, values in vars(self._whole.rates).items()})

    @cached_property
    def _rows(self) -> tuple[Ints, Ints]:
        return self._whole._rows[0], self._whole.row[self._steps]

    @cached_property
    def row_catalog(self) -> Ints:
        return self._whole.row_catalog

    @cached_property
    def row_fold(self) -> Ints:
        return self._whole.row_fold

    @cached_property
    def row_agent(self) -> Ints:
        return self._whole.row_agent

    def definition_tokens(self, assumptions: Assumptions) -> DefinitionTokens:
        tokens = self._whole.definition_tokens(assumptions)
        return replace(tokens, row=self.row, scale=tokens.scale[self._steps])
