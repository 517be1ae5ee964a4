"""The default report, as a stranger reads it."""

import io
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

import jevbench
from benchmarks import formats
from jevbench.report import numbers, render, terminal
from jevbench.report.document import Code, Document, Grid, Heading, Items, Names, Prose, Text
from jevbench.routers.builtin import BuiltIn
from tests.bills import anthropic, logged, run, sized_tool, warm
from tests.helpers import TRACES, needs_traces, write_log

TOOLS = [sized_tool(name) for name in "abcd"]
JARGON = r"\bP\d\b|\b(local|markov|jev|tuning|validation|policy|coverage|interval|degrees|sensitivity|executions?)\b|×"

ONE_CHANGE = """\
jevbench report: log
These 12 runs cost US$ 0.74, on 2027-01-15.
One change would save about US$ 0.63 of that (85%).

What to do
1. Turn prompt caching on.
   Saves US$ 0.63 (85% of today's bill), with no extra model calls.

How sure this is
A forecast from replaying the log: 82% to 86% of today's bill is saved, from
worst to best assumptions.

How to do it
Set a cache breakpoint on the request, and a second one on the last block of the
system prompt. Without the second, one run cannot reuse the tools and system
prompt that another has cached. Where a host refuses the first, put it on the
last block of the last message. On Anthropic's Messages API:
{"cache_control": {"type": "ephemeral"},
 "system": [{"type": "text", "text": "YOUR PROMPT", "cache_control": {"type": "ephemeral"}}]}
Or leave the change to `jevbench export`, whose file can also check the saving
on live traffic.
"""
NOTHING_TO_GAIN = """\
jevbench report: log
These 24 runs cost US$ 28.98, on 2027-01-15.
No change to the cache or the tools would save enough to be worth making.
"""
NO_PRICES = """\
jevbench report: log
These 3 runs made 6 model calls, at an unknown cost.
Without prices, no saving can be forecast.
No price is known for unheard-of: give --chat-model NAME, or --price
MODEL=IN/OUT[/READ/WRITE].
"""
DEMO = """\
jevbench report: demo (synthetic data)
These 87 runs cost US$ #, from 2026-09-21 to 2026-09-27.
Two changes would save about US$ # of that (#%).

What to do
1. Keep the cache for 1 hour instead of 5 minutes.
   Saves US$ # (#% of today's bill), with no extra model calls.
2. Keep few tools loaded, and let a router add the others as they are needed.
   Saves another US$ # (#% of today's bill), with # more calls a run. A
   router is a small model that guesses which tools each call will need.

How sure this is
A forecast from replaying the log: #% to #% of today's bill is saved, from
worst to best assumptions. Change 2 was chosen on half of the tasks, and held on
the other half.

How to do it
Change 1: Add the lifetime to every cache breakpoint, since a long one may not
follow a short one:
{"cache_control": {"type": "ephemeral", "ttl": "1h"}}
Change 2: This needs Anthropic's Messages API: a gateway's chat API will not do.
Run `jevbench export`, and prepare each request:
jevbench export demo --timezone UTC --output router.json
import jevbench
router = jevbench.Router.load("router.json")  # once, at start-up
body, decision = router.prepare(request, agent="coder")  # at each call
• Tools to keep loaded for coder
• Tools to keep loaded for support
"""


def on_screen(shown, full=False):
    console = Console(file=io.StringIO(), width=80)
    terminal.print_to_terminal(shown if isinstance(shown, Document) else shown.document(full=full), console)
    return "".join(f"{line.rstrip()}\n" for line in console.file.getvalue().splitlines())


def first_screen(analysis):
    return on_screen(analysis).partition("\nWhere the money goes")[0].partition("\nEvidence")[0]


def analyze(runs, **options):
    return jevbench.analyze(logged(runs), timezone="UTC", **options)


