"""`bill`, `report`, `compare`, `export` and the Python API, on a small log and a large one.

The logs differ from those of the other sections in format, in the length of runs and in the tools that are called.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from benchmarks.inputs import SEED, write_folder
from benchmarks.synthetic import START, Shape
from benchmarks.timing import Timing, from_nothing, heading, jevbench, libraries, medians, parsing, python, row
from jevbench.analysis.billing import COLUMNS

_SHAPE = Shape(seed=SEED + 1, noise=0.15, rare_tools=12, jobs_per_run=3, result_words=80, cached=True)
_SECONDS_A_STEP = 5  # a little less than the generator takes
_EXPORT = ("--router", "local", "--policy", "P8", "--output", "router.json")
_PROGRAMS = {
    "jevbench.bill().rows": "bill(sys.argv[1]).rows",
    "jevbench.analyze().plan": "analyze(sys.argv[1]).plan",
    "jevbench.analyze().to_dict()": "analyze(sys.argv[1]).to_dict()",
    "jevbench.compare().cost_ratio": "compare(*sys.argv[1:]).cost_ratio",
}


def _measure(steps: int) -> None:
    heading(f"{steps:,} steps in ATIF, against importing the libraries and parsing the log with json")
    before, after = Path(f"before-{steps}").absolute(), Path(f"after-{steps}").absolute()
    write_folder(after.name, replace(_SHAPE, steps=steps, seed=SEED + 2), "atif")
    paths = write_folder(before.name, replace(_SHAPE, steps=steps), "atif")
    half_way = datetime.fromtimestamp(START + _SECONDS_A_STEP * steps / 2, UTC).isoformat()

    commands: dict[str, Callable[[], Timing]] = {
        "libraries": libraries,
        "parse": partial(parsing, paths),
        "`bill`, first run": partial(from_nothing, "bill", before),
    }
    for column in COLUMNS:
        commands[f"`bill --by {column}`"] = partial(jevbench, "bill", before, "--by", column)
    commands |= {
        "`bill --since`": partial(jevbench, "bill", before, "--since", half_way),
        "`report`, first run": partial(jevbench, "report", before),
        "`report`, again": partial(jevbench, "report", before),
        "`report --json`": partial(jevbench, "report", before, "--json"),
        "`report --output report.html`": partial(jevbench, "report", before, "--output", "report.html"),
        "`report --since`, first run": partial(jevbench, "report", before, "--since", half_way),
        "`export --router local --policy P8`": partial(jevbench, "export", before, *_EXPORT),
        "`compare`, with a new log of the same size": partial(jevbench, "compare", before, after),
        "`compare`, again": partial(jevbench, "compare", before, after),
        "`compare --changed-at`": partial(jevbench, "compare", before, "--changed-at", half_way),
    }
    for name, call in _PROGRAMS.items():
        commands[f"`{name}`"] = partial(python, f"import sys, jevbench; jevbench.{call}", before, after)
    found = medians(commands)
    baseline = found.pop("libraries").seconds + found.pop("parse").seconds
    for name, timing in found.items():
        row(name, timing.seconds, baseline, None, timing.megabytes)


def commands() -> None:
    for steps in (1000, 20_000):
        _measure(steps)
