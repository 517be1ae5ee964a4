"""The one door that money goes through: reserve, send, settle, and retry where that is safe."""

import asyncio
import hashlib
import math
import random
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import httpx

from jevbench.errors import JevbenchError, Stopped
from jevbench.jsontext import Json, embedded, mapping, string
from jevbench.prices import Price
from jevbench.providers.dialects import Amendment, amended
from jevbench.providers.endpoint import Endpoint
from jevbench.providers.faults import INVALID, Fault, Remedy, classify
from jevbench.providers.gate import Gate
from jevbench.providers.ledger import Account, Purchase, Refusal
from jevbench.providers.tariff import Quote, Tariff
from jevbench.providers.waste import RESTING, Waste

_LONGEST_WAIT = 300
_FIRST_BACKOFF = 0.25
_POLL_SECONDS = 0.02
_NEVER_SENT = (httpx.ConnectError, httpx.ProxyError, httpx.UnsupportedProtocol, httpx.InvalidURL)


class AtCeiling(Stopped):
    pass


class OverBudget(JevbenchError):
    """One piece of work has used its own allowance; the run goes on."""


class OutOfCredit(Stopped):
    """The server says that the account cannot pay."""


class Refused(JevbenchError):
    """The server rejects this key, model or address."""


@dataclass
class Budget:
    """What one piece of work has spent, and may."""

    limit: float = math.inf
    spent: float = 0.0
    tag: str = ""


@dataclass(frozen=True)
class Reply:
    payload: Json
    fault: Fault | None
    latency_ms: float
    cost: float = 0.0  # as charged to the ledger
    reported_cost: float | None = None
    flaw: str | None = None  # why an answer with no fault is of no use all the same


@dataclass(frozen=True)
class Request:
    body: bytes
    key: str
    most_output: int = 0
    check: Callable[[Json], Fault | None] = lambda _: None
    keep: Callable[[Reply], tuple[bool, bytes]] | None = None  # what to store with the settlement
    judge: Callable[[Reply], str | None] = lambda _: None  # gives a reply's `flaw`
    subject: str | None = None  # the work that it is part of, where that takes several requests


