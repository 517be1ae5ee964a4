"""brabo's rules, on events written here."""

import json
from pathlib import Path

import pytest

from benchmarks import formats
from benchmarks.synthetic import Shape, conversations
from jevbench.sources.endings import brabo_ending
from tests.helpers import write_brabo, write_json


def at(second):
    return f"2026-01-01T00:00:{second:09.6f}Z"


def snapshot(agent, rows, *events, **tables):
    listed = [
        {"sessao": "s", "seq": seq, "tipo": kind, "atorTipo": "user" if kind == "chat.message" else "agent"}
        | {"ator": agent, "em": at(second), "projetoId": "p", "payload": payload}
        for seq, (second, kind, payload) in enumerate(events)
    ]
    usage = [{"sessao": "s", "ator": agent, "em": at(second)} for second in rows]
    return write_json("dados.json", {"eventos": listed, "usos": usage} | tables)


def test_step_boundaries_results_and_suspicions(cli):
    path = snapshot(
        "dev-api",
        [1, 2, 3, 3],
        (1, "tool.call", {"tool": "read_file"}),
        (1.5, "tool.call", {"tool": "terminal", "args": {"command": "ls"}}),
        (2, "tool.call", {"tool": "terminal", "args": {"command": "npm test"}}),
        (2, "tool.result", {"tool": "terminal", "resultado": "exit 1"}),
        (2, "tool.result", {"tool": "terminal", "ok": True, "n": 2}),
        (2.5, "tool.call", {"tool": "write_file"}),
        (2.6, "proposed_action.created", {"actionId": "a"}),
        acoes=[{"id": "a", "status": "denied"}],
    )
    steps = cli("steps", path, "--variante", "acoes_completo").lines
    assert [(s["labels"], s["suspicions"]) for s in steps[:2]] == [
        (["terminal"], ["falhou"]),
        (["write_file"], ["sem_resultado"]),
    ]
    state = steps[-1]["state"]
    assert [entry["resultado"] for entry in state["passos_recentes"]] == [
        '{"n":2}',
        "exit 1",
        "recusado pelo usuário: sem motivo informado",
    ]
    assert state["progresso"]["passos_anteriores"] == 2  # the step at the same instant is not earlier
    assert state["progresso"]["comandos_de_terminal"] == {"leitura": 1, "gravacao": 0, "execucao": 1}
    assert state["progresso"]["execucoes_de_teste"] == 1
    assert state["pedido"] == "(mensagem inicial do laço não gravada no event log)"


def test_the_two_closing_lists(cli):
    path = snapshot("anamnese", [1, 2], (1.5, "tool.call", {"tool": "skip_proficiency"}))
    first, second = cli("steps", path, "--variante", "escopo").lines
    assert first["group"] == second["group"] and second["previous_tool"] is None
    assert second["state"]["passos_recentes"] == []
    assert len(cli("steps", path, "--variante", "original").lines[1]["state"]["passos_recentes"]) == 1


def test_kickoffs_and_a_users_own_wording(cli):
    working = {"agentId": "dev-api", "taskId": "t", "taskTitle": "Title"}
    tables = {"tarefas": [{"id": "t", "storyId": "h", "title": "$Task"}], "historias": [{"id": "h", "title": "Story"}]}
    tables["instrucoes"] = [{"projetoId": "p", "ator": "dev-api", "conteudo": "Rules."}]
    path = snapshot("dev-api", [1], (0.5, "dev.working", working), **tables)

    def state(variant, *options):
        return cli("steps", path, "--variante", variant, *options).lines[0]["state"]

    assert state("original")["pedido"] == "Tarefa: Title"
    assert state("original")["contexto"] == "Você é o agente dev-api.\n\nRules."
    assert '"$Task"' in state("kickoff")["pedido"] and "report_done" in state("kickoff")["pedido"]
    Path("mine.toml").write_text('[kickoffs.dev]\ntemplate = "Do $task of $story"', "utf-8-sig")
    assert state("kickoff", "--catalog", "mine.toml")["pedido"] == "Do $Task of Story"


