"""A snapshot as arrays: all that scoring needs, and no log text. Tools are columns, sorted by name."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, numbered, starts_of_runs
from jevbench.model import Toolset
from jevbench.snapshot.staged import Staged

HALVES = ("tuning", "validacao", "novos")
TUNING, VALIDATION, NEW = range(3)
UNSCORED = -1
BOTH = "ambas"
# Anthropic's and OpenAI's words for why a cache missed, and the bill's.
MISS_REASONS = {
    "tools_changed": "tools_changed",
    "system_changed": "system_changed",
    "model_changed": "model_switched",
    "messages_changed": "history_changed",
    "input_changed": "history_changed",
    "context_compacted": "compacted",
    "prompt_cache_key_changed": "settings_changed",
    "text_format_changed": "settings_changed",
    "reasoning_effort_changed": "settings_changed",
    "verbosity_changed": "settings_changed",
    "service_tier_changed": "settings_changed",
}

_FEW_STEPS = 2000


@dataclass(frozen=True)
class Catalogs:
    """Catalogs × tools."""

    toolsets: list[Toolset]
    offered: Bools
    tokens: Floats  # of each loaded definition, at four bytes a token; NaN where the size is unknown
    readers: Bools
    writers: Bools
    inferred: Bools  # one per catalog, as is the next
    declared: Bools
    families: Sequence[str] = ()
    origins: Sequence[str] = ()  # as in the manifest, or "partial"


@dataclass(frozen=True)
class Steps(Staged):
    """One entry per step, conversation by conversation."""

    row: Ints  # in the snapshot
    agent: Ints
    conversation: Ints
    execution: Ints
    group: Ints
    half: Ints
    catalog: Ints
    previous: Ints
    previous_in_conversation: Ints
    after_text: Bools  # the step before, in this execution, called no tool
    clean: Bools  # no call is suspect
    input_missing: Bools  # no request is recorded before it, or no result for the last call


@dataclass(frozen=True)
class Calls:
    step: Ints
    tool: Ints
    reads: Bools  # a shell command that only reads
    writes: Bools
    result_chars: Floats


@dataclass(frozen=True)
class Loads:
    """Deferred definitions that reached a prompt: found by the step's search, or appended just before it."""

    step: Ints
    tool: Ints
    by_search: Bools


@dataclass(frozen=True)
class Charges:
    """Billed work that is no step. Tokens are as in `Usage`."""

    step: Ints
    tariff: Ints
    input_tokens: Floats
    cache_read: Floats
    cache_write: Floats
    cache_write_1h: Floats
    output_tokens: Floats


@dataclass(frozen=True)
class Copies:
    """Steps that are only history, such as a fork's first ones. Measures are as in `Usage`."""

    step: Ints  # the first real step whose prompt holds it
    is_first: Bools  # of its conversation
    compacted: Bools
    other_model: Bools  # than that step's
    at: Floats
    input_tokens: Floats
    said_chars: Floats
    injected_chars: Floats
    reply_chars: Floats


@dataclass(frozen=True)
class CopiedResults:
    step: Ints  # as in `Copies`
    tool: Ints
    result_chars: Floats


class Tariff(NamedTuple):
    """All that a call's price depends on, apart from its size."""

    model: str
    provider: str | None = None
    tier: str | None = None
    day: date | None = None


@dataclass(frozen=True)
class Usage(Staged):
    """One entry per step; NaN where the log is silent."""

    model: Ints
    tariff: Ints
    at: Floats
    input_tokens: Floats
    cache_read: Floats
    cache_write: Floats
    cache_write_1h: Floats
    output_tokens: Floats
    cost: Floats
    cache_seconds: Floats  # the lifetime that the request asked for
    system_chars: Floats
    history_chars: Floats
    reply_chars: Floats
    said_chars: Floats  # by the user, since the step before
    injected_chars: Floats
    system: Ints  # the same for the same system prompt
    compacted: Bools
    unbilled: Bools
    output_estimated: Bools
    thinking_budget: Bools
    miss_reason: Ints  # a position in MISS_REASONS, or negative
    searches: Floats  # tool searches among its calls
    only_searches: Bools  # it did nothing else, and the next step carries on from what it found
    # The totals that the log gives for the step's whole session, and how many steps they cover.
    session: Ints
    session_steps: Floats
    session_input: Floats
    session_output: Floats
    session_cost: Floats
    session_router_cost: Floats


Columns = TypeVar("Columns", bound=Steps | Usage | Calls | Loads | Charges | Copies | CopiedResults)
OfSteps = TypeVar("OfSteps", bound=Calls | Loads | Charges | Copies | CopiedResults)


def _take(columns: Columns, rows: Ints) -> Columns:
    return replace(columns, **{each.name: getattr(columns, each.name)[rows] for each in fields(columns)})


def _of_kept_steps(columns: OfSteps, keep: Bools) -> OfSteps:
    kept = _take(columns, np.flatnonzero(keep[columns.step]))
    return replace(kept, step=(np.cumsum(keep) - 1)[kept.step])


