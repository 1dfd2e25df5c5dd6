"""Subsets of many levels, and rows shared between branches."""

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree_kernels.cpu.rows import dense


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_most_levels_that_a_column_may_have(n_classes):
    levels = np.arange(65_535).repeat(2)
    model = jtree.DecisionTreeClassifier(
        criterion="entropy", categorical_features=[0], regularize_levels=False
    )
    model.fit(levels[:, None], levels % n_classes)
    assert model.get_n_leaves() == n_classes
    np.testing.assert_array_equal(model.predict(levels[:, None]), levels % n_classes)


def test_a_row_without_the_value_blends_the_leaves():
    X = pd.DataFrame({"x": [0, 1, 2, 3, np.nan]})
    model = jtree.DecisionTreeRegressor(missing="fractional", max_depth=1)
    model.fit(X, [0, 0, 0, 8, 4], [1, 1, 1, 1, 2])
    np.testing.assert_allclose(model.tree_.n_node_samples, [5, 3.75, 1.25])
    np.testing.assert_allclose(model.predict(X[3:]), [10 / 1.5, 16 / 6])
    np.testing.assert_allclose(model.decision_path(X[4:]).toarray(), [[1, 0.75, 0.25]])
    assert model.apply(X[4:]).tolist() == [1]


def test_shared_rows_are_spread_in_bounded_groups(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 200, (30_000, 2)).astype(float)
    y = X[:, 0] % 2
    X[rng.random(len(X)) < 0.3, 0] = np.nan
    sizes, spread = [], dense._spread

    def watched(*arguments):
        for group in spread(*arguments):
            sizes.append(len(group.entries.entries.rows))
            yield group

    monkeypatch.setattr(dense, "MAX_BATCH_ENTRIES", 100_000)
    monkeypatch.setattr(dense, "_spread", watched)
    model = jtree.ID3Classifier(categorical_features=[0], max_depth=1).fit(X, y)
    assert sum(sizes) > 1_500_000
    assert max(sizes) <= 100_000
    assert model.tree_.weighted_n_node_samples[1:].sum() == pytest.approx(len(X))


@pytest.mark.parametrize("policy", ["learned", "surrogate", "multiway"])
def test_many_rows_at_once_go_where_each_goes_alone(policy):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 9, (9000, 2)), rng.normal(size=9000)]
    y = (X[:, 0] % 3 + X[:, 1] % 2 + X[:, 2] + rng.normal(size=len(X))) > 1.5
    X[rng.random(X.shape) < 0.1] = np.nan
    model = jtree.DecisionTreeClassifier(criterion="entropy")
    model = jtree.ID3Classifier() if policy == "multiway" else model.set_params(missing=policy)
    if policy == "surrogate":
        model.set_params(criterion="gini")
    model.set_params(categorical_features=[0, 1], max_depth=7).fit(X[:3000], y[:3000])
    paths = model.decision_path(X).multiply(model.tree_.is_leaf).tocsr()
    np.testing.assert_allclose(model.predict_proba(X), paths @ model.tree_.value[:, 0])
    np.testing.assert_array_equal(model.apply(X)[::30], [model.apply([row])[0] for row in X[::30]])


def test_surrogates_are_ready_for_gaps_that_training_never_saw():
    x = np.arange(20.0)
    model = jtree.DecisionTreeClassifier(missing="surrogate").fit(np.c_[x, -x], x >= 15)
    assert model.predict([[np.nan, -19], [np.nan, 0], [np.nan, np.nan]]).tolist() == [1, 0, 0]
