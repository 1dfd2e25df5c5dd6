"""export_sql, run by the databases themselves."""

import copy
import datetime as dt
import sqlite3
from contextlib import closing
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    HistGradientBoostingClassifier,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
    export_sql,
)
from jtree.ensembles.ensemble import Ensemble
from jtree.export.sql_dialects import DIALECTS
from tests.support import many_levels
from tests.support.databases import DatabaseError, postgresql, run_duckdb, run_sqlite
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


@pytest.fixture(scope="module")
def run_postgresql():
    with postgresql() as run:
        yield run


@pytest.fixture(params=DIALECTS)
def predict(request):
    """`predict(model, X)` as the database does it."""
    dialect = request.param
    runners = {"sqlite": run_sqlite, "duckdb": run_duckdb}
    run = runners.get(dialect) or request.getfixturevalue("run_postgresql")

    def predict(model, X, **options):
        return run(export_sql(model, dialect, **options), X)

    predict.dialect, predict.run = dialect, run
    return predict


@pytest.mark.parametrize("name", MODELS)
def test_sql_equals_predict_with_nulls_and_new_levels(predict, name):
    X, _ = mixed_table(1, 200, gaps=0.2, new_levels=True)
    assert predict(fitted(name), X) == fitted(name).predict(X).tolist()


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("name", many_levels.MODELS)
def test_regularised_levels(predict, name, gaps):
    model, X = many_levels.fitted(name, gaps), many_levels.new_rows(200)
    assert predict(model, X) == model.predict(X).tolist()


def test_regularised_levels_that_are_numbers(predict):
    def numbered(X):
        return X.assign(shop=X["shop"].str[5:].astype(float))[["shop", "x"]]

    (X, y), rows = many_levels.shops(gaps=0.1), numbered(many_levels.new_rows())
    model = DecisionTreeRegressor(max_depth=5, categorical_features=["shop"]).fit(numbered(X), y)
    assert predict(model, rows) == model.predict(rows).tolist()


def test_a_tied_vote_goes_to_the_first_class(predict):
    X = pd.DataFrame({"x": [*"abbcc"]})
    model = ID3Classifier().fit(X, [*"pqqrr"])
    assert predict(model, pd.DataFrame({"x": ["c", None]})) == ["r", "q"]


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from(list(MODELS)))
def test_small_trees_whose_votes_are_often_tied(seed, name):
    model = fit(MODELS[name], *mixed_table(seed, 24, gaps=0.2))
    X, _ = mixed_table(seed + 1, 60, gaps=0.4, new_levels=True)
    assert run_sqlite(export_sql(model), X) == model.predict(X).tolist()


@pytest.mark.parametrize("name", ["learned", "fractional"])
def test_probabilities(predict, name):
    model, (X, _) = fitted(name), mixed_table(2, 50)
    assert predict(model, X, probability_of="low") == model.predict_proba(X)[:, 1].tolist()


@pytest.mark.parametrize(
    "forest",
    [
        RandomForestClassifier(4, max_depth=3, random_state=0),
        RandomForestRegressor(3, max_depth=3, random_state=0),
        RandomForestClassifier(2, max_depth=2, missing="fractional", random_state=0),
    ],
)
def test_forests(predict, forest):
    forest, (X, _) = fit(forest, *mixed_table(0, 40)), mixed_table(1, 100, new_levels=True)
    assert predict(forest, X) == forest.predict(X).tolist()
    if hasattr(forest, "classes_"):
        assert predict(forest, X, probability_of="mid") == forest.predict_proba(X)[:, 2].tolist()


def test_complete_rows_give_null_where_any_tree_would_share(predict):
    forest = RandomForestClassifier(3, max_depth=2, missing="fractional", random_state=0)
    forest, (X, _) = fit(forest, *mixed_table()), mixed_table(1, 60)
    is_shared = (forest.decision_path(X)[0].toarray() % 1).any(axis=1)
    assert 0 < is_shared.mean() < 1
    expected = np.where(is_shared, None, forest.predict(X)).tolist()
    assert predict(forest, X, complete_rows=True) == expected


@pytest.mark.parametrize("name", BOOSTED)
def test_boosting(predict, name):
    model, (X, _) = boosted(name), mixed_table(1, 100, new_levels=True)
    expected = model.predict(X).tolist()
    assert predict(model, X) == (pytest.approx(expected, 1e-14) if name == "poisson" else expected)
    for number, label in enumerate(getattr(model, "classes_", [])[:2]):
        expected = pytest.approx(model.predict_proba(X)[:, number], 1e-14)
        assert predict(model, X, probability_of=label) == expected


