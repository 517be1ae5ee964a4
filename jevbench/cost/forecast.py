"""What a set-up costs: its steps become requests, go through the cache, and are priced."""

from dataclasses import dataclass, replace

import numpy as np

from jevbench.arrays import Floats, Ints, starts_of_runs, whole_runs
from jevbench.cost.cache import BATCH, Lookups, Prompts, Segment, simulate
from jevbench.cost.rounding import rounded_down
from jevbench.cost.setup import END, HISTORY, Places, Setup

_FOLLOW_UP_BLOCKS = 3


@dataclass(frozen=True)
class Forecast:
    """For each step. Money is in US dollars, and tokens are those of the step's first request."""

    usd: Floats
    calls: Floats
    prompt: Floats
    read: Floats
    written: Floats


def look_up(requests: Setup) -> Lookups:
    timeline = requests.timeline
    prompts = Prompts(
        segments=(requests.tools, requests.system, requests.history),
        tenant=timeline.tenant,
        at=timeline.at,
        blocks=requests.blocks,
        long_lived=requests.long_share > 0.5,
    )
    found = simulate(prompts, replace(requests.tariffs.rules(timeline.tariff), minimum=requests.minimum))
    readable = rounded_down(requests, found.read)
    return replace(found, warm=[np.minimum(warm, readable) for warm in found.warm])


def forecast(setup: Setup) -> Forecast:
    step, requests = _as_requests(setup)
    found = look_up(requests)
    usd, prompt, read, written = (np.empty(len(setup.times)) for _ in range(4))
    for batch in whole_runs(starts_of_runs(requests.timeline.thread), BATCH):
        priced = _priced(requests.take(batch), found.take(batch))
        own, first = slice(step[batch.start], step[batch.stop - 1] + 1), np.flatnonzero(starts_of_runs(step[batch]))
        usd[own] = np.bincount(step[batch] - own.start, priced.usd) + setup.fee[own]
        prompt[own], read[own], written[own] = priced.prompt[first], priced.read[first], priced.written[first]
    return Forecast(usd=usd, calls=setup.times + setup.follow_up.times, prompt=prompt, read=read, written=written)


def _priced(requests: Setup, found: Lookups) -> Forecast:
    """With an entry for each request, and no fee."""
    opens_thread, anchors = starts_of_runs(requests.timeline.thread), requests.anchors
    places = Places(requests.tools.tokens, requests.system.tokens, requests.history.tokens, opens_thread)
    prompt, own_limit = np.sum(places.lengths, axis=0), places.tokens(anchors.own_limit)

    *shared, own = found.warm
    read = np.maximum(
        np.minimum(own, own_limit), np.minimum(np.max(shared, axis=0), places.tokens(anchors.shared_limit))
    )
    read = np.maximum(read, places.tokens(anchors.floor))
    written = (found.cached - read).clip(0)

    rates = requests.tariffs.rates(requests.timeline.tariff, prompt)
    premium = rates.of_write(requests.long_share) - rates.input
    uncached = prompt * rates.input + requests.output * rates.output
    discount = rates.input - rates.read
    once = uncached - read * discount + (written - anchors.unbilled_writes).clip(0) * premium
    again = uncached - np.minimum(read + written, own_limit) * discount
    usd = np.minimum(requests.times, 1) * once + (requests.times - 1).clip(0) * again
    return Forecast(usd=usd, calls=requests.times, prompt=prompt, read=read, written=written)


def _as_requests(setup: Setup) -> tuple[Ints, Setup]:
    """Each request's step, and a set-up with an entry for each request: every follow-up stands after its step."""
    follows = setup.follow_up.times > 0
    step = np.repeat(np.arange(len(follows)), 1 + follows)
    if not follows.any():
        return step, setup
    requests, second = setup.take(step), ~starts_of_runs(step)
    follow_up, anchors, thread = requests.follow_up, requests.anchors, setup.timeline.thread

    # A miss that the next step had too is the client's habit, and so the follow-up has it as well.
    has_next = np.append(thread[1:] == thread[:-1], False)
    limit = setup.anchors.own_limit
    habitual = np.maximum(limit, np.where(has_next, np.roll(limit, -1), limit))[step]
    habitual = np.where(habitual < HISTORY, habitual, END)
    return step, replace(
        requests,
        tools=Segment(
            tokens=np.where(second, follow_up.tools_tokens, requests.tools.tokens),
            identity=np.where(second, follow_up.tools_identity, requests.tools.identity),
            marked=requests.tools.marked,
        ),
        history=replace(requests.history, tokens=requests.history.tokens + np.where(second, follow_up.growth, 0)),
        blocks=requests.blocks + _FOLLOW_UP_BLOCKS * np.cumsum(second),
        output=np.where(second, follow_up.output, requests.output),
        times=np.where(second, follow_up.times, requests.times),
        anchors=replace(
            anchors,
            own_limit=np.where(second, habitual, anchors.own_limit),
            floor=anchors.floor * ~second,
            unbilled_writes=anchors.unbilled_writes * ~second,
        ),
    )
