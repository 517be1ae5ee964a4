"""From a router's answers to menus, over a batch of steps × tools. A live step is a batch of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from jevbench.arrays import RESERVED, Bools, Codes, Ints, Scores, pick
from jevbench.errors import UsageError, unknown_name

ALWAYS = np.float32(2)  # a score that passes any threshold
LEAST_NEED = 0.005
_APPENDING_BYTES, _USUAL_BYTES = np.float32(200), np.float32(1200)
_TIE_BREAK = np.float32(1e-3)  # less than the two decimals that Jev reports


class Threshold(Struct, frozen=True):
    common: float = 0.0
    by_agent: dict[str, float] = {}  # lower ones, for agents that the common one serves badly

    def of(self, agents: Sequence[str]) -> Scores:
        return np.array([self.by_agent.get(agent, self.common) for agent in agents], np.float32)


class Deferral(Struct, frozen=True):
    """One agent's part of a policy that defers definitions."""

    core: list[str]  # the tools that stay loaded
    threshold: float | None = None  # of `preload_scores`; None appends nothing


@dataclass(frozen=True)
class Habits:
    """What tuning showed, as rows × tools; each step uses its agent's row."""

    step_share: Scores  # of the steps that called the tool
    group_share: Scores  # of the groups that ever did
    known: Bools  # on offer to any agent
    known_to_agent: Bools


@dataclass(frozen=True)
class Batch:
    offered: Bools
    answered: Bools
    choice: Codes
    ranking: Codes
    previous: Ints
    probabilities: Callable[[], Scores]
    after_text: Bools
    opens_execution: Bools
    habits: Habits
    habit_row: Ints
    declared: Bools  # the agent's catalog is fixed by its family, so P1–P4 follow brabo's rule to the letter
    carried: Scores | None = None  # a live step's sticky scores at the step before


@dataclass(frozen=True)
class Policy:
    """A way to give an agent its tools. One with neither `keeps` nor `scores` cuts no tool."""

    name: str
    keeps: Callable[[Batch], Bools] | None = None  # the menu, by a fixed rule
    scores: Callable[[Batch], Scores] | None = None  # the menu is what reaches a calibrated threshold
    routed: bool = True  # asks a router at each step
    needs_probabilities: bool = False
    sticky: bool = False  # carries its scores from step to step
    defers: bool = False  # keeps definitions out of the prompt until they are found or appended


def policy_named(name: str) -> str:
    """The code of a policy that is given by code or by name."""
    for code, policy in POLICIES.items():
        if name.lower() in (code.lower(), policy.name.lower()):
            return code
    raise unknown_name("policy", name, POLICIES)


def require_menus(policy: str) -> None:
    """For the tests that compare a narrowed menu with the whole catalog."""
    if POLICIES[policy].defers:
        raise UsageError(
            f"{policy} takes no tool away, so there is no menu to test. To try it, run your agent with "
            "Router.load(FILE, holdout=0.1, log=LOG), and then `jevbench compare LOG --router FILE`."
        )


def menus(policy: str, batch: Batch, thresholds: Scores) -> Bools:
    """Steps × tools. `thresholds` has one for each step. An empty menu becomes the whole catalog."""
    rule = POLICIES[policy]
    if not batch.offered.size or not (rule.keeps or rule.scores):
        return batch.offered
    keep = rule.keeps(batch) if rule.keeps else policy_scores(policy, batch) >= thresholds[:, None]
    keep &= batch.offered
    empty = ~keep.any(1)
    keep[empty] = batch.offered[empty]
    return keep


def policy_scores(policy: str, batch: Batch) -> Scores:
    """A calibrated policy offers the tools whose score reaches its threshold. Tools not on offer score below 0."""
    score = POLICIES[policy].scores
    assert score, f"{policy} is not calibrated"
    scores = score(batch)
    scores[~batch.offered] = -1
    return scores


def _only(batch: Batch, *picks: Codes) -> Bools:
    """These tools, or all where the router failed or none of them is on offer."""
    keep = np.zeros(batch.offered.shape, bool)
    for columns in picks:
        rows = np.flatnonzero(columns >= 0)
        keep[rows, columns[rows]] = True
    keep[~batch.answered | ~(keep & batch.offered).any(1)] = True
    if not batch.declared.all():
        keep |= ~batch.habits.known[batch.habit_row] & ~batch.declared[:, None]
    return keep


