"""The sums of many packed trees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jtree_kernels.contract import Array, Draws, PackedTree, SparseCells, Table
from jtree_kernels.cpu.predict.answers import MOST_LISTED, list_answers
from jtree_kernels.cpu.predict.lanes import EVERY_ROW, SKIPPED
from jtree_kernels.cpu.predict.walker import Walker
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.runtime.intrinsics import at, lesser, load, prefetch, select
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
_PAIRS_PER_LISTED, _FEW_PAIRS = 4, 5000  # of a row and a tree, to repay a node and a call
_WIDEST_LISTED, _MIXED = 16, 0.1  # values a leaf; and numbers that mixed leaves hold, per node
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


@kernel
def _add_listed(listed: Array, ends: Array, leaves: Array, total: Array) -> None:
    """`listed` is by node, and `ends` has the row of each of these trees' roots."""
    n_rows, width, answers = leaves.shape[1], total.shape[1], at(listed, 0)
    for first in range(0, len(ends), 2):  # two trees at a time halve the passes over `total`
        second = lesser(first + 1, len(ends) - 1)
        own, next_own = at(leaves, first * n_rows), at(leaves, second * n_rows)
        end, next_end, sums = ends[first], ends[second], at(total, 0)
        for row in range(n_rows):
            one = width * select(own[row] == SKIPPED, 0, end - own[row])
            is_absent = (next_own[row] == SKIPPED) | (second == first)
            other = width * select(is_absent, 0, next_end - next_own[row])
            for slot in range(width):
                place = row * width + slot
                sums[place] = sums[place] + answers[one + slot] + answers[other + slot]


class PackedForest:
    def __init__(self, trees: Sequence[PackedTree]) -> None:
        self._trees, self._walker, self._width = trees, Walker(trees), trees[0].width
        self._n_walked = 0.0  # steps, by each thread

    @cached_property
    def _sweeps(self) -> Sweeps | None:
        from jtree_kernels.cpu.predict.sweeps import can_sweep, plan_sweeps

        trees, walker = list(self._trees), self._walker
        return plan_sweeps(trees, walker.located, walker.roots) if can_sweep(trees) else None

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

    @cached_property
    def _has_mixed_leaves(self) -> bool:
        """Those of fully grown trees are nearly all CERTAIN, and quicker as they are."""
        n_numbers = sum(len(tree.values) + len(tree.counts) for tree in self._trees)
        return n_numbers > _MIXED * self._walker.n_nodes

    def _repays_listing(self, n_rows: float) -> bool:
        """For so many rows a thread."""
        n_nodes, width = self._walker.n_nodes, self._width
        return (
            n_rows * len(self._trees) > _PAIRS_PER_LISTED * n_nodes + _FEW_PAIRS
            and width <= _WIDEST_LISTED
            and n_nodes * width <= MOST_LISTED
            and self._has_mixed_leaves
        )

    def add_values(
        self, table: Table, total: Array, n_threads: int, wanted: Array = EVERY_ROW
    ) -> None:
        """`wanted` may mark the (trees, rows) to add."""
        suits_sweeps = self._width in (1, total.shape[1])
        if suits_sweeps and (sweeps := self._sweeps_for(table, n_threads, wanted)):
            from jtree_kernels.cpu.predict.sweeps import add_by_sweeps

            add_by_sweeps(sweeps, table, total, n_threads, wanted)
            return

        walker, width, listed = self._walker, self._width, None
        if 1 < width == total.shape[1] and self._repays_listing(table.n_rows / n_threads):
            listed = list_answers(walker.located, walker.roots, width, width, by_node=True)

        def add(start: int, some: slice, leaves: Array) -> None:
            if listed is None:
                _add_answers(walker.located[some], some.start, width, leaves, total[start:])
            else:
                _add_listed(listed, walker.roots[1:][some], leaves, total[start:])

        walker.find_leaves(table, n_threads, add, wanted)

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
