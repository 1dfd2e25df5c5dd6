"""From one feature's histogram: the gain at every bin edge, and the most that each bin can hide.

    edge    0      1      2   ...   m        only the m bins that hold rows are kept
    bin        0      1      2 ...

The loops run over bins, one sum at a time, so that they vectorise. docs/architecture.md proves
the bounds.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.large.histogram import cell_width, holds_counts
from jtree_kernels.cpu.rule.cuts import Limits, is_large_enough
from jtree_kernels.cpu.rule.impurity import (
    INADMISSIBLE,
    agreement_gain,
    class_term,
    cost_of_terms,
    separation,
)
from jtree_kernels.cpu.rule.sums import NEITHER_SIDE, clear, copy
from jtree_kernels.cpu.rule.task import (
    ROWS,
    SLOTS,
    SQUARES,
    WEIGHT,
    Agreement,
    Error,
    Poisson,
    SquaredError,
    Task,
    sums_width,
)
from jtree_kernels.cpu.rule.workspace import Work
from jtree_kernels.cpu.runs.screens import EPSILON, squared_error_factor
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    bits_of,
    float_of,
    given,
    greater,
    lesser,
    or_one,
    select,
)
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant


class Bins(NamedTuple):
    numbers: Array  # of the bins that hold rows
    prefixes: Array  # (sums, m + 1): the sums left of each edge
    at_edge: Array  # gains, for one side of the missing rows
    inside: Array
    first: Array  # partial results, by edge
    second: Array
    reach: Array  # the most that a cut inside or beside each bin can gain
    is_mixed: Array  # the bin may hold several values


@by_type
def _uncounted(task: Task, counts: Pointer, stride: int) -> int:
    """Of the rows in some class counts, those that ROWS leaves out."""
    return 0


@variant(_uncounted, Agreement)
def _(task: Task, counts: Pointer, stride: int) -> int:
    return counts[NEITHER_SIDE * stride]


@inline
def cell_weight(task: Task, cell: Pointer) -> int:
    if not holds_counts(task):
        return cell[WEIGHT] + 0
    if task.n_classes == 2:
        return cell[0] + cell[1]
    weight = 0
    for label in range(task.n_classes):
        weight += cell[label]
    return weight


@inline
def read_cell(task: Task, cell: Pointer, sums: Pointer) -> None:
    copy(at(sums, sums_width(task) - cell_width(task)), cell, cell_width(task))
    if holds_counts(task):
        sums[WEIGHT] = cell_weight(task, cell)
        sums[ROWS] = sums[WEIGHT] - _uncounted(task, cell, 1)


@subroutine
def accumulate(task: Task, cells: Pointer, n_bins: int, bins: Bins) -> int:
    """Fill `bins.numbers` and `bins.prefixes`, without the missing values' bin; return m."""
    width, numbers, m = cell_width(task), bins.numbers, 0
    for bin in range(n_bins - 1):
        numbers[m] = bin
        m += cell_weight(task, at(cells, bin * width)) > 0
    for slot in range(width):
        prefix, total = at(bins.prefixes, (sums_width(task) - width + slot) * (m + 1)), 0
        prefix[0] = 0
        for j in range(m):
            total += cells[numbers[j] * width + slot]
            prefix[j + 1] = total
    if holds_counts(task):
        rows, weights = at(bins.prefixes, ROWS * (m + 1)), at(bins.prefixes, WEIGHT * (m + 1))
        clear(weights, m + 1)
        for label in range(task.n_classes):
            prefix = at(bins.prefixes, (SLOTS + label) * (m + 1))
            for j in range(m + 1):
                weights[j] += prefix[j]
        for j in range(m + 1):
            rows[j] = weights[j] - _uncounted(task, at(bins.prefixes, SLOTS * (m + 1) + j), m + 1)
    return m


@inline
def read_prefix(task: Task, bins: Bins, m: int, edge: int, sums: Pointer) -> None:
    for slot in range(sums_width(task)):
        sums[slot] = bins.prefixes[slot * (m + 1) + edge]


@inline
def _column(bins: Bins, m: int, slot: int, side: int, work: Work) -> tuple[Pointer, int, int]:
    """One sum's prefixes, what the missing rows add to them on this side, and its whole."""
    return at(bins.prefixes, slot * (m + 1)), side * work.missing[slot], work.whole[slot]


@inline
def _class_cost(task: Task, own: int, weight: int) -> float:
    return cost_of_terms(task, class_term(task, float(own), float(weight - own)), float(weight))


