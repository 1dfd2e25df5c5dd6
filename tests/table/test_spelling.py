"""One rule says when two values are the same level, in fit and in predict."""

import datetime as dt
import io
import sqlite3
import warnings
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyarrow import csv

from jtree.table import Feature, Schema, conform_table, read_table
from jtree.table.levels import level_spellings
from jtree.table.spelling import spells_time
from tests.support.reading import NAN, conform, read, values

# Each list is one level, and no two lists are the same.
LEVELS = [
    [True, np.True_, "True", "true", "TRUE"],
    ["1", "1.0"],
    [3, 3.0, "3", "3.0", Decimal("3.00"), np.int8(3), b"3"],
    [-7, "-7", "-7.0"],
    [7, "7"],
    ["007"],
    ["+7"],
    [" 7"],
    ["7.00"],
    [1.1, "1.1", np.float32(1.1), Decimal("1.1")],
    ["1.10"],
    ["1e3"],
    [1000, "1000"],
    [2**64 + 1, str(2**64 + 1), f"{2**64 + 1}.0"],
    [2**64, str(2**64)],
    ["9" * 5000],
    ["tRUE"],
    ["a", b"a"],
    ["A"],
    [""],
    [dt.date(2024, 1, 31), "2024-01-31", "2024/1/31", "2024-01-31 00:00:00"],
    [pd.Timestamp("2024-01-31 08:00"), "2024-01-31T08:00:00.000", "2024-01-31 09:00+01:00"],
    ["0001-01-01T00:00+01:00"],
    ["2024-02-30"],
    [dt.time(13, 45), "13:45", "13:45:00", dt.timedelta(minutes=825), "0 days 13:45:00"],
    [pd.Interval(0, 5), "(0, 5]", "(0.0, 5.0]"],
    ["(0.05, 5.0]"],
]
CELLS = [(number, cell) for number, cells in enumerate(LEVELS) for cell in cells]


def column(cells):
    return np.fromiter(cells, object, len(cells))[:, None]


def matched(levels, cells, **fields):
    schema = Schema((Feature("category", levels, **fields),), None)
    return values(conform_table(column(cells), schema, "Model"))[:, 0]


@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=30))
def test_rows_share_a_level_just_if_they_are_the_same(rows):
    truth, cells = zip(*rows, strict=True)
    X = column(cells)
    codes, features = read(X, [0])
    assert_array_equal(codes == codes.T, np.equal.outer(truth, truth))
    assert_array_equal(conform(X, X, [0]), codes)
    assert read(X[::-1], [0])[1] == features


@pytest.mark.parametrize("cells", LEVELS, ids=lambda cells: str(cells[0])[:20])
def test_every_spelling_finds_every_other(cells):
    for fitted in cells:
        assert (conform(column([fitted, "~"]), column(cells), [0]) == 0).all()


def through_files(frame):
    text = frame.to_csv(index=False).encode()
    yield pd.read_csv(io.BytesIO(text))
    yield pd.read_csv(io.BytesIO(text), dtype=str)
    yield pl.read_csv(text, try_parse_dates=True)
    yield csv.read_csv(io.BytesIO(text))
    yield pl.read_csv(
        pl.read_csv(text, try_parse_dates=True).write_csv().encode(), infer_schema=False
    )
    yield pd.read_parquet(io.BytesIO(frame.to_parquet()))
    yield pa.table(duckdb.from_arrow(csv.read_csv(io.BytesIO(text))).select("x::VARCHAR AS x"))


