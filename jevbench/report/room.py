"""How much the default report says, so that it fits on a short screen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from jevbench.report import terminal
from jevbench.report.document import Block, Code, Document, Items, Names, Text
from jevbench.report.render import as_markdown

_COUNTED_AT_A_GLANCE = 5
_COLUMNS = 80
_LINES = 55  # leaves room under 60 for the title, and for the command to run next


@dataclass(frozen=True)
class Room:
    """What does not fit is never cut short in silence: the report says where the whole of it is."""

    rows: int = 5  # of a ranking, about
    has_asides: bool = True  # what bears neither on the plan nor on trusting the figures
    has_tables: bool = True  # else a sentence stands for each
    repeats: bool = True  # what is said elsewhere too, in other words or as the next command
    longest_list: int | None = None  # in characters
    longest_code: int | None = None

    def names(self, label: str, names: Sequence[str]) -> Block:
        if self.longest_list is None or len(", ".join(names)) <= self.longest_list:
            return Names(f"{label} ({len(names):,})" if len(names) > _COUNTED_AT_A_GLANCE else label, names)
        return Items([f"{label}: add --full to list all {len(names):,}."])

    def code(self, text: str, language: str) -> Block:
        if self.longest_code is None or len(text) <= self.longest_code:
            return Code(text, language)
        return Text("(The lines are too long for this page: --full prints them here.)")


WHOLE = Room()
_STYLES = (
    Room(rows=4),
    Room(rows=3, has_asides=False),
    Room(rows=3, has_asides=False, has_tables=False),
    Room(rows=2, has_asides=False, has_tables=False, repeats=False),
    Room(rows=1, has_asides=False, has_tables=False, repeats=False),
)
# The plan's names give way only after all else has, and its lines to paste last of all.
_EVER_TIGHTER = [
    replace(style, longest_list=names, longest_code=code)
    for names, code in ((None, None), (480, None), (160, None), (40, None), (40, 800), (40, 300))
    for style in _STYLES
]


def fitted(write: Callable[[Document, Room], None]) -> Document:
    """What `write` says with the most room that fits, on a terminal and as Markdown; else with the least."""
    for room in _EVER_TIGHTER:
        write(draft := Document(""), room)
        if max(terminal.height(draft.blocks, _COLUMNS), as_markdown(draft).count("\n")) <= _LINES:
            break
    return draft
