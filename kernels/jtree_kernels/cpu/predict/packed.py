"""The fast walk for trees of plain thresholds: small nodes, many rows at a time, no branches."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jtree_kernels.contract import EVERY_CHILD, LEAF, THRESHOLD, Array, Table
from jtree_kernels.cpu.predict.slices import end_of_slice
from jtree_kernels.runtime.calls import nanoseconds
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, prefetch
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.team import Team
from jtree_kernels.table.columns import locate_columns, value_at

# (first row, leaves) -> how many of the rows from that one on it found leaves for, in its slice.
LeafFinder = Callable[[int, Array], int]

# A leaf is its own first child and has an infinite threshold, so a row that arrives stays.
# `test` is twice the feature, plus one if a missing value goes right.
PACKED = np.dtype([("threshold", "f8"), ("test", "u4"), ("first_child", "u4")])

_LANES = 128  # rows in flight: enough to hide cache misses, few enough to stay in cache
_NARROW = 256  # bytes
_STEPS = 4  # taken between two looks at which rows have arrived
_ROUNDS = 64  # of those, between two looks at the clock


@kernel
def _pack(nodes: Array, start: int, end: int, packed: Array) -> bool:
    """Return whether every node is one that PACKED can express."""
    complete = True
    for index in range(start, end):
        node, small = nodes[index], packed[index]
        is_leaf = node.kind == LEAF
        small.threshold = np.inf if is_leaf else node.threshold
        small.first_child = index if is_leaf else node.first_child
        small.test = 2 * node.feature + (node.missing_child == 1)
        complete &= (node.kind <= THRESHOLD) & (node.n_surrogates == 0)
        complete &= node.missing_child != EVERY_CHILD
    return complete


@inline
def _step(node: Array, value: float) -> int:
    goes_right = (value > node.threshold) | ((value != value) & (node.test & 1 == 1))
    return np.int64(node.first_child) + goes_right


@inline
def _retire(packed: Array, rows: Pointer, places: Pointer, n: int, leaves: Pointer) -> int:
    """Record where the rows stand and drop those at a leaf; return how many are left."""
    n_left = 0
    for lane in range(n):
        row, place = rows[lane], places[lane]
        leaves[row] = place
        rows[n_left], places[n_left] = row, place
        n_left += packed[np.uint64(place)].first_child != place
    return n_left


@inline
def _refill(rows: Pointer, places: Pointer, n: int, next_row: int, n_rows: int) -> int:
    """Start new rows in the free lanes; return how many."""
    n_new = lesser(_LANES - n, n_rows - next_row)
    for i in range(n_new):
        rows[n + i], places[n + i] = next_row + i, 0
    return n_new


@inline
def _is_late(n_rounds: int, deadline: int) -> bool:
    return n_rounds % _ROUNDS == 0 and nanoseconds() > deadline


@kernel
def _walk_matrix(packed: Array, cells: Array, lanes: Array, leaves: Array) -> int:
    address, row_bytes = np.int64(cells.ctypes.data), cells.strides[0]
    rows, places = at(lanes, 0), at(lanes, _LANES)
    n, next_row, n_rows, n_rounds, deadline = 0, 0, len(leaves), 0, end_of_slice()
    while n or next_row < n_rows:
        n_new = _refill(rows, places, n, next_row, n_rows)
        n, next_row, n_rounds = n + n_new, next_row + n_new, n_rounds + 1
        if _is_late(n_rounds, deadline):
            n_rows = next_row
        # Narrow rows are read almost whole, so stream the next ones in meanwhile.
        ahead = address + next_row * row_bytes
        end = ahead + lesser(n_new, n_rows - next_row) * row_bytes * (row_bytes <= _NARROW)
        for _ in range(_STEPS):
            for lane in range(n):
                if ahead < end:
                    prefetch(ahead, 0)
                    ahead += 64
                node = packed[np.uint64(places[lane])]
                places[lane] = _step(node, cells[np.uint64(rows[lane]), np.uint64(node.test >> 1)])
        n = _retire(packed, rows, places, n, at(leaves, 0))
    return n_rows


@kernel
def _walk_columns(
    packed: Array, columns: Array, first_row: int, lanes: Array, leaves: Array
) -> int:
    rows, places = at(lanes, 0), at(lanes, _LANES)
    n, next_row, n_rows, n_rounds, deadline = 0, 0, len(leaves), 0, end_of_slice()
    while n or next_row < n_rows:
        n_new = _refill(rows, places, n, next_row, n_rows)
        n, next_row, n_rounds = n + n_new, next_row + n_new, n_rounds + 1
        if _is_late(n_rounds, deadline):
            n_rows = next_row
        for _ in range(_STEPS):
            for lane in range(n):
                node = packed[np.uint64(places[lane])]
                column = columns[np.uint64(node.test >> 1)]
                places[lane] = _step(node, value_at(column, first_row + rows[lane]))
        n = _retire(packed, rows, places, n, at(leaves, 0))
    return n_rows


class PackedTree:
    def __init__(self, nodes: Array, n_threads: int) -> None:
        self._nodes = np.empty(len(nodes), PACKED)
        parts: list[bool] = []

        def pack(start: int, end: int) -> None:
            parts.append(_pack(nodes, start, end, self._nodes))

        team = Team(n_threads)
        team.each_range(len(nodes), team.job_size(len(nodes), 10_000, 2**20), pack)
        self.is_complete = all(parts)

    def leaf_finder(self, table: Table) -> LeafFinder:
        cells = table.cells
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "f" and cells.flags.c_contiguous:
            cells = cells.view()
            cells.flags.writeable = False  # one compiled signature for both kinds of array
            return lambda first_row, leaves: _walk_matrix(
                self._nodes, cells[first_row:], np.empty(2 * _LANES, np.int64), leaves
            )
        columns = locate_columns(table)
        return lambda first_row, leaves: _walk_columns(
            self._nodes, columns, first_row, np.empty(2 * _LANES, np.int64), leaves
        )
