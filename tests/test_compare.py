"""`jevbench compare`, and `report` on routed logs."""

import json
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

import jevbench
from benchmarks.comparisons import SPLITS, false_claims, runs_in
from benchmarks.formats import write_lines
from jevbench import Router
from jevbench.jsontext import encode
from jevbench.runtime.plan import Promise
from tests.bills import anthropic, run, sized_tool
from tests.bodies import NAMES, Anthropic, shop_file
from tests.client_logs import Session, iso
from tests.helpers import TRACES, needs_traces, write_log

TOOLS = [sized_tool(name, 50) for name in "ab"]


def job(task, tokens, turns=("a", None), **about):
    """Each step costs US$ 3 for a million of `tokens`."""
    return run(task, turns, [anthropic(tokens) for _ in turns], TOOLS, **about)


def log(name, runs):
    return write_lines(Path(f"{name}.jsonl"), runs)


def jobs(name, factor=1.0, tasks=range(12), **about):
    return log(name, [job(task, round(factor * 1000 * (task % 12 + 1)), **about) for task in tasks])


def test_shared_tasks_are_paired_and_the_gate_stops_a_rise(cli):
    before, after = jobs("before", gaps=[1, 4]), jobs("after", 0.8, turns=("a", "b", None), gaps=[2, 4, 4])
    found = cli("compare", before, after, "--json", "--gate", code=4)
    assert found.json["paired"] is True and found.json["worse"] == ["cost"] and "cost got worse" in found.err
    for name, ratio in (("cost", 1.2), ("steps", 1.5), ("time", 2)):
        assert found.json[f"{name}_ratio"] == {"value": pytest.approx(ratio), "interval": pytest.approx([ratio] * 2)}
    assert found.json["success_ratio"] is None and found.json["searches_ratio"] is None
    assert jevbench.compare(before, after).to_dict() == found.json

    text = cli("compare", after, before, "--gate").out
    assert "**The cost of a run fell by 17% (17% to 17%), from US$ 46.80 to US$ 39.00 per 1,000 runs.**" in text
    assert "| steps | 3.00 | 2.00 | ×0.67 [0.67–0.67] | lower |" in text and "not an experiment" not in text
    cli("compare", before, after, "--output", "page.html")
    assert "rose by 20%" in Path("page.html").read_text()


def test_other_tasks_are_no_experiment_and_a_rise_within_chance_passes(cli):
    found = cli("compare", jobs("before"), jobs("after", 1.2, range(12, 24)), "--json", "--gate").json
    assert (found["paired"], found["experiment"], found["time_ratio"]) == (False, False, None)
    assert found["cost_ratio"]["interval"][0] < 1 < found["cost_ratio"]["value"]
    assert "not an experiment" in found["warnings"][0]


def test_a_few_tasks_that_were_run_again_are_paired_with_their_own():
    found = jevbench.compare(jobs("before"), jobs("after", 0.5, range(8, 12)))
    assert found.paired and found.cost_ratio.value == pytest.approx(0.5) and found.outcome.before.unmatched == 8


def test_folders_pair_by_name_and_ids_never_do(cli):
    for side, factor in (("before", 1), ("after", 2)):
        for task in range(4):
            record = job(task, 1000 * factor * (task + 1), task_id=None, id=str(task))
            record["messages"][1]["content"] = f"Said in other words, {side} {task}."
            log(f"{side}/task{task}/run", [record])
    assert "--group-by folder" in cli("compare", "before", "after").out
    assert not jevbench.compare("before", "after", group_by="execution").paired
    by_folder = jevbench.compare("before", "after", group_by="folder")
    assert by_folder.paired and by_folder.cost_ratio.interval == pytest.approx((2, 2))


def test_one_task_run_many_times_is_compared_run_by_run():
    before, after = (
        log(name, [job(0, size + n, id=f"{n}") for n in range(5)]) for name, size in (("x", 1000), ("y", 2000))
    )
    found = jevbench.compare(before, after)
    assert not found.paired and found.worse == ["cost"] and "only one task" in found.to_markdown()


def test_the_gate_stops_a_fall_in_success_however_cheap(cli):
    after = log("after", [job(task, 10, success=task < 3) for task in range(12)])
    found = cli("compare", jobs("before", success=True), after, "--gate", code=4)
    assert "Success fell, from 100.0% to 25.0%." in found.out and "success got worse" in found.err


