"""Reading logs and answer files, against parsing the same bytes."""

import os
import shutil
from functools import partial
from pathlib import Path

from benchmarks import formats
from benchmarks.inputs import SEED, TRACES, write_folder
from benchmarks.synthetic import Shape, conversations
from benchmarks.timing import from_nothing, heading, jevbench, libraries, medians, parsing, row
from jevbench.jsontext import encode
from jevbench.state.variants import REPLAY_VARIANTS


def answered() -> None:
    heading("10,000 brabo steps with 12 answered variants, against parsing the same files with json")
    runs = list(conversations(Shape(steps=10_000, seed=SEED, idle_tools=0, result_words=80)))
    paths = [formats.write_lines(Path("dados.json"), [formats.brabo(runs)])]
    paths += [
        formats.write_lines(Path(f"answers/{v.name}.jsonl"), formats.simulated_answers(runs, v.name))
        for v in REPLAY_VARIANTS[:12]
    ]
    Path("catalogo.json").write_bytes(encode(formats.catalogo(runs)))
    source = ["dados.json", "--catalog", "catalogo.json", "--saida-dir", "answers"]
    analise, menu, report = "analise --relatorio", "menu --sensibilidade", "report --full"
    commands = {("parse", ""): partial(parsing, paths), ("libraries", ""): libraries}
    for name, more in ((analise, []), (menu, []), (report, ["--chat-model", "claude-sonnet-4-6"])):
        commands[name, "first run"] = partial(from_nothing, *name.split(), *more, *source)
        commands[name, "again"] = partial(jevbench, *name.split(), *more, *source)
    found = medians(commands)
    parse, imports = found.pop(("parse", "")).seconds, found.pop(("libraries", "")).seconds
    for (name, when), timing in found.items():
        less, allowance = ("imports", imports) if name == report else ("1 s", 1)
        limit = 8 if (name, when) == (report, "first run") else 2
        row(f"`{name}`, {when}, less {less}", timing.seconds - allowance, parse, limit, timing.megabytes)


def _copies_of_real_sessions() -> list[Path]:
    """The public sample sessions, with fresh ids in each copy."""
    samples = [path.read_bytes() for path in sorted((TRACES / "claude-code").rglob("*.jsonl"))]
    Path("real").mkdir()
    for copy in range(10**9 // sum(map(len, samples)) + 1):
        for number, data in enumerate(samples):
            for prefix in (b'"msg_', b'"toolu_', b'"sessionId":"', b'"command":"'):
                data = data.replace(prefix, prefix + (b"N=%d " if b"command" in prefix else b"%d") % copy)
            Path("real", f"{copy}-{number}.jsonl").write_bytes(data)
    return sorted(Path("real").iterdir())


def importing() -> None:
    heading("Importing 1 GB of Claude Code logs, against a json.loads loop")
    shape = Shape(steps=240_000, seed=SEED, result_words=330, jobs_per_run=12, cached=True)
    inputs = {"synthetic, with short lines": lambda: write_folder("logs", shape, "claude_code", 1)}
    if TRACES.is_dir():
        inputs["copies of real sessions"] = _copies_of_real_sessions
    for name, make in inputs.items():
        paths = make()
        os.sync()  # so that writing the input back to disk does not compete
        commands = {"import": partial(from_nothing, "import", paths[0].parent), "parse": partial(parsing, paths)}
        found, parse = medians(commands).values()
        size = sum(path.stat().st_size for path in paths)
        row(f"{name}: {size / 1e9:.2f} GB, {len(paths):,} files", found.seconds, parse.seconds, 1.5, found.megabytes)
        shutil.rmtree(paths[0].parent)
