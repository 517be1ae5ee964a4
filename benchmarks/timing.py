"""Times commands in fresh processes, and prints each beside its baseline from the same run."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import TypeVar

TURNS = int(os.environ.get("BENCH_TURNS", "3"))

Name = TypeVar("Name")


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str = ""


# Linux starts a child's peak memory at its parent's size, so a small process starts the one that is measured.
_LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(f"\\n{time.perf_counter() - started} {usage.ru_maxrss} {os.waitstatus_to_exitcode(status)}", file=sys.stderr)
"""
_PARSE = """
import json, sys, time
started = time.perf_counter()
for name in sys.argv[1:]:
    with open(name, "rb") as file:
        for line in file:
            json.loads(line)
print(time.perf_counter() - started)
"""


def run(*command: object, keep_output: bool = False) -> Timing:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *map(str, command)],
        stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=environment,
        check=True,
    )
    seconds, peak, code = done.stderr.split()[-3:]
    if code != "0":
        sys.exit(f"{command} failed:\n{done.stderr}")
    return Timing(float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10), done.stdout)


def python(program: str, *arguments: object) -> Timing:
    return run(sys.executable, "-c", program, *arguments, keep_output=True)


def self_timed(program: str, *arguments: object) -> Timing:
    """For a program that prints the seconds of its own work, and so leaves out its start-up."""
    found = python(program, *arguments)
    return replace(found, seconds=float(found.output))


def jevbench(*arguments: object) -> Timing:
    return run(Path(sys.executable).with_name("jevbench"), *arguments)


def from_nothing(*arguments: object) -> Timing:
    """A command with no snapshot and no cache to draw on."""
    shutil.rmtree(os.environ["JEVBENCH_HOME"], ignore_errors=True)
    return jevbench(*arguments)


def libraries() -> Timing:
    """What no command that reads logs can avoid."""
    return python("import polars, duckdb, scipy.special")


def parsing(paths: Sequence[Path]) -> Timing:
    return self_timed(_PARSE, *paths)


def medians(commands: Mapping[Name, Callable[[], Timing]], turns: int = TURNS) -> dict[Name, Timing]:
    """Each command's median time and highest peak, from running them all in order, `turns` times over.

    Taking turns gives each the same share of a busy machine's slow moments.
    """
    rounds = [{name: command() for name, command in commands.items()} for _ in range(turns)]
    return {
        name: Timing(median(found[name].seconds for found in rounds), max(found[name].megabytes for found in rounds))
        for name in commands
    }


def heading(title: str) -> None:
    print(f"\n### {title}\n\n| what | measured | baseline | ratio | target | met | peak MB |")
    print("|---|--:|--:|--:|--:|---|--:|", flush=True)


def row(
    what: str,
    value: float,
    baseline: float,
    limit: float | None,
    megabytes: float = 0,
    unit: str = "s",
    at_least: bool = False,
) -> None:
    ratio = value / baseline
    target = "" if limit is None else f"{'≥' if at_least else '≤'} {limit:.2f}"
    met = "" if limit is None else "yes" if (ratio >= limit if at_least else ratio <= limit) else "NO"
    memory = f"{megabytes:,.0f}" if megabytes else ""
    print(
        f"| {what} | {value:,.2f} {unit} | {baseline:,.2f} {unit} | {ratio:.2f} | {target} | {met} | {memory} |",
        flush=True,
    )


class Stopwatch:
    def __init__(self) -> None:
        self.laps: list[float] = []

    def __enter__(self) -> None:
        self._started = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.laps.append(time.perf_counter() - self._started)
