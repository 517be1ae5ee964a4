"""Paid requests against a loopback server that keeps its own bill."""

import json
import resource
import signal
import time
from pathlib import Path

import pytest

from benchmarks.server import Scripted, Server, error
from jevbench.errors import JevbenchError
from jevbench.model import NO_TOOL
from jevbench.providers.endpoint import chat_endpoint, decisions_endpoint
from jevbench.providers.ledger import Ledger
from tests.helpers import messages, spawn, tool, wait_until, write_brabo, write_json, write_log

KEY = "sk-or-v1-0123456789abcdef0123"
FIREWALL = "<!DOCTYPE html><html>Blocked: curl credits</html>"


@pytest.fixture
def ask(cli, server, log):
    def run(*options, source=log, variant="escopo", code=0):
        arguments = ["--variante", variant, "--metade", "ambas", "--endpoint", server.decisions_url, "--json"]
        return cli("analise", source, *arguments, *options, code=code)

    return run


def spent(home):
    with Ledger(home) as ledger:
        return ledger.spent("analise")


def statuses(cli, log):
    return {
        row["status"]: row["n"]
        for row in cli("sql", "SELECT status, count(*) AS n FROM answers GROUP BY 1", log, "--json").json
    }


def answer(change):
    return Scripted(edit=lambda reply: change(next(iter(reply["answers"].values()))))


def test_the_request_has_the_documented_shape(ask, cli, server, log):
    ask("--limite", 1)
    (request,), (step,) = server.requests, cli("steps", log, "--variante", "escopo", "--limite", 1).lines
    assert (request["model"], request["state"]) == ("typesafe/jev-1.13", step["state"])
    tools = [entry["function"]["name"] for entry in json.loads(log.read_text().splitlines()[0])["tools"]]
    assert list(request["questions"]["ferramenta_do_passo"]["criteria"]) == [*tools, NO_TOOL]


