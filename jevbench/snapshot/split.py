"""Groups, and their split into a tuning and a validation half."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np
import polars as pl

from jevbench.errors import unknown_name
from jevbench.snapshot.copies import run_of_steps
from jevbench.snapshot.format import Catalog

GROUPINGS = ("task", "execution", "folder")
SALT = "jev-v2"

Label = TypeVar("Label", str, tuple[int, str])


class Tables(Protocol):
    """As much of a `Snapshot` as is needed here."""

    def read(self, table: str, columns: Sequence[str]) -> pl.DataFrame: ...

    def stretches(self) -> pl.DataFrame: ...


class _Unions(Generic[Label]):
    """Sets of labels, each known by its smallest."""

    def __init__(self) -> None:
        self._parent: dict[Label, Label] = {}

    def find(self, label: Label) -> Label:
        while (above := self._parent.setdefault(label, label)) != label:
            self._parent[label] = self._parent[above]
            label = above
        return label

    def join(self, first: Label, second: Label) -> None:
        low, high = sorted((self.find(first), self.find(second)))
        self._parent[high] = low


def assign_halves(sizes: Mapping[str, int], salt: str = SALT) -> dict[str, str]:
    """In hash order, each group goes to the half with fewer steps so far."""
    totals = {"tuning": 0, "validacao": 0}
    halves = {}
    for group in sorted(sizes, key=lambda group: hashlib.sha1(f"{salt}:{group}".encode()).digest()):
        halves[group] = half = "tuning" if totals["tuning"] <= totals["validacao"] else "validacao"
        totals[half] += sizes[group]
    return halves


def split_stretches(tables: Tables, catalogs: Sequence[Catalog], group_by: str, salt: str = SALT) -> pl.DataFrame:
    """The `group` and `half` of each stretch of so many `steps`. Both are null where its catalog leaves no choice."""
    has_choice = pl.Series([len(catalog.tools) > 1 for catalog in catalogs], dtype=pl.Boolean)
    marked = _marked_stretches(tables, group_by)
    marked = marked.with_columns(name=pl.when(has_choice.gather(marked["catalog"])).then("name"))
    frame = marked.select("steps", group=pl.col("name").replace(_joined_by_copies(marked.select("name", "signature"))))
    sizes = frame.drop_nulls().group_by("group").agg(pl.col("steps").sum())
    halves = assign_halves(dict(sizes.iter_rows()), salt)
    return frame.with_columns(half=pl.col("group").replace_strict(halves, default=None, return_dtype=pl.String))


def by_step(stretches: pl.DataFrame) -> pl.DataFrame:
    return stretches.drop("steps")[np.arange(len(stretches)).repeat(stretches["steps"].to_numpy())]


def marks(tables: Tables, group_by: str, *, of_every_run: bool = False) -> pl.DataFrame:
    """What ties each step to a group: the `name` that its ids give it, and its run's `signature`.

    Unless `of_every_run`, the signature is null where no other run has it.
    """
    signature = pl.when(pl.col("is_shared") | of_every_run).then("signature")
    return by_step(_marked_stretches(tables, group_by).select("name", signature, "steps"))


def _marked_stretches(tables: Tables, group_by: str) -> pl.DataFrame:
    """The stretches of real steps."""
    stretches = tables.stretches()
    stretches = stretches.with_columns(run_of_steps(stretches)).with_columns(
        is_shared=(pl.col("run").min() != pl.col("run").max()).over("signature")
    )
    stretches = stretches.filter(~pl.col("copied"))
    conversations = tables.read(
        "conversations", ["id", "session", "task", "opening", "source", "continues", "subagent"]
    )
    named = pl.Series(_conversation_groups(conversations, group_by), dtype=pl.String).gather(stretches["conversation"])
    # A subagent often does a stock errand, which would join unrelated sessions: it goes where its parent goes.
    has_parent = pl.col("subagent") & ~pl.col("subagent").all().over("session") & (group_by != "execution")
    follows_parent = conversations.select(has_parent).to_series().gather(stretches["conversation"])
    return stretches.with_columns(
        name=pl.col("group").fill_null(named), signature=pl.when(~follows_parent).then("signature")
    )


def _joined_by_copies(marked: pl.DataFrame) -> dict[str, str]:
    """A common name for the groups that hold copies of one run. Other groups keep theirs."""
    links = marked.drop_nulls().unique().select("name", first=pl.col("name").min().over("signature"))
    links = links.filter(pl.col("name") != pl.col("first"))
    groups = _Unions[str]()
    for name, first in links.iter_rows():
        groups.join(name, first)
    return {name: groups.find(name) for name in {*links["name"], *links["first"]}}


def _conversation_groups(conversations: pl.DataFrame, group_by: str) -> list[str]:
    if group_by not in GROUPINGS:
        raise unknown_name("grouping", group_by, GROUPINGS)
    if group_by == "execution":
        return conversations["id"].to_list()
    folders = _folder_names(conversations["source"].unique()) if group_by == "folder" else {}
    groups = _Unions[tuple[int, str]]()  # the number ranks the kinds of name: a task's wins over a session's
    sessions = [(2, f"session:{session}") for session in conversations["session"].to_list()]
    rows = conversations.select("task", "opening", "source", "continues").iter_rows()
    for session, (task, opening, source, continues) in zip(sessions, rows, strict=True):
        if continues is not None:
            groups.join(session, (2, f"session:{continues}"))
        if group_by == "folder":
            groups.join(session, (0, f"folder:{folders[source]}"))
        elif task is not None:
            groups.join(session, (0, f"task:{task}"))
        elif opening:
            groups.join(session, (1, f"request:{opening}"))
    return [groups.find(session)[1] for session in sessions]


def _folder_names(sources: pl.Series) -> dict[str, str]:
    folders = {source: Path(source).parent for source in sources}
    root = os.path.commonpath(list(folders.values()))
    return {source: folder.relative_to(root).as_posix() for source, folder in folders.items()}
