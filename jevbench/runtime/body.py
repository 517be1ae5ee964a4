"""A request body of Anthropic's Messages, OpenAI's Responses or a chat API: what it says, and a decision put in it."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from jevbench.abilities import abilities_of
from jevbench.jsontext import Json, mapping, string
from jevbench.runtime.appending import MessagesAppender, ResponsesAppender, with_deferred
from jevbench.runtime.cache_marks import ClaudeMarks, short_lived, with_marks_changed
from jevbench.runtime.chains import Chains
from jevbench.runtime.shapes import NotUnderstood, describe
from jevbench.runtime.threads import listed_messages
from jevbench.runtime.turn import Api, BodyOptions, Request, Turn
from jevbench.sources.bodies import thinking_of

_APIS = get_args(Api)
_LOGGED_SETTINGS = ("service_tier", "speed")
_ADDITIONS_BETA = "mid-conversation-tool-changes"


def own_copy(request: Any) -> Any:
    """Reading an iterator uses it up, so its items take its place."""
    if not isinstance(request, Mapping):
        return request
    return {key: list(value) if isinstance(value, Iterator) else value for key, value in request.items()}


class Body:
    def __init__(self, fields: Any, agent: str | None, options: BodyOptions, chains: Chains, by_send: bool) -> None:
        """`fields` is an `own_copy`. Raises NotUnderstood for what is no request."""
        if not isinstance(fields, dict) or fields.keys().isdisjoint(("messages", "input", "model")):
            raise NotUnderstood(f"a request is the dict of a body, or of an SDK's arguments, not {describe(fields)}")
        self.fields = fields
        self.model = options.get("chat_model") or string(fields.get("model")) or ""
        self.api = options.get("api") or _api_of(fields, self.model)
        if self.api not in _APIS:
            raise NotUnderstood(f"api= is one of {', '.join(_APIS)}")
        is_responses = self.api == "responses"
        self.messages = listed_messages(fields.get("input") or [] if is_responses else fields.get("messages"))

        kept = fields.get("conversation")
        self.stored_in = string(mapping(kept).get("id", kept))
        previous = string(fields.get("previous_response_id"))
        self.earlier = chains.history(previous or self.stored_in)
        is_tail = bool(previous) and self.earlier is None
        settings = {key: fields[key] for key in _LOGGED_SETTINGS if string(fields.get(key))}
        user = fields.get("safety_identifier") or fields.get("user") or mapping(fields.get("metadata")).get("user_id")
        self.request = Request(
            agent=agent,
            messages=[*self.earlier, *self.messages] if self.earlier else self.messages,
            tools=fields.get("tools"),
            system=fields.get("instructions" if is_responses else "system"),
            chat_model=self.model,
            tool_choice=fields.get("tool_choice"),
            always=options.get("always", ()),
            conversation=options.get("conversation") or self.stored_in or string(fields.get("session_id")),
            api=self.api,
            thinking=thinking_of(fields),
            cannot_repeat=by_send and bool(fields.get("stream")),
            user=string(user),
            is_tail=is_tail,
            is_chained=is_responses and fields.get("store") is not False,
            stored_in=self.stored_in,
            settings=settings | {"previous_response_id": previous} if is_tail else settings,
        )

    def prepared(self, turn: Turn, *, with_every_tool: bool = False) -> Json:
        """A new body. It shares with the caller's whatever it does not change."""
        decision, body = turn.decision, dict(self.fields)
        if not (decision.applied or decision.breakpoints or decision.long_lived is not None):
            return body
        tools = list(turn.tools if with_every_tool else turn.menu)
        if decision.deferred and turn.catalog:
            tools = with_deferred(tools, turn.catalog, turn.deferred, self.api)
        if tools:
            body["tools"] = tools
        if self.api == "responses":
            self._prepare_responses(body, turn)
        else:
            self._prepare_messages(body, turn)
        return body

    def _prepare_responses(self, body: Json, turn: Turn) -> None:
        decision, items = turn.decision, self.messages
        if decision.long_lived is False:
            items = with_marks_changed(items, short_lived, "prompt_cache_breakpoint")
            if body.get("prompt_cache_options"):
                body["prompt_cache_options"] = short_lived(body["prompt_cache_options"])
        if decision.deferred and turn.catalog:
            appender = ResponsesAppender(turn.tools, turn.catalog)
            items = appender.with_insertions(
                items, turn.deferred, decision.insertions, already_sent=len(self.earlier or ())
            )
        if items is not self.messages and (decision.insertions or not isinstance(body.get("input"), str)):
            body["input"] = items

    def _prepare_messages(self, body: Json, turn: Turn) -> None:
        decision, is_own_api = turn.decision, self.api == "anthropic"
        body["messages"] = list(self.messages)
        if is_own_api or "claude" in self.model.lower():
            marks = ClaudeMarks(body, turn.marked, has_marked_tools=not turn.catalog or bool(turn.catalog.marked))
            if decision.long_lived is not None:
                marks.set_lifetime(decision.long_lived)
            if decision.breakpoints:
                # Bedrock's older API, whose ids begin with the vendor, refuses a mark on the request.
                is_bedrock = "anthropic." in self.model or "anthropic_version" in body
                marks.add_breakpoints(bool(decision.long_lived), at_top_level=is_own_api and not is_bedrock)
        if decision.insertions:
            by_addition = is_own_api and abilities_of(self.model).tool_additions and _ADDITIONS_BETA in _betas(body)
            MessagesAppender(by_addition, as_chat=not is_own_api).insert(body["messages"], decision.insertions)


def _betas(body: Json) -> str:
    """A header is no part of a body, so only an SDK's arguments and Bedrock's body can show that a beta is on."""
    headers = {str(name).lower(): value for name, value in mapping(body.get("extra_headers")).items()}
    return str([body.get("betas"), body.get("anthropic_beta"), headers.get("anthropic-beta")])


def _api_of(fields: Json, model: str) -> Api:
    if "messages" not in fields:
        return "responses"
    tools = fields.get("tools")
    for tool in map(mapping, tools if isinstance(tools, list | tuple) else ()):
        if "input_schema" in tool:
            return "anthropic"
        if tool.get("type") == "function":
            return "chat"
    if fields.get("system"):
        return "anthropic"
    roles = {string(mapping(message).get("role")) for message in listed_messages(fields["messages"])}
    is_own_id = model.startswith("claude") and "max_tokens" in fields
    return "anthropic" if is_own_id and roles.isdisjoint(("system", "developer", "tool")) else "chat"
