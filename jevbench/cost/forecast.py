"""What a set-up costs: its steps become requests, go through the cache, and are priced."""

from dataclasses import dataclass, replace

import numpy as np

from jevbench.arrays import Array, Floats, Ints, starts_of_runs, whole_runs
from jevbench.cost.cache import BATCH, Lookups, Prompts, Segment, simulate
from jevbench.cost.rounding import rounded_down
from jevbench.cost.setup import END, HISTORY, FollowUp, Places, Setup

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
    for warm in found.warm:
        np.minimum(warm, readable, out=warm)
    return found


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
    follow_up, anchors, thread = setup.follow_up, setup.anchors, setup.timeline.thread
    follows = np.flatnonzero(follow_up.times > 0)
    if not len(follows):
        return np.arange(len(thread)), setup
    step = np.repeat(np.arange(len(thread)), 1 + (follow_up.times > 0))
    second = follows + np.arange(1, len(follows) + 1)
    nothing = np.broadcast_to(0.0, len(thread))  # in place of what no request has, so that it is not copied
    no_follow_up = FollowUp(nothing, nothing, np.broadcast_to(0, len(thread)), nothing, nothing)
    requests = replace(setup, fee=nothing, searches=nothing, follow_up=no_follow_up).take(step)

    def with_seconds(copied: Array, values: np.ndarray | float) -> Array:
        if (copied[second] != values).any():
            copied = np.require(copied, requirements="W")
            copied[second] = values
        return copied

    # A miss that the next step had too is the client's habit, and so the follow-up has it as well.
    following = np.minimum(follows + 1, len(thread) - 1)
    following = np.where(thread[following] == thread[follows], following, follows)
    habitual = np.maximum(anchors.own_limit[follows], anchors.own_limit[following])
    history = setup.history.tokens[follows] + follow_up.growth[follows]
    return step, replace(
        requests,
        tools=Segment(
            tokens=with_seconds(requests.tools.tokens, follow_up.tools_tokens[follows]),
            identity=with_seconds(requests.tools.identity, follow_up.tools_identity[follows]),
            marked=requests.tools.marked,
        ),
        history=replace(requests.history, tokens=with_seconds(requests.history.tokens, history)),
        blocks=requests.blocks + _FOLLOW_UP_BLOCKS * (np.arange(len(step)) - step),
        output=with_seconds(requests.output, follow_up.output[follows]),
        times=with_seconds(requests.times, follow_up.times[follows]),
        anchors=replace(
            requests.anchors,
            own_limit=with_seconds(requests.anchors.own_limit, np.where(habitual < HISTORY, habitual, END)),
            floor=with_seconds(requests.anchors.floor, 0),
            unbilled_writes=with_seconds(requests.anchors.unbilled_writes, 0),
        ),
    )
