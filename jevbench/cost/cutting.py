"""What the levers that take tools away have in common: a smaller prefix, and a second call after a miss."""

from dataclasses import replace

import numpy as np

from jevbench.arrays import Bools, Floats
from jevbench.cost.setup import FollowUp, Setup
from jevbench.measure.study import Menus

_SHORTENED = 2**40  # added to an identity, it makes another


def with_second_calls(setup: Setup, before: Setup, times: Floats) -> Setup:
    """These steps are asked again, so many times, with the tools as they were `before`."""
    again = FollowUp(
        times=times * setup.times,
        tools_tokens=before.tools.tokens,
        tools_identity=before.tools.identity,
        growth=np.zeros(len(times)),
        output=setup.output,
    )
    return replace(setup, follow_up=again.or_else(setup.follow_up))


def cut_to(setup: Setup, tokens: Floats, menus: Menus, in_client: Bools | bool = False) -> Setup:
    """Every run is offered the same smaller list, of so many tokens, and `menus` says where it would have missed.

    A client cannot ask again with the whole catalog. At its steps, the calls after a miss work around the tool.
    """
    tools = replace(setup.tools, tokens=tokens, identity=setup.tools.identity + _SHORTENED)
    follow_up = replace(
        setup.follow_up,
        tools_tokens=setup.follow_up.tools_tokens - (setup.tools.tokens - tokens),
        tools_identity=setup.follow_up.tools_identity + _SHORTENED,
    )
    shortened = replace(setup, tools=tools, follow_up=follow_up)
    again = replace(
        tools,
        tokens=np.where(in_client, tokens, setup.tools.tokens),
        identity=np.where(in_client, tools.identity, setup.tools.identity),
    )
    return with_second_calls(
        shortened, replace(setup, tools=again), np.where(menus.missed, setup.assumptions.calls_per_miss, 0)
    )


def narrowed(setup: Setup, menus: Menus, tokens: Floats) -> Setup:
    """Each step is offered its menu, of so many tokens. A menu of its own is a prefix of its own."""
    identity = np.where(menus.restricted, (menus.identity >> np.uint64(2)).astype(int), 0) + setup.tools.identity
    return replace(setup, tools=replace(setup.tools, tokens=tokens, identity=identity))
