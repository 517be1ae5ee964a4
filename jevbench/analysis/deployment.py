"""Logs that a router made: telling them from others, and how they differ from what it was exported for."""

import numpy as np
import polars as pl

from jevbench.analysis.lineup import RouterLineup
from jevbench.analysis.runs import HOLDOUT, ROUTED, steps_with_decisions
from jevbench.analysis.selection import SelectedSteps
from jevbench.cost.assumptions import UNFAVOURABLE
from jevbench.measure.comparison import Contrast, Drift
from jevbench.measure.intervals import by_group, mean_interval
from jevbench.measure.policies import ALLOWLIST, POLICIES
from jevbench.measure.study import MIN_NARROWED
from jevbench.runtime.file import RouterFile
from jevbench.snapshot.load import View
from jevbench.snapshot.table import Table

_MANY_FALLBACKS = 0.01  # of steps; a forecast has none
_SMALL_MENU = 0.75  # of the tools that the router knows
_OFTEN_SWAPPED = 0.25  # of the steps that follow another


def ran_with_router(lineup: RouterLineup, table: Table) -> bool:
    """Whether any step is marked as routed or, in a log with no marks, most show the router file's work."""
    view = lineup.steps.view
    arms = view.conversations["arm"].gather(np.flatnonzero(np.bincount(table.steps.conversation)))
    if view.include_narrowed:  # which asks for a verdict all the same
        return False
    if arms.is_not_null().any() or lineup.file is None:
        return ROUTED in arms
    shows_it = view.narrowed.to_numpy()[table.steps.row]
    for agent in np.unique(table.steps.agent).tolist():
        if _has_the_files_tools(lineup, lineup.file, table, agent):
            shows_it = shows_it | (table.steps.agent == agent)
    return bool(shows_it.mean() > 0.5)


def holds_a_holdout(steps: SelectedSteps) -> bool:
    return HOLDOUT in steps.view.of_conversation("arm").gather(steps.table.steps.row)


def _has_the_files_tools(lineup: RouterLineup, file: RouterFile, table: Table, agent: int) -> bool:
    name, steps = table.agents[agent], table.steps.agent == agent
    known, plan = set(file.habits[name].known if name in file.habits else ()), (file.plan or {}).get(name)
    if plan and plan.deferral:
        tools = table.catalogs.toolsets[np.bincount(table.steps.catalog[steps]).argmax()]
        are_loaded = {tool.name: not tool.deferred for tool in tools if tool.name in known and not tool.hosted}
        as_planned = all(is_loaded == (tool in plan.deferral.core) for tool, is_loaded in are_loaded.items())
        return as_planned and not all(are_loaded.values())
    if file.policy == ALLOWLIST:
        offered = table.tools_offered_to(agent)
        return bool(known - set(offered)) and set(offered) & known <= set(lineup.study.allowlists()[name])
    if not POLICIES[file.policy].routed or table.catalog_size[steps].mean() > _SMALL_MENU * len(known):
        return False
    swapped = (np.diff(table.steps.catalog, prepend=0) != 0)[steps & ~table.opens_execution]
    if swapped.sum() > _OFTEN_SWAPPED * len(swapped) or file.router == "jev":
        return bool(swapped.any())
    # Menus that hold for a whole run could be a smaller catalog, but then the router would find more to cut.
    cuts = lineup.study.menus(lineup.free(), file.policy).restricted
    return bool(cuts[np.isin(lineup.table.steps.row, table.steps.row[steps])].mean() < MIN_NARROWED)


def drift_of(file: RouterFile, view: View, sessions: pl.Series, contrast: Contrast) -> Drift:
    """`sessions` are the runs of `view` that had the router."""
    steps = steps_with_decisions(view).with_columns(view.steps["catalog"])
    steps = steps.filter(pl.col("session").is_in(sessions.implode()))
    if steps["agent"].is_in(file.agents).any():
        steps = steps.filter(pl.col("agent").is_in(file.agents))
    toolsets = [view.snapshot.toolsets[catalog] for catalog in steps["catalog"].unique()]
    offered = {tool.name for toolset in toolsets for tool in toolset if not tool.hosted}
    fallbacks = steps["fallback"].drop_nulls()
    falls_back = len(fallbacks) >= _MANY_FALLBACKS * len(steps)
    return Drift(
        new_tools=sorted(offered - file.known_tools) if file.known_tools else [],
        searches_per_run=_excess_searches(file, contrast),
        fallback_share=len(fallbacks) / len(steps) if falls_back else None,
        commonest_fallback=fallbacks.mode().sort()[0] if falls_back else None,
    )


def _excess_searches(file: RouterFile, contrast: Contrast) -> float | None:
    """Their mean, if it is shown to be over the forecast's unfavourable end."""
    runs = contrast.runs.is_after & ~contrast.unfinished
    sums, sizes = by_group(contrast.runs.values["searches"][runs], contrast.runs.group[runs])
    if file.promise and mean_interval(sums, sizes)[0] > file.promise.searches_per_run * UNFAVOURABLE.searches_per_need:
        return float(sums.sum() / sizes.sum())
    return None
