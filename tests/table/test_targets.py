"""Labels, targets and weights."""

import datetime as dt
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from scipy import sparse

from jtree.table import read_labels, read_targets, read_weights
from jtree.table.encoding import encode_array
from jtree_kernels.contract import MAX_CLASSES

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")

SERIES = [
    list,
    np.array,
    lambda cells: np.array(cells, object),
    pd.Series,
    pd.array,
    pd.Index,
    pd.Categorical,
    lambda cells: pd.DataFrame({"y": cells}),
    pl.Series,
    lambda cells: pl.DataFrame({"y": cells}),
    pa.array,
    lambda cells: pa.chunked_array([cells]),
]
DTYPES = st.one_of(
    arrays.boolean_dtypes(),
    arrays.integer_dtypes(),
    arrays.unsigned_integer_dtypes(),
    arrays.floating_dtypes(),
    arrays.unicode_string_dtypes(max_len=3),
    arrays.byte_string_dtypes(max_len=3),
    st.just(np.dtype("M8[s]")),
)


def assert_like_unique(values):
    positions, distinct = encode_array(values)
    expected, inverse = np.unique(values, return_inverse=True)
    assert positions.dtype == np.int32
    assert_array_equal(distinct, expected)
    assert_array_equal(positions, inverse)


@given(st.data(), DTYPES, st.sampled_from([0, 100, 5000]))
def test_encoding_agrees_with_numpy(data, dtype, n_leading):
    elements = arrays.from_dtype(dtype, allow_nan=False)
    values = data.draw(arrays.arrays(dtype, st.integers(1, 6), elements=elements))
    # The other values appear only after the rows that short cuts look at.
    assert_like_unique(np.concatenate([values[:1].repeat(n_leading), values], dtype=dtype))


def test_values_that_share_a_slot_stay_apart():
    rng = np.random.default_rng(0)
    values = rng.choice(rng.integers(2**62, size=20_000), 50_000)
    for each in (values, values.astype(str), values / 7, values[::-2]):
        assert_like_unique(each)


def test_equal_labels_need_not_be_one_object():
    objects = np.array([f"label {index % 3}" for index in range(6)], object)
    picks = np.random.default_rng(0).integers(0, 6, 40_000)
    numbers, (classes,) = read_labels(objects[picks][::2], 20_000)
    assert classes.tolist() == ["label 0", "label 1", "label 2"]
    assert_array_equal(numbers[:, 0], picks[::2] % 3)


@pytest.mark.parametrize("series", SERIES)
@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (-1, 1), (3, 2**60 + 1), (False, True), (1.0, 4.0), ("no", "yes")]
)
def test_labels_in_every_container(series, low, high):
    numbers, (classes,) = read_labels(series([high, low, high]), 3)
    assert numbers.tolist() == [[1], [0], [1]]
    assert numbers.dtype == np.int32
    assert numbers.flags.carray
    assert [(type(each), each) for each in classes.tolist()] == [
        (type(low), low),
        (type(high), high),
    ]
    assert classes.dtype != object or isinstance(low, str)


def test_labels_may_be_any_objects():
    Colour = enum.Enum("Colour", ["RED", "BLUE"])
    for first, second in [(Colour.BLUE, Colour.RED), (dt.date(2020, 1, 1), dt.date(2021, 1, 1))]:
        numbers, (classes,) = read_labels([second, first], 2)
        assert (numbers.tolist(), classes.tolist()) == ([[1], [0]], [first, second])


def test_several_outputs():
    expected = [[1, 0], [0, 0], [1, 1]]
    for y in (pl.DataFrame({"a": ["y", "x", "y"], "b": [5, 5, 9]}), [["y", 5], ["x", 5], ["y", 9]]):
        numbers, classes = read_labels(y, 3)
        assert numbers.tolist() == expected
        assert [each.tolist() for each in classes] == [["x", "y"], [5, 9]]
    for read in (lambda y, n: read_labels(y, n)[0], read_targets):
        result = read(np.asfortranarray(expected), 3)
        assert result.tolist() == expected
        assert result.flags.carray


