"""Absolute error on levels, and on several threads."""

import itertools
from unittest import mock

import numpy as np
import pytest

from jtree import DecisionTreeRegressor
from jtree_kernels.cpu import stages
from tests.support.oracle import cost
from tests.support.tables import assert_same_tree, histograms_above, random_table, random_weights

OPTIONS = {"criterion": "absolute_error", "categorical_features": [0], "regularize_levels": False}


def cost_of_split(y, weights, left):
    return sum(cost("absolute_error", y[side, None], weights[side]) for side in (left, ~left))


def test_subsets_of_levels_against_brute_force():
    n_best, n_cases = 0, 60
    for seed in range(n_cases):
        rng = np.random.default_rng(seed)
        levels, weights = rng.integers(0, 7, 120), rng.random(120) + 0.1
        y = rng.normal(size=7)[levels] + rng.standard_cauchy(120) * rng.random(7)[levels]
        x = np.where(levels == 6, np.nan, levels)[:, None]  # the gaps may join either side
        model = DecisionTreeRegressor(max_depth=1, n_jobs=1, **OPTIONS).fit(x, y, weights)
        found = cost_of_split(y, weights, model.apply(x) == 1)
        assert found == pytest.approx(model.tree_.impurity[1:] @ model.tree_.nodes["weight"][1:])
        subsets = (c for size in range(1, 7) for c in itertools.combinations(range(6), size))
        best = min(cost_of_split(y, weights, np.isin(levels, subset)) for subset in subsets)
        assert best * (1 - 1e-9) <= found <= best * 1.01
        n_best += found <= best * (1 + 1e-9)
    assert n_best >= 0.9 * n_cases


@pytest.mark.parametrize("splitter", ["best", pytest.param("random", marks=pytest.mark.slow)])
def test_a_full_tree_tells_all_levels_apart(splitter):
    levels = np.arange(90) % 9
    y, weights = (levels * 5) % 9 + 0.0, 1.0 + np.arange(90) % 2
    model = DecisionTreeRegressor(splitter=splitter, n_jobs=1, **OPTIONS)
    np.testing.assert_array_equal(
        model.fit(levels[:, None], y, weights).predict(levels[:, None]), y
    )


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"max_features": 2}, {"max_leaf_nodes": 9}])
def test_threads_divide_a_large_node_by_feature(options):
    rng = np.random.default_rng(0)
    X = random_table(rng, 600, 6, missing=0.1, categorical=[0])
    y, weights = rng.standard_cauchy(len(X)) + np.nan_to_num(X[:, 0]), random_weights(rng, len(X))
    model = DecisionTreeRegressor(random_state=0, **OPTIONS, **options)
    expected = DecisionTreeRegressor(**model.get_params() | {"n_jobs": 1}).fit(X, y, weights)
    watched = mock.patch.object(stages, "search_by_lists", wraps=stages.search_by_lists)
    with histograms_above(20), watched as search:
        assert_same_tree(model.set_params(n_jobs=7).fit(X, y, weights), expected)
    assert search.called
