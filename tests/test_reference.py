"""Every step, state and count against what brabo's own scripts give."""

import gzip
import json
import re
import shutil

import pytest

from jevbench.shell import classify
from jevbench.state.variants import REPLAY_VARIANTS
from tests.helpers import REFERENCE, needs_reference

pytestmark = needs_reference
SOURCE = (REFERENCE / "dados.json.gz", "--catalog", REFERENCE / "catalogo.json")
VARIANTS = [variant.name for variant in REPLAY_VARIANTS[:12]]
RULES = ("strict", "equivalence")


@pytest.fixture
def expected():
    shutil.copytree(REFERENCE / "answers", "answers")
    return json.loads((REFERENCE / "expected.json").read_text())


def counts(row):
    return {"hits": row["hits"], "n": row["n"]}


def assert_states(found, variant):
    with gzip.open(REFERENCE / "states" / f"{variant}.jsonl.gz") as file:
        wanted = {line["id"]: line["state"] for line in map(json.loads, file)}
    states = {line["id"]: line["state"] for line in found if line["eligible"]}
    for name, state in wanted.items():
        if state["pedido"] == "<kickoff>":
            assert re.search("report_done|emit_", states[name]["pedido"])
            states[name]["pedido"] = "<kickoff>"
    assert {name: json.dumps(state) for name, state in states.items()} == {n: json.dumps(s) for n, s in wanted.items()}


def assert_steps(found):
    wanted = [json.loads(line) for line in (REFERENCE / "steps.jsonl").read_text().splitlines()]
    assert [{key: line[key] for key in wanted[0]} for line in found] == wanted


def test_steps_with_the_users_catalog_and_the_shipped_one(cli):
    assert_steps(cli("steps", *SOURCE, "--json").lines)
    assert_steps(cli("steps", SOURCE[0], "--json").lines)


@pytest.mark.parametrize("variant", VARIANTS)
def test_states(cli, variant):
    assert_states(cli("steps", *SOURCE, "--json", "--variante", variant).lines, variant)


def test_shell_commands():
    rows = [line.split("\t") for line in (REFERENCE / "commands.tsv").read_text().splitlines()[1:]]
    unescaped = [re.sub(r"\\(.)", lambda m: {"n": "\n", "t": "\t"}.get(m[1], m[1]), row[0]) for row in rows]
    assert list(map(classify, unescaped)) == [row[2] for row in rows]


def test_duplicate_requests(cli, expected):
    found = cli("analise", *SOURCE, "--variante", ",".join(VARIANTS), "--metade", "ambas", "--estimar", "--json")
    snapshot, estimate = expected["snapshot"], found.json["estimate"]
    assert estimate["requests"] == snapshot["request_bodies_all_variants"]
    assert estimate["to_send"] == snapshot["distinct_request_bodies"]


@pytest.mark.parametrize("source", [SOURCE, ()], ids=["with the snapshot", "from the file alone"])
def test_first_round(cli, expected, source):
    shutil.copy(REFERENCE / "first-round" / "respostas.jsonl", ".")
    found, wanted = (
        cli("replay", *source, "--saida", "respostas.jsonl", "--so-relatorio", "--json"),
        expected["first_round"],
    )
    assert {row["status"]: row["value"] for row in found.rows("requests")} == wanted["by_status"]
    names = {"agreement": "top1", "clean_steps": "top1_clean", "when_a_tool_was_chosen": "top1_when_tool_chosen"}
    names |= {"previous_tool_baseline": "previous_tool", "steps_without_tool": "top1_without_tool"}
    for agent, figures in {None: wanted["overall"], **wanted["by_agent"]}.items():
        for name, value in figures.items():
            row = found.row(names.get(name, name), agent=agent)
            assert (counts(row) if isinstance(value, dict) else row["value"]) == value, (agent, name)
    for segment, curve in wanted["threshold_curve"].items():
        assert found.row("suggested_threshold_wilson", segment=segment)["value"] == curve["suggested_threshold"]
        for point in curve["points"]:
            at = {"segment": segment, "threshold": point["threshold"]}
            assert counts(found.row("threshold_restricted", **at)) == {
                "hits": point["restricted"],
                "n": curve["steps_with_tool"],
            }
            assert counts(found.row("threshold_right", **at)) == point["right_among_restricted"]
            assert found.row("threshold_wrong", **at)["value"] == point["wrongly_restricted"]
            assert found.row("threshold_heterogeneous", **at)["value"] == point["heterogeneous_cut"]
    latency = {name: found.row(f"latency_ms_{name}")["value"] for name in ("p50", "p95", "max")}
    assert latency | {"over_2000_or_timed_out": found.row("slow")["hits"]} == wanted["latency_ms"]
    costs = [found.row(name)["value"] for name in ("cost_usd", "cost_usd_per_priced_answer", "without_cost")]
    assert costs == pytest.approx(list(wanted["cost_usd"].values()), abs=1e-12)


