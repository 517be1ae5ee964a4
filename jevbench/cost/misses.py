"""What the cache's misses cost, by cause."""

import numpy as np

from jevbench.arrays import Bools, Floats
from jevbench.cost.costs import Costs
from jevbench.cost.setup import HISTORY
from jevbench.snapshot.table import MISS_REASONS

_ROUNDING = 256  # tokens: providers cache in blocks, and a breakpoint leaves a few out
CAUSES = (
    *("not_cached", "cold_start", "compacted", "model_switched", "expired"),
    *("tools_changed", "system_changed", "history_changed", "settings_changed", "unexplained"),
)


def misses_by_cause(costs: Costs) -> dict[str, Floats]:
    """US dollars for each step that missed: what its missed tokens cost above the price of reading them.

    A step could have read the whole prompt before it; for a fork or a rewind, that is the last one that it copied. A
    run's first step could have read all but its request, and a step after a compaction counts all that it did not read.
    """
    workload, today, tokens = costs.workload, costs.today, costs.tokens
    usage, prompt = workload.table.usage, costs.forecast.prompt
    before = _of_step_before(costs, prompt, workload.table.copies.input_tokens)
    readable = np.where(before > 0, np.minimum(before, prompt), prompt - usage.said_chars * workload.rates.prose)
    readable = np.where(usage.compacted, prompt, readable)
    missed = (readable - tokens.cache_read).clip(0) * workload.tariffs.has_cache[usage.tariff] * costs.times
    missed *= (missed > _ROUNDING) & (readable >= today.minimum)
    usd = costs.of_first(tokens.cache_read + missed) - costs.usd["cache_read"] - missed * costs.rates.read

    names, fits = zip(*_evidence(costs), strict=True)
    steps = np.flatnonzero(missed > 0)
    cause = np.array([CAUSES.index(name) for name in names])[np.argmax([fit[steps] for fit in fits], axis=0)]
    return {name: usd[steps[cause == number]] for number, name in enumerate(CAUSES)}


def _evidence(costs: Costs) -> list[tuple[str, Bools]]:
    """Causes, with the steps that each fits. The first that fits is taken, so the provider's word beats a guess."""
    workload, today, tariffs = costs.workload, costs.today, costs.workload.tariffs
    table, usage, copies = workload.table, workload.table.usage, workload.table.copies
    follows, read = ~table.opens_execution, costs.tokens.cache_read

    def changed(values: np.ndarray) -> Bools:
        steps: Bools = follows & (np.diff(values, prepend=0) != 0)
        return steps

    lifetime = np.where(
        today.long_share > 0.5, tariffs.fact("long_lifetime")[usage.tariff], tariffs.fact("lifetime")[usage.tariff]
    )
    idle = today.timeline.at - _of_step_before(costs, today.timeline.at, copies.at)
    other_model = changed(usage.model) | (_of_step_before(costs, np.zeros(len(table)), copies.other_model) == 1)
    cached_before = np.roll(costs.forecast.read + costs.forecast.written, 1)
    read_all_there_was = ~workload.opens_thread & (read + _ROUNDING >= cached_before)
    never_caches_history = ~workload.opens_thread & (np.roll(today.history.marked, 1) + today.history.marked == 0)
    missed_the_start = read + _ROUNDING < today.tools.tokens + today.system.tokens
    # Some clients put what a search found in the list of tools, which their logs do not show.
    after_search = follows & np.isin(np.arange(len(table)) - 1, table.loads.step[table.loads.by_search])
    return [
        ("not_cached", ~today.is_cached | never_caches_history),
        ("compacted", usage.compacted),
        *((cause, usage.miss_reason == number) for number, cause in enumerate(MISS_REASONS.values())),
        ("not_cached", read_all_there_was),
        ("model_switched", other_model),
        ("expired", idle > np.where(follows, np.roll(lifetime, 1), lifetime)),
        ("cold_start", table.opens_execution),
        ("tools_changed", missed_the_start & changed(today.tools.identity)),
        ("system_changed", missed_the_start & changed(today.system.identity)),
        ("tools_changed", missed_the_start & after_search),
        ("history_changed", workload.history_kept == HISTORY),
        ("unexplained", np.ones(len(table), bool)),
    ]


def _of_step_before(costs: Costs, of_steps: Floats, of_copies: Floats | Bools) -> Floats:
    """At a run's first step it is the value of the last step that the run copied, or NaN."""
    table = costs.workload.table
    inherited = np.full(len(table), np.nan)
    is_last = np.diff(table.copies.step, append=-1) != 0
    inherited[table.copies.step[is_last]] = of_copies[is_last]
    return np.where(table.opens_execution, inherited, np.roll(of_steps, 1))
