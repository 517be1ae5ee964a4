"""The arithmetic of a cache that has entries only at intervals, against plain enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevbench.cost.rounding import _extreme_remainder, _mean_remainder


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
