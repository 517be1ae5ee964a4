"""The parts of a table that the cost model reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from jevbench.arrays import Floats, Ints
from jevbench.snapshot.columns import codes, floats, ranks
from jevbench.snapshot.table import MISS_REASONS, Charges, Loads, Tariff, Usage

_TOKENS = ("input_tokens", "cache_read", "cache_write", "cache_write_1h", "output_tokens")
_CHARS = ("system_chars", "history_chars", "reply_chars", "said_chars", "injected_chars")
_MEASURES = (*_TOKENS, *_CHARS, "at", "cost", "cache_seconds")
_FLAGS = ("compacted", "unbilled", "output_estimated")
STEP_COLUMNS = (*_MEASURES, *_FLAGS, "model", "provider", "tier", "system_digest", "miss_reason", "appended")
CHARGE_COLUMNS = ("row", "model", *_TOKENS)
_DAY_SECONDS = 86_400


def tariffs_of(steps: pl.DataFrame, charges: pl.DataFrame) -> tuple[list[Tariff], Ints, Ints]:
    """The distinct tariffs, each step's, and each charge's. A charge on another model has no tier."""
    day = (pl.col("at") // _DAY_SECONDS).cast(pl.Int32, strict=False).cast(pl.Date)
    of_steps = steps.select(pl.col("model").fill_null(""), "provider", "tier", day=day)
    own_model = charges["model"].fill_null(of_steps["model"].gather(charges["row"]))
    of_charges = of_steps[charges["row"]].with_columns(
        model=own_model, tier=pl.when(pl.col("model") == own_model).then("tier")
    )
    both = pl.concat([of_steps, of_charges])
    distinct = both.unique(maintain_order=True).with_row_index("number")
    number = both.join(distinct, both.columns, "left", nulls_equal=True, maintain_order="left")["number"]
    numbers = number.cast(pl.Int64).to_numpy()
    tariffs = [Tariff(*row) for row in distinct.drop("number").iter_rows()]
    return tariffs, numbers[: len(steps)], numbers[len(steps) :]


def usage_of(steps: pl.DataFrame, conversations: pl.DataFrame, calls: pl.DataFrame, model: Ints, tariff: Ints) -> Usage:
    sessions = ranks(conversations["session"])
    session = sessions[steps["conversation"].to_numpy()]

    def session_total(column: str) -> Floats:
        values = floats(conversations[column])
        known = np.bincount(sessions, ~np.isnan(values)) > 0
        totals: Floats = np.where(known, np.bincount(sessions, np.nan_to_num(values)), np.nan)[session]
        return totals

    def calls_per_step(condition: pl.Expr) -> Ints:
        return np.bincount(calls.filter(condition)["row"].to_numpy(), minlength=len(steps))

    as_stored: dict[str, Any] = {name: floats(steps[name]) for name in _MEASURES}
    as_stored |= {name: steps[name].to_numpy() for name in _FLAGS}
    is_search = pl.col("found").is_not_null()
    searches = calls_per_step(is_search)
    return Usage(
        model=model,
        tariff=tariff,
        **as_stored,
        system=steps["system_digest"].fill_null(0).to_numpy(),
        miss_reason=codes(steps["miss_reason"], list(MISS_REASONS)),
        searches=searches.astype(float),
        only_searches=(searches > 0) & (calls_per_step(~is_search | pl.col("hosted")) == 0),
        session=session,
        session_steps=np.bincount(session)[session].astype(float),
        session_input=session_total("total_input_tokens"),
        session_output=session_total("total_output_tokens"),
        session_cost=session_total("total_cost"),
        session_router_cost=session_total("router_cost"),
    )


def loads_of(steps: pl.DataFrame, calls: pl.DataFrame, tools: Sequence[str]) -> Loads:
    found = calls.select("row", names="found", by_search=True)
    appended = steps.select("row", names="appended", by_search=False)
    loads = pl.concat([found, appended]).drop_nulls("names").with_columns(pl.col("names").str.split("\n"))
    loads = loads.explode("names").filter(pl.col("names").is_in(tools)).sort("row", maintain_order=True)
    return Loads(loads["row"].to_numpy(), codes(loads["names"], tools), loads["by_search"].to_numpy())


def charges_of(charges: pl.DataFrame, tariff: Ints) -> Charges:
    return Charges(charges["row"].to_numpy(), tariff, **{name: floats(charges[name]) for name in _TOKENS})
