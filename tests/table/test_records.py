"""Predicting from a dict or a list of dicts."""

import datetime as dt
import pickle
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import jtree
from jtree.table import conform_table, read_table
from jtree_kernels.table.columns import column_values
from tests.support import many_levels
from tests.support.models import MODELS, fitted, mixed_table


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MODELS)
def test_dicts_predict_as_their_frame_does(name):
    model, (X, _) = fitted(name), mixed_table(2, 40, new_levels=True)
    records = [{"extra": [], **dict(reversed(row.items()))} for row in X.to_dict("records")]
    expected = model.predict(X)
    assert np.array_equal(model.predict(records), expected)
    assert np.array_equal(np.concatenate(list(map(model.predict, records))), expected)
    assert jtree.explain(model, records[0]).prediction == expected[0]


@pytest.mark.parametrize("name", many_levels.MODELS)
def test_new_levels_and_gaps_stay_apart_among_many_levels(name):
    model, X = many_levels.fitted(name, 0.1), many_levels.new_rows(160)
    records = X.to_dict("records")
    leaves = [model.apply(records[start : start + 4]) for start in range(0, len(X), 4)]
    assert np.array_equal(np.concatenate(leaves), model.apply(X))


COLUMNS = [
    [0.5, 2.0],
    [True, False],
    ["a", "3"],
    pd.Categorical([3, 1]),
    pd.Categorical(["a", "true"], ["true", "a"], ordered=True),
    [dt.date(2024, 1, 1), dt.date(2024, 1, 2)],
    pd.to_datetime(["2024-01-01 10:00", "2024-01-02 11:00"]),
    pd.to_datetime(["2024-01-01 10:00", "2024-01-02 11:00"]).tz_localize("Asia/Tokyo"),
    pd.to_datetime([1, 2], unit="ns"),
    pd.to_timedelta([1, 2], "h"),
    [None, None],
]
CELLS = st.one_of(
    st.sampled_from([None, np.nan, pd.NA, pd.NaT, "", "a", "b", "3", "3.0", "true", [1], 10**400]),
    st.sampled_from([1, 3, 3.0, True, np.float32(0.1), np.int64(3), 2**53 + 1, np.inf]),
    st.sampled_from(["2024-01-02", "2024-01-02T10:30", "2024-01-02 10:30+02:00", "13:45:00"]),
    st.dates(),
    st.datetimes(timezones=st.sampled_from([None, dt.UTC, dt.timezone(dt.timedelta(hours=2))])),
    st.timedeltas(dt.timedelta(-9999), dt.timedelta(9999)),
)


@pytest.mark.parametrize("column", COLUMNS)
@settings(max_examples=70)
@given(cell=CELLS)
def test_a_cell_is_read_or_refused_as_in_a_column_of_objects(column, cell):
    def outcome(X):
        try:
            return repr(column_values(conform_table(X, schema, "Model"), 0))
        except (ValueError, TypeError) as error:
            return repr(error)

    _, schema = read_table(pd.DataFrame({"x": column}), "from_dtype")
    cells = np.empty(1, [("x", object)])
    cells["x"][0] = cell
    assert outcome({"x": cell}) == outcome(cells)


def test_a_missing_key_is_an_error():
    model, row = fitted("learned"), mixed_table(2, 1)[0].to_dict("records")[0]
    short = {key: value for key, value in row.items() if key not in ("price", "day")}
    for record in short, defaultdict(float, short):
        with pytest.raises(ValueError, match="Row 1 of X has no key for 'price', 'day'"):
            model.predict([row, record])
    with pytest.raises(TypeError, match=r"Row 1 of X is \[1, 2\], but row 0 is a dict"):
        model.predict([row, [1, 2]])


@pytest.mark.filterwarnings("error")
def test_a_heading_is_its_text():
    for headings in [2019, 2020], ["2019", "2020"]:
        X = pd.DataFrame([[0, 0], [0, 1]], columns=headings)
        model = jtree.DecisionTreeRegressor().fit(X, [5, 7])
        before = pickle.dumps(model)
        assert model.predict([{2020: 1, 2019.0: 0}, {"2019": 1, "2020": 0}]).tolist() == [7, 5]
        assert model.predict([{2020: 1, 2019: 0}] * 30).tolist() == [7] * 30
        assert pickle.dumps(model) == before


def test_a_sparse_dictionary_of_keys_is_no_record():
    model = jtree.DecisionTreeRegressor().fit([[0], [1]], [5, 7])
    assert model.predict(sparse.dok_array(np.eye(2, 1))).tolist() == [7, 5]


def test_a_model_without_names_refuses_dicts():
    with pytest.raises(TypeError, match="without a name for each column"):
        jtree.DecisionTreeRegressor().fit([[0], [1]], [0, 1]).predict({"x": 0})