def _top_two(batch: Batch) -> Bools:
    return _only(batch, batch.ranking[:, 0], batch.ranking[:, 1])


def _choice_and_previous(batch: Batch) -> Bools:
    return _only(batch, batch.choice, batch.previous)


def _all_if_unsure(batch: Batch) -> Bools:
    keep = _choice_and_previous(batch)
    keep[(batch.choice == RESERVED) | ~pick(batch.offered, batch.previous)] = True
    return keep


def _top_two_and_previous(batch: Batch) -> Bools:
    return _only(batch, batch.ranking[:, 0], batch.ranking[:, 1], batch.choice, batch.previous)


def _calibrated(batch: Batch) -> Scores:
    scores = _given_a_tool(batch)
    scores += np.where(batch.habits.known, _TIE_BREAK * batch.habits.step_share, ALWAYS)[batch.habit_row]
    chose = np.flatnonzero(batch.choice >= 0)
    scores[chose, batch.choice[chose]] = ALWAYS
    return scores


def allowlist_scores(habits: Habits) -> Scores:
    """Rows × tools: the share of groups that needed the tool. One that tuning never offered to the agent stays."""
    return np.where(habits.known_to_agent, habits.group_share, ALWAYS)


def _allowlist(batch: Batch) -> Scores:
    return allowlist_scores(batch.habits)[batch.habit_row]


def _given_a_tool(batch: Batch) -> Scores:
    """Probabilities on condition that some tool is called. No answer, or none for any tool, offers everything."""
    scores: Scores = batch.probabilities() * batch.offered
    total = scores.sum(1, keepdims=True)
    np.divide(scores, total, out=scores, where=total > 0)
    scores[~batch.answered | (total[:, 0] <= 0)] = ALWAYS
    return scores


def _sticky(batch: Batch) -> Scores:
    """Opens with what the router expects and the agent usually needs. Grows by each later choice, and to the whole
    catalog after a text reply or a failed answer."""
    opening = np.flatnonzero(batch.opens_execution)
    usual = np.where(batch.habits.known, batch.habits.group_share, ALWAYS)[batch.habit_row[opening]]
    expected = batch.carried
    if expected is None:
        expected = _given_a_tool(batch)[opening]
        expected[np.arange(len(opening)), expected.argmax(1)] = ALWAYS
    first = np.maximum(usual, expected)
    execution = np.cumsum(batch.opens_execution) - 1
    position = np.arange(len(execution), dtype=np.int32)
    added_at = np.full(first.shape, len(position), np.int32)
    chose = batch.answered & (batch.choice >= 0)
    np.minimum.at(added_at, (execution[chose], batch.choice[chose]), position[chose])
    widened = batch.after_text | ~batch.answered
    widened_at = np.full(len(first), len(position), np.int32)
    np.minimum.at(widened_at, execution[widened], position[widened])
    grown = np.minimum(added_at, widened_at[:, None])[execution] <= position[:, None]
    scores: Scores = first[execution]
    scores[grown] = ALWAYS
    return scores


def preload_scores(need: Scores, size: Scores) -> Scores:
    """The chance of saving a search, for each byte to carry. P8 appends a tool once this reaches its threshold.

    `need` is the probability that the run is about to call the tool, and `size` its definition's bytes, or NaN.
    """
    carried = np.where(np.isnan(size), _USUAL_BYTES, size) + _APPENDING_BYTES
    scores: Scores = np.where(need >= LEAST_NEED, need / carried, 0).astype(np.float32)
    return scores


WHOLE, ALLOWLIST, SEARCH, CORE, PRELOAD = "P0", "P7", "search", "core", "P8"
POLICIES = {
    WHOLE: Policy("whole catalog", routed=False),
    "P1": Policy("top two", keeps=_top_two),
    "P2": Policy("choice + previous", keeps=_choice_and_previous),
    "P3": Policy("P2, or all if unsure", keeps=_all_if_unsure),
    "P4": Policy("top two + previous", keeps=_top_two_and_previous),
    "P5": Policy("calibrated", scores=_calibrated, needs_probabilities=True),
    "P6": Policy("sticky", scores=_sticky, needs_probabilities=True, sticky=True),
    ALLOWLIST: Policy("allowlist", scores=_allowlist, routed=False),
    SEARCH: Policy("tool search", routed=False, defers=True),
    CORE: Policy("fitted core", routed=False, defers=True),
    PRELOAD: Policy("preload", needs_probabilities=True, defers=True),
}
