"""Sending whole tables down a finished tree."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jtree_kernels.contract import LEAF, Array, PackedTree, Table, TreeArrays, Visits
from jtree_kernels.cpu.predict.slices import JobRows, end_of_slice, resuming, work_on_rows
from jtree_kernels.cpu.predict.tiles import tile_finder
from jtree_kernels.cpu.predict.walker import LeafUser, Walker
from jtree_kernels.runtime.calls import nanoseconds
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.team import Team
from jtree_kernels.table.columns import locate_columns
from jtree_kernels.trees import packed as layout
from jtree_kernels.trees.routing import NO_ROOM, route, shares_rows, with_steps

_MOST_ROWS = 2**17  # of a job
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


@kernel
def _pack_tests(tree: TreeArrays, start: int, end: int, packed: Array) -> float:
    """Return how many rows these splits have divided, or NaN if one cannot be packed."""
    n_divided = 0.0
    for index in range(start, end):
        node = tree.nodes[index]
        if not layout.is_packable(node) or layout.needs_list(node, tree.levels):
            return np.nan
        layout.pack_test(node, index, tree.levels, packed[index])
        n_divided += node.n_rows * (node.kind != LEAF)
    return n_divided


def _walker_for(tree: TreeArrays, n_threads: int) -> Walker | None:
    """A lone tree keeps its arrays, so only its tests are packed."""
    n_nodes, team = len(tree.nodes), Team(n_threads)
    packed, parts = np.empty(n_nodes, layout.PACKED), []

    def pack(start: int, end: int) -> None:
        parts.append(_pack_tests(tree, start, end, packed))

    team.each_range(n_nodes, team.job_size(n_nodes, 10_000, 2**20), pack)
    depth, nothing = sum(parts) / max(tree.nodes[0]["n_rows"].item(), 1.0), np.empty(0)
    if depth != depth or n_nodes > layout.MOST_NODES:
        return None
    return Walker([PackedTree(packed, nothing, nothing, tree.levels, nothing, 0, depth)])


class CpuRouter:
    def __init__(self, tree: TreeArrays, n_threads: int = 1) -> None:
        self._tree, self._walker = tree, _walker_for(tree, n_threads)
        self._shares_rows = shares_rows(tree.nodes)

    def _in_slices(self, worker: Callable[[int, int], int], table: Table, n_threads: int) -> None:
        work_on_rows(resuming(worker), table.n_rows, 1, JobRows(_MOST_ROWS), n_threads)

    def _find_leaves(
        self, table: Table, n_threads: int, use: LeafUser, stops: bool = False
    ) -> None:
        if self._walker:
            self._walker.find_leaves(table, n_threads, use)
            return
        find = tile_finder(self._tree, table, stops)

        def find_and_use(start: int, end: int) -> int:
            leaves = np.empty(end - start, np.intp)
            n = find(start, leaves)
            use(start, slice(0, 1), leaves[None, :n])
            return start + n

        self._in_slices(find_and_use, table, n_threads)

    def leaves(self, table: Table, n_threads: int, stops: bool = False) -> Array:
        """With `stops`, a row that would be shared stays at that node."""
        found = np.empty(table.n_rows, np.intp)

        def keep(start: int, trees: slice, leaves: Array) -> None:
            found[start : start + leaves.size] = leaves[0]

        self._find_leaves(table, n_threads, keep, stops)
        return found

    def look_up(self, table: Table, answers: Array, n_threads: int) -> Array:
        found = np.empty((table.n_rows, *answers.shape[1:]), answers.dtype)

        def answer(start: int, trees: slice, leaves: Array) -> None:
            answers.take(leaves[0], 0, found[start : start + leaves.size], "clip")  # "raise" copies

        self._find_leaves(table, n_threads, answer)
        return found

    def blend(self, table: Table, n_threads: int) -> Array:
        tree = self._tree
        if not self._shares_rows:
            return self.look_up(table, tree.values, n_threads)
        find, columns = tile_finder(tree, table, stops=True), locate_columns(table)
        blended = np.zeros((table.n_rows, tree.values.shape[1]))

        def blend_rows(start: int, end: int) -> int:
            stops = np.empty(end - start, np.intp)
            own = blended[start : start + find(start, stops)]
            return start + with_steps(_blend_leaves, tree, columns, start, stops, own)

        self._in_slices(blend_rows, table, n_threads)
        return blended

    def visits(self, table: Table, n_threads: int) -> Visits:
        """Every node that each row reaches."""
        columns = locate_columns(table)
        visits = Visits(np.zeros(table.n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0))

        def list_rows(start: int, end: int) -> int:
            return start + with_steps(_list_visits, self._tree, columns, (start, end), visits)

        self._in_slices(list_rows, table, n_threads)
        starts = visits.starts.cumsum()
        visits = Visits(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
        self._in_slices(list_rows, table, n_threads)
        return visits
