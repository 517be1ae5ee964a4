"""How long `Router.prepare` takes."""

import json
import time
from itertools import islice
from pathlib import Path

import numpy as np

import jevbench
from benchmarks import wide_runs
from benchmarks.provider import Workload, generate
from benchmarks.timing import heading, python, row
from jevbench import Router

_TIMED_MODELS = {"messages": "claude-sonnet-5", "responses": "gpt-5.4"}
_TIMED_STEPS = range(175, 225)
_OBJECTS = {"the same objects": False, "fresh objects": True}  # fresh ones are what a proxy or a server gets
_TURNS = 3


def _laps(file: Path, workload: Workload, api: str, is_fresh: bool) -> np.ndarray:
    """Milliseconds of `prepare`, `record` and `json.dumps`, for the timed steps of 6 conversations."""
    router, laps = Router.load(file, log="routed.jsonl"), []
    for start in range(400, 880, 80):
        conversation = wide_runs.exchanges(workload, workload.tasks[start : start + 40], api, _TIMED_MODELS[api])
        for step, (request, reply) in islice(enumerate(conversation), _TIMED_STEPS.start - 1, _TIMED_STEPS.stop):
            request = json.loads(json.dumps(request)) if is_fresh else request
            times = [time.thread_time()]
            body, decision = router.prepare(request)
            times.append(time.thread_time())
            json.dumps(body)  # as an SDK does, which also leaves the processor's caches as it would
            times.append(time.thread_time())
            decision.record(reply)
            times.append(time.thread_time())
            assert decision.deferred and decision.fallback is None
            del body, decision  # or the next step would be charged for freeing this request
            if step in _TIMED_STEPS:
                laps.append(np.diff(times))
    return 1000 * np.array(laps).T


_RESTART = """
import json, sys, time
from jevbench import Router
router, request = Router.load(sys.argv[1]), json.load(open(sys.argv[2]))
started = time.thread_time()
assert router.prepare(request)[1].insertions
print(1000 * (time.thread_time() - started))
"""


def _figures(file: Path, workload: Workload, api: str, is_fresh: bool) -> list[float]:
    preparing, dumps, recording = _laps(file, workload, api, is_fresh)
    return [np.quantile(preparing, 0.99), *np.median([preparing, recording, dumps], axis=1)]


def preparing() -> None:
    heading(
        f"P8 with the local router, on 500 tools and 175 to 225 steps of history: CPU time, median of {_TURNS} turns"
    )
    workload = generate(seed=2027, tools=500, tasks=880, kinds=60)
    for api, model in _TIMED_MODELS.items():
        log = wide_runs.record(workload, workload.tasks[:400], api, model, Path(f"{api}.jsonl"))
        file = jevbench.analyze(log, router="local").export("router.json", policy="P8")
        turns = [[_figures(file, workload, api, is_fresh) for is_fresh in _OBJECTS.values()] for _ in range(_TURNS)]
        for objects, (p99, preparing, recording, dumps) in zip(_OBJECTS, np.median(turns, axis=0), strict=True):
            row(f"{api}, {objects}: p99 of `prepare`, against 2 ms", p99, 2, 1, unit="ms")
            for what, spent in (("prepare", preparing), ("record", recording)):
                row(
                    f"{api}, {objects}: median `{what}`, against `json.dumps` of the body",
                    spent,
                    dumps,
                    None,
                    unit="ms",
                )
        request, _ = next(islice(wide_runs.exchanges(workload, workload.tasks, api, model), 200, None))
        Path("request.json").write_text(json.dumps(request))
        first = np.median([float(python(_RESTART, file, "request.json").output) for _ in range(_TURNS)])
        row(
            f"{api}: first call of a new process, at step 200, against `json.dumps`",
            float(first),
            dumps,
            None,
            unit="ms",
        )
