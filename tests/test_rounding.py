"""The arithmetic of a cache that has entries only at intervals, against plain enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jevbench
from jevbench.cost.rounding import _extreme_remainder, _mean_remainder, rounded_down
from tests.bills import logged, run, sized_tool


@given(st.integers(0, 2047), st.integers(0, 1024))
def test_the_mean_remainder_is_that_of_every_size_within_the_error(tokens, error):
    sizes = tokens + error * (np.arange(20_000) - 9999.5) / 10_000
    mean = _mean_remainder(np.array([tokens]), np.array([error]), np.array([2048]))
    assert mean == pytest.approx([(sizes % 2048).mean()], abs=0.5)


def test_only_prompts_of_like_sizes_can_all_be_lucky():
    tokens, tenant = np.concatenate([np.full(64, 700.0), np.arange(0.0, 2048, 32)]), np.repeat([0, 1], 64)
    spread = tokens, np.full(128, 1024), np.full(128, 2048), tenant
    least, most = (np.bincount(tenant, _extreme_remainder(*spread, least=least)) / 64 for least in (True, False))
    assert least[0] < 128 and most[0] > 2048 - 128
    assert least[1] == most[1] == pytest.approx(1024, abs=32)


@pytest.mark.parametrize(("past_a_multiple", "has_intervals"), [(0, True), (5, False)])
def test_a_log_whose_hits_are_no_multiples_of_128_has_no_intervals(past_a_multiple, has_intervals):
    def usage(step):
        hit = 4096 + past_a_multiple if step else 0
        return {"prompt_tokens": 4200 + step, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": hit}}

    runs = [run(n, "abab", list(map(usage, range(4))), list(map(sized_tool, "ab")), "gpt-5.5") for n in range(3)]
    setup = jevbench.analyze(logged(runs))._costing.forecaster.setup(())
    warm = np.full(12, 4000.0)
    lost = (warm - rounded_down(setup, warm))[1]
    assert lost == pytest.approx(4000 - 2048 if has_intervals else 0)
