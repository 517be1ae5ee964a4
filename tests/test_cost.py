"""The bill, the forecast and the verdict."""

import shlex
from pathlib import Path

import pytest

from benchmarks import formats
from benchmarks.simulations import false_route_rate
from benchmarks.synthetic import Shape, conversations
from tests.helpers import messages, tool, write_json, write_log, write_runs


def with_usage(*usages, model="claude-sonnet-4-6", turns=("a", "b"), size=4000, **about):
    history = messages(*turns, request=f"Do {about.get('task_id', 'it')}.")
    for message, usage in zip((m for m in history if m["role"] == "assistant"), usages, strict=True):
        message["usage"] = usage
    padding = size - len(
        '{"type":"function","function":{"name":"a","description":"","parameters":{"type":"object","properties":{}}}}'
    )
    return {"model": model, "tools": [tool(name, "x" * padding) for name in "abcd"], "messages": history} | about


def usage(plain=0, read=0, written=0, hourly=0, output=0):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written + hourly}
    return {
        "input_tokens": plain,
        "output_tokens": output,
        "cache_creation": {"ephemeral_1h_input_tokens": hourly},
    } | cache


def report(cli, runs, *options):
    return cli("report", formats.write_lines(Path("log.jsonl"), runs), "--json", *options)


def test_each_kind_of_token_is_priced_by_its_own_model(cli):
    sonnet = with_usage(usage(1000, 0, 2000, 3000, 100), usage(0, 10_000), task_id=1)
    haiku = with_usage(usage(5000), usage(5000, output=1000), model="anthropic/claude-haiku-4.5", task_id=2)
    bill = report(cli, [sonnet, haiku]).json["bill"]
    wanted = {
        "input": 0.003 + 0.01,
        "cache_read": 0.003,
        "cache_write_5m": 0.0075,
        "cache_write_1h": 0.018,
        "output": 0.0065,
    }
    assert {name: bill["lines"][name]["usd"] for name in wanted} == pytest.approx(wanted)
    size = 16_000 / 3.3  # bytes, at Claude's rate
    definitions = 3000 * 6 + (size - 3000) * 3.75 + size * 0.3 + 2 * size * 1
    assert bill["definition_share"]["middle"] == pytest.approx(definitions / 1e6 / sum(wanted.values()))


def test_a_forecast_worked_by_hand(cli):
    """`previous` with P2 offers all four tools, then `a` twice, then `a` again where the reply is text."""
    runs = [
        with_usage(*[usage(10_000)] * 4, turns=("a", "a", "b", None), size=3300, task_id=number) for number in range(4)
    ]
    found = report(cli, runs, "--router", "previous")
    narrowed, whole = 10_000 - 3000, 10_000
    for calls in (0, 1, 3):
        tokens = whole + 3 * narrowed + calls * whole + whole
        assert found.row("cost_ratio_by_miss", policy="P2", calls_per_miss=calls)["value"] == pytest.approx(
            tokens / 40_000
        )
    assert found.row("extra_calls", policy="P2")["value"] == 0.5
    first, second = 10_000 * 1.25 + 3 * 1000, 4003 * 0.1 + 5997 * 1.25 + 3 * 1000  # the second finds the first's prefix
    cached = found.row("cost_ratio_by_cache", policy="P0", cache="Anthropic")["value"]
    assert cached == pytest.approx((first + 3 * second) / 160_000, abs=1e-4)


@pytest.mark.parametrize(
    ("change", "share"), [({}, 0.5), ({"gap": 400}, 0), ({"tokens": 900}, 0), ({"compacted": True}, 0)]
)
def test_the_cache_expires_has_a_minimum_and_is_reset_by_compaction(cli, change, share):
    run = next(conversations(Shape(cached=True)))
    run.steps, tokens = run.steps[:2], change.get("tokens", 50_000)
    for number, step in enumerate(run.steps):
        step.at, step.input_tokens, step.cache_read = 1e9 + number * change.get("gap", 10), tokens, 0
        step.cache_write, step.output_tokens = tokens, 0
        for call in step.calls:  # a compaction spares the tools, so keep them under the cache's minimum
            call.tool = "Write"
    lines = list(formats.claude_code(run))
    if change.get("compacted"):
        second = next(n for n, line in enumerate(lines) if line["message"].get("id") == run.steps[1].response_id)
        lines.insert(second, {"type": "system", "subtype": "compact_boundary", "sessionId": run.id})
    found = report(cli, lines)
    uncached, cached = (found.row("cost_ratio_by_cache", policy="P0", cache=name) for name in ("no cache", "Anthropic"))
    assert cached["value"] / uncached["value"] == pytest.approx(
        1 if tokens < 1024 else share * 0.1 + (1 - share) * 1.25
    )


