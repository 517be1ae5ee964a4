"""The provider over HTTP or in process, with its clock, its bill and a record of every exchange."""

import json
import threading
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec

from benchmarks.provider import chat, messages, responses
from benchmarks.provider.account import Account, Json
from benchmarks.provider.cache import Usage, dumps
from benchmarks.provider.errors import Refusal
from benchmarks.provider.script import Calls, Say
from benchmarks.provider.streams import events
from benchmarks.provider.tasks import Workload

START = 1_799_000_000.0  # 2027-01-03
_APIS = {"messages": messages.answer, "responses": responses.answer, "chat": chat.answer}
_PATHS = {"/v1/messages": "messages", "/v1/responses": "responses", "/v1/chat/completions": "chat"}


@dataclass(frozen=True)
class Exchange:
    """One request that was answered."""

    api: str
    request: Json
    betas: set[str]
    reply: Json
    time: float
    usage: Usage  # summed over the passes of a hosted search
    usd: float
    loaded: list[str]  # the definitions that the model had before it searched
    searches: int  # hosted ones
    calls: list[str]


class Provider:
    """Answers `post` at once, and HTTP inside a `with` block. Its clock moves only by calls and by `wait`."""

    def __init__(self, workload: Workload, seconds_per_call: float = 2.0) -> None:
        self.seconds_per_call = seconds_per_call
        self._lock = threading.Lock()
        self.reset(workload)

    def reset(self, workload: Workload | None = None) -> None:
        """Starts a new account at the same address: an empty cache, no stored responses and no bill."""
        self._account = Account(workload or self._account.workload)
        self._account.cache.now = START
        self.exchanges: list[Exchange] = []
        self.refusals: list[str] = []
        self.finished: list[int] = []  # the numbers of tasks

    @property
    def now(self) -> float:
        return self._account.cache.now

    def wait(self, seconds: float) -> None:
        self._account.cache.now += seconds

    @property
    def bill(self) -> float:
        return sum(exchange.usd for exchange in self.exchanges)

    @property
    def usage(self) -> Usage:
        return sum((exchange.usage for exchange in self.exchanges), Usage())

    @property
    def searches(self) -> int:
        return sum(exchange.searches for exchange in self.exchanges)

    def post(self, api: str, body: Json, betas: Iterable[str] = ()) -> Json:
        """The whole reply to a body for "messages", "responses" or "chat". Raises `Refusal` for an HTTP error."""
        body = msgspec.json.decode(json.dumps(body))  # as an SDK writes it
        with self._lock:
            try:
                answer = _APIS[api](self._account, body, set(betas))
            except Refusal as refusal:
                self.refusals.append(str(refusal))
                raise
            exchange = Exchange(
                api=api,
                request=body,
                betas=set(betas),
                reply=answer.reply,
                time=self.now,
                usage=answer.usage,
                usd=answer.usage.usd(answer.model),
                loaded=answer.loaded,
                searches=answer.searches,
                calls=[tool.name for tool, _ in answer.move.calls] if isinstance(answer.move, Calls) else [],
            )
            self.exchanges.append(exchange)
            if isinstance(answer.move, Say) and answer.move.finished is not None:
                self.finished.append(answer.move.finished)
            self.wait(self.seconds_per_call)
        return msgspec.json.decode(dumps(answer.reply))

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"  # Anthropic's base URL; OpenAI's adds /v1
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, provider: Provider) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        provider, api = self.server.provider, _PATHS.get(urlsplit(self.path).path)
        data = self.rfile.read(int(self.headers["Content-Length"]))
        betas = [beta.strip() for line in self.headers.get_all("anthropic-beta", []) for beta in line.split(",")]
        if api is None:
            provider.refusals.append(f"no route {self.path}")
            return self._refuse(Refusal("Not found", status=404))
        try:
            body = json.loads(data)
            reply = provider.post(api, body, betas)
        except Refusal as refusal:
            return self._refuse(refusal)
        except Exception:  # a fault of this server must fail the test that met it
            provider.refusals.append(traceback.format_exc())
            return self._refuse(Refusal(provider.refusals[-1], status=500))
        if body.get("stream"):
            return self._send(200, "text/event-stream", "".join(events(api, body, reply)))
        return self._send(200, "application/json", dumps(reply))

    def _refuse(self, refusal: Refusal) -> None:
        error = {"type": "invalid_request_error", "message": str(refusal)}
        self._send(refusal.status, "application/json", dumps({"type": "error", "error": error}))

    def _send(self, status: int, kind: str, text: str) -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write(data)
