"""The forecast against the bill of the simulated provider, whose cache shares no code with ours."""

from dataclasses import replace

import pytest

import jevbench
from benchmarks.forecasts import BUDGET, CLIENTS, TOLERANCE, bill_of, deployments, with_longer_system
from benchmarks.provider import generate
from jevbench import Router
from jevbench.cost.assumptions import EXPECTED
from jevbench.cost.forecast import forecast
from jevbench.cost.today import as_recorded

WORKLOAD = generate(seed=3, tools=44, tasks=120, kinds=5, surprise=0.3)


@pytest.mark.parametrize("client", ["Claude, cached", "GPT-5.4", "GPT-5.6"])
def test_the_providers_bill_bears_out_the_forecast_of_its_tasks(client):
    for found in deployments(WORKLOAD, CLIENTS[client], ["P8", "search"]):
        assert found.bill == pytest.approx(found.replay.value, rel=TOLERANCE)
        assert found.promise.range[0] < found.bill < found.promise.range[1]


@pytest.mark.parametrize("client", ["Claude, cached", "GPT-5.4"])
def test_the_providers_bill_for_new_tasks_bears_out_the_promise(client):
    (found,) = deployments(generate(seed=3, tools=44, tasks=260, kinds=5, surprise=0.3), CLIENTS[client], ["P8"])
    assert found.bill == pytest.approx(found.promise.value, rel=TOLERANCE)


@pytest.mark.parametrize("client", ["GPT-5.4", "GPT-5.5"])
def test_a_cache_with_intervals_is_simulated_to_the_token(client):
    bill_of(WORKLOAD, WORKLOAD.tasks[:12], Router(log="log.jsonl"), CLIENTS[client])
    workload = jevbench.analyze("log.jsonl")._costing.forecaster.workload
    assert forecast(as_recorded(workload, EXPECTED)).read == pytest.approx(workload.table.usage.cache_read)


def test_under_a_thinking_budget_the_first_tool_is_searched_for_in_the_forecast_too():
    """These tasks begin with the tool that only a router could have appended."""
    tasks = [replace(task, steps=task.steps[1:]) for task in WORKLOAD.tasks[:80]]
    plain = CLIENTS["Claude, cached"]
    (free,), (waiting,) = (
        deployments(replace(WORKLOAD, tasks=tasks), client, ["P8"])
        for client in (plain, plain._replace(fields=plain.fields | BUDGET))
    )
    assert waiting.bill > 1.1 * free.bill
    assert waiting.bill == pytest.approx(waiting.replay.value, rel=TOLERANCE)


def test_wherever_a_prompt_stands_in_a_long_interval_the_range_holds_and_the_mean_is_right():
    small = generate(seed=3, tools=80, tasks=32, kinds=5)
    workloads = [with_longer_system(small, tokens) for tokens in range(0, 2048, 512)]
    found = [each for workload in workloads for each in deployments(workload, CLIENTS["GPT-5.5"], ["search"])]
    assert all(each.replay.range[0] < each.bill < each.replay.range[1] for each in found)
    assert sum(each.bill / each.replay.value for each in found) / len(found) == pytest.approx(1, abs=TOLERANCE)
