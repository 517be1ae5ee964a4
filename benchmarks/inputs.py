"""Where the benchmarks' logs come from."""

import os
from itertools import islice
from pathlib import Path

from benchmarks import formats
from benchmarks.synthetic import Shape, conversations
from jevbench.jsontext import encode

ROOT = Path(__file__).absolute().parents[1]
TRACES = ROOT.parent / "shared" / "traces"
SEED = int(os.environ.get("BENCH_SEED", "2027"))


def write_folder(folder: str, shape: Shape, writer: str = "chat", runs_per_file: int = 200) -> list[Path]:
    """Chat logs without the tools, which go in tools.json, as with most real ones."""
    runs, paths, tools = conversations(shape), [], {}
    while batch := list(islice(runs, runs_per_file)):
        tools |= {run.agent: run for run in batch}
        lines = (
            formats.chat(run, with_tools=False) if writer == "chat" else formats.WRITERS[writer](run) for run in batch
        )
        paths.append(formats.write_lines(Path(folder, f"{len(paths)}.jsonl"), (line for run in lines for line in run)))
    Path("tools.json").write_bytes(encode([tool for run in tools.values() for tool in formats.definitions(run)]))
    return paths
