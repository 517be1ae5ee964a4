"""The run-time router's connection to a decision server, on an event loop of its own.

Sync and async callers both wait on a future, so neither can be held past its deadline by a lock, DNS or a disk.
"""

import asyncio
import os
import threading
import weakref
from collections.abc import Callable, Collection
from concurrent.futures import Future
from datetime import UTC, datetime
from pathlib import Path

from jevbench.model import Answer
from jevbench.prices import Price
from jevbench.providers.client import AtCeiling, Budget, Client
from jevbench.providers.decisions import live_request, read_answer
from jevbench.providers.endpoint import Endpoint
from jevbench.providers.ledger import Account, Ledger

_CONCURRENCY = 64
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # one for each process: threads do not survive a fork


def _loop() -> asyncio.AbstractEventLoop:
    """Threads that race here all get the first one stored. A lock could be left held by a fork."""
    process = os.getpid()
    if process not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(process, loop) is loop:
            threading.Thread(target=loop.run_forever, name="jevbench-router", daemon=True).start()
        else:
            loop.close()
    return _loops[process]


async def ask_once(client: Client, body: bytes, options: Collection[str], budget: Budget | None = None) -> Answer:
    reply = await client.send(live_request(body, options), budget)
    assert reply is not None
    return read_answer(reply, options)


class Remote:
    def __init__(
        self, connect: Callable[[], tuple[Endpoint, Price]], model: str, folder: Path, daily_usd: float, timeout: float
    ) -> None:
        self._connect, self._model, self._folder = connect, model, folder
        self._daily_usd, self._timeout = daily_usd, timeout
        self._clients: dict[int, Client] = {}
        weakref.finalize(self, _close, self._clients).atexit = False

    def submit(self, body: bytes, options: Collection[str]) -> "Future[Answer]":
        return asyncio.run_coroutine_threadsafe(self._ask(body, options), _loop())

    async def _ask(self, body: bytes, options: Collection[str]) -> Answer:
        command = f"router {datetime.now(UTC).date()}"
        client = self._clients.get(os.getpid())
        if client is None:
            endpoint, price = self._connect()
            account = Account(Ledger(self._folder), command, self._daily_usd)
            client = Client(endpoint, self._model, price, account, _CONCURRENCY, self._timeout, attempts=1)
            self._clients[os.getpid()] = client
        client.account = Account(client.account.ledger, command, self._daily_usd)
        try:
            return await ask_once(client, body, options)
        except AtCeiling:
            return Answer("ceiling", detail=f"today's max_usd_per_day of {self._daily_usd:g} is spent")


def _close(clients: dict[int, Client]) -> None:
    async def close(client: Client) -> None:
        await client.close()
        client.account.ledger.close()

    if client := clients.get(os.getpid()):
        asyncio.run_coroutine_threadsafe(close(client), _loop())
