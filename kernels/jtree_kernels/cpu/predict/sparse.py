"""Which walk a sparse table takes: flocks, or lanes through tiles that are made dense."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import MAX_ROWS, Array, PackedTree, SparseCells
from jtree_kernels.cpu.predict.flocks import FLOCK, Flocks, new_flocks, walk_flocks
from jtree_kernels.cpu.predict.lanes import BLOCK, EVERY_ROW, walk_lanes
from jtree_kernels.cpu.predict.slices import JobRows, Reading
from jtree_kernels.cpu.predict.sparse_rows import SearchedRows, TiledRows, searched_rows
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.trees.packed import FEATURE, NODE_BYTES, offset_at, test_at

# Times, in steps of the lanes.
_PER_PASSED, _PER_ASKED, _PER_COMPARED = 0.4, 8, 0.04  # node, row and cell, in flocks
_PER_MARKED, _PER_TILED, _PER_TILE_BYTE = 0.25, 0.5, 0.05  # stored cell, and byte of a new tile
_PER_TREE, _PER_JOB = 1, 50_000
_FEW_STEPS = 5000  # which take no longer than a trial

_CELLS_PER_TREE = 4  # a row that stores more is worth more trees at a time
_TRIED_TREES = 4
_SLOTS_FACTOR, _MOST_SLOTS = 64, 2**16  # of the flocks' hash table
_TILE_BYTES, _LEAST_TILE_ROWS, _MOST_TILE_ROWS, _WIDEST_TILE = 2**17, 2 * BLOCK, 16 * BLOCK, 2**15
_SPARE_SLOTS = 16  # of a tile, for untested features: with one, each sum would wait for the last


class _Tested(NamedTuple):
    features: Array  # ascending
    slots: Array  # of a tile, per feature of the table; empty if the tile would be too wide

    @property
    def width(self) -> int:
        return _SPARE_SLOTS + len(self.features)


@kernel
def _count_tests(trees: Array, sizes: Array, counts: Array) -> None:
    for tree in range(len(trees)):
        for node in range(trees[tree].nodes, trees[tree].nodes + sizes[tree], NODE_BYTES):
            counts[test_at(node) & FEATURE] += offset_at(node) != 0


def _flocks_of(rows: SearchedRows, n_slots: int, start: int, end: int) -> tuple[Flocks, None]:
    return new_flocks(rows.between(start, end), n_slots), None


def _tiles_of(rows: SearchedRows, tested: _Tested, start: int, end: int) -> tuple[TiledRows, None]:
    stride = tested.width * rows.values.itemsize
    n_rows = min(max(_TILE_BYTES // stride // BLOCK * BLOCK, _LEAST_TILE_ROWS), _MOST_TILE_ROWS)
    tile = np.zeros((min(n_rows, end - start), tested.width), rows.values.dtype)
    own, held = rows.between(start, end), np.zeros(2, np.int64)
    return TiledRows(0, stride, True, None, own, tested.slots, tile, held), None


class SparsePlanner:
    """For one set of trees, which must outlive it."""

    def __init__(self, trees: Sequence[PackedTree], located: Array) -> None:
        self._located, self._sizes = located, np.array([tree.nodes.nbytes for tree in trees])
        self._n_steps = sum(tree.mean_depth for tree in trees)
        self._tested_by_width: dict[int, _Tested] = {}

    def _tested(self, n_features: int) -> _Tested:
        if n_features not in self._tested_by_width:
            _count_tests(self._located, self._sizes, counts := np.zeros(n_features, np.int64))
            tested = _Tested(np.flatnonzero(counts).astype(np.int32), np.empty(0, np.uint16))
            if tested.width <= _WIDEST_TILE:
                slots = np.arange(n_features).astype(np.uint16) % _SPARE_SLOTS
                by_use = tested.features[np.argsort(-counts[tested.features])]
                slots[by_use] = np.arange(_SPARE_SLOTS, tested.width)  # the busy ones side by side
                tested = tested._replace(slots=slots)
            self._tested_by_width[n_features] = tested
        return self._tested_by_width[n_features]

    def reading(self, cells: SparseCells, n_threads: int) -> Reading:
        (n_rows, n_features), lines = cells.shape, cells.lines
        if lines.are_columns:
            from jtree_kernels.cpu.predict.transposing import rows_of

            lines = rows_of(lines, self._tested(n_features).features, n_rows, n_threads)
        rows, n_cells = searched_rows(lines, n_features), len(lines.values) / n_rows
        # More slots take longer to clear, and with fewer more rows are asked in vain.
        best = _SLOTS_FACTOR * (self._n_steps * n_cells * min(n_rows / FLOCK, 1)) ** 0.5
        n_slots = 1 << int(min(best, _MOST_SLOTS - 1, n_features - 1)).bit_length()
        n_steps, n_trees = self._n_steps + _PER_TILED * n_cells, len(self._located)
        in_flocks = n_steps
        if n_rows * self._n_steps > _FEW_STEPS:
            in_flocks = self._try_flocks(rows.between(0, FLOCK), n_slots, n_cells)
        reading = Reading(partial(_flocks_of, rows, n_slots), walk_flocks, in_flocks, 0.0)
        if in_flocks > n_steps and len((tested := self._tested(n_features)).slots):
            n_bytes = tested.width * rows.values.itemsize * min(_LEAST_TILE_ROWS / n_rows, 1)
            if in_flocks > n_steps + _PER_TILE_BYTE * n_bytes:
                # With shortcuts, each tree fills the tiles anew.
                n_saved = self._n_steps - n_trees * n_cells * _CELLS_PER_TREE
                reading = Reading(partial(_tiles_of, rows, tested), walk_lanes, n_steps, n_saved)
        n_steps = reading.n_steps + _PER_TREE * n_trees
        sizes = JobRows(MAX_ROWS, int(_PER_JOB / n_steps), FLOCK)
        return reading._replace(
            n_steps=n_steps, least_trees=int(n_cells / _CELLS_PER_TREE), sizes=sizes
        )

    def _try_flocks(self, rows: SearchedRows, n_slots: int, n_cells: float) -> float:
        """A row's time in all trees, as these rows show it in the first few."""
        trees, flocks = self._located[:_TRIED_TREES], new_flocks(rows, n_slots)
        leaves = np.empty((len(trees), len(rows.starts) - 1), np.int64)
        for _ in walk_flocks(trees, flocks, EVERY_ROW, leaves):
            pass
        n_passed, n_asked = flocks.tally.tolist()
        in_trees = _PER_PASSED * n_passed + (_PER_ASKED + _PER_COMPARED * n_cells) * n_asked
        return float(in_trees / leaves.size * len(self._located) + _PER_MARKED * n_cells)
