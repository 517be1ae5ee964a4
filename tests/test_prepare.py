"""`Router.prepare`: deferring and appending definitions, in each API's own words."""

import asyncio
import copy
import json
from types import MappingProxyType

import anthropic
import pytest
from anthropic.types import Message, ToolUseBlock
from hypothesis import given
from hypothesis import strategies as st
from openai.types.responses import ResponseFunctionToolCall

from jevbench import Router
from jevbench.measure.policies import Deferral, Threshold
from jevbench.runtime.file import AgentHabits
from jevbench.runtime.plan import AgentPlan
from tests.bodies import (
    MARK,
    NAMES,
    PRELOAD,
    SEARCH,
    Anthropic,
    Chat,
    Responses,
    exchanges,
    prepared,
    shop,
    shop_file,
    turn,
    user,
    warnings,
)

BOTH = pytest.mark.parametrize("api", [Anthropic, Responses])
CORE = AgentPlan(deferral=Deferral(["close"]))
ADDITIONS = "mid-conversation-tool-changes-2026-07-01"


def made_up(position, *names):
    id, references = f"toolu_jevbench_{position}", [{"type": "tool_reference", "tool_name": name} for name in names]
    call = {"type": "tool_use", "id": id, "name": "tools_loaded_automatically", "input": {}}
    result = {"type": "tool_result", "tool_use_id": id, "content": references}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def additional(*definitions):
    return {"type": "additional_tools", "role": "developer", "tools": list(definitions)}


def appended_by_step(decision):
    return {insertion.step: list(insertion.tools) for insertion in decision.insertions}


def test_anthropic_gets_a_search_deferred_tools_and_made_up_calls():
    first = turn(Anthropic, "find")
    request = Anthropic.request([user(), *first], temperature=0)
    body, decision = prepared(shop(), request)
    assert body == request | {
        "tools": [SEARCH, *(Anthropic.tool(name, defer_loading=True) for name in NAMES[:3]), Anthropic.tool("close")],
        "messages": [user(), *made_up(1, "find"), *first, *made_up(3, "refund")],
    }
    assert (decision.deferred, decision.appended, decision.menu_after) == (NAMES[:3], ["refund"], NAMES)
    assert decision.applied and not decision.should_repeat("Hello") and json.dumps(decision.as_dict())


def test_responses_get_additional_tools_and_calls_in_their_namespace():
    call, output = turn(Responses, "find")
    body, _ = prepared(shop(), Responses.request([user(), call, output]))
    assert body["tools"][:2] == [{"type": "tool_search"}, Responses.tool("find", defer_loading=True)]
    find, refund = (additional(Responses.tool(name)) for name in NAMES[:2])
    assert body["input"] == [user(), find, call | {"namespace": "find"}, output, refund]
    as_object, _ = prepared(shop(), Responses.request([user(), ResponseFunctionToolCall(**call), output]))
    assert as_object == body


