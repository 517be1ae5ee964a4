"""Logs and catalogs that come through pipes give what the same files give."""

import gzip
import json
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from benchmarks.inputs import write_folder
from benchmarks.synthetic import Shape
from tests.helpers import messages, write_json

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes here")


def in_bash(arguments):
    command = f"{shlex.quote(sys.executable)} -m jevbench {arguments}"
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True, timeout=120, check=False)


def fifo(name, content):
    os.mkfifo(name)
    threading.Thread(target=Path(name).write_bytes, args=(content,), daemon=True).start()
    return name


def figures(report):
    return report["verdict"], report["bill"], report["results"]


@pytest.fixture
def logs():
    Path("facts.toml").write_text('outliers = ["nobody"]\n')
    return write_folder("logs", Shape(steps=150, schema_fields=1, result_words=5), runs_per_file=20)


def test_the_shells_pipes_for_logs_a_base_and_both_kinds_of_catalog(cli, logs, home):
    first, second = logs[:2]
    piped = in_bash(
        f"report <(cat {first}) <(gzip -c {second}) --base <(cat {first}) "
        "--catalog <(cat tools.json) --catalog <(cat facts.toml) --json"
    )
    assert piped.returncode == 0, piped.stderr
    assert "/dev/fd" not in piped.stderr and "--catalog FILE" in piped.stderr
    assert cli("snapshots", "--json").json["snapshots"] == [] and not list(home.rglob("*.parquet"))
    plain = cli(
        "report", first, second, "--base", first, "--catalog", "tools.json", "--catalog", "facts.toml", "--json"
    )
    assert figures(json.loads(piped.stdout)) == figures(plain.json) and plain.rows("top1_without_outliers")


def test_named_pipes_can_be_frozen_and_used_with_the_same_catalog(cli, logs):
    catalog = Path("tools.json").read_bytes()
    cli("import", fifo("march.jsonl.gz", gzip.compress(logs[0].read_bytes())), "--catalog", fifo("first", catalog))
    frozen = cli("report", "march", "--catalog", fifo("second", catalog), "--json").json
    assert figures(frozen) == figures(cli("report", logs[0], "--catalog", "tools.json", "--json").json)


def test_a_catalog_that_changes_behind_the_same_pipe_is_read_again(cli, logs):
    sizes = []
    for names in (["spare"], ["spare", "other"]):
        tools = json.loads(Path("tools.json").read_text()) + [{"name": name} for name in names]
        query = "SELECT max(n_tools) AS n FROM steps"
        sizes += cli("sql", query, logs[0], "--catalog", fifo("pipe", json.dumps(tools).encode()), "--json").json
        Path("pipe").unlink()
    assert sizes[1]["n"] == sizes[0]["n"] + 1


def test_two_pipes_of_runs_without_ids_stay_two_runs():
    for name in "ab":
        write_json(f"{name}.json", {"messages": messages("read", None, request=name)})
    found = in_bash("sql 'SELECT count(DISTINCT session) AS n FROM steps' <(cat a.json) <(cat b.json) --json")
    assert json.loads(found.stdout) == [{"n": 2}]


@pytest.mark.parametrize("content", [b"", b"plain words"])
def test_an_error_names_the_pipe_and_not_its_copy(cli, log, content):
    assert cli("report", fifo("source", content), code=1).err.startswith("source ")
    assert cli("report", log, "--catalog", fifo("tools", content), code=1).err.startswith("The catalog tools ")
    assert cli("report", "-", stdin=content, code=1).err.startswith("standard input ")


def test_an_answer_file_cannot_be_a_pipe(cli, log):
    os.mkfifo("answers")
    assert "is a pipe" in cli("replay", log, "--saida", "answers", "--estimar", code=2).err
