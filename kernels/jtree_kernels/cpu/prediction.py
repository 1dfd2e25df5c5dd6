"""Sending whole tables down a finished tree."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jtree_kernels.contract import (
    EVERY_CHILD,
    LEAF,
    Array,
    Table,
    TreeArrays,
    Visits,
)
from jtree_kernels.cpu.columns import locate_columns
from jtree_kernels.cpu.jit import kernel
from jtree_kernels.cpu.packed import PackedTree
from jtree_kernels.cpu.routing import STEP, next_child, route
from jtree_kernels.cpu.threads import share_ranges

_WORK_PER_ROW = 20  # nanoseconds


@kernel
def _find_leaves(tree: TreeArrays, columns: Array, first_row: int, leaves: Array) -> None:
    for i in range(len(leaves)):
        index = 0
        while tree.nodes[index].kind != LEAF:
            node = tree.nodes[index]
            child = next_child(tree, node, columns, first_row + i)
            if child == EVERY_CHILD:
                index = node.first_child
                for sibling in range(index + 1, index + node.n_children):
                    if tree.nodes[sibling].weight > tree.nodes[index].weight:
                        index = sibling
            else:
                index = node.first_child + child
        leaves[i] = index


@kernel
def _blend_leaves(
    tree: TreeArrays, columns: Array, first_row: int, steps: Array, blended: Array
) -> None:
    waiting, visited = steps[0], steps[1]
    for i in range(len(blended)):
        for step in range(route(tree, columns, first_row + i, 0, waiting, visited)):
            index = visited[step].node
            if tree.nodes[index].kind == LEAF:
                for slot in range(blended.shape[1]):
                    blended[i, slot] += visited[step].share * tree.values[index, slot]


@kernel
def _list_visits(
    tree: TreeArrays, columns: Array, first_row: int, end_row: int, steps: Array, visits: Visits
) -> None:
    """Write the rows' visits or, while `visits` has no room for any, only their counts."""
    waiting, visited = steps[0], steps[1]
    for row in range(first_row, end_row):
        n_visited = route(tree, columns, row, 0, waiting, visited)
        if len(visits.nodes) == 0:
            visits.starts[row + 1] = n_visited
            continue
        for step in range(n_visited):
            visits.nodes[visits.starts[row] + step] = visited[step].node
            visits.shares[visits.starts[row] + step] = visited[step].share


class CpuRouter:
    def __init__(self, tree: TreeArrays, n_threads: int = 1) -> None:
        self._tree = tree
        self._packed = PackedTree(tree.nodes, n_threads)

    def _leaf_finder(self, table: Table) -> Callable[[int, Array], None]:
        """A function that writes the leaves of the rows from a given one on."""
        if self._packed.is_complete:
            return self._packed.leaf_finder(table)
        columns = locate_columns(table)
        return lambda first_row, leaves: _find_leaves(self._tree, columns, first_row, leaves)

    def leaves(self, table: Table, n_threads: int) -> Array:
        find, leaves = self._leaf_finder(table), np.empty(table.n_rows, np.intp)
        _share_rows(lambda start, end: find(start, leaves[start:end]), table, n_threads)
        return leaves

    def look_up(self, table: Table, answers: Array, n_threads: int) -> Array:
        find = self._leaf_finder(table)
        found = np.empty((table.n_rows, *answers.shape[1:]), answers.dtype)

        def answer(start: int, end: int) -> None:
            leaves = np.empty(end - start, np.intp)
            find(start, leaves)
            answers.take(leaves, 0, found[start:end], "clip")  # "raise" would copy the output

        _share_rows(answer, table, n_threads)
        return found

    def blend(self, table: Table, n_threads: int) -> Array:
        columns = locate_columns(table)
        blended = np.zeros((table.n_rows, self._tree.values.shape[1]))

        def blend_rows(start: int, end: int) -> None:
            _blend_leaves(self._tree, columns, start, self._steps(), blended[start:end])

        _share_rows(blend_rows, table, n_threads)
        return blended

    def visits(self, table: Table, n_threads: int) -> Visits:
        """Every node that each row reaches."""
        columns = locate_columns(table)
        visits = Visits(np.zeros(table.n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0))

        def list_rows(start: int, end: int) -> None:
            _list_visits(self._tree, columns, start, end, self._steps(), visits)

        _share_rows(list_rows, table, n_threads)
        starts = visits.starts.cumsum()
        visits = Visits(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
        _share_rows(list_rows, table, n_threads)
        return visits

    def _steps(self) -> Array:
        return np.empty((2, len(self._tree.nodes)), STEP)


def _share_rows(worker: Callable[[int, int], object], table: Table, n_threads: int) -> None:
    share_ranges(worker, table.n_rows, n_threads, table.n_rows * _WORK_PER_ROW)
