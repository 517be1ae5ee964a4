"""The local router: what it learns of a run's needs, and what its file holds."""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import pytest

from benchmarks import formats
from benchmarks.synthetic import Shape, conversations
from jevbench import Router
from jevbench.errors import JevbenchError
from jevbench.routers import regression
from jevbench.routers.builtin import BuiltIn
from jevbench.routers.lessons import DISCOUNT, contenders, lessons_of
from jevbench.routers.protocol import LiveStep
from jevbench.routers.second_stage import is_clearly_positive
from jevbench.runtime.file import FORMAT, read_router_file
from jevbench.snapshot.importer import Logs, import_logs
from jevbench.snapshot.load import View
from jevbench.state.variants import CONVERSATION
from tests.helpers import ROOT, messages, tool, write_json, write_runs


def replayed(log):
    snapshot = import_logs(Logs([str(log)]), "log", Path("snapshot").absolute())
    table = View(snapshot).table
    return snapshot, table, BuiltIn(snapshot, table)


def write_tasks(tools, tasks):
    """Each task is a request and the turns that follow it."""
    runs = [
        {"task_id": number, "tools": tools, "messages": messages(*turns, request=request)}
        for number, (request, turns) in enumerate(tasks)
    ]
    return formats.write_lines(Path("log.jsonl"), runs)


def made_up_words(count):
    rng = random.Random(0)
    return ["".join(rng.choices("bcdfghjklmnprt", k=6)) for _ in range(count)]


def test_a_router_exported_by_the_first_release_gives_its_old_menus():
    released = json.loads(gzip.decompress((ROOT / "tests/released/local-0.1.0.json.gz").read_bytes()))
    router = Router.load(write_json("router.json", released["router"]))
    decisions = [
        router.route("agent", run[:position], released["tools"])[1]
        for run in released["runs"]
        for position, message in enumerate(run)
        if message["role"] == "assistant"
    ]
    menus, confidences = zip(*released["decisions"], strict=True)
    assert (released["router"]["format"], router.file.format) == (1, FORMAT)
    assert [decision.menu_after for decision in decisions] == list(menus)
    assert [decision.confidence for decision in decisions] == pytest.approx(confidences, abs=1e-5)


def test_need_looks_ahead_and_falls_when_the_run_is_done():
    rng, words = random.Random(0), made_up_words(200)
    jobs = [rng.choice(["north", "south"]) for _ in words]
    tasks = [
        (f"Go {job} {word}", ["open", "left" if job == "north" else "right", None])
        for job, word in zip(jobs, words, strict=True)
    ]
    _, table, built_in = replayed(write_tasks(list(map(tool, ["open", "left", "right", "idle"])), tasks))
    answers, validation = built_in.answers("local", CONVERSATION), table.half("validacao")
    north = validation & (np.array(jobs).repeat(3) == "north")
    first, second, last = (answers.need()[north & (np.arange(len(table)) % 3 == step)].mean(0) for step in range(3))
    column = table.column
    assert first[column["open"]] > 0.9 and second[column["left"]] > 0.8
    assert first[column["left"]] == pytest.approx(DISCOUNT, abs=0.1)
    assert answers.probabilities()[north & table.opens_execution, column["left"]].max() < 0.05
    assert max(first[column["right"]], first[column["idle"]], last[column["right"]], last[column["idle"]]) < 0.05


def test_on_random_labels_need_doubts_the_guess_and_menus_get_no_correction():
    tasks = [(f"Go {word}", random.Random(word).choices("abcdef", k=3)) for word in made_up_words(200)]
    model = replayed(write_tasks(list(map(tool, "abcdef")), tasks))[2].learned("local", CONVERSATION)
    assert model.need_weights["guess"] < -0.5 and not any(model.next_weights.values())


@pytest.mark.parametrize("groups", [2, 5, 40])
def test_a_gain_is_seldom_taken_as_clear_by_chance(groups):
    rng, group = np.random.default_rng(0), np.arange(groups).repeat(10)
    noise = rng.normal(size=(2000, groups))[:, group] + rng.normal(size=(2000, len(group)))
    assert np.mean([is_clearly_positive(values, group) for values in noise]) == pytest.approx(0.01, abs=0.007)
    assert is_clearly_positive(noise[0] + 100, group)


def test_need_never_looks_into_the_next_run():
    _, table, _ = replayed(write_tasks(list(map(tool, "abc")), [("One", ["a", "b"]), ("Two", ["c", None, "a"])]))
    lessons = lessons_of(table, np.arange(5))
    wanted = [[1, DISCOUNT, 0], [0, 1, 0], [DISCOUNT**2, 0, 1], [DISCOUNT, 0, 0], [1, 0, 0]]
    assert lessons.need == pytest.approx(np.array(wanted))
    assert lessons.in_turn.astype(int).tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1], [0, 0, 1], [1, 0, 0]]


