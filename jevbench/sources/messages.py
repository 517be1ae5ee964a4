"""Chat messages of either vendor, and Responses items, to and from a conversation."""

from collections.abc import Iterable, Iterator
from typing import Any

from jevbench.jsontext import Json, compact, instant, mapping, mappings, number, string
from jevbench.model import Step
from jevbench.sources.transcript import Transcript
from jevbench.sources.usage import record_usage

_CALL_BLOCKS = ("tool_use", "tool_call", "mcp_tool_use", "server_tool_use")
_RESULT_BLOCKS = ("tool_result", "tool_call_response")
_TEXT_BLOCKS = (None, "text", "input_text", "output_text")


def text_parts(content: Any) -> list[str]:
    if isinstance(content, str):
        return [content]
    if not isinstance(content, list):
        return [] if content is None else [compact(content)]
    return [text for part in content if (text := _part_text(part))]


def text_of(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(text_parts(content))


def _part_text(part: Any) -> str | None:
    if not isinstance(part, dict):
        return part if isinstance(part, str) else compact(part)
    kind = string(part.get("type"))
    if kind in _TEXT_BLOCKS:
        text = part.get("text", part.get("content"))
        return text if isinstance(text, str) else None if kind else compact(part)
    if kind == "tool_reference":
        return string(part.get("tool_name"))
    return "[image]" if kind and "image" in kind else None


def feed(transcript: Transcript, messages: Iterable[Json]) -> None:
    messages = list(messages)
    if any(_is_item(message) for message in messages):
        reader = ItemReader(transcript)
        for item in messages:
            reader.feed(item)
    else:
        for message in messages:
            feed_message(transcript, message)


def feed_message(transcript: Transcript, message: Json) -> None:
    role, content = message.get("role"), message.get("content", message.get("parts"))
    if role in ("assistant", "model"):
        _feed_assistant(transcript, message, content)
    elif role in ("system", "developer"):
        transcript.system(text_of(content))
    elif role == "user":
        feed_user(transcript, content)
    elif role in ("tool", "function") and message.get("requestor") != "user":
        _feed_tool(transcript, message, content)


def _parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else text_parts(content)


def feed_user(transcript: Transcript, content: Any) -> None:
    said = []
    for part in _parts(content):
        if isinstance(part, dict) and part.get("type") in _RESULT_BLOCKS:
            _feed_result_block(transcript, part)
        elif text := _part_text(part):
            said.append(text)
    if said:
        transcript.user(*said)


def feed_reply(transcript: Transcript, content: Any, index: int = -1) -> None:
    for part in _parts(content):
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in _CALL_BLOCKS:
            arguments = part.get("input", part.get("arguments"))
            transcript.call(string(part.get("id")), string(part.get("name")), arguments, index)
        elif isinstance(kind, str) and kind.endswith("_tool_result"):
            _feed_result_block(transcript, part)
        elif text := _part_text(part):
            transcript.say(text, index)


def _feed_result_block(transcript: Transcript, block: Json) -> None:
    value = block.get("content", block.get("response", block.get("result")))
    ok = False if block.get("is_error") is True else None
    transcript.result(string(block.get("tool_use_id", block.get("id"))), text_of(value), ok)


def _feed_tool(transcript: Transcript, message: Json, content: Any) -> None:
    if any(block.get("type") in _RESULT_BLOCKS for block in mappings(content)):
        feed_user(transcript, content)
        return
    for inner in mappings(message.get("tool_messages")) or [message]:
        ids = inner.get("tool_call_ids")
        call_id = ids[0] if isinstance(ids, list) and ids else inner.get("tool_call_id", inner.get("id"))
        ok = False if inner.get("error") is True else None
        transcript.result(string(call_id), text_of(inner.get("content", content)), ok, string(inner.get("name")))


def _feed_assistant(transcript: Transcript, message: Json, content: Any) -> None:
    step = transcript.step()
    feed_reply(transcript, content)
    for call in mappings(message.get("tool_calls")) or mappings([message.get("function_call")]):
        body = mapping(call.get("function") or call.get("custom")) or call
        transcript.call(string(call.get("id")), string(body.get("name")), body.get("arguments", body.get("input")))
    raw = mapping(message.get("raw_data"))
    record_usage(step, raw.get("usage") or message.get("usage"))
    step.cost = step.cost or number(message.get("cost")) or None
    step.model = string(raw.get("model") or message.get("model"))
    step.at = instant(message.get("timestamp"))
    step.narrowed = message.get("narrowed") is True
    step.copied = message.get("turn_idx") == 0 and not step.calls and not message.get("usage")  # tau2's greeting


def _is_item(message: Json) -> bool:
    return "role" not in message and "type" in message


class ItemReader:
    """Responses items have no step boundaries: a step is a run of model items, ended by any input."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.open: Step | None = None

    def feed(self, item: Json) -> None:
        kind, call_id = string(item.get("type")) or "", string(item.get("call_id"))
        is_call = kind.endswith("_call")
        if is_call or kind == "reasoning" or item.get("role") == "assistant":
            self.open = self.open or self.transcript.step()
            if is_call:
                arguments = item.get("arguments", item.get("input", item.get("action")))
                self.transcript.call(call_id, string(item.get("name")) or kind.removesuffix("_call"), arguments)
            elif kind != "reasoning":
                self.transcript.say(text_of(item.get("content")))
        elif kind.endswith("_output"):
            self.open = None
            self.transcript.result(call_id, text_of(item.get("output", item.get("tools"))))
        elif "role" in item:
            self.open = None
            feed_message(self.transcript, item)


def prompt_messages(step: Step) -> Iterator[Json]:
    """What the user said before a step, in OpenAI's shape."""
    for text in (step.preamble, step.user):
        if text is not None:
            yield {"role": "user", "content": text}


def reply_messages(step: Step, position: int, seen_by: int | None = None) -> Iterator[Json]:
    """A step's reply and its results, as the step at `seen_by` saw them. Call ids are made unique."""
    ids = [f"call_{position}_{number}" for number in range(len(step.calls))]
    calls = [
        {"id": call_id, "type": "function", "function": {"name": call.tool, "arguments": call.arguments}}
        for call_id, call in zip(ids, step.calls, strict=True)
    ]
    yield {"role": "assistant", "content": step.text or (None if calls else "")} | (
        {"tool_calls": calls} if calls else {}
    )
    for call_id, call in zip(ids, step.calls, strict=True):
        arrived = seen_by is None or position + call.late < seen_by
        yield {"role": "tool", "tool_call_id": call_id, "content": (arrived and call.result) or ""}


def history_before(steps: list[Step], index: int) -> list[Json]:
    """The messages that the chat model was sent at a step."""
    system = next((step.system for step in reversed(steps[: index + 1]) if step.system is not None), None)
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    for position, step in enumerate(steps[:index]):
        messages += [*prompt_messages(step), *reply_messages(step, position, index)]
    return [*messages, *prompt_messages(steps[index])]
