"""Against a private PostgreSQL server on loopback."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.helpers import REFERENCE, needs_reference
from tests.test_reference import VARIANTS, assert_states, assert_steps

INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
PASSWORD = "p@ss/w0rd-of-the-test"
pytestmark = pytest.mark.skipif(not INITDB or not shutil.which("psql"), reason="Debian's postgresql is not installed")

SCHEMA = """
CREATE TABLE projects (id text, slug text);
CREATE TABLE sessions (id text, project_id text, status text, termination_reason text);
CREATE TABLE session_events (
    id text, session_id text, seq int, type text, actor_kind text, actor_id text, payload jsonb,
    created_at timestamptz);
CREATE TABLE token_usage (session_id text, actor_kind text, actor_id text, model_name text, input_tokens int,
    output_tokens int, cost_micros bigint, created_at timestamptz);
CREATE TABLE agent_instructions (project_id text, agent text, content text);
CREATE TABLE stories (id text, title text, description text, rf jsonb, rnf jsonb, dod jsonb);
CREATE TABLE tasks (id text, story_id text, title text, description text);
CREATE TABLE module_maps (project_id text, modules jsonb, version int);
CREATE TABLE proposed_actions (id text, action_type text, status text, execution_result jsonb, rejection_reason text);
INSERT INTO projects VALUES ('p', 'it''s; DROP'), ('q', 'other');
INSERT INTO sessions VALUES ('plain', 'p', 'closed_abnormally', 'killed'), ('routed', 'q', 'closed', NULL);
INSERT INTO token_usage VALUES
    ('plain', 'agent', 'po', 'claude-haiku-4.5', 1000, 10, 1050, '2026-01-01 00:00:01-03'),
    ('routed', 'agent', 'po', 'typesafe/jev-1.13', 900, 0, 40, '2026-01-02 00:00:01+00'),
    ('routed', 'agent', 'po', 'claude-haiku-4.5', 500, 10, 550, '2026-01-02 00:00:02+00');
INSERT INTO session_events VALUES
    ('e1', 'plain', 1, 'tool.call', 'agent', 'po', '{"tool": "create_epic", "args": "é\\n"}', '2026-01-01 00:00:02-03'),
    ('e2', 'routed', 1, 'tool_router.decided', 'system', 'engine', '{}', '2026-01-02 00:00:01+00'),
    ('e3', 'routed', 2, 'tool.call', 'agent', 'po', '{"tool": "create_task"}', '2026-01-02 00:00:03+00');
