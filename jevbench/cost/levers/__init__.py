"""Every lever, in the order in which a plan takes them up. A new one is a file here, and a line below."""

from jevbench.cost.lever import Propose
from jevbench.cost.levers import (
    allowlist,
    breakpoints,
    lifetime,
    load_all,
    preload,
    search,
    stable_prefix,
    swap,
    unused,
)

ON_THE_CACHE: tuple[Propose, ...] = (
    breakpoints.propose,
    stable_prefix.propose,
    lifetime.propose,
)
ON_THE_TOOLS: tuple[Propose, ...] = (
    search.propose,
    load_all.propose,
    unused.propose_servers,
    allowlist.propose,
)
AS_EVIDENCE: tuple[Propose, ...] = (allowlist.propose_as_evidence,)  # only for the full report to compare with
ON_WHAT_STAYS_LOADED: tuple[Propose, ...] = (unused.propose_tools,)
WITH_A_ROUTER: tuple[Propose, ...] = (
    preload.propose,
    swap.propose,
)
