"""Reading SciPy's sparse matrices."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jtree.table import conform_table, read_table
from jtree_kernels.contract import SparseCells
from jtree_kernels.table.columns import column_values
from jtree_kernels.table.sparse import dense_table


def cells_of(table):
    """As kernels read them."""
    return np.column_stack([column_values(table, j) for j in range(table.n_features)])


def untidy(kind, index_dtype):
    """Out of order, with a repeat, a stored zero, a gap, a negative and an empty line."""
    data = np.array([3, -1.5, 4, 0, np.nan, 0.1])
    matrix = kind((data, [2, 0, 2, 1, 3, 0], [0, 3, 3, 5, 6]), shape=(4, 4))
    matrix.indices, matrix.indptr = (a.astype(index_dtype) for a in (matrix.indices, matrix.indptr))
    return matrix


@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array])
def test_an_untidy_matrix_reads_as_its_dense_form_and_is_left_untouched(kind, index_dtype):
    X = untidy(kind, index_dtype)
    before = pickle.dumps(X)
    table, schema = read_table(X, "from_dtype")
    assert isinstance(table.cells, SparseCells)
    assert pickle.dumps(X) == before
    assert_array_equal(cells_of(table), X.toarray())
    assert_array_equal(cells_of(pickle.loads(pickle.dumps(table))), X.toarray())
    assert_array_equal(cells_of(conform_table(X, schema, "model")), X.toarray())


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "u8", "f4", "g"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_every_format_and_dtype_gives_the_dense_tables_cells_and_schema(form, dtype):
    dense = np.array([[0, 2**24 + 1, 0], [3, 0, 0], [0, 0, 0], [1, 7, 0]]).astype(dtype)
    table, schema = read_table(sparse.coo_array(dense).asformat(form), "from_dtype")
    assert_array_equal(cells_of(table), dense)
    assert schema == read_table(dense, "from_dtype")[1]


def test_columns_of_gaps_and_of_categories_are_read_as_dense_ones():
    dense = np.array([[np.nan, np.nan, -2], [np.nan, 0, 0], [np.nan, 1, 5]])
    for listed in ("from_dtype", [2]):
        table, schema = read_table(sparse.csr_array(dense), listed)
        expected_table, expected_schema = read_table(dense, listed)
        assert schema == expected_schema
        assert_array_equal(cells_of(table), cells_of(expected_table))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(
    ("array", "position", "value"),
    [("indices", 0, -1), ("indices", 5, 4), ("indptr", 0, 1), ("indptr", 2, 1), ("indptr", 4, 7)],
)
def test_a_damaged_matrix_is_refused(kind, array, position, value):
    X = untidy(kind, np.int32)
    getattr(X, array)[position] = value
    with pytest.raises(ValueError, match="damaged sparse matrix"):
        read_table(X, "from_dtype")


@pytest.mark.parametrize(("value", "dtype"), [(200.0, "i2"), (1.0, "u1"), (0.5, "f4"), (0.1, "f8")])
def test_a_large_table_becomes_dense_in_the_narrowest_dtype(value, dtype):
    X = sparse.coo_array(([value] * 3, ([0, 0, 7], [1, 1, 2])), shape=(2**12, 2**12))
    cells = dense_table(read_table(X, "from_dtype")[0], "for a test").cells
    assert (cells.dtype, cells[0, 1], cells[7, 2]) == (dtype, 2 * value, value)


def test_categories_in_a_table_that_cannot_be_dense_are_refused():
    X = sparse.coo_array(([1.0], ([0], [0])), shape=(10**6, 10**7))
    with pytest.raises(MemoryError, match=r"categories.*1,000,000 x 10,000,000.* 10,000\.0 GB"):
        read_table(X, [0])
