"""Recognises runs that are copies of each other: the same opening request and the same calls, whatever their ids.

A run is a conversation or, where the agent family has its own groups, a conversation's share of one.
"""

import hashlib

import msgspec
import numpy as np
import polars as pl

from jevbench.arrays import starts_of_runs

_REQUEST_COLUMNS = ("user", "request", "kickoff")
STEP_COLUMNS = ("conversation", "group", "n_calls", "text", *_REQUEST_COLUMNS)
CALL_COLUMNS = ("tool", "arguments")
STRETCH_COLUMNS = ("copied", "group", "conversation", "catalog", "signature")

_decode = msgspec.json.Decoder().decode
_with_sorted_keys = msgspec.json.Encoder(order="sorted").encode


def run_of_steps(steps: pl.DataFrame) -> pl.Series:
    """Numbers the runs from 0."""
    starts = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in ("conversation", "group"))
    return steps.select(run=starts.cum_sum() - 1)["run"]


def stretches_of(steps: pl.DataFrame) -> pl.DataFrame:
    """One row for each *stretch*: so many consecutive `steps` of one run and catalog, all copied or all real."""
    keys = run_of_steps(steps), steps["catalog"], steps["copied"]
    starts = np.flatnonzero(np.logical_or.reduce([starts_of_runs(key.to_numpy()) for key in keys]))
    return steps.select(STRETCH_COLUMNS)[starts].with_columns(steps=np.diff(starts, append=len(steps)))


def signatures(steps: pl.DataFrame, calls: pl.DataFrame) -> pl.Series:
    """For each step, a digest of what its run was asked and did, which is the same in any snapshot.

    It is null for a run that holds nothing to compare. Copied history counts, as a copy under new ids holds it as its
    own.
    """
    steps = steps.select(STEP_COLUMNS).with_columns(run_of_steps(steps))
    runs = steps.group_by("run", maintain_order=True).agg(
        request=pl.coalesce(_REQUEST_COLUMNS).drop_nulls().first().fill_null(""),
        n_calls=pl.col("n_calls").sum(),
        replies=pl.col("text").filter(pl.col("n_calls").sum() == 0).str.join(""),
    )
    made = calls.select(pl.concat_str("tool", _canonical(calls["arguments"]), separator=" ").cast(pl.Binary))[
        "tool"
    ].to_list()
    digests = []
    for (_, asked, n_calls, replies), end in zip(runs.iter_rows(), np.cumsum(runs["n_calls"].to_numpy()), strict=True):
        # A run without calls is known by its replies, or every chat that opens with a greeting would be a copy.
        did = b"\n".join(made[end - n_calls : end]) or replies.encode()
        digests.append(hashlib.sha1(b"%s\0%s" % (asked.encode(), did)).hexdigest()[:16] if asked or did else None)
    return pl.Series("signature", digests, pl.String).gather(steps["run"])


def _canonical(arguments: pl.Series) -> pl.Series:
    """The tool that made a copy may have sorted its keys. Arguments with one key at most are as they should be."""
    several = (arguments.str.count_matches('":', literal=True) > 1).arg_true()
    return arguments.clone().scatter(
        several, pl.Series([_sorted(text) for text in arguments.gather(several).to_list()], dtype=pl.String)
    )


def _sorted(arguments: str) -> str:
    try:
        return _with_sorted_keys(_decode(arguments)).decode()
    except (ValueError, RecursionError):
        return arguments
