"""OpenTelemetry spans, out of their several envelopes."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from jevbench.jsontext import Json, instant, mapping, mappings, string

_ENVELOPES = (
    *("resourceSpans", "resource_spans", "batches"),
    *("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "spans"),
)


class Span(Struct):
    trace: str
    id: str
    parent: str | None
    start: float | None
    failed: bool
    attributes: Json

    def first(self, *names: str) -> Any:
        return next((self.attributes[name] for name in names if self.attributes.get(name) is not None), None)

    def listed(self, prefix: str) -> list[Json]:
        return listed(self.attributes, prefix)


def listed(attributes: Json, prefix: str) -> list[Json]:
    """Rebuild a list that was flattened to `prefix.N.field`."""
    items: dict[int, Json] = {}
    for key, value in attributes.items():
        if key.startswith(prefix + "."):
            position, _, field = key[len(prefix) + 1 :].partition(".")
            if position.isdecimal():
                items.setdefault(int(position), {})[field] = value
    return [items[position] for position in sorted(items)]


def spans_in(record: Json) -> Iterator[Span]:
    envelope = next((name for name in _ENVELOPES if name in record), None)
    if envelope:
        for inner in mappings(record[envelope]):
            yield from spans_in(inner)
        return
    fields = record | mapping(record.get("context"))
    status = mapping(record.get("status"))
    attributes = record.get("attributes")
    yield Span(
        trace=string(fields.get("traceId") or fields.get("trace_id")) or "",
        id=string(fields.get("spanId") or fields.get("span_id")) or "",
        parent=string(fields.get("parentSpanId") or fields.get("parent_span_id") or fields.get("parent_id")),
        start=instant(
            fields.get("startTimeUnixNano") or fields.get("start_time_unix_nano") or fields.get("start_time")
        ),
        failed=status.get("code", status.get("status_code")) in (2, "ERROR", "STATUS_CODE_ERROR"),
        attributes=attributes if isinstance(attributes, dict) else _pairs(attributes),
    )


def _pairs(pairs: Any) -> Json:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in mappings(pairs)}


def _value(typed: Any) -> Any:
    kind, value = next(iter(mapping(typed).items()), (None, None))
    if kind == "arrayValue":
        return [_value(item) for item in mappings(mapping(value).get("values"))]
    return _pairs(mapping(value).get("values")) if kind == "kvlistValue" else value
