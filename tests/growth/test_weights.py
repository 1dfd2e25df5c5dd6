"""The scale of weights and targets changes no model, or is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier

import jtree


def table(n_rows=600):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 1] + X[:, 2] / 2 + rng.normal(size=n_rows) / 2, rng.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("is_even", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        jtree.RandomForestClassifier(5, class_weight="balanced", max_depth=3, random_state=0),
        jtree.RandomForestClassifier(5, max_samples=0.5, random_state=0),
        jtree.RandomForestClassifier(5, max_samples=0.5, class_weight={1: 9}, random_state=0),
        jtree.ExtraTreesClassifier(5, class_weight="balanced", max_depth=3, random_state=0),
        jtree.C45Classifier(),
        jtree.C45Classifier(class_weight={1: 9}),
    ],
    ids=str,
)
def test_weights_that_sum_to_one_are_as_weights_that_average_one(model, is_even):
    X, score, weights = table()
    y, weights = (score > 1.5).astype(int), np.ones(len(X)) if is_even else weights / weights.mean()
    expected = clone(model).fit(X, y, weights).predict_proba(X)
    assert_allclose(clone(model).fit(X, y, weights / len(X)).predict_proba(X), expected)
    assert expected[y == 1, 1].mean() > 0.55


def test_small_class_weights_are_no_counts_either():
    X, score, _ = table()
    for model in jtree.C45Classifier(), jtree.RandomForestClassifier(3, max_samples=0.5):
        model.set_params(**{"random_state": 0} if hasattr(model, "bootstrap") else {})
        light = clone(model).set_params(class_weight={False: 1e-3, True: 1e-3}).fit(X, score > 0)
        assert_array_equal(light.apply(X), model.fit(X, score > 0).apply(X))


def test_adaboost_improves_on_c45():
    X, score, _ = table()
    stump = jtree.C45Classifier(max_depth=1)
    boosted = AdaBoostClassifier(stump, n_estimators=10, random_state=0).fit(X, score > 0)
    assert boosted.score(X, score > 0) > stump.fit(X, score > 0).score(X, score > 0) + 0.02


@pytest.mark.parametrize("kind", [jtree.DecisionTreeRegressor, jtree.ExtraTreesRegressor])
@pytest.mark.parametrize(
    ("y_factor", "weight_factor"), [(1e-140, 1), (1, 1e-240), (1e140, 1e10), (1e-100, 1e290)]
)
def test_extreme_scales_give_the_same_splits_and_importances(kind, y_factor, weight_factor):
    X, y, weights = table()
    model = kind(max_leaf_nodes=8, random_state=0).fit(X, y, weights)
    scaled = clone(model).fit(X, y * y_factor, weights * weight_factor)
    assert_array_equal(scaled.apply(X), model.apply(X))
    assert_allclose(scaled.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize("kind", [jtree.DecisionTreeRegressor, jtree.RandomForestRegressor])
@pytest.mark.parametrize(
    ("y_factor", "weight_factor", "cause"),
    [
        (1e-290, 1, "vanish when they are squared"),
        (1, 1e-290, "largest weight"),
        (1e149, 1e10, "range of float64"),
        (1e-100, 1e-200, "range of float64"),
        (1, 1e306, "overflow"),
    ],
)
def test_scales_beyond_float64_are_refused(kind, y_factor, weight_factor, cause):
    X, y, weights = table()
    with pytest.raises(ValueError, match=cause):
        kind().fit(X, y * y_factor, weights * weight_factor)
