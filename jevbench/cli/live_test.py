"""Sets up, prices and runs the A/B test."""

import asyncio
import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from jevbench.cli.console import notice, progress
from jevbench.cli.options import Routing
from jevbench.cli.paying import account_in, add_estimate, note_surcharge, spend_text, spent_in
from jevbench.errors import JevbenchError, UsageError
from jevbench.jsontext import encode
from jevbench.live import sandbox
from jevbench.live.experiment import Experiment, Protocol, Slot, estimated_tokens
from jevbench.live.runs import ON, Run, RunLog
from jevbench.live.tasks import find_tasks
from jevbench.prices import Price, PriceBook
from jevbench.providers.batch import run_jobs
from jevbench.providers.chat import CHAT_TIMEOUT
from jevbench.providers.client import Client
from jevbench.providers.endpoint import DEFAULT_MODEL, chat_endpoint, decisions_endpoint
from jevbench.report.document import Document
from jevbench.runtime.file import brabo_rule, read_router_file
from jevbench.runtime.router import TIMEOUT_SECONDS
from jevbench.storage import refuse_inside_git

if TYPE_CHECKING:
    from jevbench.cli.vivo import Design

_COMMAND = "vivo"
_DECISION_TOKENS, _STEP_SECONDS = 1800, 3


class LiveTest:
    def __init__(self, design: "Design", routing: Routing, folder: Path) -> None:
        if routing.router in ("local", "markov", "previous"):
            raise UsageError(
                f"Export {routing.router} first, and give its file: `jevbench export --router {routing.router}`."
            )
        file = brabo_rule() if routing.router in (None, "jev") else read_router_file(Path(routing.router or ""))
        self.design, self.folder, self.log = design, folder, RunLog(folder)
        self.book = PriceBook(design.price or ())
        self.decision_model = (routing.model or file.model or DEFAULT_MODEL) if file.router == "jev" else None
        self.decisions = decisions_endpoint(routing.endpoint or file.endpoint)
        models = list(dict.fromkeys(filter(None, map(str.strip, design.models.split(",")))))
        if not models:
            raise UsageError("Give at least one chat model with --modelos.")
        settings = (
            file.learned,
            file.threshold,
            file.variant,
            self.decision_model and (self.decision_model, self.decisions.name),
            chat_endpoint(design.chat_endpoint).name,
            design.max_tokens,
            design.iterations,
            design.prompt_cache,
            design.provider,
        )
        setup = f"{file.router}-{file.policy}-{hashlib.sha1(encode(settings)).hexdigest()[:6]}"
        self.protocol = Protocol(
            *(models, find_tasks(design.tasks), design.rounds, design.iterations, design.max_tokens, design.reserve),
            *(file, setup, design.prompt_cache, design.provider),
        )

    def _pending(self) -> list[Slot]:
        done = self.log.refresh().runs
        return [slot for slot in self.protocol.slots() if self.protocol.name(slot) not in done]

    def recorded(self, any_setup: bool) -> list[Run]:
        """The runs of this setup and these versions of the tasks; with `any_setup`, else those of the latest."""
        runs, setup = list(self.log.refresh().runs.values()), self.protocol.setup
        digests = {run.task: run.task_digest for run in runs}
        if any_setup and runs and all(run.setup != setup for run in runs):
            setup = runs[-1].setup
        if not any_setup:
            digests |= {task.name: task.digest for task in self.protocol.tasks}
        kept = [run for run in runs if run.setup == setup and run.task_digest == digests[run.task]]
        if left_out := len(runs) - len(kept) + self.log.unreadable:
            notice(f"Left out {left_out} lines of {self.log.path}: runs with other settings or tasks, or unreadable.")
        return kept

    def _decision_price(self, model: str) -> Price:
        return self.book.find_named(model) or self.protocol.router.price or self.book.require(model, decides=True)

    def estimate(self) -> Document:
        pending, steps = self._pending(), self.design.steps
        runs = len(list(self.protocol.slots()))
        tokens = [(self.book.require(slot.model), *estimated_tokens(slot.task, steps)) for slot in pending]
        decisions = steps * sum(slot.arm == ON for slot in pending) if self.decision_model else 0
        fee = (
            self._decision_price(self.decision_model).of(decisions * _DECISION_TOKENS, 0)
            if self.decision_model
            else 0.0
        )
        figures = {
            "runs": runs,
            "already_recorded": runs - len(pending),
            "requests": steps * len(pending) + decisions,
            "tokens": sum(read + written for _, read, written in tokens),
            "router_usd": fee,
            "usd": fee + sum(price.of(read, written) for price, read, written in tokens),
            "minutes": steps * len(pending) * _STEP_SECONDS / 60,
        }
        document, tasks = Document("jevbench vivo"), ", ".join(task.name for task in self.protocol.tasks)
        method = (
            f"{', '.join(self.protocol.models)} on {tasks}: {steps} steps "
            f"a run, each adding 400 tokens, writing 150 and taking {_STEP_SECONDS} s, with no cache and every tool."
        )
        add_estimate(document, figures, self.design.ceiling, spent_in(self.folder, _COMMAND), method)
        return document

    def run(self) -> JevbenchError | None:
        design, pending = self.design, self._pending()
        refuse_inside_git(self.log.path)
        prices = {model: self.book.require(model) for model in self.protocol.models}
        sandbox.require()
        for task in self.protocol.tasks if pending else ():
            if not task.is_built_in:  # the test suite verifies those
                asyncio.run(task.verify())
        server = chat_endpoint(design.chat_endpoint).with_key(design.key_file)
        with (
            account_in(self.folder, _COMMAND, design.ceiling) as account,
            progress("Running", len(pending), lambda: spend_text(account)) as advance,
        ):
            chats = {
                model: Client(server, model, price, account, timeout=CHAT_TIMEOUT) for model, price in prices.items()
            }
            decider = None
            if model := self.decision_model:
                endpoint = self.decisions.with_key(design.key_file)
                decider = Client(endpoint, model, self._decision_price(model), account, 1, TIMEOUT_SECONDS, attempts=1)
            experiment, clients = (
                Experiment(self.protocol, chats, decider, self.log),
                [*chats.values(), *filter(None, [decider])],
            )

            async def work(job: tuple[int, Slot]) -> None:
                await experiment.do(job[1])
                advance(job[0])

            # One at a time: runs are timed.
            stop, _ = run_jobs(enumerate(pending, 1), work, clients, concurrency=1)
            notice(f"{spend_text(account)} is spent.")
            for client in clients:
                note_surcharge(client)
        return stop
