"""`jevbench.analyze`, and the other jobs as they are called without the CLI."""

import gc
import inspect
import json
import logging
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
import typer

import jevbench
from benchmarks import formats
from jevbench.analysis.selection import SelectedSteps
from jevbench.analysis.settings import LogSource, RouterChoice, StepScope
from jevbench.cli.main import application
from jevbench.diagnose.job import Diagnosis
from jevbench.diagnose.settings import DiagnosisSettings
from jevbench.live.ab_job import LiveTest
from jevbench.live.settings import LiveSettings, ShadowSettings
from jevbench.live.shadow_job import ShadowTest
from jevbench.observer import Observer
from jevbench.routers.builtin import BuiltIn
from tests.helpers import call, messages, tool, write_brabo, write_json, write_log

HAIKU = "anthropic/claude-haiku-4.5"


def as_options(keywords):
    for name, value in keywords.items():
        for one in value if isinstance(value, list) else [value]:
            yield f"--{name.replace('_', '-')}"
            if one is not True:
                yield one


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"where": "project = 'shop'", "group_by": "execution", "router": "markov", "variant": "scope"},
        {"by": "project", "coverage": 0.8, "min_coverage": 0.6, "include_narrowed": True, "format": "chat"},
        {"price": ["acme=1/2", "other=3/4"], "chat_model": "acme", "base": "older.jsonl", "catalog": "tools.json"},
    ],
    ids=lambda keywords: "+".join(keywords) or "plain",
)
def test_to_dict_is_the_commands_json(cli, keywords):
    log = write_log("log.jsonl", steps=200, schema_fields=1, result_words=5)
    write_log("older.jsonl", steps=150, schema_fields=1, result_words=5)
    write_json("tools.json", [tool("spare")])
    assert jevbench.analyze(log, **keywords).to_dict() == cli("report", log, *as_options(keywords), "--json").json


def test_recorded_answers_are_scored_and_asking_twice_changes_nothing(cli):
    arguments = write_brabo(steps=200)
    with Path("answers/escopo.jsonl").open("a") as file:
        file.write('{"id": "of another snapshot", "status": "timeout"}\n')
    analysis = jevbench.analyze("dados.json", catalog=[Path("catalogo.json")], ledger_dir="answers")
    analysis.export("jev.json", policy="P0")
    analysis.pair("P3")
    assert analysis.to_dict() == cli("report", *arguments, "--json").json
    assert "jev" in analysis.scores["router"]
    analysis.to_dict()["results"].clear()
    assert analysis.to_dict()["results"]


def test_every_option_of_report_has_a_keyword():
    of_the_output = {"--json", "--output", "--full", "--with-text", "--gate"}
    keywords = {f"--{name.replace('_', '-')}" for name in inspect.signature(jevbench.analyze).parameters}
    options = [option.opts for option in typer.main.get_command(application()).commands["report"].params]
    flags = [names for names in options if names[0].startswith("--")]
    assert len(flags) > 20 and [names for names in flags if not {*names} & (keywords | of_the_output)] == []


def test_the_typed_results_agree_with_the_json(cli):
    analysis = jevbench.analyze("demo")
    report, scores = analysis.to_dict(), analysis.scores
    assert analysis.verdict.decision == report["verdict"]["decision"]
    assert analysis.bill.total_usd == report["bill"]["total_usd"] > 0
    assert analysis.plan.saving_usd == report["verdict"]["plan"]["saving_usd"] > 0
    assert scores["value"].to_list() == [row["value"] for row in report["results"]]
    assert (scores.schema["value"], scores.schema["hits"]) == (pl.Float64, pl.Int64)
    assert analysis.to_markdown() == cli("report", "demo").out
    assert analysis.to_markdown(full=True) == cli("report", "demo", "--full").out


def test_a_log_with_nothing_to_score_still_has_a_table_of_scores():
    scores = jevbench.analyze(write_json("log.json", {"messages": messages(None)})).scores
    assert scores.filter(pl.col("metric") == "top1", pl.col("value") > 0).is_empty()


def test_the_page_is_the_commands(cli, log):
    cli("report", log, "--with-text", "--output", "report.html")
    assert jevbench.analyze(log).to_html(with_text=True) == Path("report.html").read_text()


def test_a_notebook_shows_the_report_and_no_dollar_opens_a_formula():
    shown = jevbench.analyze("demo")._repr_markdown_()
    assert "## What to do" in shown and shown.count("$") == shown.count(r"\$") > 2


def test_the_bill_asks_no_router(log, monkeypatch):
    asked, answers = [], BuiltIn.answers
    monkeypatch.setattr(BuiltIn, "answers", lambda self, *given: asked.append(given[0]) or answers(self, *given))
    analysis = jevbench.analyze(log)
    assert analysis.bill.total_usd > 0 and "steps" in repr(analysis) and asked == []
    assert analysis.verdict is analysis.verdict and analysis.to_dict() and asked.count("local") == 1


def test_export_writes_what_the_command_writes(cli, log):
    cli("export", log, "--router", "local", "--policy", "P5", "--output", "command.json")
    path = jevbench.analyze(log, router="local").export("api.json", policy="P5")
    assert path.read_bytes() == Path("command.json").read_bytes()
    names = json.loads(jevbench.analyze(log).export(Path("tools.json"), plain=True).read_text())
    assert names and jevbench.analyze(log, router=path).verdict.decision
    with pytest.raises(jevbench.JevbenchError, match="--policy"):
        jevbench.analyze(log, chat_model="gpt-4.1").export("refused.json")
    assert not Path("refused.json").exists()


