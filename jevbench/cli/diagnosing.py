"""Chooses, prices and runs the sessions that `psicologo` analyses."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from jevbench.cli.console import notice, progress
from jevbench.cli.paying import account_in, add_estimate, note_surcharge, spend_text, spent_in
from jevbench.cli.workbench import Workbench
from jevbench.diagnose.analysis import Tier, Triage, analyse
from jevbench.diagnose.hypotheses import DEFINITION
from jevbench.diagnose.report import add_run
from jevbench.diagnose.sessions import Session, sessions
from jevbench.diagnose.store import Store
from jevbench.errors import JevbenchError, UsageError
from jevbench.jsontext import encode
from jevbench.model import BYTES_PER_TOKEN
from jevbench.prices import PriceBook
from jevbench.providers.batch import outage, run_jobs
from jevbench.providers.chat import CHAT_TIMEOUT
from jevbench.providers.client import Client
from jevbench.providers.endpoint import chat_endpoint
from jevbench.providers.faults import Fault
from jevbench.providers.ledger import Ledger
from jevbench.report.document import Document
from jevbench.sources import endings
from jevbench.sources.paths import read_text

if TYPE_CHECKING:
    from jevbench.cli.psicologo import Diagnosis

_COMMAND = "psicologo"
_REPLY_TOKENS, _REPLY_SECONDS = 700, 20


class Diagnosing:
    def __init__(self, bench: Workbench, settings: "Diagnosis") -> None:
        self.bench, self.settings = bench, settings
        self.store = Store.existing(bench.folder)
        self._wanted = set(bench.view.conversations["session"])
        if unknown := set(settings.sessions or ()) - self._wanted:
            raise UsageError(f"There is no session {min(unknown)!r}. `jevbench psicologo --relatorio` lists them.")
        if bench.keep is not None:
            self._wanted = set(bench.view.of_conversation("session").filter(bench.keep))
        self._wanted &= set(settings.sessions or self._wanted)

    @cached_property
    def triage(self) -> Triage:
        given, book = self.settings, PriceBook(self.settings.price or ())
        light = Tier(
            "light", given.light_model, given.light_iterations, given.light_usd, book.require(given.light_model)
        )
        heavy = Tier(
            "heavy", given.heavy_model, given.heavy_iterations, given.heavy_usd, book.require(given.heavy_model)
        )
        return Triage(light, heavy, given.heavy_from, given.max_tokens, read_text(given.rules) if given.rules else None)

    @cached_property
    def _missed(self) -> dict[str, str]:
        bench = self.bench
        if not (routers := bench.jev()):
            return {}
        menus, ids = bench.study.menus(bench.study.best_variant(routers[0]), "P3"), bench.view.steps["id"]
        missed = np.flatnonzero(bench.table.has_tool & menus.restricted & ~menus.fully_covered["equivalence"])
        return {ids[int(bench.table.steps.row[step])]: ", ".join(menus.names(step)) for step in missed.tolist()}

    def _sessions(self) -> Iterator[Session]:
        found = (
            session for session in sessions(self.bench.view.snapshot, self._missed) if session.name in self._wanted
        )
        return islice(found, self.settings.limit)

    def _current(self, session: Session) -> int | None:
        found = self.store.current(session.key) if self.store else None
        return found["id"] if found else None

    def _is_due(self, session: Session) -> bool:
        is_finished = session.ending != endings.OPEN and not session.is_empty
        return is_finished and (self.settings.reanalyze or self._current(session) is None)

    def estimate(self, document: Document) -> None:
        triage, total = self.triage, 0
        due: list[tuple[Tier, int]] = []
        for session in self._sessions():
            total += 1
            if self._is_due(session):
                size = len(encode([triage.context(session, self.store).messages, DEFINITION]))
                due.append((triage.tier(session), math.ceil(size / BYTES_PER_TOKEN)))
        figures = {
            "sessions": total,
            "light": sum(tier is triage.light for tier, _ in due),
            "heavy": sum(tier is triage.heavy for tier, _ in due),
            "tokens": sum(tokens for _, tokens in due),
            "usd": sum(tier.price.of(tokens, _REPLY_TOKENS) for tier, tokens in due),
            "usd_at_most": sum(tier.usd for tier, _ in due),
            "minutes": len(due) * _REPLY_SECONDS / self.settings.concurrency / 60,
        }
        method = f"One call a session, with a reply of {_REPLY_TOKENS} tokens in {_REPLY_SECONDS} s."
        add_estimate(document, figures, self.settings.ceiling, spent_in(self.bench.folder, _COMMAND), method)

    def run(self) -> JevbenchError | None:
        settings, triage = self.settings, self.triage
        # Noted first, so that of two processes told to reanalyze only one supersedes each analysis.
        due = {session.key: self._current(session) for session in self._sessions() if self._is_due(session)}
        if not due:
            return None
        server, done = chat_endpoint(settings.chat_endpoint).with_key(settings.key_file), 0
        failed: list[str] = []
        with (
            account_in(self.bench.folder, _COMMAND, settings.ceiling) as account,
            progress("Analysing", len(due), lambda: spend_text(account)) as advance,
        ):
            store = self.store = Store(self.bench.folder)
            clients = {
                tier.name: Client(server, tier.model, tier.price, account, settings.concurrency, CHAT_TIMEOUT)
                for tier in (triage.light, triage.heavy)
            }

            async def work(session: Session) -> Fault | None:
                nonlocal done
                fault, before = None, due[session.key]
                with account.ledger.claim(session.key) as mine:
                    if mine and self._current(session) == before:
                        fault = await analyse(session, triage, clients[triage.tier(session).name], store, before)
                        failed.extend([session.name] * (self._current(session) == before))
                advance(done := done + 1)
                return fault

            jobs = (session for session in self._sessions() if session.key in due)
            stop, unanswered = run_jobs(jobs, work, list(clients.values()), settings.concurrency)
            notice(f"{spend_text(account)} is spent.")
            for client in clients.values():
                note_surcharge(client)
        if stop or unanswered:
            return stop or outage(unanswered[0][1])
        return (
            JevbenchError(f"{len(failed)} sessions got no valid analysis. The same command tries them again.")
            if failed
            else None
        )

    def report(self, document: Document) -> None:
        rows = []
        for session in self._sessions():
            analysis = self.store.current(session.key) if self.store else None
            failures = self.store.failures(session.key) if self.store else []
            if analysis:
                result = "analysed" + ", from a shortened log" * analysis["shortened"]
                if analysis["events"] < len(session.events):
                    result += f", at {analysis['events']} events; --reanalyze reads the rest"
            elif session.ending == endings.OPEN or session.is_empty:
                result = "nothing to analyse" if session.is_empty else "still open"
            else:
                result = "failed" if failures else "not analysed"
            facts = {"session": session.name, "ending": session.ending, "events": len(session.events), "result": result}
            rows.append(facts | {"tier": analysis and analysis["tier"], "analysis": analysis, "failures": failures})
        ledger = Ledger.existing(self.bench.folder)
        add_run(document, rows, ledger.spend_by_tag(_COMMAND) if ledger else {})
