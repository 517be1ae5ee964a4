"""The work of `jevbench live`: sets up, prices, runs and reports the A/B test."""

import asyncio
from pathlib import Path

from jevbench.analysis.documents import JobResult
from jevbench.analysis.pipes import transient_files
from jevbench.analysis.settings import RouterChoice
from jevbench.analysis.spending import Spending, note_surcharge, spend_text
from jevbench.errors import JevbenchError, UsageError
from jevbench.jsontext import Json, parse
from jevbench.live import sandbox
from jevbench.live.experiment import Experiment, Protocol, Slot, estimated_tokens
from jevbench.live.identity import setup_identity
from jevbench.live.report import experiment_report
from jevbench.live.runs import ON, Run, RunLog
from jevbench.live.settings import LiveSettings
from jevbench.live.tasks import find_tasks
from jevbench.measure.policies import require_menus
from jevbench.observer import QUIET, Observer
from jevbench.prices import Price, PriceBook
from jevbench.providers.batch import run_jobs
from jevbench.providers.chat import CHAT_TIMEOUT
from jevbench.providers.client import Client
from jevbench.providers.endpoint import DEFAULT_MODEL, chat_endpoint, decisions_endpoint
from jevbench.providers.ledger import Account
from jevbench.report.document import Document, Text
from jevbench.routers.builtin import BUILT_IN
from jevbench.runtime.file import RouterFile, brabo_rule, read_router_file
from jevbench.runtime.router import TIMEOUT_SECONDS
from jevbench.sources.paths import read_text
from jevbench.storage import home, refuse_inside_git

_COMMAND = "vivo"
_DECISION_TOKENS, _STEP_SECONDS = 1800, 3


