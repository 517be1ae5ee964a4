"""Each kind of setting is taken from the report, and given to the real client. The next run must be as forecast."""

import json
import re
from pathlib import Path

import pytest

from jevbench.cost.clients import clients
from jevbench.sources.tools import read_tools
from tests.clients.following import MODEL, TASK, follow
from tests.clients.harness import HOME, INSTALLED, PROJECT, SERVERS, ClaudeCode, Codex, calls, needs_clients

pytestmark = needs_clients
CLAUDE = clients()["claude-code"]
OPTIONAL = [tool for tools in CLAUDE.optional.values() for tool in tools]
ALWAYS_SENT = ["ListAgents", "ReportFindings", "ScheduleWakeup", "Workflow"]
LISTING = "mcp__files__list_directory"
LOOK, LIST = calls("Bash", command="ls"), calls(LISTING, path=PROJECT)
INTERACTIVE = ("--permission-prompt-tool", "stdio")  # adds the tools that need a person


def search(*names):
    return calls("ToolSearch", query="select:" + ",".join(names))


def loaded(run):
    return {tool.name for tool in read_tools(run.requests[0]["tools"]) if not tool.deferred}


def named(run):
    """The MCP servers with a tool in the first request, loaded or deferred."""
    return set(re.findall(r"mcp__([\w-]+?)__", json.dumps(run.requests[0])))


def lifetimes(run):
    """Of each request's marks, for the main conversation and for subagents."""
    found = {False: set(), True: set()}
    for request in run.requests:
        marks = re.findall(r'"cache_control": ({.*?})', json.dumps(request))
        is_subagent = TASK not in json.dumps(request["messages"])
        found[is_subagent] |= {json.loads(mark).get("ttl", "5m") for mark in marks}
    return found[False], found[True]


def fetched(cli, servers):
    """The servers' definitions, from `jevbench catalog`. It runs outside the sandbox, so their paths differ."""
    outside = {
        name: {"command": "node", "args": [server["args"][0].replace("/node_modules", str(INSTALLED)), "."]}
        for name, server in servers.items()
    }
    Path("servers.json").write_text(json.dumps({"mcpServers": outside}))
    cli("catalog", "servers.json", "-o", "tools.json")
    return "tools.json"


@pytest.fixture
def claude(tmp_path):
    """With the built-in tools that the report would deny gone already, so that each test sees its own setting."""
    client = ClaudeCode(tmp_path)
    client.write("project/.claude/settings.json", {"permissions": {"deny": ALWAYS_SENT}})
    return client


def test_unused_built_in_tools_are_denied_beside_the_users_own_rules(tmp_path, cli):
    claude = ClaudeCode(tmp_path)
    claude.write(".claude/settings.json", {"permissions": {"deny": ["WebSearch"]}})
    found = follow(claude, cli, {TASK: [LOOK, LOOK]}, options=INTERACTIVE)
    assert found.actions == {"deny_tools": ALWAYS_SENT}
    assert loaded(found.after) == loaded(found.before) - set(ALWAYS_SENT) >= {"Agent", "AskUserQuestion", "Skill"}
    assert "\\nWebSearch\\n" not in json.dumps(found.after.requests[0])
    found.assert_as_forecast()


def test_an_idle_server_is_switched_off_in_any_scope_and_by_any_name(claude, cli):
    idle = SERVERS["files"] | {"alwaysLoad": True}
    claude.write("project/.mcp.json", {"mcpServers": {"files": idle, 'my "odd".server*': idle, "claude.ai Mail": idle}})
    claude.write(".claude.json", {"mcpServers": {"files2": idle}, "projects": {PROJECT: {"mcpServers": {"a-b": idle}}}})
    claude.write("plugin/.claude-plugin/plugin.json", {"name": "kit"})
    claude.write("plugin/.mcp.json", {"mcpServers": {"db": SERVERS["memory"] | {"alwaysLoad": True}}})
    found = follow(claude, cli, {TASK: [LIST, LOOK]}, options=("--plugin-dir", f"{HOME}/plugin"))
    assert found.actions["drop_server"] == ["a-b", "claude_ai_Mail", "files2", "my", "plugin_kit_db"]
    assert len(named(found.before)) == 6 and named(found.after) == {"files"}
    assert {tool for tool in loaded(found.after) if tool.startswith("mcp__")} == {LISTING}
    assert len(found.actions["disable_tools"]) == 13 and len(found.verdict["plan"]["paste"]) == 1
    found.assert_as_forecast()


