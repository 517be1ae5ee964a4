"""A document as Markdown or JSON, and the simple blocks that the terminal shares. Names from logs stay text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec

from jevbench.jsontext import Json, compact
from jevbench.report.document import (
    JSON_FORMAT,
    Block,
    Chapter,
    Chart,
    Code,
    Document,
    Evidence,
    Explorer,
    Finding,
    Grid,
    Heading,
    Items,
    Names,
    Prose,
    Text,
    Tiles,
    Todos,
)
from jevbench.report.text import inert_json, printable

TextBlock = Heading | Chapter | Text | Items | Todos | Code | Grid

# What could open markup: links and images, HTML, entities, emphasis, cells. An underscore inside a word cannot,
# nor can "<0.01", or the tilde of a path, which no other tilde is left to close.
_MARKUP = re.compile(
    r"[\\*|`]|<(?![\d.]+%?(?:[\s,)]|$))|(?<!\s)~|~(?!/)|"
    r"\](?=[(\[:])|&(?=#?\w+;)|(?<![^\W_])(?<!_)_+|(?<=\w):(?=//)|(?<=www)\.|^[#>=+-](?=\s|$|[#>=-])"
)
_COMMAND = re.compile(r"`(jevbench [\w .=/-]*)`")
_ANY_CODE = re.compile(r"`([^`]+)`")


def spans(text: str) -> Iterator[tuple[str, bool]]:
    """A text's pieces, made printable, and whether each is code."""
    pieces = (_ANY_CODE if isinstance(text, Prose) else _COMMAND).split(printable(text))
    return ((piece, place % 2 == 1) for place, piece in enumerate(pieces))


def code_lines(code: Code) -> list[str]:
    return [printable(line) for line in code.text.split("\n")]


def text_blocks(blocks: Iterable[Block]) -> Iterator[TextBlock]:
    """What stands for each block where nothing can be drawn."""
    for block in blocks:
        if isinstance(block, Finding):
            yield Text(block.title, "lead")
            yield Items([f"{name}: {text}" for name, text in block.facts])
            yield Text("Evidence:")
            yield Items(list(map(_evidence_line, block.evidence)))
        elif isinstance(block, Chart):
            yield from text_blocks(block.in_text)
        elif isinstance(block, Names):
            yield Items([f"{block.label}: {', '.join(block.names)}"])
        elif isinstance(block, Grid) and block.plans_row is not None:
            rows = [list(row) for row in block.rows]
            rows[block.plans_row][0] += " ← the plan"
            yield replace(block, rows=rows)
        elif not isinstance(block, Tiles | Explorer):
            yield block


def _evidence_line(event: Evidence) -> str:
    line = f"{event.id}, {event.origin}: {event.text}"
    return f"EVIDENCE {line}" if event.cited else line


def _escaped(text: str) -> str:
    return "".join(
        f"`{piece}`" if is_code else _MARKUP.sub(lambda found: "".join(f"\\{mark}" for mark in found[0]), piece)
        for piece, is_code in spans(text)
    )


def as_markdown(document: Document) -> str:
    """With no blank line that Markdown can do without, since it is often read as it is."""
    text, section = f"# {_escaped(document.title)}\n\n" if document.title else "", "##"
    before: TextBlock | None = None
    for block in text_blocks(document.blocks):
        if isinstance(block, Chapter):
            section = "###"
        if before and _needs_a_gap(before, block):
            text += "\n"
        text += f"{_markdown_of(block, section)}\n"
        before = block
    return text


def _needs_a_gap(before: TextBlock, block: TextBlock) -> bool:
    match before, block:
        case _, Heading() | Chapter():
            return True
        case (Heading() | Chapter() | Code(), _) | (Text(), Code()) | (Items(), Items()):
            return False
    return True


def _markdown_of(block: TextBlock, section: str) -> str:
    """`section` is the mark of a heading here."""
    match block:
        case Chapter(text):
            return f"## {_escaped(text)}"
        case Heading(text, minor):
            return f"{section}{'#' if minor else ''} {_escaped(text)}"
        case Text(text, tone):
            return {"lead": "**{}**", "label": "**{}**", "warning": "> {}"}.get(tone, "{}").format(_escaped(text))
        case Items(items):
            return "\n".join(f"- {_escaped(item)}" for item in items)
        case Todos(todos):
            numbered = enumerate(todos, 1)
            return "\n".join(f"{at}. **{_escaped(todo.title)}** {_escaped(todo.effect)}" for at, todo in numbered)
        case Code():
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", block.text)), default=0))
            return "\n".join([fence + block.language, *code_lines(block), fence])
        case Grid():
            rule = ["---" if column < block.labels else "---:" for column in range(len(block.headers))]
            rows = [list(map(_escaped, row)) for row in (block.headers, *block.rows)]
            table = "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))
            return f"{section}# {_escaped(block.title)}\n\n{table}" if block.title else table


def as_json(document: Document) -> str:
    return inert_json(msgspec.json.format(compact({"format": JSON_FORMAT} | document.data), indent=1)) + "\n"


def as_json_line(record: Json) -> bytes:
    return inert_json(compact(record)).encode() + b"\n"


def step_as_text_line(record: Json) -> bytes:
    cells = [record["id"], record["agent"], record["half"] or "-", "+".join(record["labels"]) or "(no tool)"]
    if "menu" in record:
        cells.append(",".join(record["menu"]))
    if "loaded" in record:
        cells += [",".join(record["loaded"]), ",".join(record["appended"])]
    return "\t".join(map(printable, cells)).encode() + b"\n"
