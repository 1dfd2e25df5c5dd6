"""X in every container, checked at the level of the Table."""

import datetime as dt
import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyarrow import parquet

from jtree.table import Feature, conform_table, read_table
from jtree_kernels.contract import CELL_DTYPES, MAX_FEATURES, MAX_LEVELS, MAX_ROWS
from jtree_kernels.runtime import memory
from tests.support.reading import CONTAINERS, NAN, chunked, conform, every_frame, read, values


def microseconds(moment):
    return (moment - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1)


MOMENTS = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1))
KINDS = [  # a strategy, the kind that it is read as, and a value's number
    (st.integers(-(2**40), 2**40), "number", float),
    (st.floats(allow_nan=False, width=32).filter(lambda x: not abs(x) > 2**53), "number", float),
    (st.decimals(-999, 999, places=2), "number", float),
    (st.booleans(), "boolean", float),
    (MOMENTS.map(dt.datetime.date), "date", lambda day: (day - dt.date(1970, 1, 1)).days),
    (MOMENTS.map(lambda moment: moment.replace(hour=5)), "datetime", microseconds),
    (
        st.timedeltas(dt.timedelta(-999), dt.timedelta(999)),
        "duration",
        lambda span: span // dt.timedelta(microseconds=1),
    ),
    (st.text("abé纹 ", max_size=2), "category", None),
]


@settings(max_examples=60)
@given(st.data(), st.integers(1, 6))
def test_every_container_gives_the_same_table(data, n_rows):
    columns, expected, kinds = {}, [], []
    for strategy, kind, number in data.draw(
        st.lists(st.sampled_from(KINDS), min_size=1, max_size=3)
    ):
        cells = data.draw(st.lists(st.none() | strategy, min_size=n_rows, max_size=n_rows))
        number = number or sorted(set(cells) - {None}).index
        columns[f"c{len(columns)}"] = cells
        expected.append([NAN if cell is None else number(cell) for cell in cells])
        kinds.append(kind if set(cells) != {None} else "number")
    features = read(pa.table(columns))[1]
    assert [feature.kind for feature in features] == kinds
    as_levels = read(pa.table(columns), range(len(columns)))
    for name, container in CONTAINERS.items():
        X = container(columns)
        table, schema = read_table(X, "from_dtype")
        assert schema.features == features, name
        assert_array_equal(values(table).T, expected, name)
        assert_array_equal(values(conform_table(X, schema, "Model")).T, expected, name)
        numbers, declared = read(X, range(len(columns)))
        assert declared == as_levels[1], name
        assert_array_equal(numbers, as_levels[0], name)


@pytest.mark.parametrize("dtype", [*CELL_DTYPES, bool, np.uint64])
def test_arrays_are_read_in_place(dtype, tmp_path):
    X = (np.arange(24).reshape(6, 4) % 5).astype(dtype)
    np.save(tmp_path / "X.npy", X)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), dtype, offset=1).reshape(X.shape)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for array in (X, np.asfortranarray(X), X[::-2, 1::2], unaligned, mapped):
        table, schema = read_table(array, "from_dtype")
        for each in (table, conform_table(array, schema, "Model")):
            assert np.shares_memory(each.cells, array)
            assert_array_equal(values(each), array)


