"""The scores of levels, against plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jtree.table.cross_fitting import LevelRows, Scales, Targets, order_levels
from jtree_kernels.rule.folds import group_rows

N_LEVELS = 400


def folds_of(n_rows):
    return group_rows(np.zeros(n_rows, np.int8), 1)


def orders_of(codes, y, n_classes, weights):
    scales = Scales.of(y[:, None], n_classes, 1.0 if weights is None else weights.mean())

    def add_up(step, sums):
        step(sums, group_rows(codes, N_LEVELS), Targets(y[:, None], weights, scales))
        return sums

    return order_levels(LevelRows(N_LEVELS, len(y), scales, add_up))


def column(seed, n_rows=2000, effect=0.6):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, N_LEVELS, n_rows).astype(np.int16)
    y = effect * rng.normal(size=N_LEVELS)[codes] + rng.normal(size=n_rows)
    codes[rng.random(n_rows) < 0.1] = -(2**15)
    return codes, y, rng.uniform(0.5, 2, n_rows)


@given(st.integers(0, 2**32), st.booleans())
def test_a_row_gets_the_shrunken_mean_of_its_levels_other_folds(seed, is_weighted):
    codes, y, weights = column(seed)
    weights = weights if is_weighted else np.ones(len(y))
    (order,) = orders_of(codes, y, None, weights if is_weighted else None)
    of_rows = order.of_groups[group_rows(codes, N_LEVELS)]
    known = codes >= 0
    centred = y - np.average(y[known], weights=weights[known])
    same = (codes[:, None] == codes) & known
    others = same & (folds_of(len(y))[:, None] != folds_of(len(y)))
    # score x (weight + prior) = sum x unit, for one prior and one unit.
    scores = np.concatenate([of_rows[known], order.scores[codes[known]]])
    rows = np.vstack([others[known], same[known]])
    sums, sizes = rows @ (centred * weights), rows @ weights
    terms = np.c_[sums, -scores]
    unit, prior = np.linalg.lstsq(terms, scores * sizes)[0]
    np.testing.assert_allclose(scores, unit * sums / (sizes + prior), atol=1e-5)
    assert 0.5 < prior / weights.mean() * 0.6**2 < 2  # an estimate of the ratio of the variances
    assert np.isnan(of_rows[~known]).all()


@pytest.mark.parametrize("n_classes", [None, 2, 5, 80])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_noise_is_seldom_taken_for_signal(n_classes, is_weighted):
    n_found = 0
    for seed in range(100):
        codes, y, weights = column(seed, effect=0)
        if n_classes:
            y = (y * 1e6).astype(int) % n_classes
        weights = weights**3 if is_weighted else None
        n_found += orders_of(codes, y, n_classes and [n_classes], weights) != []
    assert n_found <= 3


@pytest.mark.parametrize("period", [1, 2, 5, 55, 64, 1000])
def test_folds_do_not_follow_the_order_of_the_rows(period):
    folds = folds_of(1000 * period)
    assert np.bincount(folds[::period]).tolist() == pytest.approx([200] * 5, abs=45)
