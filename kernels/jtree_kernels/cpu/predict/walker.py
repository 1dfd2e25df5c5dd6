"""Finding the leaves of packed trees: by which walk, and how many rows and trees at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jtree_kernels.contract import MAX_ROWS, Array, PackedTree, SparseCells, Table
from jtree_kernels.cpu.predict.cells import CellFinder, few_rows
from jtree_kernels.cpu.predict.lanes import EVERY_ROW, leaves_of_few, walk_lanes
from jtree_kernels.cpu.predict.slices import JobRows, Reading, work_on_rows
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.runtime.team import Team
from jtree_kernels.trees.packed import NODE_BYTES, locate_trees

if TYPE_CHECKING:
    from jtree_kernels.cpu.predict.shortcuts import TreeWalk
    from jtree_kernels.cpu.predict.sparse import SparsePlanner

# (first row, some of the trees, each row's leaf in each of them)
LeafUser = Callable[[int, slice, Array], None]

_EVERY_TREE = slice(0, None)

_CACHED_BYTES = 2**18  # of the trees that take turns on a block of rows
_BYTES_PER_TREE = 128  # of a row; a wider one is worth more trees, also if they leave the cache
_LEAST_PAIRS, _MOST_PAIRS = 2**13, 2**17  # of a row and a tree, in one call
_COPIED_BYTES = 2**22
_DEEP = 40  # the mean depth from which trees may have shortcuts
_STEPS_PER_NODE = 30  # that finding them costs
_SHORTENED_NODES = 2**20  # at a time; shortcuts are several times as large as their trees


class _Job(NamedTuple):
    table: Table
    reading: Reading
    use: LeafUser
    wanted: Array


class Walker:
    def __init__(self, trees: Sequence[PackedTree]) -> None:
        self._trees, trees = trees, list(trees)  # the sequence may make its views anew each time
        self.located = locate_trees(trees)
        self.n_steps = sum(tree.mean_depth for tree in trees)  # of a row
        self.roots = np.array([0, *accumulate(len(tree.nodes) for tree in trees)], np.int64)
        self.n_nodes = int(self.roots[-1])
        self._has_masks = any(len(tree.levels) for tree in trees)
        self._is_deep = self.n_steps > _DEEP * len(trees) and not self.located["has_lists"].any()
        self._kept_walks: list[TreeWalk] = []  # of a lone tree

    @cached_property
    def _sparse_planner(self) -> SparsePlanner:
        from jtree_kernels.cpu.predict.sparse import SparsePlanner

        return SparsePlanner(list(self._trees), self.located)

    def find_leaves(
        self, table: Table, n_threads: int, use: LeafUser, wanted: Array = EVERY_ROW
    ) -> None:
        """Each row meets `use` with its trees in order. `wanted` may mark (trees, rows) to walk."""
        if not table.n_rows:
            return
        if not len(wanted) and (rows := few_rows(table, len(self._trees))) is not None:
            use(0, _EVERY_TREE, leaves_of_few(self.located, rows))
            return
        reading, n_trees = self._reading(table, n_threads), len(self._trees)
        job = _Job(table, reading, use, wanted)
        if not self._is_deep or table.n_rows * reading.n_avoidable < _STEPS_PER_NODE * self.n_nodes:
            self._walk(job, range(n_trees), None, n_threads)
            return
        size = max(1, _SHORTENED_NODES * n_trees // self.n_nodes)
        for first in range(0, n_trees, size):
            some = range(n_trees)[first : first + size]
            self._walk(job, some, self._shortened(some, n_threads), n_threads)

    def _reading(self, table: Table, n_threads: int) -> Reading:
        if isinstance(table.cells, SparseCells):
            return self._sparse_planner.reading(table.cells, n_threads)
        finder = CellFinder(table, self.n_steps, self._has_masks)
        sizes = JobRows(_COPIED_BYTES // finder.row_bytes + 1 if finder.copies else MAX_ROWS)
        least_trees = finder.row_bytes // _BYTES_PER_TREE
        return Reading(finder.rows, walk_lanes, self.n_steps, self.n_steps, least_trees, sizes)

    def _shortened(self, numbers: range, n_threads: int) -> list[TreeWalk]:
        from jtree_kernels.cpu.predict.shortcuts import shortest_walk

        if self._kept_walks:
            return self._kept_walks
        found: dict[int, TreeWalk] = {}

        def shorten(job: int, thread: int) -> None:
            found[job] = shortest_walk(self._trees[numbers[job]])

        Team(n_threads).each(len(numbers), shorten)
        walks = [found[job] for job in range(len(numbers))]
        if len(self._trees) == 1:
            self._kept_walks = walks
        return walks

    def _walk(
        self, job: _Job, numbers: range, walks: list[TreeWalk] | None, n_threads: int
    ) -> None:
        """With `walks`, tree by tree."""
        table, reading, use, wanted = job
        n_cached = _CACHED_BYTES * len(self._trees) // (NODE_BYTES * self.n_nodes)
        n_together = min(len(numbers), max(1, n_cached, reading.least_trees))
        most = min(max(256, _MOST_PAIRS // n_together), reading.sizes.most)

        def work(start: int, end: int) -> Iterator[None]:
            (cells, _copy), n_rows = reading.rows(start, end), end - start
            size = 1 if walks else max(n_together, _LEAST_PAIRS // n_rows)
            for first in numbers[::size]:
                some = slice(first, min(first + size, numbers.stop))
                leaves = np.empty((some.stop - first, n_rows), np.int64)
                marks = wanted[some, start:end].copy() if len(wanted) else wanted
                if walks:
                    yield from walks[first - numbers.start](cells, marks, leaves)
                else:
                    yield from reading.walk(self.located[some], cells, marks, leaves)
                use(start, some, leaves)
                yield

        # Each job fetches all the trees, which repays from about a row for each of a tree's nodes.
        n_wanted = max(self.n_nodes // len(self._trees), reading.sizes.wanted)
        sizes = JobRows(most, n_wanted, reading.sizes.block)
        work_on_rows(work, table.n_rows, reading.n_steps, sizes, n_threads)
