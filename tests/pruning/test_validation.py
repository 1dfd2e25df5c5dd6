import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from jtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    prune_early,
    prune_reduced_error,
)
from tests.support.pruning import (
    MODELS,
    assert_same_tree,
    awkward_table,
    children,
    row_losses,
    seeds,
    table_for,
)
from tests.support.reference import textbook_results, textbook_table

METHODS = [prune_early, prune_reduced_error]


def by_trial(model, X, y, weights, grows, cut_on_equal):
    """Predict the whole validation set with and without each split in turn."""
    tree = model.tree_
    keeps = np.full(tree.node_count, not grows)
    reached = {0}

    def error(node, keep):
        keeps[node] = keep
        return weights @ row_losses(model._with_tree(tree.cut_back(keeps)), X, y)

    for node in np.flatnonzero(~tree.is_leaf)[:: 1 if grows else -1]:
        if node in reached or not grows:
            as_leaf, as_split = error(node, False), error(node, True)
            keeps[node] = (
                not cut_on_equal if abs(as_leaf - as_split) < 1e-11 else as_split < as_leaf
            )
            reached.update(children(tree, node) if keeps[node] else ())
    return model._with_tree(tree.cut_back(keeps))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=4)
@given(seeds, st.booleans())
def test_against_trying_each_split(name, method, seed, cut_on_equal):
    X, y, weights = table_for(name, seed, 200)
    model = clone(MODELS[name][0]).set_params(max_depth=4).fit(X[:120], y[:120], weights[:120])
    weights[::7] = 0
    held = X[120:], y[120:], weights[120:]
    expected = by_trial(model, *held, method is prune_early, cut_on_equal)
    assert_same_tree(method(model, *held, cut_on_equal=cut_on_equal), expected)


@pytest.mark.parametrize("case", ["book_priority_but_否_on_tie", "column_order_and_否_on_tie"])
def test_the_textbooks_hold_out_example(reference, case):
    holdout = textbook_results(reference)["holdout"]
    X, y = textbook_table(reference, holdout["table"])
    X, expected = X[holdout[case]["feature_priority"]], holdout[case]
    train, held = holdout["train_ids"], holdout["validation_ids"]
    model = ID3Classifier().fit(X.loc[train], y.loc[train])
    X, y = X.loc[held], y.loc[held]
    found = {
        "unpruned": model,
        "pre_pruned": prune_early(model, X, y),
        "post_pruned": prune_reduced_error(model, X, y),
        "post_pruned_on_equal": prune_reduced_error(model, X, y, cut_on_equal=True),
    }
    for key, each in found.items():
        assert list(y.index[each.predict(X) == y]) == expected[key]["correct_ids"]
        assert each.get_n_leaves() == expected[key]["leaves"]
    if case.startswith("book"):
        assert [round(7 * each.score(X, y)) for each in found.values()] == [3, 5, 5, 5]


def test_by_default_only_a_strict_improvement_changes_anything():
    model = DecisionTreeClassifier().fit([[0], [1], [2]], [0, 0, 1])
    X, y = [[0]], [0]
    assert prune_reduced_error(model, X, y).get_n_leaves() == 2
    assert prune_reduced_error(model, X, y, cut_on_equal=True).get_n_leaves() == 1
    assert prune_early(model, X, y).get_n_leaves() == 1
    assert prune_early(model, X, y, cut_on_equal=False).get_n_leaves() == 2


@pytest.mark.parametrize("method", METHODS)
def test_labels_match_by_value_and_unseen_ones_are_errors(method):
    X, y, weights = awkward_table(0, 300)
    y = np.array(["b", "d", "f"])[y]
    model = ID3Classifier().fit(X[:150], y[:150], weights[:150])
    X, y = X[150:], np.where(y[150:] == "b", "a", y[150:])
    expected = method(model, X[y != "a"], pd.Categorical(y[y != "a"], ["f", "z", "d"]))
    assert_same_tree(method(model, X, y), expected)
    assert_same_tree(
        expected, by_trial(model, X, y, np.ones(150), method is prune_early, method is prune_early)
    )
    with pytest.warns(UserWarning, match="every row counts as an error"):
        method(model, X, np.zeros(150, int))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_bad_validation_sets_are_refused(method, kind):
    X, y, weights = awkward_table(0, 40)
    model = kind().fit(X, y, weights)
    for arguments, message in [
        ((X[:0], y[:0]), "0 sample|no rows|empty"),
        ((X, y, 0 * weights), "empty|zero"),
        ((X, y, -weights), "negative"),
        ((X.rename(columns={"a": "other"}), y), "other"),
        ((X[["b", "a", "c", "d"]], y), "order"),
        ((X.drop(columns="d"), y), "missing|features"),
        ((X, y[1:]), "39"),
        ((X, np.c_[y, y]), "2 outputs"),
        ((X, np.where(y == 0, np.nan, y)), "NaN|missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            method(model, *arguments)
