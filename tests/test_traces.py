"""Real public logs, read in place."""

import pytest

from tests.client_logs import imported
from tests.helpers import TRACES, needs_traces

pytestmark = needs_traces
COUNTS = {
    "tau-bench": (2454, 1164),
    "tau2-bench/claude-sonnet*": (467, 217),
    "tau2-bench/claude-opus*": (556, 261),
    "tau2-bench/gpt-4.1_airline*": (206, 90),
    "tau2-bench/gpt-4.1_retail*": (476, 226),
    "tau2-bench/gpt-4.1_telecom*": (620, 204),
    "moatless": (2415, 2415),
    "mcp-claude-code/browser": (420, 341),
    "mcp-claude-code/github": (241, 152),
    "openai-chat/tau2-sft*": (492, 196),
    "openai-chat/swe-agent*": (11, 11),
    "openai-chat/openhands*": (6, 6),
    "openai-responses/*workplace*": (13, 8),
    "openai-responses/*opencode*": (31, 26),
    "openai-responses/pydantic*": (2, 1),
    "anthropic-messages/*parallel*": (2, 1),
    "anthropic-messages/*tool_search*": (3, 2),
    "anthropic-messages/*thinking*": (2, 1),
    "claude-code/experiments-ideas": (9, 2),
    "claude-code/experiments-worktrees": (17 + 66, 15 + 60),
    "claude-code/stream-json*": (2, 1),
    "codex-rollout/tracelab*": (9, 6),
    "codex-rollout/rollout-editing*": (5, 4),
    "codex-rollout/rollout-subagents*": (6 + 1 + 2, 5 + 0 + 1),
    "atif/openclaw*": (61, 60),
    "atif/hermes*": (31, 30),
    "atif/openhands*": (2, 2),
    "atif/terminus*": (3 + 4, 0),
    "otel/*smol*": (6, 2),
    "otel/*rag*": (1, 0),
    "otel/tempo*": (2, 1),
    "otel/flat-openai*": (8, 5),
    "otel/flat-pydantic*": (2, 1),
}
AIRLINE = ("--catalog", TRACES / "catalogs/airline.json")
GITHUB = (TRACES / "mcp-claude-code/github", "--catalog", TRACES / "catalogs/github.json", "--group-by", "folder")


@pytest.mark.parametrize("pattern", COUNTS)
def test_counts(cli, pattern):
    found = cli("import", TRACES / pattern, "--json").json["snapshot"]
    assert (found["steps"], found["steps_with_tool"]) == COUNTS[pattern]


@pytest.mark.parametrize(
    "folder", ["claude-code", "codex-rollout", "otel", "atif", "openai-responses", "anthropic-messages"]
)
def test_a_folder_of_samples_gives_a_whole_report(cli, folder):
    assert cli("report", TRACES / folder, "--json").json["verdict"]["decision"] != "route"


def test_tau_bench_keeps_each_task_on_one_side(cli):
    source = (TRACES / "tau-bench/gpt-4o-airline.json.gz", *AIRLINE)
    assert "Called, but not in the catalog: think" in cli("report", *source).out
    query = "SELECT count(DISTINCT task) AS tasks, count(DISTINCT (task, half)) AS sides FROM steps"
    assert cli("sql", query, *source, "--json").json == [{"tasks": 50, "sides": 50}]


def test_with_no_caching_the_first_advice_is_to_turn_it_on(cli):
    found = cli("report", TRACES / "tau2-bench/claude-sonnet*", *AIRLINE, "--json").json
    advice = found["verdict"]["actions"][0]
    assert advice["action"] == "enable_cache" and 0.34 <= advice["cost_ratio"] <= 0.41
    assert found["bill"]["total_usd"] == pytest.approx(found["bill"]["reconciliation"]["logged"])


def test_github_names_the_idle_server_and_reconciles_the_bill(cli):
    found = cli("report", *GITHUB, "--json").json
    verdict = found["verdict"]
    assert (verdict["decision"], verdict["idle_servers"]) == ("do_not_route", ["chrome-devtools"])
    assert "never used: chrome-devtools (29 tools: about US$" in " ".join(verdict["reasons"])
    # Six tasks on validation cannot meet the coverage bar, and its definitions have no known size.
    assert "drop_server" not in verdict["plan"]["actions"]
    assert ["chrome-devtools"] in [each["tools"] for each in verdict["waiting"] if each["action"] == "drop_server"]
    totals = found["bill"]["reconciliation"]
    assert (totals["logged"], totals["by_steps"] - totals["hourly_premium"]) == pytest.approx((9.48, 7.22), abs=0.01)
    assert found["bill"]["definition_share"]["low"] < found["bill"]["definition_share"]["high"]


@pytest.mark.parametrize("corpus", ["github", "browser"])
def test_the_cache_model_is_within_three_points(cli, corpus):
    found = cli("report", TRACES / "mcp-claude-code" / corpus, "--group-by", "folder", "--json")
    assert found.row("cached_share_predicted")["value"] == pytest.approx(
        found.row("cached_share_recorded")["value"], abs=0.03
    )


def test_tau_bench_errors_are_failures(cli):
    query = "SELECT count(*) AS failed FROM calls WHERE suspicion = 'falhou'"
    assert cli("sql", query, TRACES / "tau-bench", "--json").json == [{"failed": 73}]


def test_with_search_on_the_browsers_tools_are_deferred():
    found = imported(TRACES / "mcp-claude-code/browser-search")
    assert {tool.deferred for tool in found.manifest.tools if tool.name.startswith("mcp__")} == {True}
    assert sum(call.found is not None for step in found.steps for call in step.calls) == 101


def test_a_real_rewind_keeps_three_steps_of_history():
    runs = imported(TRACES / "claude-code/experiments-ideas").conversations
    assert [[step.copied for step in run.steps] for run in runs] == [[False] * 6, [True] * 3 + [False] * 3]