def with_trees(model, trees, baseline):
    model = copy.copy(model)
    model.ensemble_ = Ensemble(trees, np.array(baseline, float), model.ensemble_.link)
    return model


def test_more_trees_than_a_sum_may_nest_and_scores_too_large_for_exp(predict):
    X = pd.DataFrame({"x": [0.0, 1, 2]})
    stump = DecisionTreeRegressor(max_depth=1).fit(X, [-1, 2, 2]).tree_
    model = with_trees(
        HistGradientBoostingClassifier(max_iter=1).fit(X, [0, 1, 1]), [stump] * 1100, [0]
    )
    assert predict(model, X) == [0, 1, 1]
    assert predict(model, X, probability_of=1) == pytest.approx([0, 1, 1])


@pytest.mark.parametrize("options", [{}, {"probability_of": 0}])
def test_the_deepest_tree_that_an_ensemble_may_hold_fits_sqlite(options):
    X = pd.DataFrame({"x": [0, 77.0, 511]})
    model, leaf = HistGradientBoostingClassifier(max_iter=1).fit(X, [0, 1, 2]), balanced(0).tree_
    model = with_trees(model, [leaf] * 1802 + [balanced(9).tree_], [0.5, 0, -80])
    expected = model.predict_proba(X)[:, 0] if options else model.predict(X)
    assert run_sqlite(export_sql(model, **options), X) == pytest.approx(expected)
    with pytest.raises(ValueError, match="nested 10 deep, but SQLite can be relied on for 9"):
        export_sql(with_trees(model, [balanced(10).tree_] * 3, [0, 0, 0]))


def test_too_long_an_ensemble_is_refused(monkeypatch):
    monkeypatch.setattr("jtree.export.sql._LONGEST_ENSEMBLE", 500)
    with pytest.raises(ValueError, match="4 trees need an expression of over 500 characters"):
        export_sql(boosted("regression"))


def test_names_stay_text(predict):
    for estimator in DecisionTreeClassifier(), ID3Classifier():
        model, X = awkward_model(estimator)
        assert predict(model, X) == model.predict(X).tolist()


@pytest.mark.parametrize("name", ["learned", "surrogate", "id3"])
def test_columns_named_like_keywords(predict, name):
    names = ["True", "False", "null", "end", "text", "interval", "rowid", "current_date"]
    X, score = mixed_table(3, 60)
    model = fit(MODELS[name], X := X.set_axis(names, axis=1), score)
    assert predict(model, X) == model.predict(X).tolist()
    X = pd.DataFrame({"TRUE": [0, 0, 1, 1], "false": [5, 5, 5, 5], "x": [7, None, 7, None]})
    model = DecisionTreeClassifier().fit(X, labels := [True, False, False, True])
    assert predict(model, X) == labels


def neighbours(values):
    return np.sort(np.r_[values, np.nextafter(values, np.inf)])