def test_a_base_snapshot_keeps_old_halves_and_sets_new_steps_apart(cli):
    source = write_brabo(steps=200)
    write_json("old.json", formats.brabo(list(conversations(Shape(steps=100)))))
    old = {line["id"]: line["half"] for line in cli("steps", "old.json", *source[1:3], "--json").lines}
    fresh = {line["id"]: line["half"] for line in cli("steps", *source, "--json").lines}
    based = {line["id"]: line["half"] for line in cli("steps", *source, "--dados-base", "old.json", "--json").lines}
    assert any(fresh[name] != half for name, half in old.items())
    assert based == dict.fromkeys(fresh, "novos") | old
    assert cli("menu", *source, "--dados-base", "old.json", "--json").row("restricted", half="novos", policy="P1")["n"]


def test_torn_and_repeated_answer_lines_cost_only_themselves(cli):
    source, path = write_brabo(steps=100), Path("answers/escopo.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    odd = json.loads(lines[1])
    odd["probabilidades"]["note"] = "text"
    content = b"".join([lines[0], json.dumps(odd).encode() + b"\n", *lines[2:-1], lines[0], lines[-1][:40]])
    path.write_bytes(content)
    found = cli("analise", *source, "--relatorio", "--json")
    statuses = [(row["status"], row["value"]) for row in found.rows("requests", variant="escopo")]
    assert sum(n for status, n in statuses if status == "ok") == len(lines) - 1 and ("unasked", 1) in statuses
    assert f"escopo.jsonl:{len(lines) + 1}" in " ".join(found.json["snapshot"]["notes"])
    assert path.read_bytes() == content


def test_when_every_answer_failed_no_conclusion_is_drawn(cli):
    source, path = write_brabo(steps=200), Path("answers/escopo.jsonl")
    formats.write_lines(
        path, [{"id": json.loads(line)["id"], "status": "timeout"} for line in path.read_text().splitlines()]
    )
    found = cli("menu", *source, "--json")
    row = found.row("coverage", half="validacao", policy="P3", rule="strict")
    assert (row["value"], row["conclusive"]) == (1, False) and not found.rows("reaches_minimum")
    assert "no conclusion is drawn" in cli("menu", *source).out
    verdict = cli("report", *source, "--router", "jev", "--variante", "escopo", "--price", "3/15", "--json").json[
        "verdict"
    ]
    assert (verdict["decision"], verdict["missing"]) == ("not_enough_data", ["answers", "groups"])
    assert [each["action"] for each in verdict["waiting"]] == ["drop_server", "allowlist"]  # they lack the groups


def test_the_best_variant_is_picked_on_tuning_alone(cli):
    source, runs = write_brabo(steps=300), list(conversations(Shape(steps=300)))
    halves = {line["id"]: line["half"] for line in cli("steps", *source, "--json").lines}
    good, bad = (list(formats.simulated_answers(runs, "x", accuracy)) for accuracy in (1, 0.2))
    for variant, shines_on in (("texto", "tuning"), ("escopo", "validacao")):
        lines = [best if halves[best["id"]] == shines_on else worst for best, worst in zip(good, bad, strict=True)]
        formats.write_lines(Path(f"answers/{variant}.jsonl"), lines)
    assert cli("analise", *source, "--relatorio", "--json").json["best_variant"] == "texto"


@pytest.mark.parametrize(
    ("status", "reason", "ending"),
    [
        ("closed", "killed by heartbeat_timeout", "timeout"),
        ("closed_abnormally", "node_shutdown, KILL", "node_shutdown"),
        ("closed", ":Killed", "kill"),
        ("closed_abnormally", "normal", "unknown"),
        ("closed_abnormally", None, "unknown"),
        ("closed_abnormally", "badarg", "crash"),
        ("closed", "badarg", "normal"),
    ],
)
def test_endings(status, reason, ending):
    assert brabo_ending(status, reason) == ending
