"""`prepare` with the vendors' own SDKs, against the strict simulated provider."""

import asyncio
import itertools
import json
from pathlib import Path

import anthropic
import openai
import pytest

import jevbench
from benchmarks import wide_runs
from benchmarks.provider import Provider, generate, opening_request, run_task
from benchmarks.provider.messages_rules import TOOL_CHANGES
from jevbench import Router
from jevbench.jsontext import compact
from jevbench.runtime.file import read_router_file
from tests.helpers import ROOT
from tests.test_docs import blocks

WORKLOAD = generate(seed=3, tools=44, tasks=260, kinds=5, surprise=0.3)
RECORDED, NEW = WORKLOAD.tasks[:120], WORKLOAD.tasks[120:]
TASKS = NEW[:6]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JEVBENCH_HOME", str(folder))
        log = wide_runs.record(WORKLOAD, RECORDED, "messages", "claude-sonnet-5", folder / "log.jsonl")
        found = read_router_file(jevbench.analyze(log).export(folder / "router.json"))
    assert found.policy == "P8" and found.plan["agent"].breakpoints
    return found


@pytest.fixture
def provider():
    with Provider(WORKLOAD) as running:
        yield running
    assert running.refusals == []


def claude(provider):
    return anthropic.Anthropic(base_url=provider.url, api_key="made-up")


def gpt(provider):
    return openai.OpenAI(base_url=f"{provider.url}/v1", api_key="made-up")


def assert_cached(provider, at_least):
    """Every request but a run's first reads all that the one before it was sent."""
    for before, exchange in itertools.pairwise(provider.exchanges):
        if before.calls and not before.searches:
            assert exchange.usage.read >= at_least * before.usage.prompt


@pytest.mark.parametrize(
    ("api", "model", "fields"),
    [
        ("messages", "claude-sonnet-4-5", {}),
        ("messages", "claude-sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 1024}}),
        ("messages", "claude-sonnet-5", {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}),
        ("messages", "claude-opus-5-5", {}),
        ("messages", "claude-opus-5-5", {"betas": [TOOL_CHANGES]}),
        ("responses", "gpt-5.4", {"reasoning": {"effort": "low"}}),
        ("responses", "gpt-5.6-terra", {"store": False}),
        ("responses", "gpt-5.6-terra", {"chained": True}),
    ],
)
def test_every_task_finishes_with_a_warm_cache_on_any_worker(file, provider, api, model, fields, cli):
    """Each call goes to the next of three workers, of which one has always just started."""
    client = claude(provider) if api == "messages" else gpt(provider)
    create = client.responses.create if api == "responses" else client.messages.create
    create = client.beta.messages.create if "betas" in fields else create
    workers = itertools.cycle([Router(file, log="log.jsonl")] * 2 + [Router(file, log="log.jsonl"), None])
    workers = itertools.repeat(next(workers)) if "chained" in fields else workers
    appended = []

    def send(body):
        reply, decision = (next(workers) or Router(file, log="log.jsonl")).send(body, create)
        assert decision.deferred and (decision.fallback is None or "thinking" in fields)
        appended.extend(decision.appended)
        return reply.to_dict()

    for task in TASKS:
        run_task(WORKLOAD, task, api, model, send, **fields)
    assert provider.finished == [task.number for task in TASKS]
    assert appended and 0 < provider.searches < len(TASKS)  # some tools were foreseen, and some were not
    assert ("tool_addition" in json.dumps([exchange.request for exchange in provider.exchanges])) == ("betas" in fields)
    assert_cached(provider, 0.9 if model == "gpt-5.4" else 1)

    analysis = jevbench.analyze("log.jsonl")
    query = 'SELECT count(*) AS steps, count(DISTINCT "group") AS runs FROM steps'
    assert cli("sql", query, "log.jsonl", "--json").json == [{"steps": len(provider.exchanges), "runs": len(TASKS)}]
    assert analysis.bill.total_usd == pytest.approx(provider.bill)


@pytest.mark.parametrize(("api", "model"), [("messages", "claude-sonnet-4-0"), ("chat", "gpt-5.4")])
def test_what_cannot_defer_still_finishes_and_caches(file, provider, api, model):
    router = Router(file)
    create = claude(provider).messages.create if api == "messages" else gpt(provider).chat.completions.create
    run_task(WORKLOAD, TASKS[0], api, model, lambda body: router.send(body, create)[0].to_dict())
    assert provider.finished == [TASKS[0].number] and provider.searches == 0
    assert_cached(provider, 0.95)


def test_a_history_of_sdk_objects_with_async_streams_and_a_second_request(file, provider):
    router, request = Router(file, log="log.jsonl"), opening_request(WORKLOAD, TASKS[0], "messages", "claude-opus-5-5")
    history = request["messages"] = []

    async def converse():
        async with anthropic.AsyncAnthropic(base_url=provider.url, api_key="made-up") as client:
            for task in TASKS[:3]:
                said = task.prompt
                while said:
                    history.append({"role": "user", "content": said})
                    body, decision = await router.aprepare(request)
                    async with client.messages.stream(**body) as stream:
                        reply = await stream.get_final_message()
                    decision.record(reply)
                    history.append({"role": "assistant", "content": reply.content})
                    said = [
                        {"type": "tool_result", "tool_use_id": block.id, "content": WORKLOAD.result(block.input)}
                        for block in reply.content
                        if block.type == "tool_use"
                    ]

    asyncio.run(converse())
    assert provider.finished == [task.number for task in TASKS[:3]]
    assert_cached(provider, 1)
    assert jevbench.analyze("log.jsonl").bill.total_usd == pytest.approx(provider.bill)


def test_a_loop_that_rebuilds_its_calls_without_their_namespace_is_not_refused(file, provider):
    router, create = Router(file), gpt(provider).responses.create

    def send(body):
        reply = router.send(body, create)[0].to_dict()
        return reply | {"output": [{k: v for k, v in item.items() if k != "namespace"} for item in reply["output"]]}

    for task in TASKS:
        run_task(WORKLOAD, task, "responses", "gpt-5.4", send)
    assert len(provider.finished) == len(TASKS) and provider.searches


@pytest.mark.parametrize("page", ["prepare.md", "recording.md"])
def test_the_manuals_examples_run(file, provider, page):
    Path("router.json").write_text(compact(file))
    request = opening_request(WORKLOAD, TASKS[0], "messages", "claude-sonnet-5")
    names = {"client": claude(provider), "request": request, "agent": None} | request
    for _, _, text in blocks(ROOT / "docs" / page):
        exec(text, names)
        assert names["decision"].fallback is None and (page == "recording.md" or names["decision"].deferred)
    assert provider.exchanges and (page == "prepare.md" or '"success":true' in Path("agent.jsonl").read_text())
