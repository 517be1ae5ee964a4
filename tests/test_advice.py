"""What an action tells its user to do is possible there, safe, and valid as it is printed."""

import json
import tomllib
from pathlib import Path

import msgspec
import pytest
from anthropic.types.message_create_params import MessageCreateParamsBase
from hypothesis import given
from hypothesis import strategies as st
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from pydantic import TypeAdapter

import jevbench
from benchmarks.formats import write_lines
from jevbench.cost.plan import Action
from jevbench.report.advice import advice_for, combined, how_to_do, pastes_of, what_to_do
from jevbench.runtime.plan import AgentPlan
from tests.bills import anthropic
from tests.bodies import PRELOAD, Anthropic, shop_file
from tests.client_logs import Rollout, Session, definition, iso
from tests.helpers import ROOT, TRACES, needs_traces

ADVICE = ROOT.parent / "shared" / "cases" / "advice"
needs_cases = pytest.mark.skipif(not ADVICE.is_dir(), reason="../shared/cases is absent")
RUNS = 70


def action(name, audience, tools=(), servers=None, agents=None):
    agents = agents or [audience]
    return Action(
        action=name,
        tools={agent: list(tools) for agent in agents},
        servers=servers or {},
        audiences=dict.fromkeys(agents, audience),
        models=[],
        saving_usd=1,
        cost_ratio=0.5,
        calls_per_run=0,
        pull=None,
    )


@given(st.lists(st.text(min_size=1), min_size=1, max_size=3, unique=True))
def test_any_name_stays_text(names):
    (paste,) = combined([action("drop_server", "claude-code", names)])
    for rule in json.loads(paste.lines)["permissions"]["deny"]:
        assert rule.isascii() and rule.replace("_", "").replace("-", "").isalnum()
    servers = {f"mcp__s__{name}": "s" for name in names}
    (paste,) = combined([action("disable_tools", "codex", servers, servers)])
    assert (paste.server, tomllib.loads(paste.lines)) == ("s", {"disabled_tools": names}) and "\n" not in paste.lines


def test_a_plan_is_one_block_for_each_file():
    plan = [
        action("short_cache", "claude-code", agents=["claude-code", "claude-code/Explore", "claude-code/Plan"]),
        action("core", "claude-code", ["files", "db"]),
        action("drop_server", "claude-code", ["idle"]),
        action("deny_tools", "claude-code", ["Workflow"]),
    ]
    settings, *servers = combined(plan)
    assert (settings.file, settings.language) == ("~/.claude/settings.json", "json") and "Merge" in settings.where
    assert json.loads(settings.lines) == {
        "promptCacheTtl": "5m",
        "subagentPromptCacheTtl": "5m",
        "env": {"ENABLE_TOOL_SEARCH": "true"},
        "permissions": {"deny": ["mcp__idle", "Workflow"]},
    }
    assert [(paste.server, paste.lines) for paste in servers] == [
        (name, '{"alwaysLoad": true}') for name in ("files", "db")
    ]
    assert [advice.agents for advice in advice_for(plan[0])] == [
        ["claude-code"],
        ["claude-code/Explore", "claude-code/Plan"],
    ]
    assert "multi-agent workflows" in how_to_do(plan[3]) and "prepare" not in how_to_do(plan[1])
    assert what_to_do(plan[2], ["claude-code", "mine"]).endswith("never used: idle (for claude-code)")


