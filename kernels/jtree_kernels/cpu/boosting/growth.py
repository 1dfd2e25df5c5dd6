"""Growing one tree, best split first."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.boosting.histograms import ROW_TILE, Summands, Tile
from jtree_kernels.cpu.boosting.judging import JOBS_PER_THREAD, NOBODY, Judging, judge, plan_pieces
from jtree_kernels.cpu.boosting.lists import Division, Lists, divide, list_root, new_lists
from jtree_kernels.cpu.boosting.search import Scratch
from jtree_kernels.cpu.boosting.vectors import ROW_BYTES
from jtree_kernels.rule.boosting import nodes as opening
from jtree_kernels.rule.boosting.gains import choose_units, rows_in
from jtree_kernels.rule.boosting.interface import MAX_BINS, Bins
from jtree_kernels.rule.boosting.nodes import NO_SLOT, splits_sooner
from jtree_kernels.rule.boosting.records import BEST_CUT, CELL, GRADIENT, GROWN, MASS, Groups
from jtree_kernels.rule.boosting.trees import has_code
from jtree_kernels.runtime.intrinsics import at
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.team import Board, Team
from jtree_kernels.runtime.workspace import Workspace

HISTOGRAM_BYTES = 2**28  # of those that wait; a leaf that finds no room sums both its children
_FEWEST_SLOTS = 4
_N_LEVELS = MAX_BINS + 1  # at most, with the gaps


class Grower(NamedTuple):
    """The table, the rule, and scratch for one tree at a time."""

    plan: Record
    codes: Any
    bins: Bins
    groups: Groups
    lists: Lists
    nodes: Array  # GROWN, in the order of their making
    cuts: Array  # BEST_CUT per node
    waiting: Array  # their number, then the leaves that may be split, with the next one last
    free_slots: Array  # their number, then the slots
    histograms: Array
    pieces: Array
    least_piece: int
    allowed: Array
    pool: Array  # for drawing features
    sides: Array
    found: Array
    tiles: Tile
    scratch: Scratch


class CodedTable(NamedTuple):
    codes: Any
    bins: Bins
    groups: Groups
    n_trained: int


def new_grower(plan: Record, table: CodedTable, team: Team, workspace: Workspace) -> Grower:
    codes, bins, groups, n_trained = table
    n_features, max_leaves = len(bins.features), int(plan["max_leaves"])
    n_nodes, length = 2 * max_leaves - 1, CELL * (bins.n_cells // 4 + 1) * 4
    # A leaf waits only while there are splits left for it.
    n_slots = min(max_leaves // 2 + 3, max(HISTOGRAM_BYTES // (8 * length), _FEWEST_SLOTS))
    n_pieces, least_piece = plan_pieces(codes, bins, team.n_threads)

    def each(n: int, dtype: Any = np.int64) -> Any:
        return workspace.per_thread(team, n, dtype)

    dtype = np.dtype(np.uint8) if codes.is_sparse else codes.by_row.dtype  # only those are tiled
    of_rows = each(ROW_BYTES // dtype.itemsize * (ROW_TILE + 1), dtype)
    return Grower(
        plan,
        codes._replace(column=codes.column.copy()) if codes.is_sparse else codes,
        bins,
        groups,
        new_lists(codes.n_rows, n_trained, n_nodes, team, workspace),
        workspace.flat(n_nodes, GROWN),
        workspace.flat(n_nodes, BEST_CUT),
        np.empty(max_leaves + 2, np.int64),
        np.empty(n_slots + 1, np.int64),
        workspace.empty((n_slots, length), np.int64),
        workspace.empty((n_pieces - 1, length), np.int64),
        least_piece,
        np.empty((2, n_features), np.uint8),
        np.empty(n_features, np.int32),
        np.empty(bins.n_codes, np.uint8),
        np.empty((JOBS_PER_THREAD * team.n_threads, 2), BEST_CUT),
        Tile(each(ROW_TILE, np.uint32), each(CELL * ROW_TILE), of_rows),
        Scratch(
            each(bins.n_codes),
            each(_N_LEVELS, np.float64),
            each(_N_LEVELS),
            each(_N_LEVELS),
            each(CELL * _N_LEVELS),
        ),
    )


@inline
def _push(stack: Array, number: int) -> None:
    stack[0] += 1
    stack[stack[0]] = number


@inline
def _pop(stack: Array) -> int:
    stack[0] -= 1
    return stack[stack[0] + 1]


@inline
def _release(free_slots: Array, node: Record) -> None:
    if node.slot != NO_SLOT:
        _push(free_slots, node.slot)
        node.slot = NO_SLOT


@subroutine
def _enqueue(grower: Grower, index: int, n_splits_left: int) -> None:
    waiting, cuts, free_slots = grower.waiting, grower.cuts, grower.free_slots
    if cuts[index].gain <= 0 or free_slots[0] < 2:
        _release(free_slots, grower.nodes[index])
    if cuts[index].gain <= 0:
        return
    _push(waiting, index)
    place = waiting[0]
    while grower.plan.is_best_first and place > 1:
        other, nodes = waiting[place - 1], grower.nodes
        if splits_sooner(cuts[index].gain, nodes[index].seed, cuts[other].gain, nodes[other].seed):
            break
        waiting[place], waiting[place - 1], place = other, index, place - 1
    while waiting[0] > n_splits_left:
        _release(free_slots, grower.nodes[waiting[1]])
        waiting[0] -= 1
        for place in range(1, waiting[0] + 1):
            waiting[place] = waiting[place + 1]


@subroutine
def _choose_features(grower: Grower, index: int, may_split: bool, which: int) -> None:
    n_features, share = len(grower.bins.features), grower.plan.feature_share
    allowed = at(grower.allowed, which * n_features)
    if may_split and len(grower.groups.members):
        opening.allow_features(grower.groups, grower.nodes, grower.cuts, index, n_features, allowed)
    else:
        for feature in range(n_features):
            allowed[feature] = may_split
    if may_split and share < 1:
        seed = grower.nodes[index].seed
        opening.draw_features(seed, share, n_features, allowed, at(grower.pool, 0))


@inline
def _judge_children(board: Board, grower: Grower, judging: Judging, parent: Record) -> None:
    plan, nodes, units = grower.plan, grower.nodes, judging.summands.units
    small, large = parent.first_child, parent.first_child + 1
    if rows_in(units, nodes[large].mass) < rows_in(units, nodes[small].mass):
        small, large = large, small
    grower.cuts[small].gain = grower.cuts[large].gain = 0.0
    if not opening.may_split(plan, units, nodes[large]):
        _release(grower.free_slots, parent)
        return
    subtracts = parent.slot != NO_SLOT
    nodes[large].slot, parent.slot = parent.slot, NO_SLOT
    _choose_features(grower, large, True, 1)
    for index in (small, large):
        may_split = opening.may_split(plan, units, nodes[index])
        if (index == small) if subtracts else may_split:
            nodes[index].slot, n_rows = _pop(grower.free_slots), rows_in(units, nodes[index].mass)
            _choose_features(grower, index, may_split, 0)
            judge(board, judging, index, large if subtracts else NOBODY, n_rows, grower.cuts)


@inline
def _write_sides(cut: Record, feature: Record, sides: Array) -> None:
    if feature.is_categorical:
        for code in range(feature.n_bins):
            is_listed = has_code(cut.listed, code)
            sides[code] = has_code(cut.on_right, code) if is_listed else cut.missing_child
    else:
        last_left = cut.last_left
        for code in range(feature.n_bins):
            sides[code] = code > last_left
    sides[feature.n_bins] = cut.missing_child


@inline
def _judge_root(board: Board, grower: Grower, judging: Judging, seed: int, score: int) -> None:
    root, feature = grower.nodes[0], grower.bins.features[0]
    grower.waiting[0] = grower.free_slots[0] = 0
    for slot in range(len(grower.histograms) - 1, -1, -1):
        _push(grower.free_slots, slot)
    opening.open_root(root, opening.tree_seed(seed, score))
    root.slot = _pop(grower.free_slots)
    n_rows = list_root(board, grower.lists, seed, grower.plan.row_share)
    _choose_features(grower, 0, True, 0)
    judge(board, judging, 0, NOBODY, n_rows, grower.cuts)
    last = at(grower.histograms, root.slot * grower.histograms.shape[1] + CELL * feature.n_bins)
    root.gradient, root.mass = last[GRADIENT], last[MASS]


@kernel
def grow(board: Board, grower: Grower, derivatives: Array, totals: Array, key: tuple) -> int:
    """Fill `nodes` and `cuts`; return how many. `key` is the fit's seed, round and score."""
    plan, nodes, cuts, lists = grower.plan, grower.nodes, grower.cuts, grower.lists
    units = choose_units(plan, totals[0], totals[1])
    summands = Summands(grower.codes, grower.bins.features, lists, derivatives, units)
    arrays = grower.histograms, grower.pieces, grower.least_piece, grower.allowed, grower.found
    judging = Judging(summands, grower.bins, nodes, *arrays, grower.tiles, grower.scratch)
    _judge_root(board, grower, judging, opening.round_seed(key[0], key[1]), key[2])
    n_nodes, n_splits_left = 1, plan.max_leaves - 1
    _enqueue(grower, n_nodes - 1, n_splits_left)
    while n_splits_left and grower.waiting[0]:
        index = _pop(grower.waiting)
        node, cut = nodes[index], cuts[index]
        feature, node.first_child = grower.bins.features[cut.feature], n_nodes
        n_nodes, n_splits_left = n_nodes + 2, n_splits_left - 1
        opening.open_children(units, nodes, index, cut, feature.trend)
        _write_sides(cut, feature, grower.sides)
        division = Division(index, node.depth, node.first_child, cut.feature, grower.sides)
        divide(board, grower.codes, lists, division, rows_in(units, node.mass))
        if n_splits_left:
            _judge_children(board, grower, judging, node)
            for child in range(n_nodes - 2, n_nodes):
                _enqueue(grower, child, n_splits_left)
    for index in range(n_nodes):
        opening.set_value(plan, units, nodes[index])
    return n_nodes
