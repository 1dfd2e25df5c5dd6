"""Gini and entropy: a concave term for each class. architecture.md proves the bounds."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.arithmetic import information
from jtree_kernels.rule.constants import EPSILON, HEAD, INADMISSIBLE, LOG_2, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    gain_per_deviation,
    has_one_sum,
    holds_counts,
    hook,
)
from jtree_kernels.rule.criteria.labels import FEW_CLASSES, Labels
from jtree_kernels.rule.criteria.one_sum import (
    Deviations,
    bound_by_deviations,
    bound_cuts_of_one_sum,
    lowest_group,
    may_cut_before,
    new_deviations,
    prepare_deviations,
    raise_top,
)
from jtree_kernels.rule.criteria.sums import may_cut, prefixes_of, rows_of, sums_width, weight_of
from jtree_kernels.rule.records import Allocate, Bins, Judge, Summary, Work
from jtree_kernels.rule.runs import ID_MASK
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    given,
    greater,
    lesser,
    or_one,
    select,
)
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.primitives import clear, nonzero_bits, pop_bit

_N_TABULATED = 2**15 + 1


@hook
def class_term(criterion: Criterion, own: float, others: float) -> float:
    """One class's part in a cost."""
    raise NotImplementedError


@hook
def cost_of_terms(criterion: Criterion, terms: float, weight: float) -> float:
    raise NotImplementedError


@hook
def has_equal_terms(criterion: Criterion) -> bool:
    """Whether there are two classes, whose terms are always the same."""
    return False


@hook
def concentration(criterion: Criterion, work: Work, weight: int) -> float:
    """For bounds: a cost depends on the class weights only through the sum of this over them."""
    raise NotImplementedError


@hook
def side_cost(criterion: Criterion, work: Work, concentrated: float, weight: int) -> float:
    raise NotImplementedError


@hook
def purity(criterion: Criterion, work: Work, concentrated: float, n_rows: int) -> float:
    """Minus a side's cost, but for a term that is the same for every cut."""
    raise NotImplementedError


@hook
def rise(criterion: Criterion, work: Work, count: int) -> float:
    """What one more row adds to `concentration`."""
    raise NotImplementedError


@inline
def _real(criterion: Criterion, weight: int) -> float:
    """Without AVX-512, only 32-bit integers become floats in vector registers."""
    return np.float64(np.int32(weight)) if holds_counts(criterion) else float(weight)


@inline
def _term(criterion: Criterion, own: int, weight: int) -> float:
    return class_term(criterion, _real(criterion, own), _real(criterion, weight - own))


@inline
def _class_cost(criterion: Criterion, own: int, weight: int) -> float:
    return cost_of_terms(criterion, _term(criterion, own, weight), _real(criterion, weight))


@inline
def _bound_by_counts(
    criterion: Criterion, summary: Summary, run: Pointer, margin: int, work: Work
) -> float:
    if given(criterion.weighted) or given(criterion.outputs):
        return math.inf
    n, totals, top, counts = summary.node.n_entries, summary.totals, INADMISSIBLE, work.trial
    whole, lowest, i = 0.0, lowest_group(run, margin), n - 1
    for label in range(criterion.n_classes):
        whole, counts[label] = whole + concentration(criterion, work, totals[HEAD + label]), 0
    unsplit = purity(criterion, work, whole, n)
    gained = lost = 0 * rise(criterion, work, 0)
    while run[i] > lowest:
        label = work.units.targets[run[i] & ID_MASK]
        count = counts[label]
        counts[label] = count + 1
        gained += rise(criterion, work, count)
        lost += rise(criterion, work, totals[HEAD + label] - count - 1)
        score = purity(criterion, work, float(gained), n - i) - unsplit
        score += purity(criterion, work, whole - lost, i)
        top, i = raise_top(top, abs(score), may_cut_before(run, i, n, margin)), i - 1
    drift = 4 * EPSILON * (n + criterion.n_classes) * concentration(criterion, work, n)
    return top if top < 0 else top + drift + summary.node.slack


