"""Many small trees, as boosting and shallow forests have: every test is put to 256 rows at once.

A cell becomes a byte, its rank among the thresholds of its column. A row's place in a tree is
another byte: the first leaf below the node where it stands. A *move* takes the rows at one node
whose byte lies in a range to the node's second child, at five instructions for 32 rows. Parents
move their rows before their children do, so after the last move each place is a leaf.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from jtree_kernels.contract import Array, PackedTree, SparseCells, Table
from jtree_kernels.cpu.predict.answers import MOST_LISTED, list_answers
from jtree_kernels.cpu.predict.slices import JobRows, work_on_rows
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    lesser,
    load,
    operation,
    pointers,
    select,
)
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.lanes import load_lanes, store_lanes
from jtree_kernels.runtime.primitives import copy
from jtree_kernels.table.columns import locate_columns, read_range
from jtree_kernels.table.ranks import rank_values
from jtree_kernels.trees import packed as layout
from jtree_kernels.trees.packing import join_arrays

_BLOCK = 256  # rows; their places fill half of the vector registers
_MOST_LEAVES, _MOST_THRESHOLDS, _GAP = 256, 254, 255  # more thresholds get a further column
# A byte is in range if, with `shift` added and read as signed, it exceeds `cut`.
_MOVE = np.dtype([("codes", "u4"), ("shift", "u1"), ("cut", "u1"), ("first", "u1"), ("to", "u1")])
# Processor cycles per row, to compare with a walk.
_PER_COLUMN, _PER_SPARSE_COLUMN, _PER_MOVE, _PER_TREE, _PER_STEP = 6, 60, 0.05, 1.5, 6
_PER_LISTED = 12  # and per node, to list a vector of the answers
_JOB_CYCLES = 2**26
_VECTOR = 4  # of float64


class Sweeps(NamedTuple):
    features: Array  # per column of bytes
    edge_starts: Array  # per column, and one more
    edges: Array  # each column's thresholds, and then infinity
    move_starts: Array  # per tree, and one more
    moves: Array  # _MOVE
    first_leaves: Array  # per tree
    located: Array  # a TREE each
    roots: Array  # per tree and one more: the nodes of the trees before it
    width: int


# ---- Planning ----


def _columns_for(keys: Array, thresholds: Array) -> tuple[Array, Array, tuple[Array, ...]]:
    """Each test's column and its threshold's rank there, and the first three fields of Sweeps."""
    pairs = np.column_stack([keys, thresholds]).view(np.complex128)[:, 0]  # which sort as pairs
    pairs, pair_of_test = np.unique(pairs, return_inverse=True)
    ranks = (np.arange(len(pairs)) - pairs.real.searchsorted(pairs.real)) % _MOST_THRESHOLDS
    columns = (ranks == 0).cumsum() - 1
    starts = np.concatenate([[0], (np.bincount(columns) + 1).cumsum()])
    edges = np.full(starts[-1], np.inf)
    edges[starts[columns] + ranks] = pairs.imag
    features = pairs.real[ranks == 0].astype(np.intp)
    return columns[pair_of_test], ranks[pair_of_test], (features, starts, edges)


def _runs_of_levels(masks: Array) -> tuple[Array, Array, Array]:
    """For each run of set bits: its mask's position, and its lowest and highest byte."""
    bits = (masks[:, None] >> np.arange(layout.OTHER_LEVELS + 1)) & 1
    changes = np.diff(bits, prepend=0, append=0)
    (owners, lowest), (_, end) = (changes > 0).nonzero(), (changes < 0).nonzero()
    return owners, lowest, np.where(end > layout.OTHER_LEVELS, _GAP, end - 1)


def can_sweep(trees: Sequence[PackedTree]) -> bool:
    sizes, width = [len(tree.nodes) for tree in trees], trees[0].width
    return max(sizes) < 2 * _MOST_LEAVES and (width == 1 or sum(sizes) * width <= MOST_LISTED)