def test_runs_that_were_cut_off_are_no_saving_and_count_as_failures():
    whole = [job(task, 1000, success=True) for task in range(4)]
    cut = [job(task, 1000, turns=("a",)) for task in range(4, 12)]
    before = log("before", [job(task, 1000, success=True) for task in range(12)])
    found = jevbench.compare(before, log("after", whole + cut))
    assert found.cost_ratio.value == pytest.approx(1) and found.outcome.after.unfinished == 8
    assert found.to_dict()["cost_ratio_with_unfinished"]["value"] == pytest.approx(16 / 24)
    assert found.changes["success"].after == pytest.approx(4 / 12) and found.worse == ["success"]
    assert "Fewer runs finished" in found.to_markdown()
    all_cut = jevbench.compare(before, log("crashed", cut))
    assert all_cut.cost_ratio is None and all_cut.worse == ["success"] and "Unfinished" in all_cut.to_markdown()


def test_an_agent_that_ends_with_a_tool_is_not_cut_off():
    runs = [job(task, 1000, turns="ab", **({"success": True} if task < 3 else {})) for task in range(12)]
    found = jevbench.compare(log("before", runs), jobs("after", turns="ab"))
    assert (found.outcome.before.unfinished, found.outcome.after.unfinished, found.outcome.after.runs) == (0, 0, 12)


def test_with_no_price_the_logs_totals_serve_and_else_cost_is_unknown(cli):
    unpriced = jobs("before", model="mine"), jobs("after", 2, model="mine")
    found = cli("compare", *unpriced, "--json", "--gate", code=1)
    assert found.json["cost_ratio"] is None and found.json["steps_ratio"]["value"] == 1 and "unknown" in found.err
    assert jevbench.compare(*unpriced, price="mine=1/2").cost_ratio.value == pytest.approx(2)
    stated = jevbench.compare(jobs("x", model="mine", agent_cost=0.2), jobs("y", agent_cost=0.1))
    assert stated.cost_ratio.value == pytest.approx(0.5) and stated.outcome.cost_basis == "logs"


def test_a_providers_price_cut_is_not_the_changes_doing():
    def on(month):
        runs = [job(task, 1000, model="o3") for task in range(3)]
        for record in runs:
            for message in record["messages"]:
                message["timestamp"] = datetime(2025, month, 1, tzinfo=UTC).isoformat()
        return log(f"month{month}", runs)

    may, july = on(5), on(7)
    assert jevbench.bill(may).total_usd == pytest.approx(5 * jevbench.bill(july).total_usd)
    assert jevbench.compare(may, july).cost_ratio.value == pytest.approx(1)


def write_sessions(folder, numbers, with_subagent):
    """A step costs US$ 0.003. Sessions start 100 seconds apart."""
    for number in numbers:
        for agent in (None, "helper") if number in with_subagent else (None,):
            session = Session(f"s{number}", 100 * number, agent)
            session.user(f"Job {number}")
            session.call("Read", output=0)
            session.reply("", output=0)
            write_lines(Path(folder, f"s{number}-{agent}.jsonl"), session.lines)
    return folder


def test_a_run_holds_its_subagents_and_one_log_splits_at_a_moment(cli):
    logs = write_sessions("logs", range(9), with_subagent=range(5, 9))
    found = cli("compare", logs, "--changed-at", iso(403), "--json").json
    assert (found["before"]["runs"], found["after"]["runs"], found["left_out"]) == (4, 4, {"across": 1})
    assert (found["per_run"]["cost"]["before"], found["per_run"]["cost"]["after"]) == pytest.approx((0.006, 0.012))
    since = jevbench.compare(logs, changed_at=iso(403), since=iso(103))
    assert since.outcome.before.runs == 2 and since.changes["steps"].before == 2


