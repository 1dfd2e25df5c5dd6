"""The scratch for counting, and what its cells hold."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.constants import ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, set_one_sum
from jtree_kernels.rule.records import Allocate
from jtree_kernels.runtime.intrinsics import Pointer, at, bits_of
from jtree_kernels.runtime.jit import inline

MOST_LEVELS = 64  # of a categorical feature, each of which has a cell in every node
CODES_PER_ENTRY = 2  # up to which every code has a cell, present or not
WEIGHT_SHIFT = 32  # in a head. The weight is a count of draws, not in units.
ROWS_MASK = 2**WEIGHT_SHIFT - 1

# One feature in the node at hand.
LANE = np.dtype(
    [
        ("buckets", "i8"),  # where they start among the keys, which may be their own buckets
        ("first", "i8"),  # of its cells
        ("n_cells", "i8"),  # in whole vectors of four. The missing entries' cell is left empty.
        ("missing_head", "i8"),
        ("missing_sum", "i8"),
        ("top", "f8"),  # of its cuts' bounds
    ]
)


class Counter(NamedTuple):
    steps: Array  # by entry: the two numbers that it adds to a cell
    lanes: Array  # LANE, by slot
    keys: Array  # (2, slots, stride): the entries' codes, then their buckets
    cells: Array
    bounds: Array  # by lane, side of the missing entries, and cell
    searched: Array  # the slot whose levels were searched last, and how many were present
    # By 64 codes.
    present: Array  # a bit each
    n_before: Array  # present in earlier words


def new_counter(n_codes: int, n_slots: int, n: int, allocate: Allocate) -> Counter:
    """For nodes of up to `n` entries, and features of up to `n_codes`."""
    n_cells = n_slots * (max(min(n_codes, CODES_PER_ENTRY * n), MOST_LEVELS) + 4)
    return Counter(
        allocate(2 * n, np.int64),
        allocate(n_slots, LANE),
        allocate(2 * n_slots * (n + 48), np.uint16),
        allocate(2 * n_cells + 8, np.int64),
        allocate(2 * n_cells, np.float64),
        allocate(2, np.int64),
        *(allocate(n_codes // 64 + 1, np.int64) for _ in range(2)),
    )


@inline
def cells_of(counter: Counter, slot: int) -> Pointer:
    return at(counter.cells, 2 * counter.lanes[slot].first)


@inline
def weight_shift(node: Record) -> int:
    """From a count of draws to units of weight."""
    return (bits_of(node.weight_scale) >> 52) - 1023


@inline
def write_sums(criterion: Criterion, head: int, total: int, shift: int, sums: Pointer) -> None:
    """A cell in the criterion's own layout."""
    sums[ROWS], sums[WEIGHT] = head & ROWS_MASK, head >> WEIGHT_SHIFT << shift
    set_one_sum(criterion, sums, total)
