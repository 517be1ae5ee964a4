"""`Router.route`, one step at a time."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import formats
from benchmarks.inputs import SEED
from benchmarks.synthetic import Shape, conversations
from benchmarks.timing import TURNS, Stopwatch, heading, jevbench, row
from jevbench import Router
from jevbench.jsontext import encode

_SHAPES = {
    "runs of 5 steps, 15 tools": Shape(steps=2000),
    "runs of 50 steps, long results": Shape(steps=2000, jobs_per_run=10, result_words=400),
    "runs of 5 steps, 100 tools": Shape(steps=2000, rare_tools=90),
}


def _milliseconds(file: str, shape: Shape) -> np.ndarray:
    live, watch = Router.load(file), Stopwatch()
    for run in conversations(shape):
        history, tools = json.loads(encode([list(formats.openai_messages(run)), formats.definitions(run)]))
        for position in (at for at, message in enumerate(history) if message["role"] == "assistant"):
            with watch:
                _, decision = live.route(run.agent, history[:position], tools)
            assert decision.fallback is None
    return 1000 * np.array(watch.laps)


def router() -> None:
    heading("The exported local router with P5, p99 of `route`, against 1 ms")
    for number, shape in enumerate(_SHAPES.values()):
        runs = conversations(replace(shape, seed=SEED))
        log = formats.write_lines(Path(f"{number}.jsonl"), (line for run in runs for line in formats.chat(run)))
        jevbench("export", log, "--router", "local", "--policy", "P5", "--output", f"{number}.json")
    quantiles: dict[str, list[np.ndarray]] = {name: [] for name in _SHAPES}
    for turn in range(TURNS):  # each on new runs, so that no cache holds their words
        for number, (name, shape) in enumerate(_SHAPES.items()):
            laps = _milliseconds(f"{number}.json", replace(shape, seed=SEED + 1 + turn))
            quantiles[name].append(np.quantile(laps, (0.5, 0.99)))
    for name, turns in quantiles.items():
        usual, p99 = np.median(turns, axis=0)
        row(f"{name} (median {usual:.2f} ms)", p99, 1, 1, unit="ms")
