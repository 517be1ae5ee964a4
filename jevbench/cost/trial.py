"""Choosing a lever on tuning, and testing it once on validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from jevbench.arrays import Bools
from jevbench.cost.assumptions import EVERY_SET, Assumptions
from jevbench.cost.forecaster import Forecaster, Pull, Pulls, with_pull
from jevbench.cost.lever import Lever
from jevbench.measure.calibration import MIN_GROUPS
from jevbench.measure.intervals import MIN_DEGREES_OF_FREEDOM, Rate, by_group, mean_interval, more_groups_needed
from jevbench.measure.study import MIN_NARROWED, Study, gaps

MIN_SAVING = 0.02
_MIN_CACHE_SAVING = 0.005  # a change to the cache risks nothing, so less will do
_WORTH_SAYING = 0.002  # of the whole bill
_MOST_GROWTH = 10  # a saving that would need a log so many times larger to show is not there
_ROUNDING = 1e-9


class Outcome(Enum):
    PASSED = auto()
    COSTS_MORE = auto()  # or saves too little, at some end of its range
    SAVING_UNSURE = auto()  # it saves on these runs, but far too unevenly for its interval to leave out zero
    MISSES_TOOLS = auto()
    MISSES_NEW_STEPS = auto()
    NARROWS_LITTLE = auto()
    TOO_FEW_GROUPS = auto()
    UNANSWERED = auto()
    SIZES_UNKNOWN = auto()


@dataclass(frozen=True)
class Trial:
    """One lever on validation, against the plan without it."""

    pull: Pull
    outcome: Outcome
    coverage: Rate | None = None  # of every call, where the lever can cut a tool
    narrowed: float | None = None
    coverage_of_new: float | None = None
    more_groups: int | None = None  # in all, of which half would go to validation


def _judged_apart(pull: Pull) -> list[Pull]:
    """Nothing brings back a tool that is gone for good, so one agent's runs must not vouch for another's."""
    lever = pull.lever
    if lever.menus is None or lever.answers:
        return [pull]
    together = [Pull.of(lever, agents & pull.mask) for agents in lever.one_setting]
    alone = [Pull(lever, (agent,)) for agent in pull.agents if not any(agent in part.agents for part in together)]
    return [part for part in (*together, *alone) if part.agents]


class Judge:
    def __init__(self, forecaster: Forecaster, study: Study, min_coverage: float) -> None:
        self._forecaster, self._study, self._min_coverage = forecaster, study, min_coverage
        self._cells = forecaster.cells

    def worthwhile(self, rival: Pulls, lever: Lever, agents: Bools, sets: Sequence[Assumptions] = EVERY_SET) -> Pull:
        """The lever, for those of these agents whose tuning steps it saves on under every set of assumptions."""
        among, is_lossless = self._cells.choosing, not lever.is_on_tools
        if is_lossless:  # nothing is learned for it, so an agent with few runs is judged on all of them
            among = among | ~self._has_groups(among)[self._cells.agent]
        kept = self._saving_agents(
            rival, Pull.of(lever, agents), among, _MIN_CACHE_SAVING if is_lossless else MIN_SAVING, sets
        )
        pull = Pull.of(lever, kept)
        whole = self._forecaster.totals().usd[among].sum()
        return pull if pull.agents and self.saving(rival, pull, among) >= _WORTH_SAYING * whole else Pull(lever, ())

    def saving(self, rival: Pulls, pull: Pull, among: Bools) -> float:
        """In US dollars, as expected."""
        totals = self._forecaster.totals
        return float((totals(rival).usd - totals(with_pull(rival, pull)).usd)[among].sum())

    def _saving_agents(
        self, rival: Pulls, pull: Pull, among: Bools, least: float, sets: Sequence[Assumptions] = EVERY_SET
    ) -> Bools:
        """Agents that share a setting must save together, and none of them may lose."""
        forecaster, kept = self._forecaster, pull.mask
        for assumptions in sets:
            if not kept.any():
                break
            before = forecaster.by_agent(forecaster.totals(rival, assumptions).usd * among)
            saved = before - forecaster.by_agent(forecaster.totals(with_pull(rival, pull), assumptions).usd * among)
            saves = saved > (least + _ROUNDING) * before
            for together in pull.lever.one_setting:
                together = together & pull.mask
                nobody_loses = (saved >= -_ROUNDING * before)[together].all()
                saves[together] = nobody_loses and saved[together].sum() > (least + _ROUNDING) * before[together].sum()
            kept = kept & saves
        return kept

    def _has_groups(self, among: Bools) -> Bools:
        return self._forecaster.by_agent(among) >= MIN_GROUPS

    def steps_of(self, pull: Pull, half: str) -> Bools:
        """The lever's steps with a tool, in one half."""
        steps: Bools = self._study.with_tool(half) & pull.mask[self._study.table.steps.agent]
        return steps

    def coverage(self, pull: Pull, half: str) -> Rate:
        """Of every call. A lever that cuts no tool serves them all."""
        menus, study = pull.lever.menus, self._study
        return study.rate(menus.fully_covered() if menus else study.table.has_tool, self.steps_of(pull, half))

    def covers_on_tuning(self, pull: Pull) -> bool:
        menus = pull.lever.menus
        if menus is None:
            return True
        narrows = (
            not pull.lever.answers
            or menus.restricted[self.steps_of(pull, "tuning")].sum()
            >= MIN_NARROWED * self.steps_of(pull, "tuning").sum()
        )
        return bool(narrows and (self.coverage(pull, "tuning").value or 0) >= self._min_coverage)

    def testable(self, pull: Pull) -> Pull:
        """The lever, for those of its agents that have the groups to test it. Only their sizes are looked at."""
        lever, kept = pull.lever, np.zeros_like(pull.mask)
        if not lever.is_on_tools:
            return pull
        for part in _judged_apart(pull):
            sample = self.coverage(part, "validacao")
            if sample.df >= MIN_DEGREES_OF_FREEDOM if lever.menus else sample.groups >= MIN_GROUPS:
                kept |= part.mask
        return Pull.of(lever, kept)

    def test(self, rival: Pulls, pull: Pull) -> Trial:
        """A trial that passes keeps only the agents that save on validation too."""
        testing = self._cells.testing
        if not pull.lever.is_on_tools:
            testing = testing | ~self._has_groups(testing)[self._cells.agent]
            kept = Pull.of(pull.lever, self._saving_agents(rival, pull, testing, 0))
            return Trial(kept, Outcome.PASSED) if kept.agents else Trial(pull, Outcome.COSTS_MORE)
        trial = self.test_coverage(pull)
        if trial.outcome not in (Outcome.PASSED, Outcome.TOO_FEW_GROUPS):
            return trial
        saving = self._saving_agents(rival, pull, testing, 0)
        kept = Pull.of(pull.lever, saving & self._served_agents(pull))
        if not kept.agents and self._cells.steps[testing & pull.mask[self._cells.agent]].any():
            outcome = Outcome.MISSES_TOOLS if saving.any() else Outcome.COSTS_MORE
            return replace(trial, outcome=outcome, more_groups=None)
        if trial.outcome is Outcome.TOO_FEW_GROUPS:
            return trial
        groups, growth = self._growth_to_show_saving(rival, pull)
        if growth <= 1:
            return replace(trial, pull=kept)
        if growth <= _MOST_GROWTH:
            return replace(trial, outcome=Outcome.TOO_FEW_GROUPS, more_groups=2 * math.ceil(groups * (growth - 1)))
        return replace(trial, outcome=Outcome.SAVING_UNSURE if math.isfinite(growth) else Outcome.COSTS_MORE)

    def test_coverage(self, pull: Pull) -> Trial:
        """The bar that every lever meets if it can cut a tool."""
        lever, least = pull.lever, self._min_coverage
        if lever.answers and not gaps(lever.answers, self._study.table.half("validacao")).conclusive:
            return Trial(pull, Outcome.UNANSWERED)
        found = self.coverage(pull, "validacao")
        if lever.menus is None:
            if found.groups >= MIN_GROUPS:
                return Trial(pull, Outcome.PASSED)
            return Trial(pull, Outcome.TOO_FEW_GROUPS, more_groups=2 * (MIN_GROUPS - found.groups))
        served, new = lever.menus.fully_covered(), self.steps_of(pull, "novos")
        trial = Trial(
            pull,
            Outcome.PASSED,
            coverage=found,
            narrowed=self._study.rate(lever.menus.restricted, self.steps_of(pull, "validacao")).value,
            coverage_of_new=float(served[new].mean()) if new.any() else None,
        )
        more = more_groups_needed(found, least) if found.n else MIN_DEGREES_OF_FREEDOM + 1
        if more == 0 and not self.testable(pull).agents:
            most = max(self.coverage(part, "validacao").groups for part in _judged_apart(pull))
            more = max(1, MIN_DEGREES_OF_FREEDOM + 1 - most)
        if lever.answers and trial.narrowed is not None and trial.narrowed < MIN_NARROWED:
            return replace(trial, outcome=Outcome.NARROWS_LITTLE)
        if more is None:
            return replace(trial, outcome=Outcome.MISSES_TOOLS)
        if trial.coverage_of_new is not None and trial.coverage_of_new < least:
            return replace(trial, outcome=Outcome.MISSES_NEW_STEPS)
        return replace(trial, outcome=Outcome.TOO_FEW_GROUPS, more_groups=2 * more) if more else trial

    def _served_agents(self, pull: Pull) -> Bools:
        """A small agent can be cut off from its tools while the average holds."""
        workload, menus, steps = self._forecaster.workload, pull.lever.menus, self.steps_of(pull, "validacao")
        if menus is None:
            return pull.mask
        served = workload.by_agent(steps & menus.fully_covered()) >= self._min_coverage * workload.by_agent(steps)
        for together in pull.lever.one_setting:
            served[together] = served[together].all()
        return served

    def _growth_to_show_saving(self, rival: Pulls, pull: Pull) -> tuple[int, float]:
        """The validation groups, and how many times as many would put the paired saving's interval above zero.

        That is under every set of assumptions, and infinite where one of them shows no saving.
        """
        cells, totals = self._cells, self._forecaster.totals
        among = cells.testing & pull.mask[cells.agent]
        sizes, growth = by_group(cells.steps[among], cells.group[among])[0], 0.0
        for assumptions in EVERY_SET:
            saved = totals(rival, assumptions).usd - totals(with_pull(rival, pull), assumptions).usd
            low, high = mean_interval(by_group(saved[among], cells.group[among])[0], sizes)
            if low + high <= 0:
                return len(sizes), math.inf
            growth = max(growth, ((high - low) / (high + low)) ** 2)  # the interval narrows with the root of the groups
        return len(sizes), growth
