"""Rows on a GPU get the answers that the CPU gives, bit for bit."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.base import clone

from jtree import (
    DecisionTreeClassifier,
    HistGradientBoostingClassifier,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from jtree_kernels.cuda.predict import forest as cuda_forest
from jtree_kernels.cuda.runtime.gpu import load_cupy
from tests.cuda.test_parity import each_case, multiway_problem, normal_table, random_problem, seeds
from tests.support.emulator import emulated_gpus
from tests.support.emulator.fixtures import cupy, emulated, steered  # noqa: F401
from tests.support.tables import random_table


def check_predictions(cupy, model, X, y, weights=None):  # noqa: F811
    model.fit(X, y, weights)
    rng = np.random.default_rng(0)
    X = rng.permuted(np.tile(X, (5, 1)), axis=0)
    X[rng.random(X.shape) < 0.2] = np.nan
    X[0] = 99.0  # also a level that was never seen
    for method in ("apply", "predict", "predict_proba"):
        if hasattr(model, method):
            found, expected = (getattr(model, method)(rows) for rows in (cupy.asarray(X), X))
            found = [part.get() for part in found] if isinstance(found, list) else found.get()
            np.testing.assert_equal(found, expected)


@each_case
@settings(max_examples=3)
@given(seed=seeds)
def test_cart_predictions(cupy, case, seed):  # noqa: F811
    check_predictions(cupy, *random_problem(case, seed, 50, {}))


@settings(max_examples=3)
@given(seed=seeds)
def test_multiway_predictions(cupy, seed):  # noqa: F811
    check_predictions(cupy, *multiway_problem(ID3Classifier(), seed, 50))


def table_with_levels(n_features=4):
    """One column has levels that a mask holds, and one has more."""
    rng, X, score = normal_table(400, n_features)
    X[:, 0], X[:, 3] = rng.integers(0, 5, 400), rng.integers(0, 90, 400)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, score + np.nan_to_num(X[:, 0] % 2 + X[:, 3] % 3)


LEVELS = {"categorical_features": [0, 3], "regularize_levels": False, "random_state": 0}
ENSEMBLES = {
    "certain leaves": (RandomForestClassifier(4, **LEVELS), 2),
    "counted leaves": (RandomForestClassifier(4, min_samples_leaf=9, **LEVELS), 6),
    "values": (RandomForestRegressor(3, max_depth=5, random_state=0), 0),
    "trees that do not pack": (RandomForestRegressor(2, max_depth=3, missing="fractional"), 0),
}


@pytest.mark.parametrize(("model", "n_classes"), ENSEMBLES.values(), ids=ENSEMBLES)
@pytest.mark.parametrize("n_features", [4, 70], ids=["staged", "in place"])
def test_forests(cupy, model, n_classes, n_features):  # noqa: F811
    X, y = table_with_levels(n_features)
    y = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    with mock.patch.object(cuda_forest, "_JOINED_BYTES", n_features * 100):
        check_predictions(cupy, clone(model), X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosted_trees_add_to_their_own_scores(cupy, n_classes):  # noqa: F811
    X, y = table_with_levels()
    model = HistGradientBoostingClassifier(max_iter=4, categorical_features=[0])
    model.fit(X, y.argsort().argsort() * n_classes // len(y))
    for method in (model.decision_function, model.predict, model.apply):
        np.testing.assert_array_equal(method(cupy.asarray(X)).get(), method(X), strict=True)
    np.testing.assert_allclose(model.predict_proba(cupy.asarray(X)).get(), model.predict_proba(X))


@settings(max_examples=10)
@given(seed=seeds)
def test_cells_that_differ_from_a_threshold_only_in_their_last_bits(cupy, seed):  # noqa: F811
    rng = np.random.default_rng(seed)
    X, y = random_table(rng, 40, 3), rng.integers(0, 2, 40)
    for model in (DecisionTreeClassifier(), RandomForestClassifier(2, random_state=0)):
        thresholds = np.concatenate([tree.threshold for tree in model.fit(X, y)._ensemble.trees])
        near = [np.nextafter(thresholds, way) for way in (-np.inf, thresholds, np.inf)]
        rows = rng.choice(np.concatenate([*near, [-0.0, 0.0, 5e-324, -5e-324]]), (200, 3))
        np.testing.assert_array_equal(model.apply(cupy.asarray(rows)).get(), model.apply(rows))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("weights", [None, 1 + np.arange(120) % 3], ids=["uniform", "by chances"])
def test_out_of_bag_sums(cupy, weights):  # noqa: F811
    _, X, y = normal_table(120, 4)
    forest = RandomForestClassifier(5, max_depth=3, oob_score=True, random_state=0)
    expected = clone(forest).fit(X, y > 0, weights).oob_decision_function_
    with steered(budget=1000):  # two trees' draws at a time
        forest.fit(cupy.asarray(X), y > 0, weights)
    np.testing.assert_array_equal(forest.oob_decision_function_, expected)


@emulated
@pytest.mark.parametrize("model", [RandomForestClassifier(9), DecisionTreeClassifier()])
def test_a_later_prediction_is_one_launch_and_sends_no_tree(model):
    _, X, y = normal_table(300, 4)
    model.fit(X, y > 0)
    with emulated_gpus() as machine:
        on_gpu = load_cupy().asarray(X)
        model.predict(on_gpu)
        machine.counts.clear()
        model.predict(on_gpu)
    assert machine.counts["launches"] == 1
    assert machine.counts["bytes up"] < 200 and machine.counts["bytes down"] == 0
