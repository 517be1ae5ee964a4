"""The OpenAI Agents SDK: `Agent(name=..., tools=..., model=RouterModel(router, "gpt-5.4"))`."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack, cast

from agents import FunctionTool, Model, ModelResponse, ModelSettings, MultiProvider, Tool, ToolSearchTool
from agents.models.openai_responses import Converter, OpenAIResponsesModel

from jevbench.integrations.link import Link, Options, twin
from jevbench.jsontext import Json
from jevbench.runtime.decision import Decision
from jevbench.runtime.router import Router
from jevbench.runtime.turn import BodyOptions
from jevbench.sources.tools import qualified

_PARAMETERS = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")


@dataclass
class _Step:
    own: Json  # the runner's arguments
    first: Json  # those to call the model with
    repeat: Json  # the same with every tool
    decision: Decision = field(default_factory=Decision)

    @cached_property
    def _own_namespaces(self) -> dict[str, str | None]:
        """A deferred function is its own namespace, and the runner finds it only as its agent declares it."""
        lone = [tool for tool in self.own["tools"] if isinstance(tool, FunctionTool) and _name(tool) == tool.name]
        return {tool.name: tool.name if tool.defer_loading else None for tool in lone}

    def restore(self, items: list[Any]) -> None:
        for item in items if self.decision.deferred else ():
            is_lone = item.type == "function_call" and item.namespace in (None, item.name)
            if is_lone and item.name in self._own_namespaces:
                item.namespace = self._own_namespaces[item.name]
                if item.namespace is None:
                    item.model_fields_set.discard("namespace")


class RouterModel(Model):
    """Any model of the SDK, or a model's name, with the router's plan carried out on each call, and recorded."""

    def __init__(self, router: Router, model: Model | str, **options: Unpack[Options]) -> None:
        self._link, self._given = Link(router, options), model

    @cached_property
    def wrapped(self) -> Model:
        """A name is looked up at first use, as the runner does, so that the default client may be set later."""
        return self._given if isinstance(self._given, Model) else MultiProvider().get_model(self._given)

    @property
    def model(self) -> Any:
        return getattr(self.wrapped, "model", None)

    @property
    def _is_claude_by_litellm(self) -> bool:
        return type(self.wrapped).__name__ == "LitellmModel" and "claude" in self._link.chat_model(self.model).lower()

    async def get_response(self, *positional: Any, **named: Any) -> ModelResponse:
        step = await self._begin(dict(zip(_PARAMETERS, positional, strict=False)) | named)
        response = await self.wrapped.get_response(**step.first)
        reply = self._reply(step, response.response_id, response.output, response.usage)
        if self._link.repeats(self._link.agent(), step.decision, reply):
            response = await self.wrapped.get_response(**step.repeat)
            reply = self._reply(step, response.response_id, response.output, response.usage)
        step.restore(response.output)
        self._link.finish(step.decision, reply)
        return response

    async def stream_response(self, *positional: Any, **named: Any) -> AsyncIterator[Any]:
        step = await self._begin(dict(zip(_PARAMETERS, positional, strict=False)) | named)
        agent, arguments = self._link.agent(), step.first
        if self._link.may_repeat(agent, step.decision):
            held = [event async for event in self.wrapped.stream_response(**arguments)]
            reply = next(filter(None, (self._final_reply(step, event) for event in held)), None)
            if not self._link.repeats(agent, step.decision, reply):
                self._link.finish(step.decision, reply)
                for event in held:
                    yield event
                return
            arguments = step.repeat
        async with aclosing(cast(AsyncGenerator[Any], self.wrapped.stream_response(**arguments))) as events:
            async for event in events:
                if item := getattr(event, "item", None):
                    step.restore([item])
                if reply := self._final_reply(step, event):
                    step.restore(event.response.output)
                    self._link.finish(step.decision, reply)
                yield event

    async def _begin(self, own: Json) -> _Step:
        step = _Step(own, first=own, repeat=own)
        body = None
        with self._link.guarding():
            own["model_settings"] = self._with_defaults(own["model_settings"])
            body, options = self._read(own)
        if body is not None:
            prepared, step.decision = await self._link.router.aprepare(body, self._link.agent(), **options)
            with self._link.guarding(step.decision):
                step.first = self._written(own, prepared, step.decision)
                step.repeat = step.first | {"tools": own["tools"]}
        return step

    def _with_defaults(self, settings: ModelSettings) -> ModelSettings:
        """An agent with no settings gets those of its model's name, but none when its model is an object."""
        is_blank = replace(settings, extra_args=None) == ModelSettings()
        if isinstance(self._given, str) and is_blank and set(settings.extra_args or ()) <= {"prompt_cache_key"}:
            return (self.wrapped.get_default_model_settings() or ModelSettings()).resolve(settings)
        return settings

    def _read(self, own: Json) -> tuple[Json, BodyOptions]:
        settings: ModelSettings = own["model_settings"]
        converted = Converter.convert_tools(
            own["tools"],
            own["handoffs"],
            allow_opaque_tool_search_surface=True,
            model=self.model,
            tool_choice=settings.tool_choice,
        )
        body: Json = {"tools": converted.tools, "tool_choice": converted.tool_choice}
        is_responses = isinstance(self.wrapped, OpenAIResponsesModel)
        if is_responses:
            body |= {
                "instructions": own["system_instructions"],
                "input": own["input"],
                "previous_response_id": own.get("previous_response_id"),
                "conversation": own.get("conversation_id"),
                "store": settings.store,
                "prompt_cache_options": settings.prompt_cache_options,
            }
        else:
            body |= {"system": own["system_instructions"], "messages": own["input"]}
        return body, BodyOptions(
            api="responses" if is_responses else "chat",
            chat_model=self._link.chat_model(self.model),
            always=[handoff.tool_name for handoff in own["handoffs"]],  # the SDK cannot defer one
        )

    def _written(self, own: Json, prepared: Json, decision: Decision) -> Json:
        arguments, settings = dict(own), own["model_settings"]
        if decision.applied:
            arguments["tools"] = _tools(own["tools"], decision)
        if "input" in prepared:
            arguments["input"] = prepared["input"]
            if prepared["prompt_cache_options"] != settings.prompt_cache_options:
                arguments["model_settings"] = replace(settings, prompt_cache_options=prepared["prompt_cache_options"])
        elif decision.breakpoints and self._is_claude_by_litellm:
            mark = {"type": "ephemeral", "ttl": "1h"} if decision.long_lived else {"type": "ephemeral"}
            points = [{"location": "message", "control": mark} | place for place in ({"role": "system"}, {"index": -1})]
            extra = (settings.extra_args or {}) | {"cache_control_injection_points": points}
            arguments["model_settings"] = replace(settings, extra_args=extra)
        else:
            self._link.warn_of_unset_marks(decision, self.wrapped, self._link.chat_model(self.model))
        return arguments

    def _final_reply(self, step: _Step, event: Any) -> Json | None:
        if event.type not in ("response.completed", "response.incomplete"):
            return None
        return self._reply(step, event.response.id, event.response.output, event.response.usage)

    def _reply(self, step: _Step, response_id: str | None, output: list[Any], usage: Any) -> Json:
        reply: Json = {"object": "response", "model": self._link.chat_model(self.model), "output": output}
        if isinstance(self.wrapped, OpenAIResponsesModel):  # the others share one made-up id
            reply["id"] = response_id
        if usage and usage.input_tokens:
            counts = ("input_tokens", "input_tokens_details", "output_tokens", "output_tokens_details")
            reply["usage"] = {name: getattr(usage, name) for name in counts}
            if step.decision.breakpoints and step.decision.long_lived and self._is_claude_by_litellm:
                # The SDK drops the lifetime of what was written, but every mark was ours.
                written = usage.input_tokens_details.cache_write_tokens
                reply["usage"]["cache_creation"] = {"ephemeral_1h_input_tokens": written}
        return reply

    # The runner asks these of a model, and must get the wrapped one's answers.

    def get_retry_advice(self, request: Any) -> Any:
        return self.wrapped.get_retry_advice(request)

    def get_live_input_mode(self) -> Any:
        return self.wrapped.get_live_input_mode()

    async def close(self) -> None:
        await self.wrapped.close()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self.wrapped._cleanup_on_run_end(owner)

    def _supports_default_prompt_cache_key(self) -> bool:
        return bool(getattr(self.wrapped, "_supports_default_prompt_cache_key", bool)())


def _name(tool: FunctionTool) -> str:
    namespace, _, _ = tool.qualified_name.removesuffix(tool.name).rpartition(".")
    return qualified(tool.name, namespace or None)


def _tools(own: list[Tool], decision: Decision) -> list[Tool]:
    offered, deferred = set(decision.menu_after), set(decision.deferred)
    tools: list[Tool] = []
    for tool in own:
        if isinstance(tool, FunctionTool):
            if (name := _name(tool)) not in offered:
                continue
            if deferred and tool.defer_loading != (name in deferred):
                tool = twin(tool, defer_loading=name in deferred)
        tools.append(tool)
    if deferred and not any(isinstance(tool, ToolSearchTool) for tool in tools):
        tools.insert(0, ToolSearchTool())
    return tools
