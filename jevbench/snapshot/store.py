"""An imported snapshot, read back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from jevbench.arrays import Ints, running_totals
from jevbench.errors import JevbenchError
from jevbench.family import Family
from jevbench.jsontext import Json, mapping, parse
from jevbench.model import Call, Charge, Conversation, Event, Step, Toolset
from jevbench.snapshot.copies import CALL_COLUMNS, STEP_COLUMNS, STRETCH_COLUMNS, signatures, stretches_of
from jevbench.snapshot.format import FORMAT, MANIFEST, SPLIT, STORED, STRETCHES, Manifest
from jevbench.snapshot.migrations import table_from_format_1, tool_from_format_1
from jevbench.snapshot.parts import file_of
from jevbench.snapshot.split import SALT, by_step, split_stretches
from jevbench.state.builder import StateBuilder
from jevbench.state.variants import Variant


@dataclass(frozen=True)
class Located:
    """A step, and where it stands."""

    row: int
    conversation: Conversation
    index: int

    @property
    def step(self) -> Step:
        return self.conversation.steps[self.index]


def read_manifest(folder: Path) -> Manifest:
    try:
        stored = mapping(parse((folder / MANIFEST).read_bytes()))
        if stored.get("format") not in range(1, FORMAT + 1):
            raise JevbenchError(
                f"The snapshot {folder.name} has format {stored.get('format')}, and this jevbench reads "
                f"{FORMAT}. Upgrade jevbench."
            )
        return msgspec.convert(stored, Manifest)
    except (OSError, ValueError) as error:
        raise JevbenchError(f"The snapshot in {folder} is damaged ({error}). Remove it and import again.") from None


class Snapshot:
    """The tables in a folder. `library` hands out snapshots whose folder stays for as long as they are referred to."""

    def __init__(self, folder: Path, manifest: Manifest | None = None) -> None:
        self.folder = folder
        self._stored = manifest or read_manifest(folder)
        self.name, self.parts = self._stored.name, self._stored.parts

    @cached_property
    def manifest(self) -> Manifest:
        if self._stored.format > 1:
            return self._stored
        tools = list(map(tool_from_format_1, self._stored.tools))
        return msgspec.structs.replace(
            self._stored, tools=tools, groups=self._own_split["group"].drop_nulls().n_unique()
        )

    def split(self, group_by: str | None = None, salt: str = SALT) -> pl.DataFrame:
        """Each step's group and half; by default, under the grouping of the import."""
        return by_step(self.split_in_stretches(group_by, salt))

    def split_in_stretches(self, group_by: str | None = None, salt: str = SALT) -> pl.DataFrame:
        """The same, with one row for so many `steps`."""
        if group_by in (None, self._stored.group_by) and salt == SALT:
            return self._own_split
        return split_stretches(self, self._stored.catalogs, group_by or self._stored.group_by, salt)

    @cached_property
    def _own_split(self) -> pl.DataFrame:
        if self._stored.format == 1:  # its stored split takes copies of a run for different groups
            return split_stretches(self, self._stored.catalogs, self._stored.group_by)
        return _read_parts([self.folder / SPLIT], ["group", "half", "steps"])

    @cached_property
    def toolsets(self) -> list[Toolset]:
        tools = self.manifest.tools
        return [tuple(tools[position] for position in catalog.tools) for catalog in self.manifest.catalogs]

    def family(self, conversation: Conversation) -> Family:
        return self.manifest.families[conversation.family]

    def files(self, table: str) -> list[Path]:
        return [file_of(self.folder, table, part) for part in range(self.parts)]

    @cached_property
    def first_rows(self) -> Ints:
        """What to add to the column `row` in each part's files."""
        return running_totals([part.steps for part in self._stored.layout] or [0] * self.parts)[:-1]

    def read(self, table: str, columns: Sequence[str], parts: slice = slice(None)) -> pl.DataFrame:
        files = self.files(table)[parts]
        if self._stored.format == 1:
            return _read_parts(files, columns, partial(table_from_format_1, table))
        frame, layout = _read_parts(files, columns), self._stored.layout
        lengths = [part.rows[table] for part in layout[parts]]
        first_conversations = running_totals([part.rows["conversations"] for part in layout])[:-1]
        firsts = {"row": self.first_rows, "conversation": first_conversations}
        numbers = [
            frame[name] + pl.Series(np.repeat(firsts[name][parts], lengths)) for name in firsts if name in columns
        ]
        if "catalog" in columns:
            steps, offers = frame["catalog"].rle().struct.unnest()
            catalogs = offers.replace_strict(dict(self._stored.catalog_of_offer), return_dtype=pl.Int64)
            numbers.append(pl.Series("catalog", catalogs.to_numpy().repeat(steps.to_numpy())))
        return frame.with_columns(numbers)

    def stretches(self) -> pl.DataFrame:
        """As `copies.stretches_of` gives them, though one may be cut in two."""
        if self._stored.format > 1:
            return self.read(STRETCHES, [*STRETCH_COLUMNS, "steps"])
        signature = pl.concat(
            signatures(self.read("steps", STEP_COLUMNS, part), self.read("calls", CALL_COLUMNS, part))
            for part in map(slice, range(self.parts), range(1, self.parts + 1))
        )
        steps = self.read("steps", [name for name in STRETCH_COLUMNS if name != signature.name])
        return stretches_of(steps.with_columns(signature))

    def conversations(self, with_events: bool = False) -> Iterator[Conversation]:
        """Every conversation, one part in memory at a time."""
        for part in range(self.parts):
            yield from self._part(part, with_events)

    def _part(self, part: int, with_events: bool) -> Iterator[Conversation]:
        def load(table: str, *derived: str) -> list[list[Any]]:
            frame = self.read(table, [*STORED[table], *derived], slice(part, part + 1))
            return [column.to_list() for column in frame.iter_columns()]

        calls = map(Call, *load("calls"))
        *fields, catalogs, n_calls = load("steps", "catalog", "n_calls")
        steps = map(Step, *fields, (self.toolsets[n] for n in catalogs), (list(islice(calls, n)) for n in n_calls))
        events = map(Event, *load("events")) if with_events else iter(())
        charges = map(Charge, *load("charges"))
        *fields, n_steps, n_events, n_charges = load("conversations", "n_steps", "n_events", "n_charges")
        return map(
            Conversation,
            *fields,
            (list(islice(steps, n)) for n in n_steps),
            (list(islice(events, n)) for n in n_events),
            (list(islice(charges, n)) for n in n_charges),
        )

    def steps(self, rows: NDArray[np.integer]) -> Iterator[Located]:
        """The steps with these row numbers, in row order."""
        wanted = set(rows.tolist())
        row = 0
        for conversation in self.conversations() if wanted else ():
            for index, step in enumerate(conversation.steps):
                if not step.copied:
                    if row in wanted:
                        yield Located(row, conversation, index)
                    row += 1

    def states(self, rows: NDArray[np.integer], variant: Variant) -> Iterator[tuple[Located, Json]]:
        current: tuple[Conversation, StateBuilder] | None = None
        for place in self.steps(rows):
            if current is None or current[0] is not place.conversation:
                current = place.conversation, StateBuilder(place.conversation, variant, self.family(place.conversation))
            yield place, current[1].state(place.index)


def _read_parts(
    files: list[Path], columns: Sequence[str], migrate: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None
) -> pl.DataFrame:
    try:
        stored = pl.scan_parquet(files, glob=False)
        return (migrate(stored) if migrate else stored).select(columns).collect().rechunk()
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0]
        raise JevbenchError(f"The snapshot near {files[0]} is damaged ({cause}). Remove it and import again.") from None
