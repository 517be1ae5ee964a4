"""`make bench`: every command and the library, each beside its baseline. ARGS picks sections by name.

`ARGS="without growing"` runs the usual sections but that one. Times are medians of runs taken in turns, and BENCH_TURNS
sets how many.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

from benchmarks.forecasts import forecasts
from benchmarks.growing import growing
from benchmarks.integrations import integrations
from benchmarks.prepare import preparing
from benchmarks.timed.catalog import catalog
from benchmarks.timed.commands import commands
from benchmarks.timed.reading import answered, importing
from benchmarks.timed.routing import router
from benchmarks.timed.scaling import million, scaling, scaling_to_a_million, shapes
from benchmarks.timed.serving import live, requests
from benchmarks.timed.startup import startup

USUAL = (
    startup,
    commands,
    catalog,
    answered,
    importing,
    requests,
    router,
    preparing,
    integrations,
    live,
    shapes,
    scaling,
    growing,
    forecasts,
)
ONLY_BY_NAME = (million, scaling_to_a_million)
SECTIONS = {section.__name__: section for section in (*USUAL, *ONLY_BY_NAME)}


def run_section(name: str) -> None:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ |= {"JEVBENCH_HOME": f"{scratch}/home", "XDG_CACHE_HOME": scratch, "OPENROUTER_TEST_KEY": ""}
        SECTIONS[name]()
    print(f"\n`make bench ARGS={name}` took {time.perf_counter() - started:.0f} s.")


def main(words: list[str]) -> None:
    """Each of several sections gets a process of its own, so that none is slowed or stopped by another."""
    is_leaving_out = words[:1] in ([], ["without"])
    names = words[1:] if is_leaving_out else words
    if unknown := [name for name in names if name not in SECTIONS]:
        sys.exit(f"There is no section {', '.join(unknown)}. Choose from: {', '.join(SECTIONS)}.")
    if is_leaving_out:
        names = [section.__name__ for section in USUAL if section.__name__ not in names]
    if len(names) == 1:
        run_section(names[0])
        return
    command = [sys.executable, "-m", "benchmarks.speed"]
    if failed := [name for name in names if subprocess.run([*command, name], check=False).returncode]:
        sys.exit(f"These sections failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
