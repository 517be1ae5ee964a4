"""The commands as a user types them, and the shape of what they print."""

import csv
import io
import json
import os
import pty
import re
import string
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from jevbench import __version__
from jevbench.report import render
from jevbench.report.document import Document, Grid, Items, Text
from tests.helpers import messages, tool, write_json, write_log

HOSTILE = "=cmd|<img src=x onerror=alert(1)> [a](http://x) **b** \x1b[31m [red]$x$"


@pytest.mark.parametrize(
    "command", ["replay --estimar", "analise --variante escopo --metade validacao", "menu --sensibilidade", "report"]
)
def test_the_demo_runs_as_typed_and_says_that_it_is_synthetic(cli, command):
    found = cli(*command.split())
    assert "demo (synthetic data)" in found.out and "Next: " in found.err


def test_the_json_contract(cli, log):
    found = cli("report", log, "--json")
    assert found.json["format"] == 1 and found.json["snapshot"].keys() >= {"name", "steps", "groups"}
    assert found.json["verdict"].keys() >= {"decision", "router", "policy", "reasons"}
    assert all(
        row.keys() >= {"router", "variant", "half", "metric", "rule", "policy", "value"}
        for row in found.json["results"]
    )
    wanted = "top1 top2 top3 previous_tool union coverage full_coverage restricted menu_size cost_ratio"
    assert all(found.rows(metric, router="local", half="validacao") for metric in wanted.split())
    assert found.row("top1", router="local", half="validacao", rule="strict").keys() >= {
        "hits",
        "n",
        "wilson",
        "clustered",
    }


def test_english_aliases_and_a_bare_double_dash(cli, log):
    english = cli("analyze", "--", log, "--variant", "scope", "--half", "validation", "--max-usd", 1, "--json")
    assert english.out == cli("analise", log, "--variante", "escopo", "--metade", "validacao", "--json").out


def test_a_run_on_tuning_shows_nothing_of_validation(cli, log):
    assert {row["half"] for row in cli("analise", log, "--variante", "escopo", "--json").json["results"]} == {"tuning"}


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("analise --variante escpo", "Did you mean escopo?"),
        ("analise", "Give --variant,"),
        ("analise --variante escopo --metade half", "tuning"),
        ("report --router locl", "Did you mean local?"),
        ("report --group-by x", "task, execution, folder"),
        ("report --output report.pdf", ".md, .html, .json"),
        ("report --where nothing=1", "docs/sql.md"),
        ("report --where false", "No step matches"),
        ("report --by agnet", "Did you mean agent?"),
        ("replay --endpoint ftp://x", "http://"),
        ("export --policy P9", "P0"),
        ("export --router previous --policy P5", "needs probabilities"),
        ("report --coverage 95", "such as 0.95"),
        ("import", "Give the logs"),
        ("vivo --tarefas T9", "T1-media"),
    ],
)
def test_a_slip_gets_one_line_with_the_remedy(cli, arguments, remedy):
    found = cli(*arguments.split(), code=2)
    assert remedy in found.err and len(found.err.splitlines()) == 1


@pytest.mark.parametrize(
    "arguments", ["--teto-usd nan", "--teto-usd 0", "--limite 0", "--timeout-ms -1", "--no-such-flag"]
)
def test_bad_numbers_are_bad_usage(cli, arguments):
    assert arguments.split()[0] in cli("replay", *arguments.split(), code=2).err


def test_where_and_by(cli):
    log = write_log("log.jsonl", steps=300, schema_fields=0)
    shop = cli("sql", "SELECT count(*) AS n FROM steps WHERE project = 'shop'", log, "--json").json[0]["n"]
    assert cli("report", log, "--where", "project = 'shop'", "--json").json["snapshot"]["steps"] == shop
    for column in ("agent", "project", "model", "day"):
        found = cli("report", log, "--by", column, "--json")
        at = {"router": "markov", "half": "validacao", "rule": "strict"}
        parts = [
            row
            for row in found.json["results"]
            if row.get("by") and row["metric"] == "top1" and at.items() <= row.items()
        ]
        assert sum(row["hits"] for row in parts) == found.row("top1", **at)["hits"]
        assert sum(part["bill"]["total_usd"] for part in found.json["by"]) == pytest.approx(
            found.json["bill"]["total_usd"]
        )
    for command in (["replay"], ["analise", "--relatorio"], ["menu"]):
        assert "Where project is shop" in cli(*command, log, "--by", "project").out


def test_dumped_errors_are_the_misses(cli, log):
    found = cli("analise", log, "--variante", "escopo", "--router", "markov", "--dump-erros", "misses.jsonl", "--json")
    lines = [json.loads(line) for line in Path("misses.jsonl").read_text().splitlines()]
    assert len(lines) == sum(row["value"] for row in found.rows("error_pair")) > 0
    assert list(lines[0]) == ["id", "ator", "rotulos", "comandos", "escolha", "confianca", "texto", "estado"]


def test_reports_hold_no_log_text(cli):
    runs = [{"messages": messages(("a", {"x": "PRIVATE"}, "PRIVATE"), "b", request=f"PRIVATE {n}")} for n in range(6)]
    log = write_json("log.json", runs)
    cli("report", log, "--output", "report.html")
    assert (
        "PRIVATE"
        not in cli("report", log, "--full").out + cli("report", log, "--json").out + Path("report.html").read_text()
    )


