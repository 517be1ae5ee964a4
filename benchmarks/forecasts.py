"""Whether a simulated provider's bill bears out the forecast."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import jevbench
from benchmarks.provider import Provider, Task, Workload, generate, run_task
from jevbench import Router
from jevbench.cost.forecaster import Pull, Ratio
from jevbench.jsontext import Json

TOLERANCE = 0.05
CACHED = {"cache_control": {"type": "ephemeral"}}
BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 1024}, "max_tokens": 4096}


class Client(NamedTuple):
    api: str
    model: str
    fields: Json


CLIENTS = {
    "Claude, no cache": Client("messages", "claude-sonnet-4-5", {}),
    "Claude, cached": Client("messages", "claude-sonnet-5", CACHED),
    "Claude, thinking budget": Client("messages", "claude-sonnet-4-5", CACHED | BUDGET),
    "Claude, bound thinking": Client("messages", "claude-opus-5-5", CACHED),
    "GPT-5.4": Client("responses", "gpt-5.4", {}),
    "GPT-5.5": Client("responses", "gpt-5.5", {}),
    "GPT-5.6": Client("responses", "gpt-5.6-terra", {}),
}


@dataclass(frozen=True)
class Deployment:
    """Shares of what the new tasks cost with no router."""

    bill: float
    promise: Ratio  # from the recorded tasks, so it is also off by however those differ from the new ones
    replay: Ratio  # the same file, forecast on the new tasks: only the cost model can be wrong here


def bill_of(workload: Workload, tasks: Sequence[Task], router: Router, client: Client) -> float:
    """On a new account. Every task must finish."""
    provider = Provider(workload)

    def send(body: Json) -> Json:
        return router.send(body, lambda **prepared: provider.post(client.api, prepared))[0]

    for task in tasks:
        run_task(workload, task, client.api, client.model, send, **client.fields)
    assert provider.finished == [task.number for task in tasks]
    return provider.bill


def deployments(workload: Workload, client: Client, policies: Sequence[str]) -> Iterator[Deployment]:
    """Records the first half of the tasks, exports each policy, and runs it on the second half."""
    half = len(workload.tasks) // 2
    with tempfile.TemporaryDirectory() as scratch:
        recorded, new = Path(scratch, "recorded.jsonl"), Path(scratch, "new.jsonl")
        bill_of(workload, workload.tasks[:half], Router(log=recorded), client)
        unrouted = bill_of(workload, workload.tasks[half:], Router(log=new), client)
        analysis = jevbench.analyze(recorded, router="local")
        for policy in policies:
            file = analysis.export(Path(scratch, f"{policy}.json"), policy=policy)
            router = Router.load(file)
            promise = router.file.promise
            assert promise
            yield Deployment(
                bill=bill_of(workload, workload.tasks[half:], router, client) / unrouted,
                promise=Ratio(promise.cost_ratio, promise.range),
                replay=_replayed(new, file),
            )


def _replayed(log: Path, file: Path) -> Ratio:
    costing = jevbench.analyze(log, router=file)._costing
    (lever,) = costing.deciding.router_levers
    return costing.forecaster.ranged((*costing.planner.on_the_cache, Pull.of(lever)))


def with_longer_system(workload: Workload, tokens: int) -> Workload:
    return replace(workload, system=workload.system + " and" * tokens)


def _heading(title: str) -> None:
    print(f"\n### {title}\n\n| what | bill | promised (range) | bill / promised | bill / replayed | within 5% |")
    print("|---|--:|--:|--:|--:|---|", flush=True)


def _row(what: str, found: Deployment) -> None:
    promise, errors = found.promise, (found.bill / found.promise.value, found.bill / found.replay.value)
    met = ", ".join("yes" if abs(error - 1) <= TOLERANCE else "NO" for error in errors)
    promised = f"{promise.value:.1%} ({promise.range[0]:.1%} to {promise.range[1]:.1%})"
    print(f"| {what} | {found.bill:.1%} | {promised} | {errors[0]:.3f} | {errors[1]:.3f} | {met} |", flush=True)


def forecasts() -> None:
    _heading("A simulated provider's bill for 300 new tasks, as a share of the unrouted one, against the forecast")
    workload, policies = generate(seed=2027, tasks=600), ("P8", "core")
    for name, client in CLIENTS.items():
        for policy, found in zip(policies, deployments(workload, client, policies), strict=True):
            _row(f"{name}, {policy}", found)

    _heading("The same for P8 and 80 new tasks on GPT-5.5, as the prompt moves through one interval of its cache")
    workload = generate(seed=2028, tasks=160, tools=100)
    for tokens in range(0, 2048, 256):
        (found,) = deployments(with_longer_system(workload, tokens), CLIENTS["GPT-5.5"], ["P8"])
        _row(f"{tokens:,} more tokens of system prompt", found)
