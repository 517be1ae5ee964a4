"""`jevbench bill`, periods, and the computed cost in SQL."""

import csv
import io
import os
import time
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jevbench
from benchmarks import formats
from jevbench.analysis.billing import COLUMNS
from jevbench.cost.costs import Replay
from jevbench.report.numbers import abbreviated
from jevbench.snapshot import usage
from tests.bills import SONNET, anthropic, logged, run, sized_tool, warm
from tests.helpers import TRACES, needs_traces, write_log

TOOLS = [sized_tool(name) for name in ("a", "b", "mcp__shop__c", "mcp__shop__d")]


def dated(number, *times, model=SONNET, **about):
    """Each step costs US$ 0.03 on Sonnet."""
    record = run(number, "a" * len(times), [anthropic(10_000) for _ in times], TOOLS, model, **about)
    for message, moment in zip(record["messages"][2::2], times, strict=True):
        message["timestamp"] = moment
    return record


def by_name(found):
    return {row[found["by"]]: row["usd"] for row in found["rows"]}


@pytest.fixture
def zone():
    """Sets this machine's time zone."""
    before = os.environ.get("TZ")

    def move_to(name):
        os.environ.pop("TZ", None)
        os.environ.update({"TZ": name} if name else {})
        time.tzset()

    yield move_to
    move_to(before)


@pytest.fixture
def march():
    """Berlin's clocks go forward on the 29th."""
    return logged(
        [
            dated(0, "2026-03-28T22:59:00Z", "2026-03-28T23:00:00Z", project="shop"),
            dated(1, "2026-03-29T21:59:00Z", "2026-03-29T22:00:00Z", project="shop"),
            dated(2, None),
        ]
    )


def test_days_are_those_of_one_named_zone(cli, march, zone):
    in_berlin = {"(no date)": 0.03, "2026-03-28": 0.03, "2026-03-29": 0.06, "2026-03-30": 0.03}
    zone("Europe/Berlin")
    found = cli("bill", march, "--json").json
    assert by_name(found) == pytest.approx(in_berlin) and found["total_usd"] == pytest.approx(0.15)
    assert found["period"] == {
        "first": "2026-03-28T23:59:00+01:00",
        "last": "2026-03-30T00:00:00+02:00",
        "timezone": "Europe/Berlin",
    }
    in_utc = cli("bill", march, "--timezone", "UTC").out
    assert "US$ 0.15 for 5 steps in 3 sessions, from 2026-03-28 to 2026-03-29 (time zone UTC)." in in_utc
    assert (
        "| day | steps | input | cache write | cache read | output | US$ | share |\n"
        "| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |\n"
        "| (no date) | 1 | 10.0k | 0 | 0 | 0 | 0.03 | 20% |\n"
        "| 2026-03-28 | 2 | 20.0k | 0 | 0 | 0 | 0.06 | 40% |\n"
        "| 2026-03-29 | 2 | 20.0k | 0 | 0 | 0 | 0.06 | 40% |\n"
        "| total | 5 | 50.0k | 0 | 0 | 0 | 0.15 | 100% |\n"
    ) in in_utc
    zone("Asia/Tokyo")
    assert by_name(jevbench.bill(march, timezone="Europe/Berlin").to_dict()) == pytest.approx(in_berlin)


@pytest.mark.parametrize(
    ("period", "steps"),
    [
        ("--since 2026-03-29", 3),
        ("--until 20260329", 3),
        ("--since 2026-03-29 --until 2026-03-29", 2),
        ("--until 2026-03-29T23:59", 2),
        ("--since 2026-03-29T22:00Z", 1),
    ],
)
def test_every_command_keeps_to_the_period(cli, march, period, steps):
    given = [march, *period.split(), "--timezone", "Europe/Berlin"]
    bill = cli("bill", *given, "--json")
    assert bill.json["total_usd"] == pytest.approx(0.03 * steps)
    assert "with no time: 1 step" in bill.err and period in bill.err
    assert len(cli("steps", *given, "--json").lines) == steps
    for view in ("steps", "calls"):
        assert cli("sql", f"SELECT count(*) AS n FROM {view}", *given, "--json").json == [{"n": steps}]
    report = cli("report", *given, "--router", "previous", "--json").json
    assert report["snapshot"]["steps"] == steps and report["bill"]["total_usd"] == pytest.approx(0.03 * steps)
    cli("import", *given)
    assert cli("bill", "--json").json["total"]["steps"] == steps
    assert cli("bill", march, "--json").json["total"]["steps"] == 5


def test_every_command_that_reads_logs_takes_a_period():
    import typer

    from jevbench.cli.main import application

    commands = typer.main.get_command(application()).commands.values()
    options = [{name for option in command.params for name in option.opts} for command in commands]
    readers = [names for names in options if "--catalog" in names]
    assert len(readers) > 9 and all({"--since", "--until", "--timezone"} <= names for names in readers)


def test_python_takes_dates_and_datetimes(march):
    since, until = date(2026, 3, 29), datetime(2026, 3, 29, 22, tzinfo=UTC)
    assert jevbench.analyze(march, since=since, until=until, timezone="UTC").bill.total_usd == pytest.approx(0.03)
    table = jevbench.bill(march, by="project", since=since, timezone="UTC")
    assert table.rows.select("project", "steps").rows() == [("shop", 2)] and table.total_usd == pytest.approx(0.06)


