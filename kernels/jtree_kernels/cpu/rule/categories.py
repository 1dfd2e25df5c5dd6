"""The best split of a categorical feature, from the sums of the levels present in a node."""

from __future__ import annotations

from jtree_kernels.contract import NO_CHILD, NO_CUT, Array, Record
from jtree_kernels.cpu.rule.cuts import J48_TOLERANCE, Limits, grade_of, offer
from jtree_kernels.cpu.rule.draws import LEVELS, draw
from jtree_kernels.cpu.rule.impurity import agreement_gain, cost_of, information
from jtree_kernels.cpu.rule.summary import least_weight
from jtree_kernels.cpu.rule.sums import clear, combine
from jtree_kernels.cpu.rule.task import (
    BY_C45,
    SLOTS,
    SURROGATES,
    WEIGHT,
    Agreement,
    Task,
    is_regression,
    sums_width,
)
from jtree_kernels.cpu.rule.workspace import Levels, Work
from jtree_kernels.cpu.runs.sorting import ID_MASK, sort_by_value
from jtree_kernels.runtime.intrinsics import Pointer, at, given, greater, lesser, or_one
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant

MAX_EXHAUSTIVE = 12  # levels in a node up to which every subset is tried, if no order is exact
MAX_ORDERS = 8  # beyond that, the levels are ordered by each of this many classes or outputs
UNLISTED = -1  # in `Levels.sides`


@inline
def _sums_of(task: Task, levels: Levels, level: int) -> Pointer:
    return at(levels.sums, level * sums_width(task))


@subroutine
def _branch_per_level(
    task: Task, rule: Record, node: Record, limits: Limits, n: int, work: Work, cut: Record
) -> None:
    levels: Levels = work.levels
    min_weight = rule.min_weight_leaf
    if rule.selection == BY_C45:
        min_weight -= J48_TOLERANCE / rule.common_weight
    least, known = least_weight(node, min_weight), work.whole[WEIGHT]
    remaining, split_info, n_heavy = 0.0, 0.0, 0
    for level in range(n):
        sums = _sums_of(task, levels, level)
        remaining += cost_of(task, sums)
        split_info += information(float(sums[WEIGHT]), float(known - sums[WEIGHT]))
        n_heavy += sums[WEIGHT] >= least
    if n_heavy >= 2:
        cut.gain = greater(limits.cost - remaining, 0.0)
        cut.grade, cut.missing_child = grade_of(node, cut.gain), NO_CHILD
        cut.known_cost, cut.known_weight, cut.split_info = limits.cost, known, split_info


@subroutine
def _try_prefixes(
    task: Task, node: Record, limits: Limits, n: int, work: Work, cut: Record
) -> None:
    """Order the levels by their scores, and offer each prefix as the left side."""
    levels: Levels = work.levels
    for level in range(n):
        levels.order[level] = level
    sort_by_value(levels.order, n, levels.scores, work.sorting)
    clear(work.left, sums_width(task))
    best = -1
    for i in range(n):
        combine(task, work.left, work.left, 1, _sums_of(task, levels, levels.order[i] & ID_MASK))
        if offer(task, node, limits, work, (0, 0), cut):
            best = i
    for i in range(n if best >= 0 else 0):
        levels.sides[levels.order[i] & ID_MASK] = i > best


@subroutine
def _try_subsets(task: Task, node: Record, limits: Limits, n: int, work: Work, cut: Record) -> None:
    """Every subset, in Gray-code order so that each step moves one level."""
    levels: Levels = work.levels
    clear(work.left, sums_width(task))
    subset, best = 0, 0
    for step in range(1, 1 << n - 1):
        level = 0
        while not step >> level & 1:
            level += 1
        subset ^= 1 << level
        sign = 1 if subset >> level & 1 else -1
        combine(task, work.left, work.left, sign, _sums_of(task, levels, level))
        if offer(task, node, limits, work, (0, 0), cut):
            best = subset
    if limits.n_sides == 2:
        combine(task, work.left, work.whole, -1, work.missing)
        if offer(task, node, limits, work, (0, 0), cut):
            best = (1 << n) - 1
    for level in range(n):
        levels.sides[level] = 1 - (best >> level & 1)


