"""The history that a step inherits from copied steps, as after a fork or a rewind."""

from collections.abc import Sequence

import polars as pl

from jevbench.arrays import starts_of_runs
from jevbench.snapshot.columns import codes, floats, owners
from jevbench.snapshot.real_steps import RealSteps
from jevbench.snapshot.table import CopiedResults, Copies, Loads, empty
from jevbench.snapshot.usage import loads_of

_MEASURES = ("at", "input_tokens", "said_chars", "injected_chars", "reply_chars")


def inherited(real: RealSteps, tools: Sequence[str]) -> dict[str, Copies | CopiedResults | Loads]:
    """These fields of a table. A copy counts for the next real step, unless a compaction parts them."""
    if not real.has_copies:
        return {"copies": empty(Copies), "copied_results": empty(CopiedResults), "copied_loads": empty(Loads)}
    steps = real.snapshot.read("steps", ["copied", "compacted", "model", "n_calls", "appended", *_MEASURES])
    is_real, is_first = ~pl.col("copied"), pl.Series(starts_of_runs(real.conversation_with_copies))
    steps = steps.with_columns(
        heir=is_real.cum_sum().cast(pl.Int64) - is_real,
        era=(pl.col("compacted") | is_first).cum_sum(),
        is_first=is_first,
    )

    def of_heir(column: str) -> pl.Expr:
        return pl.when(is_real).then(column).backward_fill()

    steps = steps.with_columns(
        is_held=(pl.col("copied") & (pl.col("era") == of_heir("era"))).fill_null(False),
        other_model=(pl.col("model") != of_heir("model")).fill_null(False),
    )
    of_calls = steps.select("heir", "is_held")[owners(steps["n_calls"])]
    calls = real.calls_with_copies.with_columns(row=of_calls["heir"]).filter(of_calls["is_held"])
    held, results = steps.filter("is_held"), calls.filter(pl.col("tool").is_in(tools))
    copies = Copies(
        step=held["heir"].to_numpy(),
        is_first=held["is_first"].to_numpy(),
        compacted=held["compacted"].to_numpy(),
        other_model=held["other_model"].to_numpy(),
        **{name: floats(held[name]) for name in _MEASURES},
    )
    return {
        "copies": copies,
        "copied_results": CopiedResults(
            results["row"].to_numpy(), codes(results["tool"], tools), floats(results["result_chars"])
        ),
        "copied_loads": loads_of(held.select("appended", row="heir"), calls, tools),
    }
