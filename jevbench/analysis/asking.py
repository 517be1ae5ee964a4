"""Asks a decision server about the selected steps: the estimate, the paid run, and the audit of its cost."""

import math

import numpy as np

from jevbench.analysis.lineup import AnswersByRouter, RouterLineup
from jevbench.analysis.settings import JevSettings
from jevbench.analysis.spending import Spending, note_surcharge, spend_text
from jevbench.errors import JevbenchError
from jevbench.measure.intervals import by_group, grouped_rate
from jevbench.prices import Price, PriceBook
from jevbench.providers import openrouter
from jevbench.providers.client import Client
from jevbench.providers.endpoint import DEFAULT_MODEL, decisions_endpoint
from jevbench.providers.ledger import Ledger, Series
from jevbench.report import numbers
from jevbench.report.document import Document, Heading, Text
from jevbench.report.snapshot import begin
from jevbench.routers import jev
from jevbench.state.variants import Variant

_SECONDS_PER_ANSWER = 0.3


class JevQuestions:
    """One command's questions to a decision server, under that command's ceiling."""

    def __init__(self, lineup: RouterLineup, settings: JevSettings, command: str, ceiling: float) -> None:
        self._lineup, self._settings, self._command, self._ceiling = lineup, settings, command, ceiling
        self._steps, self._recorded, file = lineup.steps, lineup.recorded, lineup.file
        self.model = lineup.choice.model or (file and file.model) or DEFAULT_MODEL
        self.endpoint = decisions_endpoint(lineup.choice.endpoint or (file.endpoint if file else None))

    @property
    def may_ask(self) -> bool:
        return self._lineup.may_ask_jev(self._settings.key_file)

    @property
    def spending(self) -> Spending:
        return Spending(self._recorded.ledger_folder, self._command, self._ceiling, self._recorded.files.spent)

    def answers(self, variants: list[Variant]) -> AnswersByRouter:
        """Those recorded from this very model and server."""
        asked = self.model, self.endpoint.name
        return [found for found in self._lineup.from_jev(variants) if (found[0].model, found[0].server) == asked]

    def estimate(self, variants: list[Variant], half: str) -> Document:
        price = self._price()
        tally = jev.estimate(self._plan(variants, half), Ledger.existing(self._recorded.ledger_folder))
        figures = {
            "requests": tally.requests,
            "duplicates": tally.duplicates,
            "already_answered": tally.answered,
            "too_large": tally.unsendable,
            "to_send": tally.to_send,
            "masked_credentials": tally.masked,
            "tokens": tally.tokens,
            "usd": price.of(tally.tokens, 0),
            "minutes": math.ceil(tally.to_send / self._settings.concurrency) * _SECONDS_PER_ANSWER / 60,
        }
        document, names = begin(self._command, self._steps.manifest), ", ".join(variant.name for variant in variants)
        document.add(Text(f"Router jev ({self.model} at {self.endpoint.name}), variant {names}."))
        method = f"A token is taken as 4 characters, and an answer as 300 ms. {tally.problem or ''}".strip()
        self.spending.add_estimate(document, figures, method)
        return document

    def ask(self, document: Document, variants: list[Variant], half: str) -> JevbenchError | None:
        """Returns why the run is incomplete, to be raised once the report is out."""
        settings, observer, plan = self._settings, self._steps.observer, self._plan(variants, half)
        price, endpoint = self._price(), self.endpoint.with_key(settings.key_file)
        used_before = openrouter.key_usage(endpoint)
        with self.spending.account() as account:
            client = Client(endpoint, self.model, price, account, settings.concurrency, settings.timeout_ms / 1000)
            with observer.progress("Asking", len(plan), lambda: spend_text(account)) as advance:
                tally, stop = jev.ask(plan, client, settings.concurrency, advance)
            observer.notice(
                f"{self.model}: {tally.answered:,} already answered, {tally.duplicates:,} duplicates, "
                f"{numbers.counted(tally.masked, 'credential')} masked. This run cost "
                f"{numbers.usd(tally.budget.spent)}; {spend_text(account)} is spent."
            )
            note_surcharge(client, observer)
            if tally.failed:
                failed = numbers.counted(tally.failed, "request")
                observer.notice(f"{failed} failed, the first with: {tally.first_failure}")
            if tally.problem and not stop:
                observer.notice(f"{tally.unsendable:,} requests were not sent, and count as failed. {tally.problem}")
            document.data["spend"] = {
                "usd": account.spent,
                "ceiling_usd": self._ceiling,
                "masked_credentials": tally.masked,
            }
            if settings.repeat > 1:
                self._add_repeats(document, jev.changed_answers(plan, account.ledger))
        if used_before is not None and (used := openrouter.key_usage(endpoint)) is not None:
            observer.notice(f"The key's own usage, which lags, rose by {numbers.usd(used - used_before)}.")
        return stop

    def audit(self) -> Document:
        """Compares each recorded cost with what the provider says that it billed."""
        endpoint, declared = self.endpoint.with_key(self._settings.key_file), self._recorded.files.costs_by_generation()
        if ledger := Ledger.existing(self._recorded.ledger_folder):
            with ledger:
                declared |= dict(ledger.generations(endpoint.name))
        found, document = openrouter.audit(endpoint, declared), begin(self._command, self._steps.manifest)
        document.data["audit"] = vars(found)
        document.add(
            Heading("Cost audit"),
            Text(
                f"{found.compared:,} requests compared: the ledger has {numbers.usd(found.declared)} and the provider "
                f"billed {numbers.usd(found.billed)}; {found.differing:,} differ. {found.not_yet_listed:,} are not "
                "listed yet, which can take some minutes."
            ),
        )
        return document

    def _price(self) -> Price:
        return PriceBook(self._settings.prices or ()).require(self.model, decides=True)

    def _plan(self, variants: list[Variant], half: str) -> jev.Plan:
        view, table, settings = self._steps.view, self._lineup.table, self._settings
        rows = view.oldest_first(table.steps.row[table.half(half)])[: settings.limit]
        if not len(rows):
            name = self._steps.manifest.name
            raise JevbenchError(f"{name} has no step to ask about in that half. Try --half both.")
        filed = {}
        if self.model == DEFAULT_MODEL:
            filed = {variant.name: self._recorded.files.answered_steps(variant.name) for variant in variants}
        series = [Series(self.endpoint.name, self.model, variant.name) for variant in variants]
        return jev.Plan(
            view.snapshot, rows, series, filed, self._lineup.shortlists, settings.repeat, settings.max_state_bytes
        )

    def _add_repeats(self, document: Document, changes: dict[str, tuple[int, int]]) -> None:
        view = self._steps.view
        group = view.table.steps.group[[view.row_of[step] for step in changes]]
        changed, compared = (by_group(column, group)[0] for column in np.array(list(changes.values()), float).T)
        found = grouped_rate(changed[compared > 0], compared[compared > 0])
        document.data["repeat"] = {
            "changed": found.hits,
            "n": found.n,
            "value": found.value,
            "clustered": found.clustered,
        }
        document.add(Heading("Repeats"), Text(f"Asked again, the router changed its choice in {numbers.rate(found)}."))
