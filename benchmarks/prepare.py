"""`Router.prepare`: how long it takes, and whether a simulated provider's bill bears out the forecast."""

import json
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

import jevbench
from benchmarks import wide_runs
from benchmarks.provider import Provider, Task, Workload, generate, run_task
from benchmarks.timing import heading, row
from jevbench import Router
from jevbench.jsontext import Json

CACHED = {"cache_control": {"type": "ephemeral"}}
SET_UPS = {
    "Claude, no cache": ("messages", "claude-sonnet-4-5", {}),
    "Claude, cached": ("messages", "claude-sonnet-5", CACHED),
    "Claude with bound thinking, cached": ("messages", "claude-opus-5-5", CACHED),
    "GPT-5.4": ("responses", "gpt-5.4", {}),
    "GPT-5.5": ("responses", "gpt-5.5", {}),
    "GPT-5.6": ("responses", "gpt-5.6-terra", {}),
}
_TIMED_STEPS = range(175, 225)


@dataclass(frozen=True)
class Outcome:
    usd: float
    searches_per_run: float


def run_tasks(workload: Workload, tasks: list[Task], router: Router, api: str, model: str, fields: Json) -> Outcome:
    """On a new account. Every task must finish."""
    provider = Provider(workload)

    def send(body: Json) -> Json:
        return router.send(body, lambda **prepared: provider.post(api, prepared))[0]

    for task in tasks:
        run_task(workload, task, api, model, send, **fields)
    assert provider.finished == [task.number for task in tasks]
    return Outcome(provider.bill, provider.searches / len(tasks))


def forecasts() -> None:
    heading("A simulated provider's bill for 300 new tasks, as a share of the unrouted one, against the forecast")
    workload = generate(seed=2027, tasks=600)
    recorded, new = workload.tasks[:300], workload.tasks[300:]
    for number, (name, set_up) in enumerate(SET_UPS.items()):
        log = Path(f"{number}.jsonl")
        run_tasks(workload, recorded, Router(log=log), *set_up)
        analysis, unrouted = (
            jevbench.analyze(log, router="local"),
            run_tasks(workload, new, Router(enabled=False), *set_up),
        )
        for policy in ("P8", "core"):
            router = Router.load(analysis.export("router.json", policy=policy))
            found, promise = run_tasks(workload, new, router, *set_up), router.file.promise
            assert promise
            searches = f"{found.searches_per_run:.2f} searches a run, forecast {promise.searches_per_run:.2f}"
            what = f"{name}, {policy} ({searches})"
            row(what, 100 * found.usd / unrouted.usd, 100 * promise.cost_ratio, None, unit="%")


def _laps(router: Router, workload: Workload, api: str, model: str) -> np.ndarray:
    """Milliseconds of `prepare`, `record` and `json.dumps`, for the timed steps of 12 conversations."""
    laps = []
    for start in range(400, 880, 40):
        conversation = wide_runs.exchanges(workload, workload.tasks[start : start + 40], api, model)
        for step, (request, reply) in enumerate(islice(conversation, _TIMED_STEPS.stop)):
            times = [time.thread_time()]
            _, decision = router.prepare(request)
            times.append(time.thread_time())
            decision.record(reply)
            times.append(time.thread_time())
            assert decision.deferred and decision.fallback is None
            if step in _TIMED_STEPS:
                json.dumps(request)  # as an SDK does, which also leaves the processor's caches as it would
                laps.append(np.diff([*times, time.thread_time()]))
    return 1000 * np.array(laps).T


def preparing() -> None:
    heading("P8 with the local router, on 500 tools and 175 to 225 steps of history, in CPU time")
    workload = generate(seed=2027, tools=500, tasks=880, kinds=60)
    for api, model in (("messages", "claude-sonnet-5"), ("responses", "gpt-5.4")):
        log = wide_runs.record(workload, workload.tasks[:400], api, model, Path(f"{api}.jsonl"))
        file = jevbench.analyze(log, router="local").export("router.json", policy="P8")
        passes = np.array([_laps(Router.load(file, log="routed.jsonl"), workload, api, model) for _ in range(3)])
        preparing, recording, dumps = np.median(passes, axis=(0, 2))
        p99 = float(np.median(np.quantile(passes[:, 0], 0.99, axis=1)))
        row(f"{api}: p99 of `prepare`, median of 3 passes, against 2 ms", p99, 2, 1, unit="ms")
        request, _ = next(islice(wide_runs.exchanges(workload, workload.tasks, api, model), 200, None))
        restarted, started = Router.load(file), time.thread_time()
        restarted.prepare(request)
        cold = 1000 * (time.thread_time() - started)
        for what, spent in (("median `prepare`", preparing), ("median `record`", recording), ("after a restart", cold)):
            row(f"{api}: {what}, against `json.dumps` of the request", spent, dumps, None, unit="ms")