@pytest.mark.parametrize(
    "X",
    [
        np.array([[0.1, np.inf], [-np.inf, NAN]], np.float16),
        np.array([[0.1, 2]], ">f8"),
        np.array([[-5, 2**30]], ">i4"),
        np.array([[2**64 - 2**11, 1]], np.uint64),
        np.array([[0.5, 3]], np.longdouble),
        np.array([[-128, 127]], np.int8),
    ],
)
def test_other_numbers_lose_nothing(X):
    assert_array_equal(read(X)[0], X)
    assert_array_equal(conform(X, X), X)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_extreme_integers_beside_gaps_are_not_gaps(dtype):
    cells = [np.iinfo(dtype).min, None, np.iinfo(dtype).max, np.iinfo(dtype).max - 1]
    table = pa.table({"x": pa.array(cells, dtype)})
    for X in (table, pl.from_arrow(table), table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_array_equal(read(X)[0][:, 0], np.array(cells, float))
        assert read(X, ["x"])[1][0].levels == (cells[0], cells[3], cells[2])


@pytest.mark.parametrize("frame", [lambda c: pd.DataFrame(c, copy=False), pl.DataFrame, pa.table])
def test_numeric_columns_keep_their_dtypes_and_memory(frame):
    columns = {name: np.arange(5000).astype(name) for name in ("f4", "f8", "i1", "u2", "i8")}
    X = frame({**columns, "day": np.arange(5000).astype("M8[D]")})
    cells = read_table(X, "from_dtype")[0].cells
    for column, original in zip(cells, columns.values(), strict=False):
        assert column.dtype == original.dtype
        assert np.shares_memory(column, original)


@every_frame
@pytest.mark.parametrize("cells", [[1, 2, 3], [1, 2, None], [0.5, 2.0, None]])
def test_short_frames_of_one_dtype(frame, cells):
    X = frame({"a": cells, "b": cells[::-1]})
    assert_array_equal(read(X)[0].T, np.array([cells, cells[::-1]], float))


def test_a_slice_of_an_arrow_table():
    X = pa.table({"a": [1.0, None, 3.0], "b": [4.0, 5.0, 6.0]})[1:]
    assert_array_equal(read(X)[0], [[NAN, 5], [3, 6]])


def test_a_frame_around_an_array_is_that_array():
    X = np.random.default_rng(0).random((3000, 4))
    frame = pd.DataFrame(X, copy=False)
    assert np.shares_memory(read_table(frame, "from_dtype")[0].cells, X)
    assert_array_equal(read(frame[[2, 0, 3]])[0], X[:, [2, 0, 3]])


def test_a_frame_needs_less_memory_than_it_takes():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 50, 50_000)
    kinds = [pd.Categorical(codes), pd.array(np.where(codes, codes, None), "Int8"), codes * 0.5]
    X = pd.DataFrame({f"c{index}": kinds[index % 3] for index in range(30)})
    read_table(X[:5], "from_dtype")
    tracemalloc.start()
    read_table(X, "from_dtype")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.memory_usage().sum() / 2


def test_masked_cells_are_missing():
    mask = [[False, True], [True, False], [False, False]]
    for dtype in (float, np.uint8, object):
        X = np.ma.array([[1, 2], [3, 4], [5, 6]], dtype, mask=mask)
        assert_array_equal(read(X)[0], [[1, NAN], [NAN, 4], [5, 6]])
        assert_array_equal(conform(np.ones((1, 2)), X), [[1, NAN], [NAN, 4], [5, 6]])
    assert read(np.ma.array([["a"], ["z"]], mask=[[0], [1]]))[1][0].levels == ("a",)


@pytest.mark.parametrize("dtype", [float, int, object, "U1"])
def test_lists_of_masked_rows(dtype):
    X = np.ma.array([[1, 2], [3, 4], [5, 6]], dtype, mask=[[0, 0], [1, 0], [0, 1]])
    expected = read(X)[0]
    assert_array_equal(np.isnan(expected), X.mask)
    for rows in (list(X), [X.data[0], X[1], X[2]], [X[0].tolist(), X[1], X[2]]):
        assert_array_equal(read(rows)[0], expected)
        assert_array_equal(conform(X, rows), expected)
    with pytest.raises(ValueError, match="differ in length"):
        read([X[0], X[1][:1]])


def test_masked_records_and_cells():
    records = np.ma.array([(1, 2.0), (3, 4.0)], "i4,f8", mask=[(0, 1), (0, 0)])
    assert_array_equal(read(list(records))[0], [[1, NAN], [3, 4]])
    assert_array_equal(read([["a"], [np.ma.masked]])[0], [[0], [NAN]])


@pytest.mark.parametrize("dtype", ["U", "S", "T", object])
def test_arrays_of_text(dtype):
    numbers, features = read(np.array([["b", "x"], ["a", "x"]], dtype))
    assert [feature.levels for feature in features] == [("a", "b"), ("x",)]
    assert_array_equal(numbers, [[1, 0], [0, 0]])


