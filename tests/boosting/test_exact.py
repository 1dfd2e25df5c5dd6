"""`max_bins=None`: every split is the best of all midpoints, by the second-order gain."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

from tests.support import numpy_booster
from tests.support.boosting import (
    assert_same_model,
    booster,
    exact_splits_by,
    few_values,
    raw_scores,
)
from tests.support.oracle import Audit
from tests.support.tables import histograms_above, random_table, sparse_growth


class NewtonAudit(Audit):
    """Of one boosted tree. Its targets are the rows' own steps, and its weights their Hessians."""

    def __init__(self, model, X, gradients, hessians):
        limits = {"missing": "learned", "min_samples_split": 2, "min_impurity_decrease": 0}
        limits["criterion"] = "damped_error"
        tree = SimpleNamespace(**limits, **model.get_params(), tree_=model.ensemble_.trees[0])
        super().__init__(tree, X, -gradients / hessians, hessians)

    def _step(self, rows):
        hessians = self.weights[rows]
        return hessians @ self.y[rows, 0] / (hessians.sum() + self.model.l2_regularization)

    def _cost(self, rows):
        step, penalty = self._step(rows), self.model.l2_regularization
        return self.weights[rows] @ (self.y[rows, 0] - step) ** 2 + penalty * step**2

    def _gain(self, rows, shares, left, right, criterion):
        if min(left.sum(), right.sum()) < self.model.min_samples_leaf:
            return None
        return self._cost(rows) - self._cost(rows[left]) - self._cost(rows[right])

    def _check_description(self, index, rows, shares):
        assert self.arrays.nodes[index]["n_rows"] == len(rows)
        expected = self.model.learning_rate * self._step(rows)
        assert self.arrays.values[index, 0] == pytest.approx(expected, rel=1e-9, abs=1e-12)
        return self._cost(rows)


@pytest.fixture(scope="module", params=["bins", "trees"])
def grower(request):
    return request.param


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32), n_rows=st.integers(2, 70), l2=st.sampled_from([0.1, 10.0]))
def test_the_oracle_finds_no_better_split(grower, seed, n_rows, l2):
    rng = np.random.default_rng(seed)
    X = random_table(rng, n_rows, 3, rng.choice([0, 0.3]))
    signal = rng.choice([0, 3]) * X[:, 0].argsort().argsort() / n_rows
    derivatives = signal + rng.normal(size=n_rows), 0.01 + rng.lognormal(size=n_rows)
    derivatives = tuple(each.astype(np.float32).astype(float) for each in derivatives)
    model = booster(lambda y, raw: derivatives, max_iter=1, max_bins=None, l2_regularization=l2)
    model.set_params(max_leaf_nodes=None, min_samples_leaf=int(rng.integers(1, 4)))
    with histograms_above(rng.choice([1, 12, 99])), exact_splits_by(grower):
        NewtonAudit(model.fit(X, signal), X, *derivatives).run()


@pytest.mark.parametrize(
    ("loss", "l2"), [("squared_error", 0.0), (2, 0.0), (3, 9.0), ("gamma", 30.0)]
)
def test_leaves_go_to_the_splits_that_gain_most(grower, loss, l2):
    (X, y), rng = few_values(loss, 300, missing=0.1), np.random.default_rng(0)
    X, weights = X + rng.random(X.shape), rng.lognormal(1, 1, 300) if loss in (2, 3) else None
    model = booster(loss, max_bins=None, max_leaf_nodes=5, l2_regularization=l2)
    with exact_splits_by(grower):
        model.fit(X, y, weights)
    expected = numpy_booster.boost(model, X, y, weights)
    np.testing.assert_allclose(raw_scores(model, X), expected, atol=1e-6)


@pytest.mark.parametrize("loss", ["absolute_error", "poisson"])
def test_both_growers_give_one_model_to_rounding(loss):
    X, y = few_values(loss, 900)
    weights = np.random.default_rng(0).lognormal(size=900)
    options = {
        "max_leaf_nodes": 4,
        "subsample": 0.7,
        "early_stopping": True,
        "l2_regularization": 1,
    }
    X += np.random.default_rng(0).random(X.shape)  # so held-out rows fall between a node's values
    binned = booster(loss, max_bins=None, **options).fit(X, y, weights)
    with exact_splits_by("trees"):
        exact = clone(binned).fit(X, y, weights)
    np.testing.assert_allclose(exact.validation_score_, binned.validation_score_, rtol=1e-6)
    for ours, theirs in zip(exact.ensemble_.trees, binned.ensemble_.trees, strict=True):
        for field in ("weight", "impurity", "n_rows", "feature", "threshold", "needs_float64"):
            np.testing.assert_allclose(ours.nodes[field], theirs.nodes[field], rtol=1e-6)


def test_it_finds_a_cut_inside_a_bin(grower):
    x = np.arange(10_000.0)[:, None]
    with exact_splits_by(grower):
        model = booster(max_iter=1, max_bins=None, min_samples_leaf=1).fit(x, x[:, 0] > 9994)
    assert model.ensemble_.trees[0].threshold[0] == 9994.5


def test_a_split_takes_the_best_subset_of_levels():
    model = booster(max_iter=1, learning_rate=1.0, max_leaf_nodes=2, min_samples_leaf=1)
    model.set_params(categorical_features=[0], regularize_levels=False, max_bins=None)
    for rng in map(np.random.default_rng, range(40)):
        x = np.repeat(np.arange(6), rng.choice([1, 2, 30], 6))
        y = rng.standard_cauchy(6)[x]
        sides = ((subset >> x) & 1 == 1 for subset in range(1, 32))
        least = min(y[left].var() * left.sum() + y[~left].var() * (~left).sum() for left in sides)
        errors = model.fit(x[:, None], y).predict(x[:, None]) - y
        assert errors @ errors == pytest.approx(least, rel=1e-5)


def test_interaction_constraints_hold_on_many_values_up_to_a_limit():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    model = booster(max_bins=None, interaction_cst=[[0, 1]], max_leaf_nodes=8)
    with exact_splits_by("trees"):
        model.fit(X, X.prod(axis=1) + X.sum(axis=1))
    used = {frozenset(tree.feature[~tree.is_leaf].tolist()) for tree in model.ensemble_.trees}
    assert used == {frozenset([0, 1]), frozenset([2])}
    X = np.random.default_rng(0).normal(size=(10_000, 3))
    with pytest.raises(ValueError, match="interaction_cst takes at most 268,435,456 distinct"):
        model.set_params(max_leaf_nodes=None, min_samples_leaf=1).fit(X, X[:, 0])


@pytest.mark.slow
def test_the_grower_of_trees_gives_a_sparse_table_the_dense_model():
    (X, y), weights = few_values("poisson", 300), np.random.default_rng(0).random(300)
    model, X = booster("poisson", max_bins=None, max_leaf_nodes=6), np.where(X > 12, X, 0)
    with exact_splits_by("trees"):
        dense = clone(model).fit(X, y, weights)
        with sparse_growth():
            assert_same_model(model.fit(sparse.csr_array(X), y, weights), dense)