def test_a_busy_server_is_always_loaded(claude, cli):
    claude.write("project/.mcp.json", {"mcpServers": {"files": SERVERS["files"]}})
    claude.write(".claude.json", {"mcpServers": {"my.notes": SERVERS["memory"]}})
    tools = [f"mcp__my_notes__{name}" for name in ("read_graph", "search_nodes", "open_nodes")]
    uses = [calls(tools[0]), calls(tools[1], query="x"), calls(tools[2], names=[])]
    searching = [reply for tool, use in zip(tools, uses, strict=True) for reply in (search(tool), use)]
    allowed = ("--allowedTools", "mcp__my_notes")
    catalog = fetched(cli, {"my.notes": SERVERS["memory"]})
    found = follow(claude, cli, {TASK: searching}, script_after={TASK: uses}, options=allowed, catalog=catalog)
    without = cli("report", "logs", "--json").json["verdict"]  # the log defines only the tools that were loaded
    assert (without["actions"], without["waiting"][0]["action"], without["missing"]) == ([], "always_load", ["catalog"])
    assert found.actions["always_load"] == ["my_notes"] and found.verdict["plan"]["calls_per_run"] == -3
    assert loaded(found.after) - loaded(found.before) == set(tools)  # the plan denies the server's other tools
    found.assert_as_forecast()


def test_search_is_switched_on(claude, cli):
    claude.environment["ENABLE_TOOL_SEARCH"] = "false"
    found = follow(claude, cli, {TASK: [LOOK, LOOK]}, options=INTERACTIVE)
    assert found.actions == {"search": []}
    assert loaded(found.after) == {tool for tool in loaded(found.before) if not CLAUDE.family.defers(tool)} | {
        "ToolSearch"
    }
    found.assert_as_forecast()


def test_search_is_switched_on_around_a_busy_server(claude, cli):
    claude.environment["ENABLE_TOOL_SEARCH"] = "false"
    uses = [calls("mcp__memory__read_graph"), calls("mcp__memory__search_nodes", query="x")]
    found = follow(claude, cli, {TASK: uses})
    assert found.actions["core"] == ["memory"]
    assert {"ToolSearch", "mcp__memory__read_graph"} <= loaded(found.after) and LISTING not in loaded(found.after)
    found.assert_as_forecast()


def test_search_is_switched_off(claude, cli):
    claude.write("project/.mcp.json", {"mcpServers": {}})
    claude.write("project/.claude/settings.json", {"permissions": {"deny": [*OPTIONAL, "SendMessage"]}})
    uses = [calls("TaskCreate", subject="a", description="b"), calls("TaskList"), calls("TaskGet", taskId="1")]
    uses += [calls("TaskUpdate", taskId="1", status="completed"), calls("TaskStop", task_id="none")]
    searching = [reply for use in uses for reply in (search(use["calls"][0]["name"]), use)]
    found = follow(claude, cli, {TASK: searching}, script_after={TASK: uses}, prompt=TASK + " word" * 8000)
    assert found.actions == {"load_all": []}
    assert "TaskList" in loaded(found.after) and "ToolSearch" not in loaded(found.after)
    found.assert_as_forecast()


