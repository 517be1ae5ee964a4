"""A document on a terminal, and how many lines it takes there."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from jevbench.report.document import Block, Chapter, Code, Document, Grid, Heading, Items, Text, Todos
from jevbench.report.render import TextBlock, code_lines, spans, text_blocks
from jevbench.report.text import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_TONES = {"plain": "", "lead": "bold", "label": "bold", "note": "dim", "warning": "yellow"}
_UNBROKEN_USD = "US$\0"  # while wrapping, so that an amount stays on one line


def print_to_terminal(document: Document, console: "Console") -> None:
    from rich.text import Text as Styled

    if document.title:
        console.print(Styled(printable(document.title), "dim"))
    for block in text_blocks(document.blocks):
        for line, style in _lines(block, console.width):
            console.print(Styled(line, style), soft_wrap=True)
        if isinstance(block, Grid):
            console.print(_table(block))


def height(blocks: Iterable[Block], width: int) -> int:
    """For tables whose cells fit on one line."""
    lines = 0
    for block in text_blocks(blocks):
        lines += sum(max(1, -(-len(line) // width)) for line, _ in _lines(block, width))
        lines += 2 + len(block.rows) if isinstance(block, Grid) else 0
    return lines


def _lines(block: TextBlock, width: int) -> Iterator[tuple[str, str]]:
    """Each line with its style. Of a table, only the title."""

    def wrapped(text: str, style: str, mark: str = "") -> Iterator[tuple[str, str]]:
        text = "".join(f"`{piece}`" if is_code else piece for piece, is_code in spans(text))
        indents = {"initial_indent": mark, "subsequent_indent": " " * len(mark)}
        wrapper = textwrap.TextWrapper(max(width, 10), break_on_hyphens=False, **indents)  # type: ignore[arg-type]
        return ((line.replace("\0", " "), style) for line in wrapper.wrap(text.replace("US$ ", _UNBROKEN_USD)))

    match block:
        case Chapter(text) | Heading(text, minor=False):
            yield "", ""
            yield from wrapped(text, "bold cyan")
        case Heading(text) | Grid(title=text) if text:
            yield "", ""
            yield from wrapped(text, "bold")
        case Text(text, tone):
            yield from wrapped(text, _TONES[tone])
        case Items(items):
            for item in items:
                yield from wrapped(item, "", "• ")
        case Todos(todos):
            for number, todo in enumerate(todos, 1):
                yield from wrapped(todo.title, "bold", f"{number}. ")
                yield from wrapped(todo.effect, "", "   ")
        case Code():
            yield from ((line, "green") for line in code_lines(block))


def _table(grid: Grid) -> "RenderableType":
    from rich import box
    from rich.table import Table
    from rich.text import Text as Styled

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, header in enumerate(grid.headers):
        table.add_column(
            Styled(printable(header)), justify="left" if column < grid.labels else "right", overflow="fold"
        )
    for place, row in enumerate(grid.rows):
        table.add_row(*(Styled(printable(cell)) for cell in row), style="bold" if place == grid.plans_row else None)
    return table
