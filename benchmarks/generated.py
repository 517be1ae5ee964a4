"""Rewrites the files that are generated: the demo's log and catalog, and the CLI reference."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from benchmarks import demo, formats
from jevbench.cli.main import application

ROOT = Path(__file__).parent.parent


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
    formats.write_lines(ROOT / "snapshots" / "demo.jsonl.gz", demo.records())
    formats.write_lines(ROOT / "snapshots" / "demo.tools.json", [{"tools": demo.catalog()}])
    (ROOT / "docs" / "cli.md").write_text(cli_reference(), "utf-8")