@pytest.mark.parametrize("setting", ["promptCacheTtl", "subagentPromptCacheTtl"])
@pytest.mark.parametrize(
    ("action", "pause", "old", "new"), [("long_cache", 400, "5m", "1h"), ("short_cache", 5, "1h", "5m")]
)
def test_each_cache_lifetime_is_set(claude, cli, setting, action, pause, old, new):
    """The other lifetime is right already, and must stay."""
    claude.pause = pause
    claude.write(".claude/settings.json", {"promptCacheTtl": new, "subagentPromptCacheTtl": new, setting: old})
    spawn = calls("Agent", description="d", prompt="Errand", subagent_type="general-purpose", run_in_background=False)
    found = follow(claude, cli, {TASK: [LOOK, LOOK, spawn, LOOK], "Errand": [LOOK, LOOK, LOOK]})
    assert found.actions == {action: []}
    assert [json.loads(paste["lines"]) for paste in found.verdict["plan"]["paste"]] == [{setting: new}]
    assert lifetimes(found.before) == (({old}, {new}) if setting == "promptCacheTtl" else ({new}, {old}))
    assert lifetimes(found.after) == ({new}, {new})
    found.assert_as_forecast()


def test_the_facts_about_built_in_tools_hold(tmp_path):
    claude = ClaudeCode(tmp_path)
    claude.environment["ENABLE_TOOL_SEARCH"] = "false"
    for model in (("--model", MODEL), ()):
        claude.write(".claude/settings.json", {})
        (before,) = claude.run(TASK, {}, *INTERACTIVE, *model).requests
        for tool in read_tools(before["tools"]):
            if not tool.name.startswith("mcp__"):
                least, _, most = CLAUDE.built_in_bytes[tool.name]
                assert least <= tool.size <= most, tool.name
        claude.write(".claude/settings.json", {"permissions": {"deny": OPTIONAL}})
        (after,) = claude.run(TASK, {}, *INTERACTIVE, *model).requests
        assert after["tools"] == [tool for tool in before["tools"] if tool["name"] not in OPTIONAL]
        assert len(after["tools"]) == len(before["tools"]) - len(OPTIONAL)
        assert len(json.dumps([after["system"], after["messages"]])) <= len(
            json.dumps([before["system"], before["messages"]])
        )


@pytest.fixture
def codex(tmp_path):
    client = Codex(tmp_path)
    client.config["mcp_servers"]["my-notes"] = client.config["mcp_servers"].pop("memory")  # logged as my_notes
    return client


def test_codex_drops_a_server_and_tools_that_its_model_cannot_defer(codex, cli):
    codex.config["model"] = "gpt-5.2"
    codex.config["mcp_servers"]["old-files"] = codex.config["mcp_servers"]["files"]
    script = {TASK: [calls("list_directory", "mcp__files", path=PROJECT), calls("exec_command", cmd="ls")]}
    found = follow(codex, cli, script, catalog=fetched(cli, codex.config["mcp_servers"]))
    assert found.actions["drop_server"] == ["my-notes", "old-files"] and len(found.actions["disable_tools"]) == 13
    assert {tool for tool in loaded(found.after) if tool.startswith("mcp__")} == {LISTING}
    found.assert_as_forecast()


def test_codex_always_loads_a_busy_server_once_its_tools_are_known(codex, cli):
    uses = [calls("read_graph", "mcp__my_notes"), calls("search_nodes", "mcp__my_notes", query="x")]
    searching = []
    for use in uses:
        query = {"query": use["calls"][0]["name"], "limit": 3}
        searching += [{"calls": [{"type": "tool_search_call", "execution": "client", "arguments": query}]}, use]
    found = follow(
        codex, cli, {TASK: searching}, script_after={TASK: uses}, catalog=fetched(cli, codex.config["mcp_servers"])
    )
    assert found.actions == {"always_load": ["my_notes"]}
    assert {tool.split("__")[1] for tool in loaded(found.after) - loaded(found.before)} == {"my_notes"}
    found.assert_as_forecast()
    assert cli("report", "logs", "--json").json["verdict"]["actions"] == []
