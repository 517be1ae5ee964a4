"""Dataclasses whose fields are loaded when they are first read, so that a command pays only for those that it uses."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

Stage = Callable[[], Mapping[str, Any]]
"""Gives the values of some fields."""


class Staged:
    """A field's default must come from a factory: one that is a class attribute would be found before any stage ran."""

    @classmethod
    def in_stages(cls, *stages: Stage) -> Self:
        """Reading a field runs the stages in order, each once, as far as the one that gives it."""
        staged = object.__new__(cls)
        vars(staged)["_stages"] = stages
        return staged

    if not TYPE_CHECKING:  # which would then accept any attribute

        def __getattr__(self, name: str) -> Any:
            known = vars(self)
            while name not in known:
                stages = known.get("_stages")
                if not stages or name not in self.__dataclass_fields__:
                    return object.__getattribute__(self, name)
                known.update(stages[0](), _stages=stages[1:])
            return known[name]
