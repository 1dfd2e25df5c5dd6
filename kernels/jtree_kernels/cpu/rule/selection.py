"""Choosing among the features' best cuts, and turning the choice into a split."""

from __future__ import annotations

import math

from jtree_kernels.contract import EVERY_CHILD, MULTIWAY, NO_CUT, SUBSET, THRESHOLD, Array, Record
from jtree_kernels.cpu.rule.cuts import J48_TOLERANCE, NO_STANDING, standing
from jtree_kernels.cpu.rule.draws import CHILDREN, draw
from jtree_kernels.cpu.rule.impurity import LOG_2, in_own_terms, information, log_ratio
from jtree_kernels.cpu.rule.task import BY_RATIO, FRACTIONAL, WEIGHT, Task
from jtree_kernels.runtime.intrinsics import Pointer, nearest
from jtree_kernels.runtime.jit import inline, subroutine

NONE_CHOSEN = -1
_RATIO_GRID = 2.0**32
_AVERAGE_SLACK = 1e-3  # J48 lets a gain fall this far below the average


@subroutine
def best_by_gain(cuts: Array, n: int) -> int:
    best, floor = NONE_CHOSEN, NO_STANDING
    for j in range(n):
        if standing(cuts[j].grade, cuts[j].feature) > floor:
            best, floor = j, standing(cuts[j].grade, cuts[j].feature)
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
def best_by_ratio(
    rule: Record, node: Record, weight: int, columns: Array, cuts: Array, n: int
) -> int:
    """By gain ratio: plainly for ID3, or with C4.5's safeguards. `cuts` are in column order."""
    best, best_ratio, total, n_averaged = NONE_CHOSEN, -1.0, 0.0, 0
    if rule.selection == BY_RATIO:
        for j in range(n):
            if cuts[j].grade != NO_CUT:
                per_weight = _split_info(cuts[j], columns) / cuts[j].known_weight
                ratio = nearest(cuts[j].gain / weight / per_weight * _RATIO_GRID)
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
        if gain >= total / n_averaged - _AVERAGE_SLACK:
            known, unknown = cuts[j].known_weight, weight - cuts[j].known_weight
            # The rows without the value count as one more branch.
            info = information(known, unknown) + information(unknown, known)
            ratio = gain / ((_split_info(cuts[j], columns) + info) / weight / LOG_2)
            if ratio > best_ratio + J48_TOLERANCE:
                best, best_ratio = j, ratio
    return best


@inline
def accept(
    task: Task,
    rule: Record,
    node: Record,
    totals: Pointer,
    cut: Record,
    column: Record,
    record: Record,
) -> bool:
    """Make `record` the split that `cut` describes, unless it gains too little."""
    gain = in_own_terms(task, node, cut.gain + node.grid)  # a gain that meets a limit on paper
    weight = totals[WEIGHT] / node.weight_scale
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
