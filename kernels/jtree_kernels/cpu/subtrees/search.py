"""Choosing a small node's cut from its sorted lists."""

from __future__ import annotations

import math
from typing import Any

from jtree_kernels.contract import NO_CUT, Record
from jtree_kernels.cpu.rows.random_cuts import Members, draw_cuts_of, draw_threshold
from jtree_kernels.cpu.search.cuts import (
    cut_off_missing,
    forget,
    grade_of,
    grade_to_match,
    judge_random_cut,
    open_feature,
    precedence,
)
from jtree_kernels.cpu.search.scan import count_cuts, scan
from jtree_kernels.cpu.search.selection import best_by_ratio
from jtree_kernels.cpu.subtrees.level_runs import search_listed_levels
from jtree_kernels.cpu.subtrees.stack import AtRandom, ByRatio, Lists, Slots, list_at
from jtree_kernels.rule.constants import BY_C45, NO_PRECEDENCE, NONE_CHOSEN, TOP_GRADE, WEIGHT
from jtree_kernels.rule.criteria.hooks import bound_list, needs_runs, outcome
from jtree_kernels.rule.criteria.sums import add_entry, most_gain, sums_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Judge, Levels, Limits, Span, Summary, Units, Work
from jtree_kernels.rule.runs import ID_MASK, KEY_SHIFT, MISSING_KEY, count_known, keys_differ
from jtree_kernels.runtime.intrinsics import Pointer, at, given, greater, nearest, select
from jtree_kernels.runtime.jit import apart, by_type, inline, subroutine, variant
from jtree_kernels.runtime.primitives import clear, copy
from jtree_kernels.table.columns import read_rows, value_at


@by_type
def _sum_levels(
    levels: Levels | None,
    problem: Problem,
    feature: int,
    run: Pointer,
    n: int,
    rows: Pointer,
    units: Units,
) -> int:
    """Fill `levels` from a list's first `n` entries; return how many are present."""
    return 0


@variant(_sum_levels, Levels)
def _(
    levels: Levels,
    problem: Problem,
    feature: int,
    run: Pointer,
    n: int,
    rows: Pointer,
    units: Units,
) -> int:
    n_levels, width = 0, sums_width(problem.criterion)
    for i in range(n):
        id = run[i] & ID_MASK
        if i == 0 or keys_differ(run[i - 1], run[i]):
            levels.numbers[n_levels] = nearest(value_at(problem.columns[feature], rows[id]))
            clear(at(levels.sums, n_levels * width), width)
            n_levels += 1
        add_entry(problem.criterion, at(levels.sums, (n_levels - 1) * width), units, id)
    return n_levels


@subroutine
def examine_list(
    problem: Problem,
    summary: Summary,
    run: Pointer,
    rows: Pointer,
    work: Work,
    least_grade: int,
    cut: Record,
) -> int:
    """Fill a forgotten `cut` from its feature's list; return how many levels are present.

    `rows` is by id. A `cut.threshold` that was drawn at random stays.
    """
    criterion, rule, column = problem.criterion, problem.rule, problem.columns[cut.feature]
    n_known = count_known(run, summary.node.n_entries)
    clear(work.missing, sums_width(criterion))
    clear(work.before, sums_width(criterion))
    for i in range(n_known, summary.node.n_entries):
        add_entry(criterion, work.missing, work.units, run[i] & ID_MASK)
    limits = open_feature(criterion, rule, summary, problem.trends[cut.feature], work)
    judge = Judge(summary.node, summary.centres, limits)
    if column.n_levels:
        n_levels = _sum_levels(work.levels, problem, cut.feature, run, n_known, rows, work.units)
        search_listed_levels(criterion, problem, judge, run, n_levels, work, cut)
        return n_levels
    n_cuts = n_known if limits.n_sides == 2 else n_known - 1
    if n_cuts < 1:
        return 0
    if rule.selection == BY_C45:
        cut.n_cuts = count_cuts(criterion, judge, run, n_cuts, work)
    best = scan(criterion, judge, run, n_cuts, work, least_grade, cut)
    cut.last_left_code = best  # in a list, a position settles each entry's side
    if best == n_known - 1:
        cut_off_missing(cut)
    elif best >= 0 and not rule.random_cuts:
        cut.threshold = math.nan  # only a cut that is chosen needs `settle_threshold`
    return 0


@apart
def _bound_lists(
    problem: Problem, summary: Summary, slots: Slots, lists: Lists, work: Work
) -> None:
    criterion, node, n = problem.criterion, summary.node, summary.node.n_entries
    margin = 1 if given(criterion.shares) else greater(problem.rule.min_rows_leaf, 1)
    perfect = NO_CUT  # the grade that no cut exceeds, once one may have it
    for slot in range(slots.n):
        run, feature = list_at(lists, slots, slot), slots.features[slot]
        if lists.settled[slot] < node.depth or not keys_differ(run[0], run[n - 1]):
            grade = NO_CUT
        elif perfect != NO_CUT:  # looked at only if that one fails, or loses the tie
            grade = perfect
        elif run[n - 1] >= MISSING_KEY or problem.columns[feature].n_levels:
            grade = TOP_GRADE
        else:
            top = bound_list(criterion, summary, run, margin, lists.has_ties[slot] != 0, work)
            grade = grade_of(node, top)
            if n == 2:  # which can be cut in only one way
                perfect = grade
            elif node.cost <= top < math.inf:
                perfect = grade_of(node, most_gain(node))
        lists.reaches[slot] = precedence(grade, feature)


