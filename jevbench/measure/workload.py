"""Each step's tokens and prices: recorded where the log has them, estimated where it does not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from jevbench.arrays import Bools, Floats, Ints, starts_of_runs
from jevbench.model import BYTES_PER_TOKEN
from jevbench.prices import Cache, Price
from jevbench.snapshot.table import Table

# Tokens taken for a tool whose definition is not known.
UNKNOWN_DEFINITION = {"low": 60.0, "middle": 300.0, "high": 1000.0}
HOUR = 3600

Caches = Sequence[Cache | None]  # one for each of the table's models


@dataclass(frozen=True)
class CacheArrays:
    on: Bools
    read: Floats
    write: Floats
    minimum: Floats
    lifetime: Floats


def for_an_hour(cache: Cache) -> Cache:
    return replace(cache, write=cache.write_1h, lifetime=HOUR) if cache.write_1h else cache


class Workload:
    def __init__(self, table: Table, price_of: Callable[[str], Price | None], repriced: bool = False) -> None:
        """With `repriced`, the prices are another model's, so the recorded cache hits and costs no longer apply."""
        self.table, self.repriced = table, repriced
        usage = table.usage
        self.recorded: Bools = usage.input_tokens > 0
        self._used_cache = self._by_model(np.nan_to_num(usage.cache_read) + np.nan_to_num(usage.cache_write)) > 0
        self.prices = [
            # Cached tokens at no known price would be a guess.
            price if price and (price.cache or not cached or repriced) else None
            for price, cached in zip(map(price_of, table.models), self._used_cache, strict=True)
        ]
        self.priced: Bools = np.array([price is not None for price in self.prices])[usage.model]
        self.input_price = self._per_step([price.input / 1e6 if price else 0 for price in self.prices])
        self.output_price = self._per_step([price.output / 1e6 if price else 0 for price in self.prices])

        self._rest = (usage.system_chars + usage.history_chars) / BYTES_PER_TOKEN
        self.definitions = {size: self._definitions(size) for size in UNKNOWN_DEFINITION}
        self.prompt: Floats = np.where(self.recorded, usage.input_tokens, self._rest + self.catalog_tokens("middle"))
        self.step_output: Floats = np.where(
            np.isnan(usage.output_tokens), usage.reply_chars / BYTES_PER_TOKEN, usage.output_tokens
        )
        # Claude Code's stream gives each step a partial count, and the true one only as the run's total.
        total = usage.session_output * np.bincount(usage.session)[usage.session] / usage.session_steps
        missing = np.nan_to_num(total - np.bincount(usage.session, self.step_output)[usage.session]).clip(0)
        self.output: Floats = self.step_output + missing / np.bincount(usage.session)[usage.session]

    def _by_model(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.table.usage.model, values, len(self.table.models)).astype(float)

    def _per_step(self, by_model: Sequence[float]) -> Floats:
        return np.array(by_model, float)[self.table.usage.model]

    def _definitions(self, size: str) -> Floats:
        """Catalogs × tools. A catalog can be no larger than what its smallest recorded prompt has room for."""
        catalogs, recorded = self.table.catalogs, self.recorded
        room = np.full(len(catalogs.offered), np.inf)
        prompts = self.table.usage.input_tokens[recorded]
        np.minimum.at(room, self.table.steps.catalog[recorded], prompts)
        unknown = np.isnan(catalogs.tokens)
        known = np.nan_to_num(catalogs.tokens)
        known *= np.minimum(1, room / np.maximum(known.sum(1), 1))[:, None]
        system = np.zeros(len(room))
        np.maximum.at(system, self.table.steps.catalog, self.table.usage.system_chars / BYTES_PER_TOKEN)
        fits = (room - known.sum(1) - system).clip(0) / np.maximum(unknown.sum(1), 1)
        each = np.minimum(UNKNOWN_DEFINITION[size], fits)
        if size == "high":  # an inferred catalog misses the tools that were never called
            each = np.where(catalogs.inferred & np.isfinite(fits), fits, each)
        filled: Floats = known + unknown * each[:, None]
        return filled

    def catalog_tokens(self, size: str) -> Floats:
        tokens: Floats = self.definitions[size].sum(1)[self.table.steps.catalog]
        return tokens

    @cached_property
    def sizes_known(self) -> bool:
        return not np.isnan(self.table.catalogs.tokens[np.unique(self.table.steps.catalog)]).any()

    @cached_property
    def unpriced_models(self) -> list[str]:
        used = self._by_model(np.ones(len(self.table))) > 0
        return [
            name for name, price, steps in zip(self.table.models, self.prices, used, strict=True) if steps and not price
        ]

    @property
    def is_priced(self) -> bool:
        return bool(self.priced.any() and self.prompt[~self.priced].sum() <= 0.05 * self.prompt.sum())

    @cached_property
    def cache_recorded(self) -> Bools:
        recorded: Bools = self.recorded & ~np.isnan(self.table.usage.cache_read) & (not self.repriced)
        return recorded

    @cached_property
    def today(self) -> Caches:
        """Each model's cache as the log shows it. Where the log is silent, an automatic cache is taken to be on."""
        usage = self.table.usage
        silent = self._by_model(self.cache_recorded) == 0
        hourly = self._by_model(np.nan_to_num(usage.cache_write_1h)) * 2 > self._by_model(
            np.nan_to_num(usage.cache_write)
        )
        caches: list[Cache | None] = []
        for model, price in enumerate(self.prices):
            cache = price.cache if price else None
            is_on = cache and (self._used_cache[model] or (silent[model] and cache.automatic))
            caches.append((for_an_hour(cache) if hourly[model] else cache) if cache and is_on else None)
        return caches

    def cache_arrays(self, caches: Caches) -> CacheArrays:
        def column(name: str) -> Floats:
            return self._per_step([getattr(cache, name) if cache else 1 for cache in caches])

        on = self._per_step([cache is not None for cache in caches]) > 0
        return CacheArrays(on, column("read"), column("write"), column("minimum"), column("lifetime"))

    @cached_property
    def chain(self) -> Ints:
        """Runs of steps in which each prompt extends the one before."""
        usage = self.table.usage
        return np.cumsum(self.table.opens_execution | usage.compacted | starts_of_runs(usage.model))

    @cached_property
    def tenant(self) -> Ints:
        """Steps that can share a prefix: one agent on one model."""
        return self.table.steps.agent * len(self.table.models) + self.table.usage.model

    @cached_property
    def shared_prefix(self) -> Floats:
        """Tokens that an execution finds already cached by others, sized on the tuning half's first steps."""
        usage, tenant = self.table.usage, self.tenant
        prefix = self.catalog_tokens("middle") + usage.system_chars / BYTES_PER_TOKEN
        first = starts_of_runs(self.chain) & self.table.half("tuning") & ~np.isnan(usage.cache_read)
        first &= self._used_cache[usage.model]
        for number in np.unique(tenant[first]):
            reads = usage.cache_read[first & (tenant == number)]
            warm = reads[reads > 0]
            # A few cold starts are the cache expiring; mostly cold ones mean that executions share nothing.
            prefix[tenant == number] = np.median(warm) if len(warm) * 3 >= len(reads) else 0
        return prefix

    @cached_property
    def seconds_per_call(self) -> float | None:
        gaps = np.diff(self.table.usage.at)[~self.table.opens_execution[1:]]
        gaps = gaps[gaps > 0]
        return float(np.median(gaps)) if len(gaps) else None
