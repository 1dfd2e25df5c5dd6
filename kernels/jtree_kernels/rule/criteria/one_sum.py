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

NO_SCORE = -1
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
def raise_top(top: int, score: float, is_open: bool) -> int:
    """On the bits of scores that are not negative: LLVM makes a branch of a choice of floats."""
    return greater(select(is_open, bits_of(score), NO_SCORE), top)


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
    factor = gain_per_deviation(criterion)
    n, top, lowest = summary.node.n_entries, NO_SCORE, lowest_group(run, margin)
    deviation, best = 0.0, INADMISSIBLE
    if given(criterion.weighted):
        if own.margin[0] > summary.node.cost * _LOOSEST:
            return math.inf
        weight, all_weight, i = 0.0, float(summary.totals[WEIGHT]), n - 1
        while run[i] > lowest:
            deviation += own.amounts[run[i] & ID_MASK]
            weight += own.weights[run[i] & ID_MASK]
            score = deviation * deviation / (weight * (all_weight - weight))
            top, i = raise_top(top, score, may_cut_before(run, i, n, margin)), i - 1
        return INADMISSIBLE if top < 0 else float_of(top) * factor * all_weight + own.margin[0]
    from_below = 0.0
    for i in range(margin - 1):
        deviation += own.amounts[run[n - 1 - i] & ID_MASK]
        from_below += own.amounts[run[i] & ID_MASK]
    if has_ties:
        i = n - margin
        while run[i] > lowest:
            deviation += own.amounts[run[i] & ID_MASK]
            score = deviation * deviation * own.factors[i - 1]
            top, i = raise_top(top, score, keys_differ(run[i - 1], run[i])), i - 1
        best = best if top < 0 else float_of(top)
    else:  # from both ends at once, since each addition has to wait for the one before
        for i in range(margin - 1, n >> 1):
            deviation += own.amounts[run[n - 1 - i] & ID_MASK]
            from_below += own.amounts[run[i] & ID_MASK]
            square = greater(deviation * deviation, from_below * from_below)
            best = greater(square * own.factors[i], best)
    return best if best < 0 else best * factor * n + own.margin[0]


@inline
def bound_cuts_of_one_sum(
    criterion: Criterion, judge: Judge, run: Pointer, n_cuts: int, work: Work, out: Pointer
) -> float:
    """`bound_cuts` for a gain that is a multiple of the fall in squared error."""
    whole, units, top, slack = work.whole, work.units, NO_SCORE, judge.node.slack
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
