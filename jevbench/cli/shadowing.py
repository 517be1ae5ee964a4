"""Pricing, buying and reading back the shadow test's answers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jevbench.arrays import Ints
from jevbench.cli.console import notice, progress
from jevbench.cli.options import Pricing
from jevbench.cli.paying import account_in, add_estimate, note_surcharge, spend_text, spent_in
from jevbench.cli.workbench import Workbench
from jevbench.errors import JevbenchError, Stopped
from jevbench.live import shadow
from jevbench.live.report import SIMULATED
from jevbench.masking import MASK
from jevbench.measure.study import Menus
from jevbench.model import BYTES_PER_TOKEN
from jevbench.prices import PriceBook
from jevbench.providers import chat
from jevbench.providers.batch import FAILURES_OF_A_BAD_SETUP, run_jobs
from jevbench.providers.client import Budget, Client, request_key
from jevbench.providers.endpoint import Endpoint
from jevbench.providers.faults import Fault, Remedy
from jevbench.providers.ledger import Ledger
from jevbench.report import numbers
from jevbench.report.document import Document

_COMMAND = "shadow"
_REPLY_TOKENS, _REPLY_SECONDS = 150, 4


@dataclass
class Shadowing:
    bench: Workbench
    menus: Menus
    steps: Ints
    endpoint: Endpoint
    model: str
    max_tokens: int

    def _questions(self) -> Iterator[tuple[shadow.Question, str]]:
        bench = self.bench
        for question in shadow.questions(
            bench.view.snapshot, bench.table, self.menus, self.steps, self.model, self.max_tokens
        ):
            yield question, request_key(self.endpoint.name, question.body, question.repeat)

    def estimate(self, document: Document, pricing: Pricing, ceiling: float, concurrency: int) -> None:
        price, ledger = PriceBook(pricing.price or ()).require(self.model), Ledger.existing(self.bench.folder)
        distinct = {key: len(question.body) for question, key in self._questions()}
        sizes = [size for key, size in distinct.items() if not (ledger and ledger.is_answered(key))]
        tokens = math.ceil(sum(sizes) / BYTES_PER_TOKEN)
        figures = {
            "requests": 3 * len(self.steps),
            "duplicates": 3 * len(self.steps) - len(distinct),
            "already_answered": len(distinct) - len(sizes),
            "to_send": len(sizes),
            "tokens": tokens,
            "usd": price.of(tokens, _REPLY_TOKENS * len(sizes)),
            "minutes": len(sizes) * _REPLY_SECONDS / concurrency / 60,
        }
        method = (
            f"Three calls a step, with no cache; a reply is taken as {_REPLY_TOKENS} tokens and {_REPLY_SECONDS} s."
        )
        add_estimate(document, figures, ceiling, spent_in(self.bench.folder, _COMMAND), method)

    def ask(self, pricing: Pricing, key_file: Path | None, ceiling: float, concurrency: int) -> JevbenchError | None:
        price, endpoint = PriceBook(pricing.price or ()).require(self.model), self.endpoint.with_key(key_file)
        done = masked = 0
        failures: list[Fault] = []
        with (
            account_in(self.bench.folder, _COMMAND, ceiling) as account,
            progress("Asking", 3 * len(self.steps), lambda: spend_text(account)) as advance,
        ):
            client = Client(endpoint, self.model, price, account, concurrency, chat.CHAT_TIMEOUT)

            async def work(question: shadow.Question) -> Fault | None:
                nonlocal done, masked
                reply = await chat.complete(
                    client, question.body, self.max_tokens, question.tools, Budget(), question.repeat
                )
                done, masked = done + 1, masked + question.body.count(MASK.encode())
                advance(done)
                failures.extend(filter(None, [reply.fault]))
                return reply.fault if reply.fault and reply.fault.remedy is Remedy.RETRY else None

            stop, unanswered = run_jobs((question for question, _ in self._questions()), work, [client], concurrency)
            notice(f"{spend_text(account)} is spent; {numbers.counted(masked, 'credential')} masked.")
            note_surcharge(client)
        if failures:
            notice(f"{len(failures):,} requests failed, the first with: {failures[0].message}")
        if not (stop or unanswered) and len(failures) == done >= FAILURES_OF_A_BAD_SETUP:
            return JevbenchError("Every request failed. Check the chat model and its server.")
        return stop or (
            Stopped("Some requests got no answer. Run the same command to ask again.") if unanswered else None
        )

    def replies(self, document: Document) -> dict[str, dict[int, shadow.Made]]:
        replies: dict[str, dict[int, shadow.Made]] = {arm: {} for arm in (shadow.WHOLE, shadow.AGAIN, shadow.MENU)}
        simulated = False
        if ledger := Ledger.existing(self.bench.folder):
            with ledger:
                for question, key in self._questions():
                    if not (reply := chat.recorded(ledger, key, question.tools)).fault:
                        replies[question.arm][question.position] = shadow.calls_made(reply, question.family)
                        simulated |= reply.simulated
        if simulated:
            document.warn(SIMULATED)
        return replies
