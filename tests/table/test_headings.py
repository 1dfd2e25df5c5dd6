"""A heading means the same in fit, predict, explain, the exports and the errors."""

import ast
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import jtree
from jtree import DecisionTreeClassifier
from tests.support.reading import conform, read

HEADINGS = {
    "years": pd.Index([2019, 2020]),
    "floats": pd.Index([0.5, 2.0]),
    "two rows": pd.MultiIndex.from_tuples([("pay", "min"), ("pay", "max")]),
    "dates": pd.to_datetime(["2024-01-01", "2024-02-01"]),
    "none": pd.RangeIndex(2),
    "none, less the first": pd.RangeIndex(1, 3),
    "none, swapped": pd.Index([1, 0]),
}
every_heading = pytest.mark.parametrize("headings", HEADINGS.values(), ids=HEADINGS)


def fitted(headings):
    X = pd.DataFrame([[0, 1], [1, 0]], columns=headings)
    return DecisionTreeClassifier().fit(X, ["a", "b"]), X


@every_heading
def test_predict_checks_them(headings):
    model, X = fitted(headings)
    as_text = X.set_axis(list(map(str, headings)), axis=1)
    with warnings.catch_warnings(action="error"):
        for same in (X, X.to_numpy(), as_text):
            assert_array_equal(model.predict(same), ["a", "b"])
        assert_array_equal(conform(as_text, X), X)
    for table, other in ((X, X), (X, as_text), (as_text, X)):
        with pytest.raises(ValueError, match="same order"):
            conform(table, other.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("before", "now"),
    [([2019, 2020], [2020, 2021]), ([0, 1], [1, 2]), ([1, 2], [0, 1]), ([2019, 2020], ["a", "b"])],
)
def test_other_headings_are_refused(before, now):
    with pytest.raises(ValueError, match="unseen at fit time"):
        fitted(before)[0].predict(fitted(now)[1])


def test_default_headings_on_one_side_warn():
    model, X = fitted([2019, 2020])
    with pytest.warns(UserWarning, match="other headings"):
        assert_array_equal(model.predict(pd.DataFrame(X.to_numpy())), ["a", "b"])
    with pytest.raises(ValueError, match="X has 3 features"):
        fitted([0, 1])[0].predict(pd.DataFrame(np.eye(3)))


@every_heading
def test_explain_matches_them(headings):
    model, X = fitted(headings)
    row = X.iloc[1]
    texts = {str(heading): value for heading, value in row[::-1].items()}
    for same in (row, row[::-1], row[::-1].to_dict(), texts, X[1:], row.tolist()):
        assert jtree.explain(model, same).prediction == "b"
    with pytest.raises(ValueError, match=r"Unknown: \['other'\]"):
        jtree.explain(model, {headings[1]: 0, "other": 1})


@every_heading
def test_exports_print_them(headings):
    model, X = fitted(headings)
    name = "feature_0" if headings is HEADINGS["none"] else str(headings[0])
    assert f"|--- {name} <= 0.50" in jtree.export_text(model)
    assert jtree.export_rules(model, format="records")[0]["conditions"][0]["feature"] == name
    assert jtree.explain(model, X[:1]).steps[0].feature == name


@every_heading
def test_a_column_can_be_listed_as_its_error_names_it(headings):
    X = pd.DataFrame({"a": [f"{n:03}" for n in range(30)], "b": 1.0}).set_axis(headings, axis=1)
    with pytest.raises(ValueError, match="list it in categorical_features") as error:
        read(X)
    cited = re.match("Column (.*) of X", str(error.value))[1]
    typed = cited if isinstance(headings, pd.DatetimeIndex) else ast.literal_eval(cited)
    for choice in ([typed], [str(headings[0])], [True, False]):
        assert [feature.kind for feature in read(X, choice)[1]] == ["category", "number"]


def test_integers_are_headings_or_positions():
    def listed(headings, choice):
        features = read(pd.DataFrame(np.eye(3), columns=headings), choice)[1]
        return [index for index, feature in enumerate(features) if feature.levels]

    assert listed([2019, 2020, 2021], [2021]) == listed([2019, 2020, 2021], [2]) == [2]
    assert listed([1, 2, 3], [1, 3]) == listed([1, 2, 3], [0, 2]) == [0, 2]
    assert listed(["1", "0", "2019"], [0]) == listed([0, 0, 1], [0]) == [0]
    assert listed(["1", "0", "2019"], [2019]) == [2]
    with pytest.raises(ValueError, match=r"both as positions .* \['1'\]"):
        listed([1, 2, 3], [1])
    with pytest.raises(ValueError, match="mixes positions and headings"):
        listed([2019, 2020, 2021], [0, 2021])


def test_repeated_headings_are_told_apart_by_position():
    model, X = fitted([7, 7])
    assert model.schema_.column_names == ["feature_0", "feature_1"]
    assert model.schema_.cite_column(1) == "1"
    assert jtree.explain(model, X.iloc[1]).prediction == "b"
