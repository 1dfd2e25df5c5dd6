"""The scratch for counting, and what its cells hold."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.arithmetic import exponent_of
from jtree_kernels.rule.constants import HEAD, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, one_sum_of, set_one_sum
from jtree_kernels.rule.records import Allocate, Span
from jtree_kernels.runtime.intrinsics import Pointer, at
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.lanes import lane_at, load_four, load_pair, pair_of, spread_four

MOST_LEVELS = 64  # of a categorical feature, each of which has a cell in every node
MOST_FEATURES = 64  # which have a bit each
MOST_CLASSES = 32
CODES_PER_ENTRY = 2  # up to which every code has a cell, present or not
WEIGHT_SHIFT = 32  # in a head. The weight is a count of draws, not in units.
ROWS_MASK = 2**WEIGHT_SHIFT - 1

# One feature in the node at hand.
LANE = np.dtype(
    [
        ("buckets", "i8"),  # where they start among the keys, which may be their own buckets
        ("first", "i8"),  # of its cells: that of the missing entries, and then the buckets'
        ("n_cells", "i8"),  # of the buckets, in whole vectors of four
        ("has_gaps", "i8"),  # in any row of the table
        ("threshold", "f8"),  # of a random cut
        ("top", "f8"),  # of its cuts' bounds
    ]
)


class Counter(NamedTuple):
    steps: Array  # by entry: the two numbers that it adds to a cell
    labels: Array  # by entry, if there are mixes
    features: Array  # by slot: those drawn that may have a cut
    lanes: Array  # LANE, by slot
    scattered: Array  # the slots whose entries are added one by one
    keys: Array  # (2, slots, stride): the entries' codes, then their buckets
    cells: Array
    mixes: Array
    bounds: Array  # by lane, side of the missing entries, and cell
    searched: Array  # the slot whose levels were searched last, and how many were present
    # By 64 codes.
    present: Array  # a bit each
    n_before: Array  # present in earlier words


@inline
def mix_width(criterion: Criterion) -> int:
    """In whole vectors of four; 0 where the one sum tells all."""
    return criterion.n_classes + 3 & -4 if criterion.n_classes > 2 else 0


def new_counter(
    criterion: Criterion, n_codes: int, n_slots: int, n: int, allocate: Allocate
) -> Counter:
    """For nodes of up to `n` entries, and features of up to `n_codes`."""
    n_cells = n_slots * (max(min(n_codes, CODES_PER_ENTRY * n), MOST_LEVELS) + 5)
    width = mix_width(criterion)
    return Counter(
        allocate(2 * n, np.int64),
        allocate(n if width else 0, np.uint8),
        allocate(n_slots, np.int64),
        allocate(n_slots, LANE),
        allocate(n_slots, np.int64),
        allocate(2 * n_slots * (n + 48), np.uint16),
        allocate(2 * n_cells + 8, np.int64),
        allocate(width * n_cells, np.int32),
        allocate(2 * n_cells, np.float64),
        allocate(2, np.int64),
        *(allocate(n_codes // 64 + 1, np.int64) for _ in range(2)),
    )


class Cells(NamedTuple):
    """A lane's, from the missing entries' on."""

    pairs: Pointer
    mixes: Pointer
    width: int  # of a mix


@inline
def cells_of(counter: Counter, slot: int, width: int) -> Cells:
    first = counter.lanes[slot].first
    return Cells(at(counter.cells, 2 * first), at(counter.mixes, width * first), width)


@inline
def weight_shift(node: Record) -> int:
    """From a count of draws to units of weight."""
    return exponent_of(node.weight_scale)


@inline
def add_cells(criterion: Criterion, cells: Cells, span: Span, shift: int, sums: Pointer) -> None:
    """To sums in the criterion's own layout."""
    pair = pair_of(0, 0)
    for j in range(span[0], span[1]):
        pair = pair + load_pair(cells.pairs, 2 * j)
    total = one_sum_of(criterion, sums) + lane_at(pair, 1)
    sums[ROWS] += lane_at(pair, 0) & ROWS_MASK
    sums[WEIGHT] += lane_at(pair, 0) >> WEIGHT_SHIFT << shift
    if cells.width == 0:
        set_one_sum(criterion, sums, total)
    for first in range(0, cells.width, 4):
        four = spread_four(np.int32(0))
        for j in range(span[0], span[1]):
            four = four + load_four(cells.mixes, j * cells.width + first)
        for k in range(4):
            if first + k < criterion.n_classes:
                sums[HEAD + first + k] += np.int64(lane_at(four, k)) << shift
