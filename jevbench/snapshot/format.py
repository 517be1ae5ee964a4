"""The snapshot's layout on disk. A change here needs a new FORMAT, and a migration from the older ones."""

from typing import get_args

import msgspec
import polars as pl
from msgspec import Struct

from jevbench.family import Family
from jevbench.model import Call, Charge, Conversation, Event, Step, Tool
from jevbench.sources.findings import Findings

FORMAT = 2
MANIFEST = "manifest.json"
SPLIT = "split.parquet"
STRETCHES = "stretches"  # a table that sums up each part's steps, so that the split need not read them

_DTYPES = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}


def _scalar_fields(struct: type[Struct], nested: int) -> dict[str, type[pl.DataType]]:
    """Columns for a struct's fields, apart from the nested ones at its end."""
    fields = msgspec.structs.fields(struct)
    return {field.name: _DTYPES[(*get_args(field.type), field.type)[0]] for field in fields[: len(fields) - nested]}


STORED = {
    "conversations": _scalar_fields(Conversation, 3),
    "steps": _scalar_fields(Step, 3),
    "calls": _scalar_fields(Call, 0),
    "events": _scalar_fields(Event, 0),
    "charges": _scalar_fields(Charge, 0),
}
# `row` numbers the real steps, and is null for copied history. On disk, it and `conversation` count from the start of
# their part, and `catalog` is a key of the manifest's `catalog_of_offer`. `Snapshot.read` translates all three.
DERIVED: dict[str, dict[str, type[pl.DataType]]] = {
    "conversations": {
        "n_steps": pl.Int64,
        "n_events": pl.Int64,
        "n_charges": pl.Int64,
        "opening": pl.String,
        "continues": pl.String,  # the session of the conversation whose steps it repeats
    },
    "steps": {
        "row": pl.Int64,
        "conversation": pl.Int64,
        "catalog": pl.Int64,
        "n_calls": pl.Int64,
        "previous_tool": pl.String,
        "previous_in_conversation": pl.String,
        "input_missing": pl.Boolean,
        "system_chars": pl.Int64,
        "history_chars": pl.Int64,
        "reply_chars": pl.Int64,
        "said_chars": pl.Int64,
        "system_digest": pl.Int64,  # set where `system` is
        "signature": pl.String,  # see copies.py
    },
    "calls": {"row": pl.Int64, "suspicion": pl.String, "result_chars": pl.Int64},
    "events": {},
    "charges": {"row": pl.Int64},
}


class Catalog(Struct):
    agent: str
    family: str
    origin: str  # "log", "given", "declared" or "inferred"
    tools: list[int]  # positions in the manifest's tools
    partial: bool = False  # a client's deferred or MCP tools are all named, but of its others only those called


class Part(Struct):
    rows: dict[str, int]  # of each table
    steps: int  # real ones
    with_tool: int
    executions: int
    size: int  # of its files, in bytes
    is_small: bool


class Manifest(Struct):
    format: int
    id: str  # fingerprint of the inputs
    name: str
    created: str
    sources: list[str]
    catalog_digest: str
    group_by: str
    parts: int
    steps: int
    with_tool: int
    executions: int
    groups: int
    synthetic: bool
    findings: Findings
    families: dict[str, Family]
    tools: list[Tool]
    catalogs: list[Catalog]
    called_not_listed: list[str]
    offered_not_described: list[str]
    period: tuple[float | None, float | None] = (None, None)  # steps outside it are kept only as context
    layout: list[Part] = []  # like the next, empty in format 1, whose parts hold the snapshot's own numbers
    catalog_of_offer: list[tuple[int, int]] = []
