"""From one feature's histogram: the gain at every bin edge, and the most that each bin can hide.

Bins are taken in groups. Bounding whole groups costs little and rules most of them out, and only
the others are then opened:

    groups   |  OUT  |  OUT  |  OPEN |  OUT  |  WHOLE |
    bins     |               | | | | |       |        |
"""

from __future__ import annotations

import numpy as np

from jtree_kernels.cpu.batch import widths_of
from jtree_kernels.rule.constants import INADMISSIBLE, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    bound_bins,
    complete_head,
    holds_counts,
    with_slack,
)
from jtree_kernels.rule.criteria.sums import cell_width, is_large_enough, prefixes_of, sums_width
from jtree_kernels.rule.records import Allocate, Bins, Judge, Work
from jtree_kernels.runtime.intrinsics import Pointer, at, bits_of, float_of, greater, lesser, select
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.lanes import N_LANES, load_lanes, store_lanes
from jtree_kernels.runtime.primitives import copy

GROUP = 8  # bins
OUT, WHOLE, OPEN_GROUP = range(3)
SEVERAL = -1  # in `Bins.numbers`


def new_bins(criterion: Criterion, n_bins: int, allocate: Allocate) -> Bins:
    n = n_bins + 2
    return Bins(
        groups=allocate(n // GROUP + 1, np.uint8),
        numbers=allocate(n, np.int64),
        is_mixed=allocate(n, np.uint8),
        running=allocate(n * N_LANES, widths_of(criterion).cell_dtype),
        prefixes=allocate(n * sums_width(criterion), np.int64),
        at_edge=allocate(n, np.float64),
        inside=allocate(n, np.float64),
        first=allocate(n, np.float64),
        second=allocate(n, np.float64),
        reach=allocate(n, np.float64),
    )


@inline
def read_cell(criterion: Criterion, cell: Pointer, sums: Pointer) -> None:
    copy(at(sums, sums_width(criterion) - cell_width(criterion)), cell, cell_width(criterion))
    complete_head(criterion, sums, 1)


@inline
def mark_groups(bins: Bins, n_bins: int, state: int) -> None:
    for group in range(-(-n_bins // GROUP)):
        bins.groups[group] = state


@subroutine
def accumulate(criterion: Criterion, cells: Pointer, n_bins: int, bins: Bins) -> int:
    """Fill `bins.numbers` and `bins.prefixes` as `bins.groups` says; return m.

    `n_bins` leaves out that of the missing values.
    """
    width, groups, n_groups, m = cell_width(criterion), bins.groups, -(-n_bins // GROUP), 0
    for group in range(n_groups):
        if groups[group] == OPEN_GROUP:
            for bin in range(group * GROUP, lesser((group + 1) * GROUP, n_bins)):
                bins.numbers[m], m = bin, m + 1
        elif group == 0 or groups[group] != OUT or groups[group - 1] != OUT:
            bins.numbers[m], m = SEVERAL, m + 1
    n_lanes, running = N_LANES if holds_counts(criterion) else N_LANES // 2, bins.running
    for first in range(0, width, n_lanes):  # the last lanes read on into the next cell
        total, j, previous = load_lanes(cells, 0) & 0, 0, WHOLE
        store_lanes(running, 0, total)
        for group in range(n_groups):
            own, n = at(cells, group * GROUP * width + first), lesser(GROUP, n_bins - group * GROUP)
            state = groups[group] + 0
            j += (state == WHOLE) | ((state == OUT) & (previous != OUT))
            if state != OPEN_GROUP and n == GROUP:
                for i in range(GROUP):
                    total = total + load_lanes(own, i * width)
                store_lanes(running, j * n_lanes, total)
            else:
                for i in range(n):
                    total, j = total + load_lanes(own, i * width), j + (state == OPEN_GROUP)
                    store_lanes(running, j * n_lanes, total)
            previous = state
        for k in range(lesser(n_lanes, width - first)):
            prefix = at(bins.prefixes, (sums_width(criterion) - width + first + k) * (m + 1))
            for j in range(m + 1):
                prefix[j] = running[j * n_lanes + k]
    complete_head(criterion, bins.prefixes, m + 1)
    return m


@inline
def holds_rows(bins: Bins, m: int, j: int) -> bool:
    weights = at(bins.prefixes, WEIGHT * (m + 1))
    return weights[j + 1] > weights[j]


@inline
def read_prefix(criterion: Criterion, bins: Bins, m: int, edge: int, sums: Pointer) -> None:
    for k in range(sums_width(criterion)):
        sums[k] = bins.prefixes[k * (m + 1) + edge]


@subroutine
def find_reach(
    criterion: Criterion, judge: Judge, m: int, floor: float, bins: Bins, work: Work
) -> tuple[int, float]:
    """Fill `bins.reach`; return the most promising edge, or 0 if none may be cut, and the top."""
    reach, best_edge, best_gain, slack = bins.reach, 0, INADMISSIBLE, judge.node.slack
    for j in range(m):
        reach[j] = INADMISSIBLE
    for side in range(judge.limits.n_sides):
        bound_bins(criterion, judge, m, side, floor - 2 * slack, bins, work)
        rows, extra_rows, all_rows = prefixes_of(bins, m, ROWS, side, work)
        weights, extra_weight, all_weight = prefixes_of(bins, m, WEIGHT, side, work)
        at_edge = bins.at_edge
        for j in range(m + 1):
            n, weight = rows[j] + extra_rows, weights[j] + extra_weight
            is_open = is_large_enough(judge, n, weight, all_rows, all_weight) & (j > 0)
            at_edge[j] = select(is_open, with_slack(criterion, at_edge[j], slack), INADMISSIBLE)
        for j in range(m):
            has_rows = lesser(rows[j + 1] + extra_rows, all_rows - rows[j] - extra_rows)
            has_weight = lesser(
                weights[j + 1] + extra_weight, all_weight - weights[j] - extra_weight
            )
            is_open = (has_rows >= judge.limits.min_rows) & (has_weight >= judge.limits.min_weight)
            within = select(
                is_open & (bins.is_mixed[j] != 0),
                with_slack(criterion, bins.inside[j], slack),
                INADMISSIBLE,
            )
            reach[j] = greater(greater(within, reach[j]), greater(at_edge[j], at_edge[j + 1]))
        highest = _highest(at_edge, m + 1)
        if highest > best_gain:
            best_edge, best_gain = 1, highest
            while at_edge[best_edge] != highest:
                best_edge += 1
    return best_edge, _highest(reach, m)


@inline
def _highest(gains: Pointer, n: int) -> float:
    """Compared as integers, whose maximum LLVM vectorises; any negative gain counts as none."""
    top = -1
    for j in range(n):
        top = greater(top, bits_of(gains[j]))
    return INADMISSIBLE if top < 0 else float_of(top)
