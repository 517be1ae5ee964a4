"""The parts of a table that the cost model reads."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from jevbench.arrays import Floats, Ints, slim, starts_of_runs, take
from jevbench.snapshot.columns import codes, codes_of_runs, floats, ranks
from jevbench.snapshot.real_steps import RealSteps
from jevbench.snapshot.table import MISS_REASONS, Charges, Loads, Tariff, Usage

_TOKENS = ("input_tokens", "cache_read", "cache_write", "cache_write_1h", "output_tokens")
_CHARS = ("system_chars", "history_chars", "reply_chars", "said_chars", "injected_chars")
_BILLED = (*_TOKENS, "cost", "cache_seconds")
_BILLING_FLAGS = ("unbilled", "output_estimated")
_DAY_SECONDS = 86_400


def usage_fields(real: RealSteps) -> dict[str, Any]:
    """A table's `usage`, `charges`, `models` and `tariffs`."""
    steps = real.read(["model", "provider", "tier", "at"])
    charges = real.snapshot.read("charges", ["row", "model", *_TOKENS])
    tariffs, of_step, of_charge = _tariffs(steps, charges)
    models = sorted({tariffs[number].model for number in np.flatnonzero(np.bincount(of_step))})
    model_of_tariff = codes(pl.Series([tariff.model for tariff in tariffs]), models)
    priced_by = {"model": model_of_tariff[of_step], "tariff": of_step, "at": floats(steps["at"])}
    return {
        "usage": Usage.in_stages(lambda: priced_by, partial(_billed, real), partial(_of_prompts, real)),
        "charges": Charges(charges["row"].to_numpy(), of_charge, **{name: floats(charges[name]) for name in _TOKENS}),
        "models": models,
        "tariffs": tariffs,
    }


def _tariffs(steps: pl.DataFrame, charges: pl.DataFrame) -> tuple[list[Tariff], Ints, Ints]:
    """The distinct tariffs, each step's, and each charge's. A charge on another model has no tier."""
    day = (pl.col("at") // _DAY_SECONDS).cast(pl.Int32, strict=False).cast(pl.Date)
    of_steps = steps.select("model", "provider", "tier", day=day)
    # A tariff holds for many steps in a row, so only the first of them is looked up.
    changes = of_steps.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())) | (pl.int_range(pl.len()) == 0))
    starts = changes.to_series().arg_true().to_numpy()
    named = pl.col("model").fill_null("")
    of_charges = of_steps[charges["row"]].with_columns(named)
    own_model = charges["model"].fill_null(of_charges["model"])
    of_charges = of_charges.with_columns(model=own_model, tier=pl.when(pl.col("model") == own_model).then("tier"))
    both = pl.concat([of_steps[starts].with_columns(named), of_charges])
    distinct = both.unique(maintain_order=True).with_row_index("number")
    number = both.join(distinct, both.columns, "left", nulls_equal=True, maintain_order="left")["number"]
    numbers = number.cast(pl.Int64).to_numpy()
    tariffs = [Tariff(*row) for row in distinct.drop("number").iter_rows()]
    return tariffs, numbers[: len(starts)].repeat(np.diff(starts, append=len(steps))), numbers[len(starts) :]


def _billed(real: RealSteps) -> dict[str, Any]:
    steps, sessions = real.read([*_BILLED, *_BILLING_FLAGS]), ranks(real.conversations["session"])
    session = sessions[real.conversation]

    def session_total(column: str) -> Floats:
        values = floats(real.conversations[column])
        known = np.bincount(sessions, ~np.isnan(values)) > 0
        totals = np.where(known, np.bincount(sessions, np.nan_to_num(values)), np.nan)
        return take(slim(totals), session)

    return {
        **{name: floats(steps.drop_in_place(name)) for name in _BILLED},
        **{name: steps[name].to_numpy() for name in _BILLING_FLAGS},
        "session": session,
        "session_steps": np.bincount(session).astype(float)[session],
        "session_input": session_total("total_input_tokens"),
        "session_output": session_total("total_output_tokens"),
        "session_cost": session_total("total_cost"),
        "session_router_cost": session_total("router_cost"),
    }


def _of_prompts(real: RealSteps) -> dict[str, Any]:
    steps = real.snapshot.read("steps", [*_CHARS, "compacted", "thinking_budget", "system_digest", "miss_reason"])
    opens_conversation = pl.Series(starts_of_runs(real.conversation_with_copies))
    digest = pl.coalesce("system_digest", pl.when(opens_conversation).then(0)).forward_fill()
    steps = real.without_copies(steps.with_columns(digest))

    def calls_per_step(condition: pl.Expr) -> Ints:
        rows = real.every_call.select(pl.col("row").filter(condition))["row"]
        return np.bincount(rows.to_numpy(), minlength=len(steps))

    is_search = pl.col("found").is_not_null()
    searches = calls_per_step(is_search)
    return {
        **{name: floats(steps.drop_in_place(name)) for name in _CHARS},
        "compacted": steps["compacted"].to_numpy(),
        "thinking_budget": steps["thinking_budget"].to_numpy(),
        "system": steps["system_digest"].to_numpy(),
        "miss_reason": codes_of_runs(steps["miss_reason"], list(MISS_REASONS)),
        "searches": searches.astype(float),
        "only_searches": (searches > 0) & (calls_per_step(~is_search | pl.col("hosted")) == 0),
    }


def loads_of(steps: pl.DataFrame, calls: pl.DataFrame, tools: Sequence[str]) -> Loads:
    found = calls.select("row", "found").drop_nulls("found").select("row", names="found", by_search=True)
    appended = steps.drop_nulls("appended").select("row", names="appended", by_search=False)
    loads = pl.concat([found, appended]).with_columns(pl.col("names").str.split("\n"))
    loads = loads.explode("names").filter(pl.col("names").is_in(tools)).sort("row", maintain_order=True)
    return Loads(loads["row"].to_numpy(), codes(loads["names"], tools), loads["by_search"].to_numpy())
