"""docs/loop.md, run as written, with Anthropic's SDK against the loopback provider."""

from types import SimpleNamespace

import pytest

from benchmarks.provider import Provider, generate, run_task
from jevbench import Router
from tests.helpers import ROOT
from tests.test_docs import blocks, commands


def test_the_loop_page_runs_and_its_saving_is_the_providers(cli, monkeypatch):
    workload = generate(seed=1, tools=40, tasks=100, kinds=4, result_words=10)
    tickets = [SimpleNamespace(id=f"ticket-{task.number}", text=task.prompt, task=task) for task in workload.tasks]
    names = {
        "SYSTEM": workload.system,
        "TOOLS": workload.tools,
        "run_tool": lambda call: workload.result(call.input),
        "is_solved": lambda ticket, reply: reply.content[-1].text == ticket.task.answer,
        "this_week": tickets[:50],
        "next_week": tickets[50:],
    }
    printed = []
    with Provider(workload) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
        for language, _, text in blocks(ROOT / "docs" / "loop.md"):
            if language == "python":
                first_live = len(provider.exchanges)
                exec(text, names)
            else:
                printed += [cli(*command) for command in commands(text)]
    assert provider.refusals == [] and len(provider.finished) == len(tickets)

    first_report, _, comparison, second_report = (each.out for each in printed)
    assert "would save about" in first_report and "would save about" in second_report
    assert "This is an experiment" in comparison and "The saving came true." in comparison

    found = cli("compare", "live.jsonl", "--router", "router.json", "--json").json
    billed = {True: 0.0, False: 0.0}
    for exchange in provider.exchanges[first_live:]:
        billed["cache_control" in exchange.request] += exchange.usd
    cost = found["per_run"]["cost"]
    assert found["before"]["runs"] + found["after"]["runs"] == 50
    assert cost["before"] * found["before"]["runs"] == pytest.approx(billed[False])
    assert cost["after"] * found["after"]["runs"] == pytest.approx(billed[True])
    failed = (1 - found["per_run"]["success"]["after"]) * found["after"]["runs"]
    assert failed == pytest.approx(len(tickets) - len(provider.finished)) and found["drift"]["new_tools"] == []

    after = cli("report", "live.jsonl", "--router", "router.json", "--gate")
    assert "No verdict" in after.out and "Do not route" not in after.out
    assert "Next: jevbench compare live.jsonl --router router.json" in after.err


def test_a_plan_of_cache_marks_alone_is_exported_and_checked(cli):
    workload = generate(seed=2, tools=12, tasks=60, kinds=3, result_words=200)
    provider = Provider(workload)

    def run(tasks, router):
        for task in tasks:

            def send(body, task=task):
                return router.send(body, lambda **sent: provider.post("messages", sent), conversation=task.prompt)[0]

            run_task(workload, task, "messages", "claude-sonnet-4-0", send)

    run(workload.tasks[:6], Router(log="recorded.jsonl"))
    assert cli("report", "recorded.jsonl", "--json").json["verdict"]["plan"]["actions"] == ["enable_cache"]
    report = cli("report", "recorded.jsonl")
    assert "Or leave the change to `jevbench export`" in report.out and "Next: jevbench export" in report.err
    assert "Wrote the plan" in cli("export", "recorded.jsonl").err

    run(workload.tasks[6:], Router.load("router.json", log="live.jsonl", holdout=0.4))
    found = cli("compare", "live.jsonl", "--router", "router.json", "--json").json
    assert provider.refusals == [] and len(provider.finished) == 60
    # The one cold start weighs more on six recorded runs than on those that follow.
    assert found["promise"]["status"] in ("met", "beaten") and found["cost_ratio"]["interval"][1] < 0.25
    assert cli("report", "recorded.jsonl", "--router", "router.json").out.count("| P0 ") == 1
