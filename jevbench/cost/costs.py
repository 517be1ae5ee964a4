"""What the recorded calls cost, by kind of token. It needs no router."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jevbench.arrays import Bools, Floats, filled_in, or_zero, slim
from jevbench.cost.assumptions import EXPECTED
from jevbench.cost.forecast import Forecast, forecast
from jevbench.cost.setup import Setup
from jevbench.cost.tariffs import Rates
from jevbench.cost.today import long_share_of_writes, today
from jevbench.cost.workload import Workload
from jevbench.snapshot.table import Tariff


@dataclass(frozen=True)
class Tokens:
    """Of some calls, by kind. In a prompt they stand in this order."""

    cache_read: Floats
    cache_write_1h: Floats
    cache_write_5m: Floats
    input: Floats
    output: Floats

    @classmethod
    def of(cls, prompt: Floats, read: Floats, written: Floats, long_written: Floats, output: Floats) -> "Tokens":
        long_written = np.minimum(written, long_written)
        return cls(*map(slim, (read, long_written, written - long_written, (prompt - read - written).clip(0), output)))

    def usd(self, rates: Rates) -> dict[str, Floats]:
        each = rates.read, rates.long_write, rates.write, rates.input, rates.output
        return {kind: slim(tokens * rate) for (kind, tokens), rate in zip(vars(self).items(), each, strict=True)}


@dataclass(frozen=True)
class Line:
    tokens: float
    usd: float


@dataclass(frozen=True)
class Reconciliation:
    """Over the steps for which the log states a cost of its own."""

    logged: float
    by_steps: float
    output_in_totals_only: float
    input_tokens_in_totals_only: float  # of calls that left no step; their price is not known
    hourly_premium: float  # of 1-hour writes over 5-minute ones


class Replay:
    """The log's own set-up and its forecast. Where the log counts every token, the sum of the bill needs neither."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload

    @cached_property
    def today(self) -> Setup:
        return today(self._workload, EXPECTED).slimmed()

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self.today)