def test_a_later_copy_of_a_folder_is_compared_by_its_new_runs():
    found = jevbench.compare(write_sessions("old", range(4), ()), write_sessions("new", range(8), range(4, 8)))
    assert found.steps_ratio.value == 2 and found.to_dict()["left_out"] == {"in_both": 4}


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("x.jsonl", "holdout=0.1"),
        ("x.jsonl x.jsonl x.jsonl", "Quote a glob"),
        ("x.jsonl x.jsonl --changed-at 2027-01-01", "Give one source"),
        ("x.jsonl --changed-at 2020-01-01", "wholly before"),
        ("x.jsonl --changed-at soon", "such as 2026-03-01"),
        ("x.jsonl x.jsonl --since 2030-01-01", "No run of x starts"),
    ],
)
def test_a_slip_gets_its_remedy(cli, arguments, remedy):
    jobs("x", gaps=[1, 1])
    assert remedy in cli("compare", *arguments.split(), code=2).err


def deploy(routed_tokens, names=NAMES, searches=0, edit=lambda line: line):
    """40 conversations of one step through a router that promises half the cost. Held out, each has 10,000 tokens."""
    file = msgspec.structs.replace(shop_file(), promise=Promise(0.5, (0.45, 0.55), 0.5, 0))
    Path("router.json").write_bytes(encode(file))
    router = Router.load("router.json", log="raw.jsonl", holdout=0.5)
    for number in range(40):
        request = Anthropic.request([{"role": "user", "content": f"Job {number}"}], list(map(Anthropic.tool, names)))
        _, decision = router.prepare(request, conversation=str(number))
        is_routed = decision.arm == "routed"
        reply = Anthropic.reply(text="Done.", id=f"msg_{number}")
        reply["usage"] = {"input_tokens": (routed_tokens if is_routed else 10_000) + number % 3, "output_tokens": 0}
        for search in range(searches * is_routed):
            use = {"type": "server_tool_use", "id": f"s{search}", "name": "tool_search_tool_bm25", "input": {}}
            found = {"type": "tool_search_tool_search_result", "tool_references": []}
            reply["content"][:0] = use, {"type": "tool_search_tool_result", "tool_use_id": use["id"], "content": found}
        decision.record(reply)
    lines = map(json.loads, Path("raw.jsonl").read_text().splitlines())
    return log("live", [edit(line) if line.get("decision", {}).get("arm") == "routed" else line for line in lines])


@pytest.mark.parametrize(("tokens", "status", "code"), [(3000, "beaten", 0), (5000, "met", 0), (12_000, "missed", 4)])
def test_a_holdout_checks_the_promise_and_gates_report_too(cli, tokens, status, code):
    given = [deploy(tokens), "--router", "router.json", "--gate"]
    found = cli("compare", *given, "--json", code=code).json
    assert (found["design"], found["experiment"], found["promise"]["status"]) == ("holdout", True, status)
    assert found["promise"]["measured"]["value"] == pytest.approx(tokens / 10_000, abs=0.001)
    assert not any(found["drift"].values())
    report = cli("report", *given, code=code).out
    assert "No verdict" in report and "`jevbench compare LOG --router FILE`" in report and "Do not route" not in report
    assert not cli("report", given[0], "--where", "arm = 'holdout'", "--json").json["verdict"]["already_routed"]


@pytest.mark.parametrize("breakpoints", [False, True])
def test_a_missed_forecast_says_when_the_holdout_may_have_the_plans_cache(cli, breakpoints):
    log, file = deploy(9000), json.loads(Path("router.json").read_text())
    file["plan"]["shop"]["breakpoints"] = breakpoints
    Path("router.json").write_text(json.dumps(file))
    out = cli("compare", log, "--router", "router.json").out
    assert "was not met" in out and ("made them by hand" in out) == breakpoints


def test_fees_and_repeats_are_part_of_a_runs_cost():
    def with_fee_and_repeat(line):
        return line | {"decision": line["decision"] | {"cost_usd": 0.003}, "discarded": line["reply"]}

    found = jevbench.compare(deploy(2000, edit=with_fee_and_repeat))
    assert found.changes["cost"].after == pytest.approx(2 * 0.006 + 0.003, rel=0.001)
    assert (found.changes["repeats"].before, found.changes["repeats"].after) == (0, 1)


