"""Pydantic AI: `Agent(model, tools=..., capabilities=[RouterCapability(router)])`."""

import copy
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Self, Unpack, cast

from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, ToolSearch
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolAvailabilityDeltaPart
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestContext,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from jevbench.integrations.link import Link, Options, twin
from jevbench.jsontext import Json
from jevbench.runtime.cache_marks import short_lived
from jevbench.runtime.decision import Decision
from jevbench.runtime.router import Router
from jevbench.runtime.shapes import NotUnderstood
from jevbench.runtime.turn import Api, DecideOptions

_SEARCH = "tool_search"
_APIS: dict[str, Api] = {"AnthropicModel": "anthropic", "OpenAIResponsesModel": "responses"}
_ANTHROPIC_MARKS = ("", "_messages", "_instructions", "_tool_definitions")
_DEFERS_ITSELF = (
    "Pydantic AI refuses to run a tool that the agent defers until a search has found it; "
    "remove defer_loading and ToolSearch(tools=...), since the plan defers for you"
)
_NO_SEARCH = "Pydantic AI's profile of this model has no tool search, so deferred tools could not be found"


class RouterCapability(AbstractCapability[Any]):
    """Carries out the router's plan on each model request, and records it. The run's history is not changed."""

    def __init__(self, router: Router, **options: Unpack[Options]) -> None:
        self._link = Link(router, options)
        self._agent: str | None = None
        self._decision: Decision | None = None  # of the request under way

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy.copy(self)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        request, self._decision = request_context, None
        with self._link.guarding():
            self._agent = self._link.agent(ctx.agent.name if ctx.agent else None)
            tools, options = self._read(ctx, request)
            self._decision = await self._link.router.adecide(self._agent, request.messages, tools, **options)
        if decision := self._decision:
            with self._link.guarding():
                request = replace(request, model_settings=_with_cache_settings(request, decision))
            with self._link.guarding(decision):
                if decision.applied and not self._link.may_repeat(self._agent, decision):
                    parameters = _deferring(request, decision)
                    return replace(request, model_request_parameters=parameters, messages=_messages(request, decision))
        return request

    def get_wrapper_model(self, model: Model) -> Model | None:
        decision = self._decision
        if decision is None or not self._link.may_repeat(self._agent, decision):
            return None
        return _Narrowed(model, decision, lambda reply: self._link.repeats(self._agent, decision, reply))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if self._decision:
            self._link.finish(self._decision, response)
        return response

    def _read(self, ctx: RunContext[Any], request: ModelRequestContext) -> tuple[list[Json], DecideOptions]:
        parameters, settings = request.model_request_parameters, _settings(request)
        functions = [tool for tool in parameters.function_tools if _is_offered(tool, parameters)]
        tools = [_definition(tool) for tool in [*functions, *parameters.output_tools]]
        tools += [{"type": tool.kind} for tool in parameters.native_tools if tool.kind != _SEARCH]
        pinned = [tool.name for tool in [*filter(_is_frameworks, functions), *parameters.output_tools]]
        choice = settings.get("tool_choice")
        pinned += choice if isinstance(choice, list) else getattr(choice, "function_tools", ())
        # A history that was rebuilt without its ids gets a new one at every run.
        has_one_id = request.messages[0].conversation_id == ctx.conversation_id
        return tools, DecideOptions(
            api=_api_of(request.model),
            chat_model=self._link.chat_model(request.model.model_name),
            always=pinned,
            tool_choice=choice if isinstance(choice, str) else None,
            thinking=settings.get("anthropic_thinking"),
            conversation=ctx.conversation_id if has_one_id else None,
        )