class Costs:
    """Each step's tokens and dollars: as recorded, with the forecast filling in what the log does not count.

    Steps that are not `counted` cost nothing, but remain what the others follow and read from the cache.
    """

    def __init__(self, workload: Workload, counted: Bools | None = None, replay: Replay | None = None) -> None:
        self.workload, self._replay = workload, replay or Replay(workload)
        self.counted = np.ones(len(workload.table), bool) if counted is None else counted
        usage, charges, known = workload.table.usage, workload.table.charges, workload.cache_recorded
        self.times = self.counted & ~usage.unbilled
        self.prompt = filled_in(usage.input_tokens, workload.recorded, lambda: self.forecast.prompt)
        rates = workload.tariffs.rates(usage.tariff, self.prompt)
        self.rates = Rates(**{name: slim(rate) for name, rate in vars(rates).items()})
        written = filled_in(
            or_zero(usage.cache_write), known, lambda: self.forecast.written * (self.rates.write > self.rates.input)
        )
        self.tokens = Tokens.of(
            prompt=self.prompt * self.times,
            read=filled_in(usage.cache_read, known, lambda: self.forecast.read) * self.times,
            written=written * self.times,
            long_written=written * filled_in(long_share_of_writes(workload), known, lambda: self.today.long_share),
            output=workload.step_output * self.times,
        )
        self.usd = self.tokens.usd(self.rates)
        self.unlisted_output = slim((workload.output - workload.step_output) * self.times)
        is_charged = self.counted[charges.step]
        self.charged = Tokens.of(
            prompt=charges.input_tokens * is_charged,
            read=charges.cache_read * is_charged,
            written=charges.cache_write * is_charged,
            long_written=charges.cache_write_1h,
            output=charges.output_tokens * is_charged,
        )
        self.charged_usd = self.charged.usd(workload.tariffs.rates(charges.tariff, charges.input_tokens))

    @property
    def today(self) -> Setup:
        return self._replay.today

    @property
    def forecast(self) -> Forecast:
        return self._replay.forecast

    def only(self, steps: Bools) -> "Costs":
        """The part of the bill that these steps make up."""
        return Costs(self.workload, steps, self._replay)

    @cached_property
    def unpriced_steps(self) -> Bools:
        return self.times & ~self.workload.priced

    @cached_property
    def unpriced_charges(self) -> Bools:
        charges = self.workload.table.charges
        return self.counted[charges.step] & ~self.workload.tariffs.priced[charges.tariff]

    @cached_property
    def unpriced_calls(self) -> Floats:
        """For each step, with its side work."""
        side_calls = np.bincount(self.workload.table.charges.step, self.unpriced_charges, len(self.counted))
        calls: Floats = self.unpriced_steps + side_calls.astype(float)
        return calls

    @cached_property
    def known_by_step(self) -> Floats:
        """NaN where some of a step's cost has no price."""
        return np.where(self.unpriced_calls > 0, np.nan, self.by_step)

    def unpriced_tariffs(self) -> list[Tariff]:
        """Without their days."""
        table = self.workload.table
        used = np.union1d(table.usage.tariff[self.unpriced_steps], table.charges.tariff[self.unpriced_charges])
        return sorted({table.tariffs[at]._replace(day=None) for at in used}, key=str)

    @cached_property
    def side_work(self) -> Floats:
        """US dollars of billed work that is no step, such as compactions. No lever changes it."""
        table = self.workload.table
        usd = np.bincount(table.charges.step, np.sum(list(self.charged_usd.values()), 0), len(table))
        return slim(usd.astype(float))

    @cached_property
    def by_step(self) -> Floats:
        usd: Floats = sum(self.usd.values()) + self.unlisted_output * self.rates.output + self.side_work
        return usd

    def of_first(self, tokens: Floats) -> Floats:
        """US dollars for the first so many tokens of each prompt."""
        left, usd, taken = tokens.astype(float), np.zeros(len(tokens)), np.empty(len(tokens))
        rates = self.rates.read, self.rates.long_write, self.rates.write, self.rates.input
        for kind, rate in zip(vars(self.tokens).values(), rates, strict=False):
            left -= np.minimum(left, kind, out=taken)
            usd += np.multiply(taken, rate, out=taken)
        return usd

    def lines(self) -> dict[str, Line]:
        """A line's tokens and dollars are of the same calls: those with a price, if any has one."""
        workload = self.workload
        priced = workload.tariffs.priced | (not workload.priced[self.counted].any())
        steps, charges = priced[workload.table.usage.tariff], priced[workload.table.charges.tariff]
        lines = {
            kind: Line(
                float(tokens.sum(where=steps) + getattr(self.charged, kind)[charges].sum()),
                float(self.usd[kind].sum() + self.charged_usd[kind].sum()),
            )
            for kind, tokens in vars(self.tokens).items()
        }
        unlisted = Line(
            float(self.unlisted_output.sum(where=steps)), float((self.unlisted_output * self.rates.output).sum())
        )
        return lines | {"output_in_totals_only": unlisted}

    def unpriced_tokens(self) -> float:
        """Those that the lines leave out."""
        workload, charges = self.workload, self.workload.table.charges
        if not workload.priced[self.counted].any() or workload.tariffs.priced.all():
            return 0.0
        of_steps = self.prompt + workload.output
        of_charges = charges.input_tokens + charges.output_tokens
        return float(of_steps[self.unpriced_steps].sum() + of_charges[self.unpriced_charges].sum())

    def reconciliation(self) -> Reconciliation | None:
        workload, usage, charges = self.workload, self.workload.table.usage, self.workload.table.charges
        if workload.repriced or (np.isnan(usage.session_cost) & np.isnan(usage.cost)).all():
            return None
        logged = np.where(np.isnan(usage.session_cost), usage.cost, usage.session_cost / usage.session_steps)
        is_cut = (np.bincount(usage.session, ~self.counted) > 0)[usage.session] & ~np.isnan(usage.session_cost)
        stated = ~np.isnan(logged) & workload.priced & self.counted & ~is_cut
        if not stated.any():
            return None
        unlisted = float((self.unlisted_output * self.rates.output)[stated].sum())
        prompts = self.prompt + np.bincount(charges.step, charges.input_tokens, len(stated))
        return Reconciliation(
            logged=float(logged[stated].sum()),
            by_steps=float(self.by_step[stated].sum()) - unlisted,
            output_in_totals_only=unlisted,
            input_tokens_in_totals_only=max(
                0.0, float(np.nansum((usage.session_input / usage.session_steps - prompts)[stated]))
            ),
            hourly_premium=float(
                (self.tokens.cache_write_1h * (self.rates.long_write - self.rates.write))[stated].sum()
            ),
        )
