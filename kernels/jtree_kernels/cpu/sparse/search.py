"""Choosing a node's cut from its lists."""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import NO_CUT, Array, Record
from jtree_kernels.cpu.search.cuts import forget, grade_of, grade_to_match, open_feature, precedence
from jtree_kernels.cpu.search.selection import best_by_ratio
from jtree_kernels.cpu.sparse.cuts import bound_tails, examine, examine_at_random
from jtree_kernels.cpu.sparse.drift import GROUP, Bounds, may_gain, note_bound, renew_group
from jtree_kernels.cpu.sparse.lists import ABSENT, Cells, Listed, Lists, listed_at, update_list
from jtree_kernels.rule.constants import (
    BY_GAIN,
    FEATURE_BITS,
    INADMISSIBLE,
    NO_PRECEDENCE,
    NONE_CHOSEN,
)
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.sums import sums_width, weight_of
from jtree_kernels.rule.draws import drawn_position
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Judge, Limits, Summary, Work
from jtree_kernels.rule.runs import ID_MASK
from jtree_kernels.runtime.intrinsics import Pointer, greater, lesser, prefetch
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.primitives import clear, copy

BEST, TRIAL = range(2)  # of `Search.pair`
_AHEAD = 4  # lists


class Search(NamedTuple):
    """One thread's lists, and its scratch for searching them."""

    lists: Lists
    cells: Cells
    bounds: Bounds
    work: Work
    pair: Array  # CUT
    cuts: Array  # one for each list, if all are compared at once
    picked: Array  # slots
    swapped: Array  # positions in a shuffle


@inline
def keeps_bounds(problem: Problem) -> bool:
    """Whether every node looks for the best gain among all lists."""
    rule = problem.rule
    return (
        rule.n_drawn == len(problem.columns) and not rule.random_cuts and rule.selection == BY_GAIN
    )


@inline
def _gain_below(node: Record, floor: int) -> float:
    """No cut that gains less reaches this precedence."""
    return greater(((floor >> FEATURE_BITS) - 1) * node.grid - 2 * node.slack, 0.0)


@inline
def _weigh(criterion: Criterion, listed: Listed, work: Work) -> int:
    weight = 0
    for i in range(listed.n):
        weight += weight_of(criterion, work.units, listed.run[i] & ID_MASK)
    return weight


@inline
def _fetch_ahead(search: Search, i: int, n: int) -> None:
    """Drawn lists lie all over memory. A list's record must have come before its words can."""
    lists, later = search.lists, search.picked[lesser(i + 2 * _AHEAD, n - 1)]
    prefetch(lists.records, later)
    record = lists.records[search.picked[lesser(i + _AHEAD, n - 1)]]
    prefetch(search.cells.usual, record.feature)
    for position in range(record.start, record.start + 24, 8):
        prefetch(lists.words, position)


@inline
def _try_picked(
    problem: Problem, summary: Summary, limits: Limits, n: int, floor: int, search: Search
) -> int:
    """Let the first `n` picked lists beat the BEST cut, of precedence `floor`; return the new."""
    criterion, node, lists, work = problem.criterion, summary.node, search.lists, search.work
    bounds, cut, at_random = search.bounds, search.pair[TRIAL], problem.rule.random_cuts
    judge, is_lazy = Judge(node, summary.centres, limits), keeps_bounds(problem)
    for i in range(n):
        slot = search.picked[i]
        if not is_lazy:
            _fetch_ahead(search, i, n)
        if is_lazy and not may_gain(
            bounds.of_lists[slot], _gain_below(node, floor), bounds.state[0]
        ):
            continue
        record = lists.records[slot]
        update_list(search.cells, record, not at_random, lists)
        listed, top = listed_at(search.cells, lists, record), INADMISSIBLE
        if listed.n and not at_random:
            top = bound_tails(problem, judge, listed, work)
        if is_lazy:
            note_bound(slot, top, _weigh(criterion, listed, work), bounds)
        if at_random and listed.n:
            forget(cut, record.feature)
            examine_at_random(problem, summary, listed, work, cut)
        elif precedence(grade_of(node, top), record.feature) > floor:
            forget(cut, record.feature)
            examine(problem, summary, listed, work, grade_to_match(floor, cut.feature), cut)
            copy(work.whole, summary.totals, sums_width(criterion))  # as without gaps
        else:
            continue
        if precedence(cut.grade, cut.feature) > floor:
            search.pair[BEST], floor = cut, precedence(cut.grade, cut.feature)
    return floor


