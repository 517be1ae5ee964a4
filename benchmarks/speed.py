"""`make bench`: every command and the library, each beside its baseline. ARGS picks parts by name."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import formats, scripted_agent
from benchmarks.growing import growing
from benchmarks.prepare import forecasts, preparing
from benchmarks.server import Server
from benchmarks.synthetic import Shape, conversations
from benchmarks.timing import Stopwatch, Timing, heading, in_turns, jevbench, python, row
from jevbench import Router
from jevbench.jsontext import encode
from jevbench.state.variants import REPLAY_VARIANTS

IMPORTS = "import polars, duckdb, scipy.special"
PARSE = """
import json, sys, time
started = time.perf_counter()
for name in sys.argv[1:]:
    with open(name, "rb") as file:
        for line in file:
            json.loads(line)
print(time.perf_counter() - started)
"""
BARE_LOOP = """
import asyncio, httpx, json, sys, time
async def main(url, bodies):
    async with httpx.AsyncClient(limits=httpx.Limits(max_connections=32, max_keepalive_connections=32)) as http:
        async def worker():
            for body in bodies:
                (await http.post(url, content=body)).json()
        await asyncio.gather(*(worker() for _ in range(int(sys.argv[3]))))
bodies = open(sys.argv[2], "rb").read().splitlines()
started = time.perf_counter()
asyncio.run(main(sys.argv[1], iter(bodies)))
print(len(bodies) / (time.perf_counter() - started))
"""
TRACES = Path(__file__).absolute().parents[2] / "shared" / "traces"
SEED = int(os.environ.get("BENCH_SEED", "2027"))


def _parse(paths: list[Path], repeats: int = 1) -> Timing:
    """Without the interpreter's start-up."""
    found = python(PARSE, *paths, repeats=repeats)
    return replace(found, seconds=float(found.output))


def write_folder(folder: str, shape: Shape, writer: str = "chat", runs_per_file: int = 200) -> list[Path]:
    """Chat logs without the tools, which go in tools.json, as with most real ones."""
    runs, paths, tools = conversations(shape), [], {}
    while batch := list(islice(runs, runs_per_file)):
        tools |= {run.agent: run for run in batch}
        lines = (
            formats.chat(run, with_tools=False) if writer == "chat" else formats.WRITERS[writer](run) for run in batch
        )
        paths.append(formats.write_lines(Path(folder, f"{len(paths)}.jsonl"), (line for run in lines for line in run)))
    Path("tools.json").write_bytes(encode([tool for run in tools.values() for tool in formats.definitions(run)]))
    return paths


def startup() -> None:
    heading("Start-up")
    typer = python("import typer", repeats=7).seconds
    for flag in ("--help", "--version"):
        found = jevbench(flag, repeats=7)
        row(f"`{flag}`, against importing typer", found.seconds, typer, 3, found.megabytes)
    first = jevbench("report")
    second, importing_libraries = in_turns(lambda: jevbench("report"), lambda: python(IMPORTS), 9)
    libraries = importing_libraries.seconds
    row(
        "`report` on the demo, first run, against importing polars, duckdb, scipy.special",
        first.seconds,
        libraries,
        None,
        first.megabytes,
    )
    row("the same, second run", second.seconds, libraries, 1.5, second.megabytes)
    for command in ("snapshots", "prices"):
        found = jevbench(command, repeats=3)
        row(f"`{command}`", found.seconds, libraries, None, found.megabytes)
    found = python("from jevbench import Router", repeats=7)
    row("`from jevbench import Router`, against 0.3 s", found.seconds, 0.3, 1, found.megabytes)


def answered() -> None:
    heading("10,000 brabo steps with 12 answered variants, against parsing the same files with json")
    runs = list(conversations(Shape(steps=10_000, seed=SEED, idle_tools=0, result_words=80)))
    paths = [formats.write_lines(Path("dados.json"), [formats.brabo(runs)])]
    paths += [
        formats.write_lines(Path(f"answers/{v.name}.jsonl"), formats.simulated_answers(runs, v.name))
        for v in REPLAY_VARIANTS[:12]
    ]
    Path("catalogo.json").write_bytes(encode(formats.catalogo(runs)))
    source = ["dados.json", "--catalog", "catalogo.json", "--saida-dir", "answers"]
    parse, libraries = _parse(paths, repeats=3).seconds, python(IMPORTS, repeats=3).seconds
    for command in (["analise", "--relatorio"], ["menu", "--sensibilidade"]):
        for when, repeats in (("first run", 1), ("again", 3)):
            found = jevbench(*command, *source, repeats=repeats)
            row(f"`{' '.join(command)}`, {when}, less 1 s", found.seconds - 1, parse, 2, found.megabytes)
        jevbench("remove", "dados")
    for when, limit, repeats in (("first run", 8, 1), ("again", 2, 3)):
        found = jevbench("report", "--full", "--chat-model", "claude-sonnet-4-6", *source, repeats=repeats)
        row(f"`report --full`, {when}, less imports", found.seconds - libraries, parse, limit, found.megabytes)