def live_test_log(model, cached):
    """Nine tools of about 954 tokens in all, prompts of about 2,200 tokens, and runs that stay on a tool."""
    names = ["read_file"] * 2 + ["write_file"] * 2 + ["terminal"] * 2
    tools = [tool(name, "x" * 300) for name in (*set(names), *"abcdef")]
    for number in range(20):
        history = messages(*names, request=f"Task {number}")
        for step, message in enumerate(m for m in history if m["role"] == "assistant"):
            prompt = 1400 + 300 * step
            details = {"cached_tokens": (prompt - 300 if step else 1100) * cached}
            message["usage"] = {"prompt_tokens": prompt, "completion_tokens": 80, "prompt_tokens_details": details}
        yield {"model": model, "tools": tools, "messages": history}


@pytest.mark.parametrize(
    ("model", "cached", "saves"),
    [("deepseek/deepseek-v4.1-flash", True, False), ("anthropic/claude-haiku-4.5", False, True)],
)
def test_brabos_live_test_is_forecast(cli, server, model, cached, saves):
    server.choose = lambda state, _: ["read_file", "write_file", "terminal"][len(state["passos_recentes"]) // 2]
    formats.write_lines(Path("log.jsonl"), live_test_log(model, cached))
    cli("analise", "log.jsonl", "--variante", "produto", "--metade", "ambas", "--endpoint", server.decisions_url)
    found = cli("report", "log.jsonl", "--json")
    assert (found.row("cost_ratio", router="jev", policy="P3", half="ambas")["value"] < 1) == saves
    assert found.row("added_latency_ms", router="jev", policy="P3")["value"] > 0


def predictable(runs):
    """Forty tools, all in use, and each request names the one it needs."""
    names = [f"fetch_{first}{second}x" for first in "bcdfghjk" for second in "aeiou"]
    tools = [tool(name, "x " * 600) for name in names]
    for number in range(runs):
        name = names[number * 7 % 40]
        yield {
            "task_id": number,
            "model": "mine",
            "tools": tools,
            "messages": messages(name, name, name, request=f"Use {name}"),
        }


def test_a_large_catalog_with_no_cache_and_predictable_steps_is_routed(cli):
    verdict = report(cli, predictable(160), "--price", "mine=3/15", "--gate").json["verdict"]
    assert (verdict["decision"], verdict["router"], verdict["actions"][0]["action"]) == ("route", "local", "route")
    assert verdict["actions"][0]["cost_ratio"] < 0.2
    cli("export", "log.jsonl", "--price", "mine=3/15")
    assert f'"policy":"{verdict["policy"]}"' in Path("router.json").read_text()


def test_what_is_missing_is_named(cli):
    assert report(cli, predictable(160)).json["verdict"]["missing"] == ["prices"]
    few = report(cli, predictable(14), "--price", "3/15").json["verdict"]
    assert few["missing"] == ["groups"] and few["more_groups"] >= 8
    bare = report(cli, [run | {"tools": None} for run in predictable(160)], "--price", "3/15").json["verdict"]
    assert (bare["decision"], bare["missing"], bare["router"]) == ("not_enough_data", ["catalog"], None)
    cli("report", "log.jsonl", "--gate", code=4)
    assert "no change that a file can carry out" in cli("export", "log.jsonl", code=1).err


def test_when_even_a_perfect_router_saves_little_two_runs_are_enough(cli):
    runs = [with_usage(usage(100_000), usage(100_000), size=400, task_id=number) for number in range(2)]
    verdict = report(cli, runs).json["verdict"]
    assert verdict["decision"] == "do_not_route" and "perfect" in verdict["reasons"][0]


def test_coverage_just_under_the_minimum_is_seldom_routed():
    assert false_route_rate(true_coverage=0.895, trials=200) <= 0.05
    assert false_route_rate(true_coverage=0.99, trials=20) > 0.8


def test_only_the_tuning_choice_is_not_sensitivity(cli):
    found = cli("report", "--json")
    tested = found.json["verdict"]["tested"]
    chosen = {(row["router"], row["policy"]) for row in found.json["results"] if row.get("sensitivity") is False}
    assert chosen == {(tested["router"], tested["policy"])}


def test_repricing_for_another_model(cli):
    log = write_log("log.jsonl", steps=40)
    sonnet, haiku = (
        cli("report", log, "--json", *more).json["bill"]["total_usd"]
        for more in ([], ["--chat-model", "claude-haiku-4-5"])
    )
    assert sonnet == pytest.approx(3 * haiku)
    assert "No price is known" in cli("report", log, "--chat-model", "unheard-of", code=2).err


def test_unknown_prices_are_never_zero(cli):
    runs = list(conversations(Shape(steps=40, model="unheard-of", cached=True)))
    log = write_runs("log.jsonl", runs)
    for price in ([], ["--price", "unheard-of=1/2"]):  # the log has cached tokens, whose price is still unknown
        assert cli("report", log, "--json", *price).json["bill"]["total_usd"] is None
    assert cli("report", log, "--json", "--price", "unheard-of=1/2/0.1/1.25").json["bill"]["total_usd"] > 0
    for bad in ("m=-1/2", "m=1,5/2", "m=nan", "m="):
        cli("report", log, "--price", bad, code=2)


def test_the_next_command_reads_the_same_data(cli):
    hint = report(cli, predictable(160), "--price", "mine=3/15", "--where", "agent = 'agent'").err.splitlines()[-1]
    assert "from log" in cli(*shlex.split(hint)[2:]).err


def test_the_next_command_keeps_the_router_that_was_tested(cli):
    found = report(cli, predictable(160), "--price", "3/15", "--router", "previous", "--min-coverage", 0.8)
    assert "Wrote previous with" in cli(*shlex.split(found.err.splitlines()[-1])[2:]).err
    again = cli("report", "log.jsonl", "--price", "3/15", "--router", "router.json").err
    assert "Next: jevbench shadow log.jsonl --price 3/15 --router router.json" in again


def test_a_router_must_beat_caching_and_an_allowlist_together(cli):
    idle = [tool(f"idle_{number}", "x " * 600) for number in range(60)]
    runs = [run | {"tools": run["tools"][:6] + idle, "model": "claude-sonnet-4-6"} for run in predictable(160)]
    for number, run in enumerate(runs):
        names = [entry["function"]["name"] for entry in run["tools"][:6]]
        run["messages"] = messages(*names * 2, request=f"Job {number}")
    verdict = report(cli, runs).json["verdict"]
    assert verdict["decision"] == "do_not_route" and verdict["plan"]["actions"][0] == "enable_cache"
    assert {name.startswith("idle") for name in verdict["actions"][1]["tools"]} == {False}


def test_a_catalog_that_lacks_most_called_tools_is_no_catalog(cli):
    catalog = write_json("tools.json", [tool("unrelated"), tool("other")])
    runs = [run | {"tools": None} for run in predictable(160)]
    assert report(cli, runs, "--price", "3/15", "--catalog", catalog).json["verdict"]["missing"] == ["catalog"]


def test_new_steps_that_the_router_fails_stop_a_route(cli):
    old = list(predictable(160))
    formats.write_lines(Path("old.jsonl"), old)
    new = [
        run | {"task_id": 200 + n, "messages": [*run["messages"][:2], *old[n + 1]["messages"][2:4]]}
        for n, run in enumerate(old[:30])
    ]
    options = ["--price", "3/15", "--base", "old.jsonl"]
    verdict = report(cli, old + new, *options).json["verdict"]
    assert verdict["decision"] == "do_not_route" and "on the new steps" in verdict["reasons"][2]
    assert "older logs" in report(cli, new, *options).json["verdict"]["reasons"][0]


@pytest.mark.parametrize(
    ("tools", "turns", "decision", "reason"),
    [
        (None, [None], "not_enough_data", "does not list the tools"),
        ("a", ["a", None], "do_not_route", "two or more tools"),
        ("abc", [None], "not_enough_data", "No step calls a tool"),
    ],
)
def test_logs_with_nothing_to_route(cli, tools, turns, decision, reason):
    offered = tools and [tool(name, "x" * 2000) for name in tools]
    runs = [{"task_id": n, "model": "gpt-4.1", "tools": offered, "messages": messages(*turns)} for n in range(30)]
    verdict = report(cli, runs, "--output", "report.html", "--with-text").json["verdict"]
    assert verdict["decision"] == decision and reason in " ".join(verdict["reasons"])
    for command in (["menu"], ["replay"], ["analise", "--variante", "escopo"]):
        assert cli(*command, "log.jsonl").out


def test_cache_advice_fits_each_model(cli):
    missed = {"prompt_tokens": 9000, "prompt_tokens_details": {"cached_tokens": 0}}
    runs = [with_usage(missed, missed, model=model, task_id=n) for n, model in enumerate(["gpt-4.1", "claude-opus-5"])]
    texts = {action["action"]: action["text"] for action in report(cli, runs).json["verdict"]["actions"]}
    assert texts["fix_cache"].endswith("(gpt-4.1)") and texts["enable_cache"].endswith("(claude-opus-5)")


def test_a_partly_priced_bill_keeps_the_unpriced_tokens_apart(cli):
    runs = [with_usage(usage(1000), usage(1000), model=model, task_id=n) for n, model in enumerate(["gpt-4.1", "x"])]
    bill = report(cli, runs).json["bill"]
    assert (bill["total_usd"], bill["unpriced_tokens"]) == (None, 2000)
    assert bill["lines"]["input"] == {"tokens": 2000, "usd": pytest.approx(0.004)}
    assert "output price" in cli("report", "log.jsonl", "--price", "x=3", code=2).err
