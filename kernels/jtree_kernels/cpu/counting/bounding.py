"""From a lane's cells to a bound on each cut's gain, so tight that it nearly always has its grade.

architecture.md has the formulas and their margins. On a cut's left are the weight w, the sum l or
P, and Q, the sum of the classes' squared weights. The node has W and T.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.cpu.counting.records import (
    ROWS_MASK,
    WEIGHT_SHIFT,
    Cells,
    mix_width,
    weight_shift,
)
from jtree_kernels.rule.constants import HEAD, INADMISSIBLE, WEIGHT
from jtree_kernels.rule.criteria.hooks import gain_per_deviation, one_sum_of
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Summary
from jtree_kernels.runtime.intrinsics import Pointer, at, bit_length, greater
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.lanes import (
    Lanes,
    converted,
    greatest,
    lane_at,
    load_four,
    load_lanes,
    load_pair,
    maximum,
    pair_of,
    spread_four,
    store_lanes,
    sums_across,
    unzipped,
    viewed,
    where,
)

_ROUNDING = 2.0**-48


class Whole(NamedTuple):
    """What the bounds need of the node."""

    weight: float
    sum: float  # T or, with mixes, S: the node's own Q
    dropped: int  # low bits of every sum, so that the rest fit a float's 52
    factor: float
    slack: float
    least_rows: int  # of a left side
    most_rows: int


@inline
def whole_of(problem: Problem, summary: Summary) -> Whole:
    criterion, node, totals = problem.criterion, summary.node, summary.totals
    total, min_rows = one_sum_of(criterion, totals), greater(problem.rule.min_rows_leaf, 1)
    shift, has_mixes = weight_shift(node), mix_width(criterion) > 0
    if has_mixes:
        total = 0
        for label in range(criterion.n_classes):
            total += (totals[HEAD + label] >> shift) * (totals[HEAD + label] >> shift)
    dropped = greater(bit_length(total) - 52, 0)
    factor = gain_per_deviation(criterion) * (1 << 2 * dropped) / totals[WEIGHT]
    sums = float(totals[WEIGHT] >> shift), float(total if has_mixes else total >> dropped)
    factor = node.weight_scale if has_mixes else factor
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
def _squared(four: Lanes) -> Lanes:
    return converted(four, np.float64) * converted(four, np.float64)


@inline
def _write_squares(cells: Cells, n_cells: int, side: int, out: Pointer) -> None:
    """Q of the cut after each cell."""
    width = cells.width
    for k in range(0, width, 4):
        fourth = load_four(cells.mixes, k) * side
        for j in range(0, n_cells, 4):
            mixes = at(cells.mixes, (j + 1) * width + k)
            first = fourth + load_four(mixes, 0)
            second = first + load_four(mixes, width)
            third = second + load_four(mixes, 2 * width)
            fourth = third + load_four(mixes, 3 * width)
            some = sums_across(_squared(first), _squared(second), _squared(third), _squared(fourth))
            store_lanes(out, j, some + load_lanes(out, j) if k else some)


@inline
def bound_thresholds(whole: Whole, cells: Cells, n_cells: int, bounds: Pointer) -> float:
    """The cut after each cell, with the missing entries right and then left; return the top."""
    pairs, tops, missing_rows = (
        at(cells.pairs, 2),
        spread_four(INADMISSIBLE),
        cells.pairs[0] & ROWS_MASK,
    )
    fourth, least_rows = pair_of(0, 0), whole.least_rows
    raised, unsplit = whole.sum + 2 * _ROUNDING * whole.weight**2, whole.sum / whole.weight
    for side in range(2 if missing_rows else 1):
        out = at(bounds, side * n_cells)
        if side:  # alone on the left they would repeat the last cut
            fourth, least_rows = load_pair(cells.pairs, 0), greater(least_rows, missing_rows + 1)
        _write_squares(cells, n_cells, side, out)
        for j in range(0, n_cells, 4):
            first = fourth + load_pair(pairs, 2 * j)
            second = first + load_pair(pairs, 2 * j + 2)
            third = second + load_pair(pairs, 2 * j + 4)
            fourth = third + load_pair(pairs, 2 * j + 6)
            heads, sums = unzipped(first, second, third, fourth)
            rows, weights = heads & ROWS_MASK, _as_floats(heads >> WEIGHT_SHIFT)
            both = weights * (whole.weight - weights)
            if cells.width:
                rest = raised - _as_floats(sums >> whole.dropped) * (2 << whole.dropped)
                gains = (load_lanes(out, j) * whole.weight + weights * rest) / both - unsplit
            else:
                spread = _spread_of(whole, weights, sums)
                gains = spread * spread / both
            is_closed = (least_rows > rows) | (rows > whole.most_rows)
            gains = where(is_closed, INADMISSIBLE, gains * whole.factor + whole.slack)
            store_lanes(out, j, gains)
            tops = maximum(gains, tops)
    return greatest(tops)


@inline
def bound_subsets(whole: Whole, cells: Cells, n_cells: int) -> float:
    """No two subsets gain more than a child for each level would."""
    nothing, gains = pair_of(0, 0), spread_four(0.0)
    pairs, heaviest = (load_pair(cells.pairs, 0), nothing, nothing, nothing), gains
    for j in range(0, n_cells + 4, 4):
        heads, sums = unzipped(pairs[0], pairs[1], pairs[2], pairs[3])
        weights = _as_floats(heads >> WEIGHT_SHIFT)
        spread, heaviest = _spread_of(whole, weights, sums), maximum(weights, heaviest)
        gains = gains + spread * spread / maximum(weights, 1.0)
        own = at(cells.pairs, 2 * j + 2)
        pairs = load_pair(own, 0), load_pair(own, 2), load_pair(own, 4), load_pair(own, 6)
    gain = lane_at(sums_across(gains, gains, gains, gains), 0) / whole.weight
    if cells.width:
        gain = _purity_of_levels(cells, n_cells) * (1 + _ROUNDING * 16) - whole.sum / whole.weight
    gain = gain * whole.factor * (1 + _ROUNDING * 16) + whole.slack
    return gain if greatest(heaviest) < whole.weight else INADMISSIBLE


@inline
def _purity_of_levels(cells: Cells, n_cells: int) -> float:
    """The sum of their Q/w."""
    purities = spread_four(0.0)
    for j in range(n_cells + 1):
        weight = cells.pairs[2 * j] >> WEIGHT_SHIFT
        for k in range(0, cells.width if weight else 0, 4):
            purities = purities + _squared(load_four(cells.mixes, j * cells.width + k)) / weight
    return lane_at(sums_across(purities, purities, purities, purities), 0)
