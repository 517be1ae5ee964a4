"""Turns tokens into dollars, each call at the price of its own model, provider, tier and day."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, slim, take
from jevbench.cost.cache import CacheRules
from jevbench.prices import Cache, Price

_NO_CACHE = Cache(read=1.0, automatic=False)


@dataclass(frozen=True)
class Rates:
    """US dollars a token, for each call."""

    input: Floats
    output: Floats
    read: Floats
    write: Floats
    long_write: Floats

    def of_write(self, long_share: Floats) -> Floats:
        return self.write + long_share * (self.long_write - self.write)


@dataclass(frozen=True)
class Tariffs:
    """One price for each distinct tariff of a log; None where it is unknown. Methods take each call's tariff."""

    prices: Sequence[Price | None]
    caches: Sequence[Cache | None]

    @cached_property
    def priced(self) -> Bools:
        return np.array([price is not None for price in self.prices], bool)

    @cached_property
    def has_cache(self) -> Bools:
        return np.array([cache is not None for cache in self.caches], bool)

    def fact(self, name: str, default: float = 0.0) -> Floats:
        """A field of `Cache`, for each tariff."""
        values = (getattr(cache or _NO_CACHE, name) for cache in self.caches)
        return np.array([default if value is None else value for value in values], float)

    def rules(self, tariff: Ints) -> CacheRules:
        return CacheRules(
            minimum=take(slim(self.fact("minimum")), tariff),
            lifetime=take(slim(self.fact("lifetime")), tariff),
            long_lifetime=take(slim(self.fact("long_lifetime")), tariff),
            lookback=take(slim(self.fact("lookback", np.inf)), tariff),
        )

    def rates(self, tariff: Ints, prompt: Floats) -> Rates:
        """A prompt past a long-context threshold puts the whole call on that tier's rates. No price gives zeros."""
        prices = [price or Price(0, 0) for price in self.prices]
        given = np.array([price.input for price in prices], float)[tariff]
        output = np.array([price.output for price in prices], float)[tariff]
        for level in range(max(len(price.long_context) for price in prices)):
            tiers = [price.long_context[level] if level < len(price.long_context) else None for price in prices]
            long = np.flatnonzero(prompt > np.array([tier.above if tier else np.inf for tier in tiers])[tariff])
            given[long] = np.array([tier.input if tier else 0 for tier in tiers])[tariff[long]]
            output[long] = np.array([tier.output if tier else 0 for tier in tiers])[tariff[long]]
        given /= 1e6
        write = self.fact("write")
        return Rates(
            input=given,
            output=output / 1e6,
            read=given * self.fact("read")[tariff],
            write=given * write[tariff],
            long_write=given * np.maximum(write, self.fact("write_1h"))[tariff],
        )
