"""One feature's best cut in one node. A feature's cells here are running sums over its codes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.boosting.bins import between, code_of
from jtree_kernels.rule.boosting.gains import (
    Units,
    Whole,
    bounded_gain,
    free_gain,
    level_key,
    may_gain_more,
    rows_in,
)
from jtree_kernels.rule.boosting.interface import Bins
from jtree_kernels.rule.boosting.records import CELL, GRADIENT, LEARNED_GAPS, MASS, SET_WORDS
from jtree_kernels.runtime.intrinsics import Pointer, at, bits_of, float_of, greater, select
from jtree_kernels.runtime.jit import inline, subroutine

_NO_BETTER = -1


class Scratch(NamedTuple):
    """One thread's. `gains` has room for every code, and the others for every level."""

    gains: Array  # as their bits, whose maximum vectorises
    keys: Array
    codes: Array
    order: Array
    ordered: Array  # running sums, in that order


class _Scan(NamedTuple):
    """The cuts after each of `n` cells, with some other rows on their left."""

    cells: Pointer
    n: int
    extra_gradient: int
    extra_mass: int
    trend: int


@inline
def _large_enough(units: Units, whole: Whole, scan: _Scan) -> tuple[int, int]:
    """The start and end of the cuts that leave enough rows on both sides. Two bisections."""
    least = units.min_rows - rows_in(units, scan.extra_mass)
    most = least + rows_in(units, whole.mass) - 2 * units.min_rows
    masses, start, end, n = at(scan.cells, MASS), 0, 0, scan.n + 1
    while n > 1:
        half = n >> 1
        start = select(
            rows_in(units, masses[CELL * (start + half - 1)]) < least, start + half, start
        )
        end = select(rows_in(units, masses[CELL * (end + half - 1)]) <= most, end + half, end)
        n -= half
    return start, end


@inline
def _left_of(scan: _Scan, position: int) -> tuple[int, int]:
    cell = at(scan.cells, CELL * position)
    return cell[GRADIENT] + scan.extra_gradient, cell[MASS] + scan.extra_mass


@subroutine
def _improve(units: Units, whole: Whole, scan: _Scan, gains: Pointer, best: Record) -> int:
    """If one of the cuts gains more than `best`, note the first such and return its position."""
    (start, end), top, to_beat = _large_enough(units, whole, scan), 0, best.gain
    if units.is_monotonic:
        for i in range(start, end):
            gradient, mass = _left_of(scan, i)
            gains[i] = gain = bits_of(bounded_gain(units, whole, gradient, mass, scan.trend))
            top = greater(top, gain)
    else:
        n_promising = 0
        for i in range(start, end):
            gradient, mass = _left_of(scan, i)
            n_promising += may_gain_more(units, whole, gradient, mass, to_beat)
        for i in range(start, end if n_promising else start):
            gradient, mass = _left_of(scan, i)
            gains[i] = gain = bits_of(free_gain(units, whole, gradient, mass))
            top = greater(top, gain)
    if float_of(top) <= to_beat:
        return _NO_BETTER
    position = start
    while gains[position] != top:
        position += 1
    best.gain = float_of(top)
    best.left_gradient, best.left_mass = _left_of(scan, position)
    return position


@inline
def _sums_of(cells: Pointer, code: int) -> tuple[int, int]:
    own = at(cells, CELL * code)
    if code == 0:
        return own[GRADIENT], own[MASS]
    before = at(cells, CELL * (code - 1))
    return own[GRADIENT] - before[GRADIENT], own[MASS] - before[MASS]


@inline
def _larger_child(units: Units, whole: Whole, cut: Record) -> int:
    return np.int64(2 * rows_in(units, cut.left_mass) <= rows_in(units, whole.mass))


@inline
def search_thresholds(
    units: Units, whole: Whole, feature: Record, cells: Pointer, scratch: Scratch, best: Record
) -> bool:
    """Gaps go right, then left. After the last bin, only they are on the right."""
    n_bins, is_better = feature.n_bins + 0, False
    gap_gradient, gap_mass = _sums_of(cells, n_bins)
    for side in range(2 if gap_mass else 1):
        scan = _Scan(cells, n_bins, side * gap_gradient, side * gap_mass, feature.trend + 0)
        position = _improve(units, whole, scan, scratch.gains, best)
        if position != _NO_BETTER:
            is_better, best.last_left, best.missing_child = True, position, 1 - side
    if is_better and not gap_mass:
        best.missing_child = _larger_child(units, whole, best)
    return is_better


@inline
def settle_threshold(bins: Bins, feature: Record, cells: Pointer, cut: Record) -> None:
    """Decide for rows that the node does not have: gaps, and values between its two sides."""
    n_bins, first_right = feature.n_bins + 0, cut.last_left + 1
    if bins.is_exact:
        while first_right < n_bins and not _sums_of(cells, first_right)[MASS]:
            first_right += 1
        values, last_left = at(bins.edges, feature.first_edge), cut.last_left
        cut.last_left = n_bins - 1
        if first_right < n_bins:
            cut.below, cut.above = values[last_left], values[first_right]
            threshold = between(cut.below, cut.above)
            code = code_of(values, n_bins, threshold)
            cut.last_left = code - (values[code] > threshold)
    if feature.gap_code != LEARNED_GAPS and not _sums_of(cells, n_bins)[MASS]:
        cut.missing_child = feature.gap_code > cut.last_left


@inline
def _order_levels(units: Units, whole: Whole, cells: Pointer, n_codes: int, out: Scratch) -> int:
    """Fill `order` and `ordered` with the codes that the node has; return how many."""
    keys, n = out.keys, 0
    for code in range(n_codes):
        gradient, mass = _sums_of(cells, code)
        if mass:
            keys[n], out.codes[n] = level_key(units, whole, gradient, mass), code
            n += 1
    for i in range(n):  # counting has no branches to mispredict
        rank = 0
        for other in range(n):
            rank += (keys[other] < keys[i]) | ((keys[other] == keys[i]) & (other < i))
        out.order[rank] = out.codes[i]
    all_gradient, all_mass = 0, 0
    for i in range(n):
        gradient, mass = _sums_of(cells, out.order[i])
        all_gradient, all_mass = all_gradient + gradient, all_mass + mass
        out.ordered[CELL * i + GRADIENT], out.ordered[CELL * i + MASS] = all_gradient, all_mass
    return n


@subroutine
def search_subsets(
    units: Units, whole: Whole, feature: Record, cells: Pointer, scratch: Scratch, best: Record
) -> bool:
    """Gaps count as a level."""
    n_bins, sides = feature.n_bins + 0, scratch.codes
    n = _order_levels(units, whole, cells, n_bins + 1, scratch)
    position = _improve(units, whole, _Scan(scratch.ordered, n, 0, 0, 0), scratch.gains, best)
    if position == _NO_BETTER:
        return False
    for i in range(n):
        sides[scratch.order[i]] = i > position
    for word in range(SET_WORDS):
        best.listed[word] = best.on_right[word] = 0
    for code in range(n_bins):
        if _sums_of(cells, code)[MASS]:
            best.listed[code >> 6] |= 1 << (code & 63)
            best.on_right[code >> 6] |= sides[code] << (code & 63)
    has_gaps = _sums_of(cells, n_bins)[MASS] != 0
    best.missing_child = sides[n_bins] if has_gaps else _larger_child(units, whole, best)
    return True
