"""What every log becomes: conversations of steps, with their calls and tools."""

from msgspec import Struct

from jevbench.failures import reads_as_failure

NO_TOOL = "responder_sem_ferramenta"
"""The reserved option: reply in text, or end the turn."""

BYTES_PER_TOKEN = 4


class Tool(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str | None = None
    parameters: str | None = None  # JSON Schema, as compact JSON
    size: int | None = None  # bytes that the definition adds to a prompt, once it is loaded
    deferred: bool = False  # declared, but in the prompt only once it is found or appended
    server: str | None = None  # its MCP server or namespace, where the name does not say
    in_namespace: bool = False  # while deferred it shows nothing of its own
    hosted: bool = False  # the provider runs it, as it does its tool search


Toolset = tuple[Tool, ...]

# A reader puts one of these in a list of tools that it knows to be incomplete. No snapshot holds them.
MORE_LOADED = Tool("")  # the log names every deferred tool, but not the loaded ones
MORE_OF_BOTH = Tool("", deferred=True)  # search is on, and the log names only the tools that it found


class Call(Struct, gc=False, array_like=True):
    tool: str
    arguments: str  # compact JSON, or the text as logged when it is not JSON
    id: str = ""
    result: str | None = None
    ok: bool | None = None
    rebuilt: str | None = None  # a result recovered from elsewhere in the log
    late: int = 0  # later steps that began before the result arrived, and so never saw it
    shell_class: str | None = None
    found: str | None = None  # for a tool search: the names that it loaded, one a line; empty if it found none
    hosted: bool = False  # run by the provider inside this step, with no further request

    @property
    def suspicion(self) -> str | None:
        """Why this call may be a poor label."""
        if self.result is None:
            return "sem_resultado"
        if self.ok is False:
            return "ok_false"
        return "falhou" if reads_as_failure(self.result, flagged_ok=self.ok is True) else None


class Charge(Struct, gc=False):
    """Billed work that is no step, such as a compaction or an advisor's call."""

    kind: str
    step: int = 0  # index of the conversation's step that it goes with
    model: str | None = None
    input_tokens: int = 0  # cache reads and writes included, as in a step
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    output_tokens: int = 0


class Step(Struct, gc=False, array_like=True):
    """One call to the chat model: what led up to it since the step before, and its reply."""

    id: str = ""
    system: str | None = None  # set on the first step, and wherever it changes
    user: str | None = None  # the last user message since the step before
    preamble: str | None = None  # user messages before that one
    request: str | None = None  # given by the agent's engine; stands in for the user message
    kickoff: str | None = None
    text: str = ""
    response_id: str | None = None
    at: float | None = None  # seconds since the epoch
    model: str | None = None
    input_tokens: int | None = None  # the whole prompt, cache reads and writes included
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None  # the part of cache_write with the longer of the provider's lifetimes
    output_tokens: int | None = None
    cost: float | None = None
    copied: bool = False  # history only: not a model call of this conversation
    compacted: bool = False  # the history was rewritten just before this step
    narrowed: bool = False  # a router had already cut the menu
    simultaneous: int = 0  # steps just before this one that share its instant, and so are not earlier
    execution_start: int = 0  # index of the first step of this step's execution
    group: str | None = None  # where the agent family has its own rule
    provider: str | None = None  # who billed it, where the log says
    tier: str | None = None  # "fast", "priority", "flex" or "batch"; None is the standard one
    unbilled: bool = False  # served from a proxy's own cache
    output_estimated: bool = False  # the log's count was a placeholder
    cache_seconds: int | None = None  # the lifetime that the request's cache marks asked for; 0 if it had none
    thinking_budget: bool = False  # the request asked for thinking, and not of the adaptive kind
    miss_reason: str | None = None  # the provider's own word for why its cache missed, such as "tools_changed"
    injected_chars: int = 0  # instructions and reminders that the client added since the step before
    appended: str | None = None  # deferred tools that the client loaded just before this step, one a line
    fallback: str | None = None  # why a run-time router failed at this step
    seconds: float | None = None  # how long the call took
    tools: Toolset | None = None  # None when the log does not say
    calls: list[Call] = []
    charges: tuple[Charge, ...] = ()  # where a reader puts them; a snapshot holds them in the conversation's

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(call.tool for call in self.calls))


class Event(Struct, gc=False):
    id: str
    kind: str
    actor: str
    text: str
    failed: bool = False


class Conversation(Struct):
    """One agent's steps in one session. Outside brabo, that is exactly one execution."""

    id: str = ""
    agent: str = "agent"
    family: str = "generic"
    session: str = ""
    task: str | None = None
    project: str | None = None
    source: str = ""
    subagent: bool = False
    synthetic: bool = False
    outcome: str | None = None  # in the log's own words
    ending: str | None = None  # see sources/endings.py
    rules: str | None = None  # the project's instructions, where they are not the system prompt
    total_input_tokens: int | None = None
    total_output_tokens: int | None = None
    total_cost: float | None = None
    router_cost: float | None = None
    success: bool | None = None  # whether the task was done, where the log judges that
    seconds: float | None = None  # the whole run's duration, where the log states it
    arm: str | None = None  # "routed" or "holdout", in a log that a run-time router wrote
    parent: str | None = None  # the thread that it was forked or spawned from, where the log names it
    inherited: int = 0  # first steps that look like copies of the parent's, for when its log is not there to tell
    steps: list[Step] = []
    events: list[Event] = []  # only where the log has events of its own
    charges: list[Charge] = []


_STORED_NAMES = {
    "choice": "escolha",
    "confidence": "confianca",
    "probabilities": "probabilidades",
    "latency_ms": "latenciaMs",
    "cost_usd": "custoUsd",
    "input_tokens": "tokensDeEntrada",
    "generation": "geracao",
    "detail": "detalhe",
}


class Answer(Struct, gc=False, omit_defaults=True, rename=_STORED_NAMES):
    """A decision server's answer to one step. It is stored under the field names of brabo's answer files."""

    status: str
    choice: str | None = None
    confidence: float | None = None
    probabilities: dict[str, float] | None = None
    latency_ms: float | None = None
    cost_usd: float | None = None
    input_tokens: float | None = None
    generation: str | None = None
    detail: str | None = None  # the dated model that answered, or what went wrong
    id: str | None = None  # of the step; only in brabo's files
