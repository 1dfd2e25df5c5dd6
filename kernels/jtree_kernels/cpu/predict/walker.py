"""Finding the leaves of packed trees: by which walk, and how many rows and trees at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jtree_kernels.contract import Array, PackedTree, Table
from jtree_kernels.cpu.predict.cells import CellFinder, few_rows
from jtree_kernels.cpu.predict.lanes import leaves_of_few, walk_lanes
from jtree_kernels.cpu.predict.slices import work_on_rows
from jtree_kernels.trees.packed import locate_trees

# (first row, some of the trees, each row's leaf in each of them)
LeafUser = Callable[[int, slice, Array], None]

EVERY_ROW = np.empty((0, 0), np.bool_)
_EVERY_TREE = slice(0, None)

_CACHED_BYTES = 2**18  # of the trees that take turns on a block of rows
_BYTES_PER_TREE = 128  # of a row; a wider one is worth more trees, also if they leave the cache
_LEAST_PAIRS, _MOST_PAIRS = 2**13, 2**17  # of a row and a tree, in one call
_COPIED_BYTES = 2**22


class Walker:
    def __init__(self, trees: Sequence[PackedTree]) -> None:
        self._trees, self.located = trees, locate_trees(trees)
        self._n_steps = sum(tree.mean_depth for tree in trees)
        self._has_masks = any(len(tree.levels) for tree in trees)
        self._n_cached = _CACHED_BYTES * len(trees) // sum(tree.nodes.nbytes for tree in trees)

    def find_leaves(
        self, table: Table, n_threads: int, use: LeafUser, wanted: Array = EVERY_ROW
    ) -> None:
        """Each row meets `use` with its trees in order. `wanted` may mark (trees, rows) to walk."""
        if not len(wanted) and (rows := few_rows(table)) is not None:
            use(0, _EVERY_TREE, leaves_of_few(self.located, rows))
            return
        finder, n_trees = CellFinder(table, self._n_steps, self._has_masks), len(self._trees)
        n_together = min(n_trees, max(1, self._n_cached, finder.row_bytes // _BYTES_PER_TREE))
        most = max(256, _MOST_PAIRS // n_together)
        if finder.copies:
            most = min(most, _COPIED_BYTES // finder.row_bytes + 1)

        def work(start: int, end: int) -> Iterator[None]:
            (cells, _copy), n_rows = finder.rows(start, end), end - start
            size = max(n_together, _LEAST_PAIRS // n_rows)
            for first in range(0, n_trees, size):
                some = slice(first, first + size)
                trees = self.located[some]
                leaves = np.empty((len(trees), n_rows), np.int64)
                marks = wanted[some, start:end].copy() if len(wanted) else wanted
                yield from walk_lanes(trees, cells, marks, leaves)
                use(start, some, leaves)
                yield

        work_on_rows(work, table.n_rows, self._n_steps, most, n_threads)
