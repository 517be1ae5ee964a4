"""Groups, and their split into a tuning and a validation half."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from jevbench.errors import unknown_name

GROUPINGS = ("task", "execution", "folder")
SALT = "jev-v2"


def assign_halves(sizes: Mapping[str, int], salt: str = SALT) -> dict[str, str]:
    """In hash order, each group goes to the half with fewer steps so far."""
    totals = {"tuning": 0, "validacao": 0}
    halves = {}
    for group in sorted(sizes, key=lambda group: hashlib.sha1(f"{salt}:{group}".encode()).digest()):
        halves[group] = half = min(totals, key=totals.__getitem__)
        totals[half] += sizes[group]
    return halves


def split_steps(
    steps: pl.DataFrame, conversations: pl.DataFrame, eligible: list[bool], group_by: str, salt: str = SALT
) -> pl.DataFrame:
    """Each step's group and half; both are null where its catalog leaves no choice."""
    by_conversation = pl.Series(_conversation_groups(conversations, group_by), dtype=pl.String)
    has_choice = pl.Series(eligible, dtype=pl.Boolean).gather(steps["catalog"])
    group = steps["group"].fill_null(by_conversation.gather(steps["conversation"]))
    frame = pl.select(group=pl.when(has_choice).then(group))
    halves = assign_halves(dict(frame["group"].drop_nulls().value_counts().iter_rows()), salt)
    return frame.with_columns(half=pl.col("group").replace_strict(halves, default=None, return_dtype=pl.String))


def _conversation_groups(conversations: pl.DataFrame, group_by: str) -> list[str]:
    if group_by not in GROUPINGS:
        raise unknown_name("grouping", group_by, GROUPINGS)
    if group_by == "execution":
        return conversations["id"].to_list()
    folders = {source: Path(source).parent for source in conversations["source"].unique()}
    root = os.path.commonpath(list(folders.values()))
    parent: dict[tuple[int, str], tuple[int, str]] = {}

    def find(label: tuple[int, str]) -> tuple[int, str]:
        while (above := parent.setdefault(label, label)) != label:
            parent[label] = parent[above]
            label = above
        return label

    sessions = [(2, f"session:{session}") for session in conversations["session"]]
    rows = conversations.select("task", "opening", "source", "continues").iter_rows()
    for session, (task, opening, source, continues) in zip(sessions, rows, strict=True):
        links = [] if continues is None else [sessions[continues]]
        if group_by == "folder":
            links.append((0, f"folder:{folders[source].relative_to(root).as_posix()}"))
        elif task is not None:
            links.append((0, f"task:{task}"))
        elif opening:
            links.append((1, f"request:{opening}"))
        for link in links:
            low, high = sorted((find(session), find(link)))
            parent[high] = low
    return [find(session)[1] for session in sessions]