def test_a_chat_through_litellm_defers_on_claude_and_sees_its_searches():
    reply, result = turn(Chat, "find")
    found = {"tool_references": [{"type": "tool_reference", "tool_name": "mail"}]}
    reply["provider_specific_fields"] = {
        "server_tool_calls": [{"id": "srvtoolu_1", "function": {"name": SEARCH["name"], "arguments": "{}"}}],
        "tool_results": [{"type": "tool_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found}],
    }
    request = Chat.request([user(), reply, result, *turn(Chat, "refund")], model="anthropic/claude-sonnet-4-6")
    request["tools"][2]["function"]["cache_control"] = MARK
    body, decision = prepared(shop(), request, api="litellm")
    assert body["tools"] == [
        SEARCH | {"cache_control": MARK},
        *(Chat.tool(name, defer_loading=True) for name in NAMES[:3]),
        Chat.tool("close"),
    ]
    call, references = body["messages"][2:4]
    assert references["tool_call_id"] == call["tool_calls"][0]["id"]
    assert references["content"] == [{"type": "tool_reference", "tool_name": "find"}]
    assert appended_by_step(decision) == {0: ["find"], 1: ["refund"]}
    assert prepared(shop(), body, api="litellm")[0] == body
    assert prepared(shop(), request, fallback="/v1/messages")[0] == request
    opening = Chat.request([user()], model=request["model"], reasoning_effort="low")
    assert prepared(shop(), opening, api="litellm", fallback="thinking")[1].insertions == []


def test_a_string_input_becomes_a_list_only_to_take_an_insertion():
    assert prepared(shop(), Responses.request("Hi"))[0]["input"] == [user("Hi"), additional(Responses.tool("find"))]
    assert prepared(shop(CORE), Responses.request("Hi"))[0]["input"] == "Hi"


def test_a_namespaces_functions_are_deferred_and_appended_one_by_one():
    def namespace(*members):
        return {"type": "namespace", "name": "orders", "description": "Orders.", "tools": list(members)}

    file = shop_file(AgentPlan(routed=True, deferral=Deferral(["orders__close"], 0.001)))
    file.learned.counts = {"shop": {"": {"orders__find": 99}}}
    file.habits["shop"].known = [f"orders__{name}" for name in NAMES]
    body, _ = prepared(Router(file), Responses.request("Hi", [namespace(*map(Responses.tool, NAMES))]))
    assert [tool.get("defer_loading") for tool in body["tools"][1]["tools"]] == [True, True, True, None]
    assert body["input"][1] == additional(namespace(Responses.tool("find")))


@pytest.mark.parametrize(
    ("model", "beta", "by_addition"),
    [
        ("claude-opus-5-5", {"betas": [ADDITIONS]}, True),
        ("claude-opus-4-8", {"extra_headers": {"Anthropic-Beta": f"other,{ADDITIONS}"}}, True),
        ("claude-opus-5-5", {}, False),
        ("claude-sonnet-4-6", {"betas": [ADDITIONS]}, False),
    ],
)
def test_a_tool_addition_is_used_only_where_the_model_takes_it_and_the_beta_is_seen(model, beta, by_addition):
    note = {"role": "system", "content": "Be brief."}
    body, _ = prepared(shop(), Anthropic.request([user(), note], model=model, **beta))
    block = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "find"}}
    added = [user(), {"role": "system", "content": [block]}, note]
    assert body["messages"] == (added if by_addition else [user(), note, *made_up(2, "find")])


def test_a_turn_with_a_thinking_budget_never_opens_with_a_made_up_call():
    router, budget = shop(), {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    body, _ = prepared(router, Anthropic.request([user()], **budget), fallback="thinking")
    assert body["messages"] == [user()] and body["tools"][0] == SEARCH
    history = [user(), *turn(Anthropic, "refund")]
    assert prepared(router, Anthropic.request(history, **budget))[0]["messages"] == history + made_up(3, "find", "mail")
    assert prepared(router, Anthropic.request([user()], thinking={"type": "adaptive"}))[1].appended == ["find"]


def test_nothing_comes_between_parallel_calls_and_their_results():
    for api, position in ((Anthropic, 3), (Responses, 5)):
        _, decision = prepared(shop(), api.request([user(), *turn(api, "close", "refund")]))
        assert decision.insertions == [(0, 1, ("find",)), (1, position, ("mail",))]


def test_nothing_is_appended_while_the_provider_owes_a_result():
    reply, results = turn(Anthropic, "find")
    reply["content"].insert(0, {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}})
    router, history = shop(), [user(), reply, results]
    assert prepared(router, Anthropic.request(history), fallback="waiting")[0]["messages"][-1] == results
    later = turn(Anthropic, "close")
    later[0]["content"].insert(0, {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []})
    for anyone in (router, shop()):
        decision = prepared(anyone, Anthropic.request(history + later))[1]
        assert appended_by_step(decision).keys() == {0, 2} and "refund" in decision.appended


def test_a_prefill_stays_last():
    prefill = {"role": "assistant", "content": "Sure,"}
    assert prepared(shop(), Anthropic.request([user(), prefill]))[0]["messages"] == [
        user(),
        *made_up(1, "find"),
        prefill,
    ]


@pytest.mark.parametrize(
    "leading",
    [{"type": "mcp_list_tools", "server_label": "a", "tools": []}, {"type": "compaction", "encrypted_content": "x"}],
)
def test_what_opens_a_reply_stays_after_the_insertion(leading):
    history = [user(), *turn(Responses, "find")]
    first, _ = prepared(shop(), Responses.request(history))
    second, _ = prepared(shop(), Responses.request([*history, leading, *turn(Responses, "refund")]))
    assert second["input"][: len(first["input"]) + 1] == [*first["input"], leading]