COLUMNS = {
    "adjacent doubles": neighbours(np.geomspace(1e-300, 1e300, 61) * np.resize([1.1, -1.7], 61)),
    "adjacent floats": neighbours(np.geomspace(1e-30, 1e30, 20, dtype=np.float32)),
    "infinities": [-np.inf, -1e308, 0, 1e308, 1.7e308, np.inf],
    "only missing differs": [7, np.nan],
    "large integers": 2**60 + np.arange(40) * 100,
    "microseconds": pd.Timestamp("1969-12-31 23:59:59.99998") + pd.to_timedelta(range(40), "us"),
    "dates": pd.date_range("2024-02-20", periods=20),
    "across a clock change": pd.date_range(
        "2024-11-03", periods=12, freq="20min", tz="America/New_York"
    ),
    "durations": pd.to_timedelta(np.arange(-5, 30) * 7.5, "h"),
    "negative durations": pd.to_timedelta(np.arange(-30, 5) * 7_654_321_001, "us"),
    "times of day": [dt.time(13, 45, second, micro) for second in (0, 59) for micro in (0, 1, 2)],
    "times of day as text": ["00:00", "09:05:00", " 13:45:00", "13:45:00.000001", "", "23:59:59"],
    "dates as text": ["2024/08/23", " 2024-08-24 ", "", "2024-08-25", "2024/09/01", None],
    "offsets": [
        "2024-01-01T10:00:00+0100",
        "2024-01-01T10:00:00.000001+01",
        "2024-01-01 10:01+0100",
        "2024-01-01 10:02+01",
        "2024-01-01 09:03:00 UTC",
        "2024-01-01 07:34:00.5 -0130",
        "2024/01/01 14:50:00+05:45",
        "2024-01-01T09:06:00Z",
        "",
    ],
    "booleans": [True, False, None],
    "nanoseconds": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(40) * 100, "ns"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_every_threshold_separates_what_it_does_in_predict(predict, name):
    X = pd.DataFrame({"x": COLUMNS[name]})
    model = DecisionTreeRegressor().fit(X, np.arange(len(X)))
    if predict.dialect == "sqlite" and "durations" in name:
        with pytest.raises(ValueError, match="no type for the durations in `x`"):
            predict(model, X)
    elif (predict.dialect, name) == ("postgresql", "nanoseconds"):
        X["x"] = X["x"].dt.floor("us")  # all that it can store
        assert predict(model, X) == model.predict(X).tolist()
    else:
        assert predict(model, X) == model.predict(X).tolist()


TIMES = ["dates", "across a clock change", "microseconds", "times of day", "negative durations"]
TIMES += ["offsets", "dates as text", "times of day as text"]


@pytest.mark.parametrize("name", TIMES)
def test_times_declared_categorical(predict, name):
    X = pd.DataFrame({"x": COLUMNS[name]})
    model = DecisionTreeRegressor(categorical_features=["x"], regularize_levels=False)
    model.fit(X[1:], np.arange(len(X) - 1))
    if predict.dialect == "sqlite" and "durations" in name:
        with pytest.raises(ValueError, match="no type for the durations in `x`"):
            predict(model, X)
    else:
        assert predict(model, X) == model.predict(X).tolist()


def test_levels_finer_than_a_microsecond_are_refused():
    for times in COLUMNS["nanoseconds"][:3], pd.to_timedelta([1, 2, 3], "ns"):
        model = ID3Classifier(categorical_features=[0]).fit(pd.DataFrame({"x": times}), [0, 1, 2])
        with pytest.raises(ValueError, match="finer than a microsecond"):
            export_sql(model, "duckdb")


@pytest.mark.parametrize(
    ("levels", "values"),
    [
        (["3", "3.0", "4", "a"], ["3.0", "3", "4.0", "a", "04"]),
        (["3", "4", "a"], [3, 4, 5]),
        (["3", "4", "a"], [3.0, 4.0, 4.5]),
        ([3, "3", 4.5, "a"], ["3", "4.5", "a", "b"]),
        (["007", "02134", "a"], [7, 2134, 8]),
        (["007", "02134", "a"], ["007", "7", "a"]),
        (["True", "False", "unknown"], [True, False]),
        (["True", "1", "unknown"], [1, 2]),
        (["True", "False", "unknown"], ["true", "FALSE", "unknown", "1"]),
        ([True, False], [False, True]),
        ([1, 2, 3], [3.0, 1.0, 2.5]),
        (["30 days", "1 month", "closed", "09:00"], ["1 month", "30 days", "09:00:00", "x"]),
        (
            ["2024-01-31", "2024-02-01", "never"],
            ["2024-01-31 00:00:00", "2024/02/01", "0000-00-00", ""],
        ),
        (["2024-01-31", "2024-02-01", "never"], pd.to_datetime(["2024-02-01", "2024-01-31"])),
    ],
    ids=str,
)
def test_a_level_in_another_spelling(predict, levels, values):
    X, new = pd.DataFrame({"x": levels}), pd.DataFrame({"x": values})
    model = DecisionTreeRegressor(categorical_features=["x"], missing="fractional")
    model.fit(X, 3.0 ** np.arange(len(X)))  # so that no level has the answer of an unseen one
    assert predict(model, new) == model.predict(new).tolist()


@pytest.mark.parametrize(
    "texts",
    [
        ["2024/8/3", "2024/8/13", "2024-10-3"],
        ["2024-08-23 9:05", "2024-08-23 10:05", "2024-08-23 9:06"],
        ["9:05:00", "9:05:00.5", "10:00:00"],
        ["0 days 01:00:00", "0 days 02:00:00", "0 days 03:00:00"],
        ["-1 days +23:00:00", "-1 day, 22:00:00", "-1 days 21:00:00", "0 days 01:00:00"],
    ],
    ids=str,
)
def test_text_that_a_database_cannot_read_as_a_time_is_not_taken_for_missing(predict, texts):
    X = pd.DataFrame({"x": texts})
    model = DecisionTreeRegressor().fit(X, np.arange(len(X)))
    assert model.schema_.features[0].kind != "category"
    if predict.dialect == "sqlite":
        with pytest.raises((DatabaseError, ValueError), match=r"not an ISO 8601 time|no type for"):
            predict(model, X)
    else:
        assert predict(model, X) == model.predict(X).tolist()


def test_a_twelve_hour_clock_is_an_error_in_every_database(predict):
    X = pd.DataFrame({"x": ["1:45 PM", "2:45 AM", "12:05 AM"]})
    with pytest.raises(DatabaseError, match="1:45 PM"):
        predict(DecisionTreeRegressor().fit(X, [0, 1, 2]), X)


def test_a_csv_file_imported_into_sqlite_as_text():
    X = pd.DataFrame({"x": [-1, 2, 10, np.nan, 2.0**60, 2.0**61], "y": [True, False, None] * 2})
    text = X.map(lambda cell: "" if pd.isna(cell) else str(cell))
    for name in X:
        model = DecisionTreeRegressor().fit(X[[name]], np.arange(6))
        assert run_sqlite(export_sql(model), text) == model.predict(X[[name]]).tolist()


@settings(max_examples=500)
@given(st.floats(allow_nan=False))
def test_sqlite_reads_back_every_double(number):
    with closing(sqlite3.connect(":memory:")) as connection:
        assert connection.execute(f"SELECT {DIALECTS['sqlite'].double(number)}").fetchone() == (
            number,
        )


def test_a_deep_tree_needs_no_deep_nesting(predict):
    model, X = chain(1499)
    X = pd.DataFrame(X[::7], columns=["feature_0"])
    assert predict(model, X) == model.predict(X.to_numpy()).tolist()


def balanced(depth, **parameters):
    x = np.arange(2.0**depth)
    return DecisionTreeRegressor(**parameters).fit(pd.DataFrame({"x": x}), x)


def test_sqlites_nesting_limit():
    limit = DIALECTS["sqlite"].max_nested_cases
    X = pd.DataFrame({"x": [0, 77.0, 2**limit - 1]})
    assert run_sqlite(export_sql(balanced(limit)), X) == X["x"].tolist()
    with pytest.raises(ValueError, match=f"nested {limit + 1} deep, but SQLite"):
        export_sql(balanced(limit + 1))
    days = pd.DataFrame({"x": pd.date_range("2000", periods=2**11)})
    with pytest.raises(ValueError, match="nested 11 deep, but SQLite can be relied on for 10"):
        export_sql(DecisionTreeRegressor().fit(days, np.arange(len(days))))


@pytest.mark.parametrize("categorical_features", [None, [0, 1]])
@pytest.mark.parametrize("name", ["offsets", "times of day", "booleans", "adjacent doubles"])
def test_the_longest_test_fits_inside_the_deepest_nesting(name, categorical_features):
    X = pd.DataFrame({"x": COLUMNS[name], "z": COLUMNS[name]})[:8]
    model = DecisionTreeRegressor(
        max_depth=1, missing="surrogate", categorical_features=categorical_features
    ).fit(X, np.arange(len(X)))
    expression = export_sql(model)
    sqlite = DIALECTS["sqlite"]
    limit = sqlite.max_nested_cases - ("julianday" in expression) * sqlite.nesting_of_times
    for _ in range(limit - 1):
        expression = f"CASE WHEN 0 THEN 0 WHEN 1 THEN {expression} END"
    assert run_sqlite(expression, X) == model.predict(X).tolist()


def test_a_blend_that_is_too_large_is_refused_with_a_way_out(predict):
    model, X = balanced(12, missing="fractional"), pd.DataFrame({"x": [5, np.nan]})
    with pytest.raises(ValueError, match="complete_rows=True"):
        predict(model, X)
    assert predict(model, X, complete_rows=True) == [5, None]


def test_a_vote_among_more_classes_than_a_function_has_arguments():
    X = pd.DataFrame({"x": [f"level {k}" for k in [*range(201), 200, 200] * 2]})
    model, X = ID3Classifier().fit(X, X["x"]), pd.DataFrame({"x": ["level 3", None]})
    assert run_sqlite(export_sql(model), X) == ["level 3", "level 200"]


@pytest.mark.parametrize("labels", [[3, -1], [True, False], [2.0, 1.0]])
def test_label_types(predict, labels):
    X = pd.DataFrame({"x": [0, 1, 1, None]})
    for model in DecisionTreeClassifier(), ID3Classifier():
        model.fit(X[:3], [*labels, labels[1]])
        assert predict(model, X) == [*labels, labels[1], labels[1]]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([b"a", b"\xff'"]),
        pd.cut([1, 7], [0, 5, 10]),
        ["0", "1"],
        [Decimal(2), Decimal(-1)],
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.to_datetime(["2024-01-01 10:00", "2020-02-02 00:00"]),
        pd.to_datetime(["2024-01-01 10:00", "2020-02-02 00:00"]).tz_localize("Asia/Tokyo"),
        pd.to_timedelta([-1, 25], "h"),
        [dt.time(1, 2), dt.time(3, 4)],
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_every_label_that_fit_accepts(predict, labels):
    X = pd.DataFrame({"x": [0, 1, 1, None]})
    model = ID3Classifier().fit(X[:3], pd.Series(labels).take([0, 1, 1]))
    assert predict(model, X[:2], probability_of=model.predict(X)[1]) == [0, 1]
    found, expected = predict(model, X), pd.Series(model.predict(X))
    if isinstance(expected[0], pd.Interval | dt.time):
        found, expected = list(map(str, found)), expected.map(str)
    elif isinstance(expected[0], pd.Timestamp):
        found = list(map(pd.Timestamp, found))
    elif isinstance(expected[0], pd.Timedelta) and predict.dialect == "sqlite":
        expected = [str(each.to_pytimedelta()) for each in expected]
    elif isinstance(expected[0], pd.Timedelta):
        seconds = f"extract(epoch FROM {export_sql(model, predict.dialect)})"
        found = pd.to_timedelta(predict.run(seconds, X), "s").tolist()
    elif isinstance(expected[0], bytes) and predict.dialect == "postgresql":
        found = [bytes.fromhex(text.removeprefix("\\x")) for text in found]
    assert found == list(expected)


def test_an_enum_column_that_lacks_some_of_the_levels():
    model = ID3Classifier().fit(pd.DataFrame({"x": [*"abcc"]}), [0, 1, 2, 2])
    X = pd.DataFrame({"x": pd.Categorical(["b", "new", None])})
    with duckdb.connect() as connection:
        connection.register("t", X)
        rows = connection.execute(f"SELECT {export_sql(model, 'duckdb')} FROM t").fetchall()
    assert rows == [(1,), (2,), (2,)]


def test_dates_as_labels():
    X, labels = pd.DataFrame({"x": [0, 1]}), [dt.date(2024, 1, 2), dt.date(2020, 3, 4)]
    assert run_duckdb(export_sql(DecisionTreeClassifier().fit(X, labels), "duckdb"), X) == labels


def test_several_outputs():
    X = pd.DataFrame({"x": [0, 1]})
    model = DecisionTreeRegressor().fit(X, [[1, 2], [3, 4]])
    assert run_sqlite(export_sql(model, output=1), X) == [2, 4]
    with pytest.raises(ValueError, match="2 outputs: pass output"):
        export_sql(model)


def test_an_absent_column_is_an_error_not_a_string():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0, 1]}), [0, 1])
    with pytest.raises(DatabaseError, match="no such column"):
        run_sqlite(export_sql(model), pd.DataFrame({"z": [0]}))


def test_refusals():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0, 1], "X": 0}), [0, 1])
    with pytest.raises(ValueError, match=r"cannot tell the columns \['x', 'X'\] apart"):
        export_sql(model, "duckdb")
    with pytest.raises(ValueError, match="NUL"):
        export_sql(model, feature_names=["a\0", "b"])
    with pytest.raises(ValueError, match="no column without a name"):
        export_sql(model, "postgresql", feature_names=["", "b"])
    with pytest.raises(ValueError, match="dialect must be one of"):
        export_sql(model, "oracle")
    with pytest.raises(ValueError, match="not in classes_"):
        export_sql(model, "postgresql", probability_of=2)
