"""docs/loop.md, run as written, with Anthropic's SDK against the loopback provider."""

from types import SimpleNamespace

import pytest

from benchmarks.provider import Provider, generate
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
