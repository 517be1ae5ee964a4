"""The router that repeats the previous tool."""

from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from msgspec import Struct

from jevbench.arrays import NOTHING, RESERVED, Bools, Ints, Scores, pick
from jevbench.model import Toolset
from jevbench.routers.answers import OK, RANKED, Answers
from jevbench.routers.protocol import LiveStep, Replay
from jevbench.sparse import numbered


class Previous(Struct, tag="previous", tag_field="kind"):
    meaning: ClassVar[str] = "repeats the previous tool"
    reads_states: ClassVar[bool] = False

    @classmethod
    def learn(cls, replay: Replay) -> tuple[Self, Answers]:
        return cls(), cls().answers(replay)

    def answers(self, replay: Replay) -> Answers:
        return repeat_previous(replay.variant.name, replay.table.steps.previous, replay.table.offered)

    def live(self, agent: str, tools: Toolset) -> Callable[[LiveStep], Answers]:
        column, offered = numbered(sorted(tool.name for tool in tools)), np.ones((1, len(tools)), bool)
        return lambda step: repeat_previous(step.variant, np.array([column.get(step.previous or "", NOTHING)]), offered)


def repeat_previous(variant: str, previous: Ints, offered: Bools) -> Answers:
    """With no previous tool on offer it picks the reserved option, which every policy answers with the catalog."""
    repeats = pick(offered, previous)
    ranking = np.full((len(previous), RANKED), NOTHING, np.int32)
    ranking[repeats, 0] = previous[repeats]

    def probabilities() -> Scores:
        certain = np.zeros(offered.shape, np.float32)
        certain[repeats, previous[repeats]] = 1
        return certain

    return Answers(
        router="previous",
        variant=variant,
        status=np.full(len(previous), OK, np.int8),
        choice=np.where(repeats, previous, RESERVED),
        confidence=repeats.astype(float),
        ranking=ranking,
        probabilities=probabilities,
        has_probabilities=False,
    )
