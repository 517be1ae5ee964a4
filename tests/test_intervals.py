import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from benchmarks.simulations import interval_coverage
from jevbench.arrays import quantile
from jevbench.measure import intervals
from jevbench.report import numbers
from jevbench.snapshot.split import assign_halves

GROUPS = st.lists(
    st.integers(1, 60).flatmap(lambda size: st.tuples(st.integers(0, size), st.just(size))), min_size=2, max_size=30
)


@pytest.mark.parametrize(
    ("hits", "n", "text"),
    [
        (117, 160, "73% (66–79)"),
        (145, 160, "91% (85–94)"),
        (0, 6, "0% (0–39)"),
        (7, 7, "100% (65–100)"),
        (1, 8, "13% (2–47)"),
    ],
)
def test_wilson(hits, n, text):
    assert numbers.rate(intervals.Rate(hits, n)) == f"{hits}/{n} = {text}"


@given(GROUPS)
def test_the_grouped_interval_holds_the_rate_and_is_never_narrower_than_independence(groups):
    found = intervals.grouped_rate(*np.array(groups, float).T)
    exact = binomtest(found.hits, found.n).proportion_ci()
    assert 0 <= found.clustered[0] <= exact.low + 1e-9 and exact.high - 1e-9 <= found.clustered[1] <= 1


@given(GROUPS)
def test_degrees_of_freedom_equal_the_matrix_form(groups):
    sizes = np.array(groups, float)[:, 1]
    scale = (1 - sizes / sizes.sum()) ** -0.5
    matrix = np.outer(scale, scale) * (np.diag(sizes) - np.outer(sizes, sizes) / sizes.sum())
    assert intervals.degrees_of_freedom(sizes) == pytest.approx(np.trace(matrix) ** 2 / (matrix**2).sum())


def test_the_interval_covers_where_wilson_does_not():
    grouped, wilson = interval_coverage(trials=150)
    assert np.mean(grouped) >= 0.93 and np.mean(wilson) < 0.75


def test_one_group_says_nothing():
    assert intervals.grouped_rate(np.array([50.0]), np.array([50.0])).clustered == (0, 1)


def test_sample_sizes():
    assert intervals.steps_to_show(0.94, 0.9) == 388
    assert [intervals.runs_for_non_inferiority(0.8, margin) for margin in (0.05, 0.1)] == [792, 198]


def test_the_groups_asked_for_are_enough():
    hits, sizes = np.array([10.0, 9, 10, 8, 10, 10]), np.full(6, 10.0)
    more = intervals.more_groups_needed(intervals.grouped_rate(hits, sizes), 0.9)
    assert intervals.grouped_rate(np.resize(hits, 6 + more), np.resize(sizes, 6 + more)).lower >= 0.9
    assert intervals.more_groups_needed(intervals.grouped_rate(hits, sizes), 0.96) is None


def test_a_difference_confined_to_one_group_is_not_significant():
    group, everything = np.repeat(np.arange(20), 20), np.ones(400, bool)
    in_one, in_each = group == 0, np.arange(400) % 20 == 0
    found = [intervals.paired_difference(everything, ~lost, everything, group) for lost in (in_one, in_each)]
    assert [(difference.value, difference.sign) for difference in found] == [(0.05, 0), (0.05, 1)]


@given(st.lists(st.integers(0, 99), min_size=1), st.sampled_from([50, 95, 100]))
def test_quantile(values, percent):
    assert quantile(np.array(values, float), percent / 100) == sorted(values)[-(-percent * len(values) // 100) - 1]


@given(st.dictionaries(st.text("abc", max_size=4), st.integers(1, 50), min_size=1))
def test_the_split_is_balanced_and_ignores_order(sizes):
    halves = assign_halves(sizes)
    tuning = sum(size for group, size in sizes.items() if halves[group] == "tuning")
    assert abs(2 * tuning - sum(sizes.values())) <= max(sizes.values())
    assert assign_halves(dict(reversed(sizes.items()))) == halves