@inline
def _mind_limits(task: Task, node: Record, limits: Limits, n: int, work: Work, cut: Record) -> None:
    """If a leaf minimum ruled out the best prefix, the best subset need not be a prefix."""
    if limits.min_rows_with_shared > 1 or limits.min_weight > 1:
        grade = cut.grade
        _try_prefixes(
            task,
            node,
            Limits(0, 1, 0, 0, limits.n_sides, 0, limits.cost, limits.centres),
            n,
            work,
            cut,
        )
        if cut.grade > grade:
            cut.grade = NO_CUT
            _try_subsets(task, node, limits, n, work, cut)


@subroutine
def _try_at_random(
    task: Task, node: Record, limits: Limits, n: int, work: Work, cut: Record
) -> None:
    levels: Levels = work.levels
    seed, n_right = draw(node.seed, LEVELS, cut.feature), 0
    for level in range(n):
        levels.sides[level] = draw(seed, LEVELS, level) & 1
        n_right += levels.sides[level]
    if n_right == n or (n_right == 0 and n > 1):
        levels.sides[(seed & ID_MASK) % n] ^= 1
    clear(work.left, sums_width(task))
    for level in range(n):
        combine(task, work.left, work.left, 1 - levels.sides[level], _sums_of(task, levels, level))
    offer(task, node, limits, work, (0, 0), cut)


@inline
def _next_heaviest(task: Task, whole: Pointer, previous: int) -> int:
    """The slot of the class that follows `previous` by weight, then by number; 0 if none does."""
    best = 0
    for slot in range(SLOTS, sums_width(task)):
        follows = (whole[slot], -slot) < (whole[previous], -previous)
        if follows and whole[slot] > (whole[best] if best else 0):
            best = slot
    return best


@by_type
def split_levels(
    task: Task, rule: Record, node: Record, limits: Limits, n: int, work: Work, cut: Record
) -> None:
    """Fill `cut`, and for a subset `work.levels.sides`, from the `n` levels in `work.levels`."""
    levels: Levels = work.levels
    one_order = rule.n_classes <= 2 and not given(task.outputs)
    if n == 0:
        return
    if rule.multiway:
        _branch_per_level(task, rule, node, limits, n, work, cut)
    elif rule.random_cuts:
        _try_at_random(task, node, limits, n, work, cut)
    elif n <= MAX_EXHAUSTIVE and not one_order:
        _try_subsets(task, node, limits, n, work, cut)
    else:
        slot = WEIGHT
        n_orders = or_one(task.outputs) if one_order or is_regression(task) else MAX_ORDERS
        for attempt in range(lesser(n_orders, MAX_ORDERS)):
            if is_regression(task):
                slot = SLOTS + 2 * attempt
            else:
                slot = SLOTS + 1 if one_order else _next_heaviest(task, work.whole, slot)
            if slot == 0:
                break
            for level in range(n):
                sums = _sums_of(task, levels, level)
                levels.scores[level] = sums[slot] / sums[WEIGHT]
            _try_prefixes(task, node, limits, n, work, cut)
        # Under surrogates the prefixes are all that rpart tries.
        if 2 < n <= MAX_EXHAUSTIVE and rule.missing != SURROGATES:
            _mind_limits(task, node, limits, n, work, cut)


@variant(split_levels, Agreement)
def _(
    task: Task, rule: Record, node: Record, limits: Limits, n: int, work: Work, cut: Record
) -> None:
    """Each level follows most of its rows; a tied one follows most of all the rows."""
    levels: Levels = work.levels
    all_left, all_right, lead = work.whole[SLOTS], work.whole[SLOTS + 1], 0
    for level in range(n):
        sums = _sums_of(task, levels, level)
        left, right = sums[SLOTS], sums[SLOTS + 1]
        goes_right = all_right > all_left if left == right else right > left
        levels.sides[level] = UNLISTED if left + right == 0 else 1 if goes_right else 0
        lead += greater(left - right, 0)
    cut.gain = agreement_gain(lead, all_left, all_right, limits.cost)
    cut.grade, cut.known_cost = grade_of(node, cut.gain), limits.cost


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
