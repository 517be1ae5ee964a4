"""What each tool definition adds to a prompt, loaded or deferred."""

from dataclasses import dataclass

import numpy as np

from jevbench.arrays import Bools, Floats, Ints
from jevbench.cost.clients import Client, clients
from jevbench.cost.setup import Definitions
from jevbench.model import Toolset
from jevbench.snapshot.table import Table


@dataclass(frozen=True)
class Declared:
    """Catalogs × tools, as the log has them. Sizes are in bytes."""

    size: Floats  # NaN where it is unknown
    measured: Floats  # for a client's own tools, three of these: the least, usual and most that it was seen to send
    name: Floats  # 0 inside a namespace
    summary: Floats  # the name and the description; 0 inside a namespace
    deferred: Bools
    hosted: Bools

    @classmethod
    def of(cls, table: Table) -> "Declared":
        shape = table.catalogs.offered.shape
        size, name, summary, deferred, hosted = np.zeros((5, *shape), np.float32)
        families = list(table.catalogs.families)
        measured = np.full((3, *shape), np.nan)
        for family in clients().keys() & families:
            sizes = [clients()[family].measured_bytes(tool) or (np.nan,) * 3 for tool in table.tools]
            measured[:, np.array(families) == family] = np.reshape(sizes, (-1, 3)).T[:, None]
        for catalog, toolset in enumerate(table.catalogs.toolsets):
            columns = [table.column[tool.name] for tool in toolset]
            size[catalog, columns] = [np.nan if tool.size is None else tool.size for tool in toolset]
            name[catalog, columns] = [0 if tool.in_namespace else len(tool.name) + 1 for tool in toolset]
            summary[catalog, columns] = [
                0 if tool.in_namespace else len(tool.name) + len(tool.description or "") for tool in toolset
            ]
            deferred[catalog, columns] = _deferred(toolset, clients().get(families[catalog]) if families else None)
            hosted[catalog, columns] = [tool.hosted for tool in toolset]
        size[(hosted > 0) & np.isnan(size)] = 0  # no lever can take one out, so it counts with the system prompt
        return cls(size, measured, name, summary, deferred > 0, hosted > 0)

    def size_at(self, built_in_size: int) -> Floats:
        """With one of the measured sizes wherever the log gives none."""
        return np.where(np.isnan(self.size), self.measured[built_in_size], self.size)


def _deferred(toolset: Toolset, client: Client | None) -> list[bool]:
    """Snapshots of format 1 hold a client's search tool, but mark nothing as deferred."""
    marked = [tool.deferred for tool in toolset]
    if client and not any(marked) and any(tool.name == client.family.search_tool for tool in toolset):
        return [client.family.defers(tool.name) for tool in toolset]
    return marked


@dataclass(frozen=True)
class DefinitionTokens:
    """Rows × tools, under one set of assumptions."""

    loaded: Floats
    deferred: Floats
    row: Ints  # each step's
    scale: Floats  # each step's: for its own model, and so that its prompt has room for them

    def shown(self, definitions: Definitions) -> Floats:
        """What each definition takes at the start of a prompt."""
        return np.where(definitions.deferred, self.deferred, self.loaded) * definitions.offered

    def in_prompt(self, definitions: Definitions) -> Floats:
        """For each step."""
        tokens: Floats = self.shown(definitions).sum(1)[self.row] * self.scale
        return tokens

    def of(self, step: Ints, tool: Ints) -> Floats:
        tokens: Floats = self.loaded[self.row[step], tool] * self.scale[step]
        return tokens
