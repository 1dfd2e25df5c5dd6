"""Which form of a table a tree is grown on. The cells decide that, and not their container."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, SparseCells, SplitRule, Table
from jtree_kernels.cpu.sparse.lists import Cells
from jtree_kernels.cpu.sparse.sorting import sort_cells
from jtree_kernels.cpu.sparse.thinning import guess_usual, thinned
from jtree_kernels.cpu.storage.table import DenseTable
from jtree_kernels.runtime.forks import Lock
from jtree_kernels.runtime.team import Team
from jtree_kernels.table.columns import locate_columns
from jtree_kernels.table.sparse import dense_table

# None of these changes a tree.
MOST_UNUSUAL = 0.2  # of the cells: beyond this, histograms are as quick, and codes as small
_MOST_UNUSUAL_IF_SHALLOW = 0.05  # on one thread; histograms gain more from further ones
_SHALLOW = 12  # levels


class SparseTable(NamedTuple):
    table: Table
    columns: Array
    cells: Cells
    has_missing: bool


class Storage:
    """Each form is made when first needed. Any thread may ask: a forest's trees start together."""

    def __init__(self, table: Table, is_large: bool) -> None:
        self.table, self.is_large, self._lock = table, is_large, Lock()
        self._dense: DenseTable | None = None
        self._sparse: SparseTable | None = None
        self._usual: Array = None
        self._share_unusual = 1.0

    def dense(self, purpose: str = "for growth") -> DenseTable:
        with self._lock:
            self._dense = self._dense or DenseTable(dense_table(self.table, purpose))
            return self._dense

    @property
    def known_gaps(self) -> Array | None:
        return self._dense.known_gaps if self._dense else None

    def sparse(self, rule: SplitRule, n_threads: int) -> SparseTable | None:
        """None if this tree is better grown on the dense form, or can only be."""
        table, is_stored = self.table, isinstance(self.table.cells, SparseCells)
        if rule.criterion == "absolute_error":  # a median needs every row of a side
            self.dense("for criterion='absolute_error'")
            return None
        if not self.is_large or table.n_levels.any():
            return None
        is_shallow = rule.max_depth <= _SHALLOW and not is_stored
        most = _MOST_UNUSUAL_IF_SHALLOW / n_threads if is_shallow else MOST_UNUSUAL
        with self._lock:
            if self._usual is None:
                self._usual, self._share_unusual = self._survey()
            if self._share_unusual <= most and not self._sparse:
                self._sparse = self._sort(Team(n_threads))
            return self._sparse if self._share_unusual <= most else None

    def _survey(self) -> tuple[Array, float]:
        table = self.table
        if not isinstance(table.cells, SparseCells):
            return guess_usual(locate_columns(table), table.n_rows)
        share = len(table.cells.values) / (table.n_rows * table.n_features)
        return np.zeros(table.n_features), share

    def _sort(self, team: Team) -> SparseTable | None:
        table, columns, stored = self.table, locate_columns(self.table), self.table.cells
        if not isinstance(stored, SparseCells):
            most = 2 * MOST_UNUSUAL * table.n_rows * table.n_features
            stored = thinned(columns, self._usual, table.n_rows, most, team)
        if stored is None:  # the survey's rows misled it
            self._share_unusual = 1.0
            return None
        has_missing = bool(np.isnan(self._usual).any() or np.isnan(stored.values).any())
        return SparseTable(table, columns, sort_cells(stored, self._usual, team), has_missing)