def test_an_undated_step_goes_with_the_one_before_it(cli):
    log = logged([dated(0, None, "2026-03-01T12:00:00Z", None, "2026-03-02T12:00:00Z")])
    assert by_name(cli("bill", log, "--timezone", "UTC", "--json").json) == pytest.approx(
        {"2026-03-01": 0.09, "2026-03-02": 0.03}
    )


def test_an_empty_period_is_a_bill_of_nothing_and_no_report(cli, march):
    for by in COLUMNS:
        found = cli("bill", march, "--since", "2027-01-01", "--by", by, "--json").json
        assert (found["total_usd"], found["rows"]) == (0, [])
    assert jevbench.bill(march, since="2027-01-01").rows.is_empty()
    error = cli("report", march, "--since", "2027-01-01", "--timezone", "UTC", code=2).err
    assert "run from 2026-03-28 22:59 to 2026-03-29 22:00" in error


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("--since March", "such as 2026-03-01"),
        ("--until 9999-12-31", "such as 2026-03-01"),
        ("--since 2026-03-02 --until 2026-03-01", "is not before"),
        ("--timezone berlin", "Europe/Berlin"),
        ("--timezone ../x", "UTC"),
        ("--by sever", "Did you mean server?"),
        ("--csv --json", "neither"),
        ("--since 2026-03-01", "has a time"),
    ],
)
def test_a_slip_gets_its_remedy(cli, arguments, remedy):
    assert remedy in cli("bill", logged([dated(0, None)]), *arguments.split(), code=2).err


def test_a_period_that_cuts_a_run_changes_no_cause_and_no_content(cli):
    """The result of `a` is written before midnight, and read twice after it."""
    turns = [("a", {}, "x" * 33_000), ("b", {}, ""), ("b", {}, ""), ("b", {}, "")]
    usages = [anthropic(written=4100), anthropic(read=4100, written=10_002)]
    usages += [anthropic(read=14_102, written=1), anthropic(read=14_103, written=1)]
    log = logged([run(0, turns, usages, TOOLS, gaps=[0, 10, 10, 10])])
    cut = datetime.fromtimestamp(1.8e9 + 15, UTC)
    whole, early, late = (jevbench.analyze(log, **period).bill for period in ({}, {"until": cut}, {"since": cut}))
    assert late.by_content["tool_results"] == pytest.approx(10_000 * 2 * 0.1 * 3e-6, rel=0.001)
    assert not any(late.cache_misses.values()) and early.cache_misses == whole.cache_misses
    assert {kind: usd + late.by_content[kind] for kind, usd in early.by_content.items()} == pytest.approx(
        whole.by_content, abs=1e-12
    )
    assert jevbench.analyze(log, where="row >= 2").bill == late


def test_tools_and_servers_have_their_definitions_and_results(cli):
    turns = [("mcp__shop__c", {}, "x" * 3300), None]
    usages = [anthropic(written=4103), anthropic(read=4103, written=1005)]
    log = logged([run(0, turns, usages, TOOLS)])
    shop, own, rest = cli("bill", log, "--by", "server", "--json").json["rows"]
    definitions, results = 2000 * 1.35 * 3e-6, 1000 * 1.25 * 3e-6
    assert (shop["server"], shop["tools"], shop["calls"], own["server"]) == ("shop", 2, 1, "(built in)")
    assert (shop["loaded_usd"], shop["deferred_usd"], shop["results_usd"]) == pytest.approx((definitions, 0, results))
    assert (rest["server"], rest["usd"]) == ("(everything else)", pytest.approx((103 * 1.35 + 5 * 1.25) * 3e-6))


def test_side_work_goes_to_its_own_model_and_to_its_steps_session(cli):
    side = {"type": "advisor_message", "model": "claude-haiku-4-5", "input_tokens": 50_000, "output_tokens": 1000}
    usage = anthropic(5000) | {"iterations": [side, {"type": "message", "input_tokens": 5000, "output_tokens": 0}]}
    log = logged([run(0, "a", [usage], TOOLS, session_id="s")])
    assert by_name(cli("bill", log, "--json").json) == pytest.approx({"claude-haiku-4-5": 0.055, SONNET: 0.015})
    assert by_name(cli("bill", log, "--by", "session", "--json").json) == pytest.approx({"s": 0.07})


def assert_every_table_adds_up(source):
    total = jevbench.analyze(source).bill.priced_usd
    for by in COLUMNS:
        table = jevbench.bill(source, by=by)
        assert total > 0 and table.rows["priced_usd"].min() >= 0, by
        assert table.rows["priced_usd"].sum() == pytest.approx(total, rel=1e-9), by


def test_every_table_adds_up_to_the_bill():
    assert_every_table_adds_up(write_log("log.jsonl", steps=200, cached=True))


@needs_traces
@pytest.mark.parametrize("name", ["claude-code", "codex-rollout", "mcp-claude-code/browser-search", "otel"])
def test_every_table_adds_up_on_real_logs(name):
    assert_every_table_adds_up(TRACES / name)


