"""OpenRouter's free endpoints: prices, a key's usage, and what each request was billed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

import httpx

from jevbench.errors import JevbenchError, Stopped
from jevbench.jsontext import Json, embedded, encode, mapping, mappings, number, string
from jevbench.prices import FETCHED, Fetched, Price, plain_name, with_cache_rates
from jevbench.providers.endpoint import Endpoint
from jevbench.storage import home, write_private

_RATES = ("prompt", "completion", "input_cache_read", "input_cache_write", "input_cache_write_1h")
_TIMEOUT = 20


@dataclass(frozen=True)
class Audit:
    compared: int
    not_yet_listed: int
    differing: int
    declared: float
    billed: float


def _get(http: httpx.Client, endpoint: Endpoint, path: str, **query: str) -> Json | None:
    """None for a 404."""
    try:
        response = http.get(endpoint.api(path), params=query, headers=endpoint.headers, timeout=_TIMEOUT)
    except httpx.HTTPError as error:
        raise Stopped(f"{endpoint.api(path)} cannot be reached ({endpoint.redact(str(error))}). Try later.") from None
    if response.status_code == 404:
        return None
    if not response.is_success:
        raise JevbenchError(f"{endpoint.api(path)} answered HTTP {response.status_code}. Check the key, or try later.")
    return mapping(embedded(response.text))


def refresh_prices(endpoint: Endpoint) -> int:
    with httpx.Client() as http:
        listing = _get(http, endpoint, "models", output_modalities="all") or {}
    prices: dict[str, Price] = {}
    for entry in mappings(listing.get("data")):
        name, pricing = string(entry.get("id")), mapping(entry.get("pricing"))
        rates = [None if (rate := number(pricing.get(key))) is None else round(rate * 1e6, 9) for key in _RATES]
        if name and None not in rates[:2]:  # "-1" marks a price that varies, which is unknown
            prices[name] = with_cache_rates(name, rates)
            prices.setdefault(plain_name(name), prices[name])
    if not prices:
        raise JevbenchError(f"{endpoint.api('models')} lists no prices. The old ones were kept.")
    write_private(home() / FETCHED, encode(Fetched(1, datetime.now(UTC).date().isoformat(), prices)))
    return len(set(map(plain_name, prices)))


def key_usage(endpoint: Endpoint) -> float | None:
    """It lags behind the calls, so it is shown but never relied on."""
    if not endpoint.is_openrouter:
        return None
    try:
        with httpx.Client() as http:
            return number(mapping((_get(http, endpoint, "key") or {}).get("data")).get("usage"))
    except JevbenchError:
        return None


def audit(endpoint: Endpoint, declared: dict[str, float]) -> Audit:
    """A request may take minutes to be listed; until then it is counted apart, not as a difference."""
    with httpx.Client() as http, ThreadPoolExecutor(8) as pool:
        records = pool.map(lambda name: _get(http, endpoint, "generation", id=name), declared)
        billed = [number(mapping((record or {}).get("data")).get("total_cost")) for record in records]
    pairs = [(ours, theirs) for ours, theirs in zip(declared.values(), billed, strict=True) if theirs is not None]
    return Audit(
        compared=len(pairs),
        not_yet_listed=len(declared) - len(pairs),
        differing=sum(abs(ours - theirs) > 1e-9 + 0.001 * theirs for ours, theirs in pairs),
        declared=sum(ours for ours, _ in pairs),
        billed=sum(theirs for _, theirs in pairs),
    )
