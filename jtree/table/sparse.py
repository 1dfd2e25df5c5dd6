"""A SciPy sparse matrix of any format becomes SparseCells. The matrix itself is never changed."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from jtree.table.column import COMPLEX
from jtree.table.deferring import deferred
from jtree.table.frames import Source
from jtree_kernels.contract import Array, SparseCells
from jtree_kernels.table.sparse import ASCENDING, BROKEN, check_indices, dense_cells


def _is_tidy(matrix: Any) -> bool:
    """Whether a CSR or CSC matrix has no index out of order, and none twice."""
    n_lines, limit = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    starts, indices, verdict = matrix.indptr.astype(np.int64), matrix.indices, BROKEN
    if len(starts) == n_lines + 1 and len(indices) == len(matrix.data):
        verdict = check_indices(starts, np.ascontiguousarray(indices), limit)
    if verdict == BROKEN:
        raise ValueError(
            f"X is a damaged sparse matrix: its indices or indptr do not fit its shape, "
            f"{matrix.shape}, or its data."
        )
    return verdict == ASCENDING


def _tidy_rows(matrix: Any) -> Any:
    if matrix.format == "csc":
        _is_tidy(matrix)  # for the refusal: SciPy's conversion trusts the indices
    rows = matrix.tocsr()
    if not _is_tidy(rows):
        rows = sparse.csr_array((rows.data, rows.indices, rows.indptr), rows.shape, copy=True)
        rows.sum_duplicates()
    return rows


def open_sparse(matrix: Any) -> Source:
    if matrix.ndim != 2:
        return Source(matrix.shape)
    if matrix.dtype.kind == "c":
        raise ValueError(f"X {COMPLEX}")
    return Source(matrix.shape, None, deferred(matrix, _tidy_cells))


def _tidy_cells(matrix: Any) -> SparseCells:
    rows = _tidy_rows(matrix)
    starts = rows.indptr.astype(np.int64)
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    features = np.ascontiguousarray(rows.indices[: starts[-1]], np.int32)
    values = np.ascontiguousarray(rows.data[: starts[-1]], dtype)
    return SparseCells(starts, features, values, rows.shape[1], rows.dtype == np.bool_)


def with_columns(source: Source) -> Source:
    """A source that can be read a column at a time, as levels and times must be."""
    if not isinstance(cells := source.grid, SparseCells):
        return source
    remedy = "Leave such columns out, or encode them as numbers."
    grid = dense_cells(cells, "for its columns of categories or times", remedy)
    return source._replace(grid=grid != 0 if cells.is_boolean else grid)


def empty_columns(cells: SparseCells) -> Array:
    """Those in which every value is missing."""
    if not np.isnan(cells.values[: cells.starts[1]]).any():
        return np.empty(0, np.intp)
    return np.flatnonzero(np.bincount(cells.features[np.isnan(cells.values)]) == len(cells))
