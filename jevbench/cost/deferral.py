"""The accounts of deferred definitions: what stays in the prefix, what is appended, and what is searched for."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from jevbench.arrays import Bools, Floats, any_in_row
from jevbench.cost.events import NEVER, NO_EVENTS, Events
from jevbench.cost.excerpt import Excerpt
from jevbench.cost.searches import FEWEST_SAMPLES, OwnRates, Searches
from jevbench.cost.setup import Setup
from jevbench.cost.workload import Workload

_SEARCH_TOOL_TOKENS = 200
_APPENDING_TOKENS = 50  # the messages that carry a step's appended definitions
_APPENDING_BLOCKS = 2


class Deferring:
    """Changes which definitions are deferred. Searches that the log records stay, unless their tools get loaded."""

    def __init__(self, workload: Workload) -> None:
        self.workload, table = workload, workload.table
        self._loads = Events.first_of(workload, table.loads.step, table.loads.tool)
        self._had_search = any_in_row(workload.definitions.deferred)

    @cached_property
    def _needs(self) -> Events:
        workload, calls = self.workload, self.workload.table.calls
        on_offer = workload.definitions.offered[workload.row[calls.step], calls.tool]
        return Events.first_of(workload, calls.step[on_offer], calls.tool[on_offer])

    @cached_property
    def _was_deferred(self) -> Bools:
        return self._at(self.workload.definitions.deferred, self._needs)

    def on_excerpt(self, keep: Bools) -> "Deferring":
        """Does the same for some whole executions alone."""
        part = Deferring(Excerpt(self.workload, keep))
        part.deferrable, part._searches = self.deferrable, Searches(part.workload, self._own_rates())
        return part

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
        by_agent = np.array([client.search_bytes if client else 0 for client in workload.clients])
        size = by_agent[workload.table.steps.agent]
        return np.where(size > 0, size * workload.rates.definitions, _SEARCH_TOOL_TOKENS)

    @cached_property
    def _searches(self) -> Searches:
        return Searches(self.workload, self._own_rates())

    def _own_rates(self) -> OwnRates | None:
        table, needs = self.workload.table, self._needs
        appended = table.loads.step[~table.loads.by_search], table.loads.tool[~table.loads.by_search]
        foreseen = Events.first_of(self.workload, *appended).step_of(needs) <= needs.step
        needing = len(np.unique(needs.step[self._was_deferred & ~foreseen]))
        searches = int((table.usage.searches > 0).sum())
        if min(searches, needing) < FEWEST_SAMPLES:
            return None
        return OwnRates(searches / needing, max(1.0, float(table.loads.by_search.sum()) / searches))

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
        lacking = self.unforeseen(definitions.deferred, appended)
        searches, follow_up, found = self._searches.made_for(setup, definitions.deferred, lacking)

        appended = appended.where(found.step_of(appended) >= appended.step)
        appends = np.bincount(appended.step, minlength=n_steps) > 0
        # They travel in a call with no arguments, so the agent's own short calls bound what that takes.
        carrier = np.minimum(self._searches.call_tokens, _APPENDING_TOKENS) * appends
        added = np.bincount(appended.step, sizes.of(appended.step, appended.tool), n_steps) + carrier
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

    def _spared(self, setup: Setup, deferred: Bools, appended: Events, has_search: Bools) -> tuple[Bools, Floats]:
        """The recorded searches that are no longer made, and the tokens that leave the history at each step."""
        workload, loads, usage = self.workload, self._loads, self.workload.table.usage
        n_steps = len(workload.table)
        is_there = ~self._at(deferred, loads) | (appended.step_of(loads) <= loads.step)
        is_used = self._needs.step_of(loads) != NEVER
        still_wanted = np.bincount(loads.step, is_used & ~is_there, n_steps) > 0
        was_useful = np.bincount(loads.step, is_used, n_steps) > 0
        no_search = ~has_search[workload.row]
        has_next = ~np.append(workload.opens_thread[1:], True)
        spared = usage.only_searches & has_next & (no_search | (was_useful & ~still_wanted))
        gone = loads.where(is_there | spared[loads.step])
        tokens = workload.definition_tokens(setup.assumptions).of(gone.step, gone.tool)
        call_and_result = np.diff(setup.history.tokens, append=0) * spared
        return spared, np.maximum(np.bincount(gone.step, tokens, n_steps), call_and_result)
