"""What a release stored still opens. The samples are synthetic, with simulated answers, and are never rewritten."""

import json
import shutil

import pytest

from jevbench import Router
from jevbench.prices import PriceBook
from tests.helpers import ROOT, messages, tool


@pytest.fixture(autouse=True, params=sorted((ROOT / "tests" / "stored").iterdir()), ids=lambda path: path.name)
def stored(request, home):
    shutil.copytree(request.param, home)


def test_the_snapshot_and_its_paid_answers(cli):
    found = cli("report", "--json")
    assert [found.json["snapshot"][name] for name in ("name", "steps", "groups")] == ["kept", 64, 16]
    assert found.row("top1", router="jev", half="validacao", rule="strict")["n"] == 24
    state = cli("steps", "--variante", "produto", "--limite", 2).lines[1]["state"]
    assert (state["pedido"], state["passos_recentes"][0]["resultado"]) == ("Fix bug 0.", "fine")


def test_the_ledger_knows_what_it_bought_and_spent(cli):
    endpoint = cli("report", "--json").rows("top1", router="jev")[0]["endpoint"]
    options = ["--endpoint", endpoint, "--model", "simulated", "--price", "0.042"]
    estimate = cli("replay", "--estimar", "--json", *options).json["estimate"]
    assert (estimate["already_answered"], estimate["to_send"]) == (64, 0) and estimate["spent_usd"] > 0


def test_the_exported_router(home):
    router, tools = Router.load(home / "router.json"), [tool(name) for name in ("read", "write", "test", "deploy")]
    turns = ["read", "write", "test"]
    menus = [router.route("coder", messages(*turns[:done]), tools)[1].menu_after for done in range(3)]
    assert menus == [[name] for name in turns]


def test_the_analyses(cli):
    found = cli("hypotheses", "show", 1, "--json").json
    assert (found["status"], found["audit"][0]["note"]) == ("accepted", "Agreed.")
    assert "Fix bug 0." in json.dumps(found["events"])
    assert cli("psicologo", "--relatorio", "--json").json["sessions"][0]["result"] == "analysed"


def test_the_live_runs_and_the_prices(cli):
    assert [row["solved"] for row in cli("vivo", "--relatorio", "--json").json["results"]] == [1, 1]
    assert PriceBook().find("acme/small").output == 2