def test_a_path_is_never_a_snapshots_name(log):
    Path("demo").mkdir()
    log.rename("demo/log.jsonl")
    steps = [jevbench.analyze(source).to_dict()["snapshot"]["steps"] for source in (Path("demo"), "./demo", "demo")]
    assert steps[0] == steps[1] < 100 < steps[2]


def test_it_goes_on_working_from_another_folder_after_the_log_has_changed(log, monkeypatch):
    wanted, analysis = jevbench.analyze("log.jsonl").to_dict(), jevbench.analyze("log.jsonl")
    write_log(log, steps=30, seed=5)
    jevbench.analyze("log.jsonl")
    monkeypatch.chdir("/")
    assert analysis.to_dict() == wanted


@pytest.mark.parametrize(
    ("source", "keywords", "kind", "words"),
    [
        ("absent.jsonl", {}, jevbench.JevbenchError, "No such file"),
        ("x" * 5000, {}, jevbench.JevbenchError, "cannot be used|No such file"),
        (["log.jsonl"], {}, jevbench.UsageError, r"analyze\(\*paths\)"),
        ("log.jsonl", {"catalog": "."}, jevbench.JevbenchError, "holds no .json"),
        ("log.jsonl", {"router": "locl"}, jevbench.UsageError, "Did you mean local"),
        ("log.jsonl", {"coverage": 95}, jevbench.UsageError, "such as 0.95"),
        ("log.jsonl", {"min_coverage": float("nan")}, jevbench.UsageError, "--min-coverage"),
        ("log.jsonl", {"price": "a=b"}, jevbench.UsageError, "--price"),
        ("log.jsonl", {"by": "agnet"}, jevbench.UsageError, "Did you mean agent"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_raises_the_products_errors(log, source, keywords, kind, words):
    with pytest.raises(kind, match=words):
        jevbench.analyze(source, **keywords).to_dict()


def test_it_prints_nothing_and_leaves_the_process_as_it_was(log, capfd, caplog, monkeypatch):
    def settings():
        return dict(os.environ), gc.get_threshold(), gc.get_freeze_count(), logging.getLogger("jevbench").handlers[:]

    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    caplog.set_level(logging.INFO, "jevbench")
    before, analysis = settings(), jevbench.analyze(log)
    analysis.to_dict()
    analysis.export("router.json", policy="P5")
    assert settings() == before and capfd.readouterr() == ("", "")
    assert "Keep it as private" in caplog.text


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="workers need two cores")
def test_a_script_needs_no_main_guard_when_workers_read_the_logs():
    for seed in range(3):
        write_log(f"logs/{seed}.jsonl", formats.claude_code, steps=30, seed=seed)
    script = [
        "import resource, jevbench",
        "from jevbench.sources import workers",
        "workers.WORTH_STARTING_BYTES = 0",
        "print('started')",
        "before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime",
        "print(jevbench.analyze('logs').bill.total_usd)",
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before > 0.05)",
    ]
    Path("script.py").write_text("\n".join(script))
    environment = os.environ | {"JEVBENCH_HOME": "other-home"}
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, env=environment, check=False)
    assert (done.stdout.split(), done.stderr) == (["started", str(jevbench.analyze("logs").bill.total_usd), "True"], "")


class Recorder(Observer):
    def __init__(self):
        self.notices, self.done = [], {}

    def notice(self, text):
        self.notices.append(text)

    @contextmanager
    def progress(self, title, total, detail=str):
        yield lambda done: self.done.update({title: (done, total)})


def test_paid_jobs_run_without_the_cli_and_tell_an_observer(server, log, capfd):
    def chat(body):
        if (name := body["tools"][0]["function"]["name"]) != "emit_hypotheses":
            return {"tool_calls": [call(name)]}
        evidence = [json.loads(body["messages"][1]["content"])["events"][0]["id"]]
        found = dict.fromkeys(("target_agent", "observation", "hypothesis", "suggestion"), "Words.")
        return {"tool_calls": [call(name, {"hypotheses": [found | {"confidence": 1, "evidence_ids": evidence}]})]}

    server.agent, observer = chat, Recorder()
    settings = DiagnosisSettings(limit=2, heavy_model=HAIKU, chat_endpoint=server.chat_url)
    diagnosis = Diagnosis(SelectedSteps(LogSource([str(log)]), StepScope(), observer), settings).run()
    assert [entry["result"] for entry in diagnosis.document.data["sessions"]] == ["analysed"] * 2
    assert observer.done["Analysing"] == (2, 2) and "is spent" in observer.notices[-1] and diagnosis.stop is None

    analysis = jevbench.analyze(log, router="previous", chat_model=HAIKU)
    shadow = ShadowTest(analysis, ShadowSettings(policy="P2", sample=5, chat_endpoint=server.chat_url)).run()
    assert shadow.document.data["results"][0]["n"] == 5
    assert LiveTest(LiveSettings(), RouterChoice()).estimate().data["estimate"]["runs"] == 40
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("ceiling", [float("nan"), float("inf"), 0])
def test_a_job_refuses_a_ceiling_that_could_not_hold(ceiling):
    with pytest.raises(jevbench.UsageError, match="finite amount"):
        LiveTest(LiveSettings(ceiling=ceiling), RouterChoice())
