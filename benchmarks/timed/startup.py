"""How soon the commands and the library start."""

from functools import partial

from benchmarks.timing import TURNS, from_nothing, heading, jevbench, libraries, medians, python, row


def startup() -> None:
    heading("Start-up")
    found = medians(
        {
            "typer": partial(python, "import typer"),
            "--help": partial(jevbench, "--help"),
            "--version": partial(jevbench, "--version"),
            "libraries": libraries,
            "first": partial(from_nothing, "report"),
            "second": partial(jevbench, "report"),
            "snapshots": partial(jevbench, "snapshots"),
            "prices": partial(jevbench, "prices"),
            "Router": partial(python, "from jevbench import Router"),
        },
        2 * TURNS + 1,
    )
    typer, imports = found["typer"].seconds, found["libraries"].seconds
    for what, name, baseline, limit in (
        ("`--help`, against importing typer", "--help", typer, 3),
        ("`--version`, against importing typer", "--version", typer, 3),
        ("`report` on the demo, first run, against importing polars, duckdb, scipy.special", "first", imports, None),
        ("the same, second run", "second", imports, 1.5),
        ("`snapshots`", "snapshots", imports, None),
        ("`prices`", "prices", imports, None),
        ("`from jevbench import Router`, against 0.3 s", "Router", 0.3, 1),
    ):
        row(what, found[name].seconds, baseline, limit, found[name].megabytes)
