"""The cuts of one list. The unlisted entries' sums are the node's less the list's."""

from __future__ import annotations

import math

from jtree_kernels.contract import NO_CHILD, Record
from jtree_kernels.cpu.rows.random_cuts import draw_threshold
from jtree_kernels.cpu.search.cuts import (
    NO_BOUNDS,
    cut_between,
    cut_off_missing,
    judge_random_cut,
    offer,
    open_feature,
)
from jtree_kernels.cpu.search.scan import count_cuts, scan
from jtree_kernels.cpu.sparse.lists import ABOVE, Listed, value_of
from jtree_kernels.rule.constants import BY_C45, EPSILON, INADMISSIBLE, LEARNED, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    bound_cuts,
    gain_per_deviation,
    has_one_sum,
    one_sum_of,
    one_sum_units,
)
from jtree_kernels.rule.criteria.one_sum import raise_top
from jtree_kernels.rule.criteria.sums import (
    add_entries,
    add_entry,
    combine,
    is_large_enough,
    rows_of,
    separation,
    sums_width,
    weight_of,
)
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Judge, Span, Summary, Work
from jtree_kernels.rule.runs import ID_MASK, MISSING_KEY, count_known, keys_differ
from jtree_kernels.runtime.intrinsics import Pointer, at, greater
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.primitives import clear, copy
from jtree_kernels.trees.routing import side_of


@inline
def _count_below(run: Pointer) -> int:
    n = 0
    while run[n] < ABOVE:
        n += 1
    return n


@subroutine
def _add_span(criterion: Criterion, sums: Pointer, run: Pointer, span: Span, work: Work) -> None:
    add_entries(criterion, sums, work.units, run, span)


@inline
def _bound_by_one_sum(
    criterion: Criterion, judge: Judge, run: Pointer, tail: range, work: Work
) -> float:
    """For squared error, and for Gini, which of two classes is twice that of one's indicator."""
    units, whole, node, top = work.units, work.whole, judge.node, INADMISSIBLE
    all_rows, all_weight, total = whole[ROWS], whole[WEIGHT], one_sum_of(criterion, whole)
    rows, weight, own, last = 0, 0, 0, tail.stop - tail.step
    for i in tail:
        id = run[i] & ID_MASK
        moved = weight_of(criterion, units, id)
        rows, weight = rows + rows_of(criterion, units, id), weight + moved
        own += one_sum_units(criterion, units.targets[id], moved)
        ends_group = i == last or keys_differ(run[i], run[i + tail.step])
        may_cut = ends_group & is_large_enough(judge, rows, weight, all_rows, all_weight)
        top = raise_top(top, separation(own, weight, total, all_weight), may_cut)
    if top < 0:
        return INADMISSIBLE
    gain = top / all_weight * gain_per_deviation(criterion)
    if criterion.n_classes:  # whose gains are worked out by another formula
        return gain + node.slack + 8 * EPSILON * math.sqrt(node.cost * all_weight)
    return gain * (1 + 8 * EPSILON)


@inline
def _bound_by_criterion(
    criterion: Criterion, judge: Judge, run: Pointer, tail: range, work: Work
) -> float:
    inwards, n = work.sorting.spare, 0
    for i in tail:
        inwards[n], n = run[i], n + 1
    inwards[n] = MISSING_KEY
    clear(work.trial, sums_width(criterion))
    return bound_cuts(criterion, judge, inwards, n, work, work.bounds)


@inline
def _bound_tail(criterion: Criterion, judge: Judge, run: Pointer, tail: range, work: Work) -> float:
    """The most that is gained by cutting off the first entries of `tail`."""
    if has_one_sum(criterion) and gain_per_deviation(criterion):
        return _bound_by_one_sum(criterion, judge, run, tail, work)
    return _bound_by_criterion(criterion, judge, run, tail, work)


@inline
def bound_tails(problem: Problem, judge: Judge, listed: Listed, work: Work) -> float:
    """The most that a cut of a sorted list gains. `work.whole` holds the node's sums.

    Each cut takes a tail off the unlisted: some of the lowest entries, or some of the highest.
    The sides may be swapped, so tails are read inwards, and nothing is summed beforehand.
    """
    (run, n, _, usual), top = listed, INADMISSIBLE
    is_usually_missing = usual != usual
    if run[n - 1] >= MISSING_KEY or (is_usually_missing and problem.rule.missing != LEARNED):
        return math.inf
    n_below = _count_below(run)
    if n_below:
        top = _bound_tail(problem.criterion, judge, run, range(0, n_below, 1), work)
    if n_below < n or is_usually_missing:
        upper = range(n - 1, -1 if is_usually_missing else n_below - 1, -1)
        top = greater(_bound_tail(problem.criterion, judge, run, upper, work), top)
    return top


