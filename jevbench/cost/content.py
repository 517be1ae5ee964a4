"""What the bill paid for. A token is charged for being written once, and read again at every later step."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise

import numpy as np

from jevbench.arrays import Bools, Floats, Ints
from jevbench.cost.costs import Costs
from jevbench.cost.setup import Places


@dataclass(frozen=True)
class Content:
    """US dollars. The kinds add up to the bill, and each array over tools adds up to its kind."""

    kinds: dict[str, float]
    definitions: Floats  # loaded at the start of the prompt, or brought in later by a search
    deferred_definitions: Floats  # what still shows of them
    tool_results: Floats


@dataclass(frozen=True)
class _OfTools:
    """Results or definitions, each with the first step whose prompt holds it."""

    step: Ints
    tool: Ints
    tokens: Floats


@dataclass(frozen=True)
class _Additions:
    """The texts that entered the history at each step, in tokens."""

    texts: dict[str, Floats]  # by kind
    results: _OfTools
    definitions: _OfTools

    @cached_property
    def tokens(self) -> Floats:
        total = reduce(np.add, self.texts.values())
        tokens: Floats = total + sum(
            _sums(part.step, part.tokens, len(total)) for part in (self.results, self.definitions)
        )
        return tokens

    def usd(self, per_token: Floats, n_tools: int) -> dict[str, Floats]:
        """One sum for each kind of text, and the others by tool."""
        parts = {kind: (tokens * per_token).sum(keepdims=True) for kind, tokens in self.texts.items()}
        for kind, part in (("tool_results", self.results), ("definitions", self.definitions)):
            parts[kind] = _sums(part.tool, part.tokens * per_token[part.step], n_tools)
        return parts


def by_content(costs: Costs) -> Content:
    """Each prompt is priced from its start: read, then written, then plain. Its history is traced back to the steps
    that added it."""
    workload, today, table = costs.workload, costs.today, costs.workload.table
    opening_instructions = _opening_instructions(costs)
    history = _history_usd(costs, opening_instructions)

    tools_usd = costs.of_first(today.tools.tokens)
    shown = workload.definition_tokens(today.assumptions).shown(today.definitions)
    at_start = shown * _ratio(_sums(workload.row, tools_usd, len(shown)), shown.sum(1))[:, None]
    definitions = (at_start * ~today.definitions.deferred).sum(0) + history["definitions"]
    deferred = (at_start * today.definitions.deferred).sum(0)

    system_usd = costs.of_first(today.tools.tokens + today.system.tokens) - tools_usd
    run_opener = np.flatnonzero(table.opens_execution)[np.cumsum(table.opens_execution) - 1]
    is_held = np.minimum(1, _ratio(workload.system_text + opening_instructions[run_opener], today.system.tokens))
    parts = {
        "definitions": definitions,
        "deferred_definitions": deferred,
        "system": (system_usd * is_held).sum() + history["instructions"],
        "user": history["user"],
        "model": (costs.usd["output"] + costs.unlisted_output * costs.rates.output).sum() + history["model"],
        "tool_results": history["tool_results"],
        "summaries": history["summaries"],
        "side_work": costs.side_work,
        "unrecorded_prefix": system_usd * (1 - is_held),
    }
    kinds = {kind: float(usd.sum()) for kind, usd in parts.items()}
    kinds["unattributed"] = max(0.0, float(costs.by_step.sum()) - sum(kinds.values()))
    return Content(kinds, definitions, deferred, history["tool_results"])


def _history_usd(costs: Costs, opening_instructions: Floats) -> dict[str, Floats]:
    """What a step added is shared out by the sizes of its texts: its own at the prompt's end, and before them those
    that it inherited. If they leave room, the unlogged output of the step before comes next, since thinking is sent
    back with a reply. The rest, such as images, is left out."""
    workload, today, table = costs.workload, costs.today, costs.workload.table
    *_, carried, new = Places(
        today.tools.tokens, today.system.tokens, today.history.tokens, workload.opens_thread
    ).lengths
    own, inherited = _own(costs, opening_instructions), _inherited(costs, opening_instructions)
    logged = own.tokens + inherited.tokens
    fit = np.minimum(1, _ratio(new, logged))
    lengths = today.tools.tokens + today.system.tokens, carried, new - own.tokens * fit, own.tokens * fit
    up_to_each_end = map(costs.of_first, accumulate(lengths))
    carried_usd, earlier_usd, own_usd = (after - before for before, after in pairwise(up_to_each_end))

    # What is carried is shared out over all that the thread added before, which a trimmed history holds less of.
    carrying = _ratio(carried_usd, workload.so_far(new) - new)
    later = np.bincount(today.timeline.thread, carrying)[today.timeline.thread] - workload.so_far(carrying)
    earlier_rate, own_rate = _ratio(earlier_usd, lengths[2]) + later, _ratio(own_usd, lengths[3]) + later

    of_inherited = inherited.usd(earlier_rate * fit, len(table.tools))
    usd = {kind: part + of_inherited[kind] for kind, part in own.usd(own_rate * fit, len(table.tools)).items()}
    unlogged_output = _of_step_before(costs, workload.output - table.usage.reply_chars * workload.rates.history)
    usd["model"] += (np.minimum(new - logged, unlogged_output).clip(0) * earlier_rate).sum()
    return usd


def _opening_instructions(costs: Costs) -> Floats:
    """Tokens that a client put in a run's first request, as far as they were counted with its system prompt."""
    workload, table, copies = costs.workload, costs.workload.table, costs.workload.table.copies
    inherited = _sums(copies.step, copies.injected_chars * (copies.is_first & ~copies.compacted), len(table))
    chars = np.where(_carries_on(costs), inherited, table.usage.injected_chars * ~table.usage.compacted)
    room = (costs.today.system.tokens - workload.system_text).clip(0)
    tokens: Floats = np.minimum(chars * table.opens_execution * workload.rates.prose, room)
    return tokens


