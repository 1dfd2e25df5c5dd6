"""Bootstraps of rows that have chances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import r2_score

from jtree.ensembles.bootstrap import Bootstrap
from jtree.ensembles.out_of_bag import r_squared


@given(seed=st.integers(0, 2**31 - 2), n_rows=st.integers(2, 700), spread=st.floats(0, 100))
def test_a_draw_takes_the_row_under_its_point(seed, n_rows, spread):
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(0, spread, n_rows) * (rng.random(n_rows) < rng.random())
    weights[rng.integers(n_rows)] = 1.0
    bootstrap = Bootstrap(n_rows, 600, weights)
    # SplitMix64, in Python's own integers.
    bits = [(~seed + (4 * index + 1) * 0x9E3779B97F4A7C15) % 2**64 for index in range(600)]
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits = [(each ^ each >> shift) * factor % 2**64 for each in bits]
    points = np.array([each >> 11 for each in bits]) * 2.0**-53 * bootstrap.ends[-1]
    expected = np.bincount(bootstrap.ends.searchsorted(points, "right"), minlength=n_rows)
    np.testing.assert_array_equal(bootstrap.counts(seed), expected)
    assert not expected[weights == 0].any()


@pytest.mark.parametrize("scale", [1e-240, 1.0, 1e290])
def test_rows_are_drawn_as_often_as_their_weights_say(scale):
    chances = np.random.default_rng(0).dirichlet(np.full(300, 2.0))
    counts = Bootstrap(300, 10**6, scale * chances).counts(7)
    assert 0.01 < stats.chisquare(counts, 10**6 * chances).pvalue < 0.99


def test_the_out_of_bag_score_is_scikit_learns():
    truth, guess = np.random.default_rng(0).normal(size=(2, 500, 4))
    truth[:, 2:], guess[:, 3] = 1.0, 1.0
    assert r_squared(truth, guess) == pytest.approx(r2_score(truth, guess), rel=1e-12)
    assert r_squared(truth[:, :1], guess[:, :1]) == r2_score(truth[:, 0], guess[:, 0])
    assert np.isnan(r_squared(truth[:1], guess[:1]))
