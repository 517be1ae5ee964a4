"""The manual's commands run, its links lead somewhere, and what is generated is current."""

import gzip
import inspect
import json
import re
import shlex
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

import jevbench
from benchmarks import demo, formats, scripted_agent
from benchmarks.generated import cli_reference
from benchmarks.inputs import write_folder
from benchmarks.synthetic import Shape
from jevbench.cli.main import application
from jevbench.family import Family
from jevbench.jsontext import encode
from jevbench.measure.policies import POLICIES
from jevbench.providers import endpoint
from jevbench.runtime.decision import Decision
from jevbench.state.variants import VARIANTS
from tests.helpers import ROOT, TRACES, call, needs_sandbox, needs_traces, write_brabo, write_log
from tests.test_summary import on_screen

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Each fenced block's language, the file that its title names, and its text."""
    for token in MarkdownIt().parse(page.read_text()):
        if token.type == "fence":
            language, _, title = token.info.partition(" title=")
            yield language, title.strip('"'), token.content


def commands(text):
    return [shlex.split(line, comments=True)[1:] for line in text.splitlines() if line.strip().startswith("jevbench ")]


def chat_model(body):
    tools = [tool["function"]["name"] for tool in body["tools"]]
    if tools == ["emit_hypotheses"]:
        evidence = [json.loads(body["messages"][1]["content"])["events"][0]["id"]]
        found = dict.fromkeys(("target_agent", "observation", "hypothesis", "suggestion"), "Words.")
        return {"tool_calls": [call(tools[0], {"hypotheses": [found | {"confidence": 1, "evidence_ids": evidence}]})]}
    is_live_test = body["messages"][0]["content"].startswith(("[A]", "[B]"))
    return scripted_agent.chat(body) if is_live_test else {"tool_calls": [call(tools[0])]}


@pytest.fixture
def desk(server, monkeypatch, tmp_path):
    """The files that the manual speaks of, and the loopback server in OpenRouter's place."""
    monkeypatch.setattr(endpoint, "DECISIONS_URL", server.decisions_url)
    monkeypatch.setattr(endpoint, "CHAT_URL", server.chat_url)
    monkeypatch.setenv("HOME", str(tmp_path))
    server.agent = chat_model
    server.listing = [{"id": "acme/small", "pricing": {"prompt": "0.000001", "completion": "0.000002"}}]
    server.chat_prices = {"anthropic/claude-opus-4.8": (5, 25, None)}
    small = {"schema_fields": 1, "result_words": 5}
    write_folder("newer-logs", Shape(steps=150, seed=1, **small))
    write_folder("logs", Shape(steps=150, **small))
    write_log(tmp_path / ".claude/projects/shop/session.jsonl", formats.claude_code, steps=60, **small)
    write_brabo(steps=100, **small)


def python_names():
    run = json.loads(Path("logs/0.jsonl").read_text().splitlines()[0])
    tools = json.loads(Path("tools.json").read_text())
    return {"messages": run["messages"][:2], "tools": tools, "chat": lambda messages, menu: {"content": "Hello."}}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[needs_sandbox] * (page.name == "live-tests.md"))
        for page in PAGES
        if page.name != "loop.md"  # which tests/test_loop.py runs
        and any(language == "sh" and commands(text) for language, _, text in blocks(page))
    ],
)
def test_a_pages_examples_run_in_order(cli, desk, page):
    names = python_names()
    for language, title, text in blocks(page):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text)
        elif language == "python":
            exec(text, names)
            assert names["decision"].asked and names["decision"].fallback is None
        for command in commands(text) if language == "sh" else ():
            finished = cli(*command)
            assert finished.out or "Wrote" in finished.err or "Hypothesis" in finished.err, command


def test_the_python_page_runs_and_names_the_whole_interface(desk, capsys):
    page, names = ROOT / "docs" / "python.md", {}
    for language, _, text in blocks(page):
        assert language == "python"
        exec(text, names)
    printed = capsys.readouterr().out
    assert names["analysis"].verdict.decision in printed and "Did you mean local?" in printed
    assert len(names["coverage"]) > 10 and isinstance(names["router"], jevbench.Router)
    public = {name for name in vars(jevbench.Analysis) if not name.startswith("_")} - {
        "document",
        "pair",
        "export_command",
    }
    keywords = set(inspect.signature(jevbench.analyze).parameters) - {"sources"}
    assert public | keywords <= set(re.findall(r"`(\w+)", page.read_text()))


def test_the_examples_in_help_are_valid_usage():
    root = typer.main.get_command(application())
    examples = [re.split(r"\s{3,}", line.strip())[0] for line in cli_reference().splitlines()]
    examples = commands("\n".join(examples))
    assert len(examples) > 25
    for words in examples:
        command = root
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("jevbench", words)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_cited_pages_exist():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists() and (not anchor or anchor in anchors(linked)), (page.name, target, anchor)
    cited = {
        name for path in ROOT.glob("jevbench/**/*.py") for name in re.findall(r"docs/[\w-]+\.md", path.read_text())
    }
    assert cited and all((ROOT / name).exists() for name in cited)
    assert all(f"docs/{page.name}" in PAGES[0].read_text() for page in PAGES[2:])


def test_options_named_in_prose_exist():
    known = {*re.findall(r"--[a-z-]+", cli_reference()), "--output-format", "--verbose", "--constraint"}
    for page in PAGES:
        assert set(re.findall(r"(?<![-|:\w])--[a-z][a-z-]+", page.read_text())) <= known, page.name


def test_reference_tables_are_complete(cli):
    query = "SELECT column_name FROM information_schema.columns WHERE table_name IN ('steps', 'calls', 'answers')"
    columns = cli("sql", query, "--json").json
    for page, names in {
        "sql": [column["column_name"] for column in columns],
        "method": [*VARIANTS, *POLICIES],
        "catalogs": set(Family.__struct_fields__) - {"format"},
        "router": Decision().as_dict(),
    }.items():
        text = (ROOT / "docs" / f"{page}.md").read_text()
        assert names and [name for name in names if not re.search(rf"(`\[?|\| ){name}\b", text)] == []


def test_generated_files_are_current():
    assert (ROOT / "docs" / "cli.md").read_text() == cli_reference(), "run `make generated`"
    shipped = gzip.decompress((ROOT / "snapshots" / "demo.jsonl.gz").read_bytes()).splitlines()
    assert shipped == list(map(encode, demo.records())), "run `make generated`"
    assert json.loads((ROOT / "snapshots" / "demo.tools.json").read_text()) == {"tools": demo.catalog()}


@needs_traces
def test_the_readmes_verdict_is_a_real_one():
    (quoted,) = (text for language, _, text in blocks(PAGES[0]) if language == "text")
    log = TRACES / "tau2-bench" / "claude-sonnet-4-5_airline.json.gz"
    assert quoted in on_screen(jevbench.analyze(log, catalog=TRACES / "catalogs" / "airline.json", timezone="UTC"))
