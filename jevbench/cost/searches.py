"""The searches that a model makes for deferred tools that are not there yet, and what they cost."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from jevbench.arrays import Bools, Codes, Floats, Ints, starts_of_runs
from jevbench.cost.assumptions import Finds
from jevbench.cost.definitions import DefinitionTokens
from jevbench.cost.events import NO_EVENTS, Events, key_of
from jevbench.cost.setup import FollowUp, Setup
from jevbench.cost.workload import Workload
from jevbench.model import Tool
from jevbench.routers.matching import ToolIndex, profile_of
from jevbench.routers.words import bags_of

FEWEST_SAMPLES = 10  # for a log's own figures to count
_USUAL_CALL_TOKENS = 100
_RESULTS = 5
_CANDIDATES = 24  # the best matches that are kept for each tool; the loaded ones among them are no results
_QUERIES_AT_ONCE = 128  # each is scored against the whole catalog, which bounds the memory


class OwnRates(NamedTuple):
    """Of a log that uses search."""

    searches_per_need: float  # for each step that first needed a deferred tool
    results_per_search: float


class Searched(NamedTuple):
    searches: Floats  # at each step
    follow_up: FollowUp
    found: Events  # the tools that came beside those that were looked for, where it is known which


class Searches:
    def __init__(self, workload: Workload, own_rates: OwnRates | None) -> None:
        self._workload, self._own_rates = workload, own_rates

    @cached_property
    def call_tokens(self) -> Floats:
        """For each step, the output of a search: that of a short call of its agent, which is the lower quartile."""
        workload, table = self._workload.whole, self._workload.whole.table
        counted = np.flatnonzero((table.n_calls == 1) & (table.usage.output_tokens > 0))
        agent = table.steps.agent[counted]
        by_agent = np.full(len(table.agents), float(_USUAL_CALL_TOKENS))
        for own in np.flatnonzero(np.bincount(agent) >= FEWEST_SAMPLES):
            by_agent[own] = np.quantile(workload.output[counted[agent == own]], 0.25)
        return by_agent[self._workload.table.steps.agent]

    def made_for(self, setup: Setup, deferred: Bools, lacking: Events) -> Searched:
        """A step that needs tools which are not there yet is one search, and a second call with what it found."""
        workload, assumptions = self._workload, setup.assumptions
        sizes, n_steps = workload.definition_tokens(assumptions), len(workload.table)
        finds = Finds.NOTHING if self._own_rates else assumptions.search_finds
        # A client's model asks for tools by name.
        by_words = workload.agents_where()[workload.table.steps.agent] & (finds is Finds.LOOKALIKES)
        lacking, result_step, result = self._with_results(deferred, lacking, by_words)

        step = self._step_of_first_sibling(lacking) if finds is Finds.SIBLINGS else lacking.step
        needs = np.bincount(step, minlength=n_steps)
        needed = np.bincount(step, sizes.of(lacking.step, lacking.tool), n_steps)
        unneeded = np.where(
            by_words,
            np.bincount(result_step, sizes.of(result_step, result), n_steps),
            self._usual_results(sizes, deferred) * (_RESULTS - needs.clip(1, _RESULTS)) / (_RESULTS - 1),
        )

        call_tokens = self.call_tokens + self._names_written(result_step, result)
        per_need = self._own_rates.searches_per_need if self._own_rates else 1
        searches = (needs > 0) * setup.times * per_need * assumptions.searches_per_need
        other_steps = searches * assumptions.other_steps_per_search
        usual_growth, usual_output = (by_agent[workload.table.steps.agent] for by_agent in self._usual_step)
        # A failed search loads as many tools.
        growth = needed * assumptions.searches_per_need + searches * (call_tokens + unneeded)
        calls = searches + other_steps
        follow_up = FollowUp(
            times=calls,
            tools_tokens=setup.tools.tokens,
            tools_identity=setup.tools.identity,
            growth=growth + other_steps * usual_growth,
            output=(searches * call_tokens + other_steps * usual_output) / np.where(calls > 0, calls, 1),
        )
        return Searched(searches, follow_up, Events.first_of(workload, result_step, result))

    def _names_written(self, step: Ints, result: Ints) -> Floats:
        """Tokens for each step. On OpenAI the model's search call lists what it loads."""
        workload = self._workload
        names = workload.declared.name[workload.table.steps.catalog[step], result] * workload.rates.prose[step]
        return np.where(workload.defers_like("openai"), np.bincount(step, names, len(workload.table)), 0.0)

    def _usual_results(self, sizes: DefinitionTokens, deferred: Bools) -> Floats:
        """For each step, the tokens of a search's results beside the one that it wants, at their mean size."""
        workload = self._workload
        own = self._own_rates and self._own_rates.results_per_search
        by_agent = [own or (client and client.results_per_search) or _RESULTS for client in workload.clients]
        n_deferred = deferred.sum(1)
        others = np.minimum(np.array(by_agent)[workload.row_agent], n_deferred) - 1
        by_row = (sizes.loaded * deferred).sum(1) / np.maximum(n_deferred, 1) * others.clip(0)
        tokens: Floats = by_row[workload.row] * sizes.scale
        return tokens

    def _with_results(self, deferred: Bools, lacking: Events, by_words: Bools) -> tuple[Events, Ints, Ints]:
        """The needs that no earlier search has met, and the steps and tools of their other results, in order."""
        workload, asking = self._workload, np.flatnonzero(by_words[lacking.step])
        if not len(asking):
            return lacking, NO_EVENTS.step, NO_EVENTS.tool
        asking = asking[np.argsort(lacking.step[asking], kind="stable")]
        candidates = self._lookalikes[lacking.tool[asking]]
        is_result = (candidates >= 0) & deferred[workload.row[lacking.step[asking], None], candidates]
        need, rank = np.nonzero(is_result & (is_result.cumsum(1, dtype=np.int8) < _RESULTS))
        finder, result = asking[need], candidates[need, rank].astype(int)
        step = lacking.step[finder]
        met = lacking.place_of(key_of(workload, step, result))
        # Within one step the needs are taken in the order of the tools.
        is_later = (met >= 0) & np.where(lacking.step[met] == step, met > finder, lacking.step[met] > step)
        searched = _not_met(len(lacking.step), finder[is_later], met[is_later])
        return lacking.where(searched), step[searched[finder]], result[searched[finder]]

    @cached_property
    def _lookalikes(self) -> Codes:
        """For each tool that is called: the others that best match the words of its name by BM25, and then -1."""
        table = self._workload.table
        declared = {tool.name: tool for toolset in table.catalogs.toolsets for tool in toolset}
        tools = [declared.get(name) or Tool(name) for name in table.tools]
        index = ToolIndex(tools, {tool.name: profile_of(tool) for tool in tools})
        every_called = np.unique(table.calls.tool)
        lookalikes = np.full((len(tools), min(len(tools), _CANDIDATES)), -1, np.int32)
        for start in range(0, len(every_called), _QUERIES_AT_ONCE):
            called = every_called[start : start + _QUERIES_AT_ONCE]
            scores = index.relevance(*bags_of([table.tools[column] for column in called]))
            scores[np.arange(len(called)), called] = 0
            best = np.argsort(-scores, axis=1, kind="stable")[:, :_CANDIDATES]
            lookalikes[called] = np.where(np.take_along_axis(scores, best, axis=1) > 0, best, -1)
        return lookalikes

    def _step_of_first_sibling(self, lacking: Events) -> Ints:
        """Tools of one server come in batches of a search's size."""
        key = key_of(self._workload, lacking.step, self._server[lacking.tool])
        order = np.lexsort((lacking.step, key))
        place = np.arange(len(order))
        rank = place - np.maximum.accumulate(place * starts_of_runs(key[order]))
        step = np.empty(len(order), int)
        step[order] = lacking.step[order][place - rank % _RESULTS]
        return step

    @cached_property
    def _server(self) -> Ints:
        """A number for each tool's. Without servers, a name's first word stands in."""
        table = self._workload.table
        names = [
            server or tool.replace(".", "_").partition("_")[0]
            for server, tool in zip(table.servers, table.tools, strict=True)
        ]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def _usual_step(self) -> tuple[Floats, Floats]:
        """The tokens that a step of each agent adds to the history, and writes."""
        workload = self._workload.whole
        later = ~workload.opens_thread
        growth = np.diff(workload.history_text, prepend=0).clip(0) * later
        steps = np.maximum(workload.by_agent(np.ones(len(later))), 1)
        usual_growth = workload.by_agent(growth) / np.maximum(workload.by_agent(later), 1)
        return usual_growth, workload.by_agent(workload.output) / steps


def _not_met(n_needs: int, earlier: Ints, later: Ints) -> Bools:
    """The needs that take a search, where a search for each `earlier` one would meet its `later` one.

    A need that is met makes no search of its own. Each round settles one more link of such chains, which have no loops.
    """
    searched = np.ones(n_needs, bool)
    while True:
        unmet = np.bincount(later[searched[earlier]], minlength=n_needs) == 0
        if (unmet == searched).all():
            return searched
        searched = unmet