@by_type
def _bound_side(
    task: Task,
    node: Record,
    limits: Limits,
    m: int,
    side: int,
    floor: float,
    bins: Bins,
    work: Work,
) -> None:
    """Fill `bins.at_edge` and `bins.inside`. Bounds below `floor` need not be tight."""
    weights, extra_weight, all_weight = _column(bins, m, WEIGHT, side, work)
    on_left, on_right, inside = bins.first, bins.second, bins.inside
    n_slots, cost = task.n_classes * or_one(task.outputs), limits.cost
    clear(on_left, m + 1)
    clear(on_right, m + 1)
    for slot in range(SLOTS, SLOTS + n_slots):
        prefix, extra, total = _column(bins, m, slot, side, work)
        for j in range(m + 1 if total else 0):
            own, weight = prefix[j] + extra, weights[j] + extra_weight
            on_left[j] += class_term(task, float(own), float(weight - own))
            on_right[j] += class_term(
                task, float(total - own), float(all_weight - weight - total + own)
            )
    for j in range(m + 1):
        weight = weights[j] + extra_weight
        on_left[j] = cost_of_terms(task, on_left[j], float(weight))
        on_right[j] = cost_of_terms(task, on_right[j], float(all_weight - weight))
        bins.at_edge[j] = cost - (on_left[j] + on_right[j])
    n_open = 0
    for j in range(m):  # the bin's rows are set aside at no cost
        inside[j] = cost - (on_left[j] + on_right[j + 1])
        n_open += (inside[j] >= floor) & (bins.is_mixed[j] != 0)
    if n_open == 0:
        return
    remaining = bins.first  # each class goes wholly to one side, and all others to the other
    clear(remaining, m)
    for slot in range(SLOTS, SLOTS + n_slots):
        prefix, extra, total = _column(bins, m, slot, side, work)
        for j in range(m if total else 0):
            before, through = prefix[j] + extra, prefix[j + 1] + extra
            others_before = weights[j] + extra_weight - before
            others_through = weights[j + 1] + extra_weight - through
            goes_left = _class_cost(task, through, through + others_before)
            goes_left += _class_cost(task, total - through, all_weight - through - others_before)
            goes_right = _class_cost(task, before, before + others_through)
            goes_right += _class_cost(task, total - before, all_weight - before - others_through)
            remaining[j] += lesser(goes_left, goes_right)
    for j in range(m):
        inside[j] = lesser(inside[j], cost - remaining[j])


@variant(_bound_side, Error)
def _(
    task: Task,
    node: Record,
    limits: Limits,
    m: int,
    side: int,
    floor: float,
    bins: Bins,
    work: Work,
) -> None:
    on_left, on_right, all_weight = bins.first, bins.second, work.whole[WEIGHT]
    for j in range(m + 1):
        bins.at_edge[j] = bins.inside[j] = limits.cost
    for output in range(or_one(task.outputs)):
        clear(on_left, m + 1)
        clear(on_right, m + 1)
        for slot in range(SLOTS + output * task.n_classes, SLOTS + (output + 1) * task.n_classes):
            prefix, extra, total = _column(bins, m, slot, side, work)
            for j in range(m + 1):
                on_left[j] = greater(on_left[j], float(prefix[j] + extra))
                on_right[j] = greater(on_right[j], float(total - prefix[j] - extra))
        rounding = 4 * EPSILON * all_weight if given(task.weighted) else 0.0
        for j in range(m + 1):
            bins.at_edge[j] += on_left[j] + on_right[j] - all_weight + rounding
        for j in range(m):  # the bin's rows count on both sides
            bins.inside[j] += on_left[j + 1] + on_right[j] - all_weight + rounding


@variant(_bound_side, Agreement)
def _(
    task: Task,
    node: Record,
    limits: Limits,
    m: int,
    side: int,
    floor: float,
    bins: Bins,
    work: Work,
) -> None:
    lefts, _, all_left = _column(bins, m, SLOTS, side, work)
    rights, _, all_right = _column(bins, m, SLOTS + 1, side, work)
    for j in range(m + 1):
        bins.at_edge[j] = agreement_gain(lefts[j] - rights[j], all_left, all_right, limits.cost)
    for j in range(m):
        bins.inside[j] = greater(
            agreement_gain(lefts[j + 1] - rights[j], all_left, all_right, limits.cost),
            agreement_gain(lefts[j] - rights[j + 1], all_left, all_right, limits.cost),
        )


@inline
def _apart(centred: float, left_weight: float, right_weight: float) -> float:
    """The gain of a cut whose left side has this centred sum; infinite if a side is empty."""
    product = left_weight * right_weight
    return select(product > 0, centred * centred * (left_weight + right_weight) / product, math.inf)


