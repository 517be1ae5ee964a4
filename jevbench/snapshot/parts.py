"""A snapshot's tables are cut into parts, each of whole conversations.

No number in a part refers to another part, so that a later import can take it over as it is.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from jevbench.arrays import running_totals
from jevbench.snapshot.columns import owners
from jevbench.snapshot.copies import stretches_of
from jevbench.snapshot.format import STORED, STRETCHES, Part

PART_CHARS = 16 * 2**20
PART_ROWS = 40_000

Frames = dict[str, pl.DataFrame]  # by table


def file_of(folder: Path, table: str, part: int) -> Path:
    return folder / table / f"{part:05}.parquet"


def numbered(frames: Frames) -> Frames:
    """With the columns `row` and `conversation`, which count from the start of the part."""
    conversations, steps, calls, charges = (frames[table] for table in ("conversations", "steps", "calls", "charges"))
    row = steps.select(row=pl.when(~pl.col("copied")).then((~pl.col("copied")).cum_sum().cast(pl.Int64) - 1))["row"]
    first_step = running_totals(conversations["n_steps"].to_numpy())
    step_of_charge = first_step[owners(conversations["n_charges"])] + charges["step"].to_numpy()
    return frames | {
        "steps": steps.with_columns(row, conversation=owners(conversations["n_steps"])),
        "calls": calls.with_columns(row.gather(owners(steps["n_calls"]))),
        "charges": charges.with_columns(row.gather(step_of_charge)),
    }


def write_part(folder: Path, number: int, frames: Frames) -> Part:
    frames = frames | {STRETCHES: stretches_of(frames["steps"])}
    for table, frame in frames.items():
        (folder / table).mkdir(0o700, exist_ok=True)
        write_table(file_of(folder, table, number), frame)
    real = frames["steps"].select("conversation", "execution_start", "n_calls", "copied").filter(~pl.col("copied"))
    return Part(
        rows={table: len(frame) for table, frame in frames.items()},
        steps=len(real),
        with_tool=int((real["n_calls"] > 0).sum()),
        executions=real.n_unique(["conversation", "execution_start"]),
        size=_size_on_disk(folder, number),
        is_small=_fullness(frames) < 0.5,
    )


def write_table(path: Path, frame: pl.DataFrame) -> None:
    path.touch(0o600)
    with path.open("wb") as file:
        frame.write_parquet(file, compression="lz4", statistics=False)


def are_intact(folder: Path, parts: Sequence[Part]) -> bool:
    try:
        return all(_size_on_disk(folder, number) == part.size for number, part in enumerate(parts))
    except OSError:
        return False


@dataclass(frozen=True)
class Excerpt:
    """Consecutive conversations of one part."""

    folder: Path
    number: int
    part: Part
    start: int
    stop: int

    @property
    def is_whole(self) -> bool:
        return self.stop - self.start == self.part.rows["conversations"]

    def read(self) -> Frames:
        def rows(table: str, start: int, stop: int) -> pl.DataFrame:
            stored = pl.scan_parquet(file_of(self.folder, table, self.number), glob=False)
            return stored.slice(start, stop - start).collect()

        def range_of(counts: pl.Series, start: int) -> tuple[int, int]:
            return int(counts[:start].sum()), int(counts.sum())

        conversations = rows("conversations", 0, self.stop)
        first_step, last_step = range_of(conversations["n_steps"], self.start)
        steps = rows("steps", 0, last_step)
        return {
            "conversations": conversations[self.start :],
            "steps": steps[first_step:],
            "calls": rows("calls", *range_of(steps["n_calls"], first_step)),
            "events": rows("events", *range_of(conversations["n_events"], self.start)),
            "charges": rows("charges", *range_of(conversations["n_charges"], self.start)),
        }


def excerpts(folder: Path, parts: Sequence[Part], start: int, stop: int) -> Iterator[Excerpt]:
    """Where the conversations with these numbers are."""
    for number, part in enumerate(parts):
        length = part.rows["conversations"]
        if max(start, 0) < min(stop, length):
            yield Excerpt(folder, number, part, max(start, 0), min(stop, length))
        start, stop = start - length, stop - length


def assemble(folder: Path, contents: Iterable[Excerpt], apart: Path | None = None) -> list[Part]:
    """Make parts of these. Whole ones are linked; the rest are written again, and small neighbours become one.

    Those from the folder `apart` are joined to no others.
    """
    parts: list[Part] = []
    for neighbours in _to_be_joined(contents, apart):
        if len(neighbours) == 1 and neighbours[0].is_whole:
            parts.append(_link(neighbours[0], folder, len(parts)))
            continue
        waiting: list[Frames] = []
        for excerpt in neighbours:
            waiting.append(excerpt.read())
            if excerpt is neighbours[-1] or sum(map(_fullness, waiting)) > 1:
                joined = {table: pl.concat(frames[table] for frames in waiting) for table in STORED}
                parts.append(write_part(folder, len(parts), numbered(joined)))
                waiting = []
    return parts


def _to_be_joined(contents: Iterable[Excerpt], apart: Path | None) -> list[list[Excerpt]]:
    groups: list[list[Excerpt]] = [[]]
    for excerpt in contents:
        if (excerpt.is_whole and not excerpt.part.is_small) or excerpt.folder == apart:
            groups += [excerpt], []
        else:
            groups[-1].append(excerpt)
    return list(filter(None, groups))


def _link(whole: Excerpt, folder: Path, number: int) -> Part:
    for table in whole.part.rows:
        (folder / table).mkdir(0o700, exist_ok=True)
        old, new = file_of(whole.folder, table, whole.number), file_of(folder, table, number)
        try:
            os.link(old, new)
        except OSError:  # some file systems have no hard links
            shutil.copy(old, new)
    return whole.part


def _fullness(frames: Frames) -> float:
    return max(sum(frame.estimated_size() for frame in frames.values()) / PART_CHARS, len(frames["steps"]) / PART_ROWS)


def _size_on_disk(folder: Path, number: int) -> int:
    return sum(file_of(folder, table, number).stat().st_size for table in (*STORED, STRETCHES))