def test_nothing_is_sent_unless_asked(cli, log, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    assert "free router local" in cli("replay", log).err
    monkeypatch.setenv("OPENROUTER_TEST_KEY", KEY)
    for command in (
        ["menu"],
        ["report"],
        ["analise", "--relatorio"],
        ["replay", "--estimar"],
        ["replay", "--router", "markov"],
    ):
        assert cli(*command, log).out


def test_nothing_is_paid_twice_across_runs_variants_and_snapshots(ask, cli, server, log, home):
    estimate = ask("--estimar", variant="todas").json["estimate"]
    assert server.requests == [] and estimate["duplicates"] > 0
    first = ask(variant="todas")
    assert len(server.requests) == len({json.dumps(body) for body in server.requests}) == estimate["to_send"]
    assert spent(home) == pytest.approx(server.bill)
    assert ask(variant="todas").json["results"] == first.json["results"]
    cli("replay", log, "--endpoint", server.decisions_url)
    assert len(server.requests) == estimate["to_send"]
    assert ask("--estimar", variant="todas").json["estimate"]["already_answered"] == estimate["requests"]

    runs = [json.loads(line) for line in log.read_text().splitlines()]
    runs[0]["messages"][1]["content"] = "A changed request."
    changed, steps = write_json("changed.json", runs), sum(m["role"] == "assistant" for m in runs[0]["messages"])
    assert cli("menu", changed, "--json").row("restricted", half="ambas", policy="P1")["unasked"] == steps
    ask(source=changed)
    assert len(server.requests) == estimate["to_send"] + steps
    assert cli("menu", log, "--json").row("restricted", half="ambas", policy="P1")["unasked"] == 0


def test_the_ceiling_holds_across_runs_and_the_resumed_report_is_the_same(ask, server, home):
    server.latency = 0.01
    for _ in range(2):
        stopped = ask("--teto-usd", 0.0006, code=3)
        assert 0.0004 < server.bill <= 0.0006
    assert "higher --max-usd" in stopped.err and not stopped.row("top1", half="validacao", rule="strict")["conclusive"]
    assert server.in_flight[:2] == [1, 1] and max(server.in_flight) > 1
    assert figures(ask()) == figures(ask("--saida-dir", "clean"))


def figures(found):
    return [row for row in found.json["results"] if not row["metric"].startswith(("latency", "slow"))]


def test_a_model_with_no_price_is_refused_and_a_higher_price_is_learned(ask, server):
    assert "--price acme/new=" in ask("--model", "acme/new", code=2).err
    assert server.requests == []
    server.decision_price = 2.0
    for _ in range(2):
        stopped = ask("--model", "acme/new", "--price", "acme/new=0.1", "--teto-usd", 0.02, code=3)
    assert 0.01 < server.bill <= 0.02 and "×20.00 its known price" in stopped.err
    assert "priced as free" in ask("--model", "acme/free", "--price", "0", code=1).err


@pytest.mark.parametrize(
    "reply",
    [
        Scripted(edit=lambda reply: reply["usage"].pop("cost")),
        Scripted(edit=lambda reply: reply.pop("usage")),
        Scripted(edit=lambda reply: reply["usage"].update(cost=-1)),
        Scripted(edit=lambda reply: reply["usage"].update(cost=0, is_byok=True)),
        Scripted(drop=True),
        Scripted(delay=0.6),
    ],
    ids=["no cost", "no usage", "negative cost", "own key", "dropped", "timed out"],
)
def test_an_unknown_cost_is_never_zero(ask, server, home, reply):
    server.script(reply)
    ask("--limite", 1, "--timeout-ms", 400)
    assert server.bill - 1e-12 <= spent(home) <= 5 * server.bill


@pytest.mark.parametrize(
    "fault",
    [
        *(error(code) for code in (408, 429, 500, 502, 503, 524, 529)),
        Scripted(502, "<html>Bad gateway</html>"),
        Scripted(200, "not json"),
        pytest.param(error(402, limit_source="openrouter_in_flight_budget"), id="bug 5: a passing 402"),
        pytest.param(error(503, status=200), id="bug 6: an error inside a 200"),
        pytest.param(error(429, headers={"Retry-After": ""}), id="bug 12: a blank delay"),
    ],
)
def test_passing_faults_are_retried(ask, cli, server, log, fault):
    server.script(fault, fault)
    ask("--limite", 1)
    assert len(server.requests) == 3 and statuses(cli, log) == {"ok": 1}


def test_retry_after_is_honoured_and_lowers_the_concurrency(ask, server):
    times, server.latency = [], 0.02
    server.hook = lambda _: (
        times.append(time.monotonic()) or (error(429, headers={"Retry-After": "0.3"}) if len(times) == 2 else None)
    )
    ask("--concurrency", 16)
    resumed = next(position for position, at in enumerate(times) if at > times[1] + 0.3)
    assert times[resumed] - times[resumed - 1] > 0.1 and max(server.in_flight[resumed:]) <= 14


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        pytest.param(Scripted(403, FIREWALL), "blocked", id="bug 3: the firewall"),
        pytest.param(error(403, f"HTTP 403: {FIREWALL}"), "blocked", id="bug 3: wrapped"),
        pytest.param(error(400, 'HTTP 400: {"detail":{"error_type":"max_tokens_exceeded"}}'), "too_large", id="bug 4"),
        (error(413), "too_large"),
        (error(502, 'OpenAI refused to answer question "q"'), "refused"),
        (answer(lambda found: found.update(type="refusal")), "refused"),
        (answer(lambda found: found.update(choice="invented")), "escolha_fora_das_opcoes"),
        (answer(lambda found: found.pop("choice")), "resposta_invalida"),
        (answer(lambda found: found.update(probabilities={NO_TOOL: 0})), "resposta_invalida"),
        (answer(lambda found: found["probabilities"].update({NO_TOOL: float("nan")})), "resposta_invalida"),
    ],
)
def test_an_item_fails_alone_and_is_asked_again_next_time(ask, cli, server, log, reply, status):
    server.script(reply)
    ask("--limite", 3)
    assert len(server.requests) == 3 and statuses(cli, log) == {status: 1, "ok": 2}
    ask("--limite", 3)
    assert len(server.requests) == 4 and statuses(cli, log) == {"ok": 3}


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda found: found.update(probabilities={found["choice"]: 0.99}), id="bug 1: a sum of 0.99"),
        pytest.param(
            lambda found: found.update(probabilities={found["choice"]: 0.49, NO_TOOL: 0.5}), id="bug 2: not the top"
        ),
        pytest.param(lambda found: (found.pop("probabilities"), found.pop("confidence")), id="only a choice"),
    ],
)
def test_imperfect_answers_are_accepted(ask, cli, server, log, change):
    server.choose, server.hook = (lambda _, options: options[0]), (lambda _: answer(change))
    ask("--limite", 2)
    assert statuses(cli, log) == {"ok": 2} and cli("report", log, "--full").out


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (error(401, "Missing Authentication header"), 1),
        (error(400, "Model typesafe/jev-latest does not exist"), 1),
        (error(400, json.dumps([{"code": "invalid_type", "path": ["questions"], "message": "x"}])), 1),
        (error(404), 1),
        (error(501), 1),
        (error(402, limit_source="openrouter_credits"), 3),
        (error(403, limit_source="openrouter_key_limit"), 3),
        (error(429, headers={"Retry-After": "9999"}), 3),
    ],
)
def test_account_faults_stop_the_run_and_record_nothing(ask, cli, server, log, home, fault, code):
    server.hook = lambda _: fault
    assert "user_2" not in ask(code=code).err
    assert (len(server.requests), statuses(cli, log), spent(home)) == (1, {}, pytest.approx(0))


