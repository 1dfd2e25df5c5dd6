"""The entries in some buckets of the lane at hand, and their exact sums."""

from __future__ import annotations

import numpy as np

from jtree_kernels.cpu.screen.records import Screen, buckets_of
from jtree_kernels.rule.constants import ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, has_one_sum, one_sum_units, set_one_sum
from jtree_kernels.rule.criteria.sums import add_entry, combine, rows_of, sums_width, weight_of
from jtree_kernels.rule.records import Span, Work
from jtree_kernels.runtime.intrinsics import Pointer, lesser
from jtree_kernels.runtime.jit import subroutine
from jtree_kernels.runtime.lanes import N_LANES, lane_bits, load_lanes
from jtree_kernels.runtime.primitives import clear, list_bits


@subroutine
def pick(screen: Screen, span: Span, ids: Pointer) -> int:
    """Write the ids of the entries in a range of buckets, in order; return how many."""
    n, buckets, n_picked = screen.gauge[0].n_entries, buckets_of(screen, screen.gauge[0].lane), 0
    for first in range(0, n, 4 * N_LANES):
        bits = 0
        for part in range(0, 4 * N_LANES, 2 * N_LANES):
            above = load_lanes(buckets, first + part) - span[0]  # which wraps round if below
            bits |= lane_bits(span[1] - span[0] > above) << part
        bits &= (1 << lesser(n - first, 4 * N_LANES)) - 1
        n_picked = list_bits(bits, first, ids, n_picked)
    return n_picked


@subroutine
def sum_below(criterion: Criterion, screen: Screen, end: int, work: Work, left: Pointer) -> None:
    """Of the entries in the buckets before `end`. `work.whole` is the node's."""
    gauge, units = screen.gauge[0], work.units
    clear(left, sums_width(criterion))
    if not has_one_sum(criterion):
        ids, by_rest = work.sorting.spare, 2 * end > screen.n_used[gauge.lane]
        for i in range(pick(screen, (end, gauge.n_buckets + 1) if by_rest else (0, end), ids)):
            add_entry(criterion, left, units, ids[i])
        if by_rest:
            combine(criterion, left, work.whole, -1, left)
        return
    rows, weight, total, buckets = 0, 0, 0, buckets_of(screen, gauge.lane)
    for id in range(gauge.n_entries if end else 0):
        mask, own = -np.int64(buckets[id] < end), weight_of(criterion, units, id)
        rows, weight = rows + (rows_of(criterion, units, id) & mask), weight + (own & mask)
        total += one_sum_units(criterion, units.targets[id], own) & mask
    left[ROWS], left[WEIGHT] = rows, weight
    set_one_sum(criterion, left, total)
