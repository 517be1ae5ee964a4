"""Loads a snapshot's table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from jevbench.arrays import Bools, Ints, starts_of_runs
from jevbench.model import BYTES_PER_TOKEN, Tool
from jevbench.shell import CLASSES, READ, WRITE
from jevbench.snapshot import usage
from jevbench.snapshot.columns import codes, floats, ranks
from jevbench.snapshot.inherited import inherited
from jevbench.snapshot.split import SALT, marks
from jevbench.snapshot.store import Snapshot
from jevbench.snapshot.table import HALVES, NEW, UNSCORED, Calls, Catalogs, Steps, Table

_STEP_COLUMNS = (
    *("id", "row", "copied", "conversation", "catalog", "group", "execution_start", "narrowed"),
    *("n_calls", "previous_tool", "previous_in_conversation", "input_missing", *usage.STEP_COLUMNS),
)
_CONVERSATION_COLUMNS = (
    *("id", "agent", "session", "task", "opening", "source", "project", "outcome", "ending", "subagent"),
    *("total_input_tokens", "total_output_tokens", "total_cost", "router_cost", "arm", "success", "seconds"),
)


@dataclass
class View:
    """A snapshot under one split. Its frames and its table have one row per step, in the same order."""

    snapshot: Snapshot
    group_by: str | None = None
    base: "View | None" = None
    include_narrowed: bool = False
    salt: str = SALT

    @cached_property
    def conversations(self) -> pl.DataFrame:
        return self.snapshot.read("conversations", _CONVERSATION_COLUMNS)

    @cached_property
    def calls(self) -> pl.DataFrame:
        """The calls that a router could foresee, which leaves out the provider's own tool searches."""
        return self._every_call.filter(~(pl.col("hosted") & pl.col("found").is_not_null()))

    @cached_property
    def _every_call(self) -> pl.DataFrame:
        return self._calls_with_copies.drop_nulls("row")

    @cached_property
    def _calls_with_copies(self) -> pl.DataFrame:
        return self.snapshot.read(
            "calls", ["row", "tool", "shell_class", "suspicion", "result_chars", "found", "hosted"]
        )

    @cached_property
    def _steps_with_copies(self) -> pl.DataFrame:
        return self.snapshot.read("steps", _STEP_COLUMNS)

    @cached_property
    def steps(self) -> pl.DataFrame:
        same_execution = pl.all_horizontal(pl.col(c) == pl.col(c).shift() for c in ("conversation", "execution_start"))
        steps = self._steps_with_copies.with_columns(
            execution=(~same_execution.fill_null(False)).cum_sum().cast(pl.Int64) - 1,
            after_text=(same_execution & (pl.col("n_calls").shift() == 0)).fill_null(False),
            system_digest=pl.col("system_digest").forward_fill().over("conversation"),
        ).filter(~pl.col("copied"))
        return steps.with_columns(self._split(steps).get_columns())

    def _split(self, steps: pl.DataFrame) -> pl.DataFrame:
        split = self.snapshot.split(self.group_by, self.salt)
        if self.base is None:
            return split
        base = self.base.steps.drop_nulls("half")
        kept = steps["id"].replace_strict(base["id"], base["half"], default=None, return_dtype=pl.String)
        # A copy of an old run is nothing new, so it goes where the original is.
        of_original = pl.when(pl.col("signature").is_not_null()).then(pl.col("kept").min().over("signature"))
        half = self.marks().with_columns(kept=kept).select(pl.coalesce("kept", of_original, pl.lit(HALVES[NEW])))
        return split.with_columns(half=pl.when(pl.col("half").is_not_null()).then(half.to_series()))

    def marks(self, *, of_every_run: bool = False) -> pl.DataFrame:
        """For each step, the `name` that its ids give its group, and its run's `signature`."""
        return marks(self.snapshot, self.group_by or self.snapshot.manifest.group_by, of_every_run=of_every_run)

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.steps["id"].to_list())}

    def of_conversation(self, column: str) -> pl.Series:
        return self.conversations[column].gather(self.steps["conversation"])

    def oldest_first(self, rows: Ints) -> Ints:
        return rows[np.argsort(floats(self.steps["at"])[rows], kind="stable")]

    @cached_property
    def table(self) -> Table:
        steps, calls, manifest = self.steps, self.calls, self.snapshot.manifest
        tools = sorted({tool.name for tool in manifest.tools}.union(calls["tool"].unique()))
        agent, model = self.of_conversation("agent"), steps["model"].fill_null("")
        agents, models = sorted(agent.unique()), sorted(model.unique())
        half = codes(steps["half"], HALVES, UNSCORED)
        if not self.include_narrowed:
            half[steps["narrowed"].to_numpy()] = UNSCORED
        clean = np.ones(len(steps), bool)
        clean[calls.drop_nulls("suspicion")["row"].to_numpy()] = False
        charges = self.snapshot.read("charges", usage.CHARGE_COLUMNS)
        tariffs, step_tariff, charge_tariff = usage.tariffs_of(steps, charges)
        return Table(
            tools,
            agents,
            models,
            self._catalogs(tools),
            Steps(
                row=np.arange(len(steps)),
                agent=codes(agent, agents),
                conversation=steps["conversation"].to_numpy(),
                execution=np.cumsum(starts_of_runs(steps["execution"].to_numpy())) - 1,
                group=ranks(steps["group"]),
                half=half,
                catalog=steps["catalog"].to_numpy(),
                previous=codes(steps["previous_tool"], tools),
                previous_in_conversation=codes(steps["previous_in_conversation"], tools),
                after_text=steps["after_text"].to_numpy(),
                clean=clean,
                input_missing=steps["input_missing"].to_numpy(),
            ),
            Calls(
                step=calls["row"].to_numpy(),
                tool=codes(calls["tool"], tools),
                reads=calls["shell_class"].eq_missing(CLASSES[READ]).to_numpy(),
                writes=calls["shell_class"].eq_missing(CLASSES[WRITE]).to_numpy(),
                result_chars=floats(calls["result_chars"]),
            ),
            usage.usage_of(steps, self.conversations, self._every_call, codes(model, models), step_tariff),
            tariffs,
            usage.loads_of(steps, self._every_call, tools),
            usage.charges_of(charges, charge_tariff),
            *inherited(self._steps_with_copies, self._calls_with_copies, tools),
        )

    def _catalogs(self, tools: list[str]) -> Catalogs:
        manifest, toolsets = self.snapshot.manifest, self.snapshot.toolsets
        column = {name: position for position, name in enumerate(tools)}
        offered = np.zeros((len(toolsets), len(tools)), bool)
        tokens = np.zeros(offered.shape)
        for position, toolset in enumerate(toolsets):
            columns = [column[tool.name] for tool in toolset]
            offered[position, columns] = True
            tokens[position, columns] = [_loaded_tokens(tool) for tool in toolset]

        def having(role: str) -> Bools:
            rows = {name: np.isin(tools, getattr(family, role)) for name, family in manifest.families.items()}
            return np.array([rows[catalog.family] for catalog in manifest.catalogs], bool).reshape(offered.shape)

        origins = np.array([catalog.origin for catalog in manifest.catalogs])
        return Catalogs(
            toolsets,
            offered,
            tokens,
            having("readers"),
            having("writers"),
            origins == "inferred",
            origins == "declared",
            [catalog.family for catalog in manifest.catalogs],
            ["partial" if catalog.partial else catalog.origin for catalog in manifest.catalogs],
        )


def _loaded_tokens(tool: Tool) -> float:
    return 0.0 if tool.deferred else np.nan if tool.size is None else tool.size / BYTES_PER_TOKEN