@pytest.mark.parametrize("series", SERIES)
def test_numbers_in_every_container(series):
    for cells in ([0.5, 2.0], [1, 2], [True, False], [Decimal("0.1"), Decimal("2.0")]):
        expected = [float(cell) for cell in cells]
        targets = read_targets(series(cells), 2)
        assert targets.dtype == np.float64
        assert targets.flags.carray
        assert targets[:, 0].tolist() == expected
        if np.ndim(series(cells)) == 1:
            assert read_weights(series(cells), 2).tolist() == expected


def test_arrays_are_copied_only_if_kernels_need_it():
    y = np.arange(6.0)
    assert np.shares_memory(read_targets(y, 6), y)
    assert np.shares_memory(read_weights(y, 6), y)
    frozen = np.frombuffer(y.tobytes())
    unaligned = np.frombuffer(bytearray(b"\0" + y.tobytes()), offset=1)
    for odd in (frozen, unaligned, y[::-1]):
        for result in (read_targets(odd, 6)[:, 0], read_weights(odd, 6)):
            assert result.flags.carray
            assert_array_equal(result, odd)
    assert read_labels(np.frombuffer(bytes(8), np.int32), 2)[0].flags.carray


@pytest.mark.parametrize("read", [read_labels, read_targets, read_weights])
@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        ([1, np.nan], ValueError, "NaN.*position 1"),
        ([1, None], ValueError, "missing.*position 1"),
        (pd.array([1, None]), ValueError, "missing.*position 1"),
        (pd.Categorical([1, None]), ValueError, "missing.*position 1"),
        (pl.Series([True, None]), ValueError, "missing.*position 1"),
        (np.ma.array([1, 2], mask=[0, 1]), ValueError, "missing.*position 1"),
        ([1, np.inf], ValueError, "infinity"),
        (np.array([1, np.inf], object), ValueError, "infinity"),
        ([1, 2, 3], ValueError, "3 rows, but X has 2"),
        ([1, 2j], ValueError, "Complex data"),
        (np.ones((2, 1, 1)), ValueError, "shape"),
        (sparse.csr_array(np.eye(2)), TypeError, "Sparse"),
        (pl.LazyFrame({"y": [1, 2]}), TypeError, "collect"),
    ],
)
def test_bad_columns_are_refused(read, y, error, message):
    with pytest.raises(error, match=message):
        read(y, 2)


@pytest.mark.parametrize(
    ("read", "y", "message"),
    [
        (read_labels, [1, 2.5], "2.5.*continuous"),
        (read_labels, [*[1.0] * 99, 2.5], "2.5.*continuous"),
        (read_labels, pd.Categorical([1, 2.5]), "2.5.*continuous"),
        (read_labels, [1, "1"], "mixes labels.*1 and '1'"),
        (read_labels, ["a", None], "missing"),
        (read_labels, ["a", np.nan], "missing"),
        (read_labels, np.arange(MAX_CLASSES + 1), "65,536 classes.*regressor"),
        (read_targets, ["1", "a"], "'a', which is not a number"),
        (read_targets, [dt.date(2020, 1, 1)], "dates"),
        (read_targets, [1, -1e151], "-1e\\+151.*Rescale"),
        (read_weights, [1, -2], "negative weight -2 at position 1"),
        (read_weights, [[1], [2]], "1D"),
    ],
)
def test_values_without_a_meaning_are_refused(read, y, message):
    with pytest.raises(ValueError, match=message):
        read(y, len(y))


def test_one_weight_for_all():
    assert read_weights(None, 2) is None
    assert read_weights(3, 2).tolist() == [3, 3]
    with pytest.raises(ValueError, match="negative"):
        read_weights(-1.0, 2)


def test_class_numbers_stay_in_range_if_y_is_rewritten():
    class RewrittenOnceMeasured(np.ndarray):
        def max(self):
            greatest = np.asarray(self).max()
            self[:2] = -5, 99
            return greatest

    y = np.arange(9, dtype=np.int32) % 3
    assert not np.shares_memory(read_labels(y, 9)[0], y)
    numbers, classes = encode_array(y.view(RewrittenOnceMeasured))
    assert (y[1], numbers.min(), numbers.max(), len(classes)) == (99, 0, 2, 3)