def test_record_arrays_have_names():
    X = np.array([(1.5, "b"), (2.5, "a")], [("size", "f4"), ("kind", "U1")])
    table, schema = read_table(X, "from_dtype")
    assert schema.names == ("size", "kind")
    assert_array_equal(values(table), [[1.5, 1], [2.5, 0]])


@pytest.mark.parametrize("known", [1.5, "a", True, dt.date(2020, 1, 1), dt.timedelta(1)])
def test_every_mark_of_a_gap_is_missing(known):
    marks = [None, NAN, pd.NA, pd.NaT, np.datetime64("NaT", "s"), Decimal("NaN"), np.float32("nan")]
    X = [[known], *([mark] for mark in marks)]
    assert_array_equal(np.isnan(read(X)[0][:, 0]), [False] + [True] * len(marks))
    for mark in marks:
        assert np.isnan(conform(X, [[mark]])).all()


@every_frame
def test_a_column_without_values_fits_any_type(frame):
    empty = frame({"x": [None, None]})
    for cells in (["a", "b"], [1.5, 2.5], [dt.date(2020, 1, 1)] * 2):
        assert np.isnan(conform(frame({"x": cells}), empty)).all()
        assert conform(empty, frame({"x": cells})).shape == (2, 1)
    assert conform(pd.DataFrame({"x": [NAN, NAN]}), frame({"x": ["a"]})).shape == (1, 1)


def categoricals(cells, levels, ordered):
    yield pd.DataFrame({"x": pd.Categorical(cells, levels, ordered)})
    yield pl.DataFrame(
        {"x": pl.Series(cells, dtype=pl.Enum(levels) if ordered else pl.Categorical)}
    )
    positions = pa.array([cell and levels.index(cell) for cell in cells], pa.uint8())
    yield chunked({"x": pa.DictionaryArray.from_arrays(positions, levels, ordered=ordered)})


def test_unordered_levels_are_those_present_sorted():
    for X in categoricals(["z", None, "b", "z"], ["z", "unused", "b"], False):
        table, schema = read_table(X, "from_dtype")
        assert schema.features == (Feature("category", ("b", "z")),)
        assert (table.n_levels[0], table.cells[0].dtype) == (2, np.int8)
        assert_array_equal(values(table)[:, 0], [1, NAN, 0, 1])


def test_ordered_levels_keep_their_declared_order():
    for X in categoricals(["high", None, "low"], ["low", "mid", "high"], True):
        table, schema = read_table(X, "from_dtype")
        assert schema.features == (Feature("ordinal", ("low", "mid", "high")),)
        assert table.n_levels[0] == 0
        assert_array_equal(values(table)[:, 0], [2, NAN, 0])
        assert read(X, ["x"])[1] == (Feature("category", ("high", "low")),)
        for new in categoricals(["mid", "high", "new"], ["high", "new", "mid"], True):
            assert_array_equal(conform(X, new)[:, 0], [1, 2, NAN])


def test_arrow_chunks_may_have_different_dictionaries():
    chunks = [pa.array(cells).dictionary_encode() for cells in (["b", "a"], ["c", None, "b"])]
    X = pa.table({"x": pa.chunked_array(chunks)})
    assert_array_equal(read(X)[0][:, 0], [1, 0, 2, NAN, 1])


def test_files_with_different_categories(tmp_path):
    for part in "ab":
        levels = pd.Categorical([f"{part}{n:02}" for n in range(100)] + [None])
        pd.DataFrame({"x": levels}).to_parquet(tmp_path / f"{part}.parquet")
    table = parquet.read_table(tmp_path)
    narrow = pa.dictionary(pa.int8(), pa.string())
    for X in (table, pa.table({"x": table["x"].cast(narrow)})):
        assert_array_equal(read(X)[0][:, 0], [*range(100), NAN, *range(100, 200), NAN])
        assert_array_equal(conform(X, X[99:102])[:, 0], [99, NAN, 100])


def ordered_chunks(*orders):
    chunks = [pa.DictionaryArray.from_arrays([1, 0], order, ordered=True) for order in orders]
    return pa.table({"x": pa.chunked_array(chunks)})


