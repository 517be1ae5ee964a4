"""The routers that ask no server.

A new one is a `FreeRouter` with `learn` and `answers` as `Markov` has them, in a file of its own, added to `Learned`.
"""

from typing import get_args

from jevbench.routers.local import Local
from jevbench.routers.markov import Markov
from jevbench.routers.previous import Previous
from jevbench.routers.protocol import FreeRouter

Learned = Local | Markov | Previous

FREE_ROUTERS: dict[str, type[Learned]] = {kind.__struct_config__.tag: kind for kind in get_args(Learned)}


def _follows_the_protocol(router: Learned) -> FreeRouter:
    """For mypy, which checks it here."""
    return router
