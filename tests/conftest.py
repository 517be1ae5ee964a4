import io
import json
import os
import socket
import sys
from dataclasses import dataclass

import hypothesis
import pytest

from benchmarks.server import Server
from jevbench.cli.main import main
from jevbench.providers import client
from jevbench.storage import KEY_VARIABLES
from tests.helpers import write_log

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, request):
    """A private data folder, no keys, and no way to reach anything but loopback."""
    monkeypatch.setenv("JEVBENCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    if request.node.path.name != "test_real_key.py":
        for name in [*KEY_VARIABLES, *(name for name in os.environ if name.lower().endswith("_proxy"))]:
            monkeypatch.delenv(name, raising=False)
        resolve = socket.getaddrinfo

        def loopback_only(host, *rest, **options):
            assert host in ("127.0.0.1", b"127.0.0.1"), f"a test tried to reach {host}"
            return resolve(host, *rest, **options)

        monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
        monkeypatch.setattr(client, "_FIRST_BACKOFF", 0.002)
    return tmp_path / "home"


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.split("\n") if line]

    def rows(self, metric, **labels):
        """Rows for all agents unless one is named, and never from a --by slice unless asked."""
        labels = {"metric": metric, "agent": None, "by": None} | labels
        if "results" not in vars(self):
            self.results = self.json["results"]
        return [row for row in self.results if all(row.get(name) == value for name, value in labels.items())]

    def row(self, metric, **labels):
        (row,) = self.rows(metric, **labels)
        return row


@pytest.fixture
def cli(capsys, monkeypatch):
    def run(*arguments, code=0, stdin=None):
        if stdin is not None:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        finished = Finished(stopped.value.code or 0, *capsys.readouterr())
        assert code is None or finished.code == code, finished.err
        return finished

    return run


@pytest.fixture
def server():
    with Server() as running:
        yield running
    assert running.violations == []


@pytest.fixture
def log(tmp_path):
    """A small chat log."""
    return write_log(tmp_path / "log.jsonl", steps=60, schema_fields=1, result_words=5)