def test_csv_cells_stay_text(cli):
    log = write_json("log.json", {"messages": messages(("a", {}, HOSTILE), "b")})
    rows = list(
        csv.reader(io.StringIO(cli("sql", 'SELECT result AS "@r", -1 AS n FROM calls LIMIT 1', log, "--csv").out))
    )
    assert rows == [["'@r", "n"], [f"'{HOSTILE}", "-1"]]


@given(st.text("ab1 _*`[]()<>&;#|\\~!:/-+=.", min_size=1).map(lambda text: " ".join(text.split())).filter(bool))
@example("<1@a.bb> <1%@a.bb> ~/a~ ~~/a~~")
def test_any_name_stays_text_in_markdown(name):
    document = Document("", [Text(f"x {name}"), Items([f"x {name}"]), Grid("", ["h"], [[name]])])
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render.as_markdown(document))
    inline = [[(child.type, child.content) for child in token.children] for token in tokens if token.type == "inline"]
    assert inline == [[("text", text)] for text in (f"x {name}", f"x {name}", "h", name)]


def test_a_path_and_a_small_amount_can_be_read_in_markdown_as_it_is():
    text = "See ~/.claude and ~/.codex: US$ <0.01, or <1%"
    assert render.as_markdown(Document("", [Text(text)])) == f"{text}\n"


def on_a_terminal(*arguments):
    reader, writer = pty.openpty()
    environment = os.environ | {"COLUMNS": "80", "TERM": "xterm"}
    process = subprocess.Popen(
        [sys.executable, "-m", "jevbench", *arguments], stdout=writer, stderr=writer, env=environment
    )
    os.close(writer)
    output = b""
    with os.fdopen(reader, "rb", 0) as terminal, pytest.raises(OSError):  # how a closed terminal ends
        while True:
            output += terminal.read(2**16)
    assert process.wait() == 0
    return output.decode()


def test_names_cannot_style_a_terminal():
    write_json("log.json", {"tools": [tool("a"), tool("b")], "messages": messages("\x1b[5m[blink]x", "a")})
    output = on_a_terminal("report", "log.json")
    assert "\\x1b[5m[blink]x" in output and "\x1b[5m" not in output


CONTROLS = "\x1b]0;title\x07\x08\x7f\x9b31m\x90\u202e\u2067\u200f\u061c"


@pytest.fixture
def controlling_log():
    """Control characters in every name and text."""
    turns = [(f"tool{CONTROLS}", {"x": CONTROLS}, f"result\r\n{CONTROLS}"), "b"]
    run = {"id": CONTROLS, "agent": CONTROLS, "model": CONTROLS, "tools": [tool(f"tool{CONTROLS}"), tool("b")]}
    return str(write_json("log.json", run | {"messages": messages(*turns, request=CONTROLS)}))


SELECT_TEXT = "SELECT tool, result, [tool] AS list, {'key': tool} AS struct FROM calls LIMIT 1"


@pytest.mark.parametrize(
    "arguments",
    [
        ["sql", SELECT_TEXT],
        ["sql", SELECT_TEXT, "--csv"],
        ["sql", SELECT_TEXT, "--json"],
        ["steps", "--policy", "P0"],
        ["steps", "--variante", "texto"],
        ["report", "--json"],
        ["bill", "--by", "tool"],
        ["bill", "--by", "tool", "--csv"],
        ["report", "--full", "--by", "agent"],
        ["psicologo", "--relatorio", "--json"],
        ["export", "--plain", "--output", "/dev/stdout"],
        ["analise", "--variante", "texto", "--metade", "ambas", "--router", "previous", "--dump-erros", "/dev/stdout"],
    ],
    ids=lambda arguments: " ".join(arguments).replace(SELECT_TEXT, "QUERY"),
)
def test_no_control_character_of_a_log_reaches_a_terminal(controlling_log, arguments):
    output = re.sub(r"\x1b\[[\d;?]*\w", "", on_a_terminal(*arguments, controlling_log))  # less our own styles
    assert "202e" in output.replace("\r\n", "")
    assert {letter for letter in output if unicodedata.category(letter) in ("Cc", "Cf")} <= set("\t\r\n")


def test_piped_json_and_csv_keep_control_characters_recoverable(cli, controlling_log):
    wanted = [f"tool{CONTROLS}", f"result\r\n{CONTROLS}"]
    as_json, steps = cli("sql", SELECT_TEXT, controlling_log, "--json"), cli("steps", controlling_log, "--json")
    assert as_json.out.isascii() and list(as_json.json[0].values())[:2] == wanted
    assert steps.out.isascii() and steps.lines[0]["labels"] == wanted[:1]
    rows = list(csv.reader(io.StringIO(cli("sql", SELECT_TEXT, controlling_log, "--csv").out, newline="")))
    assert rows[1][:2] == wanted


@given(st.text(st.characters(codec="utf-8") | st.sampled_from(CONTROLS + '\\"')))
def test_escaping_keeps_any_json_value(text):
    line = render.as_json_line({text: text}).decode()
    assert json.loads(line) == {text: text} and not set(line) & set(CONTROLS).difference(string.printable)


def test_paying_shows_progress(server, log):
    server.latency = 0.03
    output = on_a_terminal("replay", str(log), "--endpoint", server.decisions_url, "--concurrency", "1")
    assert re.search(r"Asking.*US\$ <?[\d.]+ of 2 [\d.]+/s.*\d:\d\d:\d\d", output)


def test_version_and_completion(cli, monkeypatch):
    assert cli("--version").out == f"jevbench {__version__}\n"
    for name, value in {
        "_JEVBENCH_COMPLETE": "complete_bash",
        "COMP_WORDS": "jevbench report --fu",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(name, value)
    assert cli().out.split() == ["--full"]
