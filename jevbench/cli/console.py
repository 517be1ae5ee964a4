"""Reports go to stdout or a file; progress and notices go to stderr."""

import csv
import io
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from jevbench.cli.options import Output
from jevbench.errors import UsageError
from jevbench.observer import Advance, Observer
from jevbench.report import render
from jevbench.report.document import Document
from jevbench.report.text import inert_cell, printable
from jevbench.storage import refuse_inside_git, write_private

if TYPE_CHECKING:
    from jevbench.analysis.documents import JobResult

_QUIET_SECONDS = 0.5
_SUFFIXES = (".md", ".html", ".json")


def notice(text: str) -> None:
    print(printable(text), file=sys.stderr)


def suggest(command: str) -> None:
    notice(f"Next: {command}")


def write_out(text: str) -> None:
    """Always UTF-8, whatever the locale says a pipe takes."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()


def write_lines(lines: Iterable[bytes]) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.writelines(lines)
    sys.stdout.buffer.flush()


def write_csv(rows: Iterable[Iterable[object]]) -> None:
    """CSV has no escapes: a file or a pipe gets control characters as they are, and a terminal gets their codes."""
    to_terminal, text = sys.stdout.isatty(), io.StringIO()

    def shown(cell: object) -> object:
        if not isinstance(cell, str):
            return cell  # a list or a struct is written by `repr`, which escapes the text in it
        return printable(inert_cell(cell)) if to_terminal else inert_cell(cell)

    csv.writer(text).writerows(map(shown, row) for row in rows)
    write_out(text.getvalue())


def check_output(output: Output, holds_log_text: bool = False) -> None:
    """Before the work, so that a slip costs no time or money."""
    if output.path:
        if output.suffix not in _SUFFIXES or output.path.is_dir():
            raise UsageError(f"--output takes a file ending in {', '.join(_SUFFIXES)}, not {output.path.name!r}.")
        if holds_log_text:
            refuse_inside_git(output.path)


def show(document: Document, output: Output) -> None:
    check_output(output, document.holds_log_text)
    if output.path:
        write_private(output.path, _rendered(document, output.suffix).encode(errors="replace"))
        notice(f"Wrote {output.path}.")
    if output.json:
        write_out(render.as_json(document))
    elif not output.path and sys.stdout.isatty():
        from rich.console import Console

        from jevbench.report.terminal import print_to_terminal

        print_to_terminal(document, Console(highlight=False))
    elif not output.path:
        write_out(render.as_markdown(document))


def conclude(result: "JobResult", output: Output) -> None:
    """Report what there is, even if it is nothing; then stop, if the work is incomplete."""
    show(result.document, output)
    if result.stop:
        raise result.stop


def _rendered(document: Document, suffix: str) -> str:
    if suffix == ".html":
        from jevbench.report.html import as_html

        return as_html(document)
    return render.as_json(document) if suffix == ".json" else render.as_markdown(document)


class TerminalObserver(Observer):
    def notice(self, text: str) -> None:
        notice(text)

    @contextmanager
    def progress(self, title: str, total: int, detail: Callable[[], str] = str) -> Iterator[Advance]:
        """The bar appears only on a terminal, and only once the work proves slow."""
        if not sys.stderr.isatty():
            yield lambda _done: None
            return
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

        bar = Progress(
            TextColumn(title),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description}"),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        task, started = bar.add_task("", total=total), time.monotonic()
        due = started + _QUIET_SECONDS

        def advance(done: int) -> None:
            nonlocal due
            if (now := time.monotonic()) > due:
                due = now + 0.1
                bar.update(task, completed=done, description=f"{detail()} {done / (now - started):,.1f}/s")
                bar.start()

        try:
            yield advance
        finally:
            if bar.live.is_started:
                bar.stop()


TERMINAL = TerminalObserver()