def test_variant_report(cli, expected):
    found = cli("analise", *SOURCE, "--saida-dir", "answers", "--relatorio", "--json")
    for variant, halves in expected["variants"].items():
        for half, wanted in halves.items():
            at = {"variant": variant, "half": half}
            assert {row["status"]: row["value"] for row in found.rows("requests", **at)} == wanted["by_status"]
            for rule in RULES:
                for name, value in wanted[rule].items():
                    assert counts(found.row(name.removesuffix("_baseline"), rule=rule, **at)) == value
            assert counts(found.row("top1_without_outliers", **at)) == wanted["equivalence_top1_without_anamnese"]
            assert counts(found.row("top1_without_tool", **at)) == wanted["steps_without_tool"]
            assert found.row("latency_ms_max", **at)["value"] == wanted["latency_ms_max"]
    for rung in expected["cascade"]:
        for metric in ("top1", "top2"):
            assert (
                counts(found.row(f"cascade_{metric}", variant=rung["variant"], layers="+".join(rung["layers"])))
                == rung[metric]
            )

    final = expected["final"]
    for agent, figures in final["by_agent"].items():
        for name, value in figures.items():
            rule, metric = name.split("_")
            assert counts(found.row(metric, agent=agent, rule=rule)) == value
    pairs = [{"label": row["label"], "choice": row["choice"], "n": row["value"]} for row in found.rows("error_pair")]
    assert pairs == final["error_pairs"]
    for point in final["threshold_curve"]:
        assert counts(found.row("threshold_restricted", threshold=point["threshold"])) == point["restricted"]
        assert counts(found.row("threshold_right", threshold=point["threshold"])) == point["right_among_restricted"]
    both = final["both_halves"]
    for metric in ("input_tokens", "latency_ms"):
        assert {name: found.row(f"{metric}_{name}", half="ambas")["value"] for name in both[metric]} == both[metric]
    assert counts(found.row("slow")) == both["latency_over_2000"]
    assert found.row("cost_usd_per_answer")["value"] == pytest.approx(both["cost_usd_per_answer"], abs=1e-12)
    assert found.json["spend"]["usd"] == pytest.approx(expected["cost_usd_all_variants"], abs=1e-12)


def menu_figures(found, **at):
    def value(metric):
        return pytest.approx(found.row(metric, **at)["value"], abs=1e-6)

    figures = {
        f"{m}_{rule}": counts(found.row(m, rule=rule, **at))
        for m in ("coverage", "covered_among_restricted")
        for rule in RULES
    }
    return figures | {
        "restricted": counts(found.row("restricted", **at)),
        "mean_tools_before": value("catalog_size"),
        "mean_tools_after": value("menu_size"),
        "mean_definition_tokens_before": value("catalog_tokens"),
        "mean_definition_tokens_after": value("menu_tokens"),
        "guaranteed": counts(found.row("guaranteed", **at)),
        "disputed": {
            "total": value("disputed"),
            "choice_right": value("disputed_choice_right"),
            "choice_wrong": value("disputed_choice_wrong"),
        },
        "one_tool_menus_covering": counts(found.row("one_tool_menus_covering", **at)),
        "no_tool_steps_unrestricted": counts(found.row("unrestricted_without_tool", **at)),
    }


def test_menus_of_every_variant(cli, expected):
    for variant, halves in expected["menu"].items():
        found = cli("menu", "--dados-cache", *SOURCE, "--saida-dir", "answers", "--variante", variant, "--json")
        for half, policies in halves.items():
            for policy, wanted in policies.items():
                assert menu_figures(found, half=half, policy=policy) == wanted, (variant, half, policy)


def test_final_menu_report(cli, expected):
    found, final = cli("menu", *SOURCE, "--saida-dir", "answers", "--sensibilidade", "--json"), expected["menu_final"]
    for policy, wanted in final["both_halves"].items():
        assert menu_figures(found, half="ambas", policy=policy) == wanted
        for rule in RULES:
            row = found.row("coverage_without_outliers", policy=policy, rule=rule)
            assert counts(row) == final["both_halves_without_anamnese"][policy][f"coverage_{rule}"]
    for policy, wanted in final["validacao_verdict"].items():
        tests = [found.row(metric, policy=policy)["value"] for metric in ("restricts_half", "reaches_minimum_wilson")]
        assert tests == list(wanted.values())
    for policy, detail in final["validacao_detail"].items():
        for agent, figures in detail["by_agent"].items():
            assert counts(found.row("coverage", policy=policy, agent=agent)) == figures["coverage_equivalence"]
            assert counts(found.row("restricted", policy=policy, agent=agent)) == figures["restricted"]
        misses = [
            {"label": row["label"], "menu": row["menu"], "n": row["value"]}
            for row in found.rows("menu_miss", policy=policy)
        ]
        assert misses == detail["misses"][:10]
    for variant, halves in expected["menu"].items():
        row = found.row("coverage", variant=variant, half="validacao", policy="P2", rule="equivalence")
        assert counts(row) == halves["validacao"]["P2"]["coverage_equivalence"]