def test_a_tool_that_a_search_found_or_the_caller_removed_is_not_appended():
    reply, results = turn(Anthropic, "find")
    found = {"type": "tool_search_tool_search_result"}
    found["tool_references"] = [{"type": "tool_reference", "tool_name": "refund"}]
    searched = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": SEARCH["name"], "input": {"query": "refund"}},
        {"type": "tool_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found},
    ]
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "refund"}}
    for history in (
        [user(), reply | {"content": searched + reply["content"]}, results],
        [user(), reply, results, {"role": "system", "content": [removal]}],
    ):
        assert appended_by_step(prepared(shop(), Anthropic.request(history))[1]) == {0: ["find"]}


def test_a_compaction_unloads_what_came_before_it():
    before = [user(), *turn(Anthropic, "find"), *turn(Anthropic, "refund")]
    reply, results = turn(Anthropic, "find", run="b")
    assert prepared(shop(), Anthropic.request([*before, reply, results]))[1].appended == []
    reply["content"].insert(0, {"type": "compaction", "content": "So far."})
    assert prepared(shop(), Anthropic.request([*before, reply, results]))[1].appended == ["refund"]
    assert prepared(shop(), Anthropic.request([reply, results]))[0]["messages"][0] == reply

    compacted = [user(), {"type": "compaction", "encrypted_content": "x"}]
    assert prepared(shop(), Responses.request(compacted))[0]["input"][:2] == compacted


STEPS = st.lists(st.lists(st.sampled_from(NAMES), max_size=3, unique=True), max_size=8)


@BOTH
@given(steps=STEPS, workers=st.lists(st.integers(0, 2), min_size=9, max_size=9), budget=st.booleans())
def test_each_request_extends_the_one_before_whoever_prepares_it(api, steps, workers, budget):
    routers, history, sent = [shop(), shop()], [user()], None
    options = {"thinking": {"type": "enabled"}} if budget and api is Anthropic else {}
    for number, (names, worker) in enumerate(zip([*steps, []], workers, strict=False)):
        router = [*routers, shop()][worker]
        body, decision = router.prepare(api.request(history, **options))
        assert router.prepare(api.request(history, **options))[0] == body  # a retry
        if sent:
            assert json.dumps(body["tools"]) == json.dumps(sent["tools"])
            assert json.dumps(body[api.history_key]).startswith(json.dumps(sent[api.history_key])[:-1])
        loaded = [name for insertion in decision.insertions for name in insertion.tools]
        assert len(set(loaded)) == len(loaded) and "close" not in loaded
        sent = copy.deepcopy(body)
        history += turn(api, *names, run=number) if names else [*api.echo(api.reply(text="Well?")), user("Go on.")]


@BOTH
def test_a_request_that_got_no_reply_leaves_no_trace(api):
    router, history = shop(), [user(), user("Hello?")]
    router.prepare(api.request(history[:1]))
    assert prepared(router, api.request(history))[0] == prepared(shop(), api.request(history))[0]


@BOTH
def test_prepared_messages_that_are_kept_as_the_history_are_not_prepared_twice(api):
    router, request = shop(), api.request([user()])
    for name in NAMES[:2]:
        request, _ = prepared(router, request)
        request[api.history_key] += turn(api, name)
    own = api.request([user(), *turn(api, "find"), *turn(api, "refund")])
    kept, fresh = prepared(router, request)[0], prepared(router, own)[0]
    assert kept["tools"] == fresh["tools"] and len(kept[api.history_key]) == len(fresh[api.history_key]) == 5 + 3 * (
        2 if api is Anthropic else 1
    )


def test_an_unknown_block_stops_the_appending_and_keeps_all_that_was_sent(caplog):
    history = [user(), *turn(Anthropic, "find")]
    first, _ = prepared(shop(), Anthropic.request(history))
    later = turn(Anthropic, "refund")
    later[0]["content"].insert(0, {"type": "hologram"})
    body, _ = prepared(shop(), Anthropic.request(history + later), fallback="'hologram'")
    assert body == first | {"messages": first["messages"] + later} and "appended no tool" in warnings(caplog)[0]


@BOTH
def test_a_new_tool_is_deferred_and_a_removed_one_is_no_longer_referred_to(api):
    history, tools = [user(), *turn(api, "find")], [api.tool(name) for name in NAMES]
    body, decision = prepared(shop(), api.request(history, [*tools, api.tool("new")]))
    assert body["tools"][-1] == api.tool("new", defer_loading=True)
    assert appended_by_step(decision) == {0: ["find"], 1: ["refund"]}
    router = shop()
    router.prepare(api.request(history))
    assert appended_by_step(prepared(router, api.request(history, tools[1:]))[1]) == {1: ["refund"]}