def _copies_of_real_sessions() -> list[Path]:
    """The public sample sessions, with fresh ids in each copy."""
    samples = [path.read_bytes() for path in sorted((TRACES / "claude-code").rglob("*.jsonl"))]
    Path("real").mkdir()
    for copy in range(10**9 // sum(map(len, samples)) + 1):
        for number, data in enumerate(samples):
            for prefix in (b'"msg_', b'"toolu_', b'"sessionId":"', b'"command":"'):
                data = data.replace(prefix, prefix + (b"N=%d " if b"command" in prefix else b"%d") % copy)
            Path("real", f"{copy}-{number}.jsonl").write_bytes(data)
    return sorted(Path("real").iterdir())


def _import_afresh(folder: Path) -> Timing:
    found = jevbench("import", folder, "--name", "timed")
    jevbench("remove", "timed")
    return found


def importing() -> None:
    heading("Importing 1 GB of Claude Code logs, against a json.loads loop")
    shape = Shape(steps=240_000, seed=SEED, result_words=330, jobs_per_run=12, cached=True)
    inputs = {"synthetic, with short lines": lambda: write_folder("logs", shape, "claude_code", 1)}
    if TRACES.is_dir():
        inputs["copies of real sessions"] = _copies_of_real_sessions
    for name, make in inputs.items():
        paths = make()
        os.sync()  # so that writing the input back to disk does not compete
        found, parse = in_turns(partial(_import_afresh, paths[0].parent), partial(_parse, paths), 3)
        size = sum(path.stat().st_size for path in paths)
        row(f"{name}: {size / 1e9:.2f} GB, {len(paths):,} files", found.seconds, parse.seconds, 1.5, found.megabytes)
        shutil.rmtree(paths[0].parent)


@contextmanager
def server_process(latency: float) -> Iterator[str]:
    command, root = [sys.executable, "-m", "benchmarks.server", str(latency)], Path(__file__).parent.parent
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=root) as process:
        assert process.stdout
        yield process.stdout.readline().strip()


def requests() -> None:
    heading("Requests a second to a simulated server, 32 in flight, start-up taken off")
    write_folder("logs", Shape(steps=3000, seed=SEED))
    ask = ["replay", "logs", "--catalog", "tools.json", "--concurrency", 32]
    with Server(validate=False) as recorder:
        jevbench(*ask, "--endpoint", recorder.decisions_url)
    formats.write_lines(Path("bodies.jsonl"), recorder.requests)
    for latency in (0.3, 0):
        with server_process(latency) as url:
            command = [*ask, "--endpoint", url, "--saida-dir", f"ledger-{latency}"]
            found = jevbench(*command)
            rate = len(recorder.requests) / (found.seconds - jevbench(*command, "--relatorio", repeats=3).seconds)
            if latency:
                row("at 300 ms, against the limit", rate, 32 / latency, 0.9, found.megabytes, "/s", at_least=True)
            else:
                bare = max(float(python(BARE_LOOP, url, "bodies.jsonl", workers).output) for workers in (4, 32))
                row(
                    "at no latency, against a bare httpx loop at its best",
                    rate,
                    bare,
                    0.5,
                    found.megabytes,
                    "/s",
                    at_least=True,
                )