def test_a_call_with_no_price_is_unknown_and_never_zero(cli):
    mystery = dated(1, "2026-03-01T13:00:00Z", model="mystery") | {"tools": [*TOOLS, sized_tool("only_here")]}
    log = logged([dated(0, "2026-03-01T12:00:00Z"), mystery])
    by_model = cli("bill", log, "--by", "model", "--json").json
    assert by_name(by_model) == {SONNET: pytest.approx(0.03), "mystery": None} and by_model["total_usd"] is None
    by_day = cli("bill", log).out
    assert "At least US$ 0.03 " in by_day and "| 0.03 + unknown |" in by_day and "--price" in by_day
    by_tool = by_name(cli("bill", log, "--by", "tool", "--json").json)
    assert by_tool["only_here"] is None and by_tool["(calls with no price)"] is None and by_tool["b"] > 0
    rows = list(csv.DictReader(io.StringIO(cli("bill", log, "--by", "model", "--csv").out)))
    assert [(row["usd"], row["unpriced_calls"]) for row in rows if row["model"] == "mystery"] == [("unknown", "1")]
    assert cli("bill", log, "--price", "mystery=1/2", "--json").json["total_usd"] == pytest.approx(0.04)
    for by in COLUMNS:
        alone = cli("bill", log, "--where", "model = 'mystery'", "--by", by).out
        assert "An unknown cost" in alone and "0.00" not in alone, by


def test_sql_has_each_steps_computed_cost(cli):
    log = logged([dated(0, "2026-03-01T23:00:00Z"), dated(1, "2026-03-01T12:00:00Z", model="mystery")])
    query = "SELECT cost, computed_cost AS usd, day::TEXT AS day, local_day::TEXT AS local FROM steps ORDER BY row"
    assert cli("sql", query, log, "--timezone", "Asia/Tokyo", "--json").json == [
        {"cost": None, "usd": pytest.approx(0.03), "day": "2026-03-01", "local": "2026-03-02"},
        {"cost": None, "usd": None, "day": "2026-03-01", "local": "2026-03-01"},
    ]
    dear = ["--where", "computed_cost > 0.05", "--price", "mystery=9/9"]
    assert by_name(cli("bill", log, *dear, "--by", "model", "--json").json) == {"mystery": pytest.approx(0.09)}


def test_a_long_table_is_cut_short_and_still_adds_up(cli):
    runs = [run(n, "a", [anthropic(10_000 * (n + 1))], TOOLS, session_id=f"s{n}") for n in range(30)]
    log = logged(runs)
    short = cli("bill", log, "--by", "session", "--price", "3/15").out
    assert "| s29 | 1 | 0.90 |" in short and "| (10 others) | 10 | 1.65 |" in short and "| s9 |" not in short
    assert "| s0 |" in cli("bill", log, "--by", "session", "--full").out
    assert len(cli("bill", log, "--by", "session", "--csv").out.splitlines()) == 31


def test_report_by_day_is_one_short_table(cli):
    log = logged([dated(day, f"2026-{1 + day // 25:02}-{1 + day % 25:02}T12:00:00Z") for day in range(50)])
    plain, by_day = (cli("report", log, "--router", "previous", *by).out for by in ([], ["--by", "day"]))
    assert "| (19 others) | 19 |" in by_day and "`jevbench bill`" in by_day
    assert len(by_day.splitlines()) - len(plain.splitlines()) < 45


def test_names_from_logs_stay_text(cli):
    name = '=cmd|"/c calc"!A1,<script>x</script>'
    log = logged([run(0, "ab", list(warm(2, 4003, first_run=True)), TOOLS, project=name)])
    assert list(csv.reader(io.StringIO(cli("bill", log, "--by", "project", "--csv").out)))[1][0] == f"'{name}"
    assert cli("bill", log, "--by", "project", "--json").json["rows"][0]["project"] == name
    cli("bill", log, "--by", "project", "--output", "bill.html")
    assert "<script>x" not in Path("bill.html").read_text() and "calc" in Path("bill.html").read_text()


@given(st.integers(0, 10**13))
def test_an_abbreviated_count_is_within_half_a_percent(count):
    text = abbreviated(count).replace(",", "")
    size = {"k": 1e3, "M": 1e6, "B": 1e9}.get(text[-1], 1)
    assert float(text.rstrip("kMB")) * size == pytest.approx(count, rel=0.005) and len(text) <= 6


def test_the_sum_of_counted_tokens_needs_no_replay_and_equals_the_replayed_one(monkeypatch):
    write_log("log.jsonl", formats.claude_code, steps=80, seed=3, cached=True)
    with monkeypatch.context() as patch:
        patch.delattr(Replay, "today")
        patch.setattr(usage, "_of_prompts", lambda _: pytest.fail("columns about prompts were read"))
        total = jevbench.bill("log.jsonl").total_usd
    replayed = Replay(jevbench.analyze("log.jsonl")._costing.forecaster.workload).forecast.usd.sum()
    assert total > 0 and total == pytest.approx(replayed)
