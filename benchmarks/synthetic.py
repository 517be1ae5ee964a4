"""A seeded generator of agent runs. It makes benchmark and test inputs of any size."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count

from jevbench.jsontext import compact
from jevbench.model import BYTES_PER_TOKEN, Call, Conversation, Step, Tool, Toolset
from jevbench.sources.tools import read_tools

START = 1_790_000_000.0
_NOUNS = [
    "order",
    "invoice",
    "parcel",
    "account",
    "coupon",
    "ticket",
    "report",
    "schema",
    "cache",
    "queue",
    "token",
    "branch",
    "review",
    "metric",
    "alert",
]
_WORDS = [
    *_NOUNS,
    *[
        "the",
        "a",
        "of",
        "to",
        "with",
        "from",
        "and",
        "is",
        "was",
        "not",
        "each",
        "every",
        "new",
        "old",
        "late",
        "empty",
        "total",
        "check",
        "value",
    ],
]
_COMMANDS = ("ls -la src", "cat src/app.py", "grep -rn total src", "echo done > notes.txt", "pytest -q", "git status")

# For each agent, the kinds of job that it is asked for, and the tools that each usually takes.
_JOBS = {
    "coder": {
        "fix the failing": ["search_code", "read_file", "read_file", "write_file", "terminal", "open_pull_request"],
        "explain the": ["search_code", "read_file", "terminal"],
        "upgrade the": ["list_dependencies", "read_changelog", "write_file", "terminal", "open_pull_request"],
        "profile the": ["run_profiler", "read_file", "write_file", "run_profiler"],
    },
    "support": {
        "refund my": ["find_customer", "get_order", "check_policy", "issue_refund", "send_email"],
        "where is my": ["find_customer", "get_order", "track_parcel"],
        "change the address of my": ["find_customer", "get_order", "update_address", "send_email"],
        "complain about my": ["find_customer", "search_tickets", "escalate_ticket"],
    },
    "analyst": {
        "chart the": ["list_tables", "describe_table", "run_query", "run_query", "draw_chart"],
        "export the": ["list_tables", "run_query", "export_sheet"],
        "alert me on the": ["describe_table", "run_query", "create_alert"],
    },
}


@dataclass(frozen=True)
class Shape:
    steps: int = 1000
    seed: int = 1
    noise: float = 0.06  # the chance that a step strays from its job's plan
    idle_tools: int = 4  # on offer to each agent, from an MCP server that it never uses
    rare_tools: int = 0  # on offer, and called only when straying
    result_words: int = 40
    schema_fields: int = 6
    jobs_per_run: int = 1
    model: str = "claude-sonnet-4-6"
    cached: bool = False


def sentence(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(_WORDS, k=words))


@cache
def catalog(agent: str, shape: Shape) -> Toolset:
    rng = random.Random(agent)
    names = list(dict.fromkeys(tool for plan in _JOBS[agent].values() for tool in plan))
    names += [f"{rng.choice(_NOUNS)}_helper_{number}" for number in range(shape.rare_tools)]
    names += [f"mcp__calendar__event_tool_{number}" for number in range(shape.idle_tools)]
    definitions = [
        {
            "name": name,
            "description": f"{name.rpartition('__')[2].replace('_', ' ').capitalize()}.",
            "parameters": {
                "type": "object",
                "properties": {
                    f"field_{number}": {"type": "string", "description": sentence(rng, 16)}
                    for number in range(shape.schema_fields)
                },
            },
        }
        for name in names
    ]
    return read_tools(definitions) or ()


def conversations(shape: Shape) -> Iterator[Conversation]:
    """Whole runs, until there are `shape.steps` steps."""
    rng, made, clock = random.Random(shape.seed), 0, START
    for number in count():
        if made >= shape.steps:
            return
        agent = rng.choice(list(_JOBS))
        run = Conversation(f"run-{shape.seed}-{number}", agent, task=f"{shape.seed}-{number}", synthetic=True)
        run.project, run.outcome = rng.choice(("shop", "warehouse")), "completed"
        for _ in range(shape.jobs_per_run):
            run.steps += _job(rng, agent, shape)
        run.steps[0].system = f"You are the {agent} agent. Use the tools, then tell the user what you did."
        clock = _measure(run, shape, clock + rng.uniform(5, 60), rng, is_warm=number > 2)
        made += len(run.steps)
        yield run


def _job(rng: random.Random, agent: str, shape: Shape) -> list[Step]:
    tools = catalog(agent, shape)
    usable = [tool for tool in tools if not tool.name.startswith("mcp__")]
    request, plan = rng.choice(list(_JOBS[agent].items()))
    steps = []
    for planned in plan:
        if rng.random() < shape.noise:
            steps.append(Step(calls=[_call(rng, rng.choice(usable).name, shape)]))
        steps.append(Step(calls=[_call(rng, planned, shape)], text=sentence(rng, 8) if rng.random() < 0.4 else ""))
        if rng.random() < shape.noise:
            steps[-1].calls.append(_call(rng, planned, shape))
    steps.append(Step(text=f"Done: {sentence(rng, 20)}."))
    steps[0].user = f"Please {request} {rng.choice(_NOUNS)} {rng.randrange(10**6)}: {sentence(rng, 10)}."
    for step in steps:
        step.tools, step.model, step.response_id = tools, shape.model, f"msg_{rng.getrandbits(64):x}"
    return steps


def _call(rng: random.Random, tool: str, shape: Shape) -> Call:
    arguments = {"command": rng.choice(_COMMANDS)} if tool == "terminal" else {"field_0": sentence(rng, 3)}
    failed = rng.random() < 0.04
    result = f"Error: {sentence(rng, 5)}" if failed else sentence(rng, rng.randint(1, 2 * shape.result_words))
    return Call(tool, compact(arguments), f"call_{rng.getrandbits(48):x}", result, not failed)


def definition_tokens(tools: tuple[Tool, ...]) -> int:
    return sum(tool.size or 0 for tool in tools) // BYTES_PER_TOKEN


def _measure(run: Conversation, shape: Shape, clock: float, rng: random.Random, is_warm: bool) -> float:
    prompt = definition_tokens(run.steps[0].tools or ()) + 25
    cached = prompt * is_warm
    for step in run.steps:
        clock += rng.uniform(1, 6)
        prompt += len(step.user or "") // BYTES_PER_TOKEN
        step.at, step.input_tokens = round(clock, 3), prompt
        step.output_tokens = 20 + (len(step.text) + sum(len(call.arguments) for call in step.calls)) // BYTES_PER_TOKEN
        step.cache_read, step.cache_write = (cached, prompt - cached) if shape.cached else (0, 0)
        cached = prompt
        prompt += step.output_tokens + sum(len(call.result or "") for call in step.calls) // BYTES_PER_TOKEN
    return clock
