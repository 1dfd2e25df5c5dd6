"""Sparse cells that are checked, sorted and turned into rows only when something needs that.

It takes longer than most predictions do, and those can read the matrix as it lies.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jtree_kernels.contract import SparseCells, SparseLines
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.trees.structure import read_only

_DTYPES = tuple(map(np.dtype, ("f4", "f8", "i8")))  # those of scikit-learn's vectorizers


class _Deferred(SparseCells):
    def __init__(self, matrix: Any, lines: SparseLines, tidy: Callable[[Any], SparseCells]) -> None:
        self._matrix, self._lines, self._tidy = matrix, lines, tidy
        self.shape, self.is_boolean = matrix.shape, False

    @cached_property
    def _cells(self) -> SparseCells:
        return self._tidy(self._matrix)

    def __getattr__(self, name: str) -> Any:
        if name not in ("starts", "features", "values", "addresses"):
            raise AttributeError(name)
        return getattr(self._cells, name)

    @property
    def lines(self) -> SparseLines:
        return self._cells.lines if "_cells" in vars(self) else self._lines


def deferred(matrix: Any, tidy: Callable[[Any], SparseCells]) -> SparseCells:
    """Cells that act as `tidy(matrix)` does."""
    is_compressed = matrix.format in ("csr", "csc")
    if not is_compressed or matrix.indices.dtype != np.int32 or matrix.dtype not in _DTYPES:
        return tidy(matrix)
    starts, are_columns = matrix.indptr.astype(np.int64), matrix.format == "csc"
    is_sound = (
        len(starts) == matrix.shape[are_columns] + 1
        and starts[0] == 0
        and starts[-1] <= len(matrix.indices) == len(matrix.data)
        and not np.count_nonzero(starts[1:] < starts[:-1])
    )
    if not is_sound:
        return tidy(matrix)  # which refuses it
    stored = (np.ascontiguousarray(part[: starts[-1]]) for part in (matrix.indices, matrix.data))
    indices, values = map(read_only, stored)
    return _Deferred(matrix, SparseLines(starts, indices, values, are_columns), tidy)