def test_a_known_tool_that_comes_late_changes_no_earlier_insertion_in_the_process_that_made_it():
    router, tools = shop(), [Anthropic.tool(name) for name in NAMES]
    history = [user(), *turn(Anthropic, "find")]
    first, _ = prepared(router, Anthropic.request(history, [tools[0], *tools[2:]]))
    second, _ = prepared(router, Anthropic.request(history + turn(Anthropic, "close"), tools))
    assert second["messages"][: len(first["messages"])] == first["messages"]


def test_conversations_that_open_alike_with_other_tools_keep_their_own_insertions():
    router, tools = shop(), [Anthropic.tool(name) for name in NAMES]
    router.prepare(Anthropic.request([user()]))
    router.prepare(Anthropic.request([user()], tools[1:]))
    history = [user(), *turn(Anthropic, "find")]
    assert appended_by_step(prepared(router, Anthropic.request(history))[1]) == {0: ["find"], 1: ["refund"]}


def test_a_history_or_a_tool_that_is_edited_in_place_is_read_again():
    router, request = shop(), Anthropic.request([user(), *turn(Anthropic, "find")])
    assert prepared(router, request)[1].appended == ["refund"]
    request["messages"][1]["content"][0]["name"] = "refund"
    assert prepared(router, request)[1].appended == ["mail"]
    request["tools"][2]["description"] = "long " * 1000
    request["messages"][0]["content"] = "Refund order 8."
    assert prepared(router, request)[1].appended == []


def test_a_schema_or_an_sdks_object_that_is_edited_in_place_is_read_again():
    router, request = shop(), Anthropic.request([user()])
    assert prepared(router, request)[1].appended == ["find"]
    request["tools"][0]["input_schema"]["description"] = "long " * 1000
    assert prepared(router, request)[1].appended == []

    request["messages"] += [*turn(Anthropic, "find"), *turn(Anthropic, "close")]
    call = request["messages"][1]["content"][0] = ToolUseBlock(**request["messages"][1]["content"][0])
    assert appended_by_step(prepared(router, request)[1])[1] == ["refund"]
    call.name = "refund"
    assert appended_by_step(prepared(router, request)[1])[1] == ["mail"]


@BOTH
def test_fresh_objects_get_the_same_body_as_reused_ones_and_share_nothing_with_earlier_ones(api):
    reusing, renewing, history = shop(), shop(), [user()]
    tools = [api.tool(name) for name in NAMES]
    for name in NAMES:
        request = api.request(history, tools)
        fresh = json.loads(json.dumps(request))
        body = prepared(renewing, fresh)[0]
        assert body == prepared(reusing, request)[0]
        for part in [*body["tools"], *fresh["tools"], *fresh[api.history_key]]:
            for inner in (*part.values(), part):
                if isinstance(inner, dict | list):
                    inner.clear()
        history += turn(api, name)


@BOTH
def test_the_definitions_sent_are_the_callers_present_ones_whatever_became_of_an_earlier_body(api):
    router, request, schema = shop(), api.request([user()]), "input_schema" if api is Anthropic else "parameters"
    prepared(router, request)[0]["tools"][1].clear()
    request["tools"][1][schema]["required"] = ["order"]
    assert prepared(router, request)[0]["tools"][1:3] == [
        api.tool("find", defer_loading=True),
        api.tool("refund", schema={"type": "object", "required": ["order"]}, defer_loading=True),
    ]
    assert prepared(router, api.request([user()]))[0]["tools"][2] == api.tool("refund", defer_loading=True)


@BOTH
def test_hosted_pinned_and_forced_tools_stay_loaded(api):
    hosted = {"type": "web_search_20260209", "name": "web_search"} if api is Anthropic else {"type": "web_search"}
    request = api.request([user(), *turn(api, "find")], [hosted, *map(api.tool, NAMES)])
    assert prepared(shop(), request)[0]["tools"][1] == hosted
    assert prepared(shop(always="mail"), request, always=["refund"])[1].deferred == ["find"]
    choice = {"type": "tool" if api is Anthropic else "function", "name": "find"}
    body, decision = prepared(shop(), request | {"tool_choice": choice})
    assert body["tools"][2] == api.tool("find") and appended_by_step(decision) == {1: ["refund"]}
    assert "namespace" not in json.dumps(body)


