"""A router that swaps the `tools` array at each step: policies P1 to P6."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jevbench.arrays import Floats
from jevbench.cost.cutting import narrowed, with_second_calls
from jevbench.cost.lever import EVERY_TOOL, Lever, Part, Situation
from jevbench.cost.setup import END, Setup
from jevbench.cost.workload import Workload
from jevbench.measure.policies import POLICIES
from jevbench.routers.answers import Answers
from jevbench.snapshot.table import BOTH, Table


@dataclass(frozen=True, eq=False, kw_only=True)
class Swap(Lever):
    """A miss is asked again with the whole catalog, and so is a text reply under a narrowed menu."""

    workload: Workload

    def apply(self, setup: Setup) -> Setup:
        workload, menus = self.workload, self.menus
        assert menus and self.answers
        changed = narrowed(setup, menus, workload.menu_tokens(menus, setup))
        # What was warm for a reason that the log does not show was warm for the tools as they were.
        identity = changed.tools.identity
        steady = np.where(workload.opens_thread, ~menus.restricted, identity == np.roll(identity, 1))
        # But a prompt that was warm to its end had been sent before, and would have had the same menu then.
        steady |= setup.anchors.floor > END - 0.05
        changed = replace(
            changed,
            anchors=replace(setup.anchors, floor=setup.anchors.floor * steady),
            fee=fees(workload.table, self.answers),
        )
        repeats = menus.restricted & ~workload.table.has_tool
        return with_second_calls(changed, setup, menus.missed * setup.assumptions.calls_per_miss + repeats)

    def instructions(self, agent: int) -> dict[str, object]:
        return {"routed": True}


def fees(table: Table, answers: Answers) -> Floats:
    """US dollars a step. An answer with no cost on record is taken to cost the mean."""
    if answers.cost is None or np.isnan(answers.cost).all():
        return np.zeros(len(table))
    usd: Floats = np.where(np.isnan(answers.cost), np.nanmean(answers.cost), answers.cost) * table.half(BOTH)
    return usd


def swap(situation: Situation, answers: Answers, policy: str) -> Swap:
    workload = situation.workload
    # On a model whose thinking is bound to the tool list, a menu that changes gets a 400.
    is_bound = workload.by_agent(workload.ability("bound_thinking")) > 0
    return Swap(
        action="route",
        parts=EVERY_TOOL,
        agents=workload.agents_where() & ~is_bound,
        menus=situation.study.menus(answers, policy),
        policy=policy,
        answers=answers,
        workload=workload,
    )


def propose(situation: Situation) -> Iterator[Lever]:
    for answers in situation.routers:
        for policy in situation.study.policies(answers):
            if POLICIES[policy].routed:
                lever = swap(situation, answers, policy)
                yield lever
                # Where the menu keeps changing, a cache is written and never read: it may be better left off.
                yield replace(lever, parts=lever.parts | {Part.BREAKPOINTS}, acts_as=lever)