def test_chunks_agree_on_one_order():
    numbers, features = read(ordered_chunks(["low", "high"], [None, "low", "mid", "high"]))
    assert features[0].levels == ("low", "mid", "high")
    assert_array_equal(numbers[:, 0], [2, 0, 0, NAN])
    assert read(ordered_chunks(["z", "y"], ["b", "a"]))[1][0].levels == ("z", "y", "b", "a")
    contradictory = ordered_chunks(["a", "b"], ["b", "a"])
    with pytest.raises(ValueError, match="contradict"):
        read(contradictory)
    assert_array_equal(read(contradictory, ["x"])[0][:, 0], [1, 0, 0, 1])


@pytest.mark.parametrize("ordered", [False, True])
def test_a_few_rows_of_a_large_dictionary(ordered):
    levels = [f"id{n:03}" for n in range(999, -1, -1)]
    codes = np.array([0, -1, 700, 0, *range(1000)])
    frame = pd.DataFrame({"x": pd.Categorical.from_codes(codes, levels, ordered)})
    dtype = pl.Enum(levels) if ordered else pl.Categorical
    for X in (frame, pa.table(frame), pl.from_pandas(frame).cast(dtype)):
        assert_array_equal(conform(X, X[:4]), read(X)[0][:4])
        assert np.isnan(conform(X, X[1:2])).all()
        assert list(read(X[:4])[1][0].levels) == (levels if ordered else ["id299", "id999"])


def test_calendar_intervals_are_durations():
    query = "SELECT * FROM (VALUES (INTERVAL '2 days 3 seconds'), (NULL), (INTERVAL '{}')) t(x)"
    table = pa.table(duckdb.sql(query.format("-1 hour")))
    for X in (table, table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)):
        numbers, features = read(X)
        assert features == read(duckdb.sql(query.format("-1 hour")).df())[1]
        assert_array_equal(numbers[:, 0], [172_803e6, NAN, -3600e6])
        assert_array_equal(conform(table, X), numbers)
    table = pa.table(duckdb.sql(query.format("1 month")))
    for X in (table, table.to_pandas()):
        with pytest.raises(ValueError, match=r"'x'.*no fixed length"):
            read(X)


def test_less_common_dtypes():
    bins = pd.DataFrame({"x": pd.cut([7, 1], [0, 5, 10])})
    assert read(bins)[1] == (Feature("ordinal", ("(0, 5]", "(5, 10]")),)
    cases = [
        (pd.period_range("1970-01", periods=2, freq="M"), [0, 31]),
        (pd.arrays.SparseArray([0, 2.5], fill_value=0), [0, 2.5]),
        (pd.array(["b", None], "string[python]"), [0, NAN]),
        (pa.array(["b", None], pa.string_view()), [0, NAN]),
        (pa.array([b"b", b"a"]), [1, 0]),
        (pa.array([86_400_000, None], pa.date64()), [1, NAN]),
        (pa.array([0.5, None], pa.float16()), [0.5, NAN]),
        (pl.Series([dt.time(0, 0, 1), None]), [1e6, NAN]),
        (pl.Series([2**70, None], dtype=pl.Int128), [2.0**70, NAN]),
    ]
    for column, expected in cases:
        frame = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
        X = frame[type(column).__module__.split(".")[0]]({"x": column})
        assert_array_equal(read(X)[0][:, 0], expected)


@pytest.mark.parametrize(("n", "dtype"), [(128, "i1"), (129, "i2"), (MAX_LEVELS + 2, "i4")])
def test_levels_are_never_merged(n, dtype):
    X = pl.DataFrame({"x": [f"id{index:05}" for index in range(n - 1, -1, -1)]}).vstack(
        pl.DataFrame({"x": [None]})
    )
    table, _ = read_table(X, "from_dtype")
    assert table.cells[0].dtype == dtype
    assert_array_equal(values(table)[:, 0], [*range(n - 1, -1, -1), NAN])


def test_limits_are_named():
    for shape, word in [((MAX_ROWS + 1, 1), "rows"), ((1, MAX_FEATURES + 1), "features")]:
        with pytest.raises(ValueError, match=f"{word}, and the limit"):
            read(np.broadcast_to(np.float16(0), shape))


