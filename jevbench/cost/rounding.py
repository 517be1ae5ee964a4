"""What is lost where a cache has entries only at every so many tokens, as OpenAI's has before GPT-5.6.

The loss is a sawtooth in the size of the warm prefix. A log shows where its own prompts stand on it. But a lever moves
them by a number of tokens that is only estimated, so afterwards they may stand anywhere within that estimate's error.
"""

import numpy as np

from jevbench.arrays import Bools, Floats, Ints
from jevbench.cost.assumptions import LEAST, SIZE_ERROR, USUAL
from jevbench.cost.setup import Setup

_ERRORS_TRIED = np.linspace(-1, 1, 17)
_REPORTED_IN = 128  # tokens; whatever the interval, a hit is a multiple of this
_DUST = 1e-6  # tokens; a sum of floats must not fall just short of an entry


def rounded_down(requests: Setup, warm: Floats) -> Floats:
    """How much of each request's warm prefix can be read."""
    interval = requests.tariffs.fact("interval")[requests.timeline.tariff]
    if not interval.any():
        return warm
    among = np.flatnonzero((interval > 0) & (warm > 0) & ~_hits_to_the_token(requests))
    if not len(among):
        return warm
    anchors, interval = requests.anchors, interval[among]
    prompt = (requests.tools.tokens + requests.system.tokens + requests.history.tokens)[among]
    estimated = np.minimum(abs(prompt - anchors.counted_prompt[among]), prompt)
    error = np.minimum(SIZE_ERROR * estimated, interval / 2)
    past_entry = (warm[among] - anchors.counted_read[among] + _DUST) % interval

    loss = requests.assumptions.rounding_loss
    if loss == USUAL:
        lost = _mean_remainder(past_entry, error, interval)
    else:
        tenant = requests.timeline.tenant[among]
        lost = _extreme_remainder(past_entry, error, interval, tenant, least=loss == LEAST)
    read = warm.copy()
    read[among] = (warm[among] + _DUST - lost).round(6).clip(0)
    return read


def _hits_to_the_token(requests: Setup) -> Bools:
    """The requests of tenants whose log shows a cache with no intervals, as another host's may be."""
    tenant, read = requests.timeline.tenant, requests.anchors.counted_read
    is_exact: Bools = 2 * np.bincount(tenant, read % _REPORTED_IN > 0) > np.bincount(tenant, read > 0)
    return is_exact[tenant]


def _mean_remainder(tokens: Floats, error: Floats, interval: Floats) -> Floats:
    """Over an even spread of `tokens ± error`. The share of it that passes either end comes round from the other."""
    below, above = (error - tokens).clip(0), (tokens + error - interval).clip(0)
    remainder: Floats = tokens + interval * (below - above) / np.maximum(2 * error, _DUST)
    return remainder


def _extreme_remainder(tokens: Floats, error: Floats, interval: Floats, tenant: Ints, *, least: bool) -> Floats:
    """One error moves all of a tenant's prompts alike, so runs that span many intervals lose about the same at any."""

    def remainder(share_of_error: float | Floats) -> Floats:
        moved = tokens + share_of_error * error
        return moved + interval * (moved < 0) - interval * (moved >= interval)

    totals = np.array([np.bincount(tenant, remainder(share)) for share in _ERRORS_TRIED])
    return remainder(_ERRORS_TRIED[totals.argmin(0) if least else totals.argmax(0)][tenant])
