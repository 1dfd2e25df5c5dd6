"""A packed tree loses nothing, and a forest of them is small."""

import gc
import io
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree._tree import NODE_DTYPE

import jtree
from jtree_kernels.contract import EVERY_CHILD, TreeArrays
from jtree_kernels.trees.packing import pack, pack_all, unpack
from tests.support.made_up_trees import made_up_tree
from tests.support.models import fitted


def assert_comes_back(arrays):
    for before, after in zip(arrays, unpack(pack(arrays)), strict=True):
        assert (before.shape, before.tobytes()) == (after.shape, after.tobytes())


@pytest.mark.parametrize("width", [1, 2, 3, 40, 130])
@pytest.mark.parametrize("n_splits", [0, 1, 150])
def test_any_binary_tree_comes_back(width, n_splits):
    rng = np.random.default_rng(width + n_splits)
    assert_comes_back(made_up_tree(rng, n_splits, [0, 0, 5, 63, 64, 3000], width).arrays)


@pytest.mark.parametrize("width", [1, 3])
def test_trees_packed_together_are_packed_as_alone(width):
    rng = np.random.default_rng(width)
    trees = [made_up_tree(rng, n, [0, 5, 300], width).arrays for n in (40, 0, 7, 90, 1)]
    nodes = trees[2].nodes.copy()
    nodes["missing_child"][0] = EVERY_CHILD
    trees[2] = jtree.tree.Tree(trees[2]._replace(nodes=nodes), 3, [width]).arrays
    together = pack_all(trees)
    assert [each is None for each in together] == [False, False, True, False, False]
    np.testing.assert_equal(together, [pack(tree) for tree in trees])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.floats() | st.integers(0, 2**54).map(float), min_size=12, max_size=12))
def test_any_float_comes_back(numbers):
    nodes, values, *lists = made_up_tree(np.random.default_rng(0), 1, [0]).arrays
    nodes, values = nodes.copy(), values.copy()
    nodes["n_rows"], nodes["weight"], nodes["impurity"], values[:, 0] = np.reshape(numbers, (4, 3))
    nodes["n_rows"] = np.nan_to_num(abs(nodes["n_rows"]))
    assert_comes_back(jtree.tree.Tree(TreeArrays(nodes, values, *lists), 1, [1]).arrays)


def test_only_trees_whose_rows_go_one_way_by_one_cell_are_packed():
    for name in "learned", "regression":
        assert_comes_back(fitted(name).tree_.arrays)
    for name in "surrogate", "fractional", "id3":
        assert pack(fitted(name).tree_.arrays) is None


@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 5}, {"max_depth": 6}])
@pytest.mark.parametrize("n_classes", [0, 2, 100])
def test_a_forest_takes_half_of_what_scikit_learns_nodes_do(n_classes, options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 5))
    y = X[:, 0] + rng.normal(size=4000)
    y = y.argsort().argsort() * n_classes // 4000 if n_classes else y
    kind = jtree.RandomForestClassifier if n_classes else jtree.RandomForestRegressor
    forest = kind(20, n_jobs=1, random_state=0, **options).fit(X, y)
    theirs = sum(tree.tree_.node_count for tree in forest) * (
        NODE_DTYPE.itemsize + 8 * max(n_classes, 1)
    )
    jtree.save(forest, file := io.BytesIO())
    assert file.tell() < theirs / 2
    each_tree = 20 * 3000  # an estimator, which scikit-learn has too, and the plan of its sweeps
    content = pickle.dumps(forest)
    forest.predict(X), forest.feature_importances_, forest[0].predict(X[:1])  # loads the kernels
    tracemalloc.start()
    try:
        again = pickle.loads(content)
        again.predict(X), again.feature_importances_, [tree.predict(X[:1]) for tree in again]
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < theirs / 2 + each_tree
    finally:
        tracemalloc.stop()
