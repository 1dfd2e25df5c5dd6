"""Shapley values, by the walks of `trees/junctions`.

Every row visits every junction, so a tile of rows goes through together, in loops that vectorise.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import EVERY_CHILD, SUBSET, THRESHOLD, Array, Record, Table
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, select
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.memory import require_memory
from jtree_kernels.runtime.team import Board, Team, is_cancelled, run_jobs
from jtree_kernels.runtime.workspace import own, per_thread
from jtree_kernels.table.columns import locate_columns, read_range
from jtree_kernels.trees.junctions import NO_LEAF, ShapleyPlan
from jtree_kernels.trees.routing import next_child

_MOST_ROWS = 128  # of a tile
_TILE_NUMBERS = 2**21  # in one thread's scratch, unless a single row needs more
_POLL = 1023  # junctions between looks at Ctrl-C, as a mask


class _Tile(NamedTuple):
    """One thread's scratch. A *block* has a number per quadrature point and row of the tile."""

    cells: Array  # per input and row
    totals: Array  # per column, score and row
    leans: Array  # per depth and row: its share in the first side, less the training weight's
    by_level: Array  # the same for each level of one split, if they are few for the rows
    reaches: Array  # a block per depth: the probability of arriving there
    beliefs: Array  # a block per depth: that the parent's column is known, having arrived
    means: Array  # a block of zeros, then one per depth, side and value: the expected value below
    offsets: Array  # per depth, side and value: which of `means` holds it


class _Shape(NamedTuple):
    first_row: int
    n_rows: int
    n_points: int
    block: int  # the distance between blocks
    n_scores: int


@subroutine
def _find_leans(
    plan: ShapleyPlan, junction: Record, columns: Array, tile: _Tile, shape: _Shape
) -> None:
    node, n = plan.tree.nodes[junction.node], shape.n_rows
    leans, first, second = at(tile.leans, junction.depth * n), 1 - junction.cover, -junction.cover
    cells = at(tile.cells, junction.input * n)
    of_gap = 0.0 if node.missing_child == EVERY_CHILD else second if node.missing_child else first
    listed = plan.tree.levels[node.levels_start : node.levels_start + node.n_listed]
    if node.kind == THRESHOLD and not node.n_surrogates:
        threshold = node.threshold
        for i in range(n):
            above = select(cells[i] > threshold, second, of_gap)
            leans[i] = select(cells[i] <= threshold, first, above)
    elif node.kind == SUBSET and not node.n_surrogates and listed[-1].level < 2 * n:
        n_levels = listed[-1].level + 1  # one more entry stands for a gap and all later levels
        for level in range(n_levels + 1):
            tile.by_level[level] = of_gap
        for entry in listed:
            tile.by_level[entry.level] = select(entry.child == 0, first, second)
        for i in range(n):
            leans[i] = tile.by_level[int(select(cells[i] < n_levels, cells[i], float(n_levels)))]
    else:
        for i in range(n):
            child = next_child(plan.tree, node, columns, shape.first_row + i)
            lean = select(child < junction.boundary, first, second)
            leans[i] = select(child == EVERY_CHILD, 0.0, lean)


@subroutine
def _descend(parent: Record, junction: Record, tile: _Tile, shape: _Shape) -> None:
    """Arrive at a junction from its parent."""
    n, block, leans = shape.n_rows, shape.block, at(tile.leans, parent.depth * shape.n_rows)
    cover, sign = (1 - parent.cover, -1.0) if junction.side else (parent.cover, 1.0)
    for point in range(shape.n_points):
        before = at(tile.beliefs, parent.recalled_depth * block + point * n)
        above = at(tile.reaches, parent.depth * block + point * n)
        reaches = at(tile.reaches, junction.depth * block + point * n)
        for i in range(n):
            reaches[i] = above[i] * (cover + before[i] * (sign * leans[i]))
        if junction.is_recalled:
            after = at(tile.beliefs, junction.depth * block + point * n)
            for i in range(n):
                lean = sign * leans[i]
                chance = cover + before[i] * lean
                after[i] = select(chance > 0, before[i] * (cover + lean) / chance, 0.0)


@inline
def _means_of(value: float, leaf: int, slot: int, tile: _Tile, shape: _Shape) -> int:
    """Where a side's block of means starts: at 0 if no leaf there has any of this value."""
    if leaf == NO_LEAF:
        return tile.offsets[slot]
    if value == 0:
        return 0
    means = at(tile.means, (1 + slot) * shape.block)
    for i in range(shape.n_points * shape.n_rows):
        means[i] = value
    return (1 + slot) * shape.block