@inline
def _bound_cuts(
    criterion: Criterion, judge: Judge, run: Pointer, n_cuts: int, work: Work, out: Pointer
) -> float:
    whole, left, units, n_outputs = work.whole, work.trial, work.units, or_one(criterion.outputs)
    on_left, on_right, top = 0.0, 0.0, INADMISSIBLE
    for k in range(HEAD, sums_width(criterion)):
        on_left += concentration(criterion, work, left[k])
        on_right += concentration(criterion, work, whole[k] - left[k])
    # Each running sum is off by at most this, which is added where it raises the bound.
    drift = concentration(criterion, work, whole[WEIGHT]) * n_outputs
    drift *= (n_cuts * n_outputs + sums_width(criterion)) * 4 * EPSILON
    rows, weight, cost = left[ROWS], left[WEIGHT], judge.limits.cost + judge.node.slack
    on_left, on_right = on_left + drift, on_right + drift
    for i in range(n_cuts):
        id = run[i] & ID_MASK
        moved = weight_of(criterion, units, id)
        rows, weight = rows + rows_of(criterion, units, id), weight + moved
        for output in range(n_outputs):
            k = HEAD + units.targets[id * n_outputs + output]
            own, rest = left[k], whole[k] - left[k]
            left[k] = own + moved
            on_left += concentration(criterion, work, own + moved) - concentration(
                criterion, work, own
            )
            lost = concentration(criterion, work, rest) - concentration(
                criterion, work, rest - moved
            )
            on_right -= lost
        remaining = side_cost(criterion, work, on_left, weight)
        remaining += side_cost(criterion, work, on_right, whole[WEIGHT] - weight)
        gain = greater(cost - remaining, 0.0)
        out[i] = select(may_cut(judge, run, i, rows, weight, whole), gain, INADMISSIBLE)
        top = greater(out[i], top)
    return top


class _Concave(Labels):
    def cost_of_mix(self, sums: Pointer, sign: int, other: Pointer) -> float:
        weight, terms = sums[WEIGHT] + sign * other[WEIGHT], 0.0
        if gain_per_deviation(self) and self.n_classes <= FEW_CLASSES:
            for k in range(HEAD, sums_width(self)):
                own = sums[k] + sign * other[k]
                terms += class_term(self, float(own), float(weight - own))
            return cost_of_terms(self, terms, float(weight))
        for first in range(HEAD, sums_width(self), 64):
            bits = nonzero_bits(at(sums, first), sums_width(self) - first)
            while bits:
                k, bits = pop_bit(bits)
                own = sums[first + k] + sign * other[first + k]
                terms += class_term(self, float(own), float(weight - own))
        return cost_of_terms(self, terms, float(weight))

    def bound_bins(
        self, judge: Judge, m: int, side: int, floor: float, bins: Bins, work: Work
    ) -> None:
        weights, extra_weight, all_weight = prefixes_of(bins, m, WEIGHT, side, work)
        on_left, on_right, inside, cost = bins.first, bins.second, bins.inside, judge.limits.cost
        clear(on_left, m + 1)
        clear(on_right, m + 1)
        for k in range(HEAD, sums_width(self)):
            prefix, extra, total = prefixes_of(bins, m, k, side, work)
            for j in range(m + 1 if total else 0):
                own, weight = prefix[j] + extra, weights[j] + extra_weight
                on_left[j] += _term(self, own, weight)
                on_right[j] += _term(self, total - own, all_weight - weight)
        for j in range(m + 1):
            weight = weights[j] + extra_weight
            on_left[j] = cost_of_terms(self, on_left[j], _real(self, weight))
            on_right[j] = cost_of_terms(self, on_right[j], _real(self, all_weight - weight))
            bins.at_edge[j] = cost - (on_left[j] + on_right[j])
        n_open = 0
        for j in range(m):  # the bin's rows are set aside at no cost
            inside[j] = cost - (on_left[j] + on_right[j + 1])
            n_open += (inside[j] >= floor) & (bins.is_mixed[j] != 0)
        if n_open == 0:
            return
        remaining = bins.first  # each class goes wholly to one side, and all others to the other
        clear(remaining, m)
        n_alike = 2 if has_equal_terms(self) else 1
        for k in range(HEAD + n_alike - 1, sums_width(self)):
            prefix, extra, total = prefixes_of(bins, m, k, side, work)
            for j in range(m if total else 0):
                before, through = prefix[j] + extra, prefix[j + 1] + extra
                with_class = through + weights[j] + extra_weight - before  # the left's weight
                with_others = before + weights[j + 1] + extra_weight - through
                goes_left = _class_cost(self, through, with_class)
                goes_left += _class_cost(self, total - through, all_weight - with_class)
                goes_right = _class_cost(self, before, with_others)
                goes_right += _class_cost(self, total - before, all_weight - with_others)
                remaining[j] += lesser(goes_left, goes_right)
        for j in range(m):
            inside[j] = lesser(inside[j], cost - n_alike * remaining[j])

    def bound_cuts(
        self, judge: Judge, run: Pointer, n_cuts: int, work: Work, out: Pointer
    ) -> float:
        return _bound_cuts(self, judge, run, n_cuts, work, out)


