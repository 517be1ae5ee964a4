"""Forecasts start from the recorded bill, and a plan holds only what saves."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jevbench
from jevbench.analysis.pricing import priced_workload
from jevbench.analysis.settings import Pricing
from jevbench.cost import levers
from jevbench.cost.assumptions import EVERY_SET
from jevbench.cost.bill import bill_of
from jevbench.cost.forecaster import Forecaster, Pull
from jevbench.cost.lever import Lever, Part
from jevbench.cost.trial import Outcome
from jevbench.prices import PriceBook
from tests.bills import anthropic, logged, run, sized_tool, warm
from tests.helpers import ROOT, TRACES, needs_traces

TOOLS = [sized_tool(name) for name in "abcd"]
ADVICE = ROOT.parent / "shared" / "cases" / "advice"
needs_cases = pytest.mark.skipif(not ADVICE.is_dir(), reason="../shared/cases is absent")


def analyze(runs, **options):
    return jevbench.analyze(logged(runs), **options)


def actions(analysis):
    return [action.action for action in analysis.plan.actions]


def assert_anchored(analysis):
    forecaster = Forecaster(priced_workload(analysis.lineup.table, Pricing(), PriceBook()))
    bill = bill_of(forecaster.costs)
    assert sum(line.usd for line in bill.lines.values()) == pytest.approx(bill.total_usd)
    assert sum(bill.by_content.values()) == pytest.approx(bill.total_usd) and min(bill.by_content.values()) >= 0
    for assumptions in EVERY_SET:
        assert forecaster.totals((), assumptions).usd.sum() == pytest.approx(bill.total_usd, rel=1e-6)


tokens = st.sampled_from([0, 3, 700, 5000, 40_000])
any_step = st.tuples(tokens, tokens, tokens, tokens, st.sampled_from([1, 200, 400, 5000]))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(any_step, min_size=1, max_size=5), min_size=1, max_size=4))
def test_with_no_lever_the_forecast_is_the_recorded_bill(drawn):
    runs = [
        run(n, "a" * len(steps), [anthropic(1 + s[0], *s[1:4], 9) for s in steps], TOOLS, gaps=[s[4] for s in steps])
        for n, steps in enumerate(drawn)
    ]
    assert_anchored(analyze(runs))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.tuples(tokens, st.integers(0, 60)), min_size=1, max_size=5), min_size=1, max_size=4))
def test_a_cache_with_intervals_is_anchored_wherever_its_reads_fall(drawn):
    def usage(plain, blocks):
        return {"prompt_tokens": 128 * blocks + plain + 1, "prompt_tokens_details": {"cached_tokens": 128 * blocks}}

    runs = [run(n, "a" * len(own), [usage(*step) for step in own], TOOLS, "gpt-5.5") for n, own in enumerate(drawn)]
    assert_anchored(analyze(runs))


@needs_traces
@pytest.mark.parametrize(
    "corpus", ["moatless", "mcp-claude-code/browser-search", "tau2-bench/claude-opus*", "claude-code"]
)
def test_real_bills_are_forecast_as_they_are(corpus):
    assert_anchored(jevbench.analyze(str(TRACES / corpus)))


@pytest.mark.parametrize(("model", "advice"), [("claude-sonnet-4-6", "enable_cache"), ("gpt-5.4", "fix_cache")])
def test_one_cache_hit_does_not_end_the_advice(model, advice):
    def saving(hit):
        usages = [
            [{"prompt_tokens": 9000 + 200 * step, "prompt_tokens_details": {"cached_tokens": 0}} for step in range(8)]
            for _ in range(12)
        ]
        usages[5][3]["prompt_tokens_details"]["cached_tokens"] = hit
        plan = analyze(run(n, "abcdabcd", usages[n], TOOLS, model) for n in range(12)).plan
        assert plan.actions[0].action == advice
        return 1 - plan.cost_ratio

    assert saving(0) > 0.7 and saving(1024) > 0.7


def idle_runs(gap, lifetime="written", hits=False, **about):
    """Runs of four steps, `gap` seconds apart. Unless it `hits`, each step writes its whole prompt."""
    for number in range(12):
        usages = [anthropic(**{lifetime: 20_000 + 100 * step}) for step in range(4)]
        if hits:
            usages[1:] = [anthropic(read=20_000 + 100 * step, **{lifetime: 100}) for step in range(3)]
        yield run(number + 1000 * number, "abcd", usages, TOOLS, gaps=[gap] * 4, **about)


def test_a_longer_lifetime_mends_what_expired():
    plan = analyze(idle_runs(600)).plan
    before = sum(20_000 + 100 * step for step in range(4)) * 1.25
    after = 20_000 * 2 + sum((20_000 + 100 * step) * 0.1 + 100 * 2 for step in range(3))
    assert [action.action for action in plan.actions] == ["long_cache"]
    assert plan.cost_ratio == pytest.approx(after / before) and plan.cost_ratio < plan.range[1] < 1


def test_a_miss_that_was_no_expiry_stays_a_miss_under_a_longer_lifetime():
    analysis = analyze(idle_runs(10))
    (row,) = analysis.scores.filter(metric="alternative_cost_ratio", action="long_cache").to_dicts()
    assert actions(analysis) == ["fix_cache"] and row["value"] > 1


def test_a_lever_is_for_the_agents_that_it_saves_on():
    busy, idle = idle_runs(10, "hourly", True, agent="busy"), idle_runs(600, "hourly", True, agent="idle")
    (action,) = analyze([*busy, *idle]).plan.actions
    assert (action.action, action.agents) == ("short_cache", ["busy"])
    assert action.saving_usd == pytest.approx(12 * 20_300 * (2 - 1.25) * 3e-6)


def test_one_agents_runs_do_not_vouch_for_cutting_anothers_tools():
    def runs(agent, numbers):
        return [each | {"agent": agent} for each in list(with_servers(numbers.stop))[numbers.start :]]

    (action,) = analyze([*runs("busy", range(100)), *runs("rare", range(100, 106))]).plan.actions
    assert action.agents == ["busy"]
    many_small = [each for start in range(0, 120, 6) for each in runs(f"agent{start}", range(start, start + 6))]
    verdict = analyze(many_small).verdict
    assert verdict.plan.actions == [] and verdict.waiting[0].trial.outcome is Outcome.TOO_FEW_GROUPS


def test_without_times_the_lifetime_is_left_alone():
    runs = [run(n, "abcd", list(warm(4, 5000, first_run=n == 0, lifetime="hourly")), TOOLS) for n in range(12)]
    assert actions(analyze(runs)) == []


def test_runs_share_a_prefix_only_through_a_second_breakpoint():
    runs = [run(n, "abcd", list(warm(4, 4003, first_run=True)), TOOLS, gaps=[1] * 4) for n in range(12)]
    (action,) = analyze(runs).plan.actions
    assert action.action == "share_cache"
    assert action.saving_usd == pytest.approx(11 * 4003 * (1.25 - 0.1) * 3e-6, rel=0.01)


def with_servers(n_runs, rare_in=(), model="claude-sonnet-4"):
    """A model that cannot defer, and two servers of ten tools. One is called only in the runs `rare_in`."""
    tools = [sized_tool(f"mcp__{server}__t{number}") for server in ("used", "rare") for number in range(10)]
    for number in range(n_runs):
        turns = [f"mcp__used__t{(number + step) % 10}" for step in range(6)]
        turns[-1] = "mcp__rare__t0" if number in rare_in else turns[-1]
        yield run(number, turns, list(warm(6, 20_003, first_run=number == 0)), tools, model, gaps=[1] * 6)


def test_dropping_a_server_meets_the_coverage_bar():
    few = analyze(with_servers(8)).verdict
    assert few.plan.actions == [] and (few.decision, few.missing) == ("not_enough_data", ["groups"])
    assert few.waiting[0].action.saving_usd > 0
    (action,) = analyze(with_servers(60)).plan.actions
    assert (action.action, action.tools) == ("drop_server", {"agent": ["rare"]})


@pytest.mark.parametrize("used_in", range(3))
def test_a_server_that_was_ever_called_is_not_dropped(used_in):
    assert "drop_server" not in actions(analyze(with_servers(60, rare_in=[used_in])))


def test_the_parts_add_up_to_the_plan():
    runs = list(with_servers(60))
    for message in (message for each in runs for message in each["messages"] if "usage" in message):
        usage = message["usage"]
        message["usage"] = anthropic(usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"])
    analysis = analyze(runs)
    plan, total = analysis.plan, analysis.bill.total_usd
    assert actions(analysis) == ["enable_cache", "drop_server"]
    assert sum(action.saving_usd for action in plan.actions) == pytest.approx(total * (1 - plan.cost_ratio))
    assert plan.range[0] <= plan.cost_ratio <= plan.range[1] < 1


def test_where_no_policy_pays_a_few_dozen_groups_decide():
    rng = np.random.default_rng(0)
    runs = [
        run(n, rng.choice(list("abcd"), 5).tolist(), list(warm(5, 4003, first_run=n == 0)), TOOLS) for n in range(14)
    ]
    verdict = analyze(runs).verdict
    assert (verdict.decision, verdict.missing, verdict.more_groups) == ("do_not_route", [], None)


def test_no_changing_menu_is_advised_where_thinking_is_bound_to_the_tools():
    tools = [sized_tool(f"fetch_{letter}x", 300) for letter in "bcdfghjklm"]

    def tested(model):
        runs = [run(n, [f"fetch_{'bcdfghjklm'[n % 10]}x"] * 6, [anthropic(3100)] * 6, tools, model) for n in range(80)]
        return analyze(runs, router="previous").verdict.router

    assert tested("claude-opus-5").pull.lever.menus and tested("claude-opus-5-5") is None


@needs_cases
def test_each_thread_keeps_its_own_lifetime():
    (action,) = jevbench.analyze(ADVICE / "two-lifetimes" / "projects").plan.actions
    assert (action.action, action.agents, round(action.saving_usd, 3)) == ("short_cache", ["claude-code"], 0.081)


@needs_cases
def test_one_tiny_prompt_changes_nothing():
    folder = ADVICE / "one-tiny-prompt"
    alone, both = (jevbench.analyze(folder / "projects", *more) for more in ([], [folder / "tiny.jsonl"]))
    assert (alone.verdict.decision, actions(alone)) == (both.verdict.decision, actions(both))
    assert alone.bill.definition_share == pytest.approx(both.bill.definition_share, abs=0.005)


def test_a_tiny_call_does_not_shrink_the_catalog():
    runs = [run(n, "abcd", list(warm(4, 4003, first_run=n == 0)), TOOLS) for n in range(3)]
    shares = [analyze(runs + more).bill.definition_share for more in ([], [run(9, "a", [anthropic(200)], TOOLS)])]
    assert shares[0] == pytest.approx(shares[1], abs=0.02)


def test_the_lever_of_the_architecture_page_joins_a_plan(monkeypatch):
    page = (ROOT / "docs" / "architecture.md").read_text()
    example = {"__name__": __name__}
    exec(page.partition("```python\n")[2].partition("```")[0], example)
    monkeypatch.setattr(levers, "ON_THE_CACHE", (*levers.ON_THE_CACHE, example["propose"]))
    runs = [run(n, "abcd", list(warm(4, 20_000, first_run=n == 0)), TOOLS[:1]) for n in range(12)]
    assert actions(analyze(runs)) == ["shorter_system"]


def test_an_advised_allowlist_keeps_even_the_rarest_tool_in_use(tmp_path):
    tools = [*TOOLS, *(sized_tool(f"spare_{number}") for number in range(16))]
    runs = [
        run(
            n,
            [*"abcd", "spare_0" if n == 7 else "a"],
            list(warm(5, 20_003, first_run=n == 0)),
            tools,
            "claude-sonnet-4",
        )
        for n in range(60)
    ]
    analysis = analyze(runs)
    (action,) = analysis.plan.actions
    assert (action.action, action.tools) == ("allowlist", {"agent": [*"abcd", "spare_0"]})
    assert "spare_0" in analysis.export(tmp_path / "tools.json", plain=True).read_text()


@dataclass(frozen=True, eq=False, kw_only=True)
class Fee(Lever):
    usd: np.ndarray

    def apply(self, setup):
        return replace(setup, fee=self.usd)


@pytest.mark.parametrize(
    ("mean", "outcome"),
    [(-2, Outcome.PASSED), (-0.3, Outcome.TOO_FEW_GROUPS), (-0.02, Outcome.SAVING_UNSURE), (0.02, Outcome.COSTS_MORE)],
)
def test_a_saving_that_may_be_chance_is_not_said_to_cost_more(mean, outcome):
    planner = analyze([run(n, "abcd", list(warm(4, 4003)), TOOLS) for n in range(40)])._costing.planner
    table = planner.study.table
    by_chance = np.where(table.steps.group % 2, 1.0, -1.0)
    by_chance -= by_chance[table.half("validacao")].mean()
    lever = Fee(action="fee", parts=frozenset({Part.DELIVERY}), agents=np.ones(1, bool), usd=(mean + by_chance) / 1e4)
    assert planner.judge.test((), Pull.of(lever)).outcome is outcome
