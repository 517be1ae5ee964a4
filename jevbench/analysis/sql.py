"""The work of `jevbench sql`: one query over a snapshot and its recorded answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from jevbench.analysis.recorded import RecordedAnswers
from jevbench.analysis.selection import SelectedSteps
from jevbench.errors import UsageError
from jevbench.jsontext import compact
from jevbench.snapshot.query import connect

_CHUNK_ROWS = 4096
_ANSWER_COLUMNS = {
    "row": pl.Int64,
    "step_id": pl.String,
    "router": pl.String,
    "model": pl.String,
    "variant": pl.String,
    "status": pl.String,
    "choice": pl.String,
    "probabilities": pl.String,
    "detail": pl.String,
    "confidence": pl.Float64,
    "latency_ms": pl.Float64,
    "cost": pl.Float64,
    "input_tokens": pl.Float64,
}


@dataclass(frozen=True)
class QueryResult:
    columns: list[str]
    chunks: Iterator[list[tuple[object, ...]]]  # the rows, fetched as they are read


@contextmanager
def run_query(steps: SelectedSteps, query: str) -> Iterator[QueryResult]:
    """Over the steps of the period. The result can be read until the block ends."""
    steps.announce()
    answers = _answers(steps) if "answers" in query.lower() else None
    with connect(steps.view, steps.computed_columns(with_cost=True), steps.in_period, answers) as database:
        if not database.extract_statements(query):
            raise UsageError('The query is empty. Try: jevbench sql "SELECT count(*) FROM steps".')
        result = database.execute(query)
        columns = [column[0] for column in result.description or ()]
        yield QueryResult(columns, iter(lambda: result.fetchmany(_CHUNK_ROWS), []))


def _answers(steps: SelectedSteps) -> pl.DataFrame:
    recorded, ids = RecordedAnswers.about(steps), steps.view.steps["id"].to_list()
    rows = []
    for series in recorded.series():
        for row, answer in recorded.records(series).items():
            asked = row, ids[row], "jev", series.model, series.variant
            answered = answer.status, answer.choice, compact(answer.probabilities or {}), answer.detail
            measured = answer.confidence, answer.latency_ms, answer.cost_usd, answer.input_tokens
            rows.append(asked + answered + measured)
    answers = pl.DataFrame(rows, _ANSWER_COLUMNS, orient="row")
    return answers.filter(steps.in_period[answers["row"].to_numpy()])
