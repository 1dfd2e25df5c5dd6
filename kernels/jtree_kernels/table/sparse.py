"""Sparse cells: checking a user's indices, and making the cells dense where nothing else serves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jtree_kernels.contract import Array, SparseCells, Table
from jtree_kernels.runtime.intrinsics import at, greater, lesser
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.memory import require_memory

ASCENDING, UNORDERED, BROKEN = range(3)
_LARGE_CELLS = 2**24  # from here on a dense copy's size matters more than the time to narrow it


@kernel
def check_indices(starts: Array, indices: Array, limit: int) -> int:
    """Of compressed rows or columns. SciPy checks neither their range nor its own flags."""
    if starts[0] != 0:
        return BROKEN
    low, high, is_ascending = 0, -1, True
    for line in range(len(starts) - 1):
        if not starts[line] <= starts[line + 1] <= len(indices):
            return BROKEN
        own, n = at(indices, starts[line]), starts[line + 1] - starts[line]
        for i in range(n):
            low, high = lesser(low, own[i]), greater(high, own[i])
        for i in range(1, n):
            is_ascending &= own[i - 1] < own[i]
    return BROKEN if low < 0 or high >= limit else ASCENDING if is_ascending else UNORDERED


def _narrowed(values: Array) -> Array:
    for dtype in map(np.dtype, ("u1", "i1", "i2", "f4")):
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = values.astype(dtype, copy=False)
        if np.array_equal(narrow, values, equal_nan=True):
            return narrow
    return values


def dense_cells(cells: SparseCells, purpose: str, remedy: str) -> Array:
    """MemoryError, as "Making sparse X dense `purpose` needs ... `remedy`", if they do not fit."""
    n_rows, n_features = cells.shape
    values = cells.values if n_rows * n_features < _LARGE_CELLS else _narrowed(cells.values)
    require_memory(
        n_rows * n_features * values.itemsize,
        f"Making sparse X dense {purpose} ({n_rows:,} x {n_features:,}, {values.dtype})",
        remedy,
    )
    dense = np.zeros(cells.shape, values.dtype)
    dense[np.arange(n_rows, dtype=np.int32).repeat(np.diff(cells.starts)), cells.features] = values
    return dense


def dense_table(table: Table, purpose: str, remedy: str = "Use fewer rows or features.") -> Table:
    """Any table, with dense cells."""
    if not isinstance(table.cells, SparseCells):
        return table
    return replace(table, cells=dense_cells(table.cells, purpose, remedy))