def test_numbers_match_levels_that_a_reader_left_as_text():
    assert_array_equal(conform([["1"], ["2"], ["?"]], [[2.0], [3.0]])[:, 0], [1, NAN])
    assert_array_equal(conform([[1], [2]], [["2"], ["?"]], [0])[:, 0], [1, NAN])
    assert np.isnan(conform([["1"], ["2"]], [["01"]])).all()
    with pytest.raises(ValueError, match="several of its levels"):
        conform([["1"], ["01"]], [[1]])
    with pytest.raises(ValueError, match="not their codes"):
        conform([["a"], ["b"]], np.array([[0], [1]]))


@pytest.mark.parametrize(
    ("cells", "culprit"),
    [
        ([*(f"{n / 4}" for n in range(50)), "?"], "'?'"),
        ([*range(50), "n/a"], "'n/a'"),
        (["7", *(f"{n},5" for n in range(50))], "'0,5'"),
        ([f"${n},000.50" for n in range(1, 50)], "'$1,000.50'"),
        ([f"{n} %" for n in range(12)], "'0 %'"),
        ([f"{n:05}" for n in range(50)], "'00000'"),
        ([f"{day:02}/01/2024" for day in range(1, 30)], "'01/01/2024'"),
        ([f"January {day}, 2024" for day in range(1, 30)], "'January 1, 2024'"),
        ([*(f"2024-01-{day:02}" for day in range(1, 30)), "?"], "'?'"),
        (["", *(f"{day:02}/01/2024" for day in range(1, 30))], "'01/01/2024'"),
        ([*(f"13:{minute:02}:00" for minute in range(30)), "", "?"], "'?'"),
        ([*(f"3:{second:02}" for second in range(30)), "1:02:03"], "like times"),
        ([*map(str, range(3000)), "n/a"], "'n/a'"),
    ],
)
def test_numbers_and_dates_left_as_text_are_refused(cells, culprit):
    X = pd.DataFrame({"price": cells})
    with pytest.raises(ValueError, match=r"'price'.*convert.*categorical_features") as error:
        read(X)
    assert culprit in str(error.value)
    assert len(read(X, ["price"])[1][0].levels) == len(cells)
    assert len(read(X.astype("category"))[1][0].levels) == len(cells)


def test_one_error_lists_every_column_that_is_refused():
    X = pd.DataFrame({f"v{index}": [*map(str, range(30)), f"?{index}"] for index in range(29)})
    with pytest.raises(ValueError, match=r"(?s)'v0'.*categorical_features.*28 other") as error:
        read(X.assign(fine=1.0))
    assert all(f"- 'v{index}' holds '?{index}'" in str(error.value) for index in range(1, 29))
    assert "fine" not in str(error.value)
    with pytest.raises(ValueError, match=r"(?s)'v0'.*Another column.*'v1' holds '\?1'"):
        conform(pd.DataFrame({"v0": [1], "v1": [1]}), X[["v0", "v1"]])
    with pytest.raises(ValueError, match="At least 100 other columns"):
        read([["a"] * 500], None)


def test_short_lists_of_codes_are_categories():
    assert read([[cell] for cell in ["2", "3", "4", "5more"]])[1][0].kind == "category"
    assert read([[str(month)] for month in range(1, 13)] * 5)[1][0].kind == "category"
    for pattern in ("N{}", "Market {}", "1.{}.0"):
        assert read([[pattern.format(n)] for n in range(99)])[1][0].kind == "category"


def test_categorical_features():
    X = pd.DataFrame({"a": [5, 7], "b": [0.5, 1.5], "c": ["x", "y"]})
    for choice in (
        ["a"],
        [0],
        [True, False, False],
        np.array([0]),
        X.columns[:1],
        X.dtypes == "int64",
    ):
        assert [each.levels for each in read(X, choice)[1]] == [(5, 7), (), ("x", "y")]
    assert read(X[["a"]].astype("category"), None)[1] == (Feature(),)
    bad = [(["z"], "'z'"), ([3], "0 to 2"), ([-1], "0 to 2"), ([True], "mask"), ([0.5], "0.5")]
    for choice, message in [*bad, ("a", "list of names"), (None, "'c'.*'x'.*None")]:
        with pytest.raises(ValueError, match=message):
            read(X, choice)
    with pytest.raises(ValueError, match="no column names"):
        read(np.eye(2), ["a"])


