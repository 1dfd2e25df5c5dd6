"""Sending whole tables down a finished tree."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import LEAF, Array, Table, TreeArrays, Visits
from jtree_kernels.cpu.predict.packed import LeafFinder, PackedTree
from jtree_kernels.cpu.predict.slices import RowWorker, end_of_slice, work_on_rows
from jtree_kernels.cpu.predict.tiles import tile_finder
from jtree_kernels.runtime.calls import nanoseconds
from jtree_kernels.runtime.intrinsics import at, lesser, prefetch
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.table.columns import locate_columns
from jtree_kernels.trees.routing import NO_ROOM, route, shares_rows, with_steps

_CACHED_NODES = 2**17
_MANY_STEPS = 256  # a row that takes fewer is not worth a look at the clock


@kernel
def _blend_leaves(
    tree: TreeArrays, columns: Array, first_row: int, starts: Array, blended: Array, steps: Array
) -> int:
    """Add each row's blend from the node where it starts; return how many rows were done."""
    waiting, visited, deadline = steps[0], steps[1], end_of_slice()
    for i in range(len(blended)):
        n_visited = route(tree, columns, first_row + i, starts[i], waiting, visited)
        if n_visited == NO_ROOM:
            return i
        for step in range(n_visited):
            index = visited[step].node
            if tree.nodes[index].kind == LEAF:
                for slot in range(blended.shape[1]):
                    blended[i, slot] += visited[step].share * tree.values[index, slot]
        if n_visited > _MANY_STEPS and nanoseconds() > deadline:
            return i + 1
    return len(blended)


@kernel
def _add_rows(values: Array, leaves: Array, total: Array) -> None:
    width = values.shape[1]
    for i in range(len(leaves)):
        prefetch(values, leaves[lesser(i + 16, len(leaves) - 1)] * width)
        source, target = at(values, leaves[i] * width), at(total, i * width)
        for slot in range(width):
            target[slot] += source[slot]


@kernel
def _list_visits(
    tree: TreeArrays, columns: Array, rows: tuple[int, int], visits: Visits, steps: Array
) -> int:
    """Write the rows' visits or, while `visits` has no room for any, only their counts.

    Return how many rows were done.
    """
    waiting, visited, deadline = steps[0], steps[1], end_of_slice()
    for row in range(*rows):
        n_visited = route(tree, columns, row, 0, waiting, visited)
        if n_visited == NO_ROOM:
            return row - rows[0]
        if len(visits.nodes) == 0:
            visits.starts[row + 1] = n_visited
        elif n_visited == visits.starts[row + 1] - visits.starts[row]:
            for step in range(n_visited):
                visits.nodes[visits.starts[row] + step] = visited[step].node
                visits.shares[visits.starts[row] + step] = visited[step].share
        else:
            raise RuntimeError("X changed while it was being read.")
        if n_visited > _MANY_STEPS and nanoseconds() > deadline:
            return row + 1 - rows[0]
    return rows[1] - rows[0]


class CpuRouter:
    def __init__(self, tree: TreeArrays, n_threads: int = 1) -> None:
        self._tree, self.n_nodes = tree, len(tree.nodes)
        self._packed = PackedTree(tree.nodes, n_threads)
        self._shares_rows = shares_rows(tree.nodes)

    def _leaf_finder(self, table: Table, stops: bool = False) -> LeafFinder:
        if self._packed.is_complete:
            return self._packed.leaf_finder(table)
        return tile_finder(self._tree, table, stops)

    def leaves(self, table: Table, n_threads: int, stops: bool = False) -> Array:
        """With `stops`, a row that would be shared stays at that node."""
        find, leaves = self._leaf_finder(table, stops), np.empty(table.n_rows, np.intp)
        work_on_rows([lambda start, end: start + find(start, leaves[start:end])], table, n_threads)
        return leaves

    def look_up(self, table: Table, answers: Array, n_threads: int) -> Array:
        find = self._leaf_finder(table)
        found = np.empty((table.n_rows, *answers.shape[1:]), answers.dtype)

        def answer(start: int, end: int) -> int:
            leaves = np.empty(end - start, np.intp)
            n = find(start, leaves)
            answers.take(leaves[:n], 0, found[start : start + n], "clip")  # "raise" would copy
            return start + n

        work_on_rows([answer], table, n_threads)
        return found

    def blend(self, table: Table, n_threads: int) -> Array:
        blended = np.zeros((table.n_rows, self._tree.values.shape[1]))
        add_values([self], table, blended, n_threads)
        return blended

    def value_adder(self, table: Table, total: Array) -> RowWorker:
        find, tree = self._leaf_finder(table, stops=True), self._tree
        columns = locate_columns(table) if self._shares_rows else None

        def add(start: int, end: int) -> int:
            leaves = np.empty(end - start, np.intp)
            n = find(start, leaves)
            if columns is None:
                _add_rows(tree.values, leaves[:n], total[start:end])
                return start + n
            blended = np.zeros((n, total.shape[1]))  # apart, so that any device rounds alike
            n = with_steps(_blend_leaves, tree, columns, start, leaves, blended)
            total[start : start + n] += blended[:n]
            return start + n

        return add

    def visits(self, table: Table, n_threads: int) -> Visits:
        """Every node that each row reaches."""
        columns = locate_columns(table)
        visits = Visits(np.zeros(table.n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0))

        def list_rows(start: int, end: int) -> int:
            return start + with_steps(_list_visits, self._tree, columns, (start, end), visits)

        work_on_rows([list_rows], table, n_threads)
        starts = visits.starts.cumsum()
        visits = Visits(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
        work_on_rows([list_rows], table, n_threads)
        return visits


def add_values(routers: list[CpuRouter], table: Table, total: Array, n_threads: int) -> None:
    """As many trees at once as fit in cache."""
    n_at_once = max(1, _CACHED_NODES // routers[0].n_nodes) if routers else 1
    for first in range(0, len(routers), n_at_once):
        adders = [router.value_adder(table, total) for router in routers[first : first + n_at_once]]
        work_on_rows(adders, table, n_threads)
