"""The one model that Markdown, the terminal, JSON and HTML all render. Its strings are plain text, never markup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jevbench.jsontext import Json

JSON_FORMAT = 1


class Prose(str):
    """Our own words, in which backticks mark code. Joined to any other string, it is plain text again."""


@dataclass(frozen=True)
class Heading:
    text: str
    minor: bool = False  # stands inside a section, and starts none


@dataclass(frozen=True)
class Chapter:
    """Holds the headings after it, up to the next chapter. On a page, each is a section that opens."""

    text: str


@dataclass(frozen=True)
class Text:
    text: str
    tone: str = "plain"  # or "lead", "label", "note", "warning"


@dataclass(frozen=True)
class Items:
    items: Sequence[str]


@dataclass(frozen=True)
class Todo:
    title: str
    effect: str


@dataclass(frozen=True)
class Todos:
    """Numbered from 1."""

    items: Sequence[Todo]


@dataclass(frozen=True)
class Names:
    label: str
    names: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Lines to copy. No renderer indents or breaks them."""

    text: str
    language: str = ""


@dataclass(frozen=True)
class Grid:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # leading columns that hold words, not figures
    plans_row: int | None = None  # is marked

    @classmethod
    def from_records(
        cls, title: str, records: Sequence[Mapping[str, str]], labels: int = 1, plans_row: int | None = None
    ) -> "Grid":
        """Each record is a row, as its cells by header."""
        headers = list(records[0]) if records else []
        return cls(title, headers, [list(record.values()) for record in records], labels, plans_row)


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    note: str = ""
    tone: str = "plain"  # or "good", "bad"


@dataclass(frozen=True)
class Tiles:
    """A page's headline figures. The text around them says the same."""

    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Bar:
    label: str
    value: float  # where it ends
    text: str  # its value, as printed
    note: str = ""
    start: float = 0.0
    whisker: tuple[float, float] | None = None
    target: float | None = None
    tone: str = "plain"  # or "muted", "good", "bad"


@dataclass(frozen=True)
class Chart:
    """Drawn on a page. Markdown and the terminal show `in_text` instead."""

    title: str
    reading: str  # how to read it, in a sentence
    in_text: Sequence["Block"] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class Bars(Chart):
    bars: Sequence[Bar]
    scale: float | None = None  # the value that fills the chart; by default, the largest
    upright: bool = False  # side by side where there is room, as for days


@dataclass(frozen=True)
class Axis:
    title: str
    unit: str = ""
    factor: float = 1  # from a value to that unit


@dataclass(frozen=True)
class Point:
    label: str
    x: float
    y: float
    text: str  # both values, as printed
    whisker: tuple[float, float] | None = None  # of y
    is_plans: bool = False


@dataclass(frozen=True)
class Scatter(Chart):
    points: Sequence[Point]
    x: Axis
    y: Axis
    target: float | None = None  # of y


@dataclass(frozen=True)
class Confusion(Chart):
    """For each name, how often the choice was right, and how often it was wrongly each of the names."""

    names: Sequence[str]
    right: Sequence[int]
    wrong: Sequence[Sequence[int]]


@dataclass(frozen=True)
class ShownCall:
    tool: str
    arguments: list[tuple[str, str]]  # names and values; the name is empty where the arguments are no object
    result: str | None = None
    missed: bool = False


@dataclass(frozen=True)
class Miss:
    """One step, as a short conversation."""

    step: str
    agent: str
    cause: str
    request: str
    calls_omitted: int  # between the request and the recent calls
    recent: list[ShownCall]
    expected: list[str]  # the router's best guesses
    at_hand: list[str]  # the tools that the model would have had
    calls: list[ShownCall]

    @property
    def missed_tools(self) -> list[str]:
        return list(dict.fromkeys(call.tool for call in self.calls if call.missed))


@dataclass(frozen=True)
class Explorer:
    """Holds log text. Shown in HTML only."""

    misses: list[Miss]


@dataclass(frozen=True)
class Evidence:
    id: str
    origin: str
    text: str
    cited: bool  # else it is a neighbour, shown for context


@dataclass(frozen=True)
class Finding:
    """Holds log text: a hypothesis, with its evidence in place."""

    title: str
    facts: list[tuple[str, str]]
    evidence: list[Evidence]


Block = Heading | Chapter | Text | Items | Todos | Names | Code | Grid | Tiles | Chart | Explorer | Finding


@dataclass
class Document:
    title: str
    blocks: list[Block] = field(default_factory=list)
    data: Json = field(default_factory=dict)
    holds_log_text: bool = False

    def add(self, *blocks: Block) -> None:
        self.blocks += [block for block in blocks if not _is_empty(block)]

    def note(self, text: str) -> None:
        self.add(Text(text, "note"))

    def warn(self, text: str) -> None:
        self.add(Text(text, "warning"))
        if text not in self.data.setdefault("warnings", []):
            self.data["warnings"].append(text)


def _is_empty(block: Block) -> bool:
    match block:
        case Grid(rows=[]) | Items(items=[]) | Names(names=[]) | Text(text="") | Bars(bars=[]) | Scatter(points=[]):
            return True
    return False