def test_a_saving_does_not_hide_a_fall_in_success(cli):
    lines = list(map(json.loads, deploy(5000).read_text().splitlines()))
    calls = [line for line in lines if "call" in line]
    judged = [{"outcome": call["call"], "success": call["decision"]["arm"] == "holdout"} for call in calls]
    live = log("live", lines + [{"jevbench_log": 1} | outcome for outcome in judged])
    found = cli("compare", live, "--router", "router.json", "--gate", code=4)
    assert "The saving came true. But fewer runs succeed." in found.out


def test_drift_is_named(cli):
    def failing(line):
        return line | {"decision": line["decision"] | {"fallback": "timeout"}}

    live = deploy(5000, [*NAMES, "escalate"], searches=2, edit=failing)
    assert cli("compare", live, "--router", "router.json", "--json").json["drift"] == {
        "new_tools": ["escalate"],
        "searches_per_run": 2,
        "fallback_share": 1,
        "commonest_fallback": "timeout",
    }
    text = cli("compare", live, "--router", "router.json").out
    assert all(words in text for words in ("New tools: escalate", "More searches: 2.00 a run", "More fallbacks"))


@pytest.mark.parametrize("policy", ["P3", "P5", "P7", "core"])
def test_report_knows_a_routers_work_in_a_log_of_your_own(cli, policy):
    recorded = write_log("recorded.jsonl", steps=200, idle_tools=6, schema_fields=8)
    model = ["--chat-model", "claude-sonnet-4-5"]
    cli("export", recorded, "--router", "markov", "--policy", policy, *model)
    router, calls = Router.load("router.json"), []
    for number, record in enumerate(map(json.loads, recorded.read_text().splitlines())):
        history = [{key: value for key, value in each.items() if key != "usage"} for each in record["messages"]]
        for place in (place for place, message in enumerate(history) if message["role"] == "assistant"):
            decision = router.decide(record["agent"], history[:place], record["tools"], chat_model=model[1])
            tools = [
                tool | {"defer_loading": tool["function"]["name"] in decision.deferred}
                for tool in record["tools"]
                if tool["function"]["name"] in decision.menu_after
            ]
            request = {"model": model[1], "messages": history[:place], "tools": tools}
            response = {"id": f"r{number}-{place}", "choices": [{"message": history[place]}]}
            calls.append({"agent": record["agent"], "request": request, "response": response})
    found = cli("report", log("live", calls), "--router", "router.json", "--gate", code=2)
    assert "No verdict" in found.out and "jevbench compare BEFORE live.jsonl --router router.json --gate" in found.err
    assert "No verdict" not in cli("report", recorded, "--router", "router.json", *model).out


def test_a_smaller_catalog_is_not_taken_for_a_routers_work(cli):
    cli("export", write_log("all.jsonl", steps=300, idle_tools=20), "--router", "local", "--policy", "P3")
    found = cli("report", write_log("fewer.jsonl", steps=200, seed=1), "--router", "router.json", "--json")
    assert not found.json["verdict"]["already_routed"]


@pytest.mark.parametrize("split", list(SPLITS)[:3])
def test_random_halves_of_one_log_seldom_differ(split):
    runs = runs_in(write_log("log.jsonl", steps=900, schema_fields=1, result_words=20, cached=True))
    claims = false_claims(runs, split, trials=400)
    assert claims["cost"] <= 0.07 and claims["steps"] <= 0.07


@needs_traces
@pytest.mark.parametrize("split", list(SPLITS)[:3])
def test_random_halves_of_a_real_log_seldom_differ(split):
    claims = false_claims(runs_in(TRACES / "mcp-claude-code" / "browser", "folder"), split, trials=400)
    assert claims["cost"] <= 0.07 and claims["paired"] == (split == "halves of runs")


@needs_traces
@pytest.mark.parametrize("grouping", ["folder", "task"])
def test_real_tool_search_cost_more(cli, grouping):
    sides = (TRACES / "mcp-claude-code" / name for name in ("browser", "browser-search"))
    found = cli("compare", *sides, "--group-by", grouping, "--json", "--gate", code=4).json
    assert found["paired"] == (grouping == "folder") and found["cost_ratio"]["interval"][0] > 1
    assert found["cost_ratio"]["value"] == pytest.approx(1.14, abs=0.01) == found["logged_cost_ratio"]["value"]
    assert found["after"]["unfinished"] == 9 and any("Unfinished runs are left out" in note for note in found["notes"])
