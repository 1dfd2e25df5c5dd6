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
from tests.support.models import SIZES, chain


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


def check_with_shap_and_onnx(model, X):
    shap, skl2onnx = pytest.importorskip("shap"), pytest.importorskip("skl2onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    converted, is_classifier = to_sklearn(model), hasattr(model, "classes_")
    expected = model.predict_proba(X) if is_classifier else model.predict(X)
    explainer = shap.TreeExplainer(converted)
    assert np.allclose(explainer.expected_value + explainer.shap_values(X).sum(axis=1), expected)
    graph = skl2onnx.to_onnx(converted, X[:1], options={"zipmap": False} if is_classifier else None)
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    assert np.allclose(session.run(None, {"X": X})[-1].squeeze(), expected, atol=1e-5)


def test_shap_and_onnx():
    X, score, labels = table(gaps=0)
    check_with_shap_and_onnx(DecisionTreeClassifier(max_depth=5).fit(X, labels), X)
    check_with_shap_and_onnx(DecisionTreeRegressor(max_depth=5).fit(X, score), X)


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
    X, _, labels = table(gaps=0)
    forest = getattr(jtree, name)(5, max_depth=4, random_state=0)
    check_with_shap_and_onnx(forest.fit(X, labels), X)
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
        (DecisionTreeClassifier(), [*"aabb"], "'x = a' at node 0: it splits numbers only"),
        (ID3Classifier(), [*"aabc"], "'x = a' at node 0: it splits numbers only"),
        (DecisionTreeClassifier(), pd.Categorical(SIZES, SIZES, ordered=True), "'x <= medium'"),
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