@subroutine
def _best_of_all(
    problem: Problem, summary: Summary, limits: Limits, takes_any: bool, search: Search
) -> int:
    """Return the precedence of the BEST cut. With `takes_any`, it need not be the best."""
    node, bounds, n_slots = summary.node, search.bounds, search.lists.used[0].slots
    floor, is_lazy = NO_PRECEDENCE, keeps_bounds(problem)
    for group in range(-(-n_slots // GROUP)):
        if is_lazy and not may_gain(
            bounds.of_groups[group], _gain_below(node, floor), bounds.state[0]
        ):
            continue
        n = lesser(GROUP, n_slots - group * GROUP)
        for i in range(n):
            search.picked[i] = group * GROUP + i
        floor = _try_picked(problem, summary, limits, n, floor, search)
        if is_lazy:
            renew_group(group, n_slots, bounds)
        elif takes_any and floor != NO_PRECEDENCE:
            break
    return floor


@inline
def _swap(slots: Pointer, position: int, other: int) -> None:
    slots[position], slots[other] = slots[other], slots[position]


@inline
def _best_of_drawn(problem: Problem, summary: Summary, limits: Limits, search: Search) -> int:
    """The shuffle of `rule/draws`, on the features' slots. Two absent ones need no swap."""
    seed, slots, n_features = summary.node.seed, search.lists.slots, len(problem.columns)
    floor, n_swapped, n_drawn = NO_PRECEDENCE, 0, problem.rule.n_drawn
    for first in range(0, n_features, n_drawn):  # draw again if no feature has a cut
        n_picked = 0
        for position in range(first, lesser(first + n_drawn, n_features)):
            other = drawn_position(seed, n_features, position)
            if slots[position] & slots[other] != ABSENT:
                _swap(slots, position, other)
                search.swapped[n_swapped], search.picked[n_picked] = position, slots[position]
                n_swapped, n_picked = n_swapped + 1, n_picked + (slots[position] != ABSENT)
        if n_picked:
            floor = _try_picked(problem, summary, limits, n_picked, floor, search)
        if floor != NO_PRECEDENCE:
            break
        # A node without any cut would go on to draw every feature.
        if first == 0 and _best_of_all(problem, summary, limits, True, search) == NO_PRECEDENCE:
            break
    for i in range(n_swapped - 1, -1, -1):
        _swap(slots, search.swapped[i], drawn_position(seed, n_features, search.swapped[i]))
    return floor


@subroutine
def examine_all(problem: Problem, summary: Summary, work: Work, search: Search) -> int:
    """Write the best cut of each list that has one to `search.cuts`; return their number."""
    lists, n_cuts = search.lists, 0
    for slot in range(lists.used[0].slots):
        record, cut = lists.records[slot], search.cuts[n_cuts]
        if update_list(search.cells, record, True, lists):
            forget(cut, record.feature)
            examine(problem, summary, listed_at(search.cells, lists, record), work, 0, cut)
            n_cuts += cut.grade != NO_CUT
    return n_cuts


@inline
def find_cut(problem: Problem, summary: Summary, search: Search) -> bool:
    """Fill the BEST cut, if there is one."""
    rule, work = problem.rule, search.work
    if rule.selection != BY_GAIN:
        cuts = search.cuts[: examine_all(problem, summary, work, search)]
        best = best_by_ratio(problem, summary, cuts)
        if best != NONE_CHOSEN:
            search.pair[BEST] = cuts[best]
        return best != NONE_CHOSEN
    clear(work.missing, sums_width(problem.criterion))
    limits = open_feature(problem.criterion, rule, summary, 0, work)
    if rule.n_drawn < len(problem.columns):
        return _best_of_drawn(problem, summary, limits, search) != NO_PRECEDENCE
    return _best_of_all(problem, summary, limits, False, search) != NO_PRECEDENCE
