"""The recorded steps as the cost model needs them: counted tokens where the log has them, estimates elsewhere."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jevbench.abilities import abilities_of
from jevbench.arrays import Bools, Floats, Ints, filled_in, numbered, or_zero, slim, starts_of_runs
from jevbench.cost.assumptions import LEAST, Assumptions
from jevbench.cost.clients import Client, clients
from jevbench.cost.definitions import Declared, DefinitionTokens
from jevbench.cost.setup import END, HISTORY, Definitions, Setup, Timeline
from jevbench.cost.sizes import TokenRates, fit_rates, medians, with_one_rate
from jevbench.cost.tariffs import Tariffs
from jevbench.prices import Price
from jevbench.snapshot.table import Table, Tariff

if TYPE_CHECKING:  # the bill alone need not load SciPy
    from jevbench.measure.study import Menus

_MOST_UNPRICED = 0.05  # of the input


class Workload:
    """Arrays have one entry a step, unless they say otherwise."""

    def __init__(self, table: Table, price_of: Callable[[Tariff], Price | None], as_model: str | None = None) -> None:
        """With `as_model`, every step is priced as a call to that model, and recorded cache hits no longer apply."""
        self.table, self.repriced = table, as_model is not None
        usage = table.usage
        self.models = [as_model or model for model in table.models]
        self.abilities = list(map(abilities_of, self.models))
        self.recorded: Bools = usage.input_tokens > 0
        self.cache_recorded: Bools = self.recorded & ~np.isnan(usage.cache_read) & (not self.repriced)
        self.cached_tokens = or_zero(usage.cache_read) + or_zero(usage.cache_write)
        self.tariffs = self._tariffs(lambda tariff: price_of(Tariff(as_model) if as_model else tariff))
        self.priced: Bools = self.tariffs.priced[usage.tariff]
        self._tokens: dict[tuple[float, int, float], DefinitionTokens] = {}

    def _tariffs(self, price_of: Callable[[Tariff], Price | None]) -> Tariffs:
        table = self.table
        uses_cache = np.bincount(table.usage.tariff, self.cached_tokens, len(table.tariffs)) > 0
        prices = [
            # Cached tokens at no known price would be a guess.
            price if price and (price.cache or not cached or self.repriced) else None
            for price, cached in zip(map(price_of, table.tariffs), uses_cache, strict=True)
        ]
        return Tariffs(prices, [price.cache if price else None for price in prices])

    @property
    def whole(self) -> "Workload":
        """What estimates are made from: itself, unless it is an excerpt."""
        return self

    @cached_property
    def declared(self) -> Declared:
        return Declared.of(self.table)

    @cached_property
    def rates(self) -> TokenRates:
        table, usage, declared = self.table, self.table.usage, self.declared
        is_plain = ~declared.deferred.any(axis=1) & ~table.catalogs.inferred
        plain_bytes = np.where(is_plain, declared.size.sum(1), np.nan)[table.steps.catalog]
        counted_by = [abilities_of(model) for model in table.models]
        has_counts = np.bincount(usage.model, self.recorded, len(table.models)) > 0
        counted_by = [
            own if kept else new for own, new, kept in zip(counted_by, self.abilities, has_counts, strict=True)
        ]
        rates = fit_rates(table, counted_by, self.recorded & (usage.searches == 0), plain_bytes)
        if (of_client := np.isin(table.catalogs.families, list(clients()))).any():
            shown = np.where(declared.deferred, declared.name, declared.size).sum(1)
            shown = np.where(of_client & ~table.catalogs.inferred, shown, np.nan)[table.steps.catalog]
            return with_one_rate(rates, table, self.recorded & table.opens_execution, shown)
        return rates

    @cached_property
    def _rows(self) -> tuple[Ints, Ints]:
        """What is learned from tuning differs by fold, so definitions are kept for each catalog in each fold."""
        return numbered(self.table.steps.catalog * (self.table.n_folds + 1) + self.table.fold)

    @property
    def row(self) -> Ints:
        return self._rows[1]

    @cached_property
    def row_catalog(self) -> Ints:
        return self._rows[0] // (self.table.n_folds + 1)

    @cached_property
    def row_fold(self) -> Ints:
        return self._rows[0] % (self.table.n_folds + 1)

    @cached_property
    def row_agent(self) -> Ints:
        agents: Ints = np.zeros(len(self.row_catalog), int)
        agents[self.row] = self.table.steps.agent
        return agents

    @cached_property
    def definitions(self) -> Definitions:
        catalog = self.row_catalog
        return Definitions(offered=self.table.catalogs.offered[catalog], deferred=self.declared.deferred[catalog])

    @cached_property
    def timeline(self) -> Timeline:
        table, usage = self.table, self.table.usage
        thread = np.cumsum(table.opens_execution | usage.compacted) - 1
        # Within a thread time only moves on, whatever the clocks said, and an undated step is dated as the one before.
        known = ~np.isnan(usage.at)
        at, opens = np.where(known, usage.at, -np.inf), starts_of_runs(thread)
        goes_back = np.bincount(thread[1:], (at[1:] < at[:-1]) & ~opens[1:], thread[-1] + 1) > 0
        steps = np.flatnonzero(goes_back[thread])
        moments, rank = np.unique(at[steps], return_inverse=True)
        offset = thread[steps] * len(moments)
        at[steps] = moments[np.maximum.accumulate(offset + rank) - offset]
        earliest = np.minimum.reduceat(np.where(known, at, np.inf), np.flatnonzero(opens))
        at = np.maximum(at, earliest[thread])
        tenant = table.steps.agent * len(table.models) + usage.model
        return Timeline(thread, tenant, usage.tariff, np.where(np.isfinite(at), at, np.nan))

    @cached_property
    def opens_thread(self) -> Bools:
        return starts_of_runs(self.timeline.thread)

    @cached_property
    def opener(self) -> Ints:
        """The first step of each step's thread."""
        return np.flatnonzero(self.opens_thread)[self.timeline.thread]

    def so_far(self, values: Floats) -> Floats:
        """The running sum within each thread."""
        total = np.cumsum(values)
        running: Floats = total - (total - values)[self.opener]
        return running

    def by_agent(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.table.steps.agent, values, len(self.table.agents)).astype(float)

    def mostly(self, steps: Bools) -> Bools:
        """The agents of whose steps over half are these."""
        return 2 * self.by_agent(steps) > self.by_agent(np.ones(len(steps)))

    def ability(self, name: str) -> np.ndarray:
        """A field of `Abilities`, for each step."""
        return np.array([getattr(model, name) for model in self.abilities]).take(self.table.usage.model)

    def defers_like(self, api: str | None = None) -> Bools:
        """The steps whose model can defer a definition: in this API's way, or in any."""
        able = [model.deferral == api if api else bool(model.deferral) for model in self.abilities]
        return np.array(able, bool).take(self.table.usage.model)

    @cached_property
    def families(self) -> list[str]:
        """Each agent's."""
        families = [""] * len(self.table.agents)
        for agent, catalog in zip(self.row_agent, self.row_catalog, strict=True):
            families[agent] = self.table.catalogs.families[catalog]
        return families

    @cached_property
    def clients(self) -> list[Client | None]:
        """Each agent's; None for the user's own code."""
        return [clients().get(family) for family in self.families]

    def agents_where(self, setting: str | None = None) -> Bools:
        """The agents that are the user's own code, and those whose client has this setting."""
        return np.array([client is None or bool(setting and getattr(client, setting)) for client in self.clients])

    def audience(self, agent: int) -> str:
        """Whom advice for this agent is worded for: its client, or the API of its commonest model."""
        if self.clients[agent]:
            return self.families[agent]
        model = np.bincount(self.table.usage.model[self.table.steps.agent == agent]).argmax()
        return self.abilities[model].deferral or ""

    @cached_property
    def agents_by_client(self) -> list[Bools]:
        """A client's agents share its settings."""
        families = np.array(self.families)
        return [families == family for family in clients() if family in self.families]

    def pooled(self, by_agent: np.ndarray, reduce: Callable[..., np.ndarray]) -> np.ndarray:
        """The same, but that each agent of a client has the sum, or the most, of them all."""
        pooled = by_agent.copy()
        for agents in self.agents_by_client:
            pooled[agents] = reduce(by_agent[agents], axis=0)
        return pooled

    @cached_property
    def is_timed(self) -> Bools:
        """For each agent: its steps have times of their own, and not one for a whole run."""
        later = ~self.opens_thread
        moves = later & (np.diff(self.timeline.at, prepend=np.nan) > 0)
        return self.mostly(~np.isnan(self.timeline.at)) & (2 * self.by_agent(moves) >= self.by_agent(later))

    def doubtful(self, assumptions: Assumptions) -> Bools:
        """The steps at which a hit fails if the log cannot confirm it: at the cold end, one in four."""
        steps: Bools = (np.arange(len(self.table)) % 4 == 3) & assumptions.few_hits
        return steps

    @cached_property
    def history_kept(self) -> Floats:
        """The place up to which a prompt can repeat the one before: a history that shrank was rewritten."""
        usage = self.table.usage
        shrank = (np.diff(usage.input_tokens, prepend=0) < 0) & (np.diff(self.table.steps.catalog, prepend=0) == 0)
        after_hosted_search = np.roll((usage.searches > 0) & ~usage.only_searches, 1)  # its count sums several passes
        return np.where(shrank & ~after_hosted_search, HISTORY, END)

    def menu_tokens(self, menus: "Menus", setup: Setup) -> Floats:
        """What each step's menu takes of the set-up's tools."""
        sizes = self.definition_tokens(setup.assumptions)
        by_catalog = np.zeros(self.declared.size.shape)
        by_catalog[self.row_catalog] = sizes.shown(self.definitions)
        share = menus.tokens(by_catalog) / np.maximum(by_catalog.sum(1), 1)[self.table.steps.catalog]
        return setup.tools.tokens * np.where(menus.restricted, share, 1)

    @cached_property
    def knows_catalog(self) -> Bools:
        """For each agent: its tools are listed somewhere, and not inferred from its calls."""
        return self.mostly(~self.table.catalogs.inferred[self.table.steps.catalog])

    @cached_property
    def sizes_known(self) -> bool:
        return not np.isnan(self.declared.size[self.row_catalog][~self.definitions.deferred]).any()

    @cached_property
    def system_text(self) -> Floats:
        """Tokens of the system prompt, as far as the log holds it."""
        return self.table.usage.system_chars * self.rates.prose

    @cached_property
    def history_text(self) -> Floats:
        chars = self.table.usage.history_chars
        opening = chars[self.opener]
        tokens: Floats = opening * self.rates.prose + (chars - opening).clip(0) * self.rates.history
        return tokens

    def definition_tokens(self, assumptions: Assumptions) -> DefinitionTokens:
        key = assumptions.unknown_definition_tokens, assumptions.built_in_size, assumptions.definition_scale
        if key not in self._tokens:
            self._tokens[key] = self._definition_tokens(*key)
        return self._tokens[key]

    @cached_property
    def _room(self) -> tuple[Floats, Floats]:
        """The tokens that a prompt leaves for definitions: at each step, and usually under each catalog."""
        prompt = np.where(self.recorded, self.table.usage.input_tokens, np.inf)
        least_system = np.array([client.least_system_bytes if client else 0 for client in self.clients])
        system = np.where(
            self.system_text > 0, self.system_text, least_system[self.table.steps.agent] * self.rates.prose
        )
        # Half of the text's estimate is surely there.
        room = (prompt - (system + self.history_text) / 2).clip(0)
        same_catalog = self.table.steps.catalog == self.table.steps.catalog[self.opener]
        room = np.minimum(room, np.where(same_catalog, room[self.opener], np.inf))
        return room, medians(room, self.table.steps.catalog, len(self.declared.size))

    def _definition_tokens(self, unknown_tokens: float, built_in_size: int, factor: float) -> DefinitionTokens:
        """Loaded definitions can be no larger than what the first prompt of their thread has room for."""
        declared, catalog, row = self.declared, self.row_catalog, self.row
        steps = np.bincount(row)
        rate = np.bincount(row, self.rates.definitions) / steps
        known = declared.size_at(built_in_size)[catalog] * (factor * rate[:, None])
        shows_summary = np.bincount(row, self.defers_like("openai")) * 2 > steps
        shows_name = ~self.agents_where()[self.row_agent]
        # A summary is prose, which takes more tokens a byte than a schema does.
        prose = np.bincount(row, self.rates.prose) / steps
        summaries = np.fmin(declared.summary[catalog] * (prose * shows_summary)[:, None], known)
        stubs = np.where(shows_name[:, None], declared.name[catalog] * rate[:, None], summaries)

        room, usual_room = self._room
        deferred, unknown = self.definitions.deferred, np.isnan(known)
        surely = np.nan_to_num(declared.size_at(LEAST)[catalog]) * (factor * rate[:, None])
        taken = np.where(deferred, stubs, surely).sum(1)
        left = usual_room[catalog] - taken
        fits = left.clip(0) / np.maximum((unknown & ~deferred).sum(1), 1)
        guess = np.where(deferred, unknown_tokens, np.minimum(unknown_tokens, fits)[:, None])
        loaded = np.where(unknown, guess, known)

        scale = self.rates.definitions / rate[row]
        total = np.where(deferred, stubs, loaded).sum(1)[row] * scale
        return DefinitionTokens(loaded, stubs, row, slim(scale * np.minimum(1, room / np.maximum(total, 1))))

    @cached_property
    def step_output(self) -> Floats:
        usage = self.table.usage
        counted = usage.output_tokens
        return filled_in(counted, ~np.isnan(counted), lambda: usage.reply_chars * self.rates.prose)

    @cached_property
    def output(self) -> Floats:
        """With a share of what only a run's total holds: Claude Code's stream gives each step a partial count."""
        usage, charges = self.table.usage, self.table.charges
        if np.isnan(usage.session_output).all():
            return self.step_output
        steps = np.bincount(usage.session)[usage.session]
        counted = self.step_output + np.bincount(charges.step, charges.output_tokens, len(steps))
        missing = (
            usage.session_output * steps / usage.session_steps - np.bincount(usage.session, counted)[usage.session]
        )
        output: Floats = self.step_output + or_zero(missing).clip(0) / steps
        return output

    @cached_property
    def is_priced(self) -> bool:
        return self.are_priced(np.ones(len(self.table), bool))

    def are_priced(self, steps: Bools) -> bool:
        """Whether so little of these steps' input lacks a price that their bill can be stated."""
        counted = self.table.usage.input_tokens
        prompt = filled_in(counted, self.recorded, lambda: self.system_text + self.history_text + 1)
        return bool(
            self.priced[steps].any() and prompt[steps & ~self.priced].sum() <= _MOST_UNPRICED * prompt[steps].sum()
        )

    @cached_property
    def seconds_per_call(self) -> float | None:
        gaps = np.diff(self.table.usage.at)[~self.table.opens_execution[1:]]
        gaps = gaps[gaps > 0]
        return float(np.median(gaps)) if len(gaps) else None