@inline
def _scan_span(
    problem: Problem, judge: Judge, run: Pointer, span: Span, work: Work, least: int, cut: Record
) -> int:
    """Try the cut after each entry of the span; return the position after the best, or 0."""
    criterion, part, n_cuts = problem.criterion, at(run, span[0]), span[1] - span[0]
    if n_cuts == 0:
        return 0
    if problem.rule.selection == BY_C45:
        cut.n_cuts += count_cuts(criterion, judge, part, n_cuts, work)
    best = scan(criterion, judge, part, n_cuts, work, least, cut)
    return 0 if best < 0 else span[0] + best + 1


@inline
def _offer_usual(problem: Problem, judge: Judge, work: Work, cut: Record) -> bool:
    """The cut just above the usual value, which has `work.before` to its left."""
    left, whole = work.left, work.whole
    copy(left, work.before, sums_width(problem.criterion))
    if problem.rule.selection == BY_C45:
        cut.n_cuts += is_large_enough(judge, left[ROWS], left[WEIGHT], whole[ROWS], whole[WEIGHT])
    return offer(problem.criterion, judge, work, NO_BOUNDS, cut)


@subroutine
def examine(
    problem: Problem, summary: Summary, listed: Listed, work: Work, least_grade: int, cut: Record
) -> None:
    """Fill a forgotten `cut` from a sorted list: below the usual value, at it, and above it."""
    criterion, (run, n, values, usual), node = problem.criterion, listed, summary.node
    n_known, n_below, has_usual = count_known(run, n), _count_below(run), n < node.n_entries
    clear(work.missing, sums_width(criterion))
    _add_span(criterion, work.missing, run, (n_known if usual == usual else 0, n), work)
    if usual != usual:
        combine(criterion, work.missing, summary.totals, -1, work.missing)
    limits = open_feature(criterion, problem.rule, summary, problem.trends[cut.feature], work)
    judge, below, above = Judge(node, summary.centres, limits), 0.0, 0.0
    clear(work.before, sums_width(criterion))
    end = _scan_span(problem, judge, run, (0, n_below), work, least_grade, cut)
    if end:
        below = value_of(values, run[end - 1])
        above = usual if has_usual and end == n_below else value_of(values, run[end])
    _add_span(criterion, work.before, run, (n_below, n), work)
    combine(criterion, work.before, summary.totals, -1, work.before)
    if has_usual and usual == usual and _offer_usual(problem, judge, work, cut):
        below, above = usual, value_of(values, run[n_below])
    end = _scan_span(problem, judge, run, (n_below, n_known), work, least_grade, cut)
    if end:
        below, above = value_of(values, run[end - 1]), value_of(values, run[end])
    if above != above:
        cut_off_missing(cut)
    else:
        cut_between(cut, below, above)


@inline
def _sums_on(side: int, work: Work) -> Pointer:
    return work.missing if side == NO_CHILD else work.trial if side else work.left


@subroutine
def examine_at_random(
    problem: Problem, summary: Summary, listed: Listed, work: Work, cut: Record
) -> None:
    """Fill a forgotten `cut` with a random one. The list may be in any order."""
    criterion, (run, n, values, usual), node = problem.criterion, listed, summary.node
    for i in range(n):
        work.values[i] = value_of(values, run[i])
    work.values[n] = usual
    draw_threshold(node, work.values, n + (n < node.n_entries), cut)
    left, right, missing = work.left, work.trial, work.missing
    for k in range(sums_width(criterion)):
        left[k] = right[k] = missing[k] = 0
    for i in range(n):
        sums = _sums_on(side_of(cut.threshold, work.values[i]), work)
        add_entry(criterion, sums, work.units, run[i] & ID_MASK)
    with_unlisted = _sums_on(side_of(cut.threshold, usual), work)
    for k in range(sums_width(criterion)):
        with_unlisted[k] += summary.totals[k] - left[k] - right[k] - missing[k]
    judge_random_cut(problem, summary, work, cut)
