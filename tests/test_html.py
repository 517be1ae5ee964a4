"""The HTML pages, in a real browser."""

import re
from pathlib import Path

import pytest

import jevbench
from benchmarks.synthetic import Shape, conversations
from jevbench.report.document import Axis, Bar, Bars, Confusion, Document, Grid, Point, Scatter
from jevbench.report.html import as_html
from tests.browser import Browser, needs_chromium
from tests.helpers import TRACES, messages, needs_traces, tool, write_brabo, write_json, write_log, write_runs
from tests.test_cli import HOSTILE
from tests.test_diagnose import emitting, hypothesis

pytestmark = needs_chromium
A4 = 718  # pixels, between margins of 1 cm

FAULTS = """
all("main details:not(.miss)").concat(all(".miss").slice(0, 5)).forEach((details) => (details.open = true));
const faults = [], width = document.documentElement.clientWidth;
if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
for (const frame of all(".table, figure, .tiles > div, .miss[open]")) {
  if (frame.scrollWidth > frame.clientWidth + 1) faults.push(`cut: ${frame.textContent.trim().slice(0, 60)}`);
}
for (const frame of all("figure, .tiles")) {
  const boxes = [], walker = document.createTreeWalker(frame, NodeFilter.SHOW_TEXT), range = new Range();
  while (walker.nextNode()) {
    const text = walker.currentNode.data.trim();
    range.selectNode(walker.currentNode);
    if (text) boxes.push(...[...range.getClientRects()].map((box) => [box, text]));
  }
  const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
  boxes.forEach(([a, first], place) => {
    for (const [b, second] of boxes.slice(place + 1)) {
      if (shared(a, b, "left", "right") > 2 && shared(a, b, "top", "bottom") > 2) faults.push(`${first} on ${second}`);
    }
  });
}
return faults;
"""
SHOWN = """
await new Promise((done) => setTimeout(done, 50));
return [all(".miss:not([hidden])").length, all("output")[0].textContent, all("select")[0].selectedIndex];
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    yield (running := Browser(tmp_path_factory.mktemp("browser")))
    running.close()


def assert_nothing_is_cut_or_covered(browser, page):
    browser.open(page)
    for width, media in ((390, "screen"), (700, "screen"), (1280, "screen"), (A4, "print")):
        browser.show_as(width, media)
        assert browser.run(FAULTS) == [], (width, media)


def choose(name, index):
    return f"""
    const filter = all("select[name={name}]")[0];
    filter.selectedIndex = {index};
    filter.dispatchEvent(new Event("change", {{bubbles: true}}));
    """


def test_the_demo_is_a_short_page_with_its_evidence_in_reach(cli, browser):
    cli("report", "--with-text", "--output", "report.html")
    browser.show_as(1280)
    browser.open("report.html")
    titles = browser.run(
        "return all('figure').filter((f) => f.checkVisibility()).map((f) => f.querySelector('b').innerText)"
    )
    assert titles == [
        *("From today's bill to the plan's", "By content", "Cache misses, by cause"),
        *("Costliest MCP servers", "Costliest tools", "By day"),
    ]
    assert browser.run("return document.documentElement.scrollHeight") < 4000
    for width in (1280, 390):
        browser.show_as(width)
        in_view = """
        scrollTo(0, 2500);
        return all("nav").filter((nav) => nav.offsetHeight).map((nav) => nav.getBoundingClientRect().top);
        """
        assert browser.run(in_view) == [0]
    printed = "dispatchEvent(new Event('beforeprint')); return all('.part:not([open]), .miss[open]').length"
    assert browser.run(printed) == 0
    assert_nothing_is_cut_or_covered(browser, "report.html")


def test_charts_agree_with_the_text_and_mark_the_plan(cli, browser):
    found = cli("report", "--json", "--output", "report.html")
    bill, plan = found.json["bill"]["total_usd"], found.json["verdict"]["plan"]
    browser.show_as(1280)
    browser.open("report.html")
    bars = browser.run("""
    return [...all("figure")[0].querySelectorAll("li")].map((bar) =>
      [bar.querySelector(".value").innerText, bar.querySelector(".fill").offsetWidth / bar.offsetWidth]);
    """)
    savings = {action["action"]: action["saving_usd"] for action in found.json["verdict"]["actions"]}
    wanted = [bill, savings["long_cache"], savings["preload"], bill - plan["saving_usd"]]
    assert [text.strip("−") for text, _ in bars] == [f"US$ {usd:.2f}" for usd in wanted]
    assert [width for _, width in bars] == pytest.approx([usd / bill for usd in wanted], abs=0.005)
    marked = browser.run("return all('tr.plans, li.plans').map((each) => each.textContent)")
    assert len(marked) >= 3 and all("P8" in text for text in marked) and f"{wanted[-1]:.2f}" in marked[0]
    errors = browser.run("return all('.confusion .wrong').reduce((sum, cell) => sum + Number(cell.textContent), 0)")
    assert errors == sum(row["value"] for row in found.rows("error_pair")) > 0
    assert browser.run("return all('.code code').map((code) => code.textContent)")[1:] == [
        "jevbench export --output router.json",
        'import jevbench\nrouter = jevbench.Router.load("router.json")  # once, at start-up\n'
        'body, decision = router.prepare(request, agent="coder")  # at each call',
    ]


def test_the_page_works_offline_and_names_stay_text(cli, server, browser):
    runs = list(conversations(Shape(steps=500, schema_fields=1, noise=0.2)))
    for run in runs:
        run.agent = run.agent.replace("coder", HOSTILE)
        run.steps[-1].text = run.steps[0].calls[0].result = f"</pre></script>{HOSTILE}"
    log = write_runs("log.jsonl", runs)
    server.agent = emitting(lambda context, _: [hypothesis(context, suggestion=HOSTILE)])
    cli("psicologo", log, "--limite", 1, "--chat-endpoint", server.chat_url)
    cli("report", log, "--router", "previous", "--with-text", "--output", "report.html")
    assert not re.search(r'(src|href)="(?!#)', Path("report.html").read_text())
    assert_nothing_is_cut_or_covered(browser, "report.html")
    assert browser.run("return [document.images.length, document.body.textContent.includes('<img src=x')]") == [0, True]
    assert browser.run("all('article a')[0].click(); return all(':target')[0].className") == "event cited"

    every = browser.run(SHOWN)[0]
    by_agent = [browser.run(choose("agent", index) + SHOWN)[0] for index in (1, 2, 3)]
    assert sum(by_agent) == every and min(by_agent) > 0
    Path("other.html").write_text("Elsewhere.")
    browser.open("other.html")
    browser.back()
    assert browser.run(SHOWN) == [by_agent[2], f"{by_agent[2]} shown", 3]


def test_a_missed_step_reads_as_a_conversation(cli, browser):
    def run(number):
        turns = [("look", {"path": "a.txt"}, "one\ntwo"), "look", ("send", {"to": 'Ann "A"', "copies": 2}, "sent")]
        return {
            "task_id": number,
            "tools": list(map(tool, ("look", "send"))),
            "messages": messages(*turns, request=f"Mail it {number}."),
        }

    log = write_json("log.json", list(map(run, range(12))))
    cli("report", log, "--router", "previous", "--with-text", "--output", "report.html")
    browser.show_as(1280)
    browser.open("report.html")
    text = browser.run("all('details').forEach((each) => (each.open = true)); return all('.miss')[0].innerText")
    assert " ".join(text.split()).partition("Request ")[2].rpartition(" Step ")[0] == (
        "Mail it 0. Agent called look path a.txt one two Agent called look fine "
        'Router expected look Tools at hand (1) look Agent needed send missed to Ann "A" copies 2'
    )


def test_with_no_miss_there_is_no_explorer():
    runs = [
        {"task_id": n, "tools": [tool("a"), tool("b")], "messages": messages("a", "a", request=f"Job {n}")}
        for n in range(12)
    ]
    page = jevbench.analyze(write_json("log.json", runs), router="previous").to_html(with_text=True)
    assert ">Missed steps<" not in page and "<select" not in page


def test_charts_and_tables_hold_crowded_and_extreme_figures(browser):
    name, points = "mcp__" + "very_long_name" * 6, [Point(f"P{n}", 0.0, 1e6, "US$ 1,000,000.00") for n in range(12)]
    days = [Bar(f"2026-01-{day:02}", day, "US$ 123,456.78") for day in range(1, 32)]
    blocks = [
        Scatter("All in one place", "", points, Axis("x"), Axis("y")),
        Scatter("Tiny", "", [Point(name, -0.004, 0.0001, "a"), Point("b", 0.002, 0.00012, "b")], Axis("x"), Axis("y")),
        Bars("A month", "", days, upright=True),
        Bars("A week", "", days[:8], upright=True),
        Bars("Names", "", [Bar(name, 0, "US$ 0.00", "0%")]),
        Confusion("Counts", "", [name] * 11, [123_456] * 11, [[9_999] * 11] * 11),
        Grid("Wide", [name[:12]] * 9, [[name, *["1,000,000/2,000,000 = 50% (50–50) [49–51]"] * 8]]),
    ]
    Path("page.html").write_text(as_html(Document("Extremes", blocks)))
    assert_nothing_is_cut_or_covered(browser, "page.html")


@pytest.mark.parametrize("command", ["report", "compare", "bill"])
def test_other_pages_fit(cli, browser, command):
    if command == "report":
        sources = [*write_brabo(steps=200), "--chat-model", "claude-sonnet-4-6", "--by", "agent"]
    elif command == "bill":
        sources = ["demo", "--by", "tool"]
    else:
        sources = [write_log(f"{name}.jsonl", steps=150, cached=name == "after") for name in ("before", "after")]
    cli(command, *sources, "--output", "page.html")
    assert_nothing_is_cut_or_covered(browser, "page.html")
    assert browser.run("return all('figure').length")


@needs_traces
@pytest.mark.parametrize("log", ["claude-code", "large-catalog/livemcpbench.jsonl.gz"])
def test_pages_of_real_logs_fit(cli, browser, log):
    large = ["--catalog", TRACES / "catalogs" / "livemcpbench.json", "--chat-model", "claude-sonnet-4-5"]
    cli("report", TRACES / log, *(large if "large" in log else []), "--with-text", "--output", "page.html")
    assert_nothing_is_cut_or_covered(browser, "page.html")
