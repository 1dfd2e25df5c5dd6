"""Categorical columns beside scikit-learn's own, and inside its ensembles."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree

import jtree

needs_categories = pytest.mark.skipif(
    not hasattr(tree.DecisionTreeRegressor(), "categorical_features"),
    reason="scikit-learn's trees take categories since 1.10",
)


def table(n_rows=900):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 6, (3, n_rows))
    X = pd.DataFrame(
        {
            "price": rng.normal(size=n_rows).astype(np.float32),
            "shop": pd.Categorical(10 * codes[0]),
            "colour": pd.Categorical.from_codes(codes[1] - 1, [*"rgbyk"]),  # with gaps
            "depot": codes[2],
        }
    )
    return X, X["price"] + rng.normal(0, 2, (3, 6))[np.arange(3)[:, None], codes].sum(axis=0)


@needs_categories
@pytest.mark.parametrize(
    "selection",
    ["from_dtype", ["shop", "colour"], np.array([1, 2, 3]), [False, True, True, False], None],
    ids=str,
)
def test_categorical_features_means_the_same(selection):
    X, y = table()
    if selection is None:
        X = X.drop(columns="colour")
    options = {"max_depth": 3, "min_samples_leaf": 30, "categorical_features": selection}
    ours, theirs = (each.DecisionTreeRegressor(**options).fit(X, y) for each in (jtree, tree))
    np.testing.assert_array_equal(ours.is_categorical_, theirs.is_categorical_, strict=True)
    assert sorted(ours.tree_.split_kind) == sorted(theirs.tree_.split_kind)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    if selection is not None:
        unseen = X.assign(colour=X["colour"].cat.add_categories("new").fillna("new"))
        np.testing.assert_allclose(ours.predict(unseen), theirs.predict(unseen))


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", ["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"])
def test_every_parameter_of_scikit_learns_is_taken(family, kind):
    theirs = getattr(tree if family.endswith("Tree") else ensemble, family + kind)()
    assert theirs.get_params().keys() <= getattr(jtree, family + kind)().get_params().keys()


@pytest.mark.parametrize("wrap", [ensemble.BaggingClassifier, ensemble.AdaBoostClassifier])
def test_an_integer_categorical_inside_scikit_learns_ensembles(wrap):
    X = table()[0][["price", "shop"]]
    y = X["shop"].isin([0, 20, 40])

    def fit(X, **options):
        stump = jtree.DecisionTreeClassifier(max_depth=1, **options)
        model = wrap(stump, n_estimators=2, random_state=0).fit(X, y)
        return model.estimators_[0].schema_.features[1].kind, model.score(X, y) == 1

    assert fit(X) == ("number", False)
    assert fit(X, categorical_features=[1]) == ("category", True)
    assert fit(X.assign(shop=X["shop"].cat.rename_categories("shop {}".format))) == (
        "category",
        True,
    )


def test_text_levels_follow_the_columns_that_bagging_draws():
    X = table()[0][["price", "shop", "depot"]]
    X["shop"] = X["shop"].cat.rename_categories("shop {}".format)
    stump = jtree.DecisionTreeClassifier(max_depth=1)
    model = ensemble.BaggingClassifier(stump, 6, max_features=2, random_state=0)
    model.fit(X, X["price"] > 0)
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        assert [each.kind == "category" for each in member.schema_.features] == list(columns == 1)
