"""`Router(log=...)` and `Router(holdout=...)`, and the reader of that log."""

import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from jevbench import JevbenchError, Router
from jevbench.measure.policies import Deferral, Threshold
from jevbench.runtime.plan import AgentPlan
from jevbench.sources.findings import Findings
from jevbench.sources.reader import read_logs
from jevbench.sources.router_log import MISSING
from jevbench.sources.user_catalogs import UserCatalogs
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

LOG = Path("agent.jsonl")
SDK_TYPES = {Anthropic: Message, Responses: Response, Chat: ChatCompletion}
EVERY_API = pytest.mark.parametrize("api", list(SDK_TYPES))


def read(*paths, left_out=()):
    findings = Findings()
    found = list(read_logs(dict.fromkeys(paths or [LOG], True), UserCatalogs(), findings))
    assert set(findings.left_out) == set(left_out)
    return found


def converse(router, api=Anthropic, run="a", fields=None, opening=None, **options):
    decisions = []
    for history, reply in exchanges(api, run=run, opening=opening):
        decisions.append(router.send(api.request(history, **fields or {}), lambda r=reply, **_: r, **options)[1])
    return decisions


def labels(conversation):
    return [step.labels for step in conversation.steps if not step.copied]


WHOLE_RUN = [["find"], ["refund"], ["mail"], []]


@EVERY_API
@pytest.mark.parametrize("as_object", [False, True])
def test_a_log_with_no_file_only_records(api, as_object, home, caplog):
    router = Router(log=LOG)
    for history, reply in exchanges(api):
        body, decision = prepared(router, request := api.request(history))
        assert body == request and not decision.asked
        history.clear()
        decision.record(SDK_TYPES[api].construct(**reply) if as_object else reply)
    decision.record(task=17, success=True)
    (run,) = read()
    assert (labels(run), run.agent, run.arm, run.task, run.success) == (WHOLE_RUN, "agent", None, "17", True)
    first = run.steps[0]
    assert (first.system, first.user, first.calls[0].result) == ("Be useful.", "Refund order a.", "ok")
    for step in run.steps:
        assert (step.model, step.input_tokens, step.cache_read, step.output_tokens) == (api.model, 100, 90, 7)
        assert [tool.name for tool in step.tools] == NAMES and step.at > 1e9 and 0 < step.seconds < 60
    assert LOG.stat().st_mode & 0o777 == 0o600 and not home.exists() and warnings(caplog) == []


def test_paying_must_be_asked_for(server):
    for option in ({"endpoint": server.decisions_url}, {"holdout": 0.1}, {"api_key": "k"}):
        with pytest.raises(ValueError, match="only records"):
            Router(log=LOG, **option)
    converse(Router(log=LOG, enabled=True, endpoint=server.decisions_url, timeout=20), Chat)
    (run,) = read()
    assert len(server.requests) == 4 and run.router_cost == pytest.approx(server.bill) and run.arm == "routed"


@pytest.mark.parametrize(("api", "search"), [(Anthropic, SEARCH["name"]), (Responses, "tool_search")])
def test_a_routed_log_has_the_tools_as_delivered_and_no_made_up_step(api, search, cli):
    converse(shop(AgentPlan(routed=True, deferral=Deferral([], 0.001), dropped=["close"]), log=LOG), api)
    (run,) = read()
    assert labels(run) == WHOLE_RUN and [step.appended for step in run.steps] == [*NAMES[:3], None]
    assert [(tool.name, tool.deferred, tool.hosted) for tool in run.steps[0].tools] == [
        (search, False, True),
        *((name, True, False) for name in NAMES[:3]),
    ]
    assert (run.agent, run.arm) == ("shop", "routed") and not any(step.narrowed for step in run.steps)
    assert len(cli("steps", LOG, "--json").lines) == 4


