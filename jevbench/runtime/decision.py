"""The record of one routing decision."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from jevbench.jsontext import Json, mapping, mappings
from jevbench.sources.messages import feed
from jevbench.sources.text_calls import calls_in_text
from jevbench.sources.transcript import Transcript

INFRA, MODEL, CODE = "infra", "modelo", "codigo"


def as_json(value: Any) -> Any:
    """SDK objects as the dicts that they stand for."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if isinstance(value, dict):
        for key in ("content", "tool_calls"):
            parts = value.get(key)
            if isinstance(parts, list) and any(hasattr(part, "model_dump") for part in parts):
                value = value | {key: list(map(as_json, parts))}
        return value
    return dict(value) if isinstance(value, Mapping) else value


@dataclass
class Decision:
    menu_before: list[str] = field(default_factory=list)
    menu_after: list[str] = field(default_factory=list)
    choice: str | None = None
    confidence: float | None = None
    runner_up: str | None = None
    previous_tool: str | None = None
    asked: bool = False
    applied: bool = False  # the menu is narrower than the catalog
    fallback: str | None = None  # why the router failed, if it did
    fallback_origin: str | None = None  # "infra", "modelo" or "codigo"
    latency_ms: float = 0.0
    cost_usd: float | None = None
    calls_outside_menu: list[str] = field(default_factory=list)
    repeated: bool = False
    _repeats: bool = field(default=True, repr=False)  # an allowlist never does
    _sticky: dict[str, float] = field(default_factory=dict, repr=False)

    def should_repeat(self, reply: Any, *, streamed: bool = False) -> bool:
        """Record the chat model's reply. True, at most once, when the step should run again with every tool.

        `reply` is a response or an assistant message of either vendor; None stands for an error. Pass
        `streamed=True` when a person has already seen its text.
        """
        called = self._called(reply)
        outside = [tool for tool in dict.fromkeys(called or ()) if tool not in self.menu_after]
        if not self.repeated:
            self.calls_outside_menu = outside
        self._sticky.update(dict.fromkeys(outside, float("inf")))
        again = called == [] and self.applied and self._repeats and not (streamed or self.repeated)
        self.repeated |= again
        return again

    def _called(self, reply: Any) -> list[str] | None:
        """None for an error, and for what cannot be read: neither is repeated."""
        try:
            body = {"content": reply} if isinstance(reply, str) else mapping(as_json(reply))
            choice = next(iter(mappings(body.get("choices"))), {})
            message = mapping(choice.get("message")) or body
            if body.get("error") or choice.get("error") or choice.get("finish_reason") == "error":
                return None
            if not message.keys() & {"content", "tool_calls", "output", "role"}:
                return None
            transcript = Transcript()
            feed(transcript, mappings(body.get("output")) or [message | {"role": "assistant"}])
            text = "\n".join(step.text for step in transcript.steps)
            made = [call.tool for step in transcript.steps for call in step.calls]
            return made or [call["name"] for call in calls_in_text(text, self.menu_before)]
        except Exception:
            return None

    def as_dict(self) -> Json:
        return {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.repr}
