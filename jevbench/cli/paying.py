"""What the paying commands share: the account, the estimate, and asking a decision server."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from jevbench.cli.console import notice, progress
from jevbench.cli.options import Asking
from jevbench.cli.workbench import Workbench
from jevbench.errors import JevbenchError
from jevbench.prices import Price, PriceBook
from jevbench.providers import openrouter
from jevbench.providers.client import Client
from jevbench.providers.endpoint import DEFAULT_MODEL, Endpoint, decisions_endpoint
from jevbench.providers.ledger import FILE, Account, Ledger, Series
from jevbench.report import numbers
from jevbench.report.document import Document, Grid, Heading, Text
from jevbench.routers import jev
from jevbench.routers.answers import Answers
from jevbench.state.variants import Variant
from jevbench.storage import refuse_inside_git

_SECONDS_PER_ANSWER = 0.3


@contextmanager
def account_in(folder: Path, command: str, ceiling: float, elsewhere: float = 0.0) -> Iterator[Account]:
    refuse_inside_git(folder / FILE)
    with Ledger(folder) as ledger:
        yield Account(ledger, command, ceiling, elsewhere)


def spent_in(folder: Path, command: str) -> float:
    if ledger := Ledger.existing(folder):
        with ledger:
            return ledger.spent(command)
    return 0.0


def spend_text(account: Account) -> str:
    return f"{numbers.usd(account.spent)} of {account.ceiling:g}"


def note_surcharge(client: Client) -> None:
    if client.surcharge > 1 and client.price.input:
        notice(f"{client.model} charges {numbers.ratio(client.surcharge)} its known price; reservations allow for it.")


def add_estimate(document: Document, figures: dict[str, float], ceiling: float, spent: float, method: str) -> None:
    document.data["estimate"] = figures | {"ceiling_usd": ceiling, "spent_usd": spent}
    rows = [
        [
            name.replace("_", " ").replace("usd", "cost"),
            numbers.usd(value) if "usd" in name else numbers.amount(value, int(name == "minutes")),
        ]
        for name, value in figures.items()
    ]
    fits = "fits under" if spent + figures["usd"] <= ceiling else "would pass"
    document.add(
        Grid("Estimate", ["", "amount"], rows),
        Text(
            f"With {numbers.usd(spent)} already spent, that {fits} the ceiling of {numbers.usd(ceiling)} (--teto-usd)."
        ),
    )
    document.note(f"{method} Nothing was sent.")


class Asker:
    def __init__(self, bench: Workbench, asking: Asking, command: str, ceiling: float) -> None:
        self.bench, self.asking, self.command, self.ceiling = bench, asking, command, ceiling
        file = bench.file
        self.model = bench.routing.model or (file and file.model) or DEFAULT_MODEL
        self.endpoint = decisions_endpoint(bench.routing.endpoint or (file.endpoint if file else None))

    def owns(self, answers: Answers) -> bool:
        return (answers.model, answers.server) == (self.model, self.endpoint.name)

    def _price(self) -> Price:
        return PriceBook(self.asking.price or ()).require(self.model, decides=True)

    def _plan(self, variants: list[Variant], half: str) -> jev.Plan:
        bench, asking = self.bench, self.asking
        rows = bench.view.oldest_first(bench.table.steps.row[bench.table.half(half)])[: asking.limit]
        if not len(rows):
            raise JevbenchError(f"{bench.manifest.name} has no step to ask about in that half. Try --metade ambas.")
        filed = {
            variant.name: {
                step for step, answer in bench.recorded.from_file(variant.name).items() if answer.status == "ok"
            }
            for variant in (variants if self.model == DEFAULT_MODEL else ())
        }
        series = [Series(self.endpoint.name, self.model, variant.name) for variant in variants]
        return jev.Plan(bench.view.snapshot, rows, series, filed, asking.repeat, asking.max_state_bytes)

    def estimate(self, document: Document, variants: list[Variant], half: str) -> None:
        price = self._price()
        tally = jev.estimate(self._plan(variants, half), Ledger.existing(self.bench.folder))
        figures = {
            "requests": tally.requests,
            "duplicates": tally.duplicates,
            "already_answered": tally.answered,
            "too_large": tally.unsendable,
            "to_send": tally.to_send,
            "masked_credentials": tally.masked,
            "tokens": tally.tokens,
            "usd": price.of(tally.tokens, 0),
            "minutes": math.ceil(tally.to_send / self.asking.concurrency) * _SECONDS_PER_ANSWER / 60,
        }
        names = ", ".join(variant.name for variant in variants)
        document.add(Text(f"Router jev ({self.model} at {self.endpoint.name}), variant {names}."))
        method = f"A token is taken as 4 characters, and an answer as 300 ms. {tally.problem or ''}".strip()
        add_estimate(document, figures, self.ceiling, self.spent(), method)

    def spent(self) -> float:
        return spent_in(self.bench.folder, self.command) + self.bench.recorded.spent_in_files

    def ask(self, document: Document, variants: list[Variant], half: str) -> JevbenchError | None:
        """Returns why the run is incomplete, to be raised once the report is out."""
        asking, plan = self.asking, self._plan(variants, half)
        price, endpoint = self._price(), self.endpoint.with_key(asking.key_file)
        used_before = openrouter.key_usage(endpoint)
        with account_in(self.bench.folder, self.command, self.ceiling, self.bench.recorded.spent_in_files) as account:
            client = Client(endpoint, self.model, price, account, asking.concurrency, asking.timeout_ms / 1000)
            with progress("Asking", len(plan), lambda: spend_text(account)) as advance:
                tally, stop = jev.ask(plan, client, asking.concurrency, advance)
            notice(
                f"{self.model}: {tally.answered:,} already answered, {tally.duplicates:,} duplicates, "
                f"{numbers.counted(tally.masked, 'credential')} masked. This run cost "
                f"{numbers.usd(tally.budget.spent)}; {spend_text(account)} is spent."
            )
            note_surcharge(client)
            if tally.failed:
                notice(f"{numbers.counted(tally.failed, 'request')} failed, the first with: {tally.first_failure}")
            if tally.problem and not stop:
                notice(f"{tally.unsendable:,} requests were not sent, and count as failed. {tally.problem}")
            document.data["spend"] = {
                "usd": account.spent,
                "ceiling_usd": self.ceiling,
                "masked_credentials": tally.masked,
            }
            if asking.repeat > 1:
                self._stability(document, jev.changed_answers(plan, account.ledger))
        if used_before is not None and (used := openrouter.key_usage(endpoint)) is not None:
            notice(f"The key's own usage, which lags, rose by {numbers.usd(used - used_before)}.")
        return stop

    def _stability(self, document: Document, changes: dict[str, tuple[int, int]]) -> None:
        from jevbench.measure.intervals import by_group, grouped_rate

        view = self.bench.view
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

    def audit(self, document: Document) -> None:
        endpoint: Endpoint = self.endpoint.with_key(self.asking.key_file)
        filed = (
            answer for name in self.bench.recorded.files for answer in self.bench.recorded.from_file(name).values()
        )
        declared = {answer.geracao: answer.custoUsd or 0.0 for answer in filed if answer.geracao}
        if ledger := Ledger.existing(self.bench.folder):
            with ledger:
                declared |= dict(ledger.generations(endpoint.name))
        found = openrouter.audit(endpoint, declared)
        document.data["audit"] = vars(found)
        document.add(
            Heading("Cost audit"),
            Text(
                f"{found.compared:,} requests compared: the ledger has {numbers.usd(found.declared)} and the provider "
                f"billed {numbers.usd(found.billed)}; {found.differing:,} differ. {found.not_yet_listed:,} are not "
                "listed yet, which can take some minutes."
            ),
        )
