"""to_onnx, run in onnxruntime or, where that has no wheels, in onnx's reference evaluator."""

from importlib.util import find_spec

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.aionnxml import op_tree_ensemble_regressor as aionnxml
from sklearn.base import is_classifier

import jtree
from jtree import DecisionTreeClassifier, DecisionTreeRegressor, to_onnx
from tests.support import many_levels
from tests.support.models import (
    BOOSTED,
    MODELS,
    awkward_model,
    boosted,
    chain,
    fit,
    fitted,
    mixed_table,
)
from tests.support.tables import random_table


class TreeEnsembleRegressor(aionnxml.TreeEnsembleRegressor):
    """The reference evaluator's own overlooks the attributes that hold float64."""

    op_domain = "ai.onnx.ml"

    def _run(self, X, **attributes):
        for name in "nodes_values", "target_weights":
            attributes[name] = attributes.pop(f"{name}_as_tensor")
        return super()._run(X, **attributes)


def column_input(column, declared):
    """By the words of the docs alone."""
    kind = declared.type.tensor_type.elem_type
    if kind == onnx.TensorProto.STRING:
        return np.array(list(map(str, column)), object)
    if kind == onnx.TensorProto.INT64:
        return column.to_numpy(f"{column.dtype.kind}8[{declared.doc_string[:2]}]").view(np.int64)
    return column.to_numpy(float, na_value=np.nan)


def run(graph, X):
    onnx.checker.check_model(graph, full_check=True)
    if isinstance(X, np.ndarray):
        feed = {"X": X}
    else:
        assert [each.name for each in graph.graph.input] == list(map(str, X.columns))
        pairs = zip(graph.graph.input, X.items(), strict=True)
        feed = {each.name: column_input(column, each) for each, (_, column) in pairs}
    if find_spec("onnxruntime") is None:
        return ReferenceEvaluator(graph, new_ops=[TreeEnsembleRegressor]).run(None, feed)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph.SerializeToString(), options).run(None, feed)


def assert_agrees(model, X, tolerance=0, **options):
    found = run(to_onnx(model, **options), X)
    if is_classifier(model):
        assert found[0].tolist() == model.predict(X).tolist()
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    np.testing.assert_allclose(found[-1], expected, rtol=tolerance, strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_column_and_split_with_gaps_and_new_levels(name):
    assert_agrees(fitted(name), mixed_table(5, 300, gaps=0.2, new_levels=True)[0])


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("name", many_levels.MODELS)
def test_regularised_levels_tell_new_ones_from_gaps(name, gaps):
    assert_agrees(many_levels.fitted(name, gaps), many_levels.new_rows())


@pytest.mark.parametrize("missing", ["learned", "surrogate", "fractional"])
def test_forests(missing):
    forest = jtree.RandomForestClassifier(4, max_depth=4, missing=missing, random_state=0)
    assert_agrees(fit(forest, *mixed_table()), mixed_table(5, 200, new_levels=True)[0])


@pytest.mark.parametrize("name", BOOSTED)
def test_boosting(name):
    X, _ = mixed_table(5, 200, new_levels=True)
    assert_agrees(boosted(name), X, 0 if name == "regression" else 1e-14)  # exp rounds its own way


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([(), (1,)]))
def test_an_array_is_one_input_compared_in_float64(seed, categorical):
    rng = np.random.default_rng(seed)
    X = random_table(rng, 40, 3, 0.2, categorical)
    model = DecisionTreeRegressor(categorical_features=list(categorical)).fit(X, rng.random(40))
    beside = np.nan_to_num(model.tree_.threshold, posinf=np.inf)[:, None].repeat(3, axis=1)
    with np.errstate(over="ignore"):
        assert_agrees(model, np.vstack([X, beside, np.nextafter(beside, np.inf)]))


def test_levels_match_in_the_spellings_that_predict_takes():
    X = pd.DataFrame({"text": ["3", "true", "None", "x"] * 2, "dose": [0.1] * 4 + [0.2] * 4})
    model = DecisionTreeRegressor(categorical_features=["dose"]).fit(X, np.arange(8))
    new = pd.DataFrame({"text": ["3.0", "TRUE", "None", np.nan], "dose": [0.1, 0.2, 0.2, 0.1]})
    assert_agrees(model, new.astype({"dose": np.float32}))


@pytest.mark.parametrize(
    "times",
    [
        pd.to_datetime([10**18 + 1000 * k + 1 for k in range(4)]),
        pd.to_timedelta([1, 2, 3, None], "us"),
        pd.to_datetime(["1969-12-30", "1969-12-31", "1970-01-01", None]),
    ],
)
def test_times(times):
    X = pd.DataFrame({"t": times})
    assert_agrees(DecisionTreeRegressor().fit(X, [0, 1, 2, 3]), X)


@pytest.mark.parametrize("labels", [[True, False], [7, -1], [0.0, 2.0], ["纹", "b"]])
def test_labels_keep_their_type(labels):
    X = np.array([[0.0], [1]])
    found = run(to_onnx(DecisionTreeClassifier().fit(X, labels)), X)[0].tolist()
    assert list(map(repr, found)) == list(map(repr, labels))


def test_several_outputs():
    X = np.random.default_rng(0).normal(size=(50, 2))
    assert_agrees(DecisionTreeRegressor().fit(X, X), X)
    model = DecisionTreeClassifier(max_depth=3).fit(X, np.c_[X[:, 0] > 0, X[:, 1].astype(int)])
    found = run(to_onnx(model), X)
    assert np.array_equal(np.transpose(found[::2]), model.predict(X))
    assert all(map(np.array_equal, found[1::2], model.predict_proba(X)))


def test_a_leaf_a_deep_chain_and_a_wide_node():
    X = pd.DataFrame({"x": [f"level {k % 300}" for k in range(900)]})
    assert_agrees(DecisionTreeRegressor().fit(X[:2], [3, 3]), X[:2])
    assert_agrees(
        jtree.ID3Classifier().fit(X[:-1], np.arange(899) % 3), X.mask(X == "level 1")[:40]
    )
    model, X = chain(900)
    assert_agrees(model, X[::50])


def test_complete_rows_take_the_heaviest_branch():
    model, (X, _) = fitted("c45"), mixed_table(5, 100, new_levels=True)
    small = to_onnx(model, complete_rows=True)
    assert np.array_equal(run(small, X)[1], model.tree_.value[model.apply(X), 0])
    assert len(small.graph.node) < len(to_onnx(model).graph.node)


def test_names_stay_the_users():
    assert_agrees(*awkward_model(jtree.ID3Classifier()))
    X = pd.DataFrame({"label": [0, 1], "constant_0": [0, 1], "Unsqueeze_1": [1, 0]})
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert_agrees(model, X)
    assert [each.name for each in to_onnx(model, feature_names=[*"abc"]).graph.input] == [*"abc"]
    with pytest.raises(ValueError, match="distinct name for each input, and 'a' is none"):
        to_onnx(model, feature_names=[*"aab"])


def test_what_onnx_cannot_express_is_refused_by_name():
    X = pd.DataFrame({"day": pd.date_range("2024", periods=2)})
    with pytest.raises(ValueError, match="levels of 'day' are times, such as '2024-01-01'"):
        to_onnx(DecisionTreeClassifier(categorical_features=["day"]).fit(X, [0, 1]))
    with pytest.raises(ValueError, match=r"would pass 1,50\d comparisons"):
        to_onnx(chain(1499)[0])