def _read_whole(value):
    """Pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {key: _read_whole(item) for key, item in value.items()}
    return value if isinstance(value, str | int) else list(map(_read_whole, value))


@pytest.mark.parametrize(
    ("audience", "name"),
    [
        *(("anthropic", name) for name in ("enable_cache", "enable_long_cache", "share_cache", "long_cache")),
        *((audience, name) for audience in ("anthropic", "openai") for name in ("short_cache", "search", "core")),
    ],
)
def test_request_fields_are_the_sdks_own(audience, name):
    pastes = {paste.language: paste.lines for paste in pastes_of(action(name, audience, ["a"]))}
    request = json.loads(pastes["json"])
    if audience == "anthropic":
        request |= {"model": "m", "max_tokens": 1, "messages": []}
    adapter = TypeAdapter(MessageCreateParamsBase if audience == "anthropic" else ResponseCreateParamsBase)
    assert _read_whole(adapter.validate_python(request)) == request  # a key that the SDK lacks would be dropped
    if name in ("search", "core"):
        assert ".prepare(" in pastes["python"]
        assert ("Responses API" in how_to_do(action(name, audience))) == (audience == "openai")


@pytest.mark.parametrize("agent", ["shop", 'a "b"\n$c \\ é🙂'])
@pytest.mark.parametrize("name", ["search", "core", "preload", "route"])
def test_the_pasted_python_runs_and_loads_the_file_once(name, agent):
    """With a file that knows two agents, and so routes no request that names neither."""
    plan = AgentPlan(routed=True) if name == "route" else PRELOAD
    file = shop_file(policy="P2" if name == "route" else "P8", habits={})
    Path("router.json").write_bytes(msgspec.json.encode(msgspec.structs.replace(file, plan={agent: plan, "b": plan})))
    (paste,) = (one for one in pastes_of(action(name, "anthropic", agents=[agent, "b"])) if one.language == "python")
    *at_start_up, at_each_call = paste.lines.split("\n")
    request = Anthropic.request([{"role": "user", "content": "Refund order 7."}])
    names = {"request": request, "create": lambda **_: Anthropic.reply([("1", "find", {})])}
    exec("\n".join(at_start_up), names)
    Path("router.json").unlink()
    exec(at_each_call, names)
    assert names["decision"].applied and not names["decision"].fallback and names["request"] is request


def sized(name, size=4000):
    return definition(name, description="x" * size)


def claude_logs(loaded=(), deferred=None, uses=("Bash",), usage=None, gap=0, **reply):
    """Sessions a day apart, each a prompt of 20,000 tokens and a few calls. `uses` may depend on the session."""
    for number in range(RUNS):
        session = Session(f"s{number}", clock=86_400 * number)
        session.user(f"Job {number}")
        if loaded:
            session.attach("prompt_snapshot", systemPrompt=["Work."], tools=list(map(sized, loaded)))
        if deferred is not None:
            session.attach("deferred_tools_delta", addedNames=list(deferred))
        for step, tool in enumerate([*(uses(number) if callable(uses) else uses), "Bash", "Bash"]):
            warm = anthropic(read=20_000 + 100 * step - 100, written=100) if step else anthropic(written=20_000)
            session.clock += gap
            session.call(tool, message={"usage": (usage or warm) | {"output_tokens": 50}}, **reply)
        write_lines(Path("logs", f"s{number}.jsonl"), session.lines)
    return "logs"


@pytest.fixture(autouse=True)
def folder(home):
    Path("logs").mkdir()


def planned(logs, **options):
    verdict = jevbench.analyze(logs, **options).to_dict()["verdict"]
    assert verdict["decision"] == "do_not_route"
    return {each["action"]: each["tools"] for each in verdict["actions"]}


def test_only_optional_built_in_tools_that_are_loaded_are_denied():
    needed = [
        "Bash",
        "Agent",
        "Skill",
        "AskUserQuestion",
        "ExitPlanMode",
        "ToolSearch",
        "SomethingNew",
        "mcp__ide__run",
    ]
    deferred = ["DeferredToolPlaceholder", "NotebookEdit", "CronCreate"]
    assert planned(claude_logs([*needed, "Workflow", "ScheduleWakeup"], deferred)) == {
        "deny_tools": ["ScheduleWakeup", "Workflow"]
    }


@pytest.mark.parametrize("used_in", [7, 8, 9])
def test_a_feature_that_one_session_used_keeps_all_its_tools(used_in):
    loaded = ["Bash", "ToolSearch", "Workflow", "ScheduleWakeup"]
    logs = claude_logs(loaded, ["CronCreate"], uses=lambda number: ["CronCreate"] * (number == used_in))
    assert planned(logs) == {"deny_tools": ["Workflow"]}


def test_a_tool_that_only_the_other_steps_call_is_not_advised_away():
    loaded = ["Bash", "ToolSearch", "mcp__idle__a", "mcp__rare__a", "Workflow"]
    logs = claude_logs(loaded, ["WebFetch"], lambda number: ["mcp__rare__a", "Workflow"] if number == 0 else ["Bash"])

    def taken_away(verdict):
        return {name for each in verdict["actions"] for name in each["tools"]}

    def report(**options):
        return jevbench.analyze(logs, **options).to_dict()

    assert taken_away(report(where="session <> 's0'")["verdict"]) == {"idle"}
    by_tool_before = {part["previous_tool"]: part["verdict"] for part in report(by="previous_tool")["by"]}
    assert taken_away(by_tool_before["Bash"]) == {"idle"}
    assert taken_away(report(since=iso(86_400))["verdict"]) == {"idle", "rare", "Workflow"}


def test_a_server_is_kept_if_its_rule_would_fit_one_in_use():
    loaded = ["Bash", "ToolSearch", "mcp__my_db__query", "mcp__my.db__query", "mcp__idle__query"]
    assert planned(claude_logs(loaded, ["Monitor"], uses=["mcp__my_db__query"])) == {"drop_server": ["idle"]}


def test_the_names_of_deferred_tools_are_enough_to_drop_a_large_server():
    deferred = [f"mcp__claude_ai_Huge__tool_number_{number}" for number in range(200)]
    assert planned(claude_logs(deferred=[*deferred, "Monitor"])) == {"drop_server": ["claude_ai_Huge"]}


@pytest.mark.parametrize(
    ("server", "action"), [("db", "core"), ("claude_ai_Db", "search"), ("plugin_kit_db", "search")]
)
def test_only_a_server_with_an_entry_is_always_loaded(server, action):
    loaded = ["Bash", f"mcp__{server}__query", "WebFetch", "WebSearch", *(f"Task{number}" for number in range(10))]
    assert list(planned(claude_logs(loaded, uses=[f"mcp__{server}__query"]))) == [action]


def test_the_lifetime_that_a_request_asked_for_fills_in_for_the_counts():
    usage = {"input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 20_000}
    lines = jevbench.analyze(claude_logs(usage=usage, promptCacheRequested="1h")).bill.lines
    assert (lines["cache_write_1h"].tokens, lines["cache_write_5m"].tokens) == (RUNS * 3 * 20_000, 0)


@pytest.mark.parametrize(("asked", "advice"), [("5m", {"long_cache": []}), ("1h", {})])
def test_a_lifetime_that_a_gateway_ignores_is_not_asked_for_again(asked, advice):
    assert planned(claude_logs(usage=anthropic(written=20_000), gap=600, promptCacheRequested=asked)) == advice


def codex_logs(model, uses):
    for number in range(RUNS):
        rollout = Rollout(f"r{number}", clock=86_400 * number)
        rollout.user(f"Job {number}")
        rollout.lines[-2]["payload"]["model"] = model
        for tool in uses:
            rollout.call(tool, prompt=20_000)
        write_lines(Path("logs", f"r{number}.jsonl"), rollout.lines)
    tools = [sized(f"mcp__{server}__query", 20_000) for server in ("db", "idle", "codex_apps")]
    Path("tools.json").write_text(json.dumps(tools))
    return "logs"


@pytest.mark.parametrize(
    ("model", "uses", "dropped"),
    [
        ("gpt-5.2", ["exec_command", "apply_patch"], ["db", "idle"]),
        ("gpt-5.5", ["exec_command", "mcp__db__query"], ["idle"]),  # called with no search, so they were loaded
        ("gpt-5.5", ["exec_command", "apply_patch"], None),  # they may have been deferred
        ("gpt-5.2", ["exec", "mcp__db__query"], None),  # a script may have called any
    ],
)
def test_codex_drops_a_server_only_where_its_log_can_show_that_it_is_idle_and_loaded(model, uses, dropped):
    assert planned(codex_logs(model, uses), catalog="tools.json").get("drop_server") == dropped


def test_a_subscriber_is_told_once_what_the_dollars_mean(cli):
    assert cli("report", claude_logs()).out.count("On a Claude subscription") == 1


@needs_cases
@pytest.mark.parametrize(
    ("case", "catalog", "words"),
    [
        ("definitions-in-log", False, "idle (2 tools: about US$ 0.01, 6.3% of the bill)"),
        ("deferred-idle-server", True, "idle (20 deferred tools: about US$ <0.01, 0.4% of the bill)"),
        ("deferred-idle-server", False, "idle (20 deferred tools: about US$ <0.01, 0.4% of the bill)"),
    ],
)
def test_an_idle_server_is_named_with_its_cost_where_one_session_is_too_few(cli, case, catalog, words):
    options = ("--catalog", ADVICE / case / "tools.json") if catalog else ()
    verdict = cli("report", ADVICE / case / "projects", *options, "--json").json["verdict"]
    assert (verdict["decision"], verdict["actions"]) == ("do_not_route", []) and "catalog" not in verdict["missing"]
    assert words in " ".join(verdict["reasons"])
    assert [each["action"] for each in verdict["waiting"][:1]] == ["drop_server"] * (case == "definitions-in-log")


@needs_traces
@pytest.mark.parametrize(
    ("corpus", "plan"),
    [("browser", {"short_cache": [], "core": ["chrome-devtools"]}), ("browser-search", {"short_cache": []})],
)
def test_the_plans_for_real_logs(corpus, plan):
    assert planned(TRACES / "mcp-claude-code" / corpus, group_by="folder") == plan


def test_a_change_that_the_last_runs_already_have_is_pointed_out(cli):
    logs = claude_logs(["Bash", "mcp__idle__a"], ["WebFetch"])
    first = cli("report", logs).out
    assert "idle" in first and "would not alter" not in first and "compare LOGS --changed-at DATE" in first
    for number in range(RUNS - 8, RUNS):
        path = Path(logs, f"s{number}.jsonl")
        lines = list(map(json.loads, path.read_text().splitlines()))
        lines[1]["attachment"]["tools"].pop()
        write_lines(path, lines)
    said, when = cli("report", logs, "--timezone", "UTC").out, iso(86_400 * (RUNS - 8) + 4)[:16]
    assert "would not alter the last 8 runs" in said and f"--changed-at {when} " in said
    assert "idle" not in cli("report", logs, "--timezone", "UTC", "--since", when).out
    assert cli("compare", logs, "--timezone", "UTC", "--changed-at", when, "--json").json["after"]["runs"] == 8


@pytest.mark.parametrize("name", ["search", "core", "preload"])
@pytest.mark.parametrize(("audience", "api"), [("openai", "Responses API"), ("anthropic", "Messages API")])
def test_advice_to_defer_says_first_which_api_it_needs(name, audience, api):
    needs, _, others = how_to_do(action(name, audience, ["read"])).partition(":")
    assert needs.startswith("This needs") and api in needs and "chat" in others.partition(".")[0].lower()
