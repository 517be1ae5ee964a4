"""The accounts of deferred definitions: what stays in the prefix, what is appended, and what is searched for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jevbench.arrays import Bools, Floats, Ints, any_in_row, starts_of_runs
from jevbench.cost.setup import FollowUp, Setup
from jevbench.cost.workload import Workload

SEARCH_TOOL_TOKENS = 200
SEARCH_CALL_TOKENS = 100  # the model's output for one search
RESULTS_PER_SEARCH = 5
APPENDING_TOKENS = 50  # the messages that carry a step's appended definitions
_APPENDING_BLOCKS = 2
_FEWEST_SEARCHES = 10  # for a log's own rates to count
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Events:
    """At most one for each thread and tool, sorted by both."""

    step: Ints
    tool: Ints
    key: Ints

    @classmethod
    def first_of(cls, workload: Workload, step: Ints, tool: Ints) -> "Events":
        """`step` is in order."""
        key, first = np.unique(workload.timeline.thread[step] * len(workload.table.tools) + tool, return_index=True)
        return cls(step[first], tool[first], key)

    def where(self, keep: Bools) -> "Events":
        return Events(self.step[keep], self.tool[keep], self.key[keep])

    def step_of(self, others: "Events") -> Ints:
        """For each of the others, the step of the event here with its thread and tool; never, if there is none."""
        place = np.searchsorted(self.key, others.key)
        return np.where(np.append(self.key, -1)[place] == others.key, np.append(self.step, 0)[place], _NEVER)


NO_EVENTS = Events(np.zeros(0, int), np.zeros(0, int), np.zeros(0, int))


class Deferring:
    """Changes which definitions are deferred. Searches that the log records stay, unless their tools get loaded."""

    def __init__(self, workload: Workload) -> None:
        self.workload, table = workload, workload.table
        calls = table.calls
        on_offer = workload.definitions.offered[workload.row[calls.step], calls.tool]
        self._needs = Events.first_of(workload, calls.step[on_offer], calls.tool[on_offer])
        self._loads = Events.first_of(workload, table.loads.step, table.loads.tool)
        self._was_deferred = self._at(workload.definitions.deferred, self._needs)
        self._had_search = any_in_row(workload.definitions.deferred)

    def _at(self, by_row: Bools, events: Events) -> Bools:
        return by_row[self.workload.row[events.step], events.tool]

    @cached_property
    def able_steps(self) -> Bools:
        """Those whose model can defer a definition, or is seen to."""
        workload = self.workload
        is_seen_to = self._had_search[workload.row] & (not workload.repriced)
        able: Bools = workload.defers_like() | is_seen_to
        return able

    @cached_property
    def deferrable(self) -> Bools:
        """Rows × tools. A client chooses for itself which tools it defers."""
        workload, table = self.workload, self.workload.table
        by_agent = np.ones((len(table.agents), len(table.tools)), bool)
        for agent, client in enumerate(workload.clients):
            if client:
                by_agent[agent] = [client.switches_search and client.family.defers(tool) for tool in table.tools]
        by_agent[:, table.calls.tool[table.usage.only_searches[table.calls.step]]] = False
        as_recorded = self._had_search & ~workload.agents_where()[workload.row_agent]
        possible = np.where(as_recorded[:, None], workload.definitions.deferred, by_agent[workload.row_agent])
        deferrable: Bools = possible & workload.definitions.offered & ~workload.declared.hosted[workload.row_catalog]
        return deferrable

    @cached_property
    def _search_tool_tokens(self) -> Floats:
        """For each step."""
        workload = self.workload
        size = np.array([client.search_bytes if client else 0 for client in workload.clients])[
            workload.table.steps.agent
        ]
        return np.where(size > 0, size * workload.rates.definitions, SEARCH_TOOL_TOKENS)

    @cached_property
    def own_rates(self) -> tuple[float, float] | None:
        """In a log that uses search: searches for each step that first needed a deferred tool, and results a search."""
        table, needs = self.workload.table, self._needs
        appended = table.loads.step[~table.loads.by_search], table.loads.tool[~table.loads.by_search]
        foreseen = Events.first_of(self.workload, *appended).step_of(needs) <= needs.step
        needing = len(np.unique(needs.step[self._was_deferred & ~foreseen]))
        searches = int((table.usage.searches > 0).sum())
        if min(searches, needing) < _FEWEST_SEARCHES:
            return None
        return searches / needing, max(1.0, float(table.loads.by_search.sum()) / searches)

    def appended(self, deferred: Bools, offers: Events) -> Events:
        """The offers of deferred tools that no earlier call or search has loaded."""
        is_there = (self._needs.step_of(offers) < offers.step) | (self._loads.step_of(offers) < offers.step)
        return offers.where(self._at(deferred, offers) & ~is_there)

    def unforeseen(self, deferred: Bools, appended: Events) -> Events:
        """The first calls of deferred tools that had not been appended, and so take a search."""
        needs = self._needs
        return needs.where(self._at(deferred, needs) & (appended.step_of(needs) > needs.step) & ~self._was_deferred)

    def apply(self, setup: Setup, deferred: Bools, offers: Events = NO_EVENTS, *, search_off: bool = False) -> Setup:
        """`deferred` is rows × tools. `offers` are the steps before which a router would first append each tool.

        Code needs no search once nothing is deferred, but a client keeps it until it is switched off.
        """
        workload = self.workload
        sizes, n_steps = workload.definition_tokens(setup.assumptions), len(workload.table)
        definitions = replace(setup.definitions, deferred=deferred & setup.definitions.offered)
        keeps_search = ~workload.agents_where()[workload.row_agent] & any_in_row(self.deferrable) & (not search_off)
        has_search = any_in_row(definitions.deferred) | keeps_search
        search_tool = has_search.astype(float) - self._had_search
        tokens = setup.tools.tokens + sizes.in_prompt(definitions) - sizes.in_prompt(setup.definitions)
        tokens = (tokens + self._search_tool_tokens * search_tool[workload.row]).clip(0)

        appended = self.appended(definitions.deferred, offers)
        appends = np.bincount(appended.step, minlength=n_steps) > 0
        added = np.bincount(appended.step, sizes.of(appended.step, appended.tool), n_steps) + APPENDING_TOKENS * appends

        lacking = self.unforeseen(definitions.deferred, appended)
        searches, follow_up = self._searches(setup, definitions.deferred, lacking)
        spared, unloaded = self._spared(setup, definitions.deferred, appended, has_search)

        def after(values: Floats) -> Floats:
            return np.roll(values, 1) * ~workload.opens_thread

        history = setup.history.tokens + workload.so_far(added + after(follow_up.growth - unloaded))
        changed = replace(
            setup,
            definitions=definitions,
            tools=replace(setup.tools, tokens=tokens),
            history=replace(setup.history, tokens=history.clip(1)),
            blocks=setup.blocks + _APPENDING_BLOCKS * np.cumsum(appends),
            # Without its search, a step does what the next one did: one prompt and one reply go.
            output=np.where(spared, np.roll(setup.output, -1), setup.output),
            times=setup.times * (after(spared.astype(float)) == 0),
            searches=setup.searches * ~spared + searches,
            # A second call after a miss stays, where an earlier lever cut tools.
            follow_up=setup.follow_up.or_else(replace(follow_up, tools_tokens=tokens)),
        )
        return setup.changed_to(changed, self.able_steps, np.ones(len(deferred), bool))

    def _searches(self, setup: Setup, deferred: Bools, lacking: Events) -> tuple[Floats, FollowUp]:
        """A step that needs tools which are not there yet is one search, and a second call with what it found."""
        workload, assumptions = self.workload, setup.assumptions
        sizes, n_steps = workload.definition_tokens(assumptions), len(workload.table)
        per_need, results = self.own_rates or (1.0, None)
        by_agent = [
            results or (client and client.results_per_search) or RESULTS_PER_SEARCH for client in workload.clients
        ]
        n_deferred = deferred.sum(1)
        others = np.minimum(np.array(by_agent)[workload.row_agent], n_deferred) - 1
        bystanders = (sizes.loaded * deferred).sum(1) / np.maximum(n_deferred, 1) * others.clip(0)

        found = sizes.of(lacking.step, lacking.tool)
        step = lacking.step
        if assumptions.search_finds_siblings and not self.own_rates:
            step = self._step_of_first_sibling(lacking)
        searching = np.bincount(step, minlength=n_steps) > 0
        together = np.bincount(step, minlength=n_steps).clip(1, RESULTS_PER_SEARCH)
        # The tools that it needs are among the results, and each failed search loads as many.
        unneeded = bystanders[workload.row] * sizes.scale * (RESULTS_PER_SEARCH - together) / (RESULTS_PER_SEARCH - 1)
        searches = searching * setup.times * per_need * assumptions.searches_per_need
        other_steps = searches * assumptions.other_steps_per_search
        usual_growth, usual_output = self._usual_step
        growth = np.bincount(step, found, n_steps) * assumptions.searches_per_need
        growth = growth + searches * (SEARCH_CALL_TOKENS + unneeded) + other_steps * usual_growth
        calls = searches + other_steps
        output = (searches * SEARCH_CALL_TOKENS + other_steps * usual_output) / np.where(calls > 0, calls, 1)
        return searches, FollowUp(calls, setup.tools.tokens, setup.tools.identity, growth, output)

    def _step_of_first_sibling(self, lacking: Events) -> Ints:
        """Tools of one server come in batches of a search's size. Without servers, a name's first word stands in."""
        table = self.workload.table
        names = [
            server or tool.replace(".", "_").partition("_")[0]
            for server, tool in zip(table.servers, table.tools, strict=True)
        ]
        family = np.unique(names, return_inverse=True)[1]
        key = self.workload.timeline.thread[lacking.step] * len(names) + family[lacking.tool]
        order = np.lexsort((lacking.step, key))
        place = np.arange(len(order))
        rank = place - np.maximum.accumulate(place * starts_of_runs(key[order]))
        step = np.empty(len(order), int)
        step[order] = lacking.step[order][place - rank % RESULTS_PER_SEARCH]
        return step

    @cached_property
    def _usual_step(self) -> tuple[Floats, Floats]:
        """The tokens that a step of each step's agent adds to the history, and writes."""
        workload, agent = self.workload, self.workload.table.steps.agent
        later = ~workload.opens_thread
        growth = np.diff(workload.history_text, prepend=0).clip(0) * later
        steps = np.maximum(workload.by_agent(np.ones(len(agent))), 1)
        usual_growth = workload.by_agent(growth) / np.maximum(workload.by_agent(later), 1)
        return usual_growth[agent], (workload.by_agent(workload.output) / steps)[agent]

    def _spared(self, setup: Setup, deferred: Bools, appended: Events, has_search: Bools) -> tuple[Bools, Floats]:
        """The recorded searches that are no longer made, and the tokens that each step no longer loads."""
        workload, loads, usage = self.workload, self._loads, self.workload.table.usage
        n_steps = len(workload.table)
        is_there = ~self._at(deferred, loads) | (appended.step_of(loads) <= loads.step)
        is_used = self._needs.step_of(loads) != _NEVER
        still_wanted = np.bincount(loads.step, is_used & ~is_there, n_steps) > 0
        was_useful = np.bincount(loads.step, is_used, n_steps) > 0
        no_search = ~has_search[workload.row]
        has_next = ~np.append(workload.opens_thread[1:], True)
        spared = usage.only_searches & has_next & (no_search | (was_useful & ~still_wanted))
        gone = loads.where(is_there | spared[loads.step])
        tokens = workload.definition_tokens(setup.assumptions).of(gone.step, gone.tool)
        return spared, np.bincount(gone.step, tokens, n_steps).astype(float)
