"""At sizes where binning, blocks, batches and threads all come into play."""

from unittest import mock

import numpy as np
import pytest
from sklearn import clone
from sklearn import tree as sklearn_tree

import jtree
from jtree_kernels.cpu import growth, stages
from jtree_kernels.cpu.rows import dense, roots
from jtree_kernels.cpu.subtrees import chains, nodes
from jtree_kernels.runtime import team
from tests.support.tables import (
    COLUMNS,
    assert_same_tree,
    random_target,
    random_weights,
    sparse_growth,
    without_counting,
)


def awkward_table(rng, n_rows):
    X = np.column_stack([make(rng, n_rows) for make in COLUMNS.values()]).astype(float)
    X[rng.random(n_rows) < 0.2, 1] = np.nan
    X[rng.random(n_rows) < 1e-4, 2] = 0.5  # a value that the sample is likely to miss
    return np.c_[X, rng.integers(0, 700, n_rows), rng.integers(0, 40, n_rows)]


CATEGORY = [len(COLUMNS) + 1]
MODELS = {
    "gini": lambda: jtree.DecisionTreeClassifier(),
    "leaf minimum": lambda: jtree.DecisionTreeClassifier(min_samples_leaf=700),
    "weighted": lambda: jtree.DecisionTreeClassifier(max_features=3, random_state=0),
    "random": lambda: jtree.ExtraTreeClassifier(random_state=0),
    "monotonic": lambda: jtree.DecisionTreeRegressor(monotonic_cst=[1, -1, 1] + [0] * 8),
    "squared_error": lambda: jtree.DecisionTreeRegressor(),
    "best first": lambda: jtree.DecisionTreeRegressor(max_leaf_nodes=40),
    "entropy": lambda: jtree.DecisionTreeClassifier(
        criterion="entropy", categorical_features=CATEGORY
    ),
    "surrogate": lambda: jtree.DecisionTreeClassifier(
        missing="surrogate", categorical_features=CATEGORY, max_depth=9
    ),
    "best first with surrogates": lambda: jtree.DecisionTreeClassifier(
        missing="surrogate", categorical_features=CATEGORY, max_leaf_nodes=9
    ),
    "ID3": lambda: jtree.ID3Classifier(categorical_features=CATEGORY, max_depth=6),
    "C4.5": lambda: jtree.C45Classifier(categorical_features=CATEGORY, prune=False),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", MODELS)
def test_one_tree_by_any_path_and_any_number_of_threads(name, seed):
    rng = np.random.default_rng(seed)
    model, X = MODELS[name](), awkward_table(rng, 40_000)
    y = random_target(rng, X, getattr(model, "criterion", "entropy"))
    weights = random_weights(rng, len(X)) if name == "weighted" else None
    with mock.patch.object(growth, "SMALL_TABLE", np.inf):  # sorted lists only, without codes
        expected = MODELS[name]().set_params(n_jobs=1).fit(X, y, weights)
    assert_same_tree(model.set_params(n_jobs=1).fit(X, y, weights), expected)
    with (
        mock.patch.object(team, "usable_cores", return_value=5),
        mock.patch.multiple(growth, SMALL_NODE=300, _HISTOGRAM_BYTES=2**17),
        mock.patch.object(dense, "MAX_BATCH_ENTRIES", 9000),
        mock.patch.object(roots, "_ROWS_PER_JOB", 7000),
        mock.patch.object(stages, "_GATHERED_PER_THREAD", 50),
        mock.patch.multiple(nodes, _OUTPUT_BYTES=0, _LEAST_BYTES_PER_THREAD=2**16),
    ):
        assert_same_tree(model.set_params(n_jobs=5).fit(X, y, weights), expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["gini", "weighted", "squared_error", "best first"])
def test_chains_of_lopsided_splits_give_the_same_tree(name, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12_000, 6)) * (rng.random((12_000, 6)) < 0.1)
    X[:, 1], X[rng.random(len(X)) < 0.003, 2] = X[:, 1].round(), np.nan
    y = rng.normal(size=len(X)) + (np.exp(6 * X[:, 0]) if seed % 2 else 0)
    model = MODELS[name]().set_params(max_features=None)
    y = y if "Regressor" in repr(model) else np.floor(y).astype(int) % (2 + seed // 2)
    weights = random_weights(rng, len(X)) if name == "weighted" else None
    with mock.patch.object(growth, "SMALL_TABLE", np.inf):
        expected = clone(model).fit(X, y, weights)
    with (
        sparse_growth(False),
        without_counting(),
        mock.patch.object(chains, "_STREAK", 3),
        mock.patch.object(chains, "peel", wraps=chains.peel) as peel,
    ):
        assert_same_tree(model.fit(X, y, weights), expected)
    assert peel.called


@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_scikit_learn_finds_no_better_splits(kind, signal):
    rng = np.random.default_rng(signal)
    X = rng.normal(size=(60_000, 3)).astype(np.float32)
    y = signal * np.sin(3 * X[:, 0]) * X[:, 1] + rng.normal(size=len(X))
    y = y > 0 if kind == "Classifier" else y
    ours, theirs = (
        getattr(library, "DecisionTree" + kind)(max_depth=5, min_samples_leaf=30).fit(X, y).tree_
        for library in (jtree, sklearn_tree)
    )
    for name in ("n_node_samples", "threshold", "impurity"):
        np.testing.assert_allclose(np.sort(getattr(ours, name)), np.sort(getattr(theirs, name)))
