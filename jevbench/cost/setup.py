"""How an agent is given its prompts, step by step. The log gives one `Setup`, and each lever makes another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, slim, take
from jevbench.cost.assumptions import Assumptions
from jevbench.cost.cache import Segment
from jevbench.cost.tariffs import Tariffs

Combine = Callable[[np.ndarray, np.ndarray], np.ndarray]
HISTORY, END = 2.0, 4.0
"""A place in a prompt runs from 0 to END, one unit each for the tools, the system prompt, the history that the request
before had too, and what is new. Unlike a count of tokens, it still names the same spot after a lever resizes them."""


@dataclass(frozen=True)
class Timeline:
    """When each step was made, and among which others. No lever changes these."""

    thread: Ints  # steps whose history only grows: one execution, up to a compaction
    tenant: Ints  # one agent on one model
    tariff: Ints
    at: Floats


@dataclass(frozen=True)
class Anchors:
    """Where the log's cache reads differ from the simulator's, as places. A forecast keeps these differences."""

    own_limit: Floats  # the conversation's earlier prompt was found only this far
    shared_limit: Floats  # the prefix that conversations share was found only this far
    floor: Floats  # this much was warm for a reason that the log does not show
    unbilled_writes: Floats  # tokens: the log counts no writes, so its bill holds no premium for these
    # Tokens, or 0 where the log has no count. They show where a cache that works in intervals has its entries.
    counted_prompt: Floats
    counted_read: Floats


@dataclass(frozen=True)
class FollowUp:
    """A second request in a step: after a tool search, or again with the whole catalog."""

    times: Floats  # 0 where there is none; an average where it is not whole
    tools_tokens: Floats
    tools_identity: Ints
    growth: Floats  # tokens that it adds to the history
    output: Floats

    def or_else(self, other: "FollowUp") -> "FollowUp":
        """This one at the steps that have it, and the other elsewhere."""
        return _combined(lambda own, others: np.where(self.times > 0, own, others), self, other)


@dataclass(frozen=True)
class Definitions:
    """Rows × tools, where a row is one catalog in one fold: `Workload.row` gives each step's."""

    offered: Bools
    deferred: Bools


@dataclass(frozen=True)
class Setup:
    """Each array has one entry a step."""

    assumptions: Assumptions
    tariffs: Tariffs
    timeline: Timeline
    definitions: Definitions
    tools: Segment
    system: Segment
    history: Segment
    blocks: Floats
    long_share: Floats  # of the step's cache writes, the part with the longer lifetime
    minimum: Floats
    output: Floats
    times: Floats  # 1, or 0 where the call is not made or not billed
    fee: Floats  # the router's, in US dollars
    searches: Floats
    anchors: Anchors
    follow_up: FollowUp

    @property
    def is_cached(self) -> Bools:
        return (self.tools.marked > 0) | (self.system.marked > 0) | (self.history.marked > 0)

    def changed_to(self, other: "Setup", steps: Bools, rows: Bools) -> "Setup":
        """`other` at these steps and these rows of definitions, and this set-up elsewhere."""
        if steps.all():
            return other
        definitions = _combined(lambda old, new: np.where(rows[:, None], new, old), self.definitions, other.definitions)
        mixed = self._with_steps(lambda old, new: old if old is new else np.where(steps, new, old), other)
        return replace(mixed, definitions=definitions)

    def take(self, steps: Ints | slice) -> "Setup":
        if isinstance(steps, slice) and steps.indices(len(self.times)) == (0, len(self.times), 1):
            return self
        return self._with_steps(lambda values, _: take(values, steps), self)

    def slimmed(self, other: "Setup | None" = None) -> "Setup":
        """The same in less memory: with the other's arrays where they are equal, and one value for a constant one."""
        if other is None:
            return self._with_steps(lambda values, _: slim(values), self)
        return self._with_steps(lambda own, theirs: theirs if np.array_equal(own, theirs) else own, other)

    def _with_steps(self, combine: Combine, other: "Setup") -> "Setup":
        parts = ("timeline", "tools", "system", "history", "anchors", "follow_up")
        changes = {name: _combined(combine, getattr(self, name), getattr(other, name)) for name in parts}
        return replace(_combined(combine, self, other), **changes)


Arrays = TypeVar("Arrays", bound=Timeline | Segment | Anchors | FollowUp | Definitions | Setup)


def _combined(combine: Combine, first: Arrays, second: Arrays) -> Arrays:
    arrays = {name: values for name, values in vars(first).items() if isinstance(values, np.ndarray)}
    changes: dict[str, Any] = {name: combine(values, getattr(second, name)) for name, values in arrays.items()}
    return replace(first, **changes)


class Places:
    """Converts between places and tokens, for prompts whose four parts have these lengths."""

    def __init__(self, tools: Floats, system: Floats, history: Floats, opens_thread: Bools) -> None:
        carried = np.minimum(np.roll(history, 1), history) * ~opens_thread
        self.lengths = (tools, system, carried, history - carried)

    def tokens(self, place: Floats) -> Floats:
        tokens = np.zeros(len(place))
        for part, length in enumerate(self.lengths):
            tokens += (place - part).clip(0, 1) * length
        return tokens

    def of(self, tokens: Floats) -> Floats:
        place, left = np.zeros(len(tokens)), tokens
        for length in self.lengths:
            place += np.divide(left.clip(0, length), length, out=(left > 0).astype(float), where=length > 0)
            left = left - length
        return place
