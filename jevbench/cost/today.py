"""The set-up that a log shows, anchored so that its forecast is the recorded bill."""

from dataclasses import replace

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, or_zero
from jevbench.cost.assumptions import Assumptions
from jevbench.cost.cache import Segment
from jevbench.cost.forecast import look_up
from jevbench.cost.setup import END, HISTORY, Anchors, FollowUp, Places, Setup
from jevbench.cost.sizes import medians
from jevbench.cost.workload import Workload

_LEAST_HISTORY = 8


def today(workload: Workload, assumptions: Assumptions) -> Setup:
    return _anchored(workload, as_recorded(workload, assumptions))


def as_recorded(workload: Workload, assumptions: Assumptions) -> Setup:
    """The log's prompts, breakpoints and lifetimes, with nothing of its hits but the size of the shared prefix."""
    table, usage = workload.table, workload.table.usage
    tools, system, history = _lengths(workload, assumptions)
    cached_to, shared_to = _breakpoints(workload, assumptions, tools + system, tools + system + history)
    automatic = workload.tariffs.fact("automatic")[usage.tariff] > 0
    zeros, ends = np.zeros(len(table)), np.full(len(table), END)
    tools_identity = _tools_identity(workload)
    return Setup(
        assumptions=assumptions,
        tariffs=workload.tariffs,
        timeline=workload.timeline,
        definitions=workload.definitions,
        tools=Segment(tools, tools_identity, _share(shared_to, tools) * (automatic | (shared_to <= tools))),
        system=Segment(system, usage.system, _share(shared_to - tools, system)),
        history=Segment(history, workload.timeline.thread, _share(cached_to - tools - system, history)),
        blocks=np.cumsum(np.roll(2 + 2 * table.n_calls, 1)).astype(float),
        long_share=_long_share(workload),
        minimum=workload.tariffs.fact("minimum")[usage.tariff],
        output=workload.output,
        times=np.where(usage.unbilled, 0.0, 1.0),
        fee=zeros,
        searches=usage.searches.clip(max=1),
        anchors=Anchors(
            own_limit=workload.history_kept,
            shared_limit=ends,
            floor=zeros,
            unbilled_writes=zeros,
            counted_prompt=(tools + system + history) * workload.cache_recorded,
            counted_read=zeros,
        ),
        follow_up=FollowUp(times=zeros, tools_tokens=tools, tools_identity=tools_identity, growth=zeros, output=zeros),
    )


def _lengths(workload: Workload, assumptions: Assumptions) -> tuple[Floats, Floats, Floats]:
    """What the tools and the first request leave of a run's first prompt is taken as its system prompt."""
    table, usage, recorded = workload.table, workload.table.usage, workload.recorded
    tools = workload.definition_tokens(assumptions).in_prompt(workload.definitions)
    rest = np.where(recorded, usage.input_tokens - tools, workload.system_text + workload.history_text).clip(0)
    kinds, kind = np.unique(workload.timeline.tenant * 2**32 + usage.system, return_inverse=True)
    opens = recorded & table.opens_execution
    usual = medians((rest - workload.history_text)[opens], kind[opens], len(kinds))[kind]
    system = np.where(recorded & ~np.isnan(usual), usual, workload.system_text)
    # The history keeps a few tokens, so that a breakpoint near the prompt's end is never taken for a shared one.
    least_history = np.where(recorded, _LEAST_HISTORY, 1)
    system = np.minimum(system, np.minimum(rest, rest[workload.opener]) - least_history).clip(0)
    return tools, system, rest - system


def _breakpoints(workload: Workload, assumptions: Assumptions, head: Floats, prompt: Floats) -> tuple[Floats, Floats]:
    """Tokens up to each request's last breakpoint, and up to the one that other conversations can use."""
    usage, tariffs, tenant = workload.table.usage, workload.tariffs, workload.timeline.tenant
    automatic = tariffs.fact("automatic")[usage.tariff] > 0
    in_use = (np.bincount(tenant, workload.cached_tokens) > 0)[tenant]
    thread = workload.timeline.thread
    cached_to = prompt * (automatic | (np.bincount(thread, workload.cached_tokens) > 0)[thread])
    # A count of writes shows where the last breakpoint was. Many logs of automatic caches give a zero in its place.
    stated = workload.cache_recorded & ~np.isnan(usage.cache_write) & (~automatic | (usage.cache_write > 0))
    cached_to = np.where(stated, np.minimum(workload.cached_tokens, prompt), cached_to)
    cached_to *= tariffs.has_cache[usage.tariff] & ~usage.unbilled

    opens = workload.table.opens_execution & in_use & ~np.isnan(usage.cache_read)
    opens &= cached_to >= tariffs.fact("minimum")[usage.tariff]
    on_tuning = opens & ~workload.table.half("validacao")
    opens = np.where((np.bincount(tenant, on_tuning) > 0)[tenant], on_tuning, opens)
    warm = opens & (usage.cache_read > 0)
    n_opens, n_warm = np.bincount(tenant, opens), np.bincount(tenant, warm)
    usual = medians(usage.cache_read[warm], tenant[warm], len(n_warm))
    # A few cold starts are the cache expiring; mostly cold ones mean that executions share nothing.
    shared_to = np.where((n_warm > 0) & (3 * n_warm >= n_opens), usual, 0)[tenant]
    # A read that was rounded down fits any shared prefix short of the next interval.
    interval = tariffs.fact("interval")[usage.tariff] * (shared_to > 0)
    shared_to = np.where(head < shared_to + interval, head, shared_to + interval / 2)
    shared_to = np.where((n_opens == 0)[tenant], head * _shares_between_runs(workload, assumptions), shared_to)
    return cached_to, np.where(cached_to <= head, cached_to, np.minimum(shared_to, head))