class Gini(_Concave):
    def new_scratch(self, n_listed: int, allocate: Allocate) -> Deviations:
        return new_deviations(self, n_listed, allocate)

    def class_term(self, own: float, others: float) -> float:
        """As 1 - Σp², Gini would cancel under uneven weights."""
        return own * others

    def cost_of_terms(self, terms: float, weight: float) -> float:
        return terms / greater(weight, 1.0)

    def has_equal_terms(self) -> bool:
        return has_one_sum(self)

    def concentration(self, work: Work, weight: int) -> float:
        return float(weight) * float(weight)

    def side_cost(self, work: Work, concentrated: float, weight: int) -> float:
        return or_one(self.outputs) * float(weight) - concentrated / weight

    def purity(self, work: Work, concentrated: float, n_rows: int) -> float:
        return concentrated * work.private.reciprocals[n_rows]

    def rise(self, work: Work, count: int) -> int:
        return 2 * count + 1  # as integers, these add up faster

    def bound_cuts(
        self, judge: Judge, run: Pointer, n_cuts: int, work: Work, out: Pointer
    ) -> float:
        if has_one_sum(self):
            return bound_cuts_of_one_sum(self, judge, run, n_cuts, work, out)
        return _bound_cuts(self, judge, run, n_cuts, work, out)

    def gain_per_deviation(self) -> int:
        return 0 if self.outputs is not None else 2 if self.n_classes == 2 else 1

    def prepare_lists(self, summary: Summary, ids: Pointer, work: Work) -> None:
        if has_one_sum(self):
            prepare_deviations(self, summary, ids, work)

    def bound_list(
        self, summary: Summary, run: Pointer, margin: int, has_ties: bool, work: Work
    ) -> float:
        if has_one_sum(self):
            return bound_by_deviations(self, summary, run, margin, has_ties, work.private)
        return _bound_by_counts(self, summary, run, margin, work)


class _Logarithms(NamedTuple):
    x_log_x: Array


@cache
def _logarithms() -> _Logarithms:
    counts = np.arange(_N_TABULATED)
    return _Logarithms(counts * np.log(np.maximum(counts, 1)))


class Entropy(_Concave):
    def new_scratch(self, n_listed: int, allocate: Allocate) -> _Logarithms:
        return _logarithms()

    def class_term(self, own: float, others: float) -> float:
        return information(own, others)

    def cost_of_terms(self, terms: float, weight: float) -> float:
        return terms

    def in_own_terms(self, node: Record, cost: float) -> float:
        return cost / node.weight_scale / (LOG_2 * or_one(self.outputs))

    def concentration(self, work: Work, weight: int) -> float:
        return work.private.x_log_x[weight] if weight < _N_TABULATED else weight * math.log(weight)

    def side_cost(self, work: Work, concentrated: float, weight: int) -> float:
        return or_one(self.outputs) * concentration(self, work, weight) - concentrated

    def purity(self, work: Work, concentrated: float, n_rows: int) -> float:
        return concentrated - concentration(self, work, n_rows)

    def rise(self, work: Work, count: int) -> float:
        return concentration(self, work, count + 1) - concentration(self, work, count)

    def bound_list(
        self, summary: Summary, run: Pointer, margin: int, has_ties: bool, work: Work
    ) -> float:
        return _bound_by_counts(self, summary, run, margin, work)