def _commands(steps: int) -> dict[str, tuple[float, float]]:
    write_folder(f"logs-{steps}", Shape(steps=steps, seed=SEED, cached=True))
    commands = [
        ["import", f"logs-{steps}", "--catalog", "tools.json"],
        ["report"],
        ["report", "--output", "report.html"],
        ["steps", "--json"],
        ["sql", "SELECT tool, count(*) FROM calls GROUP BY 1"],
        ["replay", "--estimar"],
        ["replay"],
        ["analise", "--variante", "escopo"],
        ["menu"],
        ["export", "--router", "local", "--policy", "P5"],
        ["shadow", "--policy", "P5", "--estimar"],
        ["psicologo", "--estimar"],
    ]
    found = {" ".join(command).split(" logs-")[0].split(" SELECT")[0]: jevbench(*command) for command in commands}
    return {name: (timing.seconds, timing.megabytes) for name, timing in found.items()}


def _scaling(steps: int) -> None:
    heading(f"{steps:,} steps against {steps // 10:,}, first run of each command")
    small = _commands(steps // 10)
    for name, (seconds, megabytes) in _commands(steps).items():
        row(f"`{name}`", seconds, small[name][0], 12, megabytes)


def scaling() -> None:
    _scaling(100_000)


def million() -> None:
    _scaling(1_000_000)


def shapes() -> None:
    heading("Odd shapes: `import` then `report`, against a tenth of the size")
    cases = {
        "one execution of 10,000 steps": (Shape(steps=1, seed=SEED, jobs_per_run=1900), {"jobs_per_run": 190}),
        "a catalog of 500 tools, 10,000 steps": (Shape(steps=10_000, seed=SEED, rare_tools=157), {"rare_tools": 8}),
    }
    for number, (name, (large, smaller)) in enumerate(cases.items()):
        timings = []
        for folder, shape in ((f"small-{number}", replace(large, **smaller)), (f"large-{number}", large)):
            write_folder(folder, shape)
            timings.append(jevbench("report", folder, "--catalog", "tools.json"))
        row(name, timings[1].seconds, timings[0].seconds, 12, timings[1].megabytes)


def router() -> None:
    heading("The exported local router with P5, p99 of `route`, against 1 ms")
    for name, shape in {
        "runs of 5 steps, 15 tools": Shape(steps=2000),
        "runs of 50 steps, long results": Shape(steps=2000, jobs_per_run=10, result_words=400),
        "runs of 5 steps, 100 tools": Shape(steps=2000, rare_tools=90),
    }.items():
        formats.write_lines(
            Path("log.jsonl"), (line for run in conversations(replace(shape, seed=SEED)) for line in formats.chat(run))
        )
        jevbench("export", "log.jsonl", "--router", "local", "--policy", "P5")
        live, watch = Router.load("router.json"), Stopwatch()
        for run in conversations(replace(shape, seed=SEED + 1)):
            history, tools = json.loads(encode([list(formats.openai_messages(run)), formats.definitions(run)]))
            for position in (at for at, message in enumerate(history) if message["role"] == "assistant"):
                with watch:
                    _, decision = live.route(run.agent, history[:position], tools)
                assert decision.fallback is None
        row(
            f"{name} (median {1000 * np.median(watch.laps):.2f} ms)",
            1000 * float(np.quantile(watch.laps, 0.99)),
            1,
            1,
            unit="ms",
        )


def live() -> None:
    heading("Live tests on a simulated server at 100 ms, against the time spent waiting for it")
    with Server(validate=False) as server:
        server.latency, server.agent, server.choose = 0.1, scripted_agent.chat, scripted_agent.choose
        found = jevbench("vivo", "--rodadas", 1, "--chat-endpoint", server.chat_url, "--endpoint", server.decisions_url)
        row("`vivo`, 20 runs", found.seconds, 0.1 * len(server.requests), None, found.megabytes)
        server.requests.clear()
        server.agent = lambda _: {"content": "Done."}
        found = jevbench("shadow", "--policy", "P5", "--chat-endpoint", server.chat_url, "--teto-usd", 50)
        row("`shadow`, 390 steps", found.seconds, 0.1 * len(server.requests) / 16, None, found.megabytes)


PARTS = {
    part.__name__: part
    for part in (
        startup,
        answered,
        importing,
        growing,
        requests,
        router,
        preparing,
        forecasts,
        live,
        shapes,
        scaling,
        million,
    )
}

if __name__ == "__main__":
    for name in sys.argv[1:] or list(PARTS)[:-1]:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            os.environ |= {"JEVBENCH_HOME": f"{scratch}/home", "XDG_CACHE_HOME": scratch, "OPENROUTER_TEST_KEY": ""}
            PARTS[name]()