def empty(kind: type[OfSteps]) -> OfSteps:
    return kind(*(np.zeros(0, bool if each.type is Bools else int) for each in fields(kind)))


def _server_in(tool: str) -> str:
    parts = tool.split("__")
    return parts[1] if len(parts) > 2 and parts[0] == "mcp" else ""


@dataclass(frozen=True)
class Table(Staged):
    tools: list[str]
    agents: list[str]
    models: list[str]
    catalogs: Catalogs
    steps: Steps
    calls: Calls
    usage: Usage
    tariffs: Sequence[Tariff] = field(default_factory=lambda: (Tariff(""),))
    loads: Loads = field(default_factory=lambda: empty(Loads))
    charges: Charges = field(default_factory=lambda: empty(Charges))
    copies: Copies = field(default_factory=lambda: empty(Copies))
    copied_results: CopiedResults = field(default_factory=lambda: empty(CopiedResults))
    copied_loads: Loads = field(default_factory=lambda: empty(Loads))
    called_elsewhere: Bools | None = None  # agents × tools: at the steps that `part` left out

    def __len__(self) -> int:
        return len(self.steps.row)

    def take(self, keep: Bools) -> Self:
        rows = np.flatnonzero(keep)
        return replace(
            self,
            steps=_take(self.steps, rows),
            usage=_take(self.usage, rows),
            calls=_of_kept_steps(self.calls, keep),
            loads=_of_kept_steps(self.loads, keep),
            charges=_of_kept_steps(self.charges, keep),
            copies=_of_kept_steps(self.copies, keep),
            copied_results=_of_kept_steps(self.copied_results, keep),
            copied_loads=_of_kept_steps(self.copied_loads, keep),
        )

    def part(self, keep: Bools) -> Self:
        """As `take`, but it remembers what the other steps call, since advice must not take those tools away."""
        return replace(self.take(keep), called_elsewhere=self.called(~keep) | self.left_out_calls)

    @property
    def left_out_calls(self) -> Bools:
        nothing = np.zeros((len(self.agents), len(self.tools)), bool)
        return nothing if self.called_elsewhere is None else self.called_elsewhere

    def called(self, steps: Bools) -> Bools:
        """Agents × tools: those called at these steps."""
        called, among = np.zeros((len(self.agents), len(self.tools)), bool), steps[self.calls.step]
        called[self.steps.agent[self.calls.step[among]], self.calls.tool[among]] = True
        return called

    def half(self, name: str) -> Bools:
        selected: Bools = self.steps.half != UNSCORED if name == BOTH else self.steps.half == HALVES.index(name)
        return selected

    @cached_property
    def column(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.tools)}

    @cached_property
    def servers(self) -> list[str]:
        """Each tool's MCP server or namespace; empty for the agent's own tools."""
        stated = {tool.name: tool.server for toolset in self.catalogs.toolsets for tool in toolset if tool.server}
        return [stated.get(name) or _server_in(name) for name in self.tools]

    @cached_property
    def offered(self) -> Bools:
        return self.catalogs.offered[self.steps.catalog]

    def tools_offered_to(self, agent: int) -> list[str]:
        """In the catalog's own order."""
        catalogs = np.unique(self.steps.catalog[self.steps.agent == agent]).tolist()
        return list(dict.fromkeys(tool.name for catalog in catalogs for tool in self.catalogs.toolsets[catalog]))

    @cached_property
    def catalog_size(self) -> Ints:
        sizes: Ints = self.catalogs.offered.sum(1)[self.steps.catalog]
        return sizes

    @cached_property
    def n_calls(self) -> Ints:
        return np.bincount(self.calls.step, minlength=len(self))

    @cached_property
    def has_tool(self) -> Bools:
        return self.n_calls > 0

    @cached_property
    def labels(self) -> tuple[Ints, Ints]:
        """The distinct (step, tool) pairs, in call order."""
        first = np.sort(np.unique(self.calls.step * len(self.tools) + self.calls.tool, return_index=True)[1])
        return self.calls.step[first], self.calls.tool[first]

    @cached_property
    def label_names(self) -> list[str]:
        """Each step's labels, joined by +."""
        names = [""] * len(self)
        for step, tool in zip(*(column.tolist() for column in self.labels), strict=True):
            names[step] = f"{names[step]}+{self.tools[tool]}" if names[step] else self.tools[tool]
        return names

    @cached_property
    def opens_execution(self) -> Bools:
        return starts_of_runs(self.steps.execution)

    @cached_property
    def n_folds(self) -> int:
        return 8 if self.half("tuning").sum() < _FEW_STEPS else 4

    @cached_property
    def fold(self) -> Ints:
        """Tuning groups are dealt into folds. Other steps get `n_folds`: the fit that sees all of tuning."""
        tuning = self.half("tuning")
        fold = np.full(len(self), self.n_folds)
        fold[tuning] = numbered(self.steps.group[tuning])[1] % self.n_folds
        return fold

    def training_steps(self, fold: int) -> Bools:
        """What may be learned from, to score the steps of a fold."""
        selected: Bools = self.half("tuning") & (self.fold != fold)
        return selected