def with_shared_prefix(workload: Workload, setup: Setup, steps: Bools) -> Setup:
    """These steps get a breakpoint after the part of the system prompt that is known to be the same in every run."""
    tools, system = setup.tools, setup.system
    known = np.minimum(workload.system_text, system.tokens) / np.maximum(system.tokens, 1)
    shares = steps * _shares_between_runs(workload, setup.assumptions)
    automatic = setup.tariffs.fact("automatic")[setup.timeline.tariff] > 0
    return replace(
        setup,
        tools=replace(tools, marked=np.maximum(tools.marked, shares * (automatic | (known == 0)))),
        system=replace(system, marked=np.maximum(system.marked, shares * known)),
    )


def _shares_between_runs(workload: Workload, assumptions: Assumptions) -> Floats:
    """1 or 0 for each step. Without times, a log cannot show that one run follows another before the cache expires."""
    return np.where(np.isnan(workload.timeline.at) & assumptions.few_hits, 0.0, 1.0)


def _share(part: Floats, whole: Floats) -> Floats:
    shares: Floats = np.divide(part, whole, out=(part > 0).astype(float), where=whole > 0).clip(0, 1)
    return shares


def _tools_identity(workload: Workload) -> Ints:
    """Deferred tools are no part of the prefix, so catalogs that differ only in those are the same to a cache."""
    numbers: dict[object, int] = {}
    loaded = (tuple(tool for tool in toolset if not tool.deferred) for toolset in workload.table.catalogs.toolsets)
    return np.array([numbers.setdefault(tools, len(numbers)) for tools in loaded])[workload.table.steps.catalog]


def _long_share(workload: Workload) -> Floats:
    """As billed; else as the request asked; else as for the last step of its thread that wrote."""
    writes = workload.table.usage.cache_write > 0
    last_writer = np.maximum.accumulate(np.arange(len(writes)) * (writes | workload.opens_thread))
    return long_share_of_writes(workload, last_writer)


def long_share_of_writes(workload: Workload, writer: Ints | slice = slice(None)) -> Floats:
    """`writer` is the step whose writes each one goes by, where its request asked for no lifetime."""
    usage = workload.table.usage
    written = or_zero(usage.cache_write)
    can_be_long = workload.tariffs.fact("write_1h")[usage.tariff] > 0
    billed = _share(or_zero(usage.cache_write_1h), written)
    is_billed = (written > 0) & ~np.isnan(usage.cache_write_1h)
    asked = usage.cache_seconds > workload.tariffs.fact("lifetime")[usage.tariff]
    shares: Floats = np.where(is_billed | np.isnan(usage.cache_seconds), billed[writer], asked) * can_be_long
    return shares


def _anchored(workload: Workload, setup: Setup) -> Setup:
    """A miss that the simulator does not expect stays a miss, and so does such a hit."""
    usage, known = workload.table.usage, workload.cache_recorded
    places = Places(setup.tools.tokens, setup.system.tokens, setup.history.tokens, workload.opens_thread)
    prompt = np.sum(places.lengths, axis=0)
    # A provider that did cache a short prompt has a lower minimum than ours.
    is_cached = known & (workload.cached_tokens > 0)
    minimum = np.where(is_cached, np.minimum(setup.minimum, workload.cached_tokens - 0.5), setup.minimum)
    read = np.nan_to_num(usage.cache_read).clip(max=prompt)
    place, anchors = places.of(read), replace(setup.anchors, counted_read=read * known)
    setup = replace(setup, minimum=minimum, anchors=anchors)
    found = look_up(setup)
    *shared, own = found.warm
    shared_read = np.max(shared, axis=0)
    own_limit = np.where(known, np.where(read < own, place, END), anchors.own_limit)
    # A start that changed within a conversation is not shared between them either, whatever breakpoints are added.
    unstable = np.where(workload.opens_thread, np.roll(own_limit, -1), own_limit)
    unstable = np.where(unstable < HISTORY, np.maximum(unstable, place), END)
    return replace(
        setup,
        anchors=replace(
            anchors,
            own_limit=own_limit,
            shared_limit=np.where(known & (read < shared_read), place, unstable),
            floor=np.where(known & (read > np.maximum(own, shared_read)), place, 0),
            unbilled_writes=np.where(known & ~(usage.cache_write > 0), found.cached - read, 0).clip(0),
        ),
    )
