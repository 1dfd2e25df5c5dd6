"""`max_bins=None`: every split is the best of all midpoints, by the second-order gain."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import numpy_booster
from tests.support.boosting import booster, few_values, raw_scores
from tests.support.oracle import Audit
from tests.support.tables import histograms_above, random_table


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


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32), n_rows=st.integers(2, 70), l2=st.sampled_from([0.1, 10.0]))
def test_the_oracle_finds_no_better_split(seed, n_rows, l2):
    rng = np.random.default_rng(seed)
    X = random_table(rng, n_rows, 3, rng.choice([0, 0.3]))
    signal = rng.choice([0, 3]) * X[:, 0].argsort().argsort() / n_rows
    derivatives = signal + rng.normal(size=n_rows), 0.01 + rng.lognormal(size=n_rows)
    derivatives = tuple(each.astype(np.float32).astype(float) for each in derivatives)
    model = booster(lambda y, raw: derivatives, max_iter=1, max_bins=None, l2_regularization=l2)
    model.set_params(max_leaf_nodes=None, min_samples_leaf=int(rng.integers(1, 4)))
    with histograms_above(rng.choice([1, 12, 99])):
        NewtonAudit(model.fit(X, signal), X, *derivatives).run()


@pytest.mark.parametrize(
    ("loss", "l2"), [("squared_error", 0.0), (2, 0.0), (3, 9.0), ("gamma", 30.0)]
)
def test_leaves_go_to_the_splits_that_gain_most(loss, l2):
    (X, y), rng = few_values(loss, 300, missing=0.1), np.random.default_rng(0)
    X, weights = X + rng.random(X.shape), rng.lognormal(1, 1, 300) if loss in (2, 3) else None
    model = booster(loss, max_bins=None, max_leaf_nodes=5, l2_regularization=l2).fit(X, y, weights)
    expected = numpy_booster.boost(model, X, y, weights)
    np.testing.assert_allclose(raw_scores(model, X), expected, atol=1e-6)


@pytest.mark.parametrize("loss", ["absolute_error", "poisson"])
def test_on_few_values_it_is_boosting_on_bins(loss):
    X, y = few_values(loss, 900)
    weights = np.random.default_rng(0).lognormal(size=900)
    options = {
        "max_leaf_nodes": 4,
        "subsample": 0.7,
        "early_stopping": True,
        "l2_regularization": 1,
    }
    exact, binned = (booster(loss, max_bins=n, **options).fit(X, y, weights) for n in (None, 255))
    np.testing.assert_allclose(exact.validation_score_, binned.validation_score_, rtol=1e-6)
    for ours, theirs in zip(exact.ensemble_.trees, binned.ensemble_.trees, strict=True):
        for field in ("weight", "impurity", "n_rows", "feature"):
            np.testing.assert_allclose(ours.nodes[field], theirs.nodes[field], rtol=1e-6)


def test_it_finds_a_cut_inside_a_bin():
    x = np.arange(10_000.0)[:, None]
    model = booster(max_iter=1, max_bins=None, min_samples_leaf=1).fit(x, x[:, 0] > 9994)
    assert model.ensemble_.trees[0].threshold[0] == 9994.5


def test_it_refuses_interaction_constraints():
    with pytest.raises(ValueError, match="interaction_cst needs bins"):
        booster(max_bins=None, interaction_cst="pairwise").fit(*few_values("gamma", 50))