@subroutine
def _ascend(plan: ShapleyPlan, walk: Record, junction: Record, tile: _Tile, shape: _Shape) -> None:
    """Credit a junction's column, and pass the mean of both sides up."""
    n, block, cover, values = shape.n_rows, shape.block, junction.cover, plan.tree.values
    leans, width = at(tile.leans, junction.depth * n), values.shape[1]
    first_leaf, second_leaf = junction.first_leaf, junction.second_leaf
    for k in range(width):
        slot, below = (
            (2 * junction.depth + junction.side) * width + k,
            2 * (junction.depth + 1) * width + k,
        )
        first = _means_of(values[first_leaf, k], first_leaf, below, tile, shape)
        second = _means_of(values[second_leaf, k], second_leaf, below + width, tile, shape)
        tile.offsets[slot] = (1 + slot) * block if first or second else 0
        totals = at(tile.totals, (junction.column * shape.n_scores + walk.score + k) * n)
        for point in range(shape.n_points if first or second else 0):
            weight, start = plan.points[walk.first_point + point].weight, point * n
            beliefs = at(tile.beliefs, junction.recalled_depth * block + start)
            reaches = at(tile.reaches, junction.depth * block + start)
            firsts, seconds = at(tile.means, first + start), at(tile.means, second + start)
            means = at(tile.means, (1 + slot) * block + start)
            for i in range(n):
                difference, pull = firsts[i] - seconds[i], beliefs[i] * leans[i]
                totals[i] += weight * reaches[i] * (1 - beliefs[i]) * pull * difference
                means[i] = seconds[i] + (cover + pull) * difference


@subroutine
def _copy_totals(
    plan: ShapleyPlan, total: Array, totals: Pointer, shape: _Shape, back: bool
) -> None:
    for position, column in enumerate(plan.columns):
        for score in range(shape.n_scores):
            start = (position * shape.n_scores + score) * shape.n_rows
            for i in range(shape.n_rows):
                if back:
                    total[shape.first_row + i, column, score] = totals[start + i]
                else:
                    totals[start + i] = total[shape.first_row + i, column, score]


@inline
def _explain_tile(
    job: int,
    thread: int,
    board: Board,
    plan: ShapleyPlan,
    columns: Array,
    size: tuple[int, int],
    scratch: _Tile,
    total: Array,
) -> None:
    tile, junctions, (most_rows, block) = own(scratch, thread), plan.junctions, size
    first_row = job * most_rows
    n = lesser(most_rows, len(total) - first_row)
    for position, feature in enumerate(plan.inputs):
        read_range(columns[feature], first_row, n, at(tile.cells, position * n))
    shape = _Shape(first_row, n, 0, block, total.shape[2])
    _copy_totals(plan, total, tile.totals, shape, False)
    for i in range(block):
        tile.reaches[i], tile.means[i] = 1.0, 0.0
    for walk in plan.walks:
        n_points: int = np.int64(walk.n_points)
        shape = _Shape(first_row, n, n_points, block, total.shape[2])
        for point in range(n_points):
            beliefs, known = (
                at(tile.beliefs, point * n),
                plan.points[walk.first_point + point].known,
            )
            for i in range(n):
                beliefs[i] = known
        for index in range(walk.start, walk.end):
            if index & _POLL == _POLL and is_cancelled(board, thread):
                return
            junction = junctions[index]
            if junction.depth:
                _descend(junctions[junction.parent], junction, tile, shape)
            _find_leans(plan, junction, columns, tile, shape)
            next_depth = junctions[index + 1].depth if index + 1 < walk.end else 0
            for _ in range(junction.depth + 1 - next_depth):
                _ascend(plan, walk, junctions[index], tile, shape)
                index = junctions[index].parent
    _copy_totals(plan, total, tile.totals, shape, True)


@kernel
def _explain_rows(
    board: Board,
    plan: ShapleyPlan,
    columns: Array,
    size: tuple[int, int],
    scratch: _Tile,
    total: Array,
) -> None:
    arguments = (at(board, 0), plan, columns, size, scratch, total)
    run_jobs(board, -(-len(total) // size[0]), _explain_tile, arguments)


def new_totals(shape: tuple[int, ...]) -> Array:
    work = f"Explaining {shape[0]:,} rows of {shape[1]:,} columns"
    require_memory(8 * math.prod(shape), work, "Take fewer rows at a time.")
    return np.zeros(shape)


def add_walks(plan: ShapleyPlan, table: Table, total: Array, n_threads: int) -> None:
    n_depths, n_points = plan.n_depths, plan.most_points
    n_slots = 2 * (n_depths + 1) * plan.tree.values.shape[1]
    per_row = (
        len(plan.inputs),
        len(plan.columns) * total.shape[2],
        n_depths,
        3,  # twice as many levels as rows, and a gap
        *(n_blocks * n_points for n_blocks in (n_depths, n_depths, 1 + n_slots)),
    )
    n_rows = min(_MOST_ROWS, _TILE_NUMBERS // sum(per_row), -(-table.n_rows // n_threads))
    n_rows = n_rows // 16 * 16 or max(n_rows, 1)  # whole vectors
    team = Team(min(n_threads, -(-table.n_rows // n_rows)))
    require_memory(
        8 * team.n_threads * n_rows * sum(per_row), "Explaining these trees", "Lower n_jobs."
    )
    scratch = _Tile(
        *(per_thread(team, n * n_rows, np.float64) for n in per_row),
        per_thread(team, n_slots, np.int64),
    )
    size = n_rows, n_rows * n_points
    _explain_rows(team.board, plan, locate_columns(table), size, scratch, total)
