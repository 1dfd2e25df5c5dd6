"""The walk for sparse rows that store few of the features on their way.

Up to 64 rows go down a tree as one *flock*, a bit for each, along the path of the zeros. A hash
table tells which of them may store a node's feature. Only those are asked, and the ones that turn
off become a flock of their own. So a long path is walked once for all the rows that keep to it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cpu.predict.cells import step
from jtree_kernels.cpu.predict.lanes import SKIPPED
from jtree_kernels.cpu.predict.slices import end_of_slice
from jtree_kernels.cpu.predict.sparse_rows import SearchedRows, check_features
from jtree_kernels.runtime.calls import nanoseconds
from jtree_kernels.runtime.intrinsics import Pointer, at, bit_count, lesser, prefetch, select
from jtree_kernels.runtime.jit import apart, inline, kernel
from jtree_kernels.runtime.primitives import clear, nonzero_bits, pop_bit
from jtree_kernels.trees.packed import (
    NODE_BITS,
    NODE_BYTES,
    offset_at,
    test_at,
    threshold_at,
    word_at,
)

FLOCK = 64
_TOGETHER, _AHEAD = 8, 2048  # stored cells: marked in one turn of a loop, and fetched early
_NEXT_PAIR = 2 * NODE_BYTES  # from a first child to its own first child


class Flocks(NamedTuple):
    rows: SearchedRows
    storing: Array  # by a feature's low bits: a bit for each row that stores such a feature
    waiting: Array  # a ring of nodes, each followed by its flock
    tally: Array  # the nodes that were passed, and the rows that were asked


def new_flocks(rows: SearchedRows, n_slots: int) -> Flocks:
    """`n_slots` is a power of two."""
    return Flocks(
        rows, np.empty(n_slots, np.int64), np.empty(2 * FLOCK, np.int64), np.zeros(2, np.int64)
    )


@apart
def _mark_stored(rows: SearchedRows, start: int, n: int, storing: Array) -> None:
    marks, last_slot = at(storing, 0), len(storing) - 1
    clear(marks, len(storing))
    check_features(rows, start, start + n)
    features, ends, position = at(rows.features, 0), at(rows.starts, start + 1), rows.starts[start]
    for i in range(n):
        end, bit = ends[i], 1 << i
        prefetch(rows.values, position)  # or a row that is asked would wait for memory
        while position + _TOGETHER <= end:
            prefetch(rows.values, position + _TOGETHER)
            prefetch(features, position + _AHEAD)
            for cell in range(_TOGETHER):
                marks[features[position + cell] & last_slot] |= bit
            position += _TOGETHER
        for cell in range(_TOGETHER - 1):  # of a fixed length, so that it is unrolled
            if position + cell >= end:
                break
            marks[features[position + cell] & last_slot] |= bit
        position = end


@inline
def _turning(rows: SearchedRows, start: int, asked: int, node: int, onward: int) -> int:
    """Those of the asked rows that do not go on to where a zero goes."""
    turning = 0
    while asked:
        i, asked = pop_bit(asked)
        turning |= np.int64(step(rows, node, start + i) != onward) << i
    return turning


@inline
def _descend(flocks: Flocks, root: int, start: int, n: int, flock: int, leaves: Pointer) -> None:
    storing, last_slot = at(flocks.storing, 0), len(flocks.storing) - 1
    waiting, n_put, n_taken, node, n_passed, n_asked = at(flocks.waiting, 0), 0, 0, root, 0, 0
    while True:
        while flock and offset_at(node):
            left, is_right = node + offset_at(node), threshold_at(node) < 0
            onward, asked = left + NODE_BYTES * is_right, storing[test_at(node) & last_slot] & flock
            turning = _turning(flocks.rows, start, asked, node, onward)
            if turning:
                other, place = left + NODE_BYTES * (not is_right), 2 * (n_put % FLOCK)
                prefetch(other + offset_at(other), 0)
                waiting[place], waiting[place + 1] = other, turning
                flock, n_put = flock ^ turning, n_put + 1
            # The common case, in which a node's address need not wait for the node before it.
            node = onward
            while (
                offset_at(node) == _NEXT_PAIR
                and word_at(node) >= 0
                and not storing[test_at(node) & last_slot] & flock
                and flock
            ):
                node += _NEXT_PAIR
            n_passed, n_asked = n_passed + (node - onward) // _NEXT_PAIR, n_asked + bit_count(asked)
        leaf = (node - root) >> NODE_BITS
        if not n_taken:
            for i in range(n):
                leaves[i] = select((flock >> i) & 1 != 0, leaf, SKIPPED)
        while flock and n_taken:
            i, flock = pop_bit(flock)
            leaves[i] = leaf
        if n_taken == n_put:
            break
        place = 2 * (n_taken % FLOCK)
        node, flock, n_taken = waiting[place], waiting[place + 1], n_taken + 1
    flocks.tally[0] += n_passed
    flocks.tally[1] += n_asked


@kernel
def _walk(trees: Array, flocks: Flocks, wanted: Array, first: int, leaves: Array) -> int:
    """Return the first row that is still to do."""
    n_rows, deadline = leaves.shape[1], end_of_slice()
    for start in range(first, n_rows, FLOCK):
        n = lesser(FLOCK, n_rows - start)
        _mark_stored(flocks.rows, start, n, flocks.storing)
        for tree in range(len(trees)):
            flock, place = (2 << n - 1) - 1, tree * n_rows + start
            if len(wanted):
                flock = nonzero_bits(at(wanted.view(np.uint8), place), n)
            _descend(flocks, trees[tree].nodes, start, n, flock, at(leaves, place))
        if nanoseconds() > deadline:
            return start + n
    return n_rows


def walk_flocks(trees: Array, flocks: Flocks, wanted: Array, leaves: Array) -> Iterator[None]:
    """As `walk_lanes`, for trees that test no levels."""
    row = 0
    while (row := _walk(trees, flocks, wanted, row, leaves)) < leaves.shape[1]:
        yield
