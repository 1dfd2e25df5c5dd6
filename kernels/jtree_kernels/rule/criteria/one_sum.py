"""A bound on a whole list's best fall in squared error, at the least cost per entry.

It serves Gini too, which for two classes is twice the squared error of one's indicator.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.constants import EPSILON, INADMISSIBLE, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    gain_per_deviation,
    one_sum_of,
    one_sum_units,
)
from jtree_kernels.rule.criteria.sums import may_cut, rows_of, separation, weight_of
from jtree_kernels.rule.records import Allocate, Judge, Summary, Work
from jtree_kernels.rule.runs import ID_MASK, keys_differ
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    bits_of,
    float_of,
    given,
    greater,
    lesser,
    select,
)
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.lanes import (
    lane_at,
    load_lanes,
    look_up_four,
    maximum,
    spread_four,
    sums_from_last,
    where,
)

_LOOSEST = 1e-3  # of the cost: weights that need a wider margin leave the work to `bound_cuts`


class Deviations(NamedTuple):
    """What all the lists of the node at hand have in common."""

    amounts: Array  # by id: what the entry adds to the sum, less its weight times the mean
    weights: Array  # by id
    factors: Array  # by position: 1 / (left rows x right rows)
    reciprocals: Array  # 1 / i
    margin: Array  # one number, which covers a bound's rounding


@lru_cache(1)
def _reciprocals(n: int) -> Array:
    return 1 / np.maximum(np.arange(n), 1)


def reciprocals(n: int) -> Array:
    """1 / i up to `n` at least."""
    return _reciprocals(max(n + 1, 2**12))


def new_deviations(criterion: Criterion, n: int, allocate: Allocate) -> Deviations:
    n_weights, n_factors = (n, 0) if criterion.weighted else (0, n)
    by_entry = (allocate(length, np.float64) for length in (n, n_weights, n_factors))
    return Deviations(*by_entry, reciprocals(n), allocate(1, np.float64))


@inline
def prepare_deviations(criterion: Criterion, summary: Summary, ids: Pointer, work: Work) -> None:
    node, totals, n, out = summary.node, summary.totals, summary.node.n_entries, work.private
    mean, lightest = one_sum_of(criterion, totals) / totals[WEIGHT], totals[WEIGHT]
    for i in range(n):
        weight = weight_of(criterion, work.units, ids[i])
        amount = one_sum_units(criterion, work.units.targets[ids[i]], weight)
        out.amounts[ids[i]] = amount - mean * weight
        if given(criterion.weighted):
            out.weights[ids[i]], lightest = weight, lesser(weight, lightest)
        else:
            out.factors[i] = out.reciprocals[i + 1] * out.reciprocals[n - 1 - i]
    # The running sums lose a little with each entry, which counts for most beside a light side.
    spread = totals[WEIGHT] / lightest
    out.margin[0] = node.slack * (1 + math.sqrt(spread) * n / 8)
    if given(criterion.weighted):
        out.margin[0] += node.cost * spread * n * 2 * EPSILON


@inline
def lowest_group(run: Pointer, margin: int) -> int:
    """The greatest word that no cut has above it.

    Lists are read downwards as far as this, which skips the zeros of sparse features.
    """
    return run[margin - 1] | ID_MASK


@inline
def may_cut_before(run: Pointer, i: int, n: int, margin: int) -> bool:
    return keys_differ(run[i - 1], run[i]) & (i <= n - margin)


@inline
def raise_top(top: float, score: float, is_open: bool) -> float:
    """By arithmetic, since LLVM would make a branch of a choice."""
    factor = np.float64(is_open)
    return greater(score * factor + (factor - 1), top)


@inline
def _top_from_above(
    criterion: Criterion, summary: Summary, run: Pointer, margin: int, own: Deviations
) -> float:
    """The highest score: a side's deviation squared, over the product of the sides' weights."""
    n, lowest, all_weight = (
        summary.node.n_entries,
        lowest_group(run, margin),
        float(summary.totals[WEIGHT]),
    )
    deviation, weight, top, i = 0.0, 0.0, INADMISSIBLE, n - margin
    for above in range(i + 1, n):
        deviation += own.amounts[run[above] & ID_MASK]
        weight += own.weights[run[above] & ID_MASK] if given(criterion.weighted) else 0.0
    if i >= margin + 8:
        deviations, weights, tops = spread_four(deviation), spread_four(weight), spread_four(top)
        while i >= margin + 3 and run[i] > lowest:
            deviations = sums_from_last(look_up_four(own.amounts, run, i - 3), deviations)
            if given(criterion.weighted):
                weights = sums_from_last(look_up_four(own.weights, run, i - 3), weights)
                scores = deviations * deviations / (weights * (all_weight - weights))
            else:
                scores = deviations * deviations * load_lanes(own.factors, i - 4)
            are_open = load_lanes(run, i - 3) ^ load_lanes(run, i - 4) > ID_MASK
            tops, i = maximum(where(are_open, scores, INADMISSIBLE), tops), i - 4
        deviation, weight = lane_at(deviations, 0), lane_at(weights, 0)
        for lane in range(4):
            top = greater(lane_at(tops, lane), top)
    while run[i] > lowest:
        deviation += own.amounts[run[i] & ID_MASK]
        if given(criterion.weighted):
            weight += own.weights[run[i] & ID_MASK]
            score = deviation * deviation / (weight * (all_weight - weight))
        else:
            score = deviation * deviation * own.factors[i - 1]
        top, i = raise_top(top, score, keys_differ(run[i - 1], run[i])), i - 1
    return top


@inline
def _top_from_both_ends(n: int, run: Pointer, margin: int, own: Deviations) -> float:
    """The same without weights or ties. Two sums, as each addition waits for the last."""
    from_above, from_below, top = 0.0, 0.0, INADMISSIBLE
    for i in range(margin - 1):
        from_above += own.amounts[run[n - 1 - i] & ID_MASK]
        from_below += own.amounts[run[i] & ID_MASK]
    for i in range(margin - 1, n >> 1):
        from_above += own.amounts[run[n - 1 - i] & ID_MASK]
        from_below += own.amounts[run[i] & ID_MASK]
        top = greater(
            greater(from_above * from_above, from_below * from_below) * own.factors[i], top
        )
    return top


@inline
def bound_by_deviations(
    criterion: Criterion,
    summary: Summary,
    run: Pointer,
    margin: int,
    has_ties: bool,
    own: Deviations,
) -> float:
    """`bound_list` for a gain that is a multiple of the fall in squared error."""
    if given(criterion.weighted) and own.margin[0] > summary.node.cost * _LOOSEST:
        return math.inf
    if has_ties or given(criterion.weighted):
        top = _top_from_above(criterion, summary, run, margin, own)
    else:
        top = _top_from_both_ends(summary.node.n_entries, run, margin, own)
    factor = gain_per_deviation(criterion) * float(summary.totals[WEIGHT])
    return top if top < 0 else top * factor + own.margin[0]


@inline
def bound_cuts_of_one_sum(
    criterion: Criterion, judge: Judge, run: Pointer, n_cuts: int, work: Work, out: Pointer
) -> float:
    """`bound_cuts` for a gain that is a multiple of the fall in squared error."""
    whole, units, top, slack = work.whole, work.units, -1, judge.node.slack
    rows, weight, total = work.trial[ROWS], work.trial[WEIGHT], one_sum_of(criterion, work.trial)
    all_weight, all_total = whole[WEIGHT], one_sum_of(criterion, whole)
    factor = gain_per_deviation(criterion) / all_weight
    for i in range(n_cuts):
        id = run[i] & ID_MASK
        own = weight_of(criterion, units, id)
        rows, weight = rows + rows_of(criterion, units, id), weight + own
        total += one_sum_units(criterion, units.targets[id], own)
        gain = separation(total, weight, all_total, all_weight) * factor + slack
        is_open = may_cut(judge, run, i, rows, weight, whole)
        bits = select(is_open, bits_of(gain), bits_of(INADMISSIBLE))
        out[i], top = float_of(bits), greater(bits, top)
    return INADMISSIBLE if top < 0 else float_of(top)
