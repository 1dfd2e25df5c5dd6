"""Judging a cut: admissibility, the order of ties and the threshold. Every path calls these."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import MAX_FEATURES, NO_CHILD, NO_CUT, Record
from jtree_kernels.cpu.rule.impurity import cost_of, gain_of, predictions
from jtree_kernels.cpu.rule.summary import least_weight
from jtree_kernels.cpu.rule.sums import combine
from jtree_kernels.cpu.rule.task import (
    BY_C45,
    FRACTIONAL,
    LEARNED,
    ROWS,
    SLOTS,
    WEIGHT,
    AbsoluteError,
    Agreement,
    Task,
)
from jtree_kernels.cpu.rule.workspace import Work
from jtree_kernels.runtime.intrinsics import Pointer, given, greater, lesser, nearest
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant

TOP_GRADE = 2**38  # above any real gain's
NO_STANDING = -1
J48_TOLERANCE = 1e-6
_FEATURE_BITS = MAX_FEATURES.bit_length()


class Limits(NamedTuple):
    """What a cut of one feature in one node has to satisfy, in units."""

    min_rows: int  # on each side; where rows are shared, the least that might suffice
    min_weight: int
    shared_rows: int  # rows without the value that the sides will share
    min_rows_with_shared: int
    n_sides: int  # 2 if the missing rows may join either side
    trend: int
    cost: float  # of the rows being divided
    centres: Pointer


@inline
def grade_of(node: Record, gain: float) -> int:
    """Gains that differ only by rounding get the same grade, so that the order of ties decides."""
    return NO_CUT if gain < 0 else nearest(lesser(gain / node.grid, float(TOP_GRADE)))


@inline
def standing(grade: int, feature: int) -> int:
    """One number by which the highest grade wins, then the first column."""
    return NO_STANDING if grade < 0 else grade << _FEATURE_BITS | MAX_FEATURES - feature


@inline
def grade_to_match(floor: int, feature: int) -> int:
    """The least grade with which a feature reaches a standing."""
    return greater((floor + feature) >> _FEATURE_BITS, 0)


@inline
def cut_between(cut: Record, below: float, above: float) -> None:
    """At the midpoint of two neighbouring values, or at `below` where no float lies between."""
    middle = below / 2 + above / 2
    cut.threshold = (middle if below <= middle < above else below) + 0.0
    cut.needs_float64 = not np.float32(below) <= cut.threshold < np.float32(above)


@inline
def cut_off_missing(cut: Record) -> None:
    cut.threshold, cut.needs_float64 = math.inf, False


@inline
def forget(cut: Record, feature: int) -> None:
    cut.grade, cut.feature, cut.n_cuts = NO_CUT, feature, 0
    cut.last_left_code, cut.first_right_code = -1, 255


@by_type
def open_feature(
    task: Task,
    rule: Record,
    node: Record,
    centres: Pointer,
    totals: Pointer,
    work: Work,
    trend: int,
) -> Limits:
    """Set `work.whole` from `work.missing`, as the missing-value policy has it."""
    has_missing = work.missing[WEIGHT] > 0
    sets_aside = has_missing and rule.missing != LEARNED
    combine(task, work.whole, totals, -1 if sets_aside else 0, work.missing)
    cost = cost_of(task, work.whole) if sets_aside else node.cost
    min_weight, shared = rule.min_weight_leaf, 0
    if rule.selection == BY_C45:
        tenth = 0.1 * work.whole[WEIGHT] / node.weight_scale / rule.n_classes
        min_weight = min_weight if tenth <= min_weight else lesser(tenth, 25 / rule.common_weight)
        min_weight -= J48_TOLERANCE / rule.common_weight
    elif sets_aside and rule.missing == FRACTIONAL:
        min_weight *= work.whole[WEIGHT] / totals[WEIGHT]
        shared = work.missing[ROWS]
    return Limits(
        greater(rule.min_rows_leaf - shared, 0),
        least_weight(node, min_weight),
        shared,
        rule.min_rows_leaf,
        2 if has_missing and not sets_aside else 1,
        trend + 0,
        cost,
        centres,
    )


@variant(open_feature, Agreement)
def _(
    task: Task,
    rule: Record,
    node: Record,
    centres: Pointer,
    totals: Pointer,
    work: Work,
    trend: int,
) -> Limits:
    combine(task, work.whole, totals, -1, work.missing)
    majority = float(greater(totals[SLOTS], totals[SLOTS + 1]))
    return Limits(2, 1, 0, 0, 1, 0, majority, centres)


@inline
def is_large_enough(limits: Limits, rows: int, weight: int, all_rows: int, all_weight: int) -> bool:
    """Whether a left side with these sums, and the rest, may both be children."""
    enough_rows = lesser(rows, all_rows - rows) >= limits.min_rows
    return enough_rows & (lesser(weight, all_weight - weight) >= limits.min_weight)


@by_type
def _outcome(
    task: Task, node: Record, limits: Limits, left: Pointer, work: Work, position: int
) -> tuple[float, float, float]:
    """A cut's gain and its sides' predictions."""
    on_left, on_right = predictions(task, node, limits.centres, left, work.whole)
    return gain_of(task, node, limits.centres, limits.cost, left, work.whole), on_left, on_right


@variant(_outcome, AbsoluteError)
def _(
    task: Task, node: Record, limits: Limits, left: Pointer, work: Work, position: int
) -> tuple[float, float, float]:
    """No sums give a median: its screen is exact, and left these behind."""
    on_sides = work.medians.predictions  # type: ignore[union-attr]
    return work.bounds[position], on_sides[2 * position], on_sides[2 * position + 1]


@subroutine
def offer(
    task: Task, node: Record, limits: Limits, work: Work, positions: tuple[int, int], cut: Record
) -> bool:
    """Put `work.left` in `cut` if it grades higher, trying the missing rows right, then left.

    `positions` says where in `work.bounds` each of the two stands. The caller sets the threshold.
    """
    whole, improved = work.whole, False
    for side in range(limits.n_sides):
        left = work.left
        if side:
            combine(task, work.trial, work.left, 1, work.missing)
            left = work.trial
        if not is_large_enough(limits, left[ROWS], left[WEIGHT], whole[ROWS], whole[WEIGHT]):
            continue
        if given(task.shares) and limits.shared_rows:
            on_left = left[ROWS] + limits.shared_rows * (left[WEIGHT] / whole[WEIGHT])
            on_right = whole[ROWS] + limits.shared_rows - on_left
            if lesser(on_left, on_right) < limits.min_rows_with_shared:
                continue
        gain, on_left, on_right = _outcome(task, node, limits, left, work, positions[side])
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