@by_type
def _bound_slots(
    choice: ByRatio | AtRandom | None,
    problem: Problem,
    summary: Summary,
    slots: Slots,
    lists: Lists,
    work: Work,
) -> None:
    """Fill `lists.reaches`."""
    _bound_lists(problem, summary, slots, lists, work)


@by_type
def examine_slot(
    choice: ByRatio | AtRandom | None,
    problem: Problem,
    summary: Summary,
    slots: Slots,
    slot: int,
    least: int,
    lists: Lists,
    work: Work,
) -> None:
    run = list_at(lists, slots, slot)
    examine_list(problem, summary, run, lists.rows, work, least, lists.cuts[slot])


@inline
def choose_slot(
    choice: Any, problem: Problem, summary: Summary, slots: Slots, lists: Lists, work: Work
) -> int:
    """From `lists.reaches`: the best bound first, then what may beat it."""
    best, floor, first, highest = NONE_CHOSEN, NO_PRECEDENCE, 0, NO_PRECEDENCE
    for slot in range(slots.n):
        first = select(lists.reaches[slot] > highest, slot, first)
        highest = greater(lists.reaches[slot], highest)
    for step in range(-1, slots.n):
        slot = first if step < 0 else step
        if lists.reaches[slot] <= floor:
            continue
        cut, lists.reaches[slot] = lists.cuts[slot], NO_PRECEDENCE
        forget(cut, slots.features[slot])
        least = grade_to_match(floor, cut.feature)
        examine_slot(choice, problem, summary, slots, slot, least, lists, work)
        if precedence(cut.grade, cut.feature) > floor:
            best, floor = slot, precedence(cut.grade, cut.feature)
    return best


@by_type
def best_slot(
    choice: ByRatio | AtRandom | None,
    problem: Problem,
    summary: Summary,
    slots: Slots,
    lists: Lists,
    work: Work,
) -> int:
    """The slot whose cut wins, or NONE_CHOSEN."""
    _bound_slots(choice, problem, summary, slots, lists, work)
    return choose_slot(choice, problem, summary, slots, lists, work)


@subroutine
def examine_all(problem: Problem, summary: Summary, slots: Slots, lists: Lists, work: Work) -> None:
    """Every feature's own best cut. The slots hold all features, in order."""
    for feature in range(slots.n):
        cut, run = lists.cuts[feature], list_at(lists, slots, feature)
        forget(cut, feature)
        if lists.settled[feature] >= summary.node.depth:
            examine_list(problem, summary, run, lists.rows, work, 0, cut)


@variant(best_slot, ByRatio)
def _(
    choice: ByRatio, problem: Problem, summary: Summary, slots: Slots, lists: Lists, work: Work
) -> int:
    examine_all(problem, summary, slots, lists, work)
    return best_by_ratio(problem, summary, lists.cuts)


@inline
def _list_by_side(ids: Span, values: Pointer, threshold: float, run: Pointer) -> None:
    """A list with one key for the entries below the threshold, and another for those above."""
    n_listed = 0
    for key in (0, 1 << KEY_SHIFT, MISSING_KEY):
        for id in range(ids[0], ids[1]):
            side = 1 << KEY_SHIFT if values[id] > threshold else 0
            if (MISSING_KEY if values[id] != values[id] else side) == key:
                run[n_listed], n_listed = key | id, n_listed + 1


@variant(_bound_slots, AtRandom)
def _(
    choice: AtRandom, problem: Problem, summary: Summary, slots: Slots, lists: Lists, work: Work
) -> None:
    """Where no value is missing, a random cut's gain is its own bound."""
    criterion, node, width = problem.criterion, summary.node, sums_width(problem.criterion)
    members = Members(at(lists.rows, slots.first_id), work.units, slots.first_id)
    if not needs_runs(criterion):
        draw_cuts_of(
            problem, node, members, slots.features, lists.cuts[: slots.n], choice.sums, choice.tile
        )
    judge = Judge(node, summary.centres, Limits(node.cost, 0, 1, 0, 0, 0, 0))
    copy(work.whole, summary.totals, width)
    for slot in range(slots.n):
        feature, left, grade = slots.features[slot], at(choice.sums, 2 * slot * width), TOP_GRADE
        if not (needs_runs(criterion) or problem.columns[feature].n_levels or left[width + WEIGHT]):
            gain = outcome(criterion, judge, left, work, 0)[0]
            grade = select(left[WEIGHT] < summary.totals[WEIGHT], grade_of(node, gain), NO_CUT)
        lists.reaches[slot] = precedence(grade, feature)


@variant(examine_slot, AtRandom)
def _(
    choice: AtRandom,
    problem: Problem,
    summary: Summary,
    slots: Slots,
    slot: int,
    least: int,
    lists: Lists,
    work: Work,
) -> None:
    node, cut, run = summary.node, lists.cuts[slot], list_at(lists, slots, slot)
    column, first = problem.columns[cut.feature], slots.first_id
    width = sums_width(problem.criterion)
    if not (column.n_levels or needs_runs(problem.criterion)):
        copy(work.left, at(choice.sums, 2 * slot * width), width)
        copy(work.missing, at(choice.sums, (2 * slot + 1) * width), width)
        judge_random_cut(problem, summary, work, cut)
        return
    if not column.n_levels:
        read_rows(column, at(lists.rows, first), node.n_entries, at(work.values, first))
        draw_threshold(node, at(work.values, first), node.n_entries, cut)
        _list_by_side((first, first + node.n_entries), work.values, cut.threshold, run)
    examine_list(problem, summary, run, lists.rows, work, 0, cut)
