"""Sending whole tables down a finished tree."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from jtree_kernels.contract import (
    EVERY_CHILD,
    LEAF,
    NO_CHILD,
    Array,
    Record,
    Table,
    TreeArrays,
    Visits,
)
from jtree_kernels.cpu.predict.packed import PackedTree
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, prefetch, select
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import clear, copy
from jtree_kernels.runtime.recycling import reserved
from jtree_kernels.runtime.threads import share_ranges
from jtree_kernels.table.columns import locate_columns, value_at
from jtree_kernels.trees.routing import STEP, child_of, next_child, route

_WORK_PER_ROW = 20  # nanoseconds
_TILE = 4096
_CACHED_NODES, _CACHED_CELLS = 2**17, 2**20


@inline
def _heaviest_child(tree: TreeArrays, node: Record) -> int:
    heaviest = node.first_child + 0
    for index in range(node.first_child + 1, node.first_child + node.n_children):
        if tree.nodes[index].weight > tree.nodes[heaviest].weight:
            heaviest = index
    return heaviest - node.first_child


@inline
def _descend(tree: TreeArrays, columns: Array, row: int, index: int, stops: bool) -> int:
    while tree.nodes[index].kind != LEAF:
        node = tree.nodes[index]
        child = next_child(tree, node, columns, row)
        if child == EVERY_CHILD and stops:
            break
        index = node.first_child + (_heaviest_child(tree, node) if child == EVERY_CHILD else child)
    return index


@inline
def _group(
    rows: Pointer,
    groups: Pointer,
    start: int,
    end: int,
    n_groups: int,
    ends: Pointer,
    moved: Pointer,
) -> None:
    """Reorder a range of rows by group, with group `n_groups` last."""
    if n_groups == 2:  # two passes without counters in memory
        place, n_rest = start, 0
        for i in range(start, end):
            row, group = rows[i], groups[i]
            rows[place], moved[n_rest], groups[start + n_rest] = row, row, group
            place, n_rest = place + (group == 0), n_rest + (group != 0)
        ends[0], last = place, end - 1
        for i in range(n_rest):
            is_second = groups[start + i] == 1
            rows[select(is_second, place, last)] = moved[i]
            place, last = place + is_second, last - 1 + is_second
        ends[1] = place
        return
    clear(ends, n_groups + 2)
    ends[0] = start
    for i in range(start, end):
        ends[groups[i] + 1] += 1
    for group in range(n_groups):
        ends[group + 1] += ends[group]
    for i in range(start, end):
        moved[ends[groups[i]]] = rows[i]
        ends[groups[i]] += 1
    copy(at(rows, start), at(moved, start), end - start)


@kernel
def _find_leaves(
    tree: TreeArrays, columns: Array, first_row: int, stops: bool, scratch: Array, leaves: Array
) -> None:
    """With `stops`, a row that would be shared stays at that node.

    A tile of rows is divided node by node while there are many: one kind of test on one column at
    a time is a loop that the processor can predict. The few that it leaves open go on alone.
    """
    rows, moved, children = at(scratch, 0), at(scratch, _TILE), at(scratch, 2 * _TILE)
    ends, waiting = at(scratch, 3 * _TILE), at(scratch, 4 * _TILE + 2)
    for first in range(0, len(leaves), _TILE):
        n_waiting = 1
        waiting[0], waiting[1], waiting[2] = 0, 0, lesser(_TILE, len(leaves) - first)
        for i in range(waiting[2]):
            rows[i] = first_row + first + i
        while n_waiting:
            n_waiting -= 1
            index = waiting[3 * n_waiting]
            start = waiting[3 * n_waiting + 1]
            end = waiting[3 * n_waiting + 2]
            node, alone = tree.nodes[index], start
            if node.kind != LEAF and end - start >= 4 * node.n_children:
                column, n_children = columns[node.feature], node.n_children
                for i in range(start, end):
                    child = child_of(node, value_at(column, rows[i]), tree.levels)
                    children[i] = select(child == NO_CHILD, n_children, child)
                _group(rows, children, start, end, n_children, ends, moved)
                for child in range(n_children):
                    waiting[3 * n_waiting] = node.first_child + child
                    waiting[3 * n_waiting + 1], waiting[3 * n_waiting + 2] = alone, ends[child]
                    n_waiting, alone = n_waiting + (ends[child] > alone), ends[child]
            for i in range(alone, end):
                leaves[rows[i] - first_row] = _descend(tree, columns, rows[i], index, stops)


@kernel
def _blend_leaves(
    tree: TreeArrays, columns: Array, first_row: int, starts: Array, steps: Array, blended: Array
) -> None:
    waiting, visited = steps[0], steps[1]
    for i in range(len(blended)):
        for step in range(route(tree, columns, first_row + i, starts[i], waiting, visited)):
            index = visited[step].node
            if tree.nodes[index].kind == LEAF:
                for slot in range(blended.shape[1]):
                    blended[i, slot] += visited[step].share * tree.values[index, slot]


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
        self._tree, self.n_nodes = tree, len(tree.nodes)
        self._packed = PackedTree(tree.nodes, n_threads)

    def _leaf_finder(self, table: Table, stops: bool = False) -> Callable[[int, Array], None]:
        """A function that writes the leaves of the rows from a given one on."""
        if self._packed.is_complete:
            return self._packed.leaf_finder(table)
        columns = locate_columns(table)
        return lambda first_row, leaves: _find_leaves(
            self._tree, columns, first_row, stops, np.empty(7 * _TILE + 8, np.int32), leaves
        )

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
        blended = np.zeros((table.n_rows, self._tree.values.shape[1]))
        add_values([self], table, blended, n_threads)
        return blended

    def value_adder(self, table: Table) -> Callable[[int, Array], None]:
        """A function that adds the values of the rows from a given one on to an array."""
        find = self._leaf_finder(table, stops=True)
        columns = (
            locate_columns(table) if self._tree.nodes[0]["missing_child"] == EVERY_CHILD else None
        )

        def add(first_row: int, total: Array) -> None:
            leaves = np.empty(len(total), np.intp)
            find(first_row, leaves)
            if columns is None:
                _add_rows(self._tree.values, leaves, total)
                return
            blended = np.zeros_like(total)  # apart, so that any device rounds the sum alike
            _blend_leaves(self._tree, columns, first_row, leaves, self._steps(), blended)
            total += blended

        return add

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
        return reserved(2 * len(self._tree.nodes), STEP).reshape(2, -1)


def _share_rows(worker: Callable[[int, int], object], table: Table, n_threads: int) -> None:
    share_ranges(worker, table.n_rows, n_threads, table.n_rows * _WORK_PER_ROW)


def add_values(routers: list[CpuRouter], table: Table, total: Array, n_threads: int) -> None:
    """As many trees as fit in cache take turns on a stretch of rows, while that is in cache too."""
    n_at_once = max(1, _CACHED_NODES // routers[0].n_nodes) if routers else 1
    stretch = max(1024, _CACHED_CELLS // table.n_features)

    def add(adders: list[Callable[[int, Array], None]], start: int, end: int) -> None:
        for first in range(start, end, stretch):
            for adder in adders:
                adder(first, total[first : min(first + stretch, end)])

    for first in range(0, len(routers), n_at_once):
        adders = [router.value_adder(table) for router in routers[first : first + n_at_once]]
        work = table.n_rows * _WORK_PER_ROW * min(len(adders), 16)  # parts keep enough rows
        share_ranges(partial(add, adders), table.n_rows, n_threads, work)