def test_an_outage_exits_3_and_records_nothing(ask, cli, server, log):
    server.hook = lambda _: error(503)
    assert "not answering" in ask(code=3).err
    assert len(server.requests) < 150 and statuses(cli, log) == {}
    with Server() as gone:
        url = gone.decisions_url
    assert "not answering" in cli("replay", log, "--endpoint", url, code=3).err


def test_a_step_that_keeps_timing_out_is_a_failure_only_while_others_answer(ask, cli, server, log):
    server.hook = lambda _: Scripted(trickle=True)
    ask("--limite", 1, "--timeout-ms", 150, code=3)
    assert statuses(cli, log) == {}
    server.hook = lambda body: None if body["state"]["passos_recentes"] else Scripted(trickle=True)
    ask("--limite", 2, "--timeout-ms", 500)
    assert statuses(cli, log) == {"timeout": 1, "ok": 1}


def test_too_large_a_state_and_a_reserved_name_are_caught_before_sending(ask, server):
    assert "--max-state-bytes" in ask("--max-state-bytes", 10, code=1).err
    reserved = write_json("reserved.json", {"tools": [tool("a"), tool(NO_TOOL)], "messages": messages("a")})
    assert "reserved option" in ask(source=reserved, code=1).err
    assert server.requests == []


def test_credentials_and_the_key_stay_on_the_machine(ask, server, home, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    history = messages(
        ("a", {"command": "export DB_PASSWORD=hunter2"}, "own-key-12345 \ud83d"), "b", request=f"Use {KEY}"
    )
    source = write_json("secrets.json", {"messages": history})
    assert "3 credentials masked" in ask(source=source).err
    assert not any("Authorization" in headers for headers in server.headers_seen)

    Path("keys.env").write_text('export JEVBENCH_API_KEY="own-key-12345"\r\n', "utf-8-sig")
    server.requests.clear()
    server.hook = lambda _: error(400, "Bad header: Bearer own-key-12345 and own-key-12345")
    echoed = ask("--arquivo-de-chave", "keys.env", "--saida-dir", "second", source=source)
    assert server.headers_seen[-1]["Authorization"] == "Bearer own-key-12345"
    stored = b"".join(path.read_bytes() for path in Path("second").glob("ledger*")).decode("latin-1")
    for secret in (KEY, "hunter2", "own-key-12345"):
        assert secret not in json.dumps(server.requests) + echoed.out + echoed.err + stored


def test_bug_11_a_malformed_key_is_refused_without_being_echoed(monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", f" {KEY}\n")
    assert decisions_endpoint(None).with_key().key == KEY
    assert decisions_endpoint("https://openrouter.ai.example/x").with_key().key is None
    monkeypatch.setenv("OPENROUTER_API_KEY", "two\nlines")
    with pytest.raises(JevbenchError, match="line break") as raised:
        chat_endpoint(None).with_key()
    assert "lines" not in str(raised.value)


def test_proxy_variables_work(cli, server, log, monkeypatch):
    with Server() as target:
        monkeypatch.setenv("HTTP_PROXY", server.url)
        cli("replay", log, "--endpoint", target.decisions_url, "--limite", 1)
    assert server.headers_seen[0]["path"] == target.decisions_url and target.requests == []


def test_several_models_stand_side_by_side_and_a_mix_is_flagged(ask, cli, server, log):
    server.script(Scripted(edit=lambda reply: reply.update(model="typesafe/jev-1.14-20261014")))
    assert "mix several models" in " ".join(ask().json["warnings"])
    ask("--model", "liquid/d1")
    found = cli("report", log, "--json").rows("top1", router="jev", half="validacao", rule="strict")
    assert {row["model"] for row in found} == {"typesafe/jev-1.13", "liquid/d1"}


def test_repeats_measure_changed_answers(ask, server):
    server.choose = lambda _, options: options[len(server.requests) > 10]
    for _ in range(2):
        found = ask("--limite", 5, "--repeat", 3, "--concurrency", 1).json["repeat"]
    assert (found["changed"], found["n"], len(server.requests)) == (5, 10, 15)


def test_the_audit_tolerates_lag_and_finds_a_difference(ask, server):
    ask("--limite", 4)
    server.unlisted.add("gen-0")
    server.charges["gen-1"] *= 2
    found = ask("--conferir-custo").json["audit"]
    assert (found["compared"], found["not_yet_listed"], found["differing"]) == (3, 1, 1)


def test_brabos_answers_count_for_their_own_variant_and_towards_the_ceiling(cli, server):
    source = write_brabo(steps=40)
    path = Path("answers/escopo.jsonl")
    lines = path.read_text().splitlines()
    path.write_text("\n".join([lines[0].replace('"ok"', '"timeout"'), *lines[1:]]))
    run = ["analise", *source, "--metade", "ambas", "--endpoint", server.decisions_url, "--variante"]
    cli(*run, "escopo", "--teto-usd", 3 * len(lines) * 0.00005, code=3)
    assert server.requests == []
    assert cli(*run, "escopo", "--json").row("top1", half="validacao", rule="strict")["failed"] == 0
    assert len(server.requests) == 1
    cli(*run, "kickoff")
    assert len(server.requests) == len(lines)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, "full disk"])