def test_a_deferred_tools_cache_mark_moves_to_a_loaded_one():
    tools = [Anthropic.tool("close"), Anthropic.tool("find"), Anthropic.tool("mail", cache_control=MARK)]
    marks = [tool.get("cache_control") for tool in prepared(shop(), Anthropic.request([user()], tools))[0]["tools"]]
    assert marks == [None, MARK, None, None]
    assert prepared(shop(), Anthropic.request([user()], tools[1:]))[0]["tools"][0] == SEARCH | {"cache_control": MARK}


def test_a_caller_that_defers_for_itself_keeps_its_search_and_what_that_could_not_find():
    own = [Anthropic.tool("search_tools"), Anthropic.tool("mail")]
    tools = [*own, Anthropic.tool("find", defer_loading=True), Anthropic.tool("close", defer_loading=True)]
    body, decision = prepared(shop(), Anthropic.request([user()], tools))
    assert body["tools"] == [*tools[:3], Anthropic.tool("close")] and decision.appended == ["find"]
    assert prepared(shop(), Anthropic.request([user()], [SEARCH, *tools[1:]]))[1].deferred == ["mail", "find"]
    withheld = Anthropic.request([user()], tools[1:])
    assert prepared(shop(), withheld, fallback="always=")[0] == withheld


def test_dropped_tools_go_and_the_rest_are_deferred():
    router = shop(AgentPlan(deferral=Deferral(["close"]), dropped=["mail"]))
    body, decision = prepared(router, Anthropic.request([user()]))
    assert [tool["name"] for tool in body["tools"][1:]] == decision.menu_after == ["find", "refund", "close"]
    assert body["messages"] == [user()] and not decision.should_repeat("Hello")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (Anthropic.request([user()], model="claude-3-7-sonnet-latest"), "claude-sonnet-4-5 can"),
        (Responses.request("Hi", model="gpt-4.1"), "gpt-5.4 can"),
        (Responses.request("Hi", model="production"), "chat_model="),
        (Responses.request("Hi", model="anthropic/claude-sonnet-4.6"), "only on Anthropic's Messages API"),
        (Chat.request([user()]), "only on OpenAI's Responses API"),
    ],
)
def test_what_cannot_defer_keeps_its_tools_and_says_why(body, reason, caplog):
    found, decision = prepared(shop(), body, fallback=reason)
    assert found == body and not decision.applied and reason in warnings(caplog)[0]


def test_an_alias_defers_once_its_model_is_named():
    assert prepared(shop(), Responses.request("Hi", model="production"), chat_model="gpt-5.4")[1].appended == ["find"]


def test_route_and_step_point_to_prepare(caplog):
    tools = [Anthropic.tool(name) for name in NAMES]
    offered, decision = shop().step("shop", [user()], tools, lambda menu: {"content": str(len(menu))})
    assert offered == {"content": "4"} and "Router.prepare" in decision.fallback and "prepare" in warnings(caplog)[0]


def test_an_agent_outside_the_plan_is_left_alone_and_an_unknown_one_is_named(caplog):
    file = shop_file(AgentPlan(dropped=["mail"]), "P7", threshold=Threshold(0.5))
    file.habits["desk"] = AgentHabits(group_share={"find": 1}, known=NAMES)
    router, request = Router(file), Anthropic.request([user()])
    body, decision = prepared(router, request, "desk")
    assert (body, decision.arm, warnings(caplog)) == (request, None, [])
    assert router.route("desk", [user()], request["tools"])[0] == request["tools"]
    assert router.route("shop", [user()], request["tools"])[1].menu_after == ["find", "refund", "close"]
    assert prepared(router, request, "Shop", fallback="'Shop'")[0] == request
    assert prepared(router, request, fallback="needs agent=; it knows 'shop', 'desk'")[0] == request


