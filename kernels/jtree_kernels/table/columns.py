"""Reading a user's cells in place, whatever their dtype and strides, with one compiled kernel."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import CELL_DTYPES, Array, Record, Table
from jtree_kernels.runtime.intrinsics import Pointer, at, load, prefetch
from jtree_kernels.runtime.jit import inline, kernel, subroutine

# The addresses are valid for as long as the Table lives.
COLUMN = np.dtype(
    [("address", "i8"), ("stride", "i8"), ("n_levels", "i4"), ("type", "u2"), ("nullable", "?")],
    align=True,
)
FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32 = range(len(CELL_DTYPES))


def locate_columns(table: Table) -> Array:
    """A COLUMN per feature."""
    columns = np.zeros(table.n_features, COLUMN)
    cells = table.cells
    if isinstance(cells, tuple):
        columns["address"] = [column.ctypes.data for column in cells]
        columns["stride"] = [column.strides[0] for column in cells]
        columns["type"] = [CELL_DTYPES.index(column.dtype) for column in cells]
    else:
        columns["address"] = cells.ctypes.data + cells.strides[1] * np.arange(len(columns))
        columns["stride"] = cells.strides[0]
        columns["type"] = CELL_DTYPES.index(cells.dtype)
    columns["n_levels"] = table.n_levels
    columns["nullable"] = table.nullable
    return columns


@subroutine
def _integer_at(column: Record, address: int) -> float:
    dtype = column.type
    if dtype == INT64:
        number, null = load(address, np.int64), -(2**63 - 1) - 1
    elif dtype == INT32:
        number, null = load(address, np.int32), -(2**31)
    elif dtype == INT16:
        number, null = load(address, np.int16), -(2**15)
    elif dtype == INT8:
        number, null = load(address, np.int8), -(2**7)
    elif dtype == UINT8:
        return float(load(address, np.uint8))
    elif dtype == UINT16:
        return float(load(address, np.uint16))
    else:
        return float(load(address, np.uint32))
    return np.nan if number == null and column.nullable else float(number)


@inline
def value_at(column: Record, row: int) -> float:
    """One cell; NaN if it is missing."""
    address = column.address + row * column.stride
    if column.type == FLOAT32:
        return np.float64(load(address, np.float32))
    if column.type == FLOAT64:
        return load(address, np.float64)
    return _integer_at(column, address)


@inline
def prefetch_cell(column: Record, row: int) -> None:
    prefetch(column.address, row * column.stride)


@subroutine
def read_rows(column: Record, rows: Pointer, n: int, values: Pointer) -> None:
    """The cells of `n` listed rows. A loop of its own lets many cache misses overlap."""
    address, stride = column.address, column.stride
    if column.type == FLOAT32:
        for i in range(n):
            values[i] = load(address + rows[i] * stride, np.float32)
    else:
        for i in range(n):
            values[i] = value_at(column, rows[i])


@subroutine
def read_range(column: Record, first_row: int, n: int, values: Pointer) -> None:
    stride = column.stride
    address = column.address + first_row * stride
    if column.type == FLOAT32:
        for i in range(n):
            values[i] = load(address + i * stride, np.float32)
    elif column.type == FLOAT64:
        for i in range(n):
            values[i] = load(address + i * stride, np.float64)
    else:
        for i in range(n):
            values[i] = _integer_at(column, address + i * stride)


@kernel
def any_missing(columns: Array, start: int, end: int, values: Array) -> bool:
    """Whether any of a range of rows lacks a value. `values` is scratch for a tile of rows."""
    for first_row in range(start, end, len(values)):
        n, found = min(len(values), end - first_row), False
        for column in columns:
            if column.type <= FLOAT64 or column.nullable:
                read_range(column, first_row, n, at(values, 0))
                for i in range(n):
                    found |= values[i] != values[i]
        if found:
            return True
    return False


@kernel
def _read_column(column: Record, values: Array) -> None:
    read_range(column, 0, len(values), at(values, 0))


def column_values(table: Table, feature: int) -> Array:
    """One feature as float64, NaN where it is missing."""
    values = np.empty(table.n_rows)
    _read_column(locate_columns(table)[feature], values)
    return values
