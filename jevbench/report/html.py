"""A document as one self-contained page."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from markupsafe import Markup

from jevbench.report import charts, numbers
from jevbench.report.document import Block, Chapter, Document, Grid, Heading
from jevbench.report.render import code_lines, spans
from jevbench.report.text import printable

_FOLDER = Path(__file__).parent / "page"
_BREAKS = re.compile(r" (?=[(\[])")  # a figure may break before its intervals, and nowhere else
_UNBROKEN = re.compile(r"(US\$ <?[\d,.]*\d|\d{4}-\d\d-\d\d|(?<!\S)--[a-z-]+)")  # money, dates and options
_LABEL_WIDTH = 12  # characters, past which a column of words wraps
_WIDTH_STEP = 4  # characters; each step costs one rule of CSS


@dataclass
class Section:
    title: str
    anchor: str
    blocks: list[Block] = field(default_factory=list)
    is_chapter: bool = False
    folded: list["Section"] = field(default_factory=list)  # a chapter's own sections


def _sections(document: Document) -> list[Section]:
    """The first has no title, and holds what comes before any heading."""
    sections = [current := Section("", "top")]
    for place, block in enumerate(document.blocks):
        if isinstance(block, Chapter):
            sections.append(current := Section(block.text, f"part-{place}", is_chapter=True))
        elif isinstance(block, Heading) and not block.minor:
            current = Section(block.text, f"part-{place}")
            (sections[-1].folded if sections[-1].is_chapter else sections).append(current)
        else:
            current.blocks.append(block)
    return sections


def _least_width(grid: Grid) -> int:
    """In characters. With less room than this, each row becomes a card, so that no column is cut."""
    width = 0
    for column, header in enumerate(grid.headers):
        cells = [row[column] for row in grid.rows]
        if column < grid.labels:
            widest = min(_LABEL_WIDTH, max(map(len, cells), default=0))
        else:
            widest = max((len(piece) for cell in cells for piece in _BREAKS.split(cell)), default=0)
        width += max(widest, *map(len, header.split() or [""])) + 2
    return -(-width // _WIDTH_STEP) * _WIDTH_STEP


def _lines(text: str) -> str:
    """Log text, with its line breaks."""
    return "\n".join(map(printable, text.splitlines()))


def as_html(document: Document) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "printable": printable,
        "lines": _lines,
        "spans": spans,
        "code_lines": code_lines,
        "around_figures": _UNBROKEN.split,
        "pieces": _BREAKS.split,
        "least_width": _least_width,
        "bar_scale": charts.bar_scale,
        "plot": charts.plot_of,
        "abbreviated": numbers.abbreviated,
    }
    script = (_FOLDER / "page.js").read_text("utf-8")
    return environment.get_template("page.html").render(
        title=document.title,
        sections=_sections(document),
        widths=sorted({_least_width(block) for block in document.blocks if isinstance(block, Grid)}),
        script=Markup(script),
        # The page's policy lets this one script run, and nothing load.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
