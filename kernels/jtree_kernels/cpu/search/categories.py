"""The best split of a categorical feature, from the sums of the levels present in a node."""

from __future__ import annotations

from jtree_kernels.contract import NO_CHILD, NO_CUT, Array, Record
from jtree_kernels.cpu.search.cuts import NO_BOUNDS, grade_of, least_weight, offer
from jtree_kernels.rule.arithmetic import information
from jtree_kernels.rule.constants import (
    BY_C45,
    J48_TOLERANCE,
    LEVELS,
    MAX_EXHAUSTIVE,
    MAX_ORDERS,
    SURROGATES,
    UNLISTED,
    WEIGHT,
)
from jtree_kernels.rule.criteria.agreement import LEFT, RIGHT, Agreement, agreement_gain
from jtree_kernels.rule.criteria.hooks import Criterion, next_order
from jtree_kernels.rule.criteria.sums import combine, cost_of, sums_width
from jtree_kernels.rule.draws import draw
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Judge, Levels, Limits, Work
from jtree_kernels.rule.runs import ID_MASK, sort_by_value
from jtree_kernels.runtime.intrinsics import Pointer, at, given, greater
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant
from jtree_kernels.runtime.primitives import clear


@inline
def _sums_of(criterion: Criterion, levels: Levels, level: int) -> Pointer:
    return at(levels.sums, level * sums_width(criterion))


@subroutine
def _branch_per_level(
    criterion: Criterion, rule: Record, judge: Judge, n: int, work: Work, cut: Record
) -> None:
    levels: Levels = work.levels
    node, min_weight = judge.node, rule.min_weight_leaf
    if rule.selection == BY_C45:
        min_weight -= J48_TOLERANCE / rule.common_weight
    least, known = least_weight(node, min_weight), work.whole[WEIGHT]
    remaining, split_info, n_heavy = 0.0, 0.0, 0
    for level in range(n):
        sums = _sums_of(criterion, levels, level)
        remaining += cost_of(criterion, sums)
        split_info += information(float(sums[WEIGHT]), float(known - sums[WEIGHT]))
        n_heavy += sums[WEIGHT] >= least
    if n_heavy >= 2:
        cut.gain = greater(judge.limits.cost - remaining, 0.0)
        cut.grade, cut.missing_child = grade_of(node, cut.gain), NO_CHILD
        cut.known_cost, cut.known_weight, cut.split_info = judge.limits.cost, known, split_info


@subroutine
def _try_prefixes(criterion: Criterion, judge: Judge, n: int, work: Work, cut: Record) -> None:
    """Order the levels by their scores, and offer each prefix as the left side."""
    levels: Levels = work.levels
    for level in range(n):
        levels.order[level] = level
    sort_by_value(levels.order, n, levels.scores, work.sorting)
    clear(work.left, sums_width(criterion))
    best = -1
    for i in range(n):
        combine(
            criterion,
            work.left,
            work.left,
            1,
            _sums_of(criterion, levels, levels.order[i] & ID_MASK),
        )
        if offer(criterion, judge, work, NO_BOUNDS, cut):
            best = i
    for i in range(n if best >= 0 else 0):
        levels.sides[levels.order[i] & ID_MASK] = i > best


@subroutine
def _try_subsets(criterion: Criterion, judge: Judge, n: int, work: Work, cut: Record) -> None:
    """Every subset, in Gray-code order so that each step moves one level."""
    levels: Levels = work.levels
    clear(work.left, sums_width(criterion))
    subset, best = 0, 0
    for step in range(1, 1 << n - 1):
        level = 0
        while not step >> level & 1:
            level += 1
        subset ^= 1 << level
        sign = 1 if subset >> level & 1 else -1
        combine(criterion, work.left, work.left, sign, _sums_of(criterion, levels, level))
        if offer(criterion, judge, work, NO_BOUNDS, cut):
            best = subset
    if judge.limits.n_sides == 2:
        combine(criterion, work.left, work.whole, -1, work.missing)
        if offer(criterion, judge, work, NO_BOUNDS, cut):
            best = (1 << n) - 1
    for level in range(n):
        levels.sides[level] = 1 - (best >> level & 1)