class _Narrowed(WrapperModel):
    """Tries the narrow menu unseen, and then every tool if that reply called none."""

    def __init__(self, wrapped: Model, decision: Decision, repeats: Callable[[ModelResponse], bool]) -> None:
        super().__init__(wrapped)
        self._decision, self._repeats = decision, repeats

    async def _attempt(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> ModelResponse | None:
        response = await self.wrapped.request(messages, settings, _narrowed(parameters, self._decision))
        return None if self._repeats(response) else response

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        arguments = messages, model_settings, model_request_parameters
        return await self._attempt(*arguments) or await self.wrapped.request(*arguments)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        parameters = model_request_parameters
        if response := await self._attempt(messages, model_settings, parameters):
            yield CompletedStreamedResponse(response, model_request_parameters=parameters, replay_events=True)
        else:
            async with self.wrapped.request_stream(messages, model_settings, parameters, run_context) as stream:
                yield stream


def _api_of(model: Model) -> Api:
    """By the class's name, since only one vendor's SDK may be installed. Nothing is deferred on "chat"."""
    while isinstance(model, WrapperModel):
        model = model.wrapped
    return next((_APIS[kind.__name__] for kind in type(model).__mro__ if kind.__name__ in _APIS), "chat")


def _settings(request: ModelRequestContext) -> Json:
    return {**(request.model.settings or {}), **(request.model_settings or {})}


def _is_offered(tool: ToolDefinition, parameters: ModelRequestParameters) -> bool:
    """The tools of a capability that is not loaded yet are hidden, even from the search."""
    return not tool.defer_loading or tool.with_native == _SEARCH or tool.name in parameters.revealed_tool_names


def _is_frameworks(tool: ToolDefinition) -> bool:
    """Those that Pydantic AI itself adds, swaps for a provider's tool, or reveals."""
    return bool(tool.tool_kind or tool.unless_native or (tool.defer_loading and tool.with_native != _SEARCH))


def _definition(tool: ToolDefinition) -> Json:
    definition = {"name": tool.name, "description": tool.description, "input_schema": tool.parameters_json_schema}
    return definition | {"defer_loading": True} if tool.with_native == _SEARCH else definition


def _narrowed(parameters: ModelRequestParameters, decision: Decision) -> ModelRequestParameters:
    cut = set(decision.menu_before).difference(decision.menu_after)
    return replace(parameters, function_tools=[tool for tool in parameters.function_tools if tool.name not in cut])


def _deferring(request: ModelRequestContext, decision: Decision) -> ModelRequestParameters:
    """Only the request is told, so that the agent still runs any tool that the model calls."""
    parameters, deferred = _narrowed(request.model_request_parameters, decision), set(decision.deferred)
    if not deferred:
        return parameters
    if any(tool.with_native == _SEARCH for tool in parameters.function_tools):
        raise NotUnderstood(_DEFERS_ITSELF)
    if _SEARCH not in {tool.kind for tool in request.model.profile.get("supported_native_tools", ())}:
        raise NotUnderstood(_NO_SEARCH)
    tools = [
        twin(tool, defer_loading=True, with_native=_SEARCH) if tool.name in deferred else tool
        for tool in parameters.function_tools
    ]
    native: list[Any] = list(parameters.native_tools)
    if not any(tool.kind == _SEARCH for tool in native):
        native += ToolSearch().get_native_tools()
    return replace(parameters, function_tools=tools, native_tools=native)


def _messages(request: ModelRequestContext, decision: Decision) -> list[ModelMessage]:
    messages: list[Any] = list(request.messages)
    for insertion in decision.insertions:
        before, added = messages[insertion.position - 1], ToolAvailabilityDeltaPart(tools_added=list(insertion.tools))
        messages[insertion.position - 1] = replace(before, parts=[*before.parts, added])
    return messages


def _with_cache_settings(request: ModelRequestContext, decision: Decision) -> ModelSettings | None:
    if not decision.breakpoints and decision.long_lived is None:
        return request.model_settings
    settings, api = _settings(request), _api_of(request.model)
    lifetime = "1h" if decision.long_lived else "5m"
    if api == "anthropic":
        marks = [name for suffix in _ANTHROPIC_MARKS if settings.get(name := f"anthropic_cache{suffix}")]
        if decision.long_lived is not None:
            settings |= dict.fromkeys(marks, lifetime)
        if marks and decision.breakpoints:
            usual = settings[marks[0]]
            settings.setdefault("anthropic_cache_instructions", usual)
            if "anthropic_cache_messages" not in marks:
                settings.setdefault("anthropic_cache", usual)
    elif decision.long_lived is False and settings.get("openai_prompt_cache_options"):
        settings["openai_prompt_cache_options"] = short_lived(settings["openai_prompt_cache_options"])
    if decision.breakpoints or settings.get("cache"):  # the provider's own settings come before this one
        own = settings.get("cache")
        kept = own.get("retention", True) if isinstance(own, dict) else own or True
        settings["cache"] = kept if decision.long_lived is None else lifetime
    return cast(ModelSettings, settings)
