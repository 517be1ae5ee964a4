"""Times commands in fresh processes, and prints each beside its baseline from the same run."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median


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


def run(*command: object, repeats: int = 1, keep_output: bool = False) -> Timing:
    """The fastest of some runs, which is the least disturbed."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    timings = []
    for _ in range(repeats):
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
        timings.append(Timing(float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10), done.stdout))
    return min(timings, key=lambda timing: timing.seconds)


def python(program: str, *arguments: object, repeats: int = 1) -> Timing:
    return run(sys.executable, "-c", program, *arguments, repeats=repeats, keep_output=True)


def jevbench(*arguments: object, repeats: int = 1) -> Timing:
    return run(Path(sys.executable).with_name("jevbench"), *arguments, repeats=repeats)


def in_turns(first: Callable[[], Timing], second: Callable[[], Timing], turns: int) -> tuple[Timing, Timing]:
    """The fastest run of each. Taking turns gives both the same share of a busy machine's slow moments."""
    firsts, seconds = zip(*((first(), second()) for _ in range(turns)), strict=True)
    return min(firsts, key=lambda timing: timing.seconds), min(seconds, key=lambda timing: timing.seconds)


def medians(commands: Mapping[str, Callable[[], Timing]], turns: int) -> dict[str, Timing]:
    """Each command's median time and highest peak, from running them all in order, `turns` times over."""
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