def request_key(url: str, body: bytes, repeat: int = 0) -> str:
    """The body names the model. A repeat is deliberately a different purchase."""
    digest = hashlib.sha256(url.encode() + b"\n" + body).hexdigest()[:40]
    return f"{digest}#{repeat}" if repeat else digest


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Client:
    """Buys from one model at one server, under an account's ceiling."""

    def __init__(
        self,
        endpoint: Endpoint,
        model: str,
        price: Price,
        account: Account,
        concurrency: int = 1,
        timeout: float = 10.0,
        attempts: int = 5,
    ) -> None:
        self.endpoint, self.model, self.price, self.account = endpoint, model, price, account
        self.halted: JevbenchError | None = None  # set by a caller to stop requests that have not left yet
        self._timeout, self._attempts = timeout, attempts
        self._gate = Gate(concurrency)
        self._tariff = Tariff(account.ledger, endpoint.name, model, price)
        self.waste = Waste(account.ledger, model)
        self._amendments: set[Amendment] = set()
        self._in_flight = 0
        # One connection each: httpx's own pool takes time that grows with the square of its size.
        self._idle: list[httpx.AsyncClient] = []

    @property
    def surcharge(self) -> float:
        """How many times its price the server has been seen to charge."""
        return self._tariff.surcharge.factor

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def send(self, request: Request, budget: Budget | None = None) -> Reply | None:
        """None when the ledger already holds the answer. A reply may carry a fault that outlasted its retries."""
        if request.keep and not self.waste.may_buy(request.key) and not self.account.ledger.is_answered(request.key):
            return Reply({}, Fault(Remedy.FAIL_ITEM, INVALID, RESTING), 0)
        budget = budget or Budget()
        attempts = timeouts = 0
        is_noted = False
        while True:
            async with self._gate:
                started, amendments = time.monotonic(), set(self._amendments)
                reply = await self._attempt(replace(request, body=amended(request.body, amendments)), budget)
                if request.keep and reply and _flaw_paid_for(reply) and not is_noted:
                    self.waste.note(request.key)
                    is_noted = True
                fault = reply.fault if reply else None
                if fault and fault.amendment and fault.amendment not in amendments:
                    self._amendments.add(fault.amendment)
                    continue
                if fault is None or fault.remedy is not Remedy.RETRY:
                    return self._unless_fatal(reply)
                attempts, timeouts = attempts + 1, timeouts + (fault.status == "timeout")
                if attempts >= self._attempts or timeouts > 1:  # each time-out may have been billed
                    return reply
                if (fault.wait or 0) > _LONGEST_WAIT:
                    raise Stopped(
                        f"The server asks for a wait of {fault.wait:.0f} s ({fault.message}). Run again then."
                    )
                if fault.overloaded:
                    self._gate.overloaded(started, fault.wait or 0)
            backoff = _FIRST_BACKOFF * 2 ** (attempts - 1) * random.uniform(0.75, 1.25)
            await self._pause(max(backoff, fault.wait or 0))

    async def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self.halted and (left := until - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 0.1))

    def _unless_fatal(self, reply: Reply | None) -> Reply | None:
        if reply and (fault := reply.fault):
            if fault.remedy is Remedy.PAUSE_RUN:
                raise OutOfCredit(f"The account cannot pay ({fault.message}). Add credit, then run the same command.")
            if fault.remedy is Remedy.END_RUN:
                key = "key" if self.endpoint.is_openrouter else "key (this server gets only JEVBENCH_API_KEY)"
                raise Refused(
                    f"{self.endpoint.name} refused {self.model} ({fault.message}). Check the {key}, model and URL."
                )
        return reply

    async def _attempt(self, request: Request, budget: Budget) -> Reply | None:
        ledger = self.account.ledger
        attempt, quote = await self._reserve(request, budget)
        if attempt is None:
            return None
        self._in_flight += 1
        try:
            reply = await self._post(request)
        except BaseException:  # cancelled in flight, which is billed in full
            budget.spent += quote.usd
            ledger.settle(attempt, quote.usd, False, None, None)
            raise
        finally:
            self._in_flight -= 1
        usage = mapping(reply.payload.get("usage"))
        charge = self._tariff.charge(usage, quote, may_be_billed=reply.fault is None or reply.fault.may_be_billed)
        reply = replace(reply, cost=charge.usd, reported_cost=charge.reported)
        budget.spent += reply.cost
        is_measurement = reply.fault is None or (reply.fault.remedy is Remedy.FAIL_ITEM and not reply.fault.amendment)
        answer = request.keep(reply) if request.keep and is_measurement else None
        ledger.settle(attempt, reply.cost, charge.reported is not None, string(reply.payload.get("id")), answer)
        self._tariff.learn(attempt, usage, quote, charge, self.account.command)
        self._refuse_if_not_free()
        reply = reply if reply.fault else replace(reply, flaw=request.judge(reply))
        self._pace(reply, request.subject or request.key)
        return reply

    def _pace(self, reply: Reply, subject: str) -> None:
        """A valid answer lets more requests go at once, and a billed invalid one fewer."""
        flaw = _flaw_paid_for(reply)
        if reply.fault is None and flaw is None:
            self._gate.succeeded(checks_price=bool(reply.reported_cost))
            self.waste.saw_valid()
        elif flaw and not (reply.fault and reply.fault.status == "too_large"):  # long steps come in a row by nature
            self.waste.saw_invalid(subject, self.endpoint.redact(flaw))
        self._gate.room = self.waste.room

    async def _reserve(self, request: Request, budget: Budget) -> tuple[int | None, Quote]:
        account = self.account
        while True:
            if self.halted:
                raise self.halted
            self.waste.check()
            quote = self._tariff.quote(len(request.body), request.most_output, account, budget.limit, budget.spent)
            self._refuse_if_not_free()
            if quote.is_trial and self._in_flight:  # it may cost far more than it reserves, so it goes alone
                await asyncio.sleep(_POLL_SECONDS)
                continue
            if budget.spent + quote.usd > budget.limit:
                raise OverBudget(f"its budget of US$ {budget.limit:g} cannot cover another call")
            outcome = account.ledger.reserve(
                account, Purchase(request.key, self.endpoint.name, self.model, budget.tag, quote.usd)
            )
            if outcome is Refusal.CEILING:
                raise AtCeiling(
                    f"Stopped at the ceiling: US$ {account.spent:.6f} of {account.ceiling:g} is spent, and the next "
                    f"request could cost {quote.usd:.6f}. Run the same command with a higher --max-usd to go on."
                )
            if outcome is not Refusal.WAIT:
                return (outcome if isinstance(outcome, int) else None), quote
            await asyncio.sleep(_POLL_SECONDS)

    def _refuse_if_not_free(self) -> None:
        if self._tariff.is_wrongly_free:
            raise Refused(f"{self.model} was priced as free, but it charges. Give its real --price.")

    async def _post(self, request: Request) -> Reply:
        http = self._idle.pop() if self._idle else httpx.AsyncClient(verify=_tls(), timeout=None)
        payload: object = None
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._timeout):  # in all: httpx's own would let a reply trickle for ever
                content = self.endpoint.without_key(request.body)
                response = await http.post(self.endpoint.url, content=content, headers=self.endpoint.headers)
            text = self.endpoint.without_key(response.content).decode(errors="replace")
            payload = embedded(text)
            fault = classify(response.status_code, response.headers, payload, text) or request.check(mapping(payload))
        except TimeoutError:
            fault = Fault(Remedy.RETRY, "timeout", f"no reply within {self._timeout:g} s", may_be_billed=True)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            sent = not isinstance(error, _NEVER_SENT)
            fault = Fault(Remedy.RETRY, "erro_de_rede", f"{type(error).__name__}: {error}", may_be_billed=sent)
        finally:
            self._idle.append(http)
        fault = fault and replace(fault, message=self.endpoint.redact(fault.message))
        return Reply(mapping(payload), fault, round((time.monotonic() - started) * 1000))


def _flaw_paid_for(reply: Reply) -> str | None:
    """Why a billed reply is of no use."""
    if not reply.cost:
        return None
    if reply.fault:
        return None if reply.fault.is_outage else reply.fault.message
    return reply.flaw