@inline
def _mind_limits(criterion: Criterion, judge: Judge, n: int, work: Work, cut: Record) -> None:
    """If a leaf minimum ruled out the best prefix, the best subset need not be a prefix."""
    limits = judge.limits
    if limits.min_rows_with_shared > 1 or limits.min_weight > 1:
        grade = cut.grade
        lenient = Judge(
            judge.node, judge.centres, Limits(limits.cost, 0, limits.n_sides, 0, 1, 0, 0)
        )
        _try_prefixes(criterion, lenient, n, work, cut)
        if cut.grade > grade:
            cut.grade = NO_CUT
            _try_subsets(criterion, judge, n, work, cut)


@inline
def draw_sides(node: Record, feature: int, n: int, levels: Levels) -> None:
    seed, n_right = draw(node.seed, LEVELS, feature), 0
    for level in range(n):
        levels.sides[level] = draw(seed, LEVELS, level) & 1
        n_right += levels.sides[level]
    if n_right == n or (n_right == 0 and n > 1):
        levels.sides[(seed & ID_MASK) % n] ^= 1


@subroutine
def _try_at_random(criterion: Criterion, judge: Judge, n: int, work: Work, cut: Record) -> None:
    levels: Levels = work.levels
    draw_sides(judge.node, cut.feature, n, levels)
    clear(work.left, sums_width(criterion))
    for level in range(n):
        combine(
            criterion,
            work.left,
            work.left,
            1 - levels.sides[level],
            _sums_of(criterion, levels, level),
        )
    offer(criterion, judge, work, NO_BOUNDS, cut)


@by_type
def _split_levels(
    criterion: Criterion, rule: Record, judge: Judge, n: int, work: Work, cut: Record
) -> None:
    levels: Levels = work.levels
    one_order = rule.n_classes <= 2 and not given(criterion.outputs)
    if n == 0:
        return
    if rule.multiway:
        _branch_per_level(criterion, rule, judge, n, work, cut)
    elif rule.random_cuts:
        _try_at_random(criterion, judge, n, work, cut)
    elif n <= MAX_EXHAUSTIVE and not one_order:
        _try_subsets(criterion, judge, n, work, cut)
    else:
        k = WEIGHT
        for _ in range(MAX_ORDERS):
            k = next_order(criterion, one_order, work.whole, k)
            if k == 0:
                break
            for level in range(n):
                sums = _sums_of(criterion, levels, level)
                levels.scores[level] = sums[k] / sums[WEIGHT]
            _try_prefixes(criterion, judge, n, work, cut)
        # Under surrogates the prefixes are all that rpart tries.
        if 2 < n <= MAX_EXHAUSTIVE and rule.missing != SURROGATES:
            _mind_limits(criterion, judge, n, work, cut)


@variant(_split_levels, Agreement)
def _(criterion: Criterion, rule: Record, judge: Judge, n: int, work: Work, cut: Record) -> None:
    """Each level follows most of its rows; a tied one follows most of all the rows."""
    levels: Levels = work.levels
    all_left, all_right, lead = work.whole[LEFT], work.whole[RIGHT], 0
    for level in range(n):
        sums = _sums_of(criterion, levels, level)
        left, right = sums[LEFT], sums[RIGHT]
        goes_right = all_right > all_left if left == right else right > left
        levels.sides[level] = UNLISTED if left + right == 0 else 1 if goes_right else 0
        lead += greater(left - right, 0)
    cut.gain = agreement_gain(lead, all_left, all_right, judge.limits.cost)
    cut.grade, cut.known_cost = grade_of(judge.node, cut.gain), judge.limits.cost


@by_type
def search_levels(
    levels: Levels | None, problem: Problem, judge: Judge, n: int, work: Work, cut: Record
) -> None:
    """Fill `cut`, and for a subset `levels.sides`, from the first `n` of `levels`."""


@variant(search_levels, Levels)
def _(levels: Levels, problem: Problem, judge: Judge, n: int, work: Work, cut: Record) -> None:
    _split_levels(problem.criterion, problem.rule, judge, n, work, cut)


@subroutine
def list_levels(levels: Levels, n: int, test: Record, listed: Array, start: int) -> int:
    """Write a subset's levels from `listed[start]` on; return where they end."""
    end = start
    for level in range(n):
        if levels.sides[level] != UNLISTED:
            listed[end].level, listed[end].child = levels.numbers[level], levels.sides[level]
            end += 1
    test.levels_start, test.n_listed = start, end - start
    return end
