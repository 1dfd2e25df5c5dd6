"""Where a walk finds a row's cells, and the step that a row takes at a packed node."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import MAX_ROWS, Array, Record, SparseCells, Table
from jtree_kernels.runtime.intrinsics import at, given, lesser, load, select
from jtree_kernels.runtime.jit import by_type, inline, kernel, subroutine, variant
from jtree_kernels.table.columns import TILE, locate_columns, read_range, value_at
from jtree_kernels.trees import packed as layout
from jtree_kernels.trees.packed import NODE_BYTES, offset_at, test_at, threshold_at, word_at

# A walk is compiled for the class of its cells, in which a row is known by `origin + row * stride`,
# and for which of `gaps` and `masks` are None: if no cell is missing, and no split is on levels.


class Floats(NamedTuple):
    """Rows of float32, by address."""

    origin: int
    stride: int
    gaps: Any
    masks: Any


class Doubles(NamedTuple):
    """Rows of float64, by address."""

    origin: int
    stride: int
    gaps: Any
    masks: Any


class Columns(NamedTuple):
    """Any dense table, by the rows' numbers."""

    origin: int
    stride: int
    gaps: Any
    masks: Any
    columns: Array


Cells = Any  # one of those, or of the two kinds in `sparse_rows`
_IN_PLACE: dict[np.dtype, Any] = {np.dtype(np.float32): Floats, np.dtype(np.float64): Doubles}
_READS_PER_CELL = 2  # from which a first pass over the cells repays
_FEW_STEPS = 20_000  # which take no longer than starting such a pass


@by_type
def cell_at(cells: Any, row: int, feature: int) -> float:
    return value_at(cells.columns[np.uint64(feature)], row)


@by_type
def row_bytes(cells: Any) -> int:
    """From one row's cells to the next one's."""
    return abs(cells.stride)


@variant(row_bytes, Columns)
def _row_bytes_of_columns(cells: Any) -> int:
    return abs(cells.columns[0].stride)


@by_type
def hold_rows(cells: Any, start: int) -> tuple[Cells, int]:
    """Cells in which the rows from `start` on can be read, and the first row that cannot."""
    return cells, MAX_ROWS


@variant(cell_at, Floats)
def _float_at(cells: Any, row: int, feature: int) -> float:
    return np.float64(load(row + 4 * feature, np.float32))


@variant(cell_at, Doubles)
def _double_at(cells: Any, row: int, feature: int) -> float:
    return load(row + 8 * feature, np.float64)


@inline
def step(cells: Cells, node: int, row: int) -> int:
    """The address of the node that a row goes to. At a stop it is the node's own."""
    test, left = test_at(node), node + offset_at(node)
    value = cell_at(cells, row, test & layout.FEATURE)
    child = select(value > threshold_at(node), left + NODE_BYTES, left)
    if given(cells.masks):
        level = np.int64(lesser(abs(value), float(layout.OTHER_LEVELS)))
        by_mask = left + ((word_at(node) >> level) & 1) * NODE_BYTES
        child = select(test & layout.IS_MASK != 0, by_mask, child)
    if given(cells.gaps):
        child = select(value != value, left + ((test & layout.MISSING_GOES_RIGHT) >> 24), child)
    return child


@subroutine
def past_lists(cells: Any, tree: Record, node: int, row: int) -> int:
    """The leaf of a row that has stopped, perhaps at a subset that is too large for a mask."""
    while word_at(node) >> 48 == layout.LISTED:
        _, n, start = layout.stop_parts(word_at(node))
        entry = tree.counts + 4 * start
        test, low = load(entry, np.uint32), tree.levels + 4 * load(entry + 8, np.uint32)
        level = cell_at(cells, row, test & layout.FEATURE)
        while n > 1:
            half = n >> 1
            low += select(load(low + 4 * half, np.uint16) <= level, 4 * half, 0)
            n -= half
        goes_right = test & layout.MISSING_GOES_RIGHT != 0
        if load(low, np.uint16) == level:
            goes_right = load(low + 2, np.uint16) != 0
        node += load(entry + 4, np.uint32) + NODE_BYTES * goes_right
        while offset_at(node):
            node = step(cells, node, row)
    return node


@kernel
def _copy_rows(columns: Array, first_row: int, tile: Array, rows: Array) -> None:
    for start in range(0, len(rows), TILE):
        n = lesser(TILE, len(rows) - start)
        for feature in range(len(columns)):
            read_range(columns[feature], first_row + start, n, at(tile, 0))
            for i in range(n):
                rows[start + i, feature] = tile[i]


class CellFinder:
    """Reads a dense table in place, unless each cell is read so often that a copy is quicker."""

    def __init__(self, table: Table, n_steps: float, has_masks: bool) -> None:
        """A row takes about `n_steps` in all trees."""
        cells: Array = table.cells
        self._cells = cells
        self._masks, is_reread = has_masks or None, n_steps > _READS_PER_CELL * table.n_features
        self._seeks_gaps = is_reread and not has_masks and n_steps * table.n_rows > _FEW_STEPS
        self._kind, self.row_bytes, self.copies = None, 8 * table.n_features, False
        if isinstance(cells, np.ndarray) and cells.strides[1] == cells.itemsize:
            self._kind = _IN_PLACE.get(cells.dtype)
        if self._kind:
            self.row_bytes = cells.itemsize * table.n_features
        else:
            self._columns, self.copies = locate_columns(table), is_reread

    def rows(self, start: int, end: int) -> tuple[Cells, Array]:
        """The cells of these rows, counted from 0, and what must stay alive while they are read."""
        if self._kind:
            rows = self._cells[start:end]
        elif self.copies:
            rows = np.empty((end - start, len(self._columns)))
            _copy_rows(self._columns, start, np.empty(TILE), rows)
        else:
            return Columns(start, 1, True, self._masks, self._columns), None
        is_complete = self._seeks_gaps and not np.isnan(rows.min())
        kind, gaps = _IN_PLACE[rows.dtype], None if is_complete else True
        return kind(rows.ctypes.data, rows.strides[0], gaps, self._masks), rows


_NULLS = {np.dtype(name): np.iinfo(name).min for name in ("i1", "i2", "i4", "i8")}
_FEW_ROWS, _FEW_PAIRS, _FEW_CELLS = 8, 256, 2**14


def few_rows(table: Table, n_trees: int) -> Array | None:
    """A copy as float64, if the table is so small that nothing else counts."""
    cells = table.cells
    if isinstance(cells, np.ndarray):
        is_small = len(cells) <= max(_FEW_ROWS, _FEW_PAIRS // n_trees) and cells.size <= _FEW_CELLS
        return cells.astype(np.float64, "C") if is_small else None
    if isinstance(cells, SparseCells) or len(cells[0]) > 1:
        return None
    row = [column.item() for column in cells]
    for feature in table.nullable.nonzero()[0].tolist():
        if row[feature] == _NULLS.get(cells[feature].dtype):
            row[feature] = np.nan
    return np.array([row], np.float64)
