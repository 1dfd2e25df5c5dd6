"""Judging a cut: admissibility, the order of ties and the threshold. Every path calls these."""

from __future__ import annotations

import math

from jtree_kernels.contract import MAX_FEATURES, NO_CHILD, NO_CUT, Record
from jtree_kernels.rule.arithmetic import inverse_power, needs_float64
from jtree_kernels.rule.constants import (
    BY_C45,
    CAPACITY,
    FEATURE_BITS,
    FRACTIONAL,
    J48_TOLERANCE,
    LEARNED,
    NO_PRECEDENCE,
    ROUNDING,
    ROWS,
    TOP_GRADE,
    WEIGHT,
)
from jtree_kernels.rule.criteria.agreement import LEFT, RIGHT, Agreement
from jtree_kernels.rule.criteria.hooks import Criterion, outcome
from jtree_kernels.rule.criteria.sums import combine, cost_of, is_large_enough
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Judge, Limits, Summary, Work
from jtree_kernels.runtime.intrinsics import given, greater, lesser, nearest
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant
from jtree_kernels.table.bin_maps import COARSE_MISSING

NO_BOUNDS = (0, 0)  # as `offer`'s positions, for a cut that was not bounded


@inline
def grade_of(node: Record, gain: float) -> int:
    """Gains that differ only by rounding get the same grade, so that the order of ties decides."""
    return (
        NO_CUT if gain < 0 else nearest(lesser(gain * inverse_power(node.grid), float(TOP_GRADE)))
    )


@inline
def precedence(grade: int, feature: int) -> int:
    """One number by which the highest grade wins, then the first column."""
    return NO_PRECEDENCE if grade < 0 else grade << FEATURE_BITS | MAX_FEATURES - feature


@inline
def grade_to_match(floor: int, feature: int) -> int:
    """The least grade with which a feature reaches a precedence."""
    return greater((floor + feature) >> FEATURE_BITS, 0)


@inline
def least_weight(node: Record, weight: float) -> int:
    """The fewest units that count as `weight`: at least one, as a side must not be empty."""
    units = lesser(weight * node.weight_scale * (1.0 - ROUNDING), 2 * CAPACITY)
    return greater(math.ceil(units), 1)


@inline
def cut_at(cut: Record, threshold: float, below: float, above: float) -> None:
    cut.threshold = threshold
    cut.needs_float64 = needs_float64(threshold, below, above)


@inline
def cut_between(cut: Record, below: float, above: float) -> None:
    """At the midpoint of two neighbouring values, or at `below` where no float lies between."""
    middle = below / 2 + above / 2
    cut_at(cut, (middle if below <= middle < above else below) + 0.0, below, above)


@inline
def cut_off_missing(cut: Record) -> None:
    cut.threshold, cut.needs_float64 = math.inf, False


@inline
def forget(cut: Record, feature: int) -> None:
    cut.grade, cut.feature, cut.n_cuts = NO_CUT, feature, 0
    cut.last_left_code, cut.first_right_code = -1, COARSE_MISSING


@by_type
def open_feature(
    criterion: Criterion, rule: Record, summary: Summary, trend: int, work: Work
) -> Limits:
    """Set `work.whole` from `work.missing`, as the missing-value policy has it."""
    node, totals, has_missing = summary.node, summary.totals, work.missing[WEIGHT] > 0
    sets_aside = has_missing and rule.missing != LEARNED
    combine(criterion, work.whole, totals, -1 if sets_aside else 0, work.missing)
    min_weight, shared = rule.min_weight_leaf, 0
    if rule.selection == BY_C45:
        tenth = 0.1 * work.whole[WEIGHT] / node.weight_scale / rule.n_classes
        min_weight = min_weight if tenth <= min_weight else lesser(tenth, 25 / rule.common_weight)
        min_weight -= J48_TOLERANCE / rule.common_weight
    elif sets_aside and rule.missing == FRACTIONAL:
        min_weight *= work.whole[WEIGHT] / totals[WEIGHT]
        shared = work.missing[ROWS]
    return Limits(
        cost=cost_of(criterion, work.whole) if sets_aside else node.cost,
        trend=trend + 0,
        n_sides=2 if has_missing and not sets_aside else 1,
        min_rows=greater(rule.min_rows_leaf - shared, 0),
        min_weight=least_weight(node, min_weight),
        shared_rows=shared,
        min_rows_with_shared=rule.min_rows_leaf,
    )


@variant(open_feature, Agreement)
def _(criterion: Criterion, rule: Record, summary: Summary, trend: int, work: Work) -> Limits:
    combine(criterion, work.whole, summary.totals, -1, work.missing)
    majority = float(greater(summary.totals[LEFT], summary.totals[RIGHT]))
    return Limits(majority, 0, 1, 2, 1, 0, 0)  # two rows a side


@subroutine
def offer(
    criterion: Criterion, judge: Judge, work: Work, positions: tuple[int, int], cut: Record
) -> bool:
    """Put `work.left` in `cut` if it grades higher, trying the missing rows right, then left.

    `positions` says where in `work.bounds` each of the two stands. The caller sets the threshold.
    """
    node, limits, whole, improved = judge.node, judge.limits, work.whole, False
    for side in range(limits.n_sides):
        left = work.left
        if side:
            combine(criterion, work.trial, work.left, 1, work.missing)
            left = work.trial
        if not is_large_enough(judge, left[ROWS], left[WEIGHT], whole[ROWS], whole[WEIGHT]):
            continue
        if given(criterion.shares) and limits.shared_rows:
            on_left = left[ROWS] + limits.shared_rows * (left[WEIGHT] / whole[WEIGHT])
            on_right = whole[ROWS] + limits.shared_rows - on_left
            if lesser(on_left, on_right) < limits.min_rows_with_shared:
                continue
        gain, on_left, on_right = outcome(criterion, judge, left, work, positions[side])
        # As in scikit-learn, a split on a free feature may leave the range: its values are clipped.
        if limits.trend and (
            (on_right - on_left) * limits.trend < 0
            or lesser(on_left, on_right) < node.lowest
            or greater(on_left, on_right) > node.highest
        ):
            continue
        grade = grade_of(node, gain)
        if grade > cut.grade:
            improved = True
            cut.grade, cut.gain, cut.known_cost = grade, gain, limits.cost
            cut.left_weight, cut.known_weight = left[WEIGHT], whole[WEIGHT]
            cut.left_value, cut.right_value = on_left, on_right
            cut.missing_child = 1 - side if limits.n_sides == 2 else NO_CHILD
    return improved


@inline
def judge_random_cut(problem: Problem, summary: Summary, work: Work, cut: Record) -> None:
    """Fill a forgotten `cut` whose threshold is drawn, from `work.left` and `work.missing`."""
    criterion, weight = problem.criterion, summary.totals[WEIGHT]
    limits = open_feature(criterion, problem.rule, summary, problem.trends[cut.feature], work)
    judge = Judge(summary.node, summary.centres, limits)
    if work.left[WEIGHT] + work.missing[WEIGHT] < weight:
        offer(criterion, judge, work, NO_BOUNDS, cut)
    if limits.n_sides == 2 and work.missing[WEIGHT] < weight:
        combine(criterion, work.left, summary.totals, -1, work.missing)
        if offer(criterion, judge, work, NO_BOUNDS, cut):
            cut_off_missing(cut)
