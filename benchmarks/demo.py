"""The demo: a synthetic week of two agents that share one large catalog, and whose users pause between requests."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime

from benchmarks import formats
from benchmarks.synthetic import sentence
from jevbench.jsontext import Json, compact
from jevbench.model import Call, Conversation, Step

_MONDAY_MORNING = datetime(2026, 9, 21, 7, tzinfo=UTC).timestamp()
_RUNS_BY_DAY = (14, 17, 20, 16, 13, 4, 3)
_WORKING_SECONDS = 14 * 3600
_JOBS_IN_A_RUN = (3, 3, 4)
_CACHE_SECONDS = 300
_BYTES_PER_TOKEN = 3.3
_STRAYS = 0.03  # the chance of a step that the job does not call for

_HOUSE_RULES = "This line stands for one of the house rules, which are long.\n" * 120
_OWN_TOOLS = "read_file search_code write_file terminal"
_SERVERS = {
    "git": "get_pull_request list_reviews open_pull_request merge_pull_request list_commits get_diff create_branch "
    "create_release list_tags comment_on_pull_request fork_repository list_collaborators",
    "builds": "list_builds get_build_log rerun_build cancel_build list_artifacts deploy_release roll_back_release "
    "get_coverage",
    "tickets": "search_tickets get_ticket create_ticket escalate_ticket close_ticket merge_tickets add_note",
    "shop": "find_customer get_order track_parcel update_address check_policy issue_refund cancel_order check_stock "
    "create_coupon get_invoice resend_invoice list_returns print_label change_plan",
    "mail": "send_email search_email draft_reply list_templates create_label archive_thread",
    "warehouse": "list_tables describe_table run_query explain_query export_sheet draw_chart create_dashboard "
    "schedule_report grant_access list_snapshots",
    "monitoring": "query_metrics search_logs get_trace list_alerts create_alert silence_alert page_on_call",
    "calendar": "list_events create_event move_event delete_event find_free_time list_rooms book_room share_calendar",
}
# For each agent, what it is asked for, and the tools that the job takes.
_JOBS = {
    "coder": {
        "Fix the failing test in {}": "search_code read_file write_file terminal open_pull_request",
        "Review the pull request on {}": "get_pull_request get_diff read_file comment_on_pull_request",
        "Why is the build of {} red?": "list_builds get_build_log read_file rerun_build",
        "Cut a release of {}": "list_commits list_tags create_release deploy_release",
        "Find out why {} got slow": "query_metrics get_trace search_logs search_code",
        "Chart the use of {} by week": "list_tables describe_table run_query draw_chart",
        "Alert me when {} fails": "query_metrics list_alerts create_alert",
        "Mail me figures on {} every Monday": "run_query create_dashboard schedule_report",
    },
    "support": {
        "Refund the damaged {}": "find_customer get_order check_policy issue_refund send_email",
        "Where is my parcel with the {}?": "find_customer get_order track_parcel",
        "Send the {} to my new address": "find_customer get_order update_address",
        "I need the invoice for the {} again": "find_customer get_invoice resend_invoice",
        "I want to complain about the {}": "search_tickets get_ticket escalate_ticket create_coupon",
        "Exchange the {} for another size": "find_customer check_stock list_returns print_label",
        "Cancel my order of the {}": "get_order cancel_order list_templates send_email",
        "Log a fault with the {}": "search_email create_ticket add_note draft_reply",
    },
}
_TOPICS = {
    "coder": ("checkout", "the importer", "the search page", "billing", "the mobile API"),
    "support": ("kettle", "rain jacket", "desk lamp", "boots", "backpack"),
}
_COMMANDS = ("pytest -q", "cat src/app.py", "grep -rn total src", "git status")
_FULL_NAMES = {name: name for name in _OWN_TOOLS.split()} | {
    name: f"mcp__{server}__{name}" for server, names in _SERVERS.items() for name in names.split()
}


def catalog() -> list[Json]:
    """As an Anthropic `tools` array."""
    rng, tools = random.Random(7), []
    for name, full_name in _FULL_NAMES.items():
        fields = {
            f"option_{number}": {"type": "string", "description": sentence(rng, 20)}
            for number in range(rng.randint(6, 14))
        }
        description = f"{name.replace('_', ' ').capitalize()}."
        tools.append(
            {"name": full_name, "description": description, "input_schema": {"type": "object", "properties": fields}}
        )
    return tools


def records() -> list[Json]:
    """Chat logs without their tools, which `catalog` gives once for all."""
    rng = random.Random(7)
    runs = list(_runs(rng))
    _count_tokens(runs)
    return [record for run in runs for record in formats.chat(run, with_tools=False)]


def _runs(rng: random.Random) -> Iterator[Conversation]:
    days = [day for day, runs in enumerate(_RUNS_BY_DAY) for _ in range(runs)]
    starts = sorted(_MONDAY_MORNING + 86_400 * day + rng.randrange(_WORKING_SECONDS) for day in days)
    for number, clock in enumerate(starts):
        agent = rng.choice(list(_JOBS))
        run = Conversation(f"run-{number}", agent, task=f"task-{number}", synthetic=True, outcome="completed")
        run.project = rng.choice(("shop", "warehouse"))
        for _ in range(rng.choice(_JOBS_IN_A_RUN)):
            for step in _job(rng, agent):
                clock += rng.randint(2, 9)
                step.at, step.model = clock, "claude-sonnet-4-6"
                run.steps.append(step)
            clock += rng.randint(320, 1000)  # the user reads the reply, and comes back
        run.steps[0].system = f"You are the {agent} agent. Use the tools, then tell the user what you did.\n"
        run.steps[0].system += _HOUSE_RULES
        yield run


def _job(rng: random.Random, agent: str) -> list[Step]:
    (request, planned), topic = rng.choice(list(_JOBS[agent].items())), rng.choice(_TOPICS[agent])
    usual = " ".join(_JOBS[agent].values()).split()
    steps = []
    for tool in planned.split():
        if rng.random() < _STRAYS:
            steps.append(Step(calls=[_call(rng, rng.choice(usual), topic)]))
        steps.append(Step(calls=[_call(rng, tool, topic)]))
    steps.append(Step(text=f"Done: {sentence(rng, 40)}."))
    steps[0].user = f"{request.format(topic)} (ref. {rng.randrange(10**4, 10**5)})"
    return steps


def _call(rng: random.Random, tool: str, topic: str) -> Call:
    arguments = {"command": rng.choice(_COMMANDS)} if tool == "terminal" else {"about": topic}
    # Repeated rows stand for a long result, and pack into next to nothing.
    result = "\n".join([sentence(rng, 12)] * rng.randint(2, 70))
    return Call(_FULL_NAMES[tool], compact(arguments), f"call_{rng.getrandbits(24):x}", result, True)


def _tokens(*texts: str | None) -> int:
    return round(sum(len(text or "") for text in texts) / _BYTES_PER_TOKEN)


def _count_tokens(runs: list[Conversation]) -> None:
    """As a provider would with a 5-minute cache, and breakpoints after the system prompt and at the prompt's end."""
    definitions, agent_last_called = _tokens(compact(catalog())), dict.fromkeys(_JOBS, 0.0)
    in_order = sorted(
        (step.at or 0.0, number, index) for number, run in enumerate(runs) for index, step in enumerate(run.steps)
    )
    for now, number, index in in_order:
        run = runs[number]
        step, start = run.steps[index], definitions + _tokens(run.steps[0].system)
        prompt, read = start, start if now - agent_last_called[run.agent] <= _CACHE_SECONDS else 0
        if index:
            before = run.steps[index - 1]
            prompt = before.input_tokens + before.output_tokens + _tokens(*(call.result for call in before.calls))
            read = before.input_tokens if now - before.at <= _CACHE_SECONDS else read
        step.input_tokens = prompt + _tokens(step.user)
        step.cache_read, step.cache_write = read, step.input_tokens - read
        step.output_tokens = 40 + _tokens(step.text, *(call.arguments for call in step.calls))
        agent_last_called[run.agent] = now
