"""What all the pruning functions promise, and `merge_leaves`."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from jtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    merge_leaves,
    prune_cost_complexity,
    prune_early,
    prune_reduced_error,
)
from tests.support.pruning import (
    MODELS,
    assert_same_tree,
    awkward_table,
    children,
    seeds,
    table_for,
)

FUNCTIONS = {
    "alpha": lambda model, X, y: prune_cost_complexity(model, 0.005),
    "n_leaves": lambda model, X, y: prune_cost_complexity(model, n_leaves=2, risk="error"),
    "reduced_error": prune_reduced_error,
    "early": prune_early,
    "merge": lambda model, X, y: merge_leaves(model),
}


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("missing", ["learned", "surrogate", "fractional"])
def test_a_new_compact_model_comes_back(missing, function):
    X, y, weights = awkward_table(0, 600)
    model = DecisionTreeClassifier(min_samples_leaf=5, missing=missing)
    before = pickle.dumps(model.fit(X[:300], y[:300], weights[:300]))
    pruned = FUNCTIONS[function](model, X[300:], y[300:])
    assert pickle.dumps(model) == before
    tree = pruned.tree_
    assert 1 < tree.node_count == 2 * tree.n_leaves - 1 < model.tree_.node_count
    assert len(tree.arrays.surrogates) == tree.nodes["n_surrogates"].sum()
    costs, falls = tree.impurity * tree.weighted_n_node_samples, np.zeros(4)
    for node in np.flatnonzero(~tree.is_leaf):
        falls[tree.feature[node]] += costs[node] - costs[children(tree, node)].sum()
    assert_allclose(pruned.feature_importances_, falls / falls.sum())
    assert_array_equal(pickle.loads(pickle.dumps(pruned)).predict(X), pruned.predict(X))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_only_fitted_jtree_trees_are_taken(function):
    X, y = [[0], [1]], [0, 1]
    with pytest.raises(NotFittedError):
        FUNCTIONS[function](DecisionTreeClassifier(), X, y)
    with pytest.raises(TypeError, match="single jtree tree"):
        FUNCTIONS[function](sklearn_tree.DecisionTreeClassifier().fit(X, y), X, y)


def test_depth_is_no_obstacle():
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() == 1499
    assert model.cost_complexity_pruning_path(X, y).n_leaves[-1] == 1
    assert prune_cost_complexity(model, n_leaves=1200).get_n_leaves() == 1200
    assert prune_reduced_error(model, X, y).get_depth() == merge_leaves(model).get_depth() == 1499
    assert prune_early(model, X, y, cut_on_equal=False).get_n_leaves() > 1
    assert DecisionTreeClassifier(ccp_alpha="cv").fit(X, y).get_n_leaves() == 1
    runs = np.arange(1100).repeat(30)
    assert C45Classifier().fit(runs[:, None], runs % 2).get_depth() == 1099


def test_parameters_describe_the_pruned_tree():
    X, y, weights = awkward_table(0, 300)
    model = DecisionTreeClassifier().fit(X, y, weights)
    pruned = prune_cost_complexity(model, 0.01, risk="error")
    assert (model.ccp_alpha, model.ccp_risk) == (0, "impurity")
    for each in pruned, prune_cost_complexity(pruned, 0.001), prune_cost_complexity(pruned, 0.03):
        assert each.ccp_risk == "error"
        assert_same_tree(each, clone(each).fit(X, y, weights))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"alpha": -0.1}, "'alpha'"),
        ({"alpha": np.nan}, "'alpha'"),
        ({"alpha": "cv"}, "'alpha'"),
        ({}, "either alpha or n_leaves"),
        ({"alpha": 0.1, "n_leaves": 2}, "either alpha or n_leaves"),
        ({"n_leaves": 0}, "'n_leaves'"),
        ({"n_leaves": 1.5}, "'n_leaves'"),
        ({"n_leaves": 3}, "only 2"),
        ({"alpha": 0.1, "risk": "gini"}, "'risk'"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        prune_cost_complexity(DecisionTreeClassifier().fit([[0], [1]], [0, 1]), **arguments)


@pytest.mark.parametrize(
    ("name", "value"),
    [("ccp_alpha", -1.0), ("ccp_alpha", "auto"), ("ccp_risk", "gini"), ("ccp_rule", "2se")],
)
def test_bad_parameters_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        DecisionTreeRegressor(**{name: value}).fit([[0], [1]], [0, 1])


@settings(max_examples=20)
@given(seeds, st.sampled_from(["learned", "surrogate", "multiway", "two labels"]))
def test_merging_cuts_exactly_the_subtrees_of_one_class(seed, name):
    X, y, weights = table_for(name, seed, 300)
    model = clone(MODELS[name][0]).set_params(max_depth=5).fit(X, y, weights)
    tree = model.tree_

    def votes_below(node):
        below = [votes_below(child) for child in children(tree, node)]
        return set.union(*below) if below else {tuple(tree.value[node].argmax(axis=1))}

    keeps = np.array([len(votes_below(node)) > 1 for node in range(tree.node_count)])
    merged = merge_leaves(model)
    assert_same_tree(merged, model._with_tree(tree.cut_back(keeps)))
    X = X.dropna() if tree.shares_rows else X
    assert_array_equal(merged.predict(X), model.predict(X))


def test_merging_needs_classes():
    with pytest.raises(TypeError, match="needs a classifier"):
        merge_leaves(DecisionTreeRegressor().fit([[0], [1]], [0, 1]))