@pytest.mark.parametrize("fit_unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_times_in_other_units_and_zones_are_converted(fit_unit, unit):
    times = pd.to_datetime(["2024-03-31 00:30:01", None, "2024-03-31 01:30:00"], utc=True)
    fitted = pd.DataFrame({"t": times.as_unit(fit_unit).tz_convert("Europe/Paris")})
    X = pd.DataFrame({"t": times.as_unit(unit).tz_convert("Asia/Tokyo")})
    assert read(fitted)[1] == (Feature("datetime", unit="us", time_zone="Europe/Paris"),)
    for new in (X, pl.from_pandas(X), pa.table(X), X.astype(object)):
        assert_array_equal(conform(fitted, new)[:, 0], [1711845001e6, NAN, 1711848600e6])


def test_times_keep_their_resolution():
    numbers, features = read(np.array([[1], [2]], "m8[ns]"))
    assert (numbers.tolist(), features[0].unit) == ([[1], [2]], "ns")
    assert conform(np.array([[1]], "m8[s]"), np.array([[1500]], "m8[ns]")) == 1.5
    assert conform([[dt.date(1970, 1, 1)]], [[dt.datetime(1969, 12, 31, 6)]]) == -0.75
    assert conform(np.array([[1]], "M8[ns]"), [[dt.date(9999, 1, 1)]]) == 253370764800e9


def test_iso_dates_in_text_are_dates():
    days = [[dt.date(2024, 2, 29)], [None]]
    assert read([["2024-02-29"], [None]])[1] == read(days)[1]
    assert_array_equal(conform(days, [["2024-02-29"], [None]]), read(days)[0])
    assert read([["1970-01-01T02:00:01+02:00"]])[0] == 1e6
    assert read([["2024-02-29"]], [0])[1][0].levels == ("2024-02-29",)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2024/08/23", dt.date(2024, 8, 23)),
        ("2024/8/3", dt.date(2024, 8, 3)),
        (" 2024-08-23\t", dt.date(2024, 8, 23)),
        ("2024/08/23 9:05", dt.datetime(2024, 8, 23, 9, 5)),
        ("2024-08-23 09:05:01.25 UTC", dt.datetime(2024, 8, 23, 9, 5, 1, 250_000, dt.UTC)),
        ("2024-08-23 09:05:00 +0130", dt.datetime(2024, 8, 23, 7, 35, tzinfo=dt.UTC)),
        ("13:45:00", dt.time(13, 45)),
        ("9:05", dt.time(9, 5)),
        ("12:05 AM", dt.time(0, 5)),
        ("1:45:10pm", dt.time(13, 45, 10)),
        ("00:00:01.500000000", dt.time(0, 0, 1, 500_000)),
        ("100:00:00", dt.timedelta(hours=100)),
        (str(pd.Timedelta(hours=-1)), dt.timedelta(hours=-1)),
        (str(dt.timedelta(2, 5)), dt.timedelta(2, 5)),
    ],
)
def test_times_in_text_are_times(text, value):
    clean = [[None], [value], [None], [value]]
    for X in ([[""], [text], [None], [text]], [[None], [text], [" "], [value]]):
        assert read(X)[1] == read(clean)[1]
        assert_array_equal(read(X)[0], read(clean)[0])
        assert_array_equal(conform(clean, X), read(clean)[0])
    assert np.isnan(conform(clean, [[""]])).all()


@pytest.mark.parametrize(
    "cells",
    [
        ["2024/13/01"],
        ["2024.1.2"],
        ["2024/01-02"],
        ["45:10"],
        ["16:9"],
        ["13:00 PM"],
        [""],
        ["20:30", "1:02:03"],
        ["2024-01-01", "13:45:00"],
        ["2024-01-01", 5],
    ],
)
def test_text_that_may_be_no_time_stays_text(cells):
    assert read([[cell] for cell in cells])[1][0].kind == "category"