def test_a_live_step_has_the_replays_need():
    runs = conversations(Shape(steps=500, jobs_per_run=2, rare_tools=40, schema_fields=1, result_words=4))
    snapshot, table, built_in = replayed(write_runs("log.jsonl", runs))
    model, need = built_in.learned("local", CONVERSATION), built_in.answers("local", CONVERSATION).need()
    answerers = [model.live("", tools) for tools in table.catalogs.toolsets]
    steps = np.flatnonzero(table.half("validacao"))
    for step, (_, state) in zip(steps, snapshot.states(steps, CONVERSATION.unmasked()), strict=True):
        live = answerers[table.steps.catalog[step]](LiveStep(CONVERSATION.name, None, state.copy)).need()[0]
        assert live == pytest.approx(need[step][table.offered[step]], rel=1e-4)
    assert not need[~table.offered].any() and need[steps].max() > 0.5


def test_a_tool_is_found_by_its_schema_and_the_file_keeps_no_secret_of_it(cli):
    words, tools = made_up_words(120), []
    for number, word in enumerate(words):
        tools.append(tool(f"t{number}"))
        note = f"The {word} to use, such as ghp_{'Zqxj1' * 8}"
        tools[-1]["function"]["parameters"]["properties"] = {"what": {"description": note, "default": "Wvvy"}}
    log = write_tasks(tools, [(f"Show {word}ing", [f"t{number}"]) for number, word in enumerate(words)])
    cli("export", log, "--router", "local", "--policy", "P1")
    router, bare = Router.load("router.json"), [tool(f"t{number}") for number in range(len(words))]
    choices = [router.route("agent", messages(request=f"Show {word}"), bare)[1].choice for word in words]
    assert np.mean([choice == f"t{number}" for number, choice in enumerate(choices)]) > 0.95
    stored = " ".join(profile.notes for profile in router.file.learned.profiles.values())
    assert words[0][:4] in stored and "zqxj" not in stored and "wvvy" not in stored


def test_no_word_of_a_secret_is_learned(cli):
    said = f"Visible ghp_{'Zqxj1' * 8}"
    log = write_tasks(list(map(tool, "ab")), [(said, [("a", {"note": said}, said), "b"])] * 20)
    cli("export", log, "--group-by", "execution", "--router", "local", "--policy", "P1")
    learned = Router.load("router.json").file.learned
    stored = " ".join([*learned.precedents.words, *(term for terms in learned.vocabulary.values() for term in terms)])
    assert "visibl" in stored and "zqxj" not in stored.lower()


@pytest.mark.parametrize(
    "change", [{"need_weights": {"luck": 1}}, {"novelty_weights": "AAAA"}, {"precedents": {"weights": "AAAAAA=="}}]
)
def test_weights_that_do_not_fit_are_refused(change):
    stored = json.loads((ROOT / "tests/stored/v1/router.json").read_text())
    stored["learned"] |= change
    with pytest.raises(JevbenchError, match="the local router"):
        read_router_file(write_json("router.json", stored))


def test_contenders_keep_the_wanted_and_stand_for_every_column():
    rng = np.random.default_rng(1)
    likelihood, wanted = rng.random((2000, 100), np.float32), rng.random((2000, 100)) < 0.01
    columns, stands_for = contenders(likelihood, wanted, 16)
    assert (np.take_along_axis(wanted, columns, 1) * stands_for).sum() == wanted.sum()
    estimates = (np.take_along_axis(likelihood, columns, 1) * stands_for).sum(1)
    assert estimates.mean() == pytest.approx(likelihood.sum(1).mean(), rel=0.01)


def test_the_second_stage_recovers_known_weights():
    rng, weights = np.random.default_rng(0), np.array([2, -0.5, 0], np.float32)
    evidence, offsets = rng.normal(size=(3, 300, 6)).astype(np.float32), rng.normal(size=(300, 6)).astype(np.float32)
    odds = np.exp(np.tensordot(weights, evidence, 1) + offsets)
    losses = (
        regression.softmax_loss(evidence, offsets, odds / odds.sum(1, keepdims=True)),
        regression.logistic_loss(evidence.reshape(3, -1), offsets.ravel(), (odds / (1 + odds)).ravel(), np.ones(1800)),
    )
    for_choice, for_cases = (regression.newton(loss, np.zeros(3, np.float32), penalty=1e-3) for loss in losses)
    assert for_choice == pytest.approx(weights, abs=0.01) and for_cases == pytest.approx(weights, abs=0.01)
