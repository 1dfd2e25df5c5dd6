"""From a lane's cells to a bound on each cut's gain, so tight that it nearly always has its grade.

A left side of weight w and sum l gains a multiple of (l·W - w·T)² / (w·(W - w)), where W and T are
the node's. Each product errs by less than 2^-50 of W·T, also as the criterion works it out.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.cpu.counting.records import ROWS_MASK, WEIGHT_SHIFT, Counter, weight_shift
from jtree_kernels.rule.constants import INADMISSIBLE, WEIGHT
from jtree_kernels.rule.criteria.hooks import gain_per_deviation, one_sum_of
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Summary
from jtree_kernels.runtime.intrinsics import at, bit_length, greater
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.lanes import (
    Lanes,
    greatest,
    lane_at,
    load_pair,
    maximum,
    pair_of,
    spread_four,
    store_lanes,
    unzipped,
    viewed,
    where,
)

_ROUNDING = 2.0**-48  # of W·T


class Whole(NamedTuple):
    """What the bounds need of the node."""

    weight: float
    sum: float
    dropped: int  # low bits of every sum, so that the rest fit a float's 52
    factor: float
    slack: float
    least_rows: int  # of a left side
    most_rows: int


@inline
def whole_of(problem: Problem, summary: Summary) -> Whole:
    criterion, node, totals = problem.criterion, summary.node, summary.totals
    total, min_rows = one_sum_of(criterion, totals), greater(problem.rule.min_rows_leaf, 1)
    dropped = greater(bit_length(total) - 52, 0)
    factor = gain_per_deviation(criterion) * (1 << 2 * dropped) / totals[WEIGHT]
    sums = float(totals[WEIGHT] >> weight_shift(node)), float(total >> dropped)
    return Whole(sums[0], sums[1], dropped, factor, node.slack, min_rows, node.n_entries - min_rows)


@inline
def _as_floats(numbers: Lanes) -> Lanes:
    """Of int64s from 0 to 2^52, which AVX2 has no instruction for."""
    return viewed(numbers | 0x433 << 52, np.float64) - 2.0**52


@inline
def _spread_of(whole: Whole, weights: Lanes, sums: Lanes) -> Lanes:
    """At least |l·W - w·T|."""
    spread = _as_floats(sums >> whole.dropped) * whole.weight - weights * whole.sum
    return maximum(spread, 0 - spread) + whole.weight * whole.sum * _ROUNDING


@inline
def bound_thresholds(whole: Whole, counter: Counter, lane: Record) -> float:
    """The cut after each cell, with the missing entries right and then left; return the top."""
    cells, tops = at(counter.cells, 2 * lane.first), spread_four(INADMISSIBLE)
    fourth, least_rows = load_pair(cells, 0) & 0, whole.least_rows
    for side in range(2 if lane.missing_head else 1):
        out = at(counter.bounds, 2 * lane.first + side * lane.n_cells)
        if side:  # alone on the left they would repeat the last cut
            fourth = pair_of(lane.missing_head, lane.missing_sum)
            least_rows = greater(least_rows, (lane.missing_head & ROWS_MASK) + 1)
        for j in range(0, lane.n_cells, 4):
            first = fourth + load_pair(cells, 2 * j)
            second = first + load_pair(cells, 2 * j + 2)
            third = second + load_pair(cells, 2 * j + 4)
            fourth = third + load_pair(cells, 2 * j + 6)
            heads, sums = unzipped(first, second, third, fourth)
            rows, weights = heads & ROWS_MASK, _as_floats(heads >> WEIGHT_SHIFT)
            spread = _spread_of(whole, weights, sums)
            gains = spread * spread / (weights * (whole.weight - weights))
            is_closed = (least_rows > rows) | (rows > whole.most_rows)
            gains = where(is_closed, INADMISSIBLE, gains * whole.factor + whole.slack)
            store_lanes(out, j, gains)
            tops = maximum(gains, tops)
    return greatest(tops)


@inline
def bound_subsets(whole: Whole, counter: Counter, lane: Record) -> float:
    """No two subsets gain more than a child for each level would."""
    cells, gains = at(counter.cells, 2 * lane.first), spread_four(0.0)
    missing = pair_of(lane.missing_head, lane.missing_sum)
    pairs, heaviest = (missing, missing & 0, missing & 0, missing & 0), gains
    for j in range(0, lane.n_cells + 4, 4):
        heads, sums = unzipped(pairs[0], pairs[1], pairs[2], pairs[3])
        weights = _as_floats(heads >> WEIGHT_SHIFT)
        spread = _spread_of(whole, weights, sums)
        gains, heaviest = (
            gains + spread * spread / maximum(weights, 1.0),
            maximum(weights, heaviest),
        )
        own = at(cells, 2 * j)
        pairs = load_pair(own, 0), load_pair(own, 2), load_pair(own, 4), load_pair(own, 6)
    gain = (lane_at(gains, 0) + lane_at(gains, 1)) + (lane_at(gains, 2) + lane_at(gains, 3))
    gain = gain * whole.factor / whole.weight * (1 + _ROUNDING * 16) + whole.slack
    return gain if greatest(heaviest) < whole.weight else INADMISSIBLE
