"""Token counts, in every vendor's spelling."""

from typing import Any

from jevbench.jsontext import Json, count, mapping, number
from jevbench.model import Step


def first_count(source: Json, *names: str) -> int | None:
    for name in names:
        if (value := source.get(name)) is not None and (found := count(value)) is not None:
            return found
    return None


def record_usage(step: Step, value: Any) -> None:
    usage = mapping(value)
    if not usage:
        return
    if details := usage.get("prompt_tokens_details") or usage.get("input_tokens_details"):
        usage = mapping(details) | usage
    step.cache_read = first_count(
        usage, "cache_read_input_tokens", "cached_tokens", "cached_input_tokens", "prompt_cache_hit_tokens"
    )
    step.cache_write = first_count(usage, "cache_creation_input_tokens", "cache_write_tokens", "cache_creation_tokens")
    step.cache_write_1h = count(mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    step.output_tokens = first_count(usage, "output_tokens", "completion_tokens")
    step.input_tokens = first_count(usage, "prompt_tokens", "input_tokens")
    is_anthropic = "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage
    if step.input_tokens is not None and is_anthropic and "prompt_tokens" not in usage:
        step.input_tokens += (step.cache_read or 0) + (step.cache_write or 0)
    step.cost = number(usage.get("cost", usage.get("cost_usd")))


def count_cache_inside_input(steps: list[Step]) -> None:
    """Some writers leave cached tokens out of the input count. One step with more cached than input shows it."""
    counted = [(step, step.input_tokens) for step in steps if step.input_tokens is not None]
    if any((step.cache_read or 0) + (step.cache_write or 0) > tokens for step, tokens in counted):
        reads_left_out = any((step.cache_read or 0) > tokens for step, tokens in counted)
        for step, tokens in counted:
            step.input_tokens = tokens + (step.cache_write or 0) + (step.cache_read or 0) * reads_left_out
