"""Shapley values of rows on a GPU are the CPU's, to the bit."""

import numpy as np
import pytest

import jtree
from jtree_kernels.cuda.shapley import walks
from tests.support.emulator.fixtures import cupy  # noqa: F401

MODELS = {
    "two classes": (jtree.DecisionTreeClassifier(max_depth=4, missing="surrogate"), 2),
    "shared rows": (jtree.ID3Classifier(max_depth=3), 3),
    "forest": (jtree.RandomForestRegressor(3, max_depth=4, random_state=0), 0),
    "boosting": (jtree.HistGradientBoostingClassifier(max_iter=2, max_leaf_nodes=5), 3),
}


def assert_same(cupy, model, X):  # noqa: F811
    found, expected = jtree.shap_values(model, cupy.asarray(X)), jtree.shap_values(model, X)
    assert abs(expected.values).max() > 0
    assert np.array_equal(found.values.get(), expected.values)
    assert np.array_equal(found.base_values.get(), expected.base_values)


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_split_and_ensemble(cupy, name):  # noqa: F811
    (model, n_classes), rng = MODELS[name], np.random.default_rng(0)
    X = np.c_[rng.normal(size=(900, 2)), rng.integers(0, [5, 40], (900, 2))]
    y = X[:, 0] * X[:, 1] + X[:, 2] % 2 + X[:, 3] % 3 / 2
    X[rng.random(X.shape) < 0.1] = np.nan
    model.set_params(categorical_features=[2, 3])
    assert_same(cupy, model.fit(X, y.astype(int) % n_classes if n_classes else y), X[:40])


def test_several_walks_of_one_tree_and_more_rows_than_threads(cupy, monkeypatch):  # noqa: F811
    X = np.eye(150, 40, dtype=np.float32)
    monkeypatch.setattr(walks, "_MOST_PATH_BYTES", 1)
    assert_same(cupy, jtree.DecisionTreeRegressor().fit(X, np.arange(150) < 40), X)
