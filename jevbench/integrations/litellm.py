"""LiteLLM's proxy: `hook = RouterHook(router)` in a module that its `callbacks` setting names."""

from typing import Any, Unpack

from litellm.integrations.custom_logger import CustomLogger

from jevbench.errors import JevbenchError
from jevbench.integrations.link import Link, Options
from jevbench.jsontext import Json, mapping, mappings, string
from jevbench.runtime.decision import Decision
from jevbench.runtime.memory import Recent
from jevbench.runtime.router import Router
from jevbench.runtime.turn import Api, BodyOptions
from jevbench.sources.tools import read_tools

AGENT_HEADER, CONVERSATION_HEADER = "x-jevbench-agent", "x-jevbench-conversation"

# Not "litellm" for a chat: the proxy hands Claude's search to a client as a call to run, in some versions, and in
# the others as a field that most clients drop.
_APIS: dict[str, Api] = {"acompletion": "chat", "anthropic_messages": "anthropic", "aresponses": "responses"}
_STRANGER = "unknown"
_IN_FLIGHT = 4096


class RouterHook(CustomLogger):
    """Carries out the router's plan on the chat, messages and responses routes, and records each call.

    It runs once a deployment is chosen, so it sees the real model behind an alias, also after a fallback.
    """

    def __init__(self, router: Router, **options: Unpack[Options]) -> None:
        super().__init__()
        self._link = Link(router, options)
        if self._link.swaps_menu(self._link.agent()):
            raise JevbenchError(
                f"Policy {router.file.policy} repeats a step whose menu lacked a tool, which this hook does not "
                "do. Export with --policy P8, core or P7, or route in the agent's own code."
            )
        self._known_tools = router.file.known_tools if router.enabled else set()
        self._waiting: Recent[Any, Decision] = Recent(_IN_FLIGHT)

    async def async_pre_call_deployment_hook(self, kwargs: Json, call_type: Any) -> Json | None:
        with self._link.guarding():
            if not (api := _api_of(kwargs, call_type)):
                return None
            headers = mapping(mapping(kwargs.get("proxy_server_request")).get("headers"))
            options = BodyOptions(
                api=api,
                chat_model=self._link.chat_model(kwargs.get("model")),
                conversation=string(headers.get(CONVERSATION_HEADER)),
            )
            agent = string(headers.get(AGENT_HEADER)) or self._unnamed_agent(kwargs)
            prepared, decision = await self._link.router.aprepare(kwargs, agent, **options)
            self._waiting.put(kwargs["litellm_call_id"], decision)
            return prepared
        return None

    async def async_post_call_success_deployment_hook(self, request_data: Json, response: Any, call_type: Any) -> None:
        """The reply in its route's own shape, and before the client can continue from its id."""
        if _api_of(request_data, call_type):
            self._finish(request_data, getattr(response, "response", response))  # a stream's last event holds it

    async def async_log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        """Only here is a stream of the other two routes whole."""
        self._finish(kwargs, None if kwargs.get("cache_hit") else response_obj)

    def _unnamed_agent(self, request: Json) -> str | None:
        """A proxy serves other programs too, and a plan is only for the one whose tools it was made from."""
        if not self._known_tools:
            return self._link.agent()
        tools = mappings(request.get("tools"))
        is_known = any(tool.name in self._known_tools for one in tools for tool in read_tools([one]) or ())
        return self._link.agent() if is_known else _STRANGER

    def _finish(self, request: Json, reply: Any) -> None:
        if decision := self._waiting.take(request.get("litellm_call_id")):
            if request.get("stream") and hasattr(reply, "model_copy"):  # it has the client's alias by now
                reply = reply.model_copy(update={"model": self._link.chat_model(request.get("model"))})
            self._link.finish(decision, reply)


def _api_of(request: Json, call_type: Any) -> Api | None:
    """None also for the inner call by which LiteLLM serves one API through another."""
    name = getattr(call_type, "value", "")
    route = getattr(request.get("litellm_logging_obj"), "call_type", name)
    return _APIS.get(name) if route == name else None
