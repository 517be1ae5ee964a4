"""Tool search, a fitted core, and the router that appends definitions."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import jevbench
from jevbench.cost.forecaster import Pull
from jevbench.errors import UsageError
from tests.bills import SONNET, anthropic, logged, run, sized_tool, warm
from tests.helpers import TRACES, needs_traces

NAMES = [f"fetch_{first}{second}x" for first in "bcdfghjk" for second in "aeiou"]
CATALOG = [sized_tool(name, 500) for name in ("read", *NAMES)]
HEAD = 500 * len(CATALOG) + 3


def row(analysis, policy, metric="cost_ratio", half="validacao"):
    rows = analysis.to_dict()["results"]
    wanted = {"router": "local", "policy": policy, "metric": metric, "half": half}
    return next((row for row in rows if wanted.items() <= row.items()), None)


def agent(runs=160, foreseeable=True, model=SONNET, tools=CATALOG):
    """Every run reads, and uses one of forty other tools, which its request may name."""
    rng = random.Random(0)
    for number in range(runs):
        name = rng.choice(NAMES)
        usages = list(warm(4, HEAD, first_run=number == 0))
        record = run(number, ["read", name, "read", None], usages, tools, model, gaps=[1] * 4)
        record["messages"][1]["content"] += f": use {name}" if foreseeable else ""
        yield record


def test_a_search_worked_by_hand():
    """Five tools are called twice a run and stay loaded. Each run needs one other, once."""
    busy = NAMES[:5]
    runs = [
        run(n, [*busy, NAMES[5 + n]], list(warm(6, HEAD, first_run=n == 0)), CATALOG, gaps=[1] * 6) for n in range(20)
    ]
    analysis = jevbench.analyze(logged(runs))

    def tokens(head):
        opening = head * 1.25 + 19 * head * 0.1 + 20 * 100 * 1.25
        return opening + 20 * sum((head + 100 * step) * 0.1 + 100 * 1.25 for step in range(1, 6))

    head = 5 * 500 + 200 + 3
    search = (head + 600) * 0.1 + (5 * 500 + 100) * 1.25 + 100 * 5  # reads the prompt, writes five results
    assert row(analysis, "search", half="ambas")["value"] == pytest.approx(
        (tokens(head) + 20 * search) / tokens(HEAD), rel=1e-3
    )
    assert (
        row(analysis, "search", "searches_per_run")["value"] == row(analysis, "search", "calls_per_run")["value"] == 1
    )
    low, high = row(analysis, "search")["range"]
    assert low < row(analysis, "search")["value"] < high


def test_a_router_that_foresees_the_tool_is_advised_and_exported(cli):
    analysis = jevbench.analyze(logged(agent()))
    verdict = analysis.to_dict()["verdict"]
    assert (verdict["decision"], verdict["router"], verdict["policy"]) == ("route", "local", "P8")
    assert verdict["actions"][0]["tools"][0] == "read" and "prepare" in verdict["actions"][0]["how"]
    assert row(analysis, "P8", "searches_per_run")["value"] < 0.3 < row(analysis, "core", "searches_per_run")["value"]
    assert row(analysis, "P8")["range"][1] < row(analysis, "core")["value"]

    file = json.loads(analysis.export("router.json").read_text())
    assert file["plan"]["agent"]["routed"] and file["promise"]["cost_ratio"] == verdict["plan"]["cost_ratio"]
    again = jevbench.analyze("log.jsonl", router="router.json")
    assert row(again, "P8")["value"] == pytest.approx(row(analysis, "P8")["value"], rel=0.01)
    assert again.verdict.decision == "route"

    cli("export", "log.jsonl", "--plain", "--output", "core.json")
    assert json.loads(Path("core.json").read_text()) == file["plan"]["agent"]["deferral"]["core"]
    for command in (["shadow", "log.jsonl"], ["live"]):
        assert "holdout" in cli(*command, "--router", "router.json", "--estimate", code=2).err


def test_with_nothing_to_foresee_the_plan_needs_no_router():
    idle = [sized_tool(f"idle_{number}", 500) for number in range(100)]
    runs = list(agent(foreseeable=False, tools=CATALOG + idle))
    for number, record in enumerate(runs):
        replies = [message for message in record["messages"] if "usage" in message]
        for message, usage in zip(replies, warm(4, HEAD + 50_000, first_run=number == 0), strict=True):
            message["usage"] = usage
    verdict = jevbench.analyze(logged(runs)).verdict
    assert verdict.decision == "do_not_route" and verdict.plan.range[1] < 1
    assert [action.action for action in verdict.plan.actions] in (["core"], ["allowlist"])


def test_search_is_not_advised_where_its_calls_cost_more():
    analysis = jevbench.analyze(
        logged(
            run(n, NAMES[n % 3 : n % 3 + 7], list(warm(7, 5003, first_run=n == 0)), CATALOG[1:11]) for n in range(40)
        )
    )
    assert row(analysis, "search")["value"] > 1 and "search" not in analysis.to_dict()["verdict"]["plan"]["actions"]


def test_a_model_that_cannot_defer_is_told_of_a_sibling():
    analysis = jevbench.analyze(logged(agent(40, model="claude-sonnet-4")))
    assert [row(analysis, policy) for policy in ("search", "core", "P8")] == [None] * 3
    assert analysis.verdict.siblings == {"claude-sonnet-4": "claude-sonnet-4-5"}
    with pytest.raises(UsageError, match="claude-sonnet-4-5 can"):
        analysis.export("router.json", policy="P8")


def test_on_openai_a_deferred_tool_still_shows_its_description():
    def search_ratio(model):
        runs = [
            record | {"messages": [{k: v for k, v in m.items() if k != "usage"} for m in record["messages"]]}
            for record in agent(30, model=model)
        ]
        return row(jevbench.analyze(logged(runs)), "search", "cost_ratio_after_cache")["value"]

    assert search_ratio(SONNET) < 0.9 and search_ratio("gpt-5.4") > 1  # these definitions are nearly all description


def searching(n_runs):
    """An agent that defers everything, and searches for `read` in every run."""
    tools = [each | {"defer_loading": True} for each in CATALOG] + [sized_tool("find", 200)]
    for number in range(n_runs):
        found = [{"type": "tool_reference", "tool_name": "read"}]
        usages = [
            anthropic(read=5000, written=100),
            anthropic(read=5100, written=600),
            anthropic(read=5700, written=100),
        ]
        yield run(number, [("find", {}, found), "read", None], usages, tools, gaps=[1] * 3)


def test_loading_a_busy_tool_spares_the_searches_that_the_log_records():
    analysis = jevbench.analyze(logged(searching(30)))
    (action,) = analysis.plan.actions
    assert (action.tools, action.calls_per_run, analysis.plan.searches_per_run) == ({"agent": ["read"]}, -1, 0)
    assert row(analysis, "P0", "searches_per_run")["value"] == 1
    # The search's own call and result leave the history with it, so the next prompt is that of the search.
    setup = analysis._costing.forecaster.setup(analysis.plan.pulls)
    spared = np.flatnonzero(setup.times == 0)
    assert len(spared) == 30 and setup.history.tokens[spared] == pytest.approx(setup.history.tokens[spared - 1])


@needs_traces
def test_the_range_of_search_reaches_what_it_really_cost():
    browser, catalog = TRACES / "mcp-claude-code" / "browser", TRACES / "catalogs" / "chrome-devtools.json"
    analysis = jevbench.analyze(browser, catalog=catalog, group_by="folder")
    low, high = row(analysis, "search", half="ambas")["range"]
    assert low < 1.14 < high and "search" not in analysis.to_dict()["verdict"]["plan"]["actions"]


def with_search(runs):
    costing = jevbench.analyze(logged(runs), router="previous")._costing
    lever = costing.options.levers(costing.best[0])["search"]
    return costing.forecaster.setup((Pull.of(lever),))


@pytest.mark.parametrize(
    ("rare", "searches"),
    [
        (["get_invoice", "book_room"], [1, 1]),
        (["get_invoice", "send_invoice"], [1, 0]),
        (["get_invoice", "send_invoice", "send_parcel"], [1, 0, 1]),  # only a search that is made finds anything
    ],
)
def test_a_search_also_finds_the_tools_that_match_its_words(rare, searches):
    tools = [*CATALOG[:6], *(sized_tool(name, 500) for name in rare)]
    calls = [[*NAMES[:5], *(rare if number == 0 else [])] for number in range(20)]
    setup = with_search([run(number, own, [None] * len(own), tools) for number, own in enumerate(calls)])
    assert setup.searches[setup.searches.argmax() :][: len(rare)].tolist() == searches
    assert setup.searches.sum() == sum(searches)


@pytest.mark.parametrize(("outputs", "written"), [([40, 40, 60, 300, 300, 900], 40), ([0] * 6, 100)])
def test_a_search_writes_as_much_as_the_agents_short_calls(outputs, written):
    usages = [anthropic(HEAD + 100 * step, output=output) for step, output in enumerate(outputs)]
    setup = with_search([run(n, [*NAMES[:5], NAMES[5 + n]], usages, CATALOG) for n in range(20)])
    assert setup.follow_up.output[setup.searches > 0].tolist() == [written] * 20
