"""Reads the snapshots of earlier releases as today's. Nothing on disk is rewritten."""

import msgspec
import polars as pl

from jevbench.jsontext import compact
from jevbench.model import Call, Conversation, Step, Tool
from jevbench.snapshot.format import DERIVED, STORED
from jevbench.sources.tools import openai_definition

_STRUCTS: dict[str, type[msgspec.Struct]] = {"conversations": Conversation, "steps": Step, "calls": Call}
_DERIVED_IN_2 = {
    "conversations": {"n_charges": pl.lit(0)},
    "steps": {
        "said_chars": pl.sum_horizontal(pl.col("user", "preamble").str.len_chars()),
        "system_digest": pl.when(pl.col("system").is_not_null()).then(pl.col("system").hash() // 2**32),
    },
    "calls": {"result_chars": pl.coalesce("result", "rebuilt").str.len_chars().fill_null(0)},
}


def table_from_format_1(table: str, files: pl.LazyFrame) -> pl.LazyFrame:
    """Format 1 has no charges, and lacks some columns: each gets its default, or is derived from the text."""
    schema = STORED[table] | DERIVED[table]
    if table == "charges":
        return pl.LazyFrame(schema=schema)
    fields = msgspec.structs.fields(_STRUCTS[table]) if table in _STRUCTS else ()
    values = {field.name: pl.lit(field.default) for field in fields if field.default is not msgspec.NODEFAULT}
    values |= _DERIVED_IN_2.get(table, {})
    missing = schema.keys() - {*files.collect_schema(), "signature"}  # which `Snapshot.stretches` works out
    if table == "conversations":  # it gave a number in the whole snapshot, so this holds only for all parts together
        files = files.with_columns(continues=pl.col("session").gather(pl.col("continues")))
    return files.with_columns(values[name].cast(schema[name]).alias(name) for name in missing)


def tool_from_format_1(tool: Tool) -> Tool:
    """Format 1 marked a deferred tool by a size of zero."""
    if tool.size != 0 or tool.parameters is None:
        return tool
    return msgspec.structs.replace(tool, size=len(compact(openai_definition(tool)).encode()), deferred=True)
