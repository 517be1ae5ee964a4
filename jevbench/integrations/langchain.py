"""LangChain: `create_agent(model, tools, middleware=[RouterMiddleware(router)])`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, convert_to_messages
from langchain_core.runnables.config import ensure_config
from langgraph.constants import TAG_NOSTREAM

from jevbench.integrations.langchain_tools import Converted, Converter, as_tools
from jevbench.integrations.link import Link, Options
from jevbench.jsontext import Json
from jevbench.runtime.cache_marks import marks_in, with_marks_changed
from jevbench.runtime.decision import Decision
from jevbench.runtime.router import Router
from jevbench.runtime.shapes import MARK
from jevbench.runtime.turn import Api, BodyOptions

_CACHE_SETTINGS = (MARK, "prompt_cache_options")
_CHOICE_MODES = ("auto", "any", "required", "none")

_Request: TypeAlias = ModelRequest[Any]


@dataclass(frozen=True)
class _Step:
    """A request in the shape of a body, but with LangChain's own messages."""

    request: _Request
    api: Api | None  # None for a model of neither vendor's class
    agent: str | None
    options: BodyOptions
    tools: list[Converted]
    body: Json


class RouterMiddleware(AgentMiddleware[Any, Any, Any]):
    """Carries out the router's plan on each model call, and records it. List it last, to see the final request."""

    def __init__(self, router: Router, **options: Unpack[Options]) -> None:
        super().__init__()
        self._link, self._converter = Link(router, options), Converter()

    def wrap_model_call(
        self, request: _Request, handler: Callable[[_Request], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if not (step := self._read(request)):
            return handler(request)
        body, decision = self._link.router.prepare(step.body, step.agent, **step.options)
        response = handler(self._written(step, body, decision))
        if self._link.repeats(step.agent, decision, _reply(response)):
            response = handler(self._written(step, body, decision))
        self._link.finish(decision, _reply(response))
        return response

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if not (step := self._read(request)):
            return await handler(request)
        body, decision = await self._link.router.aprepare(step.body, step.agent, **step.options)
        response = await handler(self._written(step, body, decision))
        if self._link.repeats(step.agent, decision, _reply(response)):
            response = await handler(self._written(step, body, decision))
        self._link.finish(decision, _reply(response))
        return response

    def _read(self, request: _Request) -> _Step | None:
        with self._link.guarding():
            model, api, config = request.model, _api_of(request), ensure_config()
            settings = getattr(model, "model_kwargs", None) or {}
            settings = {"thinking": getattr(model, "thinking", None), **settings, **request.model_settings}
            name = next(filter(None, (getattr(model, key, None) for key in ("model_name", "model", "model_id"))), "")
            system = request.system_message and request.system_message.content
            body = {key: settings[key] for key in (*_CACHE_SETTINGS, "thinking") if settings.get(key)}
            tools = [self._converter.convert(tool, api) for tool in request.tools]
            body["tools"] = [tool.definition for tool in tools]
            body["tool_choice"] = _tool_choice(request.tool_choice)
            if api == "responses":
                body |= {"instructions": system, "input": request.messages, "store": False}
            else:
                body |= {"system": system, "messages": _markable(request.messages)}
            thread = config["configurable"].get("thread_id")
            options = BodyOptions(
                api=api or "chat",
                chat_model=self._link.chat_model(name),
                conversation=None if thread is None else str(thread),
            )
            return _Step(request, api, self._link.agent(config["metadata"].get("lc_agent_name")), options, tools, body)
        return None

    def _written(self, step: _Step, body: Json, decision: Decision) -> _Request:
        request = step.request
        if not (decision.applied or decision.breakpoints or decision.long_lived is not None):
            return request
        with self._link.guarding(decision):
            definitions = body["tools"]
            if decision.repeated:  # a mark on a tool would still have the caller's lifetime
                definitions = step.body["tools"]
                if decision.long_lived is not None:
                    definitions = with_marks_changed(definitions, lambda _: None)
            elif self._link.may_repeat(step.agent, decision):
                unseen = {"disable_streaming": True, "tags": [*(request.model.tags or ()), TAG_NOSTREAM]}
                request = request.override(model=request.model.model_copy(update=unseen))
            request = request.override(tools=as_tools(definitions, step.tools))
            if step.api is None:
                self._link.warn_of_unset_marks(decision, request.model, step.options["chat_model"])
                return request
            if body.get("system") != step.body.get("system") and request.system_message:
                system = request.system_message.model_copy(update={"content": body["system"]})
                request = request.override(system_message=system)
            return request.override(
                messages=_as_messages(body.get("input") or body["messages"], request.messages),
                model_settings=request.model_settings | {key: body[key] for key in _CACHE_SETTINGS if key in body},
            )
        return step.request


def _api_of(request: _Request) -> Api | None:
    """By the class's name, since only one vendor's package may be installed."""
    model: Any = request.model
    classes = {kind.__name__ for kind in type(model).__mro__}
    if "ChatAnthropic" in classes:
        return "anthropic"
    if "BaseChatOpenAI" not in classes:
        return None
    # A search tool would move a chat model to the Responses API, which its server may lack.
    own_tools = [tool for tool in request.tools if isinstance(tool, dict)]
    payload = {**model.model_kwargs, **request.model_settings, "tools": own_tools}
    return "responses" if model._use_responses_api(payload) else "chat"


def _tool_choice(choice: Any) -> Any:
    if isinstance(choice, str) and choice not in _CHOICE_MODES:
        return {"type": "function", "name": choice}
    return "required" if choice is True else choice


def _markable(messages: list[Any]) -> list[Any]:
    """Cache marks are read and set only in dicts, so the messages that may hold one are dumped."""
    changed = list(messages)
    for position, message in enumerate(messages):
        if isinstance(message, SystemMessage):
            changed[position] = message.model_dump() | {"role": "system"}
        elif position == len(messages) - 1 or marks_in(message.content):
            changed[position] = message.model_dump()
    return changed


def _as_messages(prepared: list[Any], own: list[Any]) -> list[Any]:
    originals = iter(own)
    messages: list[BaseMessage] = []
    for item in prepared:
        if isinstance(item, BaseMessage):
            messages.append(next(originals))
        elif "additional_kwargs" in item:
            messages.append(next(originals).model_copy(update={"content": item["content"]}))
        elif item.get("type") == "additional_tools":
            messages.append(SystemMessage([item]))
        else:
            messages += convert_to_messages([item])
    return messages


def _reply(response: ModelResponse[Any]) -> AIMessage | None:
    return next((message for message in response.result if isinstance(message, AIMessage)), None)