@pytest.mark.parametrize("api", [Anthropic, Responses, Chat])
def test_a_menu_policy_narrows_the_tools_and_send_repeats_with_all(api):
    router, sizes = Router(shop_file(AgentPlan(routed=True), "P5", threshold=Threshold(0.5))), []
    request = api.request([user(), *turn(api, "find")])
    assert prepared(router, request)[0] == request | {"tools": [api.tool("refund")]}

    def create(**body):
        sizes.append(len(body["tools"]))
        return api.reply(text="I lack a tool.")

    async def acreate(**body):
        return create(**body)

    assert router.send(request, create)[1].repeated and asyncio.run(router.asend(request, acreate))[1].repeated
    stream = request | {"stream": True}
    for _, decision in (router.send(stream, create), asyncio.run(router.asend(stream, acreate))):
        assert "cannot repeat a stream" in decision.fallback
    assert sizes == [1, 4, 1, 4, 4, 4]
    assert prepared(router, stream)[1].menu_after == ["refund"]
    assert prepared(router, request | {"model": "claude-opus-5-5"}, fallback="thinking")[1].menu_after == NAMES


def test_a_chain_of_responses_gets_only_its_new_insertion():
    for link in ("previous_response_id", "conversation"):
        router, sent, previous = shop(), 0, {link: "conv_1"} if link == "conversation" else {}
        for (history, reply), name in zip(exchanges(Responses), [*NAMES[:3], None], strict=True):
            body, decision = prepared(router, Responses.request(history[sent:], **previous))
            assert body["input"] == history[sent:] + ([additional(Responses.tool(name))] if name else [])
            decision.record(reply)
            sent = len(history) + len(reply["output"])
            previous = previous if link == "conversation" else {link: reply["id"]}


def test_a_chain_that_this_process_has_not_seen_keeps_its_tools_deferred():
    tail = Responses.request([user("And then?")], previous_response_id="resp_elsewhere")
    body, _ = prepared(shop(), tail, fallback="decision.record")
    assert body == tail | {"tools": prepared(shop(), Responses.request("Hi"))[0]["tools"]}


def test_sdk_objects_markers_and_iterators_are_taken():
    reply, results = Message(**Anthropic.reply([("a", "find", {})])), Anthropic.results([("a", "ok")])
    history = [user(), {"role": "assistant", "content": reply.content}, *results]
    request = Anthropic.request(iter(history), map(Anthropic.tool, NAMES), anthropic.omit, tool_choice=anthropic.omit)
    body, decision = asyncio.run(shop().aprepare(MappingProxyType(request)))
    assert decision.appended == ["refund"] and body["messages"][3] is history[1] and len(body["tools"]) == 5
    body, _ = shop().prepare(Chat.request([], map(Chat.tool, NAMES)))
    assert len(body["tools"]) == 4


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "user", "assistant", "tool_use", "namespace"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["role", "type", "content", "name", "tools", "cache_control"]), inner)
    ),
)
KEYS = ["model", "messages", "input", "tools", "system", "tool_choice", "thinking", "conversation", "cache_control"]


@given(api=st.sampled_from([Anthropic, Responses, Chat]), junk=st.dictionaries(st.sampled_from(KEYS), JUNK, max_size=2))
def test_prepare_never_raises_and_changes_nothing_of_the_callers(api, junk):
    plan = AgentPlan(routed=True, deferral=PRELOAD.deferral, dropped=["mail"], breakpoints=True, long_lived=True)
    request = api.request([user()]) | junk
    before = copy.deepcopy(request)
    body, decision = shop(plan).prepare(request)
    decision.record(junk)
    assert request == before and body.keys() >= request.keys()


@pytest.mark.parametrize("request_", [None, "Hi", [user()], {"contents": []}])
def test_what_is_no_request_comes_back_as_it_is(request_):
    assert prepared(shop(), request_, fallback="a request is the dict")[0] == request_


def test_a_misspelt_option_is_not_passed_over():
    with pytest.raises(TypeError, match="conversation_id"):
        shop().prepare(Anthropic.request([user()]), conversation_id="a")


def test_decide_gives_a_framework_the_same_decisions_for_its_own_messages():
    history = [
        {"type": "system", "content": "Be useful."},
        {"type": "human", "content": "Refund order 7."},
        {"type": "ai", "content": "", "tool_calls": [{"id": "a", "name": "find", "args": {}}]},
        {"type": "tool", "content": "ok", "tool_call_id": "a"},
    ]
    tools = [Chat.tool(name) for name in NAMES]
    decision = shop().decide(None, history, tools, chat_model="claude-sonnet-4-6")
    assert (decision.deferred, decision.insertions) == (NAMES[:3], [(0, 2, ("find",)), (1, 4, ("refund",))])
    assert asyncio.run(shop().adecide(None, history, tools, chat_model="gpt-5.4", api="chat")).deferred == []
