"""Checks a body against an SDK's request types: no unknown field, no missing one, no value of the wrong type.

pydantic would do this lazily for the SDKs' `Iterable` fields, ignore unknown ones, and take seconds to start.
"""

import collections.abc
import types
from functools import cache, lru_cache
from typing import Any, Literal, Required, Union, get_args, get_origin

import msgspec
from typing_extensions import get_type_hints, is_typeddict

from benchmarks.provider.errors import Refusal, require

# The SDKs call these required, but the APIs' own guides leave them out.
_OPTIONAL = {
    "FunctionToolParam": {"strict", "parameters"},
    "ResponseOutputMessageParam": {"id", "status", "type"},
    "ResponseOutputTextParam": {"annotations"},
}


def check(value: Any, expected: Any, path: str = "") -> None:
    origin, arguments = get_origin(expected), get_args(expected)
    if expected in (object, Any):
        return
    if is_typeddict(expected):
        _check_fields(value, expected, path)
    elif origin in (Union, types.UnionType):
        _check_union(value, arguments, path)
    elif origin is Literal:
        require(value in arguments, f"{path}: Input should be one of {arguments}")
    elif origin in (dict, collections.abc.Mapping):
        require(isinstance(value, dict), f"{path}: Input should be an object")
        for name, item in value.items():
            check(item, arguments[1], f"{path}.{name}")
    elif origin is not None:
        require(isinstance(value, list), f"{path}: Input should be a list")
        for at, item in enumerate(value):
            check(item, arguments[0], f"{path}.{at}")
    else:
        allowed = (int, float) if expected is float else (expected,)
        require(type(value) in allowed, f"{path}: Input should be {expected.__name__}")


@cache
def _fields(expected: type) -> tuple[dict[str, Any], set[str]]:
    marked = get_type_hints(expected, include_extras=True)
    required = {name for name, hint in marked.items() if get_origin(hint) is Required}
    return get_type_hints(expected), required - _OPTIONAL.get(expected.__name__, set())


def _check_fields(value: Any, expected: type, path: str) -> None:
    require(isinstance(value, dict), f"{path}: Input should be an object")
    hints, required = _fields(expected)
    prefix = f"{path}." if path else ""
    for name in sorted(required - value.keys()):
        raise Refusal(f"{prefix}{name}: Field required")
    for name, item in value.items():
        require(name in hints, f"{prefix}{name}: Extra inputs are not permitted")
        if name == "tools":
            _check_once(msgspec.json.encode(item), hints[name], prefix + name)
        else:
            check(item, hints[name], prefix + name)


@lru_cache(maxsize=64)
def _check_once(encoded: bytes, expected: Any, path: str) -> None:
    """Every request repeats its tools."""
    check(msgspec.json.decode(encoded), expected, path)


def _check_union(value: Any, choices: tuple[Any, ...], path: str) -> None:
    problems = []
    for choice in choices:
        if is_typeddict(choice) and not _has_tags_of(value, choice):
            continue
        try:
            return check(value, choice, path)
        except Refusal as problem:
            problems.append(problem)
    deepest = max(problems, key=lambda problem: str(problem).partition(":")[0].count("."), default=None)
    raise deepest or Refusal(f"{path}: Input matches none of the expected types")


def _has_tags_of(value: Any, choice: type) -> bool:
    if not isinstance(value, dict):
        return False
    hints, required = _fields(choice)
    for tag in ("type", "role"):
        if tag not in value and tag in required:
            return False
        if tag in value and get_origin(hints.get(tag)) is Literal and value[tag] not in get_args(hints[tag]):
            return False
    return True
