"""What the body of a request, and of its response, says about a call to any provider."""

from typing import Any

from jevbench.jsontext import Json, embedded, instant, mapping, mappings, number, string
from jevbench.model import Step, Toolset
from jevbench.sources.billing import provider_of
from jevbench.sources.content import text_of
from jevbench.sources.findings import Findings
from jevbench.sources.langchain import from_prompt
from jevbench.sources.messages import is_message
from jevbench.sources.tools import read_tools
from jevbench.sources.usage import record_usage, tier_of

HISTORY_KEYS = ("messages", "traj", "history", "input", "contents")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_REPLY_KEYS = frozenset(("content", "tool_calls", "function_call", "parts", "refusal"))
_SAME_OUTPUT = 1.25
_COUNTS = ("input_tokens", "cache_read", "cache_write", "cache_write_1h", "output_tokens", "charges")


def messages_of(request: Json) -> list[Any]:
    """The history that a request sends."""
    given = next((request[key] for key in HISTORY_KEYS if request.get(key)), None)
    history = embedded(given)
    if isinstance(given, str) and not (mappings(history) and is_message(mapping(history[0]))):
        return [{"role": "user", "content": given}]
    if not isinstance(history, list):
        prompts = request.get("prompts")
        if history is None and isinstance(prompts, list) and prompts:
            return from_prompt(text_of(prompts[0]))
        return [] if history is None else [history]
    is_batch = len(history) == 1 and isinstance(history[0], list) and bool(mappings(history[0]))  # LangChain's, of one
    return history[0] if is_batch else history


def system_of(request: Json) -> str:
    """A system prompt that is sent beside the messages."""
    settings = (request, mapping(request.get("config")))
    system = next((part[key] for part in settings for key in _SYSTEM_KEYS if part.get(key)), None)
    return text_of(mapping(system).get("parts", system))


def tools_of(*parts: Json) -> Toolset | None:
    """The first list of tools in a request, its settings or a response."""
    for part in parts:
        nested = mapping(part.get("config") or part.get("toolConfig"))
        if tools := read_tools(part.get("tools") or part.get("functions") or nested.get("tools")):
            return tools
    return None


def thinking_of(request: Json) -> Any:
    """In Anthropic's shape. A gateway turns a chat's `reasoning_effort` into a budget."""
    has_effort = (request.get("reasoning_effort") or "none") != "none"
    return request.get("thinking") or ({"type": "enabled"} if has_effort else None)


def reply_of(response: Json) -> list[Any] | None:
    """The messages or items that a response holds. None when it is of no known shape."""
    if choices := mappings(response.get("choices")):
        message = choices[0].get("message", {"content": choices[0]["text"]} if "text" in choices[0] else None)
        return [message | {"role": "assistant"}] if isinstance(message, dict) else None
    if isinstance(generations := response.get("generations"), list) and generations:
        first = mapping(next(iter(mappings(generations[0])), generations[0]))
        return [first.get("message") or {"role": "assistant", "content": first.get("text")}]
    if candidates := mappings(response.get("candidates")):
        return [mapping(candidates[0].get("content")) | {"role": "assistant"}]
    output = response.get("output")
    if isinstance(output, list):
        return output
    if message := mapping(response.get("message") or mapping(output).get("message")):
        return [message | {"role": "assistant"}]
    if "parts" in mapping(response.get("content")):
        return [response["content"] | {"role": "assistant"}]
    if "lc" in response or response.get("type") == "ai" or response.get("kind") == "response":
        return [response]
    if not _REPLY_KEYS.isdisjoint(response):
        return [{key: response[key] for key in _REPLY_KEYS if key in response} | {"role": "assistant"}]
    return None


def measures_of(request: Json, response: Json, findings: Findings) -> Step:
    """A call's model, usage, tier and time, in a step that holds nothing else."""
    usage = response.get("usage") or response.get("usageMetadata") or response.get("usage_metadata")
    step = Step(
        model=string(response.get("model") or response.get("modelVersion") or request.get("model")),
        response_id=string(response.get("id") or response.get("responseId")),
        at=instant(response.get("created") or response.get("created_at")),
        miss_reason=_miss_reason(response),
        thinking_budget=mapping(thinking_of(request)).get("type") == "enabled",
    )
    record_usage(step, usage, findings)
    step.tier = _tier(request, response, mapping(usage), step.tier)
    if (step.response_id or "").startswith("gen-") and "provider" in response:  # which names the host behind it
        step.provider = provider_of("openrouter")
    if (finished := number(response.get("completed_at"))) and step.at:
        step.seconds = number(finished - step.at)
    return step


def _tier(request: Json, response: Json, usage: Json, counted: str | None) -> str | None:
    """What was asked for counts only where the response does not say what was given."""
    speed = None if usage.get("speed") else request.get("speed")
    service = response.get("service_tier") or usage.get("service_tier") or request.get("service_tier")
    return tier_of(speed) or counted or tier_of(service)


def _miss_reason(response: Json) -> str | None:
    anthropic = mapping(mapping(response.get("diagnostics")).get("cache_miss_reason")).get("type")
    return string(anthropic or mapping(response.get("prompt_cache_diagnostics")).get("reason"))


def complete(step: Step, other: Step) -> None:
    """Add to a step what another account of the same call knows. Of two usages, the fuller is kept."""
    for name in ("response_id", "at", "seconds", "model", "provider", "tier", "cost", "miss_reason"):
        if getattr(step, name) is None:
            setattr(step, name, getattr(other, name))
    # Tracers differ by a token or two. A far smaller output is a placeholder, or lacks the thinking.
    has_more_output = (other.output_tokens or 0) > _SAME_OUTPUT * (step.output_tokens or 0)
    if (_fullness(other), has_more_output) > (_fullness(step), False):
        for name in _COUNTS:
            setattr(step, name, getattr(other, name))
    step.unbilled |= other.unbilled
    step.thinking_budget |= other.thinking_budget


def _fullness(step: Step) -> tuple[int, ...]:
    cached = (step.cache_read or 0) + (step.cache_write or 0)
    counts = (cached, step.cache_write_1h or 0, step.input_tokens or 0)
    return step.input_tokens is not None, len(step.charges), *counts
