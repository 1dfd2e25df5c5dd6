"""Choosing among the features' best cuts, and turning the choice into a split."""

from __future__ import annotations

import math

from jtree_kernels.contract import (
    EVERY_CHILD,
    MULTIWAY,
    NO_CHILD,
    NO_CUT,
    SUBSET,
    THRESHOLD,
    Array,
    Record,
)
from jtree_kernels.cpu.search.cuts import precedence
from jtree_kernels.rule.arithmetic import information, log_ratio
from jtree_kernels.rule.constants import (
    AVERAGE_SLACK,
    BY_RATIO,
    CHILDREN,
    COUNT,
    FRACTIONAL,
    J48_TOLERANCE,
    LEARNED,
    LOG_2,
    NO_PRECEDENCE,
    NONE_CHOSEN,
    RATIO_GRID,
    WEIGHT,
)
from jtree_kernels.rule.criteria.hooks import Criterion, in_own_terms
from jtree_kernels.rule.draws import draw
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Summary
from jtree_kernels.runtime.intrinsics import Pointer, given, lesser, nearest
from jtree_kernels.runtime.jit import inline, subroutine

CHANGED = "X, y or sample_weight changed during the fit. If another thread writes, pass a copy."


@subroutine
def best_by_gain(cuts: Array, n: int) -> int:
    best, floor = NONE_CHOSEN, NO_PRECEDENCE
    for j in range(n):
        if precedence(cuts[j].grade, cuts[j].feature) > floor:
            best, floor = j, precedence(cuts[j].grade, cuts[j].feature)
    return best


@inline
def _split_info(cut: Record, columns: Array) -> float:
    """Among the rows that have the value, in nats x units."""
    if columns[cut.feature].n_levels:
        return cut.split_info
    left, right = cut.left_weight, cut.known_weight - cut.left_weight
    return information(left, right) + information(right, left)


@inline
def _charged_gain(rule: Record, node: Record, weight: float, cut: Record) -> float:
    """C4.5's gain in bits, less the cost of naming one cut of many; NaN for no candidate."""
    if cut.grade == NO_CUT:
        return math.nan
    gain = cut.gain / weight / LOG_2
    if cut.n_cuts == 0:
        return gain
    real_weight = weight / node.weight_scale * rule.common_weight
    gain -= log_ratio(float(cut.n_cuts), 1.0, cut.n_cuts - 1.0) / LOG_2 / real_weight
    return gain if gain > J48_TOLERANCE else math.nan


@subroutine
def best_by_ratio(problem: Problem, summary: Summary, cuts: Array) -> int:
    """By gain ratio: plainly for ID3, or with C4.5's safeguards. `cuts` are in column order."""
    rule, columns, n = problem.rule, problem.columns, lesser(len(cuts), len(problem.columns))
    node, weight = summary.node, summary.totals[WEIGHT]
    best, best_ratio, total, n_averaged = NONE_CHOSEN, -1.0, 0.0, 0
    if rule.selection == BY_RATIO:
        for j in range(n):
            if cuts[j].grade != NO_CUT:
                per_weight = _split_info(cuts[j], columns) / cuts[j].known_weight
                ratio = nearest(cuts[j].gain / weight / per_weight * RATIO_GRID)
                if ratio > best_ratio:
                    best, best_ratio = j, ratio
        return best
    for j in range(n):
        gain = _charged_gain(rule, node, float(weight), cuts[j])
        if gain == gain and columns[cuts[j].feature].n_levels < rule.many_levels:
            total, n_averaged = total + gain, n_averaged + 1
    best_ratio = 0.0
    for j in range(n if n_averaged else 0):
        gain = _charged_gain(rule, node, float(weight), cuts[j])
        if gain >= total / n_averaged - AVERAGE_SLACK:
            known, unknown = cuts[j].known_weight, weight - cuts[j].known_weight
            # The rows without the value count as one more branch.
            info = information(known, unknown) + information(unknown, known)
            ratio = gain / ((_split_info(cuts[j], columns) + info) / weight / LOG_2)
            if ratio > best_ratio + J48_TOLERANCE:
                best, best_ratio = j, ratio
    return best


@inline
def accept(problem: Problem, summary: Summary, cut: Record, record: Record) -> bool:
    """Make `record` the split that `cut` describes, unless it gains too little."""
    node, rule, column = summary.node, problem.rule, problem.columns[cut.feature]
    gain = in_own_terms(problem.criterion, node, cut.gain + node.grid)  # may meet a limit on paper
    weight = summary.totals[WEIGHT] / node.weight_scale
    if gain < rule.min_gain or gain < rule.min_gain_per_weight * weight:
        return False
    record.feature, record.n_children = cut.feature, 2
    if column.n_levels == 0:
        record.kind, record.threshold = THRESHOLD, cut.threshold
        record.needs_float64 = cut.needs_float64
    elif rule.multiway:
        record.kind, record.n_children = MULTIWAY, column.n_levels
    else:
        record.kind = SUBSET
    record.missing_child = EVERY_CHILD if rule.missing == FRACTIONAL else cut.missing_child
    return True


@inline
def is_sound(criterion: Criterion, n_children: int, tally: Pointer) -> bool:
    """Whether the entries went as the search foresaw, so that every child is smaller.

    The cells are read again to place them, and another thread may have written to them since.
    """
    n_filled = 0
    for child in range(n_children):
        n_filled += tally[2 * child + COUNT] > 0
    return n_filled >= 2 and (given(criterion.shares) or tally[2 * n_children + COUNT] == 0)


@inline
def settle_missing_child(rule: Record, record: Record, tally: Pointer) -> None:
    """Where later rows go that no test places, once the children's sizes are final."""
    if rule.missing == LEARNED:
        if record.missing_child == NO_CHILD:  # as scikit-learn: to more rows, on a tie right
            record.missing_child = tally[2 + COUNT] >= tally[COUNT]
    elif rule.missing != FRACTIONAL:
        record.missing_child = tally[2 + WEIGHT] > tally[WEIGHT]


@inline
def inherit(child: Record, number: int, cut: Record, trend: int) -> None:
    """Turn a copy of a node into its child with this number."""
    child.depth += 1
    child.seed = draw(child.seed, CHILDREN, number)
    if trend:
        middle = cut.left_value / 2 + cut.right_value / 2
        if (number == 0) == (trend > 0):
            child.highest = middle
        else:
            child.lowest = middle