@variant(_bound_side, SquaredError, Poisson)
def _(
    task: Task,
    node: Record,
    limits: Limits,
    m: int,
    side: int,
    floor: float,
    bins: Bins,
    work: Work,
) -> None:
    weights, extra_weight, all_weight = _column(bins, m, WEIGHT, side, work)
    clear(bins.at_edge, m + 1)
    clear(bins.inside, m)
    centred, square_unit = bins.first, 1.0 / node.square_scale
    for output in range(or_one(task.outputs)):
        sums, extra, total = _column(bins, m, SLOTS + 2 * output, side, work)
        squares = at(bins.prefixes, (SLOTS + 2 * output + SQUARES) * (m + 1))
        factor = squared_error_factor(task, node, limits.centres, work.whole, output)
        mean, per_weight = total / all_weight, 1.0 / all_weight
        rounding = 2.0 * (node.end - node.start)  # of the entries' squares, in their units
        for j in range(m + 1):
            left_sum, weight = sums[j] + extra, weights[j] + extra_weight
            w_left, w_right = float(weight), float(all_weight - weight)
            centred[j] = (left_sum * w_right - (total - left_sum) * w_left) * per_weight
            bins.at_edge[j] += separation(left_sum, weight, total, all_weight) * per_weight * factor
        for j in range(m):
            w_left, w_bin = float(weights[j] + extra_weight), float(weights[j + 1] - weights[j])
            w_right = float(all_weight - weights[j + 1] - extra_weight)
            bin_sum = float(sums[j + 1] - sums[j])
            spread = (float(squares[j + 1] - squares[j]) + rounding) * square_unit
            spread = (spread + mean * mean * w_bin) * (1 + 16 * EPSILON) - 2 * mean * bin_sum
            set_aside = spread + centred[j] * centred[j] / greater(w_left, 1.0)
            set_aside += centred[j + 1] * centred[j + 1] / greater(w_right, 1.0)
            # No part of the bin moves the centred sum further than this from zero.
            farthest = (abs(centred[j] + centred[j + 1]) + math.sqrt(w_bin * spread)) / 2
            lighter = lesser(w_left, w_right)
            corner = _apart(farthest, lighter, w_left + w_right + w_bin - lighter)
            bins.inside[j] += lesser(corner, set_aside) * factor


@subroutine
def bound_bins(
    task: Task, node: Record, limits: Limits, m: int, floor: float, bins: Bins, work: Work
) -> tuple[int, float]:
    """Fill `bins.reach`; return the most promising edge, or 0 if none may be cut, and the top."""
    reach, best_edge, best_gain, slack = bins.reach, 0, INADMISSIBLE, node.slack
    for j in range(m):
        reach[j] = INADMISSIBLE
    for side in range(limits.n_sides):
        _bound_side(task, node, limits, m, side, floor - 2 * slack, bins, work)
        rows, extra_rows, all_rows = _column(bins, m, ROWS, side, work)
        weights, extra_weight, all_weight = _column(bins, m, WEIGHT, side, work)
        at_edge = bins.at_edge
        for j in range(m + 1):
            n, weight = rows[j] + extra_rows, weights[j] + extra_weight
            is_open = is_large_enough(limits, n, weight, all_rows, all_weight) & (j > 0)
            at_edge[j] = select(is_open, _raised(task, at_edge[j], slack), INADMISSIBLE)
        for j in range(m):
            has_rows = lesser(rows[j + 1] + extra_rows, all_rows - rows[j] - extra_rows)
            has_weight = lesser(
                weights[j + 1] + extra_weight, all_weight - weights[j] - extra_weight
            )
            is_open = (has_rows >= limits.min_rows) & (has_weight >= limits.min_weight)
            within = select(
                is_open & (bins.is_mixed[j] != 0),
                _raised(task, bins.inside[j], slack),
                INADMISSIBLE,
            )
            reach[j] = greater(greater(within, reach[j]), greater(at_edge[j], at_edge[j + 1]))
        highest = _highest(at_edge, m + 1)
        if highest > best_gain:
            best_edge, best_gain = 1, highest
            while at_edge[best_edge] != highest:
                best_edge += 1
    return best_edge, _highest(reach, m)


@by_type
def _raised(task: Task, gain: float, slack: float) -> float:
    return greater(gain, 0.0) + slack


@variant(_raised, Agreement)
def _(task: Task, gain: float, slack: float) -> float:
    return gain


@inline
def _highest(gains: Pointer, n: int) -> float:
    """Compared as integers, whose maximum LLVM vectorises; any negative gain counts as none."""
    top = -1
    for j in range(n):
        top = greater(top, bits_of(gains[j]))
    return INADMISSIBLE if top < 0 else float_of(top)
