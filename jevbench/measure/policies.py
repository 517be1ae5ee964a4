"""From a router's answers to menus, over a batch of steps × tools. A live step is a batch of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from jevbench.arrays import RESERVED, Bools, Ints, Scores, pick
from jevbench.errors import unknown_name

POLICIES = {
    "P0": "whole catalog",
    "P1": "top two",
    "P2": "choice + previous",
    "P3": "P2, or all if unsure",
    "P4": "top two + previous",
    "P5": "calibrated",
    "P6": "sticky",
    "P7": "allowlist",
}
FIXED_RULES = ("P0", "P1", "P2", "P3", "P4")
CALIBRATED = ("P5", "P6", "P7")
ROUTED = ("P1", "P2", "P3", "P4", "P5", "P6")

ALWAYS = np.float32(2)  # a score that passes any threshold
_TIE_BREAK = np.float32(1e-3)  # less than the two decimals that Jev reports


class Threshold(Struct, frozen=True):
    common: float = 0.0
    by_agent: dict[str, float] = {}  # lower ones, for agents that the common one serves badly

    def of(self, agents: Sequence[str]) -> Scores:
        return np.array([self.by_agent.get(agent, self.common) for agent in agents], np.float32)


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
    choice: Ints
    ranking: Ints
    previous: Ints
    probabilities: Callable[[], Scores]
    after_text: Bools
    opens_execution: Bools
    habits: Habits
    habit_row: Ints
    declared: Bools  # the agent's catalog is fixed by its family, so P1–P4 follow brabo's rule to the letter
    carried: Scores | None = None  # a live step's sticky scores at the step before


def policy_named(name: str) -> str:
    for policy, words in POLICIES.items():
        if name.upper() == policy or name == words:
            return policy
    raise unknown_name("policy", name, POLICIES)


def menus(policy: str, batch: Batch, thresholds: Scores) -> Bools:
    """`thresholds` has one for each step."""
    if policy == "P0" or not batch.offered.size:
        return batch.offered
    keep = policy_scores(policy, batch) >= thresholds[:, None] if policy in CALIBRATED else _by_rule(policy, batch)
    keep &= batch.offered
    empty = ~keep.any(1)
    keep[empty] = batch.offered[empty]
    return keep


def _by_rule(policy: str, batch: Batch) -> Bools:
    top_two, pair = [batch.ranking[:, 0], batch.ranking[:, 1]], [batch.choice, batch.previous]
    keep = np.zeros(batch.offered.shape, bool)
    for columns in {"P1": top_two, "P2": pair, "P3": pair, "P4": top_two + pair}[policy]:
        rows = np.flatnonzero(columns >= 0)
        keep[rows, columns[rows]] = True
    unsure = ~batch.answered | ~(keep & batch.offered).any(1)
    if policy == "P3":
        unsure |= (batch.choice == RESERVED) | ~pick(batch.offered, batch.previous)
    keep[unsure] = True
    if not batch.declared.all():
        keep |= ~batch.habits.known[batch.habit_row] & ~batch.declared[:, None]
    return keep


def policy_scores(policy: str, batch: Batch) -> Scores:
    """A calibrated policy offers the tools whose score reaches its threshold. Tools not on offer score below 0."""
    habits, row = batch.habits, batch.habit_row
    if policy == "P7":
        scores = np.where(habits.known_to_agent, habits.group_share, ALWAYS)[row]
    else:
        scores = _given_a_tool(batch)
        if policy == "P5":
            scores += np.where(habits.known, _TIE_BREAK * habits.step_share, ALWAYS)[row]
            chose = np.flatnonzero(batch.choice >= 0)
            scores[chose, batch.choice[chose]] = ALWAYS
        else:
            scores = _sticky(batch, scores)
    scores[~batch.offered] = -1
    return scores


def _given_a_tool(batch: Batch) -> Scores:
    """Probabilities on condition that some tool is called. No answer, or none for any tool, offers everything."""
    scores: Scores = batch.probabilities() * batch.offered
    total = scores.sum(1, keepdims=True)
    np.divide(scores, total, out=scores, where=total > 0)
    scores[~batch.answered | (total[:, 0] <= 0)] = ALWAYS
    return scores


def _sticky(batch: Batch, probabilities: Scores) -> Scores:
    """Opens with what the router expects and the agent usually needs. Grows by each later choice, and to the whole
    catalog after a text reply or a failed answer."""
    opening = np.flatnonzero(batch.opens_execution)
    usual = np.where(batch.habits.known, batch.habits.group_share, ALWAYS)[batch.habit_row[opening]]
    expected = batch.carried
    if expected is None:
        expected = probabilities[opening]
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