class LiveTest:
    """A coding agent on each task and model, with the router on and off. The router is Jev, or an exported file."""

    def __init__(self, settings: LiveSettings, choice: RouterChoice, observer: Observer = QUIET) -> None:
        file, stored = _router(choice.router)
        folder = settings.folder or home() / "live"
        self._settings, self._observer, self.log = settings, observer, RunLog(folder)
        self._spending, self._book = Spending(folder, _COMMAND, settings.ceiling), PriceBook(settings.prices or ())
        self._decision_model = (choice.model or file.model or DEFAULT_MODEL) if file.router == "jev" else None
        self._decisions = decisions_endpoint(choice.endpoint or file.endpoint)
        models = list(dict.fromkeys(name.strip() for name in settings.models.split(",") if name.strip()))
        if not models:
            raise UsageError("Give at least one chat model with --models.")
        conditions = (
            self._decision_model and (self._decision_model, self._decisions.name),
            chat_endpoint(settings.chat_endpoint).name,
            settings.max_tokens,
            settings.iterations,
            settings.prompt_cache,
            settings.provider,
        )
        self._identity = setup_identity(file, stored, conditions)
        self._protocol = Protocol(
            models=models,
            tasks=find_tasks(settings.tasks),
            rounds=settings.rounds,
            iterations=settings.iterations,
            max_tokens=settings.max_tokens,
            reserve_usd=settings.reserve,
            router=file,
            setup=self._identity.name_among({run.setup for run in self._runs()}),
            prompt_cache=settings.prompt_cache,
            provider=settings.provider,
        )

    def estimate(self) -> Document:
        """Of the runs that are not yet recorded."""
        pending, steps, runs = self._pending(), self._settings.estimated_steps, len(list(self._protocol.slots()))
        tokens = [(self._book.require(slot.model), *estimated_tokens(slot.task, steps)) for slot in pending]
        decisions, fee = 0, 0.0
        if self._decision_model:
            decisions = steps * sum(slot.arm == ON for slot in pending)
            fee = self._decision_price(self._decision_model).of(decisions * _DECISION_TOKENS, 0)
        figures = {
            "runs": runs,
            "already_recorded": runs - len(pending),
            "requests": steps * len(pending) + decisions,
            "tokens": sum(read + written for _, read, written in tokens),
            "router_usd": fee,
            "usd": fee + sum(price.of(read, written) for price, read, written in tokens),
            "minutes": steps * len(pending) * _STEP_SECONDS / 60,
        }
        document, tasks = Document("jevbench live"), ", ".join(task.name for task in self._protocol.tasks)
        method = (
            f"{', '.join(self._protocol.models)} on {tasks}: {steps} steps "
            f"a run, each adding 400 tokens, writing 150 and taking {_STEP_SECONDS} s, with no cache and every tool."
        )
        self._spending.add_estimate(document, figures, method)
        return document

    def run(self) -> JobResult:
        """Buys the runs that are missing, and reports on this set-up and these versions of the tasks."""
        stop = self._buy(self._pending())
        versions = {task.name: task.digest for task in self._protocol.tasks}
        return self._report_on(self._protocol.setup, versions, stop)

    def report(self) -> JobResult:
        """On this set-up's runs; with none, on those under its former name, or else on the latest set-up's."""
        recorded = [run.setup for run in self._runs()]
        for setup in (self._protocol.setup, self._identity.former_name, *recorded[-1:]):
            if setup in recorded:
                break
        return self._report_on(setup, versions={}, stop=None)

    def _runs(self) -> list[Run]:
        return list(self.log.refresh().runs.values())

    def _pending(self) -> list[Slot]:
        done = self.log.refresh().runs
        return [slot for slot in self._protocol.slots() if self._protocol.name(slot) not in done]

    def _decision_price(self, model: str) -> Price:
        return self._book.find_named(model) or self._protocol.router.price or self._book.require(model, decides=True)

    def _decider(self, account: Account) -> Client | None:
        if not (model := self._decision_model):
            return None
        endpoint = self._decisions.with_key(self._settings.key_file)
        return Client(endpoint, model, self._decision_price(model), account, 1, TIMEOUT_SECONDS, attempts=1)

    def _buy(self, pending: list[Slot]) -> JevbenchError | None:
        settings, observer = self._settings, self._observer
        refuse_inside_git(self.log.path)
        prices = {model: self._book.require(model) for model in self._protocol.models}
        sandbox.require()
        for task in self._protocol.tasks:
            if pending and not task.is_built_in:  # the test suite verifies those
                asyncio.run(task.verify())
        server = chat_endpoint(settings.chat_endpoint).with_key(settings.key_file)
        with (
            self._spending.account() as account,
            observer.progress("Running", len(pending), lambda: spend_text(account)) as advance,
        ):
            chats = {
                model: Client(server, model, price, account, timeout=CHAT_TIMEOUT) for model, price in prices.items()
            }
            decider = self._decider(account)
            experiment = Experiment(self._protocol, chats, decider, self.log)
            clients = [client for client in (*chats.values(), decider) if client]

            async def work(job: tuple[int, Slot]) -> None:
                done, slot = job
                await experiment.do(slot)
                advance(done)

            # One at a time: runs are timed.
            stop, _ = run_jobs(enumerate(pending, 1), work, clients, concurrency=1)
            observer.notice(f"{spend_text(account)} is spent.")
            for client in clients:
                note_surcharge(client, observer)
        return stop

    def _report_on(self, setup: str, versions: dict[str, str], stop: JevbenchError | None) -> JobResult:
        """`versions` has digests by task; any other task counts in its latest version."""
        recorded, path = self._runs(), self.log.path
        versions = {run.task: run.task_digest for run in recorded} | versions
        runs = [run for run in recorded if run.setup == setup and run.task_digest == versions[run.task]]
        if left_out := len(recorded) - len(runs) + self.log.unreadable:
            self._observer.notice(
                f"Left out {left_out} lines of {path}: runs with other settings or tasks, or unreadable."
            )
        if not (runs or stop):
            raise JevbenchError(f"No runs are recorded in {path}. Run `jevbench live` without --report-only.")
        document = experiment_report(runs)
        if setup == self._identity.former_name and not self._identity.former_is_unambiguous:
            document.warn("jevbench 0.1.0 recorded these runs under a name that other routers share with this one.")
        document.add(Text(f"Router: {setup}. The runs are in {path}."))
        return JobResult(document, stop)


def _router(name: str | None) -> tuple[RouterFile, Json | None]:
    """The router, and the JSON of its file if it has one."""
    if name in BUILT_IN:
        raise UsageError(f"Export {name} first, and give its file: `jevbench export --router {name}`.")
    if name is None or name == "jev":
        return brabo_rule(), None
    with transient_files() as files:
        path = Path(files.readable(name))
        file = read_router_file(path)
        require_menus(file.policy)
        return file, parse(read_text(path))
