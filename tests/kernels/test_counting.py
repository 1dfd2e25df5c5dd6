"""A forest on values that repeat counts its nodes, and gets the trees that sorted lists give."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jtree
from jtree.ensembles.bootstrap import Bootstrap
from jtree_kernels.contract import MAX_ROWS
from jtree_kernels.cpu import growth
from jtree_kernels.cpu.storage import ranking
from jtree_kernels.cpu.subtrees import stack
from tests.support.oracle import Audit
from tests.support.tables import (
    assert_same_tree,
    random_table,
    random_target,
    sparse_growth,
    without_counting,
)

FORESTS = {"gini": jtree.RandomForestClassifier, "squared_error": jtree.RandomForestRegressor}
EXTRA_TREES = {"gini": jtree.ExtraTreesClassifier, "squared_error": jtree.ExtraTreesRegressor}
limits = st.fixed_dictionaries(
    {},
    optional={
        "min_samples_leaf": st.integers(1, 20),
        "min_weight_fraction_leaf": st.sampled_from([0.002, 0.1]),
        "min_impurity_decrease": st.just(1e-3),
        "max_samples": st.sampled_from([2, 0.5, 20_000]),
        "max_leaf_nodes": st.just(30),
    },
)


def fit_counted(model, *arguments, small_node=2048):
    """Return whether any node was counted."""
    with (
        sparse_growth(False),
        mock.patch.multiple(growth, SMALL_TABLE=0, SMALL_NODE=small_node),
        mock.patch.object(ranking, "MOST_DISTINCT", 1),
        mock.patch.object(stack, "new_counter", wraps=stack.new_counter) as new_counter,
    ):
        model.fit(*arguments)
    return new_counter.called


def assert_same_by_lists(model, *arguments):
    counted = list(model)
    with mock.patch.object(growth, "SMALL_TABLE", np.inf):
        for pair in zip(counted, model.fit(*arguments), strict=True):
            assert_same_tree(*pair)


def random_case(rng, criterion, n_rows, has_levels):
    n_features = int(rng.integers(2, 12))
    X = random_table(rng, n_rows, n_features, rng.choice([0, 0.2]), [1] * has_levels)
    X[:, 0] = rng.integers(0, rng.choice([3, 64, 900]), n_rows)
    y = random_target(rng, X, criterion)
    options = {"max_features": int(rng.integers(1, n_features + 1)), "regularize_levels": False}
    if has_levels:
        options["categorical_features"] = [0, 1] if X[:, 0].max() < 64 else [1]
    if criterion == "gini" and rng.random() < 0.2:
        y = (y + 5 * rng.integers(0, 7, n_rows)) % 32
    return X, y, options


def check_random_case(criterion, has_levels, seed, n_rows, limits):
    rng = np.random.default_rng(seed)
    X, y, options = random_case(rng, criterion, n_rows, has_levels)
    if seed % 4 == 0 and not has_levels and (criterion != "gini" or len(set(y)) == 2):
        options["monotonic_cst"] = rng.integers(-1, 2, X.shape[1])
    kind = FORESTS[criterion]
    if seed % 3 == 0:
        kind, X = EXTRA_TREES[criterion], X.clip(-1e308, 1e308)
        options["bootstrap"] = has_levels or "max_samples" in limits  # the kernels of the others
    model = kind(3, n_jobs=1 + seed % 2, random_state=seed, **options, **limits)
    small_node = rng.choice([1, 2048])  # the first leaves the top of each tree to histograms
    is_counted = fit_counted(model, X, y, small_node=small_node)
    assert is_counted or small_node == 1 or limits or n_rows < 20 or len(set(y)) == 1
    assert_same_by_lists(model, X, y)


@pytest.mark.parametrize("has_levels", [False, True])
@pytest.mark.parametrize("criterion", FORESTS)
@settings(max_examples=100)
@given(seed=st.integers(0, 2**31), size=st.floats(1, 8.5), limits=limits)
def test_a_forest_is_the_same_without_counting(criterion, has_levels, seed, size, limits):
    check_random_case(criterion, has_levels, seed, int(np.exp(size)), limits)


@pytest.mark.parametrize("criterion", FORESTS)
@pytest.mark.parametrize("seed", range(6))
def test_every_counted_node_is_optimal(criterion, seed):
    X, y, _ = random_case(np.random.default_rng(seed), criterion, 60, False)
    forest = FORESTS[criterion](1, max_features=None, random_state=seed)
    assert fit_counted(forest, X, y)
    counts = np.bincount(forest.estimators_samples_[0], minlength=len(X))
    Audit(forest[0], X, y, counts, []).run()


def test_gains_that_differ_by_less_than_the_bounds_round():
    """Targets of 52 bits fill the sums, and each feature misplaces a row of almost the same one."""
    rng = np.random.default_rng(0)
    side = np.arange(4000) % 2
    X = np.tile(side, (8, 1)).T.astype(float)
    X[range(0, 16, 2), range(8)] = 1
    for noise in 1e-15, 1e-12, 1e-9:
        y = side + noise * rng.random(len(X))
        forest = jtree.RandomForestRegressor(8, max_depth=4, random_state=0)
        assert fit_counted(forest, X, y)
        assert_same_by_lists(forest, X, y)


@pytest.mark.parametrize("kind", [jtree.DecisionTreeClassifier, jtree.DecisionTreeRegressor])
def test_a_lone_tree_on_a_middling_table(kind):
    rng = np.random.default_rng(0)
    X = rng.integers(0, [3, 20, 500] * 3, (10_000, 9)).astype(float)
    X[rng.random(X.shape) < 0.05] = np.nan
    y = (X[:, 1] > 9) + (X[:, 2] > 200) * 1 + rng.integers(0, 2, len(X))
    with mock.patch.object(stack, "new_counter", wraps=stack.new_counter) as new_counter:
        model = kind(n_jobs=2).fit(X, y)
    assert new_counter.called
    with without_counting():
        assert_same_tree(model, kind(n_jobs=2).fit(X, y))


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_random_cuts_are_not_counted_among_infinities(infinity):
    rng = np.random.default_rng(0)
    X, y = rng.choice([0.0, 1.0, 5.0, infinity], (300, 3)), rng.integers(0, 2, 300)
    assert not fit_counted(jtree.ExtraTreesClassifier(2), X, y)
    assert fit_counted(jtree.ExtraTreesClassifier(2), X.clip(-9, 9), y)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_as_many_draws_as_a_head_holds(n_classes):
    """Sums pass 52 bits. Counts are stretched, since 2^30 draws would take seconds."""
    rng = np.random.default_rng(n_classes)
    X, y = rng.integers(0, 40, (1000, 4)), rng.integers(0, n_classes, 1000)
    counts = rng.integers(1, 2**21, len(X)).astype(float)
    counts = np.floor(counts * (MAX_ROWS / counts.sum())).clip(1)
    forest = jtree.RandomForestClassifier(1, max_leaf_nodes=900, random_state=0)
    with mock.patch.object(Bootstrap, "counts", return_value=counts) as draw:
        assert fit_counted(forest, X, y)
        assert_same_by_lists(forest, X, y)
    assert draw.called


@pytest.mark.parametrize("excess", [0, 1])
def test_a_feature_of_too_many_values_ends_the_ranking(excess):
    rng, n_rows = np.random.default_rng(0), ranking.MOST_VALUES + 100
    X = rng.integers(0, 9, (n_rows, 3)).astype(float)
    X[:, 1] = rng.permutation(n_rows) % (ranking.MOST_VALUES + excess)
    y, forest = rng.integers(0, 2, n_rows), jtree.RandomForestClassifier(2, random_state=0)
    assert fit_counted(forest, X, y) == (not excess)
    assert_same_by_lists(forest, X, y)
