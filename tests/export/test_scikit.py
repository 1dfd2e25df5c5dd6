"""to_sklearn, and the tools that it is for."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import jtree
from jtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    to_sklearn,
)
from tests.support import many_levels
from tests.support.models import chain, fit, mixed_table


def table(seed=0, n_rows=300, gaps=0.1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    score = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.3, n_rows)
    X[rng.random(X.shape) < gaps] = np.nan
    return X, score, np.digitize(score, [-0.5, 0.5])


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_same_leaves_and_predictions(n_outputs):
    (X, score, labels), (new, _, _) = table(), table(1)
    if n_outputs == 2:
        score, labels = np.c_[score, labels], np.c_[labels, score > 0]
    for model in (
        DecisionTreeRegressor().fit(X, score),
        DecisionTreeClassifier().fit(X, labels),
        jtree.ExtraTreeClassifier(random_state=0).fit(X, labels),
    ):
        converted = pickle.loads(pickle.dumps(to_sklearn(model)))
        assert type(converted) is getattr(sklearn.tree, type(model).__name__)
        assert np.array_equal(converted.apply(new), model.apply(new))
        assert np.array_equal(converted.predict(new), model.predict(new))
        assert np.allclose(converted.feature_importances_, model.feature_importances_)
        assert converted.get_depth() == model.get_depth()


def test_names_labels_and_parameters_carry_over():
    X, _, labels = table()
    X, y = pd.DataFrame(X, columns=[*"abcd"]).assign(d=labels > 1), np.array([*"pqr"])[labels]
    model = DecisionTreeClassifier(criterion="error", max_depth=4, ccp_alpha="cv").fit(X, y)
    converted = to_sklearn(model)
    assert np.array_equal(converted.predict_proba(X), model.predict_proba(X))
    assert (converted.max_depth, converted.ccp_alpha) == (4, model.ccp_alpha_)
    assert "d <= 0.50" in sklearn.tree.export_text(
        converted, feature_names=converted.feature_names_in_
    )
    assert clone(converted).fit(X, y).classes_.tolist() == converted.classes_.tolist()


LABELS = {
    "bytes": np.array([b"a", b"\xff", b"c"]),
    "intervals": pd.cut([1, 7, 12], [0, 5, 10, 15]),
    "digits as text": np.array(["0", "1", "10"]),
    "dates": pd.date_range("2024", periods=3).to_numpy(),
    "durations": pd.to_timedelta([1, 2, 3], "h").to_numpy(),
}


@pytest.mark.parametrize("name", LABELS)
def test_labels_of_any_type(name):
    X, _, labels = table()
    y = LABELS[name][labels]
    several = pd.DataFrame({"short": np.array([*"pqr"])[labels], "other": y})
    for model in DecisionTreeClassifier(), jtree.RandomForestClassifier(3, random_state=0):
        for target in y, several:
            expected = model.fit(X, target).predict(X)
            np.testing.assert_array_equal(to_sklearn(model).predict(X), expected, strict=True)


def test_scikit_learn_takes_the_nodes_for_its_own():
    X, score, _ = table(gaps=0)
    converted = to_sklearn(DecisionTreeRegressor(max_depth=1).fit(X, score))
    native = clone(converted).fit(X, score)
    ours, theirs = (model.tree_.__getstate__()["nodes"] for model in (converted, native))
    for name in set(ours.dtype.names) - {"missing_go_to_left", "left_cat_bitset"}:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-6, err_msg=name)
    assert {name for name in vars(native) if name[0] != "_"} <= set(vars(converted))


@pytest.fixture(params=["DecisionTree", "RandomForest", "ExtraTrees"])
def conversions(request):
    """A converted classifier and regressor, with rows and what jtree gives for them."""
    X, score, labels = table(gaps=0)
    options = {"max_depth": 4, "random_state": 0}
    if request.param != "DecisionTree":
        options["n_estimators"] = 5
    classifier = getattr(jtree, request.param + "Classifier")(**options).fit(X, labels)
    regressor = getattr(jtree, request.param + "Regressor")(**options).fit(X, score)
    return [
        (to_sklearn(classifier), X, classifier.predict_proba(X)),
        (to_sklearn(regressor), X, regressor.predict(X)),
    ]


def test_shap(conversions):
    shap = pytest.importorskip("shap")
    for converted, X, expected in conversions:
        explainer = shap.TreeExplainer(converted)
        found = explainer.expected_value + explainer.shap_values(X).sum(axis=1)
        assert np.allclose(found, expected)


@pytest.mark.parametrize(
    "name",
    [
        "RandomForestClassifier",
        "RandomForestRegressor",
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
    ],
)
@pytest.mark.filterwarnings("error:X has feature names", "error:X does not have valid")
def test_forests(name):
    _, _, labels = table()
    forest = getattr(jtree, name)(5, max_depth=4, random_state=0)
    X = pd.DataFrame(table()[0], columns=[*"abcd"])
    converted = to_sklearn(forest.fit(X, labels))
    assert type(converted) is getattr(sklearn.ensemble, name)
    assert np.array_equal(converted.apply(X), forest.apply(X))
    assert np.allclose(converted.predict(X), forest.predict(X))
    with pytest.raises(ValueError, match="at node 0 of tree 0: it cannot share"):
        to_sklearn(forest.set_params(missing="fractional").fit(X, labels))


@pytest.mark.parametrize(
    "values", [[20250103, 20250104], [1.7e9, 1.7e9 + 1], [0.1, 0.1 + 1e-12], [1e-60, 2e-60]]
)
def test_a_threshold_that_float32_would_cross_is_refused(values):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": values}), [0, 1])
    with pytest.raises(ValueError, match=r"the split 'x <= .*' at node 0: it rounds inputs"):
        to_sklearn(model)


@settings(max_examples=60)
@given(st.lists(st.integers(0, 60), min_size=2, max_size=8, unique=True), st.sampled_from([1, -1]))
def test_refused_just_when_a_training_row_would_move(offsets, sign):
    X = sign * (2.0**25 - 30 + np.array(offsets)[:, None])
    model = DecisionTreeRegressor().fit(X, np.arange(len(X)))
    rounded = X.astype(np.float32)
    if np.array_equal(model.apply(rounded), model.apply(X)):
        assert np.array_equal(to_sklearn(model).apply(X), model.apply(X))
    else:
        with pytest.raises(ValueError, match="float32"):
            to_sklearn(model)


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        (ID3Classifier(), [*"aabc"], "'x = a' at node 0: .*(on numbers|two branches)"),
        (DecisionTreeClassifier(), ["a", "a", 1, 1], "'x = .' at node 0: .*(on numbers|mixes)"),
        (DecisionTreeClassifier(), pd.cut([1, 1, 7, 7], [0, 5, 9]), "on numbers|intervals"),
        (DecisionTreeClassifier(), pd.date_range("2024", periods=4), "this is a date column"),
        (DecisionTreeClassifier(missing="surrogate"), range(4), "'x <= 1.5'.* no surrogates"),
        (C45Classifier(), range(4), "'x <= 1.5'.* cannot share a row"),
    ],
)
def test_what_scikit_learn_cannot_express_is_refused_by_name(model, values, message):
    model.fit(pd.DataFrame({"x": values, "z": [0, 0, 1, 1]}), [0, 0, 1, 1])
    with pytest.raises(ValueError, match=message):
        to_sklearn(model)


@pytest.mark.parametrize("model", [C45Classifier(), DecisionTreeClassifier(missing="surrogate")])
def test_complete_rows_need_no_missing_policy(model):
    (X, _, labels), (new, _, _) = table(), table(1, gaps=0)
    converted = to_sklearn(model.fit(X, labels), complete_rows=True)
    assert np.array_equal(converted.predict_proba(new), model.predict_proba(new))


def test_a_split_on_missing_alone_and_a_deep_tree():
    X = np.array([[7], [7], [np.nan], [np.nan]])
    assert to_sklearn(DecisionTreeClassifier().fit(X, [0, 0, 1, 1])).predict(X).tolist() == [
        0,
        0,
        1,
        1,
    ]
    model, X = chain(1499)
    assert np.array_equal(to_sklearn(model).predict(X), model.predict(X))


def test_a_threshold_on_the_scores_of_levels_is_refused():
    with pytest.raises(ValueError, match=r"the split 'shop .*in \{.*(category column|255 levels)"):
        to_sklearn(many_levels.fitted("classes", 0))


def test_rounding_to_float32_can_be_accepted():
    X = np.array([[0.1], [0.1 + 1e-12], [5], [6]])
    model = DecisionTreeRegressor().fit(X, [0, 1, 2, 3])
    with pytest.raises(ValueError, match="allow_float32=True"):
        to_sklearn(model)
    converted = to_sklearn(model, allow_float32=True)
    assert np.array_equal(converted.predict(X), model.predict(X.astype(np.float32)))
    assert converted.predict(X)[2:].tolist() == [2, 3]


splits_levels = pytest.mark.skipif(
    "categorical_features" not in sklearn.tree.DecisionTreeClassifier().get_params(),
    reason="this scikit-learn has no splits on levels",
)


@splits_levels
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), jtree.RandomForestRegressor(4, random_state=0)]
)
def test_splits_on_levels_convert_with_their_gaps_and_new_levels(model, as_array):
    def rows(*arguments, **options):
        X, score = mixed_table(*arguments, **options)
        X = X[["colour", "small", "size"]].assign(name=[f"{arguments}{k}" for k in range(len(X))])
        return X.to_numpy(object) if as_array else X, score

    model, (new, _) = fit(model, *rows(0)), rows(1, new_levels=True)
    converted = pickle.loads(pickle.dumps(to_sklearn(model)))
    assert np.array_equal(converted.apply(new), model.apply(new))
    assert converted.is_categorical_.tolist() == [True, False, True, True]


@splits_levels
def test_regularised_levels_convert_where_new_ones_go_with_gaps():
    new = many_levels.shops(9, 400, n_shops=120, gaps=0.1)[0][["shop"]]
    for gaps in 0, 0.1:
        X, y = many_levels.shops(n_shops=100, gaps=gaps)
        model = DecisionTreeRegressor(max_depth=6).fit(X[["shop"]], y)
        assert model.tree_.orders
        if gaps:
            with pytest.raises(ValueError, match="new levels and gaps the same way"):
                to_sklearn(model)
            new = new.dropna()
        converted = to_sklearn(model, complete_rows=bool(gaps))
        assert np.array_equal(converted.apply(new), model.apply(new))