def _carries_on(costs: Costs) -> Bools:
    """The steps that inherit a request, and not just a scripted greeting."""
    copies = costs.workload.table.copies
    return _sums(copies.step, copies.said_chars + copies.injected_chars, len(costs.times)) > 0


def _own(costs: Costs, opening_instructions: Floats) -> _Additions:
    """A reply, its results and what its search found are first sent at the next step, if its thread has one."""
    table, rates = costs.workload.table, costs.workload.rates
    usage, calls, loads = table.usage, table.calls, table.loads
    injected = usage.injected_chars * rates.prose
    texts = {
        "instructions": (injected * ~usage.compacted - opening_instructions * ~_carries_on(costs)).clip(0),
        "summaries": injected * usage.compacted,
        "user": usage.said_chars * rates.prose,
        "model": _of_step_before(costs, usage.reply_chars) * rates.history,
    }
    has_next = np.roll(~costs.workload.opens_thread, -1)
    sent, loaded = has_next[calls.step], has_next[loads.step] | ~loads.by_search
    return _Additions(
        texts,
        _results(costs, calls.step[sent] + 1, calls.tool[sent], calls.result_chars[sent]),
        _definitions(costs, (loads.step + loads.by_search)[loaded], loads.tool[loaded]),
    )


def _inherited(costs: Costs, opening_instructions: Floats) -> _Additions:
    table, rates = costs.workload.table, costs.workload.rates
    copies, results, loads = table.copies, table.copied_results, table.copied_loads

    def by_step(chars: Floats) -> Floats:
        return _sums(copies.step, chars, len(table))

    instructions = by_step(copies.injected_chars * ~copies.compacted) * rates.prose
    texts = {
        "instructions": (instructions - opening_instructions).clip(0),
        "summaries": by_step(copies.injected_chars * copies.compacted) * rates.prose,
        "user": by_step(copies.said_chars) * rates.prose,
        "model": by_step(copies.reply_chars) * rates.history,
    }
    return _Additions(
        texts,
        _results(costs, results.step, results.tool, results.result_chars),
        _definitions(costs, loads.step, loads.tool),
    )


def _results(costs: Costs, step: Ints, tool: Ints, chars: Floats) -> _OfTools:
    return _OfTools(step, tool, chars * costs.workload.rates.history[step])


def _definitions(costs: Costs, step: Ints, tool: Ints) -> _OfTools:
    return _OfTools(step, tool, costs.workload.definition_tokens(costs.today.assumptions).of(step, tool))


def _of_step_before(costs: Costs, values: Floats) -> Floats:
    return np.roll(values, 1) * ~costs.workload.opens_thread


def _sums(key: Ints, values: Floats, n_keys: int) -> Floats:
    return np.bincount(key, values, n_keys).astype(float, copy=False)


def _ratio(part: Floats, whole: Floats) -> Floats:
    ratios: Floats = np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
    return ratios
