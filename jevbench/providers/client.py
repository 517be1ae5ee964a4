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
from jevbench.jsontext import Json, count, embedded, mapping, number, string
from jevbench.model import BYTES_PER_TOKEN
from jevbench.prices import Price
from jevbench.providers.endpoint import Endpoint
from jevbench.providers.faults import Fault, Remedy, classify
from jevbench.providers.gate import Gate
from jevbench.providers.ledger import Account, Purchase, Refusal

_OVERHEAD_TOKENS = 600  # that a server adds to any request
_PRICE_TOLERANCE = 1.05
_NOT_FREE = 2.0  # any surcharge on a price of zero marks that price as wrong
_LONGEST_WAIT = 300
_FIRST_BACKOFF = 0.25
_NEVER_SENT = (httpx.ConnectError, httpx.ProxyError, httpx.UnsupportedProtocol, httpx.InvalidURL)


class AtCeiling(Stopped):
    pass


class OverBudget(JevbenchError):
    """One piece of work has used its own allowance; the run goes on."""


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


@dataclass(frozen=True)
class Request:
    body: bytes
    key: str
    most_output: int = 0
    check: Callable[[Json], Fault | None] = lambda _: None
    keep: Callable[[Reply], tuple[bool, bytes] | None] = lambda _: None  # what to store with the settlement


def request_key(url: str, body: bytes, repeat: int = 0) -> str:
    """The body names the model. A repeat is deliberately a different purchase."""
    digest = hashlib.sha256(url.encode() + b"\n" + body).hexdigest()[:40]
    return f"{digest}#{repeat}" if repeat else digest


def most_cost(price: Price, body_bytes: int, most_output: int) -> float:
    """No tokenizer makes more than one token of a byte."""
    return price.of((body_bytes + _OVERHEAD_TOKENS) * _premium(price), most_output)


def _premium(price: Price) -> float:
    return max(1.0, price.cache.write) if price.cache else 1.0


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Client:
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
        self._tariff = f"{endpoint.name} {model} {price.input}/{price.output}"
        self.surcharge = account.ledger.surcharge(self._tariff)
        # One connection each: httpx's own pool takes time that grows with the square of its size.
        self._idle: list[httpx.AsyncClient] = []

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def send(self, request: Request, budget: Budget | None = None) -> Reply | None:
        """None when the ledger already holds the answer. A reply may carry a fault that outlasted its retries."""
        budget = budget or Budget()
        attempts = timeouts = 0
        while True:
            async with self._gate:
                started = time.monotonic()
                reply = await self._attempt(request, budget)
                fault = reply.fault if reply else None
                if reply and fault is None:
                    self._gate.succeeded()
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
                raise Stopped(f"The account cannot pay ({fault.message}). Add credit, then run the same command.")
            if fault.remedy is Remedy.END_RUN:
                key = "key" if self.endpoint.is_openrouter else "key (this server gets only JEVBENCH_API_KEY)"
                raise Refused(
                    f"{self.endpoint.name} refused {self.model} ({fault.message}). Check the {key}, model and URL."
                )
        return reply

    async def _attempt(self, request: Request, budget: Budget) -> Reply | None:
        ledger = self.account.ledger
        attempt, reserved = await self._reserve(request, budget)
        if attempt is None:
            return None
        try:
            reply = await self._post(request)
        except BaseException:  # cancelled in flight, which is billed in full
            budget.spent += reserved
            ledger.settle(attempt, reserved, False, None, None)
            raise
        reply = self._priced(reply, reserved)
        budget.spent += reply.cost
        is_measurement = reply.fault is None or reply.fault.remedy is Remedy.FAIL_ITEM
        answer = request.keep(reply) if is_measurement else None
        ledger.settle(attempt, reply.cost, reply.reported_cost is not None, string(reply.payload.get("id")), answer)
        self._check_price(reply, request, reserved)
        return reply

    async def _reserve(self, request: Request, budget: Budget) -> tuple[int | None, float]:
        account = self.account
        while True:
            if self.halted:
                raise self.halted
            usd = most_cost(self.price, len(request.body), request.most_output) * self.surcharge
            if not usd and self.surcharge > 1:
                raise self._not_free()
            if budget.spent + usd > budget.limit:
                raise OverBudget(f"its budget of US$ {budget.limit:g} cannot cover another call")
            outcome = account.ledger.reserve(
                account, Purchase(request.key, self.endpoint.name, self.model, budget.tag, usd)
            )
            if outcome is Refusal.CEILING:
                raise AtCeiling(
                    f"Stopped at the ceiling: US$ {account.spent:.6f} of {account.ceiling:g} is spent, and the next "
                    f"request could cost {usd:.6f}. Run the same command with a higher --teto-usd to go on."
                )
            if outcome is not Refusal.WAIT:
                return (outcome if isinstance(outcome, int) else None), usd
            await asyncio.sleep(0.02)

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

    def _priced(self, reply: Reply, reserved: float) -> Reply:
        """The reported cost; else the reported tokens at the known price; else the whole reservation."""
        usage = mapping(reply.payload.get("usage"))
        reported = number(usage.get("cost"))
        if reported is not None and usage.get("is_byok") is True:  # then `cost` is only OpenRouter's fee
            upstream = number(mapping(usage.get("cost_details")).get("upstream_inference_cost"))
            reported += self._by_tokens(usage) or reserved if upstream is None else upstream
        is_free = reply.fault is not None and not reply.fault.may_be_billed
        estimate = self._by_tokens(usage) or (0.0 if is_free else reserved)
        return replace(reply, cost=estimate if reported is None else reported, reported_cost=reported)

    def _by_tokens(self, usage: Json) -> float | None:
        tokens = count(usage.get("input_tokens", usage.get("prompt_tokens")))
        output = count(usage.get("output_tokens", usage.get("completion_tokens"))) or 0
        return self.price.of(tokens * _premium(self.price), output) * self.surcharge if tokens else None

    def _check_price(self, reply: Reply, request: Request, reserved: float) -> None:
        """A server that charges more than its listed price gets larger reservations, in later runs too."""
        typical = self.price.of(len(request.body) / BYTES_PER_TOKEN, request.most_output) * self.surcharge
        expected = self._by_tokens(mapping(reply.payload.get("usage"))) or typical
        if expected > reserved:  # it counts more tokens than there are bytes
            expected = typical
        if reply.reported_cost and reply.cost > expected * _PRICE_TOLERANCE:
            self.surcharge = self.surcharge * reply.cost / expected if expected else _NOT_FREE
            self.account.ledger.raise_surcharge(self._tariff, self.surcharge)
            if not expected:
                raise self._not_free()

    def _not_free(self) -> Refused:
        return Refused(f"{self.model} was priced as free, but it charges. Give its real --price.")
