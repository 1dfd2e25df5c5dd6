"""Tables as users have them, from fit to predict."""

import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import csv
from scipy import sparse
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

from jtree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier


def assert_same_tree(model, other):
    assert model.schema_.features == other.schema_.features
    for mine, theirs in zip(model.tree_.arrays, other.tree_.arrays, strict=True):
        assert mine.tobytes() == theirs.tobytes()


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    n = 300
    day, items, city = rng.integers(0, 90, n), rng.integers(0, 9, n), rng.integers(0, 4, n)
    columns = {
        "day": [dt.date(2024, 1, 1) + dt.timedelta(int(each)) for each in day],
        "items": items.tolist(),
        "price": (rng.integers(0, 400, n) / 4).tolist(),
        "city": np.array(["Oslo", "Lyon", "北京", "Pune"])[city].tolist(),
        "gift": (rng.random(n) < 0.5).tolist(),
    }
    for cells in columns.values():
        for row in rng.choice(n, 20):
            cells[row] = None
    return columns, (day / 30 + items / 4 + city % 2 + rng.random(n) > 3.5).astype(int)


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, ID3Classifier])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_every_container_and_reader_gives_the_same_tree(estimator, orders):
    columns, y = orders
    frame = pl.DataFrame(columns)
    text = frame.write_csv().encode()
    model = estimator().fit(frame, y)
    assert model.score(frame, y) > 0.95
    for X in (
        pd.DataFrame(columns),
        frame.to_pandas(),
        frame.to_pandas().convert_dtypes(),
        frame.to_pandas(use_pyarrow_extension_array=True),
        frame.with_columns(pl.col("city").cast(pl.Categorical)),
        pa.table(columns),
        frame.rows(),
        np.array(frame.rows(), object),
        pd.read_csv(io.BytesIO(text)),
        pd.read_csv(io.BytesIO(text), parse_dates=["day"]),
        pl.read_csv(text),
        csv.read_csv(
            io.BytesIO(text), convert_options=csv.ConvertOptions(strings_can_be_null=True)
        ),
    ):
        assert_same_tree(estimator().fit(X, y), model)
        assert_array_equal(model.predict_proba(X), model.predict_proba(frame))


def test_a_sparse_table_gives_the_dense_tables_tree():
    X = sparse.random_array((80, 6), density=0.3, format="csr", random_state=0)
    y = X.sum(axis=1)
    model = DecisionTreeRegressor().fit(X, y)
    assert_same_tree(model, DecisionTreeRegressor().fit(X.toarray(), y))
    assert_allclose(model.predict(X.tocsc()), y)


def levels(*cells):
    return pd.DataFrame({"x": pd.Categorical(cells)})


def test_levels_match_by_value():
    model = DecisionTreeRegressor().fit(levels("a", "b", "c"), [0, 5, 9])
    assert model.predict(levels("c")) == 9


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, ID3Classifier, C45Classifier])
def test_an_unseen_level_is_missing(estimator):
    model = estimator().fit(levels(*"aaabbbb", None, None), list("pppqqqqpp"))
    assert_array_equal(model.predict_proba(levels("z")), model.predict_proba(levels(None)))
    assert model.predict(levels("z"))[0] in ("p", "q")


def test_a_level_that_did_not_reach_a_node():
    rows = [["l", "a"]] * 3 + [["l", "b"]] * 2 + [["r", "a"], ["r", "b"], ["r", "c"]] * 3
    y = [0] * 3 + [1] * 2 + [2] * 9
    assert_allclose(ID3Classifier().fit(rows, y).predict_proba([["l", "c"]]), [[0.6, 0.4, 0]])
    model = DecisionTreeClassifier().fit(rows, y)
    assert model.apply([["l", "c"]]) == model.apply([["l", None]])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_many_levels_split_perfectly(n_classes):
    level = np.arange(900) % 300
    X = pl.DataFrame({"x": [f"level {each}" for each in level]})
    model = DecisionTreeClassifier().fit(X, level % n_classes)
    assert model.get_n_leaves() == n_classes
    assert_array_equal(model.predict(X), level % n_classes)


