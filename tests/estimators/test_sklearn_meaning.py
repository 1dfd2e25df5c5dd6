"""Parameters and attributes mean what they do in scikit-learn, checked against it."""

import numpy as np
import pytest
from sklearn import tree as sklearn_tree

import jtree
from tests.support.tables import histograms_above

OPTIONS = [
    {"max_depth": 3},
    {"min_samples_split": 0.2, "min_samples_leaf": 9},
    {"min_samples_leaf": 0.05},
    {"min_weight_fraction_leaf": 0.06},
    {"min_impurity_decrease": 0.006},
    {"max_leaf_nodes": 11},
    {"max_leaf_nodes": 11, "max_depth": 4},
    {"min_samples_leaf": 25, "monotonic_cst": [1, 0, -1, 0]},
]
CRITERIA = ["gini", "log_loss", "squared_error", "poisson", "absolute_error"]


def fit_both(criterion, options, missing=False, n_outputs=1):
    """Random weights and a leaf minimum leave no ties, which scikit-learn breaks at random."""
    options = {"min_samples_leaf": 4} | options
    rng = np.random.default_rng(1)
    X = rng.normal(size=(500, 4)).astype(np.float32)
    y = np.exp(0.5 * (X[:, :n_outputs] - X[:, 2:3] * X[:, 1:2] + rng.normal(size=(500, n_outputs))))
    if missing:
        X[rng.random(X.shape) < 0.15] = np.nan
    kind = "Classifier" if criterion in ("gini", "log_loss") else "Regressor"
    y, weights = (y > 1 if kind == "Classifier" else y).squeeze(), rng.uniform(0.5, 2, 500)
    models = [
        getattr(library, "DecisionTree" + kind)(criterion=criterion, **options).fit(X, y, weights)
        for library in (jtree, sklearn_tree)
    ]
    return *models, X


def assert_same_model(ours, theirs, X):
    method = "predict_proba" if hasattr(theirs, "classes_") else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    leaves = ours.apply(X), theirs.apply(X)
    for name in ("impurity", "n_node_samples", "weighted_n_node_samples"):
        values = (getattr(model.tree_, name) for model in (ours, theirs))
        np.testing.assert_allclose(*map(np.take, values, leaves), atol=1e-9)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_stopping_rules_and_constraints(criterion, options):
    assert_same_model(*fit_both(criterion, options))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_missing_values_and_best_first_growth_through_histograms(criterion):
    with histograms_above(20):
        assert_same_model(*fit_both(criterion, {"max_leaf_nodes": 14}, missing=True))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_several_outputs(criterion):
    assert_same_model(*fit_both(criterion, {"max_depth": 3}, n_outputs=2))


@pytest.mark.parametrize("class_weight", ["balanced", {True: 3.5}])
def test_class_weights(class_weight):
    assert_same_model(*fit_both("gini", {"max_depth": 3, "class_weight": class_weight}))


def test_code_written_for_scikit_learns_arrays_finds_the_same_leaves():
    model, theirs, X = fit_both("gini", {"max_depth": 5}, missing=True)
    tree, paths = model.tree_, model.decision_path(X).toarray()
    for row, leaf, path in zip(X, model.apply(X), paths, strict=True):
        visited = [0]
        while tree.children_left[node := visited[-1]] != -1:
            value = row[tree.feature[node]]
            left = (
                tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
            )
            visited.append((tree.children_left if left else tree.children_right)[node])
        assert visited[-1] == leaf
        assert np.flatnonzero(path).tolist() == visited
    np.testing.assert_array_equal(tree.apply(X), model.apply(X))
    assert tree.value.shape[1:] == theirs.tree_.value.shape[1:]


def test_drawn_features_are_uniform_and_follow_the_seed():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 5)), rng.integers(0, 2, 40)
    stump = jtree.DecisionTreeClassifier(max_features=1, max_depth=1)
    roots = [stump.set_params(random_state=s).fit(X, y).tree_.feature[0] for s in [*range(500), 0]]
    assert roots[0] == roots[-1]
    assert np.bincount(roots).min() > 70


@pytest.mark.parametrize("small_node", [1, 1000])
def test_a_node_draws_again_while_its_features_are_constant(small_node):
    X = np.zeros((60, 30))
    X[:, 17] = np.arange(60)
    with histograms_above(small_node):
        model = jtree.DecisionTreeClassifier(max_features=4).fit(X, X[:, 17] // 20)
    assert model.get_n_leaves() == 3


@pytest.mark.parametrize("seed", range(5))
def test_a_random_cut_puts_the_missing_rows_on_their_best_side(seed):
    X, y = np.array([[0.0], [1], [np.nan], [np.nan]]), np.array([0.0, 9, 9, 9])
    for model in (jtree.ExtraTreeRegressor(), jtree.ExtraTreeRegressor(criterion="absolute_error")):
        for target in (y, y[[1, 0, 2, 3]], y[[0, 0, 2, 3]]):
            model.set_params(random_state=seed, max_depth=1).fit(X, target)
            np.testing.assert_array_equal(model.predict(X), target)


def test_random_thresholds_are_uniform_over_the_nodes_range():
    X, y = np.array([[0.0], [1], [2], [10]]), [0, 1, 0, 1]
    stumps = (jtree.ExtraTreeClassifier(max_depth=1, random_state=s) for s in range(400))
    counts = np.histogram([s.fit(X, y).tree_.threshold[0] for s in stumps], 4, (0, 10))[0]
    assert counts.sum() == 400
    assert counts.min() > 70


@pytest.mark.parametrize("kind", [jtree.DecisionTreeRegressor, jtree.RandomForestRegressor])
def test_which_columns_and_splits_are_categorical(kind):
    X, y = np.array([[0, 5], [0, 7], [1, 9], [0, 9]]), [0, 8, 1, 0]
    assert kind().fit(X, y).is_categorical_ is None
    model = kind(categorical_features=[1]).fit(X, y)
    assert model.is_categorical_.tolist() == [False, True]
    if hasattr(model, "tree_"):
        assert model.tree_.split_kind[0] == 1
        assert sorted(model.tree_.split_kind) == [-1, -1, -1, 0, 1]
