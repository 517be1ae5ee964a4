import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks import formats
from benchmarks.synthetic import Shape, conversations

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT.parent / "shared" / "brabo-reference"
TRACES = ROOT.parent / "shared" / "traces"
needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason="../shared/brabo-reference is absent")
needs_traces = pytest.mark.skipif(not TRACES.is_dir(), reason="../shared/traces is absent")
needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


def write_runs(path, runs, writer=formats.chat):
    return formats.write_lines(Path(path), (record for run in runs for record in writer(run)))


def write_log(path, writer=formats.chat, **shape):
    return write_runs(path, conversations(Shape(**shape)), writer)


def write_json(path, value):
    Path(path).write_text(json.dumps(value))
    return Path(path)


def write_brabo(**shape):
    """A brabo snapshot, its catalog and simulated answers. Returns the arguments that name them."""
    runs = list(conversations(Shape(**shape)))
    write_json("dados.json", formats.brabo(runs))
    write_json("catalogo.json", formats.catalogo(runs))
    for variant in ("original", "escopo", "texto"):
        formats.write_lines(Path("answers", f"{variant}.jsonl"), formats.simulated_answers(runs, variant))
    return ["dados.json", "--catalog", "catalogo.json", "--saida-dir", "answers"]


def tool(name, description="A tool."):
    schema = {"type": "object", "properties": {}}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def call(name, arguments=None, id="c"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments or {})}}


def messages(*turns, request="Do it."):
    """Each turn is a tool's name, a (name, arguments, result), or None for a text reply."""
    found = [{"role": "system", "content": "Be useful."}, {"role": "user", "content": request}]
    for turn in turns:
        if turn is None:
            found.append({"role": "assistant", "content": "Done."})
            continue
        name, arguments, result = (turn, {}, "fine") if isinstance(turn, str) else turn
        found.append({"role": "assistant", "content": None, "tool_calls": [call(name, arguments)]})
        found.append({"role": "tool", "tool_call_id": "c", "content": result})
    return found


def spawn(*arguments, **options):
    command = [sys.executable, "-m", "jevbench", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.002)
