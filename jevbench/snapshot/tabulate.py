"""Makes a snapshot's `Table`. What the sum of a bill needs comes in the first stages, and what routers need last."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from jevbench.arrays import Bools, starts_of_runs
from jevbench.model import BYTES_PER_TOKEN, Tool
from jevbench.shell import CLASSES, READ, WRITE
from jevbench.snapshot.columns import codes, floats, ranks
from jevbench.snapshot.inherited import inherited
from jevbench.snapshot.real_steps import RealSteps
from jevbench.snapshot.table import HALVES, UNSCORED, Calls, Catalogs, Steps, Table
from jevbench.snapshot.usage import loads_of, usage_fields

Fields = dict[str, Any]


def table_of(real: RealSteps, split: Callable[[], pl.DataFrame], *, include_narrowed: bool) -> Table:
    """`split` gives the `group` and `half` of each stretch of so many `steps`."""
    stages = _Stages(real, split, include_narrowed)
    return Table.in_stages(stages.billed, stages.of_tools, stages.of_history)


class _Stages:
    def __init__(self, real: RealSteps, split: Callable[[], pl.DataFrame], include_narrowed: bool) -> None:
        self._real, self._split, self._include_narrowed = real, split, include_narrowed
        self._snapshot = real.snapshot

    @cached_property
    def _tools(self) -> list[str]:
        return sorted({tool.name for tool in self._snapshot.manifest.tools}.union(self._real.calls["tool"].unique()))

    @cached_property
    def _agents(self) -> list[str]:
        has_steps = np.flatnonzero(np.bincount(self._real.conversation))
        return sorted(self._real.conversations["agent"].gather(has_steps).unique())

    def billed(self) -> Fields:
        steps = Steps.in_stages(self._positions, self._in_the_split, self._for_routers)
        return {"agents": self._agents, "steps": steps, **usage_fields(self._real)}

    def of_tools(self) -> Fields:
        calls = self._real.calls
        return {
            "tools": self._tools,
            "catalogs": self._catalogs(),
            "calls": Calls(
                step=calls["row"].to_numpy(),
                tool=codes(calls["tool"], self._tools),
                reads=calls["shell_class"].eq_missing(CLASSES[READ]).to_numpy(),
                writes=calls["shell_class"].eq_missing(CLASSES[WRITE]).to_numpy(),
                result_chars=floats(calls["result_chars"]),
            ),
        }

    def of_history(self) -> Fields:
        real = self._real
        appended = real.read(["appended"]).with_columns(row=pl.int_range(pl.len()))
        return {"loads": loads_of(appended, real.every_call, self._tools), **inherited(real, self._tools)}

    def _positions(self) -> Fields:
        conversation = self._real.conversation
        return {"row": np.arange(len(conversation)), "conversation": conversation}

    def _in_the_split(self) -> Fields:
        real, split = self._real, self._split()
        steps, lengths = real.settings, split["steps"].to_numpy()
        half = codes(split["half"], HALVES, UNSCORED).repeat(lengths)
        if not self._include_narrowed:
            half[steps["narrowed"].to_numpy()] = UNSCORED
        return {
            "agent": codes(real.conversations["agent"], self._agents)[real.conversation],
            "execution": np.cumsum(starts_of_runs(steps["execution"].to_numpy())) - 1,
            "after_text": steps["after_text"].to_numpy(),
            "group": ranks(split["group"]).repeat(lengths),
            "half": half,
            "catalog": steps["catalog"].to_numpy(),
        }

    def _for_routers(self) -> Fields:
        steps = self._real.read(["previous_tool", "previous_in_conversation", "input_missing"])
        clean = np.ones(len(steps), bool)
        clean[self._real.calls.drop_nulls("suspicion")["row"].to_numpy()] = False
        return {
            "previous": codes(steps["previous_tool"], self._tools),
            "previous_in_conversation": codes(steps["previous_in_conversation"], self._tools),
            "clean": clean,
            "input_missing": steps["input_missing"].to_numpy(),
        }

    def _catalogs(self) -> Catalogs:
        manifest, toolsets, tools = self._snapshot.manifest, self._snapshot.toolsets, self._tools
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
