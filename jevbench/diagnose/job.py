"""The work of `jevbench diagnose`: chooses the sessions, and prices, runs and reports their analysis."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from jevbench.analysis.documents import JobResult
from jevbench.analysis.lineup import RouterLineup
from jevbench.analysis.misses import menus_that_missed
from jevbench.analysis.selection import SelectedSteps
from jevbench.analysis.spending import Spending, note_surcharge, spend_text
from jevbench.diagnose.analysis import Tier, Triage, analyse
from jevbench.diagnose.hypotheses import DEFINITION
from jevbench.diagnose.report import add_run
from jevbench.diagnose.sessions import Session, sessions
from jevbench.diagnose.settings import DiagnosisSettings
from jevbench.diagnose.store import Store
from jevbench.errors import JevbenchError, UsageError
from jevbench.jsontext import Json, encode
from jevbench.model import BYTES_PER_TOKEN
from jevbench.prices import PriceBook
from jevbench.providers.batch import outage, run_jobs
from jevbench.providers.chat import CHAT_TIMEOUT
from jevbench.providers.client import Client
from jevbench.providers.endpoint import chat_endpoint
from jevbench.providers.faults import Fault
from jevbench.providers.ledger import Ledger
from jevbench.report.document import Document
from jevbench.report.snapshot import begin
from jevbench.sources import endings
from jevbench.sources.paths import read_text

_COMMAND = "psicologo"
_REPLY_TOKENS, _REPLY_SECONDS = 700, 20


class Diagnosis:
    """Has a chat model explain each finished session that holds one of these steps."""

    def __init__(self, steps: SelectedSteps, settings: DiagnosisSettings) -> None:
        steps.announce()
        self._steps, self._settings = steps, settings
        self._store = Store.existing(steps.ledger_folder)
        self._spending = Spending(steps.ledger_folder, _COMMAND, settings.ceiling)
        self._wanted = set(steps.view.conversations["session"])
        if unknown := set(settings.sessions or ()) - self._wanted:
            raise UsageError(f"There is no session {min(unknown)!r}. `jevbench diagnose --report-only` lists them.")
        if steps.keep is not None:
            self._wanted = set(steps.view.of_conversation("session").filter(steps.keep))
        if settings.sessions:
            self._wanted &= set(settings.sessions)

    def estimate(self) -> Document:
        """Of the sessions that are due."""
        triage, total = self._triage, 0
        due: list[tuple[Tier, int]] = []
        for session in self._sessions():
            total += 1
            if self._is_due(session):
                size = len(encode([triage.context(session, self._store).messages, DEFINITION]))
                due.append((triage.tier(session), math.ceil(size / BYTES_PER_TOKEN)))
        figures = {
            "sessions": total,
            "light": sum(tier is triage.light for tier, _ in due),
            "heavy": sum(tier is triage.heavy for tier, _ in due),
            "tokens": sum(tokens for _, tokens in due),
            "usd": sum(tier.price.of(tokens, _REPLY_TOKENS) for tier, tokens in due),
            "usd_at_most": sum(tier.usd for tier, _ in due),
            "minutes": len(due) * _REPLY_SECONDS / self._settings.concurrency / 60,
        }
        document = begin(_COMMAND, self._steps.manifest)
        method = f"One call a session, with a reply of {_REPLY_TOKENS} tokens in {_REPLY_SECONDS} s."
        self._spending.add_estimate(document, figures, method)
        return document

    def run(self) -> JobResult:
        """Buys the analyses that are due, and reports."""
        return self._report(stop=self._buy())

    def report(self) -> JobResult:
        """On the analyses that are stored."""
        return self._report(stop=None)

    @cached_property
    def _triage(self) -> Triage:
        given, book = self._settings, PriceBook(self._settings.prices or ())

        def tier(name: str, model: str, iterations: int, usd: float) -> Tier:
            return Tier(name=name, model=model, iterations=iterations, usd=usd, price=book.require(model))

        return Triage(
            light=tier("light", given.light_model, given.light_iterations, given.light_usd),
            heavy=tier("heavy", given.heavy_model, given.heavy_iterations, given.heavy_usd),
            heavy_from=given.heavy_from,
            max_tokens=given.max_tokens,
            rules=read_text(given.rules) if given.rules else None,
        )

    @cached_property
    def _missed(self) -> dict[str, str]:
        return menus_that_missed(RouterLineup(self._steps))

    def _sessions(self) -> Iterator[Session]:
        every = sessions(self._steps.view.snapshot, self._missed)
        return islice((session for session in every if session.name in self._wanted), self._settings.limit)

    def _current(self, session: Session) -> int | None:
        """The id of the session's standing analysis."""
        found = self._store.current(session.key) if self._store else None
        return found["id"] if found else None

    def _is_due(self, session: Session) -> bool:
        is_finished = session.ending != endings.OPEN and not session.is_empty
        return is_finished and (self._settings.reanalyze or self._current(session) is None)

    def _buy(self) -> JevbenchError | None:
        settings, triage, observer = self._settings, self._triage, self._steps.observer
        # Noted first, so that of two processes told to reanalyze only one supersedes each analysis.
        due = {session.key: self._current(session) for session in self._sessions() if self._is_due(session)}
        if not due:
            return None
        server = chat_endpoint(settings.chat_endpoint).with_key(settings.key_file)
        done = failed = 0
        with (
            self._spending.account() as account,
            observer.progress("Analysing", len(due), lambda: spend_text(account)) as advance,
        ):
            store = self._store = Store(self._steps.ledger_folder)
            clients = {
                tier.name: Client(server, tier.model, tier.price, account, settings.concurrency, CHAT_TIMEOUT)
                for tier in (triage.light, triage.heavy)
            }

            async def work(session: Session) -> Fault | None:
                nonlocal done, failed
                fault, before = None, due[session.key]
                with account.ledger.claim(session.key) as mine:
                    if mine and self._current(session) == before:
                        fault = await analyse(session, triage, clients[triage.tier(session).name], store, before)
                        if self._current(session) == before:
                            failed += 1
                advance(done := done + 1)
                return fault

            jobs = (session for session in self._sessions() if session.key in due)
            stop, unanswered = run_jobs(jobs, work, list(clients.values()), settings.concurrency)
            observer.notice(f"{spend_text(account)} is spent.")
            for client in clients.values():
                note_surcharge(client, observer)
        if stop or unanswered:
            return stop or outage(unanswered[0][1])
        if failed:
            return JevbenchError(
                f"{failed} sessions got no valid analysis. The same command tries them again, "
                "unless the report says that one waits until tomorrow."
            )
        return None

    def _report(self, stop: JevbenchError | None) -> JobResult:
        document, ledger = begin(_COMMAND, self._steps.manifest), Ledger.existing(self._steps.ledger_folder)
        add_run(document, list(map(self._entry, self._sessions())), ledger.spend_by_tag(_COMMAND) if ledger else {})
        return JobResult(document, stop)

    def _entry(self, session: Session) -> Json:
        analysis = self._store.current(session.key) if self._store else None
        failures = self._store.failures(session.key) if self._store else []
        return {
            "session": session.name,
            "ending": session.ending,
            "events": len(session.events),
            "result": _result(session, analysis, has_failed=bool(failures)),
            "tier": analysis and analysis["tier"],
            "analysis": analysis,
            "failures": failures,
        }


def _result(session: Session, analysis: Json | None, has_failed: bool) -> str:
    if analysis:
        result = "analysed, from a shortened log" if analysis["shortened"] else "analysed"
        if analysis["events"] < len(session.events):
            result += f", at {analysis['events']} events; --reanalyze reads the rest"
        return result
    if session.is_empty:
        return "nothing to analyse"
    if session.ending == endings.OPEN:
        return "still open"
    return "failed" if has_failed else "not analysed"
