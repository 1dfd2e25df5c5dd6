"""`with_leaf_values`."""

import numpy as np
import pytest

import jtree

X = np.random.default_rng(0).normal(size=(200, 3))
y = X[:, 0] + X[:, 1] ** 2


def test_an_honest_tree_predicts_saves_and_exports(tmp_path):
    tree = jtree.DecisionTreeRegressor(max_depth=2, min_samples_leaf=15).fit(X[:100], y[:100])
    before, leaves = tree.predict(X), tree.apply(X[100:])
    with np.errstate(invalid="ignore"):  # NaN at inner nodes
        means = np.bincount(leaves, y[100:]) / np.bincount(leaves)
    honest = jtree.with_leaf_values(tree, means)
    jtree.save(honest, tmp_path / "honest.jtree")
    for model in honest, jtree.load(tmp_path / "honest.jtree"), jtree.to_sklearn(honest):
        np.testing.assert_array_equal(model.predict(X), means[tree.apply(X)])
    assert honest.tree_.value[0, 0, 0] == pytest.approx(honest.predict(X[:100]).mean())
    assert jtree.export_text(honest) != jtree.export_text(tree)
    np.testing.assert_array_equal(tree.predict(X), before)


def test_class_weights_become_probabilities():
    tree = jtree.DecisionTreeClassifier(max_depth=1).fit(X, np.where(X[:, 0] > 0, "high", "low"))
    swapped = jtree.with_leaf_values(tree, [[3, 1], [0, 2]])
    rows = [[-1, 0, 0], [1, 0, 0]]
    assert swapped.predict_proba(rows).tolist() == [[0.75, 0.25], [0, 1]]
    assert swapped.predict(rows).tolist() == tree.predict(rows)[::-1].tolist()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2], r"shape \(3, 2\).*\(2, 2\)"),
        ([[1, 1], [np.nan, 1]], "NaN .* first at leaf 2"),
        ([[1, -1], [1, 1]], "no class can have, first at leaf 1"),
        ([[1, 1], [0, 0]], "no class any weight"),
    ],
)
def test_faulty_values_are_named(values, message):
    tree = jtree.DecisionTreeClassifier(max_depth=1).fit(X, y > 1)
    with pytest.raises(ValueError, match=message):
        jtree.with_leaf_values(tree, values)


def test_only_single_trees():
    with pytest.raises(TypeError, match="single tree"):
        jtree.with_leaf_values(jtree.RandomForestRegressor(), [1])
