"""Finding the child of each entry of a batch, block by block."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import LEAF, THRESHOLD, Array, Record, TreeArrays
from jtree_kernels.cpu.batch import Local, row
from jtree_kernels.cpu.rows.partition import place_rest, tally_places
from jtree_kernels.cpu.rows.totals import add_parts
from jtree_kernels.rule.constants import COUNT
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.runtime.board import Board, run_in_ranges
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    greater,
    lesser,
    own,
    pointers,
    select,
)
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.lanes import converted, lane_bits, load_lanes, store_lanes, where
from jtree_kernels.runtime.primitives import clear, copy, list_bits, take
from jtree_kernels.table.bin_maps import COARSE_MISSING
from jtree_kernels.table.columns import prefetch_cell, value_at
from jtree_kernels.trees.routing import child_of, side_of

_WIDTH = 16  # places in a vector
_SAMPLED = 64  # one entry in so many is read to find the codes near a threshold


class Placing(NamedTuple):
    local: Local
    columns: Array
    nodes: Array  # OPEN
    blocks: Array
    places: Array  # by entry
    parts: Array  # a tally per block
    tallies: Array  # per node


class Lookup(NamedTuple):
    """One thread's scratch."""

    table: Array  # the place of each level, or one vector of places
    doubtful: Array


@inline
def _place_by_code(
    cut: Record,
    column: Record,
    coarse: Pointer,
    rows: Pointer,
    n: int,
    scratch: Lookup,
    out: Pointer,
) -> None:
    table, doubtful = scratch
    last_left, first_right = cut.last_left_code + 0, cut.first_right_code + 0
    is_unknown = last_left < 0 and first_right == COARSE_MISSING  # as for a random cut
    for i in range(0, n if is_unknown else 0, _SAMPLED):  # codes keep the order of the values
        value, code = value_at(column, rows[i]), coarse[rows[i]]
        last_left = greater(select(value <= cut.threshold, code - 1, last_left), last_left)
        first_right = lesser(select(value > cut.threshold, code + 1, first_right), first_right)
    take(out, coarse, rows, n, 0)
    n_doubtful, missing_child = 0, cut.missing_child
    for first in range(0, n, _WIDTH):
        own = at(out, first)
        if first + _WIDTH > n:  # beyond the last few lie another block's
            copy(table, own, n - first)
            own = table
        codes = load_lanes(own, 0)
        is_known = codes != COARSE_MISSING
        places = where(is_known, converted(codes >= last_left + 1, np.uint16), missing_child)
        store_lanes(own, 0, places)
        bits = lane_bits((first_right > codes) & (codes >= last_left + 1) & is_known)
        n_doubtful = list_bits(
            bits & (1 << lesser(n - first, _WIDTH)) - 1, first, doubtful, n_doubtful
        )
    copy(at(out, n & -_WIDTH), table, n & _WIDTH - 1)
    for k in range(n_doubtful):
        prefetch_cell(column, rows[doubtful[lesser(k + 16, n_doubtful - 1)]])
        out[doubtful[k]] = side_of(cut.threshold, value_at(column, rows[doubtful[k]]))


@inline
def _place_block(
    job: int,
    thread: int,
    criterion: Criterion,
    placing: Placing,
    tree: TreeArrays,
    cuts: Array,
    shared: Lookup,
) -> None:
    (binned, entries), block = pointers(placing.local), placing.blocks[job]
    scratch = own(shared, thread)
    record, cut, n = tree.nodes[block.node], cuts[block.node], block.end - block.start
    tally, places = row(placing.parts, job), at(placing.places, 0)
    clear(tally, placing.tallies.shape[1])
    if record.kind == LEAF:
        return
    column, rows = placing.columns[cut.feature], at(entries.rows, block.start)
    out = at(places, block.start)
    coarse = at(binned.coarse, cut.feature * binned.n_rows)
    if record.kind == THRESHOLD:
        _place_by_code(cut, column, coarse, rows, n, scratch, out)
    else:
        for level in range(column.n_levels):
            scratch.table[level] = child_of(record, float(level), tree.levels)
        is_coarse = column.n_levels <= COARSE_MISSING  # then a level is its own coarse code
        scratch.table[COARSE_MISSING if is_coarse else column.n_levels] = cut.missing_child
        codes, n_features = at(binned.codes, cut.feature), len(binned.maps)
        for i in range(n):
            out[i] = scratch.table[coarse[rows[i]] if is_coarse else codes[rows[i] * n_features]]
    node, span = placing.nodes[block.node], (block.start, block.end)
    tally_places(criterion, node, entries, span, places, record.n_children, tally)


@kernel
def place_blocks(
    board: Board,
    criterion: Criterion,
    placing: Placing,
    tree: TreeArrays,
    cuts: Array,
    scratch: Lookup,
) -> None:
    run_in_ranges(
        board,
        len(placing.blocks),
        _place_block,
        (criterion, placing, tree, cuts, pointers(scratch)),
    )
    add_parts(placing.blocks, placing.parts, placing.tallies)


@inline
def _place_rest_of_block(
    job: int, thread: int, criterion: Criterion, placing: Placing, tree: TreeArrays
) -> None:
    entries, block = pointers(placing.local.entries), placing.blocks[job]
    places = at(placing.places, 0)
    record, tally, span = tree.nodes[block.node], row(placing.parts, job), (block.start, block.end)
    if record.kind != LEAF and tally[2 * record.n_children + COUNT]:
        place_rest(tree, record, placing.columns, entries.rows, span, places)
        node = placing.nodes[block.node]
        tally_places(criterion, node, entries, span, places, record.n_children, tally)


@kernel
def place_rest_of_blocks(
    board: Board, criterion: Criterion, placing: Placing, tree: TreeArrays
) -> None:
    run_in_ranges(board, len(placing.blocks), _place_rest_of_block, (criterion, placing, tree))
    add_parts(placing.blocks, placing.parts, placing.tallies)