@pytest.mark.parametrize(
    "cells",
    [
        [True, False],
        [3, 10],
        [3.0, 10.5],
        np.array([0.1, 0.7], np.float32),
        [dt.date(2024, 1, 31), dt.date(2024, 2, 1)],
        pd.to_datetime(["2024-01-31 08:00", "2024-02-01 00:00"]),
        pd.to_datetime(["2024-01-31 08:00", "2024-02-01 00:00"]).tz_localize("Europe/Paris"),
        [dt.time(13, 45), dt.time(9, 0, 1)],
        pd.to_timedelta(["1h", "49h"]),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_levels_survive_files(cells):
    tables = list(through_files(pd.DataFrame({"x": cells})))
    for fitted in tables:
        codes = read(fitted, ["x"])[0]
        for X in tables:
            assert_array_equal(conform(fitted, X, ["x"]), codes)


def test_a_batch_without_the_odd_level_is_read_as_booleans():
    fitted = pd.read_csv(io.StringIO("x\nTrue\nFalse\nunknown"))
    batch = pd.read_csv(io.StringIO("x\nTrue\nFalse"))
    assert batch["x"].dtype == bool
    assert_array_equal(conform(fitted, batch)[:, 0], [1, 0])
    assert_array_equal(matched(("True", "unknown"), [False]), [NAN])
    for levels, cells in [(("no", "yes"), [True]), (("False", "True", "unknown"), [0, 2])]:
        with pytest.raises(ValueError, match="not their codes"):
            matched(levels, cells)


def test_levels_that_were_stored_apart_stay_apart():
    levels = (7, "3", "3.0", "7", "True", "true")
    assert_array_equal(matched(levels, levels), range(6))
    assert_array_equal(matched(levels, ["7.0", "007", "TRUE"]), [0, 0, 4])
    with pytest.raises(ValueError, match=r"several of its levels .* '3' and '3\.0'"):
        matched(levels, [3])
    feature = Feature("category", levels)
    assert [level_spellings(feature, position) for position in range(6)] == [
        [7, "7.0"], ["3"], ["3.0"], ["7"], ["True", "TRUE", True], ["true"],
    ]  # fmt: skip


def test_a_query_that_lists_the_spellings_finds_the_rows_of_a_level():
    texts = [cell for _, cell in CELLS if type(cell) is str and len(cell) < 19]
    cells = [3, 1.1, *(text for text in texts if not spells_time(text))]
    codes, (feature,) = read(column(cells), [0])
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t(x)")
    database.executemany("INSERT INTO t VALUES (?)", [(cell,) for cell in cells])
    for position in range(len(feature.levels)):
        listed = level_spellings(feature, position)
        query = f"SELECT x IN ({', '.join('?' * len(listed))}) FROM t"
        assert_array_equal(database.execute(query, listed).fetchall(), codes == position)
    database.close()


@pytest.mark.parametrize("n_levels", [2, 127, 128])
def test_a_regularized_feature_tells_new_levels_from_gaps(n_levels):
    levels = tuple(f"id{n:03}" for n in range(n_levels))
    codes = matched(levels, ["id001", "new", None], is_regularized=True)
    assert_array_equal(codes, [1, n_levels, NAN])


@pytest.mark.parametrize(
    ("levels", "cells", "message"),
    [
        (["Federal", "Private"], [" Other", " Private"] * 10, "' Private'.* 'Private'.* 20 rows"),
        ([" Federal", " Private"], ["Private"] * 20, "'Private'.* ' Private'"),
        (["Genève", "Zürich"], ["ZURICH"] * 20, "'ZURICH'.* 'Zürich'"),
        (["f", "m"], ["female", "male"] * 10, "'female'.* 'f'"),
        ([f"n{n:04}" for n in range(2000)], [f"N{n}" for n in range(1900, 1920)], "'N19..'.* 'n19"),
    ],
)
def test_a_batch_without_a_known_level_warns(levels, cells, message):
    with pytest.warns(UserWarning, match=f"Column 'x' of X has none .*{message}"):
        assert np.isnan(conform(pd.DataFrame({"x": levels}), pd.DataFrame({"x": cells}))).all()


def test_new_levels_that_are_to_be_expected_do_not_warn():
    names = [[f"name {n}"] for n in range(200)]
    with warnings.catch_warnings(action="error"):
        assert np.isnan(conform(names[:100], names[100:])).all()
        assert np.isnan(conform([["a"]], [["b"]] * 19 + [[None]] * 50)).all()
        assert conform([["a"]], [["b"]] * 50 + [["a"]])[-1] == 0


def test_predicting_again_reads_only_the_levels_that_it_needs():
    class Counted(tuple):
        n_passes = 0

        def __iter__(self):
            Counted.n_passes += 1
            return super().__iter__()

    feature = read_table([[f"id{n}"] for n in range(99)] + [["5"]], "from_dtype")[1].features[0]
    schema = Schema((Feature("category", Counted(feature.levels)),), None)
    X = column(["id7", "new", 5, True, "5.0"])
    conform_table(X, schema, "Model")
    n_passes = Counted.n_passes
    conform_table(X, schema, "Model")
    assert Counted.n_passes == n_passes > 0