def assert_a_stranger_can_read(analysis):
    screen, markdown = on_screen(analysis), analysis.to_markdown()
    next_command = 3
    assert sum(max(1, -(-len(line) // 80)) for line in screen.splitlines()) + next_command < 60
    assert len(markdown.splitlines()) < 60
    prose = re.sub(r"(?s)```.*?```", "", markdown.partition("## Evidence")[0])
    assert not re.findall(JARGON, prose.replace("settings.local.json", ""))
    assert not re.search(r"\brouter\b", prose) or "small model that guesses" in prose
    whole = analysis.to_markdown(full=True)
    assert not re.search(r"and \d+ more\b|responder_sem", markdown + whole)
    assert set(re.findall(r"US\$ \\?<?[\d,]+\.(\d*)", markdown + whole)) <= {f"{cents:02}" for cents in range(100)}
    for action in analysis.plan.actions:
        for name in (name for names in action.tools.values() for name in names):
            assert name in whole.replace("\\", "") and (name in screen or "--full" in first_screen(analysis))


def test_one_change_worked_by_hand():
    """48 calls of 5,000 to 5,300 tokens at US$ 3 a million, none of them cached."""
    usages = [anthropic(plain=5000 + 100 * step) for step in range(4)]
    analysis = analyze(run(number, "abcd", usages, TOOLS, gaps=[5] * 4) for number in range(12))
    assert first_screen(analysis) == ONE_CHANGE


def test_with_nothing_to_gain_it_says_so_in_a_sentence():
    usages = [usage | {"output_tokens": 20_000} for usage in warm(4, 5000)]
    runs = (run(number, "abcd", usages, TOOLS, gaps=[5] * 4) for number in range(24))
    assert first_screen(analyze(runs)) == NOTHING_TO_GAIN


def test_the_demo_ends_in_a_router_and_a_cache_step():
    analysis = jevbench.analyze("demo", timezone="UTC")
    assert [action.action for action in analysis.plan.actions] == ["long_cache", "preload"]
    figures = re.compile(r"(?<![\w-])\d+(\.\d+|(?=%))")  # they move with the forecast
    words = " ".join(re.sub(r"(• Tools to keep loaded for \w+)[^•]*", r"\1 ", first_screen(analysis)).split())
    assert figures.sub("#", words) == " ".join(DEMO.split())
    assert re.search(r"(?s)plain tool search.*search \+ fitted set.*search \+ router ← the plan", on_screen(analysis))
    assert_a_stranger_can_read(analysis)


def test_a_bill_that_is_not_recorded_is_called_so_and_its_assumption_is_said():
    runs = [run(number, "abcd", [None] * 4, TOOLS) for number in range(12)]
    estimated, repriced = (
        " ".join(first_screen(analyze(runs, chat_model=model)).split()) for model in (None, "claude-haiku-4-5")
    )
    assert "These 12 runs cost an estimated US$ " in estimated and "The log has no dates." in estimated
    assert "assumes that caching is off today, since the log has no cache counts." in estimated
    assert re.search(r"would cost an estimated US\$ [\d.]+ on claude-haiku-4-5: a hypothetical bill", repriced)


def test_without_prices_it_names_the_remedy():
    assert first_screen(analyze(run(n, "ab", [None] * 2, TOOLS, model="unheard-of") for n in range(3))) == NO_PRICES


def test_a_change_that_waits_is_named_with_what_is_missing():
    tools = [*TOOLS, *(sized_tool(f"mcp__idle__{number}") for number in range(20))]
    runs = (run(n, "abcd", list(warm(4, 25_000, first_run=n == 0)), tools, gaps=[5] * 4) for n in range(6))
    screen = " ".join(first_screen(analyze(runs)).split())
    assert "No change can be advised yet. Not advised yet •" in screen and "What to do" not in screen
    assert re.search(r"It might save US\$ [\d.]+, with .* too few to be sure: record about \d+ more", screen)


def test_many_agents_with_long_lists_still_fit_and_say_where_the_lists_are():
    def runs():
        for number in range(12 * 30):
            used = [f"tool_with_a_long_name_{number % 12}_{place}" for place in range(6)]
            tools = [sized_tool(name, 60) for name in used] + [sized_tool(f"idle_{n}", 500) for n in range(8)]
            yield run(number, used, [anthropic(plain=5000)] * 6, tools, agent=f"agent-{number % 12}")

    analysis = analyze(runs())
    assert len(analysis.plan.actions[-1].agents) == 12 and "which --full gives" in " ".join(on_screen(analysis).split())
    assert_a_stranger_can_read(analysis)


@needs_traces
@pytest.mark.parametrize(
    ("log", "catalog", "model"),
    [
        ("large-catalog/livemcpbench.jsonl.gz", "livemcpbench", "claude-sonnet-4-5"),
        ("large-catalog/workbench.jsonl.gz", None, "claude-sonnet-4-5"),
        ("mcp-claude-code/browser", "chrome-devtools", None),
        ("mcp-claude-code/github", "github", None),
        ("claude-code", None, None),
        ("moatless", None, None),
    ],
)
def test_real_logs(log, catalog, model):
    catalogs = [TRACES / "catalogs" / f"{catalog}.json"] if catalog else []
    assert_a_stranger_can_read(jevbench.analyze(TRACES / log, catalog=catalogs, chat_model=model))


@pytest.fixture
def trained(monkeypatch):
    asked, answers = set(), BuiltIn.answers
    monkeypatch.setattr(BuiltIn, "answers", lambda self, *given: asked.add(given[0]) or answers(self, *given))
    return asked


@pytest.mark.parametrize(
    ("options", "trains"),
    [
        *((options, False) for options in ("", "--by agent", "--by day", "--output report.md")),
        *((options, True) for options in ("--full", "--json", "--router local", "--output report.html")),
    ],
)
def test_a_clients_report_trains_routers_only_when_asked(cli, trained, options, trains):
    cli("report", write_log("session.jsonl", formats.claude_code, steps=60, cached=True), *options.split())
    assert "local" in trained if trains else not trained


def test_no_router_is_trained_where_none_could_pay(trained):
    analysis = analyze(run(n, "ab", [anthropic(plain=9000, output=90_000)] * 2, TOOLS) for n in range(12))
    assert "Even a perfect, free router" in analysis.to_markdown() and not trained


def test_a_clients_report_loads_no_slow_library():
    write_log("session.jsonl", formats.claude_code, steps=60, cached=True, idle_tools=0)
    program = "from jevbench.cli.main import main\ntry: main(['report', 'session.jsonl'])\n"
    program += "finally: import sys; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "Where the money goes" in output and not {"duckdb", "scipy", "jinja2", "httpx"} & set(output.split())


def test_a_text_reply_reads_as_no_tool_and_keeps_its_name_in_json(cli, log):
    full = cli("report", log, "--full").out
    assert "| no tool |" in full and "responder_sem_ferramenta" not in full
    assert "responder_sem_ferramenta" in {row["label"] for row in cli("report", log, "--json").rows("error_pair")}


@given(st.lists(st.text('ab `~#*\\"{}<>|-', max_size=120), min_size=1, max_size=4))
def test_lines_to_paste_come_out_as_they_are(lines):
    text = "\n".join(lines)
    blocks = [Text("Before."), Code(text, "json"), Names("Tools", ["a"]), Code(text), Grid("", ["h"], [["1"]])]
    tokens = MarkdownIt("commonmark").enable("table").parse(render.as_markdown(Document("", blocks)))
    assert [token.content for token in tokens if token.type == "fence"] == [f"{text}\n"] * 2
    assert [token.content for token in tokens if token.type == "inline"] == ["Before.", "Tools: a", "h", "1"]
    assert on_screen(Document("", [Code(text)])).splitlines() == [line.rstrip() for line in lines]


def test_only_our_own_words_can_mark_code():
    document = Document("", [Text(Prose("Set `a`.")), Text(Prose("Set ") + "`a`.")])
    assert render.as_markdown(document) == "Set `a`.\n\nSet \\`a\\`.\n"


@given(st.lists(st.sampled_from(["US$ 1.00", "a-b", "x" * 90, "some words"]), min_size=1, max_size=30).map(" ".join))
def test_the_height_is_that_of_the_screen(text):
    blocks = [Heading("A"), Text(text), Items([text]), Grid("B", ["h"], [["1"], ["2"]])]
    screen = on_screen(Document("", blocks))
    assert terminal.height(blocks, 80) == len(screen.splitlines()) and "US$\n" not in screen


def test_money_has_one_format():
    amounts = [0, 0.004, 0.138, 1234.5]
    assert list(map(numbers.usd, amounts)) == ["US$ 0.00", "US$ <0.01", "US$ 0.14", "US$ 1,234.50"]
    assert list(map(numbers.usd_each, (0.00004, 0.5))) == ["US$ 0.04 per 1,000", "US$ 0.50 each"]
