"""What keeps a large log quick and small changes no figure."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jevbench
from jevbench.arrays import distinct, slim, take
from jevbench.cost import cache, forecast
from jevbench.cost.assumptions import EVERY_SET
from jevbench.cost.forecaster import Pull
from jevbench.cost.levers.preload import Offers
from jevbench.measure import study
from jevbench.routers import forecasting
from jevbench.routers.protocol import Replay
from jevbench.routers.replaying import predict
from jevbench.state.variants import CONVERSATION
from tests.helpers import write_log


@pytest.fixture
def analysis():
    return jevbench.analyze(write_log("log.jsonl", steps=400, cached=True, noise=0.2))


def every_lever(costing):
    planner = costing.planner
    on_tools = [*planner.compared_levers, *costing.deciding.router_levers]
    return [lever for stage in planner.stages for lever in stage.levers if not lever.is_on_tools], on_tools


@given(st.lists(st.sampled_from([0.0, 1.5, np.nan]), max_size=5))
def test_a_slim_array_has_the_same_values(numbers):
    values, rows = np.array(numbers), np.arange(len(numbers)).repeat(2)
    assert np.array_equal(slim(values), values, equal_nan=True)
    assert np.array_equal(take(slim(values), rows), values[rows], equal_nan=True)
    if len(numbers) > 1:
        assert (take(slim(values), rows).strides == (0,)) == (len(set(map(str, numbers))) == 1)


@given(st.lists(st.integers(-300, 300), max_size=600))
def test_distinct_values_are_numbered_in_order(numbers):
    values = np.array(numbers, int)
    positions, number = distinct(values)
    assert values[positions].tolist() == sorted(set(numbers)) and values[positions][number].tolist() == numbers


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40))))
def test_hashes_that_differ_only_in_their_low_bits_are_still_sorted(parts):
    keys = np.array([high << 62 | low for high, low in parts], np.uint64)
    assert cache._stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()


def test_a_forecast_is_the_same_in_small_batches(analysis, monkeypatch):
    forecaster = analysis._costing.forecaster
    setups = [forecaster.setup((Pull.of(lever),)) for lever in every_lever(analysis._costing)[1]]
    assert any(setup.follow_up.times.any() for setup in setups)
    whole = list(map(forecast.forecast, setups))
    for module in (cache, forecast):
        monkeypatch.setattr(module, "BATCH", 37)
    for setup, expected in zip(setups, whole, strict=True):
        for name, values in vars(forecast.forecast(setup)).items():
            assert np.array_equal(values, getattr(expected, name)), name


def test_an_agents_totals_do_not_depend_on_the_others_levers(analysis):
    forecaster, (on_cache, on_tools) = analysis._costing.forecaster, every_lever(analysis._costing)
    for (number, lever), assumptions in product(enumerate(on_tools), EVERY_SET):
        first, other = on_cache[number % len(on_cache)], on_tools[number - 1]
        for pulls in (Pull(first, (0, 1, 2)), Pull(lever, (0, 1, 2))), (Pull(other, (0, 1, 2)),):
            forecaster.totals(pulls, assumptions)
        mixed = Pull(first, (1,)), Pull(lever, (1,)), Pull(other, (2,))
        direct = forecaster.totals_of(forecaster.setup(mixed, assumptions))
        for name, values in vars(forecaster.totals(mixed, assumptions)).items():
            assert np.allclose(values, getattr(direct, name), rtol=1e-9, atol=1e-12), (lever.action, name)


@pytest.mark.parametrize("assumptions", EVERY_SET)
def test_deferring_does_the_same_to_an_excerpt(analysis, assumptions):
    planner, answers = analysis._costing.planner, analysis.lineup.free()
    whole, setup = planner.deferring, planner.forecaster.setup((), assumptions)
    keep = analysis.lineup.table.steps.execution % 3 == 1
    part, thresholds = whole.on_excerpt(keep), np.array([1e-4, 3e-4, 6e-4])
    offers = Offers(whole.workload, answers, least=thresholds).reaching(thresholds)
    own_offers = Offers(part.workload, answers.take(keep)).reaching(thresholds)
    expected = whole.apply(setup, whole.deferrable, offers).take(np.flatnonzero(keep))
    found = part.apply(setup.take(np.flatnonzero(keep)), whole.deferrable, own_offers)
    assert len(own_offers.step) and found.searches.any() and np.array_equal(found.searches, expected.searches)
    assert np.allclose(forecast.forecast(found).usd, forecast.forecast(expected).usd, rtol=1e-9, atol=0)


def test_menus_are_the_same_in_small_batches(analysis, monkeypatch):
    whole, answers = analysis.lineup.study, analysis.lineup.free()
    expected = {policy: whole.matrix(answers, policy) for policy in whole.policies(answers)}
    assert expected["P5"][1].common > 0
    monkeypatch.setattr(study, "_BATCH_CELLS", 300)
    for policy, (matrix, threshold) in expected.items():
        found = whole.matrix(answers, policy)
        assert np.array_equal(found[0], matrix) and found[1] == threshold, policy


def test_workers_give_the_same_scores(analysis, monkeypatch):
    lineup = analysis.lineup
    table, model = lineup.table, lineup.built_in.learned("local", CONVERSATION)
    replay = Replay(lineup.steps.view.snapshot, table, CONVERSATION, table.catalogs.toolsets)
    models = [model] * (table.n_folds + 1)
    here = predict(replay, models)
    monkeypatch.setattr(forecasting, "WORTH_STARTING_STEPS", 0)
    monkeypatch.setattr(forecasting, "_AHEAD", 2)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr(forecasting, "_Folds", None)  # so that only a worker can answer
    assert here.need.any() and np.allclose(predict(replay, models), here, atol=1e-6)


def test_stored_scores_outlast_their_files(analysis):
    lineup = analysis.lineup
    answers = lineup.free()
    expected = answers.need().copy()
    stored = list((lineup.steps.view.snapshot.folder / "derived").glob("local-*.npy"))
    for path in stored:
        path.unlink()
    assert stored and expected.any() and np.array_equal(answers.need(), expected)
