"""Tool calls that a model wrote into its text instead of making them."""

import json
import re
from collections.abc import Collection

from jevbench.jsontext import Json, mapping

_OBJECT_START = re.compile(r'\{\s*"')
_INVOKE = re.compile(r'invoke name="([^"]+)"')
_PARAMETER = re.compile(r'parameter name="([^"]+)"[^>]*>(.*?)</[^>]*parameter>', re.DOTALL)
_MOST_TRIES = 200


def calls_in_text(text: str, tools: Collection[str]) -> list[Json]:
    """`{name, arguments}` for each JSON object, or `invoke` element, that names a known tool."""
    calls, position = [], 0
    for _ in range(_MOST_TRIES):
        start = _OBJECT_START.search(text, position)
        if start is None:
            break
        position = start.end()
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        body = mapping(value.get("function")) or value
        name = body.get("name", body.get("tool"))
        if isinstance(name, str) and name in tools:
            arguments: object = next(
                (body[key] for key in ("arguments", "args", "parameters", "input") if key in body), {}
            )
            calls.append({"name": name, "arguments": arguments})
            position = end
    pieces = _INVOKE.split(text)
    elements = zip(pieces[1::2], pieces[2::2], strict=True)
    return calls or [
        {"name": name, "arguments": dict(_PARAMETER.findall(rest))} for name, rest in elements if name in tools
    ]