def test_step_logs_by_itself_and_a_repeat_is_a_charge_and_no_run():
    router = Router(shop_file(AgentPlan(routed=True), "P5", threshold=Threshold(0.5)), log=LOG)
    tools = [Chat.tool(name) for name in NAMES]
    for history, reply in exchanges(Chat):
        reply, decision = router.step("shop", history, tools, lambda _, reply=reply: reply)
    decision.record(reply, success=False)
    router.step("shop", [user(), {"role": "user", "content": [{"type": "hologram"}]}], tools, lambda _: "Hello")
    run, other = read(left_out=["messages or blocks of an unknown shape"])
    assert labels(run) == WHOLE_RUN and [step.narrowed for step in run.steps] == [True, True, True, False]
    assert [(charge.kind, charge.input_tokens) for step in run.steps for charge in step.charges] == [("repeat", 100)]
    assert run.success is False and "hologram" in other.steps[0].fallback


@EVERY_API
def test_definitions_system_prompt_and_history_are_stored_once(api):
    fields = {"tools": [api.tool("find", "DEFINITION"), api.tool("mail")], "system": "SYSTEM"}
    for router in (Router(log=LOG), Router(log=LOG)):
        for run in range(3):
            converse(router, api, f"{id(router)}_{run}", fields)
    text = LOG.read_text()
    assert (text.count("DEFINITION"), text.count("SYSTEM"), text.count("Refund order")) == (1, 1, 6)
    assert list(map(labels, read())) == [WHOLE_RUN] * 6


def test_a_moving_cache_mark_or_a_trimmed_result_does_not_store_the_history_again():
    router = Router(log=LOG)
    for number, (history, reply) in enumerate(exchanges(Anthropic, NAMES)):
        history = json.loads(json.dumps(history))
        last = history[-1]["content"]
        history[-1]["content"] = [(last[0] if number else {"type": "text", "text": last}) | {"cache_control": MARK}]
        if number > 2:
            history[2]["content"][0]["content"] = "[cleared]"
        router.prepare(Anthropic.request(history))[1].record(reply)
    (run,) = read()
    assert LOG.read_text().count("Refund order") == 1 and len(run.steps) == 5 and run.steps[0].calls[0].result == "ok"


def test_a_chain_is_one_conversation_also_across_a_restart():
    router, sent, previous = shop(log=LOG), 0, None
    for number, (history, reply) in enumerate(exchanges(Responses)):
        router = shop(log=LOG) if number == 2 else router
        router.send(Responses.request(history[sent:], previous_response_id=previous), lambda r=reply, **_: r)
        sent, previous = len(history) + len(reply["output"]), reply["id"]
    (run,) = read()
    assert labels(run) == WHOLE_RUN and [step.calls[0].result for step in run.steps[:3]] == ["ok"] * 3
    assert [bool(step.fallback) for step in run.steps] == [False, False, True, True]


def test_a_frameworks_messages_are_logged_through_decide():
    reply = {"type": "ai", "content": "", "tool_calls": [{"id": "a", "name": "find", "args": {}}]}
    reply["usage_metadata"] = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107}
    history, tools = [{"type": "human", "content": "Hi"}], [Chat.tool(name) for name in NAMES]
    shop(log=LOG).decide(None, history, tools, chat_model="gpt-5.4", conversation="thread-1").record(reply)
    (run,) = read()
    step = run.steps[0]
    assert (run.session, step.model, step.input_tokens, step.appended) == ("thread-1", "gpt-5.4", 100, "find")


def test_a_list_with_a_tool_that_cannot_be_read_is_not_logged_as_the_catalog(caplog):
    Router(log=LOG).decide("a", [user()], [Chat.tool("find"), len]).record("Hello")
    assert read()[0].steps[0].tools is None and "logs no tools" in warnings(caplog)[0]


def test_no_credential_or_header_is_logged():
    server = {"type": "mcp", "server_label": "a", "server_url": "https://a.test/SECRET", "authorization": "SECRET"}
    tools = [server | {"headers": {"key": "SECRET"}}, Responses.tool("find")]
    request = Responses.request("Hi", tools, api_key="SECRET", extra_headers={"key": "SECRET"})
    Router(log=LOG).prepare(request)[1].record(Responses.reply(text="Hello") | {"tools": tools})
    assert "SECRET" not in LOG.read_text() and read()[0].steps[0].tools[0].name == "mcp__a__*"


def _work(name):
    router = shop(log=LOG)
    fields = {"tools": [Anthropic.tool(tool, "word " * 20_000) for tool in NAMES]}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda run: converse(router, run=f"{name}_{run}", fields=fields), range(8)))