def test_text_in_a_column_of_numbers_or_booleans():
    assert_array_equal(conform([[1.5]], [["2"], [""], [" "]])[:, 0], [2, NAN, NAN])
    assert_array_equal(conform([[True]], [["false"], ["TRUE"], [""]])[:, 0], [0, 1, NAN])


@pytest.mark.parametrize(
    ("fitted", "given_later", "message"),
    [
        (1.5, "?", "'\\?', which is not a number"),
        (1.5, dt.date(2020, 1, 1), "dates or durations"),
        (dt.date(2020, 1, 1), 5, "holds numbers"),
        (dt.date(2020, 1, 1), "01/02/2020", "ISO 8601"),
        (dt.timedelta(1), dt.date(2020, 1, 1), "holds dates"),
        (dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=ZoneInfo("UTC")), "zone"),
    ],
)
def test_a_column_of_another_type_is_refused(fitted, given_later, message):
    with pytest.raises(ValueError, match=f"Column 'x' of X .*{message}"):
        conform(pd.DataFrame({"x": [fitted]}), pd.DataFrame({"x": [given_later]}))


def test_names():
    X = pd.DataFrame({"a": [1], "b": [2]})
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        conform(X, X.to_numpy())
    with pytest.warns(UserWarning, match="fitted without feature names"):
        conform(X.to_numpy(), X)
    for repeated in (X[["a", "a"]], pa.table([[1], [2]], ["a", "a"])):
        with pytest.raises(ValueError, match=r"(?s)duplicate.*- a"):
            read(repeated)
    with pytest.raises(TypeError, match="string names"):
        read(X.rename(columns={"a": 0}))
    numbered = pd.DataFrame([[1, 2]])
    assert read_table(numbered, "from_dtype")[1].names is None
    with pytest.raises(ValueError, match="1 stands where 0 was"):
        conform(numbered, numbered[[1, 0]])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones(3), ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "2 dimensions"),
        ([], ValueError, "0 sample"),
        (pl.DataFrame({"a": []}), ValueError, "0 sample"),
        (np.ones((3, 0)), ValueError, "0 feature"),
        ([[1, 2], [3]], ValueError, "row 0 has 2 values, and row 1 has 1"),
        ([[1j]], ValueError, "Complex data"),
        ([[1], [10**400]], ValueError, "too large"),
        ([[1], [{"a": 1}]], TypeError, "Column 0 .*dict"),
        (pl.DataFrame({"a": [[1], [2]]}), TypeError, "Column 'a' .*list"),
        (pd.DataFrame({"a": [np.ones(2), np.ones(2)]}), TypeError, "Column 'a' .*ndarray"),
        ([[object()]], TypeError, "type object"),
        ([[dt.datetime(2020, 1, 1)], [dt.datetime(2020, 1, 1, tzinfo=dt.UTC)]], ValueError, "zone"),
        ({"a": [1]}, TypeError, "not dict"),
        ([{"a": 1}], TypeError, "list of dicts"),
        ("data.parquet", TypeError, "'data.parquet'.*read it first"),
        (Path("data.csv"), TypeError, "data.csv.*read it first"),
        (None, TypeError, "not NoneType"),
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
        (nw.from_native(pl.LazyFrame({"a": [1]})), TypeError, "collect"),
    ],
)
def test_bad_tables_are_refused(X, error, message):
    with pytest.raises(error, match=message):
        read(X)


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    (tmp_path / "memory.current").write_text("900\n")
    (tmp_path / "memory.stat").write_text("anon 870\ninactive_file 20\nactive_file 10\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert memory.available_memory() == 130
    (tmp_path / "memory.max").write_text("max\n")
    assert memory.available_memory() > 10**6


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_an_address_space_limit_counts():
    script = f"""
import psutil, resource, runpy
cap = psutil.Process().memory_info().vms + 10**8
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
runpy.run_path({memory.__file__!r})["require_memory"](2e8, "This", "Do less.")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "MemoryError: This needs 200 MB, but" in result.stderr


def test_predicting_does_not_change_a_schemas_pickle():
    schema = read_table([["a", 1]], "from_dtype")[1]
    before = pickle.dumps(schema)
    conform_table([["a", 1]], schema, "Model")
    assert pickle.dumps(schema) == before
    assert pickle.loads(before) == schema
