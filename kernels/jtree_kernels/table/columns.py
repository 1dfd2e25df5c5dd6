"""Reading a user's cells in place, whatever their dtype and layout, with one compiled kernel."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import CELL_DTYPES, Array, Record, SparseCells, Table
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    atomic_read,
    atomic_swap,
    lesser,
    load,
    prefetch,
    select,
)
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.team import Board, Team, run_jobs
from jtree_kernels.runtime.workspace import PerThread, own, per_thread

# The addresses are valid for as long as the Table lives. A sparse column's `address` is that of
# `SparseCells.addresses`, and its `stride` is its feature.
COLUMN = np.dtype(
    [("address", "i8"), ("stride", "i8"), ("n_levels", "i4"), ("type", "u2"), ("nullable", "?")],
    align=True,
)
FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32 = range(len(CELL_DTYPES))
SPARSE32, SPARSE64 = len(CELL_DTYPES), len(CELL_DTYPES) + 1
TILE = 256  # rows read together, while their cells are in the first-level cache


def locate_columns(table: Table) -> Array:
    """A COLUMN per feature."""
    columns = np.zeros(table.n_features, COLUMN)
    cells = table.cells
    if isinstance(cells, tuple):
        columns["address"] = [column.ctypes.data for column in cells]
        columns["stride"] = [column.strides[0] for column in cells]
        columns["type"] = [CELL_DTYPES.index(column.dtype) for column in cells]
    elif isinstance(cells, SparseCells):
        columns["address"], columns["stride"] = cells.addresses.ctypes.data, np.arange(len(columns))
        columns["type"] = SPARSE32 if cells.values.dtype == np.float32 else SPARSE64
    else:
        columns["address"] = cells.ctypes.data + cells.strides[1] * np.arange(len(columns))
        columns["stride"] = cells.strides[0]
        columns["type"] = CELL_DTYPES.index(cells.dtype)
    columns["n_levels"] = table.n_levels
    columns["nullable"] = table.nullable
    return columns


@subroutine
def _sparse_at(column: Record, row: int) -> float:
    """By bisection in the row."""
    start_at = load(column.address, np.int64) + 8 * row
    features, values = load(column.address + 8, np.int64), load(column.address + 16, np.int64)
    low = load(start_at, np.int64)
    n = load(start_at + 8, np.int64) - low
    while n > 1:
        half = n >> 1
        low += select(load(features + 4 * (low + half), np.int32) <= column.stride, half, 0)
        n -= half
    if n == 0 or load(features + 4 * low, np.int32) != column.stride:
        return 0.0
    if column.type == SPARSE32:
        return np.float64(load(values + 4 * low, np.float32))
    return load(values + 8 * low, np.float64)


@subroutine
def _other_at(column: Record, row: int) -> float:
    """A cell of a column that is not an array of floats."""
    dtype, address = column.type, column.address + row * column.stride
    if dtype >= SPARSE32:
        return _sparse_at(column, row)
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
    return _other_at(column, row)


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
        for first in range(0, n & -4, 4):  # which LLVM would not unroll by itself
            for i in range(4):
                values[first + i] = load(address + (first + i) * stride, np.float32)
        for i in range(n & -4, n):
            values[i] = load(address + i * stride, np.float32)
    elif column.type == FLOAT64:
        for i in range(n):
            values[i] = load(address + i * stride, np.float64)
    else:
        for i in range(n):
            values[i] = _other_at(column, first_row + i)


@inline
def _look_for_missing(
    job: int, thread: int, columns: Array, n_rows: int, size: int, tiles: PerThread, found: Array
) -> None:
    values, end = own(tiles, thread), lesser((job + 1) * size, n_rows)
    for first_row in range(job * size, end, TILE):
        if atomic_read(found, 0):
            return
        n, any_here = lesser(TILE, end - first_row), False
        for column in columns:
            if column.type <= FLOAT64 or column.nullable:
                read_range(column, first_row, n, values)
                for i in range(n):
                    any_here |= values[i] != values[i]
        if any_here:
            atomic_swap(found, 0, 1)


@kernel
def _find_missing(
    board: Board, columns: Array, n_rows: int, size: int, tiles: PerThread, found: Array
) -> None:
    run_jobs(board, -(-n_rows // size), _look_for_missing, (columns, n_rows, size, tiles, found))


def any_missing(columns: Array, n_rows: int, team: Team) -> bool:
    size = team.job_size(n_rows, 2**16 // len(columns), max(TILE, 2**22 // len(columns)))
    found = np.zeros(1, np.int64)
    _find_missing(team.board, columns, n_rows, size, per_thread(team, TILE, np.float64), found)
    return bool(found[0])


@kernel
def _read_column(column: Record, values: Array) -> None:
    read_range(column, 0, len(values), at(values, 0))


def column_values(table: Table, feature: int) -> Array:
    """One feature as float64, NaN where it is missing."""
    values = np.empty(table.n_rows)
    _read_column(locate_columns(table)[feature], values)
    return values
