"""Many small trees, as boosting grows them: every test is put to 256 rows at once.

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
from jtree_kernels.cpu.predict.slices import JobRows, work_on_rows
from jtree_kernels.runtime.intrinsics import (
    at,
    lesser,
    load,
    operation,
    pointers,
    select,
)
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.table.columns import locate_columns, read_range
from jtree_kernels.table.ranks import rank_values
from jtree_kernels.trees import packed as layout

_BLOCK = 256  # rows; their places fill half of the vector registers
_MOST_LEAVES, _MOST_THRESHOLDS, _GAP = 256, 254, 255  # more thresholds get a further column
# A byte is in range if, with `shift` added and read as signed, it exceeds `cut`.
_MOVE = np.dtype([("codes", "u4"), ("shift", "u1"), ("cut", "u1"), ("first", "u1"), ("to", "u1")])
# Processor cycles per row, to compare with a walk.
_PER_COLUMN, _PER_SPARSE_COLUMN, _PER_MOVE, _PER_TREE, _PER_STEP = 6, 60, 0.05, 1.5, 6
_JOB_CYCLES = 2**26


class Sweeps(NamedTuple):
    features: Array  # per column of bytes
    edge_starts: Array  # per column, and one more
    edges: Array  # each column's thresholds, and then infinity
    move_starts: Array  # per tree, and one more
    moves: Array  # _MOVE
    first_leaves: Array  # per tree
    values: Array  # per tree, the address of its leaves' values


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
    """With one value per leaf, `counts` holds only subsets that are too large for a mask."""
    return all(
        tree.width == 1 and len(tree.values) <= _MOST_LEAVES and not len(tree.counts)
        for tree in trees
    )


def plan_sweeps(trees: Sequence[PackedTree], located: Array) -> Sweeps | None:
    nodes = np.concatenate([tree.nodes.view("V16") for tree in trees]).view(layout.PACKED)
    roots = np.cumsum([0] + [len(tree.nodes) for tree in trees])
    leftmost = first_child = np.arange(len(nodes)) + (nodes["offset"] >> layout.NODE_BITS)
    for _ in range(_MOST_LEAVES.bit_length()):
        leftmost = leftmost[leftmost]
    first_leaves = nodes["word"][leftmost].astype(np.uint8)  # a leaf's place in `values`
    is_mask = nodes["test"] & layout.IS_MASK != 0
    cuts, subsets = np.flatnonzero((nodes["offset"] > 0) & ~is_mask), np.flatnonzero(is_mask)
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
    by_tree = movers[order].searchsorted(roots), moves[order], first_leaves[roots[:-1]]
    return Sweeps(*coding, *by_tree, located["values"].copy())


# ---- Sweeping ----


class _Scratch(NamedTuple):
    """For a block of rows."""

    cells: Array
    ranks: Array
    sums: Array
    codes: Array  # for each column, and then the places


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


@kernel
def _sweep(sweeps: Sweeps, columns: Array, first_row: int, scratch: _Scratch, total: Array) -> None:
    (n_rows, n_scores), codes = total.shape, scratch.codes
    cells, ranks, sums, _ = pointers(scratch)
    places = at(codes, len(columns) * _BLOCK)
    moves_at, codes_at = np.int64(sweeps.moves.ctypes.data), np.int64(codes.ctypes.data)
    for start in range(0, n_rows, _BLOCK):
        n, own_total = lesser(_BLOCK, n_rows - start), at(total, start * n_scores)
        for column in range(len(columns)):
            read_range(columns[column], first_row + start, n, cells)
            first, end = sweeps.edge_starts[column], sweeps.edge_starts[column + 1]
            rank_values(cells, n, at(sweeps.edges, first), end - first, ranks)
            own = at(codes, column * _BLOCK)
            for row in range(n):
                own[row] = select(cells[row] != cells[row], _GAP, ranks[row])
        for score in range(n_scores):
            for row in range(n):
                sums[row] = own_total[row * n_scores + score]
            for tree in range(score, len(sweeps.values), n_scores):
                first, end = sweeps.move_starts[tree], sweeps.move_starts[tree + 1]
                moves, values = moves_at + 8 * first, sweeps.values[tree]
                places_at = codes_at + len(columns) * _BLOCK
                _move_rows(moves, end - first, codes_at, sweeps.first_leaves[tree], places_at)
                for row in range(n):
                    sums[row] += load(values + 8 * np.int64(places[row]), np.float64)
            for row in range(n):
                own_total[row * n_scores + score] = sums[row]


def steps_of_sweeping(sweeps: Sweeps, table: Table) -> float:
    """The time for a row, as a number of steps of a walk. A last block costs as a full one does."""
    per_column = _PER_SPARSE_COLUMN if isinstance(table.cells, SparseCells) else _PER_COLUMN
    moving = _PER_MOVE * len(sweeps.moves) * max(1, _BLOCK / table.n_rows)
    return (per_column * len(sweeps.features) + moving + _PER_TREE * len(sweeps.values)) / _PER_STEP


def add_by_sweeps(sweeps: Sweeps, table: Table, total: Array, n_threads: int) -> None:
    columns, n_steps = locate_columns(table)[sweeps.features], steps_of_sweeping(sweeps, table)

    def work(start: int, end: int) -> Iterator[None]:
        codes = np.empty((len(columns) + 1, _BLOCK), np.uint8)
        scratch = _Scratch(np.empty(_BLOCK), np.empty(_BLOCK, np.int64), np.empty(_BLOCK), codes)
        _sweep(sweeps, columns, start, scratch, total[start:end])
        yield

    most = max(_BLOCK, int(_JOB_CYCLES / _PER_STEP / n_steps))
    work_on_rows(work, table.n_rows, n_steps, JobRows(most, block=_BLOCK), n_threads)
