"""A dense table and what is worked out from it once, for all the trees grown on it."""

from __future__ import annotations

from jtree_kernels.contract import Array, Table
from jtree_kernels.cpu.storage.dense import Binned, bin_table, transposed
from jtree_kernels.cpu.storage.ranking import rank_table
from jtree_kernels.runtime.forks import Lock
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace
from jtree_kernels.table.bin_maps import choose_maps, sampled_rows
from jtree_kernels.table.columns import any_missing, locate_columns

LONG_ROW = 64  # features


class DenseTable:
    """Any thread may use it: a forest's trees start at the same time."""

    def __init__(self, table: Table, workspace: Workspace | None = None) -> None:
        self.table, self.columns = table, locate_columns(table)
        self.workspace = workspace or Workspace()
        self._lock = Lock()
        self._binned: Binned | None = None
        self._ranked: Binned | None = None
        self._has_tried_ranks = False
        self._by_column: Array | None = None
        self._has_missing: bool | None = None

    def binned(self, team: Team) -> Binned:
        with self._lock:
            if self._binned is None:
                n_rows = self.table.n_rows
                self.maps = choose_maps(self.columns, sampled_rows(n_rows), team)
                self._binned = bin_table(self.columns, self.maps, n_rows, team, self.workspace)
            return self._binned

    def ranked(self, team: Team) -> Binned | None:
        with self._lock:
            if not self._has_tried_ranks:
                self._ranked = rank_table(self.columns, self.table.n_rows, team, self.workspace)
                self._has_tried_ranks = True
            return self._ranked

    def codes_by_column(self, team: Team) -> Array:
        binned = self.binned(team)
        with self._lock:
            if self._by_column is None:
                self._by_column = transposed(binned.codes, team)
            return self._by_column

    @property
    def known_gaps(self) -> Array | None:
        coded = self._binned or self._ranked
        return coded.maps["has_gaps"] if coded else None

    def has_missing(self, team: Team) -> bool:
        if self._has_missing is None:
            self._has_missing = any_missing(self.columns, self.table.n_rows, team)
        return self._has_missing
