"""`make bench ARGS=growing`: a large folder of Claude Code logs, at first and after one session grew.

ccusage reads such a folder whole every time. `.ci/install-clients` installs it. BENCH_GIGABYTES sets the size.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path

from benchmarks import formats
from benchmarks.synthetic import Shape, conversations
from benchmarks.timing import Timing, heading, jevbench, medians, python, row, run
from jevbench.jsontext import encode

ROOT = Path(__file__).absolute().parents[1]
SESSIONS = ROOT.parent / "shared" / "traces" / "claude-code"
CLIENTS = Path(os.environ.get("JEVBENCH_CLIENTS", ROOT / ".clients")).absolute()
LOGS = Path("claude", "projects")
TURNS = int(os.environ.get("BENCH_TURNS", "3"))
SHARES = 4  # of the input, which are written side by side
ANALYZE = "import sys, jevbench; jevbench.analyze(sys.argv[1]).bill"
PARSE = """
import json, pathlib, sys, time
paths = list(pathlib.Path(sys.argv[1]).rglob("*.jsonl"))
started = time.perf_counter()
for path in paths:
    with path.open("rb") as file:
        for line in file:
            json.loads(line)
print(time.perf_counter() - started)
"""
# Ids, so that no copy repeats another's calls; commands and results, so that no cache or compression gains by copies.
_MADE_UNIQUE = re.compile(rb'"(?:msg_|toolu_|req_|sessionId":"|tool_result","content":")')

Files = Iterator[tuple[Path, bytes]]


def generated(writer: str, shape: Shape, share: int) -> Files:
    for session in conversations(replace(shape, seed=shape.seed * SHARES + share)):
        lines = b"".join(encode(line) + b"\n" for line in formats.WRITERS[writer](session))
        yield Path(session.project or "", f"{session.id}.jsonl"), lines


def copies(folder: Path, share: int) -> Files:
    """Real sessions over and over, with their subagents and side files."""
    samples = {path.relative_to(folder): path.read_bytes() for path in sorted(folder.rglob("*.json*"))}
    for copy in count(share, SHARES):
        for path, data in samples.items():
            data = _MADE_UNIQUE.sub(rb"\g<0>%d-" % copy, data).replace(b'"command":"', b'"command":"N=%d ' % copy)
            project, session, *rest = path.parts
            yield Path(f"{project}-{copy % 20}", f"{copy}-{session}", *rest), data


def write(files: Callable[[int], Files], size: float) -> list[Path]:
    with ProcessPoolExecutor() as pool:
        shares = list(pool.map(partial(_write_share, files, size / SHARES), range(SHARES)))
    os.sync()  # so that writing the input back to disk does not compete
    return list(chain.from_iterable(shares))


def _write_share(files: Callable[[int], Files], size: float, share: int) -> list[Path]:
    paths = []
    for name, data in files(share):
        paths.append(LOGS / name)
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        if (size := size - paths[-1].write_bytes(data)) <= 0:
            break
    return paths


def grow(session: Path) -> None:
    """By one reply."""
    lines = list(map(json.loads, session.read_bytes().splitlines()))
    last = next(line for line in reversed(lines) if line.get("type") == "assistant")
    name = f"grown-{len(lines)}"
    message = last["message"] | {"id": name, "content": [{"type": "text", "text": "One more thing."}]}
    with session.open("ab") as file:
        file.write(encode(last | {"uuid": name, "parentUuid": last["uuid"], "message": message}) + b"\n")


def _first_bill() -> Timing:
    shutil.rmtree(os.environ["JEVBENCH_HOME"], ignore_errors=True)
    return jevbench("bill", LOGS)


def _after_growth(session: Path, command: Callable[..., Timing], argument: str) -> Timing:
    grow(session)
    return command(argument, LOGS)


def _parse() -> Timing:
    found = python(PARSE, LOGS)
    return replace(found, seconds=float(found.output))


def _ccusage(program: Path) -> Timing:
    """The native program, without the Node.js launcher that npm puts before it."""
    folder = LOGS.parent.absolute()
    return run("env", "-i", f"HOME={folder}", f"CLAUDE_CONFIG_DIR={folder}", program, "claude", "daily", "--offline")


def measure(name: str, files: Callable[[int], Files], size: float) -> None:
    paths = write(files, size)
    sessions = [path for path in paths if len(path.relative_to(LOGS).parts) == 2]
    heading(f"{size / 1e9:g} GB of Claude Code logs, {name}, in {len(paths):,} files: medians of {TURNS} turns")
    commands: dict[str, Callable[[], Timing]] = {"parse": _parse, "first bill": _first_bill}
    if program := next(CLIENTS.glob("node_modules/@ccusage/ccusage-*/bin/ccusage"), None):
        commands["ccusage"] = partial(_ccusage, program)
    grown = partial(_after_growth, sessions[len(sessions) // 2])
    commands["bill"], commands["report"] = partial(grown, jevbench, "bill"), partial(grown, jevbench, "report")
    commands["analyze"] = partial(grown, python, ANALYZE)
    found = medians(commands, TURNS)
    for what, ours, baseline, limit in (
        ("first `bill`, which imports, against a json.loads loop", "first bill", "parse", 1.5),
        ("first `bill`, against ccusage", "first bill", "ccusage", 3),
        ("`bill` after one session grew, against ccusage", "bill", "ccusage", 0.5),
        ("`report` after one session grew, against ccusage", "report", "ccusage", 1),
        ("`analyze(...).bill` after one session grew, against ccusage", "analyze", "ccusage", None),
        ("`bill` after one session grew, against the first", "bill", "first bill", None),
    ):
        if baseline in found:
            row(what, found[ours].seconds, found[baseline].seconds, limit, found[ours].megabytes)
    if program:
        print(f"\nccusage peaked at {found['ccusage'].megabytes:,.0f} MB.")
    else:
        print("\nSkipped the rows against ccusage, which is not installed. Run .ci/install-clients.")
    shutil.rmtree(LOGS)


def growing() -> None:
    size = float(os.environ.get("BENCH_GIGABYTES", "3")) * 1e9
    seed = int(os.environ.get("BENCH_SEED", "2027"))
    shape = Shape(steps=10**9, seed=seed, result_words=330, jobs_per_run=12, cached=True)
    measure("synthetic, with short lines", partial(generated, "claude_code", shape), size)
    with_definitions = replace(shape, jobs_per_run=4, result_words=600, rare_tools=20, schema_fields=12)
    measure("synthetic, with the tool definitions", partial(generated, "claude_code_shapes", with_definitions), size)
    if SESSIONS.is_dir():
        measure("copies of real sessions", partial(copies, SESSIONS), size)
    else:
        print("\nSkipped the copies of real sessions, as ../shared/traces is absent.")
