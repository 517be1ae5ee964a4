"""How time and memory grow with the steps and the tools."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.inputs import SEED, write_folder
from benchmarks.synthetic import Shape
from benchmarks.timing import TURNS, Timing, from_nothing, heading, jevbench, medians, row

_MOST_MEGABYTES = 2e9 / 2**20
_AFTER_IMPORT = {
    "report": [],
    "report --output report.html": [],
    "steps --json": [],
    "sql": ["SELECT tool, count(*) FROM calls GROUP BY 1"],
    "replay --estimar": [],
    "replay": [],
    "analise --variante escopo": [],
    "menu": [],
    "export --router local --policy P5": [],
    "shadow --policy P5 --estimar": [],
    "psicologo --estimar": [],
}


def _source(folder: str, shape: Shape) -> list[object]:
    write_folder(folder, shape)
    return [folder, "--catalog", Path("tools.json").replace(f"{folder}.json")]


def _plain_log(steps: int) -> list[object]:
    return _source(f"logs-{steps}", Shape(steps=steps, seed=SEED, cached=True))


def _tenfold(steps: int, turns: int) -> None:
    runs = f"medians of {turns} turns" if turns > 1 else "one turn"
    heading(f"{steps:,} steps against {steps // 10:,}, first run of each command: {runs}")
    commands: dict[tuple[str, int], Callable[[], Timing]] = {}
    for size in (steps // 10, steps):
        commands["import", size] = partial(from_nothing, "import", *_plain_log(size))
        for name, more in _AFTER_IMPORT.items():
            commands[name, size] = partial(jevbench, *name.split(), *more)
    found = medians(commands, turns)
    for name in ("import", *_AFTER_IMPORT):
        large, small = found[name, steps], found[name, steps // 10]
        row(f"`{name}`", large.seconds, small.seconds, 12, large.megabytes)


def scaling() -> None:
    _tenfold(100_000, TURNS)


def scaling_to_a_million() -> None:
    _tenfold(1_000_000, turns=1)


def million() -> None:
    heading("1,000,000 steps with routers")
    commands = {
        "import": partial(from_nothing, "import", *_plain_log(1_000_000)),
        "report": partial(jevbench, "report"),
    }
    importing, report = medians(commands).values()
    row("first `report`, against `import`", report.seconds, importing.seconds, 2, report.megabytes)
    row("its peak memory, against 2 GB", report.megabytes, _MOST_MEGABYTES, 1, unit="MB")


def shapes() -> None:
    heading("Odd shapes: `import` then `report`")
    one_run, many_runs = Shape(steps=1, seed=SEED), Shape(steps=10_000, seed=SEED)
    cases = {
        "one execution of 10,000 steps, against a tenth": (
            (replace(one_run, jobs_per_run=1900), replace(one_run, jobs_per_run=190)),
            [],
            12,
        ),
        "a catalog of 500 tools, 10,000 steps, against a tenth of the tools": (
            (replace(many_runs, rare_tools=157), replace(many_runs, rare_tools=8)),
            [],
            12,
        ),
        "`--json`, so every lever: 527 tools on offer, 10,000 steps, against the same steps with 15": (
            (replace(many_runs, idle_tools=519, cached=True), replace(many_runs, idle_tools=7, cached=True)),
            ["--json"],
            3,
        ),
    }
    for number, (name, (pair, options, limit)) in enumerate(cases.items()):
        commands = {
            shape: partial(from_nothing, "report", *_source(f"logs-{number}-{side}", shape), *options)
            for side, shape in enumerate(pair)
        }
        large, small = medians(commands).values()
        row(name, large.seconds, small.seconds, limit, large.megabytes)