def test_the_limit_on_levels_is_named():
    with pytest.raises(ValueError, match=r"Column 0 .*65,536 levels.*limit is 65,535"):
        ID3Classifier(categorical_features=[0]).fit(np.arange(2**16)[:, None], np.arange(2**16) % 2)


def test_integer_levels_may_return_as_floats():
    model = DecisionTreeRegressor(categorical_features=[0]).fit([[10], [20], [30]], [0, 5, 9])
    assert model.predict(np.array([[30.0], [10.0], [np.nan]]))[:2].tolist() == [9, 0]


def test_an_ordered_column_is_split_by_its_order():
    size = pl.Series(["S", "L", "XL"], dtype=pl.Enum(["XS", "S", "L", "XL"]))
    model = DecisionTreeClassifier().fit(pl.DataFrame({"x": size}), [0, 1, 0])
    assert model.get_n_leaves() == 3
    assert model.apply(levels("XS")) == model.apply(levels("S"))


def test_columns_reordered_or_renamed_are_named():
    X = pd.DataFrame({"age": [1, 2], "pay": [4, 3]})
    model = DecisionTreeRegressor().fit(X, [0, 1])
    assert model.feature_names_in_.tolist() == ["age", "pay"]
    with pytest.raises(ValueError, match="pay stands where age was"):
        model.predict(X[["pay", "age"]])
    with pytest.raises(ValueError, match=r"(?s)unseen.*wage.*missing.*pay"):
        model.predict(X.rename(columns={"pay": "wage"}))
    check_dataframe_column_names_consistency("DecisionTreeRegressor", model)


def test_an_unused_label_is_no_class():
    y = pd.Categorical(["c", "a"], categories=["a", "b", "c"])
    model = DecisionTreeClassifier().fit([[0], [1]], y)
    assert model.classes_.tolist() == ["a", "c"]
    assert model.predict_proba([[0]]).tolist() == [[0, 1]]


def test_every_mark_of_a_gap_goes_the_same_way():
    X = [[1], [2], [None], [np.nan], [pd.NA], [pd.NaT]]
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 1, 1, 1])
    assert model.get_n_leaves() == 2
    with pytest.warns(UserWarning, match="feature names"):
        assert model.predict(pa.table({"x": [1, None]})).tolist() == [0, 1]


def test_objects_that_are_numbers_are_split_by_threshold():
    X = np.array([[1], [Decimal("1.5")], [2.5], [Decimal(4)]], object)
    assert DecisionTreeClassifier().fit(X, [0, 0, 1, 1]).tree_.threshold[0] == 2


def test_nanosecond_times_a_second_apart():
    X = pd.DataFrame({"t": pd.to_datetime([1735689601, 1735689602], unit="s").as_unit("ns")})
    for table in (X, X.astype("int64")):
        assert DecisionTreeClassifier().fit(table, [0, 1]).predict(table).tolist() == [0, 1]


def test_a_refused_table_leaves_the_model_as_it_was():
    model = DecisionTreeRegressor().fit(levels("a", "b"), [0, 5])
    X = pd.DataFrame({"kg": [*map(str, range(30)), "?"]})
    with pytest.raises(ValueError, match=r"'kg'.*'\?'.*convert.*categorical_features"):
        model.fit(X, range(31))
    assert model.predict(levels("b")) == 5
    model.set_params(categorical_features=["kg"], regularize_levels=False)
    assert model.fit(X, range(31)).predict(X)[-1] == 30


def test_c45_blends_the_branches_for_a_missing_value():
    model = C45Classifier().fit(levels(*"aaaabbbccc"), ["yes"] * 4 + ["no"] * 6)
    assert model.get_n_leaves() == 3
    assert_allclose(model.predict_proba(levels(None)), [[0.6, 0.4]])
