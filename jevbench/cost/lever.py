"""A lever is one change that a user can make. Levers compose: each takes a set-up and gives another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from jevbench.arrays import Bools
from jevbench.cost.assumptions import Assumptions
from jevbench.cost.deferral import Deferring
from jevbench.cost.setup import Setup
from jevbench.cost.workload import Workload
from jevbench.measure.study import Menus, Study
from jevbench.routers.answers import Answers


class Part(Enum):
    """What a lever settles. An agent takes at most one lever for each part."""

    BREAKPOINTS = auto()
    STABLE_PREFIX = auto()
    LIFETIME = auto()
    SERVERS = auto()
    SERVER_TOOLS = auto()
    BUILT_IN_TOOLS = auto()
    DELIVERY = auto()


EVERY_TOOL = frozenset({Part.SERVERS, Part.SERVER_TOOLS, Part.BUILT_IN_TOOLS, Part.DELIVERY})


@dataclass(frozen=True, eq=False, kw_only=True)
class Lever(ABC):
    action: str  # its name in JSON, and in catalogs/advice.toml, which words it
    parts: frozenset[Part]
    agents: Bools  # those for which it is possible
    one_setting: Sequence[Bools] = ()  # agents that get it together or not at all
    menus: Menus | None = None  # where it can cut a tool: what the coverage bar judges
    steps: Bools | None = None  # where it concerns only some of an agent's models: their steps
    policy: str | None = None
    answers: Answers | None = None  # the router that it asks at each step
    acts_as: "Lever | None" = None  # one that changes a set-up in just the same way, and so has the same forecast

    @property
    def is_on_tools(self) -> bool:
        """Otherwise it changes only the cache, which the model cannot notice."""
        return bool(self.parts & EVERY_TOOL)

    @abstractmethod
    def apply(self, setup: Setup) -> Setup:
        """The set-up with this lever pulled for every agent. The planner keeps the agents that it wants."""

    def tools(self, agent: int) -> list[str]:
        """The names that a user needs in order to follow it."""
        return []

    def instructions(self, agent: int) -> dict[str, object]:
        """What the run-time router must do to carry it out, as fields of `AgentPlan`. Empty if it cannot."""
        return {}


@dataclass(frozen=True)
class Situation:
    """What a lever is proposed from. It may learn from tuning steps alone."""

    workload: Workload
    study: Study
    deferring: Deferring
    setup: Callable[[Assumptions], Setup]  # with the levers of the stages before its own
    routers: Sequence[Answers] = ()


Propose = Callable[[Situation], Iterable[Lever]]
