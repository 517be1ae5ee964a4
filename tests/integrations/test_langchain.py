"""What only LangChain has."""

# ruff: noqa: E402
import copy

import pytest

from jevbench import Router
from tests.integrations import checks
from tests.integrations.checks import UNFORESEEN, USUAL, WORK

checks.needs("langchain", "langchain_anthropic", "langchain_openai")

from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.frameworks.langchain import chat_model, tools_of
from benchmarks.frameworks.loop import run_async
from jevbench.integrations.langchain import RouterMiddleware

ASKING = {"messages": [UNFORESEEN.prompt]}


def agent_of(model, *middleware, tools=None, **options):
    options = {"system_prompt": WORK.system} | options
    return create_agent(model, tools or tools_of(WORK), middleware=middleware, **options)


def test_the_manuals_example(provider, files):
    checks.run_the_manuals_example("langchain", files, model=chat_model(provider.url, "messages"), tools=tools_of(WORK))


@pytest.mark.parametrize("is_last", [True, False])
def test_beside_the_caching_middleware(provider, files, is_last):
    """It marks the last tool, which the plan defers."""
    middleware = [AnthropicPromptCachingMiddleware(ttl="1h"), RouterMiddleware(Router.load(files / "plan.json"))]
    agent_of(chat_model(provider.url, "messages"), *middleware[:: 1 if is_last else -1]).invoke(ASKING)
    checks.assert_finished(provider, [UNFORESEEN])
    checks.assert_each_request_reads_the_one_before(provider.exchanges)
    assert provider.searches == 1 and provider.usage.written_long


def test_the_plans_lifetime_reaches_marks_in_messages(provider, files):
    def marked(text):
        return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]

    messages = [SystemMessage(marked(WORK.system)), HumanMessage(marked(USUAL.prompt))]
    middleware = RouterMiddleware(checks.with_plan(files, long_lived=True))
    state = agent_of(chat_model(provider.url, "messages"), middleware, system_prompt=None).invoke(
        {"messages": messages}
    )
    checks.assert_finished(provider, [USUAL])
    assert provider.usage.written_long > 0 == provider.usage.written
    assert state["messages"][1].content == marked(USUAL.prompt)


@pytest.mark.parametrize(
    ("api", "settings"),
    [
        ("responses", {"use_previous_response_id": True}),
        ("responses", {"reasoning": {"effort": "low"}}),
        ("responses", {"reasoning": {"effort": "low"}, "output_version": "v1"}),
        ("messages", {"output_version": "v1", "thinking": {"type": "adaptive"}}),
    ],
)
def test_a_thread_with_other_forms_of_history(cli, provider, files, api, settings):
    decisions, config = [], {"configurable": {"thread_id": 7}}
    middleware = RouterMiddleware(Router.load(files / "plan.json", log="log.jsonl"), on_decision=decisions.append)
    agent = agent_of(chat_model(provider.url, api, **settings), middleware, checkpointer=InMemorySaver(), name="office")

    async def two_turns():
        for task in (UNFORESEEN, WORK.tasks[0]):
            async for _ in agent.astream({"messages": [task.prompt]}, config, stream_mode="messages"):
                pass

    run_async(two_turns())
    decisions[-1].record(success=True)
    checks.assert_finished(provider, [UNFORESEEN, WORK.tasks[0]])
    checks.assert_each_request_reads_the_one_before(provider.exchanges)
    checks.assert_same_as_the_replay(cli, "log.jsonl", files / "plan.json", provider)
    checks.assert_log_has_the_servers_usage(cli, "log.jsonl", provider)
    results = len(UNFORESEEN.calls) + len(WORK.tasks[0].calls)
    assert len(agent.get_state(config).values["messages"]) == 2 + len(decisions) + results  # and no insertion
    assert cli("sql", "SELECT DISTINCT session FROM steps", "log.jsonl", "--json").json == [{"session": "7"}]


def test_a_chat_model_is_not_moved_to_the_responses_api(provider, files, warned):
    model = chat_model(provider.url, "chat", use_responses_api=None)
    agent_of(model, RouterMiddleware(Router.load(files / "plan.json"))).invoke(ASKING)
    assert {exchange.api for exchange in provider.exchanges} == {"chat"}
    assert "only on OpenAI's Responses API" in warned()[0]


@pytest.mark.parametrize(("api", "search"), [("messages", "web_search_20250305"), ("responses", "web_search")])
def test_dicts_the_providers_tools_and_structured_output(provider, files, warned, api, search):
    hosted = {"type": search, "name": "web_search"} if api == "messages" else {"type": search}
    plain = {"type": "function", "function": {"name": "plain", "parameters": {"type": "object", "properties": {}}}}
    answer = ToolStrategy({"title": "Answer", "type": "object", "properties": {}})
    middleware = RouterMiddleware(Router.load(files / "plan.json"))
    tools = [*tools_of(WORK), hosted, plain]
    agent_of(chat_model(provider.url, api), middleware, tools=tools, response_format=answer).invoke(ASKING)
    checks.assert_finished(provider, [UNFORESEEN])
    first = provider.exchanges[0]
    assert hosted in first.request["tools"] and "Answer" in first.loaded and "plain" not in first.loaded
    assert warned() == []


def test_a_tool_that_is_edited_is_converted_again(provider, files):
    tools = tools_of(WORK)
    agent = agent_of(
        chat_model(provider.url, "messages"), RouterMiddleware(Router.load(files / "plan.json")), tools=tools
    )
    agent.invoke({"messages": ["Hello."]})
    tools[-1].description = "Edited."
    agent.invoke({"messages": ["Hello."]})
    assert provider.exchanges[-1].request["tools"][-2]["description"] == "Edited."


def test_a_schema_that_is_edited_in_place_is_appended_as_it_is_now(provider, files):
    tools = [tool.model_copy(update={"args_schema": copy.deepcopy(tool.args_schema)}) for tool in tools_of(WORK)]
    middleware = RouterMiddleware(Router.load(files / "plan.json"))
    agent = agent_of(chat_model(provider.url, "responses"), middleware, tools=tools)
    agent.invoke({"messages": ["Hello."]})
    for tool in tools:
        tool.args_schema["properties"]["reference"]["description"] = "Edited."
    agent.invoke(ASKING)
    items = [item for item in provider.exchanges[-1].request["input"] if item.get("type") == "additional_tools"]
    appended = [tool["parameters"]["properties"]["reference"] for item in items for tool in item["tools"]]
    assert {field["description"] for field in appended} == {"Edited."}


def test_any_other_model_is_recorded_and_told_what_it_misses(files, warned):
    class Other(GenericFakeChatModel):
        def bind_tools(self, tools, **settings):
            assert not settings.get("cache_control") and not any(tool.extras for tool in tools)
            return self

    middleware = RouterMiddleware(Router.load(files / "plan.json", log="log.jsonl"), chat_model="claude-sonnet-4-5")
    assert agent_of(Other(messages=iter([AIMessage("Hi.")])), middleware).invoke(ASKING)["messages"][-1].text == "Hi."
    assert "defers definitions only on" in warned()[0] and "cache marks on Other" in warned()[1]
