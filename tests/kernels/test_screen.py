"""Nodes that draw their features go through the screen, and get the split that lists give."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jtree
from jtree_kernels.cpu import growth
from jtree_kernels.cpu.subtrees import stack
from tests.support.tables import assert_same_tree, random_table, random_target, without_counting

limits = st.fixed_dictionaries(
    {},
    optional={
        "min_samples_leaf": st.integers(1, 20),
        "min_weight_fraction_leaf": st.sampled_from([0.002, 0.1]),
    },
)


def assert_same_without_screen(make_model, *arguments):
    with mock.patch.object(growth, "SMALL_TABLE", np.inf):  # no codes, and so no screen
        expected = make_model().fit(*arguments)
    with mock.patch.multiple(growth, SMALL_TABLE=0, SMALL_NODE=2**14), without_counting():
        model = make_model().fit(*arguments)
    for pair in zip(
        *(getattr(each, "estimators_", [each]) for each in (model, expected)), strict=True
    ):
        assert_same_tree(*pair)


def skewed_table(rng, n_rows, n_features):
    X = random_table(rng, n_rows, n_features, rng.choice([0, 0.2]))
    X[:, 0] = (rng.lognormal(2, 1.3, n_rows)).round() / rng.choice([1, 3])  # listed, not exactly
    return X


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@settings(max_examples=120)
@given(seed=st.integers(0, 2**31), size=st.floats(1, 8.5), options=limits)
def test_a_forest_is_the_same_without_the_screen(criterion, seed, size, options):
    rng = np.random.default_rng(seed)
    X = skewed_table(rng, int(np.exp(size)), n_features := int(rng.integers(2, 21)))
    y = random_target(rng, X, criterion)
    kind = jtree.RandomForestClassifier if criterion == "gini" else jtree.RandomForestRegressor
    options = {**options, "max_features": int(rng.integers(1, n_features)), "random_state": seed}
    if seed % 4 == 0 and (criterion != "gini" or len(set(y)) == 2):
        options["monotonic_cst"] = rng.integers(-1, 2, n_features)
    assert_same_without_screen(lambda: kind(2, criterion=criterion, n_jobs=1, **options), X, y)


@pytest.mark.parametrize("seed", range(12))
def test_levels_are_summed_by_their_codes(seed):
    rng, n_levels = np.random.default_rng(seed), [2, 9, 255, 256, 1500, 40][seed % 6]
    X = random_table(rng, 4000, 5, 0.2, categorical=[1, 3])
    X[:, 4] = np.where(rng.random(len(X)) < seed // 6 / 10, np.nan, np.arange(len(X)) % n_levels)
    y, options = random_target(rng, X, "gini"), {"max_features": 3, "random_state": seed}
    options |= {"categorical_features": [1, 3, 4], "min_samples_leaf": 1 + seed % 3}
    assert_same_without_screen(lambda: jtree.RandomForestClassifier(2, n_jobs=1, **options), X, y)


@pytest.mark.parametrize("spread", [0.1, 2, 9])
@pytest.mark.parametrize("n_classes", [2, 5, 150])
def test_weights_that_the_screen_must_round(n_classes, spread):
    rng = np.random.default_rng(n_classes)
    X = skewed_table(rng, 3000, 12)
    y, weights = rng.integers(0, n_classes, len(X)), rng.lognormal(0, spread, len(X))
    options = {"max_features": 9, "random_state": 0}
    with mock.patch.object(stack, "new_screen", wraps=stack.new_screen) as new_screen:
        assert_same_without_screen(lambda: jtree.DecisionTreeClassifier(**options), X, y, weights)
    assert new_screen.called


@pytest.mark.parametrize("n_classes", [3, 10, 100])
@pytest.mark.parametrize("seed", range(4))
def test_best_cuts_deep_inside_buckets_of_many_classes(seed, n_classes):
    """Runs of one class along a feature put peaks between the edges, which only a bound can see."""
    rng = np.random.default_rng(seed)
    X = rng.random((2000, 4))
    y = rng.integers(0, n_classes, len(X)).repeat(rng.integers(1, 2 + 3 * seed, len(X)))
    y = y[X[:, 0].argsort().argsort()]
    assert_same_without_screen(
        lambda: jtree.RandomForestClassifier(2, max_features=3, n_jobs=1, random_state=seed), X, y
    )


def test_gains_that_float32_cannot_tell_apart():
    """Copies of one feature, each of which misplaces a row of another, tiny, weight."""
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X, weights = np.tile(y + rng.random(len(y)), (9, 1)).T, np.ones(len(y))
    X[:, 8], X[range(0, 16, 2), range(8)] = 0, 1.5
    weights[0:16:2] = 1 + rng.permutation(8) * 1e-8
    with mock.patch.object(growth, "SMALL_TABLE", 0):
        roots = {
            jtree.DecisionTreeClassifier(max_depth=1, max_features=8, random_state=seed)
            .fit(X, y, weights)
            .tree_.feature[0]
            for seed in range(30)
        }
    assert weights[0:16:2].argmin() in roots
    assert roots <= set(weights[0:16:2].argsort()[:2])


@pytest.mark.parametrize("small_table", [0, np.inf])
def test_the_first_column_wins_a_tie_where_the_cost_cancels(small_table):
    """With so light a row, the squares of the targets give a cost below the gain."""
    rng, X = np.random.default_rng(0), np.tile([[0.0], [1.0]], 3)
    with mock.patch.object(growth, "SMALL_TABLE", small_table):
        for seed in range(200):
            weights = np.array([10 ** rng.uniform(-9, -5), 1.0])
            model = jtree.DecisionTreeRegressor(max_features=2, random_state=seed)
            assert model.fit(X, rng.random(2), weights).tree_.feature[0] in (0, 1)