"""


@pytest.fixture(scope="module")
def port():
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        free = probe.getsockname()[1]
        probe.close()
        Path(folder, "password").write_text(PASSWORD)
        owner = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
        if owner:
            for path in (folder, f"{folder}/password"):
                shutil.chown(path, **owner)

        def run(program, *arguments):
            command = [INITDB.with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **owner)

        run("initdb", "-U", "brabo", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-p {free} -h 127.0.0.1 -k '' -F -c timezone=Asia/Tokyo", "start")
        try:
            psql(free, "postgres", "CREATE DATABASE brabo; CREATE DATABASE reference;")
            psql(free, "brabo", SCHEMA)
            yield free
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def psql(port, database, script):
    command = ["psql", "-Xq", "-h127.0.0.1", f"-p{port}", "-Ubrabo", "-vON_ERROR_STOP=1", database]
    subprocess.run(command, input=script.encode(), env=os.environ | {"PGPASSWORD": PASSWORD}, check=True)


def url(port, database="brabo", password="p%40ss%2Fw0rd-of-the-test"):
    return f"postgresql://brabo:{password}@127.0.0.1:{port}/{database}"


def stand_in(monkeypatch, name, body):
    path = Path("bin", name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\necho "$@" >> {path}.arguments\nenv >> {path}.environment\n{body}\n')
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}:{os.environ['PATH']}")


def test_tokens_endings_router_rows_and_narrowed_sessions(cli, port):
    cli("import", "--database-url", url(port))
    rows = cli("sql", "SELECT session, input_tokens, narrowed, ending, time FROM steps ORDER BY 1", "--json").json
    assert [list(row.values()) for row in rows] == [
        ["plain", 1000, False, "kill", "2026-01-01T03:00:01"],
        ["routed", 500, True, "normal", "2026-01-02T00:00:02"],
    ]
    assert cli("report", "--json").json["bill"]["router_fees_usd"] == pytest.approx(0.00004)
    assert cli("replay", "--json").row("top1")["n"] == 1
    assert cli("replay", "--json", "--include-narrowed").row("top1")["n"] == 2


def test_the_slug_is_a_parameter_and_no_secret_is_on_a_command_line(cli, port, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-not-for-children")
    stand_in(monkeypatch, "psql", f'exec {shutil.which("psql")} "$@"')
    assert len(cli("steps", "--database-url", url(port), "--projeto", "it's; DROP", "--json").lines) == 1
    assert "No project" in cli("steps", "--database-url", url(port), "--projeto", "x' OR ''='", code=1).err
    failed = cli("steps", "--database-url", url(port, password="wrong-secret"), code=1).err
    assert "authentication failed" in failed and "wrong-secret" not in failed
    assert "w0rd" not in Path("bin/psql.arguments").read_text()
    assert "sk-not-for-children" not in Path("bin/psql.environment").read_text()


def test_container_and_the_saved_snapshot(cli, port, monkeypatch):
    login = f"PGPASSWORD='{PASSWORD}' PGHOST=127.0.0.1 PGPORT={port}"
    stand_in(monkeypatch, "docker", f'[ "$1 $2 $3 $4" = "exec -i -- db" ] || exit 9\nshift 4\n{login} exec "$@"')
    source = ["steps", "--container", "db", "--usuario", "brabo", "--banco", "brabo", "--dados-cache", "saved.json"]
    first = cli(*source).out
    assert cli(*source).out == first == cli(*source, "--refazer-dados").out
    assert len(Path("bin/docker.arguments").read_text().splitlines()) == 2
    saved = Path("saved.json").read_text()
    assert [event["id"] for event in json.loads(saved)["eventos"]] == ["e1", "e2", "e3"]
    cli(*source, "--refazer-dados", "--banco", "missing", code=1)
    assert Path("saved.json").read_text() == saved
    cli(*source, "--refazer-dados", "--database-url", url(port), code=2)


@needs_reference
def test_the_reference_gives_the_same_steps_and_states_from_the_database(cli, port):
    with gzip.open(REFERENCE / "dados.json.gz") as file:
        data = json.load(file)
    sessions = {event["sessao"]: event["projetoId"] for event in data["eventos"]}
    tables = {
        "projects (id, slug)": [(project, project) for project in set(sessions.values())],
        "sessions (id, project_id)": list(sessions.items()),
        "session_events (session_id, seq, type, actor_kind, actor_id, created_at, payload)": [
            [event[key] for key in ("sessao", "seq", "tipo", "atorTipo", "ator", "em", "payload")]
            for event in data["eventos"]
        ],
        "token_usage (session_id, actor_id, created_at, actor_kind)": [
            (*row.values(), "agent") for row in data["usos"]
        ],
        "agent_instructions": [row.values() for row in data["instrucoes"]],
        "stories": [row.values() for row in data["historias"]],
        "tasks": [row.values() for row in data["tarefas"]],
        "module_maps": [row.values() for row in data["modulos"]],
        "proposed_actions (id, status, execution_result, rejection_reason, action_type)": [
            (*row.values(), "terminal") for row in data["acoes"]
        ],
    }

    def literal(value):
        return "NULL" if value is None else f"$q${value if isinstance(value, str) else json.dumps(value)}$q$"

    inserts = [
        f"INSERT INTO {name} VALUES ({', '.join(map(literal, row))});" for name, rows in tables.items() for row in rows
    ]
    psql(port, "reference", (REFERENCE / "schema.sql").read_text() + "\n".join(inserts))
    cli("import", "--database-url", url(port, "reference"), "--catalog", REFERENCE / "catalogo.json")
    assert_steps(cli("steps", "--json").lines)
    for variant in VARIANTS:
        assert_states(cli("steps", "--variante", variant).lines, variant)
