"""Imports flow one way, and start-up stays light."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from tests.helpers import ROOT

# Each may import only from those before it, and from the modules at the package's top level.
LAYERS = [
    "masking",
    "prices",
    "sources",
    "mcp_servers",
    "state",
    "snapshot",
    "providers",
    "routers",
    "measure",
    "cost",
    "report",
    "runtime",
    "integrations",
    "brabo",
    "analysis",
    "live",
    "diagnose",
    "cli",
]
PACKAGE = ROOT / "jevbench"


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def room_of(path):
    return path.relative_to(PACKAGE).parts[0]


def test_imports_flow_one_way():
    backwards = []
    for path in [*PACKAGE.glob("*/**/*.py"), *PACKAGE.glob("[!_]*.py")]:
        own = LAYERS.index(room_of(path)) if path.parent != PACKAGE else -1
        backwards += [
            (path.name, name)
            for name in imports_of(path)
            for layer in LAYERS[own + 1 :]
            if name.split(".")[:2] == ["jevbench", layer]
        ]
    assert backwards == []


def test_no_module_imports_itself_through_others():
    """Imports inside a function, or only for type checking, count too."""
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    graph = {name: {*imports_of(path)} & modules.keys() for name, path in modules.items()}
    assert "jevbench.cli.console" in graph["jevbench.cli.hypotheses"]
    TopologicalSorter(graph).prepare()  # raises with the circle


def test_only_the_cli_prints_or_parses():
    for path in PACKAGE.rglob("*.py"):
        if room_of(path) != "cli" and "builtin" not in path.parts:
            used = {node.id for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Name)}
            assert "print" not in used and "typer" not in set(imports_of(path)), path


def test_commands_and_reports_do_no_arithmetic_on_steps():
    for path in [*PACKAGE.glob("cli/*.py"), *PACKAGE.glob("report/*.py")]:
        libraries = {name.partition(".")[0] for name in imports_of(path)}
        assert not libraries & {"numpy", "polars", "duckdb"}, path


def test_measure_does_no_io_and_only_providers_speak_http():
    for path in PACKAGE.rglob("*.py"):
        names = {name.partition(".")[0] for name in imports_of(path)}
        assert "httpx" not in names or path.parent.name == "providers", path
        assert room_of(path) != "measure" or not names & {"pathlib", "os", "sqlite3", "polars", "duckdb"}, path


@pytest.mark.parametrize(
    ("program", "absent"),
    [
        (
            "from jevbench.cli.main import main\ntry: main(['--help'])\nexcept SystemExit: pass",
            "numpy polars duckdb scipy httpx msgspec",
        ),
        ("import jevbench; jevbench.JevbenchError", "numpy polars msgspec typer"),
        (
            "from jevbench.cli.main import main\ntry: main(['bill', 'log.jsonl'])\nexcept SystemExit: pass",
            "duckdb scipy jinja2 httpx rich jevbench.cost.plan jevbench.routers",
        ),
        ("import jevbench; jevbench.analyze('log.jsonl').bill", "duckdb scipy httpx typer rich jinja2"),
        (
            "from jevbench import Router; Router.load('router.json').route('a', [], ['x', 'y'])",
            "polars duckdb scipy httpx typer",
        ),
    ],
)
def test_heavy_libraries_load_only_where_needed(cli, log, program, absent):
    cli("export", log, "--router", "local", "--policy", "P5")
    command = [sys.executable, "-c", f"{program}\nimport sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1].split()
    assert "jevbench" in loaded and not set(loaded) & set(absent.split())
