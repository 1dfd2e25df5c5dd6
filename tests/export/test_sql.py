"""export_sql, run by the databases themselves."""

import datetime as dt
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jtree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, export_sql
from jtree.export.sql_dialects import DIALECTS
from tests.support.models import MODELS, awkward_model, chain, fit, fitted, mixed_table


def cells(X):
    def plain(value):
        if isinstance(value, pd.Timestamp | pd.Timedelta):
            return value.isoformat()
        return None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value

    return [[plain(value) for value in row] for row in X.astype(object).itertuples(index=False)]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def run_sqlite(expression, X):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE t ({', '.join(map(quoted, X.columns))})")
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * X.shape[1])})", cells(X))
        return [row[0] for row in connection.execute(f"SELECT {expression} FROM t")]


def run_duckdb(expression, X):
    table = pa.Table.from_pandas(X, preserve_index=False)
    for index, name in enumerate(X.columns):
        if X[name].dtype == "f8":  # NaN stays NaN here; in other columns it becomes NULL
            table = table.set_column(index, name, pa.array(X[name].to_numpy()))
    with duckdb.connect() as connection:
        connection.register("t", table)
        return [row[0] for row in connection.execute(f"SELECT {expression} FROM t").fetchall()]


@pytest.fixture(scope="module")
def run_postgresql():
    """A server of the tests' own, which listens only on a socket in its temporary folder."""
    if not all(map(shutil.which, ("initdb", "pg_ctl", "psql"))):
        pytest.skip("PostgreSQL's programs are not on the path")
    user = "nobody" if os.geteuid() == 0 else None  # the server will not run as root

    def call(*command, **options):
        done = subprocess.run(command, user=user, cwd=folder, capture_output=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(expression, X):
        types = {"f4": "real", "f8": "float8", "i8": "bigint", "b1": "boolean", "m8": "interval"}
        columns = []
        for name, dtype in X.dtypes.items():
            kind = types.get(f"{dtype.kind}{getattr(dtype, 'itemsize', '')}", "text")
            if dtype.kind == "M":
                kind = "timestamptz" if getattr(dtype, "tz", None) else "timestamp"
            columns.append(f"{quoted(name)} {kind}")
        rows = ", ".join(
            "(" + ", ".join("NULL" if cell is None else f"$q${cell}$q$" for cell in row) + ")"
            for row in cells(X)
        )
        script = (
            f"CREATE TEMP TABLE t ({', '.join(columns)}); INSERT INTO t VALUES {rows};\n"
            f"SET jit = off; SELECT json_agg({expression}) FROM t;"
        )
        psql = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-h", folder, "-p", "5432", "-U", "test"]
        return json.loads(call(*psql, "postgres", input=script.encode()))

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        call("initdb", "-D", "data", "-U", "test", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-k {folder} -p 5432 -c listen_addresses='' -c fsync=off"
        call("pg_ctl", "-D", "data", "-l", "log", "-o", options, "start")
        try:
            yield run
        finally:
            call("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@pytest.fixture(params=DIALECTS)
def predict(request):
    """`predict(model, X)` as the database does it."""
    dialect = request.param
    runners = {"sqlite": run_sqlite, "duckdb": run_duckdb}
    run = runners.get(dialect) or request.getfixturevalue("run_postgresql")

    def predict(model, X, **options):
        return run(export_sql(model, dialect, **options), X)

    predict.dialect = dialect
    return predict


@pytest.mark.parametrize("name", MODELS)
def test_sql_equals_predict_with_nulls_and_new_levels(predict, name):
    X, _ = mixed_table(1, 200, gaps=0.2, new_levels=True)
    assert predict(fitted(name), X) == fitted(name).predict(X).tolist()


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


def test_names_stay_text(predict):
    for estimator in DecisionTreeClassifier(), ID3Classifier():
        model, X = awkward_model(estimator)
        assert predict(model, X) == model.predict(X).tolist()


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
    "nanoseconds": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(40) * 100, "ns"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_every_threshold_separates_what_it_does_in_predict(predict, name):
    X = pd.DataFrame({"x": COLUMNS[name]})
    model = DecisionTreeRegressor().fit(X, np.arange(len(X)))
    if (predict.dialect, name) == ("sqlite", "durations"):
        with pytest.raises(ValueError, match="no type for the durations in `x`"):
            predict(model, X)
    elif (predict.dialect, name) == ("postgresql", "nanoseconds"):
        X["x"] = X["x"].dt.floor("us")  # all that it can store
        assert predict(model, X) == model.predict(X).tolist()
    else:
        assert predict(model, X) == model.predict(X).tolist()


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


def test_the_longest_test_fits_inside_the_deepest_nesting():
    X = pd.DataFrame({"x": COLUMNS["microseconds"], "z": COLUMNS["microseconds"]})
    model = DecisionTreeRegressor(max_depth=1, missing="surrogate").fit(X, np.arange(len(X)))
    expression = export_sql(model)
    for _ in range(DIALECTS["sqlite"].max_nested_cases - 1):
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
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        run_sqlite(export_sql(model), pd.DataFrame({"z": [0]}))


def test_refusals():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0, 1], "X": 0}), [0, 1])
    with pytest.raises(ValueError, match=r"cannot tell the columns \['x', 'X'\] apart"):
        export_sql(model, "duckdb")
    with pytest.raises(ValueError, match="NUL"):
        export_sql(model, feature_names=["a\0", "b"])
    with pytest.raises(ValueError, match="dialect must be one of"):
        export_sql(model, "oracle")
    with pytest.raises(ValueError, match="not in classes_"):
        export_sql(model, "postgresql", probability_of=2)
