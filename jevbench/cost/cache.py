"""One prefix cache for every provider: the longest warm prefix of a prompt is read, and the rest is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, take

_MIXER = np.uint64(0x9E3779B97F4A7C15)
BATCH = 2**15  # requests; their arrays stay in the processor's cache


@dataclass(frozen=True)
class Segment:
    """One part of every prompt. Of two parts with one identity, the shorter is the start of the longer."""

    tokens: Floats
    identity: Ints
    marked: Floats  # the share of it that lies before a cache breakpoint in it; 0 where it has none


@dataclass(frozen=True)
class Prompts:
    """Requests as ordered segments, such as tools, system prompt and history. Each array has one entry a request."""

    segments: Sequence[Segment]
    tenant: Ints  # only requests of one tenant can share a cache
    at: Floats  # seconds; NaN where unknown, and then nothing expires
    blocks: Floats  # content blocks so far, for providers that look back only a few
    long_lived: Bools  # a lifetime belongs to the request that asks for it

    @property
    def tokens(self) -> Floats:
        total: Floats = np.sum([segment.tokens for segment in self.segments], axis=0)
        return total


@dataclass(frozen=True)
class CacheRules:
    """The provider's rules for each request."""

    minimum: Floats  # tokens; a shorter prefix is not cached
    lifetime: Floats
    long_lifetime: Floats
    lookback: Floats  # blocks; infinite where the provider has no such limit


@dataclass(frozen=True)
class Lookups:
    """Tokens from the start of each prompt."""

    warm: list[Floats]  # up to a breakpoint in each segment: what the cache held
    cached: Floats  # up to the last breakpoint: what it holds afterwards

    @property
    def read(self) -> Floats:
        longest: Floats = reduce(np.maximum, self.warm)
        return longest

    @property
    def written(self) -> Floats:
        return self.cached - self.read

    def take(self, requests: slice) -> "Lookups":
        return Lookups([warm[requests] for warm in self.warm], self.cached[requests])


def simulate(prompts: Prompts, rules: CacheRules) -> Lookups:
    """Send the requests in time order, ties as they are listed, through an empty cache.

    A request leaves an entry at each of its breakpoints, for its own lifetime. At each, it finds the latest entry of
    either lifetime whose segments so far have the same identities. The look-back limits the last segment alone.
    """
    by_time = np.argsort(prompts.at, kind="stable")
    key, start = prompts.tenant.astype(np.uint64) * _MIXER, np.zeros(len(by_time))
    cached, warm = np.zeros(len(by_time)), []
    for segment in prompts.segments:
        key += segment.identity.astype(np.uint64)
        key *= _MIXER
        key ^= key >> np.uint64(29)
        entry = start + segment.tokens * segment.marked
        entry *= (segment.marked > 0) & (entry >= rules.minimum)
        lookback = rules.lookback if segment is prompts.segments[-1] else None
        warm.append(_warm(prompts, rules, lookback, key, entry, by_time))
        cached, start = np.maximum(cached, entry), start + segment.tokens
    return Lookups(warm, cached)


def _warm(
    prompts: Prompts, rules: CacheRules, lookback: Floats | None, key: np.ndarray, entry: Floats, by_time: Ints
) -> Floats:
    """The tokens that each request finds under its key, where it then leaves `entry` tokens."""
    found = np.zeros(len(key))
    if not entry.any():
        return found
    order = by_time.take(_stable_order(key.take(by_time)))
    for is_long, lifetime in ((False, rules.lifetime), (True, rules.long_lifetime)):
        writers = (entry > 0) & (prompts.long_lived == is_long)
        if not writers.any():
            continue
        sources = _latest_before(order, writers)
        for start in range(0, len(key), BATCH):
            own = slice(start, start + BATCH)
            source = sources[own]
            is_warm = (source >= 0) & (key.take(source) == key[own])
            is_warm &= ~(prompts.at[own] - take(prompts.at, source) > take(lifetime, source))
            if lookback is not None:
                is_warm &= prompts.blocks[own] - take(prompts.blocks, source) <= lookback[own]
            found[own] = np.maximum(found[own], np.minimum(entry.take(source), entry[own]) * is_warm)
    return found


def _stable_order(keys: np.ndarray) -> Ints:
    """A stable argsort of hashes. Sorting plain numbers is several times faster, so each carries its position in its
    low bits. That orders all but the few hashes that agree in their other bits, and those take a second pass."""
    low_bits = np.uint64(2 ** len(keys).bit_length() - 1)
    packed = keys & ~low_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= low_bits
    order: Ints = packed.view(np.int64)
    ordered = keys.take(order)
    return order[np.argsort(ordered, kind="stable")] if (ordered[1:] < ordered[:-1]).any() else order


def _latest_before(order: Ints, among: Bools) -> Ints:
    """For each request, the latest one `among` these that stands before it in `order`, or -1."""
    source, latest = np.empty(len(order), int), -1
    for start in range(0, len(order), BATCH):
        batch = order[start : start + BATCH]
        chosen = among.take(batch)
        candidates = np.append(latest, batch[chosen])
        source[batch], latest = candidates.take(chosen.cumsum() - chosen), candidates[-1]
    return source
