"""The sums of many packed trees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jtree_kernels.contract import Array, Draws, PackedTree, SparseCells, Table
from jtree_kernels.cpu.predict.lanes import EVERY_ROW, SKIPPED
from jtree_kernels.cpu.predict.walker import Walker
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.runtime.intrinsics import at, lesser, load, prefetch
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.team import Team
from jtree_kernels.trees.packed import NODE_BYTES, add_answer, stop_parts, word_at

if TYPE_CHECKING:
    from jtree_kernels.cpu.predict.sweeps import Sweeps

# Times, in steps of a walk: of starting and ending one, and of planning and starting sweeps.
_STEPS_PER_TREE, _STEPS_PER_PLANNED_NODE, _FEW_STEPS = 5, 80, 50_000
_NODES_PER_PLAN = 3000  # that cost as much to plan as the calls to NumPy do
_FEW_ROWS = 32
_SPARSE_DEPTH = 8  # a deeper tree takes a sparse row no longer, as it goes in a flock
_OUT_OF_BAG = 0.7  # the time to pick out and walk such rows, as a part of walking all
_AHEAD = 16  # rows, whose leaves are fetched early
_MOST_MARKS = 2**26  # of a tree and a row


@kernel
def _add_answers(trees: Array, first: int, width: int, leaves: Array, total: Array) -> None:
    """`first` is the number of the first of these trees."""
    n_rows, stride = leaves.shape[1], total.shape[1]
    for number in range(len(trees)):
        tree, own = trees[number], at(leaves, number * n_rows)
        sums, root = at(total, (first + number) * width % stride), tree.nodes
        for row in range(n_rows):
            prefetch(root, own[lesser(row + _AHEAD, n_rows - 1)] * NODE_BYTES)
            if own[row] == SKIPPED:
                continue
            word = word_at(root + own[row] * NODE_BYTES)
            if width == 1:
                sums[row * stride] += load(tree.values + 8 * stop_parts(word)[2], np.float64)
            else:
                add_answer(tree, word, width, at(sums, row * stride))


class PackedForest:
    def __init__(self, trees: Sequence[PackedTree]) -> None:
        self._trees, self._walker, self._width = trees, Walker(trees), trees[0].width
        self._n_walked = 0.0  # steps, by each thread

    @cached_property
    def _sweeps(self) -> Sweeps | None:
        from jtree_kernels.cpu.predict.sweeps import can_sweep, plan_sweeps

        trees = list(self._trees)
        return plan_sweeps(trees, self._walker.located) if can_sweep(trees) else None

    def _sweeps_for(self, table: Table, n_threads: int, wanted: Array) -> Sweeps | None:
        """If they are quicker. They are planned once walks would have cost as much as that does."""
        n_steps, n_trees = self._walker.n_steps, len(self._trees)
        if isinstance(table.cells, SparseCells):
            n_steps = min(n_steps, _SPARSE_DEPTH * n_trees)
        n_steps = (n_steps + _STEPS_PER_TREE * n_trees) * (_OUT_OF_BAG if len(wanted) else 1)
        if table.n_rows < _FEW_ROWS or table.n_rows * n_steps < _FEW_STEPS:
            return None
        self._n_walked += table.n_rows * n_steps / n_threads
        planning = _STEPS_PER_PLANNED_NODE * (self._walker.n_nodes + _NODES_PER_PLAN)
        if self._n_walked < planning or not (sweeps := self._sweeps):
            return None
        from jtree_kernels.cpu.predict.sweeps import steps_of_sweeping

        return sweeps if steps_of_sweeping(sweeps, table) < n_steps else None

    def add_values(
        self, table: Table, total: Array, n_threads: int, wanted: Array = EVERY_ROW
    ) -> None:
        """`wanted` may mark the (trees, rows) to add."""
        suits_sweeps = self._width in (1, total.shape[1])
        if suits_sweeps and (sweeps := self._sweeps_for(table, n_threads, wanted)):
            from jtree_kernels.cpu.predict.sweeps import add_by_sweeps

            add_by_sweeps(sweeps, table, total, n_threads, wanted)
            return

        def add(start: int, some: slice, leaves: Array) -> None:
            _add_answers(self._walker.located[some], some.start, self._width, leaves, total[start:])

        self._walker.find_leaves(table, n_threads, add, wanted)

    def leaves(self, table: Table, n_threads: int) -> Array:
        found = np.empty((table.n_rows, len(self._trees)), np.intp)

        def keep(start: int, some: slice, leaves: Array) -> None:
            found[start : start + leaves.shape[1], some] = leaves.T

        self._walker.find_leaves(table, n_threads, keep)
        return found

    def out_of_bag(self, table: Table, draws: Draws, n_threads: int) -> tuple[Array, Array]:
        total, n_trees = np.zeros((table.n_rows, self._width)), np.zeros(table.n_rows, np.int64)
        size = max(1, _MOST_MARKS // table.n_rows)
        for first in range(0, len(self._trees), size):
            is_out = _mark_rows_left_out(draws, slice(first, first + size), table.n_rows, n_threads)
            some = self if size >= len(self._trees) else PackedForest(self._trees[first:][:size])
            some.add_values(table, total, n_threads, is_out)
            n_trees += is_out.sum(axis=0, dtype=np.int32)
        return total, n_trees


def _mark_rows_left_out(draws: Draws, some: slice, n_rows: int, n_threads: int) -> Array:
    seeds = draws.seeds[some]
    is_out = np.empty((len(seeds), n_rows), np.bool_)

    def mark(job: int, thread: int) -> None:
        np.equal(draws.counts(seeds[job]), 0, out=is_out[job])

    Team(n_threads if n_rows > 10_000 else 1).each(len(seeds), mark)  # or the GIL is in the way
    return is_out
