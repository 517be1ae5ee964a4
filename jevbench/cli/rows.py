"""The rows that `sql` reads and prints."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice

import duckdb
import msgspec
import polars as pl

from jevbench.cli.console import notice, show, write_out
from jevbench.cli.options import Output
from jevbench.cli.workbench import Workbench
from jevbench.jsontext import compact
from jevbench.report.document import Document, Grid, Text
from jevbench.report.text import inert_cell

_MOST_SHOWN = 1000
_ANSWER_COLUMNS = {
    "row": pl.Int64,
    **dict.fromkeys(
        ("step_id", "router", "model", "variant", "status", "choice", "probabilities", "detail"), pl.String
    ),
    **dict.fromkeys(("confidence", "latency_ms", "cost", "input_tokens"), pl.Float64),
}
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def answer_rows(bench: Workbench) -> pl.DataFrame:
    ids = bench.view.steps["id"].to_list()
    rows = [
        (
            *(row, ids[row], "jev", series.model, series.variant, answer.status, answer.escolha),
            *(compact(answer.probabilidades or {}), answer.detalhe),
            *(answer.confianca, answer.latenciaMs, answer.custoUsd, answer.tokensDeEntrada),
        )
        for series in bench.recorded.series()
        for row, answer in bench.recorded.records(series).items()
    ]
    return pl.DataFrame(rows, _ANSWER_COLUMNS, orient="row")


def print_rows(result: duckdb.DuckDBPyConnection, shape: str) -> None:
    columns = [column[0] for column in result.description or ()]
    chunks: Iterator[list[tuple[object, ...]]] = iter(lambda: result.fetchmany(4096), [])
    if shape == "json":
        opening = "[\n"
        for chunk in chunks:
            write_out(opening + ",\n".join(_encode(dict(zip(columns, row, strict=True))).decode() for row in chunk))
            opening = ",\n"
        write_out("[]\n" if opening == "[\n" else "\n]\n")
    elif shape == "csv":
        header: list[tuple[object, ...]] = [tuple(columns)]
        for chunk in chain([header], chunks):
            text = io.StringIO()
            csv.writer(text).writerows(
                [inert_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in chunk
            )
            write_out(text.getvalue())
    else:
        rows = list(islice(chain.from_iterable(chunks), _MOST_SHOWN + 1))
        cells = [["" if cell is None else str(cell) for cell in row] for row in rows[:_MOST_SHOWN]]
        show(Document("", [Grid("", columns, cells, len(columns)) if rows else Text("No rows.")]), Output())
        if len(rows) > _MOST_SHOWN:
            notice(f"Only the first {_MOST_SHOWN:,} rows are shown; --csv and --json give them all.")
