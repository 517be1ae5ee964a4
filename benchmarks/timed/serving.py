"""The commands that wait for a server, against that wait. Every server here is simulated, on loopback."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks import formats, scripted_agent
from benchmarks.inputs import ROOT, SEED, write_folder
from benchmarks.server import Server
from benchmarks.synthetic import Shape
from benchmarks.timing import Timing, heading, jevbench, medians, row, self_timed

_IN_FLIGHT = 32
_BARE_LOOP = """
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
print(time.perf_counter() - started)
"""


@contextmanager
def _server_process(latency: float) -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.server", str(latency)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        assert process.stdout
        yield process.stdout.readline().strip()


def _with_no_answers(*command: object) -> Timing:
    shutil.rmtree("ledger", ignore_errors=True)
    return jevbench(*command)


def _rates(steps: int, latency: float) -> tuple[float, float, float]:
    """Requests a second: ours, and the most that could be had; and our peak megabytes."""
    write_folder(f"logs-{steps}", Shape(steps=steps, seed=SEED))
    ask = ["replay", f"logs-{steps}", "--catalog", "tools.json", "--concurrency", _IN_FLIGHT, "--saida-dir", "ledger"]
    with Server(validate=False) as recorder:
        _with_no_answers(*ask, "--endpoint", recorder.decisions_url)
    formats.write_lines(Path("bodies.jsonl"), recorder.requests)
    with _server_process(latency) as url:
        commands = {
            "asking": partial(_with_no_answers, *ask, "--endpoint", url),
            "start-up": partial(jevbench, *ask, "--endpoint", url, "--relatorio"),
        }
        for workers in () if latency else (4, _IN_FLIGHT):
            commands[f"bare {workers}"] = partial(self_timed, _BARE_LOOP, url, "bodies.jsonl", workers)
        asking, start_up, *bare = medians(commands).values()
    sent = len(recorder.requests)
    most = _IN_FLIGHT / latency if latency else sent / min(loop.seconds for loop in bare)
    return sent / (asking.seconds - start_up.seconds), most, asking.megabytes


def requests() -> None:
    heading(f"Requests a second to a simulated server, {_IN_FLIGHT} in flight, start-up taken off")
    for what, steps, latency, limit in (
        ("at 300 ms, against the limit", 1500, 0.3, 0.9),
        ("at no latency, against a bare httpx loop at its better concurrency", 2000, 0, 0.5),
    ):
        rate, most, megabytes = _rates(steps, latency)
        row(what, rate, most, limit, megabytes, "/s", at_least=True)


def live() -> None:
    heading("Live tests on a simulated server at 100 ms, against the time spent waiting for it: one run each")
    with Server(validate=False) as server:
        server.latency, server.agent, server.choose = 0.1, scripted_agent.chat, scripted_agent.choose
        found = jevbench("vivo", "--rodadas", 1, "--chat-endpoint", server.chat_url, "--endpoint", server.decisions_url)
        row("`vivo`, 20 runs", found.seconds, 0.1 * len(server.requests), None, found.megabytes)
        server.requests.clear()
        server.agent = lambda _: {"content": "Done."}
        found = jevbench("shadow", "--policy", "P5", "--chat-endpoint", server.chat_url, "--teto-usd", 50)
        row("`shadow`, 390 steps", found.seconds, 0.1 * len(server.requests) / 16, None, found.megabytes)
