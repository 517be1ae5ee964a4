"""A snapshot's columns for the steps that are model calls, and not copied history."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from jevbench.arrays import Ints
from jevbench.snapshot.columns import owners
from jevbench.snapshot.store import Snapshot

_CONVERSATION_COLUMNS = (
    *("id", "agent", "session", "task", "opening", "source", "project", "outcome", "ending", "subagent"),
    *("total_input_tokens", "total_output_tokens", "total_cost", "router_cost", "arm", "success", "seconds"),
    "n_steps",
)
_CALL_COLUMNS = ("row", "tool", "shell_class", "suspicion", "result_chars", "found", "hosted")


class RealSteps:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    @cached_property
    def has_copies(self) -> bool:
        return not self._is_real.all()

    @cached_property
    def _is_real(self) -> pl.Series:
        return ~self.snapshot.read("steps", ["copied"])["copied"]

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        return self.without_copies(self.snapshot.read("steps", columns))

    def without_copies(self, steps: pl.DataFrame) -> pl.DataFrame:
        return steps.filter(self._is_real) if self.has_copies else steps

    @cached_property
    def conversations(self) -> pl.DataFrame:
        return self.snapshot.read("conversations", _CONVERSATION_COLUMNS)

    @cached_property
    def conversation_with_copies(self) -> Ints:
        return owners(self.conversations["n_steps"])

    @cached_property
    def conversation(self) -> Ints:
        """Each step's."""
        every = self.conversation_with_copies
        return every[self._is_real.to_numpy()] if self.has_copies else every

    @cached_property
    def calls_with_copies(self) -> pl.DataFrame:
        return self.snapshot.read("calls", _CALL_COLUMNS)

    @cached_property
    def every_call(self) -> pl.DataFrame:
        return self.calls_with_copies.drop_nulls("row")

    @cached_property
    def calls(self) -> pl.DataFrame:
        """The calls that a router could foresee, which leaves out the provider's own tool searches."""
        return self.every_call.filter(~(pl.col("hosted") & pl.col("found").is_not_null()))

    @cached_property
    def settings(self) -> pl.DataFrame:
        """Each step's `execution`, `catalog` and `narrowed`, and `after_text` as in `Steps`."""
        steps = self.snapshot.read("steps", ["execution_start", "n_calls", "catalog", "narrowed"])
        steps = steps.with_columns(conversation=self.conversation_with_copies)
        same_execution = pl.all_horizontal(pl.col(c) == pl.col(c).shift() for c in ("conversation", "execution_start"))
        return self.without_copies(
            steps.select(
                "catalog",
                "narrowed",
                execution=(~same_execution.fill_null(False)).cum_sum().cast(pl.Int64) - 1,
                after_text=(same_execution & (pl.col("n_calls").shift() == 0)).fill_null(False),
            )
        )