def test_after_a_crash_only_requests_in_flight_are_paid_again(ask, cli, server, home, how):
    log = write_log("long.jsonl", steps=200, schema_fields=0, result_words=3)
    steps, server.latency = len(cli("steps", log, "--json").lines), 0.01

    def prepare():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if how == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    arguments = ["analise", log, "--variante", "escopo", "--metade", "ambas", "--endpoint", server.decisions_url]
    process = spawn(*arguments, "--concurrency", 4, preexec_fn=prepare)
    if how != "full disk":
        wait_until(lambda: len(server.requests) > 30)
        process.send_signal(how)
    _, complaint = process.communicate()
    assert process.returncode == (-9 if how == signal.SIGKILL else 3) and "Traceback" not in complaint
    assert 0 < len(server.requests) < steps
    server.latency = 0
    resumed = ask(source=log)
    assert len(server.requests) <= steps + 4 and spent(home) >= server.bill - 1e-12
    assert figures(resumed) == figures(ask("--saida-dir", "clean", source=log))


def test_when_every_request_fails_the_cause_is_shown_and_it_is_an_error(cli, server, log):
    server.hook = lambda _: error(400, "Unsupported parameter foo")
    found = cli("replay", log, "--endpoint", server.decisions_url, "--json", code=1)
    assert "Unsupported parameter foo" in found.err and found.json["stopped"].startswith("All ")


def test_a_run_that_stops_before_its_first_answer_still_prints_json(cli, server, log):
    for command in (["replay"], ["analise", "--variante", "escopo"]):
        found = cli(*command, log, "--endpoint", server.decisions_url, "--teto-usd", 1e-9, "--json", code=3).json
        assert "ceiling" in found["stopped"] and found["results"] == [] and server.requests == []


def test_a_model_wrongly_priced_as_free_is_paid_only_once(cli, server, log):
    for _ in range(2):
        assert "priced as free" in cli("replay", log, "--endpoint", server.decisions_url, "--price", "0", code=1).err
    assert len(server.requests) == 1


def test_the_audit_keeps_a_gateways_prefix():
    assert decisions_endpoint("https://host/or/api/alpha/decisions").api("key") == "https://host/or/api/v1/key"