def plan_sweeps(trees: Sequence[PackedTree], located: Array, roots: Array) -> Sweeps | None:
    nodes = join_arrays([tree.nodes for tree in trees])
    is_leaf = nodes["offset"] == 0
    if (nodes["word"][is_leaf] >> 48 == layout.LISTED).any():
        return None
    leftmost = first_child = np.arange(len(nodes)) + (nodes["offset"] >> layout.NODE_BITS)
    for _ in range(_MOST_LEAVES.bit_length()):
        leftmost = leftmost[leftmost]
    n_leaves = is_leaf.cumsum()  # leaves count from a tree's last, as its `values` do
    first_leaves = (n_leaves[roots[1:] - 1].repeat(np.diff(roots)) - n_leaves)[leftmost]
    is_mask = nodes["test"] & layout.IS_MASK != 0
    cuts, subsets = np.flatnonzero(~is_leaf & ~is_mask), np.flatnonzero(is_mask)
    if not len(cuts) + len(subsets) or (nodes["word"][subsets] == -1).any():  # no range is so long
        return None

    # A level is its own rank, in a column of thresholds between the levels.
    features = nodes["test"] & layout.FEATURE
    categorical, owner = np.unique(features[subsets], return_inverse=True)
    between = np.arange(layout.OTHER_LEVELS) + 0.5
    columns, ranks, coding = _columns_for(
        np.concatenate([features[cuts], (categorical + 0.5).repeat(len(between))]),
        np.concatenate([nodes["word"][cuts].view(np.float64), np.tile(between, len(categorical))]),
    )
    of_run, lowest, highest = _runs_of_levels(nodes["word"][subsets])
    takes_gaps = nodes["test"][cuts] & layout.MISSING_GOES_RIGHT != 0
    movers = np.concatenate([cuts, subsets[of_run]])
    lowest = np.concatenate([ranks[: len(cuts)] + 1, lowest])
    highest = np.concatenate([_GAP - 1 + takes_gaps, highest])
    of_levels = columns[len(cuts) + owner[of_run] * len(between)]

    moves, order = np.empty(len(movers), _MOVE), movers.argsort(kind="stable")
    moves["codes"] = np.concatenate([columns[: len(cuts)], of_levels]) * _BLOCK
    moves["shift"], moves["cut"] = 127 - highest, 126 - (highest - lowest)
    moves["first"], moves["to"] = first_leaves[movers], first_leaves[first_child[movers] + 1]
    by_tree = (
        movers[order].searchsorted(roots),
        moves[order],
        first_leaves[roots[:-1]].astype(np.uint8),
    )
    return Sweeps(*coding, *by_tree, located, roots, trees[0].width)


# ---- Sweeping ----


class _Scratch(NamedTuple):
    """For a block of rows."""

    cells: Array
    ranks: Array
    sums: Array
    codes: Array  # for each column, and then the places


class _Answers(NamedTuple):
    """The leaves' values in whole vectors. Empty if all rows take a leaf's one value in place."""

    values: Array  # by leaf
    wanted: Array  # (trees, rows), or empty for all


