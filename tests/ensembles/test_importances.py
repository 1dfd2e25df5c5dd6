"""Out-of-bag permutation importances."""

import numpy as np
import pytest
from sklearn.base import is_classifier

import jtree
from tests.support.many_levels import shops
from tests.support.models import fit, mixed_table


def by_brute_force(forest, X, y, weights):
    rises = []
    for tree, drawn in zip(forest, forest.estimators_samples_, strict=True):
        rows = np.setdiff1d(np.flatnonzero(weights), drawn)
        donors = np.random.default_rng([tree.random_state, 1]).permutation(rows)
        own = X.iloc[rows].reset_index(drop=True)
        tables = [own] + [own.assign(**{name: X[name].array[donors]}) for name in X]
        guesses = np.array([tree.predict(table) for table in tables])
        losses = guesses != y[rows] if is_classifier(forest) else (guesses - y[rows]) ** 2
        losses = np.average(losses, axis=1, weights=weights[rows])
        rises.append(losses[1:] - losses[0])
    return np.mean(rises, axis=0), np.std(rises, axis=0)


@pytest.mark.parametrize(
    ("kind", "missing"),
    [
        (jtree.RandomForestClassifier, "learned"),
        (jtree.RandomForestRegressor, "fractional"),
        pytest.param(jtree.RandomForestClassifier, "surrogate", marks=pytest.mark.slow),
    ],
)
def test_they_are_the_rise_in_each_trees_loss_on_its_shuffled_rows(kind, missing):
    (X, y), weights = mixed_table(), np.arange(400) % 3
    y = y > 4 if kind is jtree.RandomForestClassifier else y
    forest = kind(4, max_depth=7, missing=missing, oob_importances=True, n_jobs=2, random_state=0)
    forest.fit(X, y, weights)
    mean, deviation = by_brute_force(forest, X, y, weights)
    np.testing.assert_allclose(forest.oob_importances_, mean, atol=1e-12)
    np.testing.assert_allclose(forest.oob_importances_std_, deviation, atol=1e-12)
    found = forest.oob_importances_
    np.testing.assert_array_equal(
        forest.set_params(n_jobs=1).fit(X, y, weights).oob_importances_, found
    )


def test_a_column_of_many_values_gains_nothing_by_them():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=2000), rng.normal(size=2000)])
    y = (X[:, 0] == 1) ^ (rng.random(2000) < 0.2)
    forest = jtree.RandomForestClassifier(20, oob_importances=True, random_state=0).fit(X, y)
    assert forest.feature_importances_[1] > forest.feature_importances_[0]
    assert forest.oob_importances_[0] > 0.1 > 0.02 > abs(forest.oob_importances_[1])


def test_a_regularised_column_is_shuffled_with_all_its_orders():
    X, _ = shops(n_rows=4000)
    codes = X["shop"].astype("category").cat.codes
    forest = jtree.RandomForestClassifier(5, oob_importances=True, random_state=0)
    forest.fit(X, np.where(np.arange(4000) % 3, codes % 4, np.arange(4000) % 4))
    assert len(forest[0].tree_.orders) > 1
    assert X.columns[forest.oob_importances_.argmax()] == "shop"
    assert forest.oob_importances_.shape == (X.shape[1],)


def test_they_need_rows_that_trees_leave_out():
    with pytest.raises(ValueError, match="bootstrap=True"):
        fit(jtree.ExtraTreesClassifier(oob_importances=True), *mixed_table())
    with pytest.raises(ValueError, match="Lower max_samples"):
        jtree.RandomForestClassifier(2, oob_importances=True).fit([[0]], [0])
