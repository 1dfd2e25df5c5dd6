"""Which columns of a training table have missing values: views mention gaps for these alone."""

from __future__ import annotations

import math
from weakref import WeakKeyDictionary

import numpy as np

from jtree.devices import gaps_on_gpu, take_rows
from jtree.stored_rows import Store, StoredRows
from jtree_kernels.contract import Array, SparseCells, Table
from jtree_kernels.runtime.team import Team

_LONG_ROW = 2048  # cells; NumPy is slow to reduce many short rows
_CELLS_PER_JOB = 2**20

_of_store: WeakKeyDictionary[Store, Array] = WeakKeyDictionary()  # for fits of a prepared table


def columns_with_gaps(rows: StoredRows, n_threads: int) -> tuple[int, ...]:
    table = rows.store.table
    if isinstance(table.cells, SparseCells):
        cells = table.cells if rows.rows is None else table.cells[rows.rows]
        return tuple(np.unique(cells.features[np.isnan(cells.values)]).tolist())
    if (columns := _of_store.get(rows.store)) is None:
        known = rows.store.trainer.known_gaps()
        found = _has_gaps(rows.store.resident_table, n_threads) if known is None else known
        columns = _of_store[rows.store] = found.nonzero()[0]
    if rows.rows is not None and len(columns):
        by_column = table.cells if isinstance(table.cells, tuple) else table.cells.T
        suspects = Table(
            tuple(by_column[column] for column in columns.tolist()),
            table.n_levels[columns],
            table.nullable[columns],
        )
        columns = columns[_has_gaps(take_rows(suspects, rows.rows), n_threads)]
    return tuple(columns.tolist())


def _has_gaps(table: Table, n_threads: int) -> Array:
    """A gap is NaN or its dtype's least integer, so a column's minimum is a gap if any cell is."""
    if (on_gpu := gaps_on_gpu(table)) is not None:
        return on_gpu
    found = np.zeros(table.n_features, np.bool_)
    if not isinstance(table.cells, tuple):
        grid: Array = table.cells
        return _has_nans(grid, n_threads) if grid.dtype.kind == "f" else found
    for column, cells in enumerate(table.cells):
        if table.nullable[column]:
            found[column] = _minima(cells)[0] == np.iinfo(cells.dtype).min
        elif cells.dtype.kind == "f":
            found[column] = math.isnan(_minima(cells)[0])
    return found


def _minima(cells: Array, n_columns: int = 1) -> Array:
    """Of each column. Each row of `cells` may hold several rows of the table."""
    return np.minimum.reduce(np.minimum.reduce(cells).reshape(-1, n_columns))


def _has_nans(grid: Array, n_threads: int) -> Array:
    n_rows, n_columns = grid.shape
    fold = _LONG_ROW // n_columns + 1  # so many rows are read as one
    if not grid.flags.c_contiguous or n_rows < 2 * fold:
        return np.isnan(_minima(grid, n_columns))
    folded = grid[: n_rows // fold * fold].reshape(-1, fold * n_columns)
    minima = [_minima(grid[-fold:], n_columns)]

    def reduce_range(start: int, end: int) -> None:
        minima.append(_minima(folded[start:end], n_columns))

    size = _CELLS_PER_JOB // folded.shape[1] + 64
    Team(n_threads).each_range(len(folded), size, reduce_range)
    return np.isnan(minima).any(axis=0)
