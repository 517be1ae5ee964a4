"""Rewrites the files that are generated: the demo log and the CLI reference."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from benchmarks import formats
from benchmarks.synthetic import Shape, conversations
from jevbench.cli.main import application
from jevbench.jsontext import Json

ROOT = Path(__file__).parent.parent
DEMO = Shape(steps=900, seed=7, noise=0.08, idle_tools=6, rare_tools=3, result_words=60, cached=True)


def demo_records() -> list[Json]:
    return [record for run in conversations(DEMO) for record in formats.chat(run)]


def _help_pages(command: Any, parent: Any, name: str) -> Iterator[str]:
    context = command.context_class(command, parent, name, terminal_width=110, max_content_width=110)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for child_name, child in getattr(command, "commands", {}).items():
        if not child.hidden:
            yield from _help_pages(child, context, child_name)


def cli_reference() -> str:
    pages = _help_pages(typer.main.get_command(application()), None, "jevbench")
    return "\n".join(["# CLI reference\n\nGenerated from `--help` by `make generated`.\n", *pages])


if __name__ == "__main__":
    formats.write_lines(ROOT / "snapshots" / "demo.jsonl.gz", demo_records())
    (ROOT / "docs" / "cli.md").write_text(cli_reference(), "utf-8")
