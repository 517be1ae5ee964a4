"""What no router could beat."""

from dataclasses import replace

import numpy as np

from jevbench.arrays import Ints
from jevbench.cost.assumptions import FAVOURABLE
from jevbench.cost.cutting import narrowed
from jevbench.cost.forecaster import Pulls
from jevbench.cost.plan import Planner
from jevbench.cost.setup import Setup
from jevbench.measure.study import Menus


def perfect_menus(planner: Planner) -> dict[str, float]:
    """Cost ratios of a free router that is never wrong, by how often it changes the menu, at the favourable end."""
    table, forecaster = planner.study.table, planner.forecaster
    setup, before = forecaster.setup((), FAVOURABLE), forecaster.totals((), FAVOURABLE).usd.sum()

    def ratio(unit: Ints) -> float:
        called = np.zeros((unit.max() + 1, len(table.tools)), bool)
        called[unit[table.calls.step], table.calls.tool] = True
        menus = Menus(planner.study, called[unit] & table.offered)
        changed = narrowed(setup, menus, forecaster.workload.menu_tokens(menus, setup))
        return float(forecaster.totals_of(changed).usd.sum() / before) if before else 1.0

    units = {"step": np.arange(len(table)), "execution": table.steps.execution, "agent": table.steps.agent}
    return {name: ratio(unit) for name, unit in units.items()}


def most_a_router_could_save(planner: Planner, rival: Pulls) -> float:
    """As a share of the bill under the plan with no router: what it would save if definitions cost nothing."""
    forecaster, workload = planner.forecaster, planner.forecaster.workload
    setup = _without_definitions(forecaster.setup(planner.on_the_cache, FAVOURABLE))
    # Where the catalog is inferred from calls, definitions may be all of the prompt that nothing else explains.
    unexplained = (setup.system.tokens - workload.system_text).clip(0) * ~workload.knows_catalog[
        workload.table.steps.agent
    ]
    setup = replace(setup, system=replace(setup.system, tokens=setup.system.tokens - unexplained))
    if not workload.knows_catalog.any() and not workload.recorded.any():
        return 1.0
    saved = forecaster.by_agent(forecaster.totals(rival, FAVOURABLE).usd - forecaster.totals_of(setup).usd)
    bill = forecaster.totals(rival, FAVOURABLE).usd.sum()
    return float(saved[workload.agents_where()].clip(0).sum() / bill) if bill else 0.0


def _without_definitions(setup: Setup) -> Setup:
    """And without searches. The minimum falls too, or a smaller prefix could cost more by not being cached."""
    zeros = np.zeros(len(setup.times))
    follows_search = np.roll(setup.searches > 0, 1)
    return replace(setup, tools=replace(setup.tools, tokens=zeros), minimum=zeros, times=setup.times * ~follows_search)