def test_threads_and_processes_share_a_log():
    workers = [multiprocessing.get_context("spawn").Process(target=_work, args=(name,)) for name in "abc"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert list(map(labels, read())) == [WHOLE_RUN] * 24 and LOG.stat().st_size < 4 * 400_000


@pytest.mark.parametrize("truncates", [False, True])
def test_each_file_of_a_rotated_log_stands_alone(truncates):
    router, old = shop(log=LOG), Path("old.jsonl")
    for number, (history, reply) in enumerate(exchanges(Anthropic)):
        if number == 2 and truncates:
            shutil.copy(LOG, old)
            os.truncate(LOG, 0)
        elif number == 2:
            LOG.rename(old)
        router.prepare(Anthropic.request(history))[1].record(reply)
    (later,) = read()
    assert labels(later) == WHOLE_RUN[2:] and len(later.steps[-1].tools) == 5
    assert list(map(labels, read(LOG, old))) == list(map(labels, read(old, LOG))) == [WHOLE_RUN]


def test_a_torn_line_costs_only_itself():
    converse(Router(log=LOG))
    lines = LOG.read_bytes().splitlines(keepends=True)
    LOG.write_bytes(b"".join([*lines[:1], *lines[2:], lines[1][:60]]))
    assert labels(read(left_out=[MISSING, "damaged lines"])[0]) == WHOLE_RUN
    converse(Router(log=LOG), run="b")
    assert len(read(left_out=[MISSING, "damaged lines"])[1].steps[0].tools) == 4


@pytest.mark.parametrize("obstacle", ["folder", "another file", "file as folder"])
def test_a_log_that_cannot_be_written_fails_no_turn(obstacle, caplog):
    LOG.mkdir() if obstacle == "folder" else LOG.write_text("mine\n")
    decisions = converse(shop(log=LOG / "below" if obstacle == "file as folder" else LOG))
    assert [decision.appended for decision in decisions[:2]] == [["find"], ["refund"]]
    (warning,) = warnings(caplog)
    assert LOG.name in warning and (obstacle == "folder" or LOG.read_text() == "mine\n")


def test_a_write_that_fails_once_loses_one_call(monkeypatch, caplog):
    router, write = Router(log=LOG), os.write
    for number, (history, reply) in enumerate(exchanges(Anthropic)):
        with monkeypatch.context() as patch:
            if not number:
                patch.setattr(os, "write", lambda handle, content: write(handle, content[:50]))
            router.prepare(Anthropic.request(history))[1].record(reply)
    (run,) = read(left_out=["damaged lines"])
    assert labels(run) == WHOLE_RUN[1:] and run.steps[-1].tools and "disk" in warnings(caplog)[0]


def test_errors_streams_and_copies_of_a_decision_log_nothing(caplog):
    _, decision = Router(log=LOG).prepare(Anthropic.request([user()]))
    for reply in (None, TimeoutError(), {"type": "error", "error": {"message": "Overloaded"}}, iter(())):
        decision.record(reply)
    pickle.loads(pickle.dumps(decision)).record(Anthropic.reply(text="Hello"))
    assert len(LOG.read_text().splitlines()) == 1 and ["iterator" in text for text in warnings(caplog)] == [True]


def test_a_log_is_refused_where_it_could_be_committed():
    subprocess.run(["git", "init", "-q"], check=True)
    with pytest.raises(JevbenchError, match="gitignore"):
        Router(log=LOG)
    Path(".gitignore").write_text("*.jsonl\n")
    converse(Router(log=LOG))
    assert read()


def test_a_newer_format_is_refused():
    LOG.write_text('{"jevbench_log":2,"file":["changed"]}\n')
    with pytest.raises(JevbenchError, match="Upgrade"):
        read()


def test_a_holdout_is_that_share_untouched_and_marked_in_the_log():
    plan = AgentPlan(routed=True, deferral=PRELOAD.deferral, dropped=["mail"], breakpoints=True)
    router, arms = shop(plan, log=LOG, holdout=0.25), []
    for run in range(400):
        request = Anthropic.request([user(f"Refund order {run}.")])
        body, decision = prepared(router, request)
        decision.record(Anthropic.reply(text="Done.", id=f"msg_{run}"))
        assert (body == request) == (decision.arm == "holdout") != decision.applied
        arms.append(decision.arm)
    assert 75 < arms.count("holdout") < 125 and [run.arm for run in read()] == arms
    assert (
        "".join(arm[0] for arm in arms[:12]) == "rrrrrrhrrrrr"
    )  # another release must not move a running conversation


def arm_of(request, router=None, **options):
    return (router or shop(holdout=0.5)).prepare(request, **options)[1].arm


@EVERY_API
def test_the_arm_outlasts_restarts_and_a_changing_system_prompt(api):
    arms = [
        {arm_of(api.request(history, system=f"It is {len(history)}.")) for history, _ in exchanges(api, run=run)}
        for run in range(12)
    ]
    assert sorted(map(list, arms))[::11] == [["holdout"], ["routed"]] and {len(own) for own in arms} == {1}


def test_the_arm_outlasts_a_compaction_that_drops_the_opening():
    router = shop(holdout=0.5)
    for run in range(12):
        (history, reply), (later, _), *_ = exchanges(Anthropic, run=run)
        _, decision = router.prepare(Anthropic.request(history))
        decision.record(reply)
        assert arm_of(Anthropic.request([user("A summary."), *later[1:]]), router) == decision.arm
        named = {"conversation": f"thread-{run}"}
        assert arm_of(Anthropic.request([user("A summary.")]), **named) == arm_of(Anthropic.request(later), **named)


def test_a_conversation_that_has_used_the_search_is_never_held_out():
    searched = [
        {"type": "tool_search_call", "arguments": {}},
        {"type": "tool_search_output", "tools": [Responses.tool("find")]},
    ]
    histories = [[user(f"Summary {run}."), *searched, *turn(Responses, "find")] for run in range(12)]
    assert {arm_of(Responses.request(history)) for history in histories} == {"routed"}


def test_conversations_that_open_alike_are_told_apart_by_their_id_or_user_or_else_named(caplog):
    router, request = shop(holdout=0.5), Anthropic.request([user("Hi")])
    assert len({arm_of(request, router, conversation=f"c{run}") for run in range(25)}) == 2
    assert len({arm_of(request | {"metadata": {"user_id": f"u{run}"}}, router) for run in range(25)}) == 2
    assert warnings(caplog) == []
    assert len({arm_of(request, router) for _ in range(25)}) == 1 and "conversation=" in warnings(caplog)[0]


def test_a_conversation_whose_arm_was_lost_is_in_neither():
    (history, reply), (later, last), *_ = exchanges(Responses)
    shop(holdout=0.5, log=LOG).send(Responses.request(history), lambda **_: reply)
    shop(holdout=0.5, log=LOG).send(Responses.request(later[2:], previous_response_id=reply["id"]), lambda **_: last)
    (run,) = read()
    assert len(run.steps) == 2 and run.arm is None


def test_a_holdout_applies_to_route_too():
    router = Router(shop_file(AgentPlan(routed=True), "P5", threshold=Threshold(0.5)), holdout=1)
    menu, decision = router.route("shop", [user()], NAMES)
    assert (menu, decision.arm, decision.asked, decision.should_repeat("Hello")) == (NAMES, "holdout", False, False)


@pytest.mark.parametrize("share", [10, -0.1, True, "0.1", float("nan")])
def test_a_bad_share_is_refused(share):
    with pytest.raises(ValueError, match="holdout"):
        shop(holdout=share)


def test_a_schema_that_is_edited_in_place_is_logged_as_each_call_had_it():
    router, request = Router(log="log.jsonl"), Anthropic.request([{"role": "user", "content": "Hello."}])
    for required in (["a"], ["b"], ["a"]):
        request["tools"][0]["input_schema"]["required"] = required
        router.prepare(request)[1].record(Anthropic.reply(text="Hi."))
    lines = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    parts = {line["part"]: line["value"] for line in lines if "part" in line}
    logged = [parts[line["tools"]][0]["input_schema"]["required"] for line in lines if "call" in line]
    assert logged == [["a"], ["b"], ["a"]]