@operation
def _move_rows(typing: Any, moves: Any, n: Any, codes: Any, first: Any, places: Any) -> Any:
    """Make `n` moves of a block that starts at leaf `first`. The arrays are given by address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        moves, n, codes, first, places = arguments
        byte, word, wide = ir.IntType(8), ir.IntType(32), ir.IntType(64)
        block = ir.VectorType(byte, _BLOCK)

        def read(kind: Any, address: Any, offset: Any) -> Any:
            pointer = builder.inttoptr(builder.add(address, offset), kind.as_pointer())
            return builder.load(pointer, align=1)

        def spread(number: Any) -> Any:
            one = builder.insert_element(block(None), number, word(0))
            return builder.shuffle_vector(one, one, ir.VectorType(word, _BLOCK)(None))

        state = cgutils.alloca_once_value(builder, spread(builder.trunc(first, byte)))
        with cgutils.for_range(builder, n) as loop:
            move = builder.add(moves, builder.mul(loop.index, wide(_MOVE.itemsize)))
            shift, cut, origin, target = (spread(read(byte, move, wide(i))) for i in range(4, 8))
            own = read(block, codes, builder.zext(read(word, move, wide(0)), wide))
            is_in_range = builder.icmp_signed(">", builder.add(own, shift), cut)
            now = builder.load(state)
            goes = builder.and_(is_in_range, builder.icmp_signed("==", now, origin))
            builder.store(builder.select(goes, target, now), state)
        builder.store(builder.load(state), builder.inttoptr(places, block.as_pointer()), align=1)

    return types.none(*[types.int64] * 5), generate


@inline
def _find_places(sweeps: Sweeps, tree: int, codes: Array) -> Pointer:
    first, end, last = sweeps.move_starts[tree], sweeps.move_starts[tree + 1], codes.size - _BLOCK
    moves, codes_at = np.int64(sweeps.moves.ctypes.data), np.int64(codes.ctypes.data)
    _move_rows(moves + 8 * first, end - first, codes_at, sweeps.first_leaves[tree], codes_at + last)
    return at(codes, last)


@inline
def _add_values(sweeps: Sweeps, scratch: _Scratch, total: Array) -> None:
    """Each tree adds one value to its score."""
    (n, n_scores), sums, out = total.shape, at(scratch.sums, 0), at(total, 0)
    for score in range(n_scores):
        for row in range(n):
            sums[row] = out[row * n_scores + score]
        for tree in range(score, len(sweeps.located), n_scores):
            places, values = _find_places(sweeps, tree, scratch.codes), sweeps.located[tree].values
            for row in range(n):
                sums[row] += load(values + 8 * np.int64(places[row]), np.float64)
        for row in range(n):
            out[row * n_scores + score] = sums[row]


@inline
def _add_answers(
    sweeps: Sweeps, answers: _Answers, first_row: int, scratch: _Scratch, total: Array
) -> None:
    """Each tree adds to all scores; for a row that is not wanted, zeros."""
    (n, width), stride, (_, starts, sums, _) = (
        total.shape,
        answers.values.shape[1],
        pointers(scratch),
    )
    for row in range(n):
        for slot in range(stride):
            sums[row * stride + slot] = total[row, lesser(slot, width - 1)]
    for tree in range(len(sweeps.located)):
        places = _find_places(sweeps, tree, scratch.codes)
        first_leaf = 1 + (sweeps.roots[tree] + tree) // 2
        for row in range(n):
            starts[row] = (first_leaf + places[row]) * stride
        if len(answers.wanted):
            wanted = at(answers.wanted.view(np.uint8), tree * answers.wanted.shape[1] + first_row)
            for row in range(n):
                starts[row] = select(wanted[row] != 0, starts[row], 0)
        for slot in range(0, stride, _VECTOR):
            values, own = at(answers.values, slot), at(sums, slot)
            for row in range(n):
                added = load_lanes(own, row * stride) + load_lanes(values, starts[row])
                store_lanes(own, row * stride, added)
    for row in range(n):
        copy(at(total, row * width), at(sums, row * stride), width)


@kernel
def _sweep(
    sweeps: Sweeps,
    answers: _Answers,
    columns: Array,
    first_row: int,
    scratch: _Scratch,
    total: Array,
) -> None:
    cells, ranks, _, codes = pointers(scratch)
    for start in range(0, len(total), _BLOCK):
        n = lesser(_BLOCK, len(total) - start)
        for column in range(len(columns)):
            read_range(columns[column], first_row + start, n, cells)
            first, end = sweeps.edge_starts[column], sweeps.edge_starts[column + 1]
            rank_values(cells, n, at(sweeps.edges, first), end - first, ranks)
            own = at(codes, column * _BLOCK)
            for row in range(n):
                own[row] = select(cells[row] != cells[row], _GAP, ranks[row])
        if len(answers.values):
            _add_answers(sweeps, answers, first_row + start, scratch, total[start : start + n])
        else:
            _add_values(sweeps, scratch, total[start : start + n])


def _n_vectors(sweeps: Sweeps) -> int:
    return -(-sweeps.width // _VECTOR)


def steps_of_sweeping(sweeps: Sweeps, table: Table) -> float:
    """The time for a row, as a number of steps of a walk. A last block costs as a full one does."""
    per_column = _PER_SPARSE_COLUMN if isinstance(table.cells, SparseCells) else _PER_COLUMN
    moving = _PER_MOVE * len(sweeps.moves) * max(1, _BLOCK / table.n_rows)
    adding = _PER_TREE * len(sweeps.located)
    if sweeps.width > 1:
        adding = (adding + _PER_LISTED * sweeps.roots[-1] / table.n_rows) * _n_vectors(sweeps)
    return float(per_column * len(sweeps.features) + moving + adding) / _PER_STEP


def add_by_sweeps(
    sweeps: Sweeps, table: Table, total: Array, n_threads: int, wanted: Array
) -> None:
    """With several values a leaf, or with marks in `wanted`, `total` has a column per value."""
    columns, n_steps = locate_columns(table)[sweeps.features], steps_of_sweeping(sweeps, table)
    answers, stride = _Answers(np.empty((0, 0)), wanted), _VECTOR * _n_vectors(sweeps)
    if sweeps.width > 1 or len(wanted):
        listed = list_answers(sweeps.located, sweeps.roots, sweeps.width, stride, by_node=False)
        answers = _Answers(listed, wanted)

    def work(start: int, end: int) -> Iterator[None]:
        codes, sums = np.empty((len(columns) + 1, _BLOCK), np.uint8), np.empty(_BLOCK * stride)
        scratch = _Scratch(np.empty(_BLOCK), np.empty(_BLOCK, np.int64), sums, codes)
        _sweep(sweeps, answers, columns, start, scratch, total[start:end])
        yield

    most = max(_BLOCK, int(_JOB_CYCLES / _PER_STEP / n_steps))
    work_on_rows(work, table.n_rows, n_steps, JobRows(most, block=_BLOCK), n_threads)
