"""The best cut inside a sorted run: a node's whole list, or the contents of one bin."""

from __future__ import annotations

from typing import Any, NamedTuple

from jtree_kernels.contract import Record
from jtree_kernels.cpu.search.cuts import grade_of, offer
from jtree_kernels.rule.constants import INADMISSIBLE, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, bound_cuts
from jtree_kernels.rule.criteria.sums import (
    add_entries,
    combine,
    may_cut,
    rows_of,
    sums_width,
    weight_of,
)
from jtree_kernels.rule.records import Judge, Span, Work
from jtree_kernels.rule.runs import ID_MASK
from jtree_kernels.runtime.intrinsics import Pointer, at, greater
from jtree_kernels.runtime.jit import apart, by_type, inline, subroutine
from jtree_kernels.runtime.primitives import copy

_NEAR_THE_TOP = 1e-7  # of the node's cost: beyond the margin of a tight bound


class RunCuts(NamedTuple):
    """The cuts after each entry of a run. Other kinds of cuts begin with the same three fields."""

    bounds: Pointer  # for each side of the missing rows in turn
    n: int
    top: float
    run: Pointer


@by_type
def add_between(cuts: RunCuts, criterion: Criterion, span: Span, work: Work) -> None:
    """Add to `work.left` what lies at some positions."""
    add_entries(criterion, work.left, work.units, cuts.run, span)


@inline
def offer_bounded(
    criterion: Criterion, judge: Judge, cuts: Any, work: Work, least_grade: int, cut: Record
) -> int:
    """Improve `cut` by the one after position i and return i, or return -1. Ties go to the lowest.

    `work.before` holds the rows left of them all. Cuts below `least_grade` may be overlooked.
    """
    node, bounds, n_cuts = judge.node, cuts.bounds, cuts.n
    grade_before, least_grade = cut.grade, greater(least_grade, cut.grade + 1)
    if grade_of(node, cuts.top) < least_grade:
        return -1
    # First trust that the top bound is nearly reached. If it is not, go through again.
    bar = greater(cuts.top - _NEAR_THE_TOP * node.cost, 0.0)
    second = n_cuts * (judge.limits.n_sides - 1)
    while True:
        best, passed_over, n_added = -1, INADMISSIBLE, 0
        copy(work.left, work.before, sums_width(criterion))
        for i in range(n_cuts):
            bound = greater(bounds[i], bounds[second + i])
            if bound < bar:
                passed_over = greater(bound, passed_over)
            elif grade_of(node, bound) > cut.grade:
                add_between(cuts, criterion, (n_added, i + 1), work)
                n_added = i + 1
                if offer(criterion, judge, work, (i, second + i), cut):
                    best = i
        least_grade = greater(least_grade, cut.grade)
        if grade_of(node, passed_over) < least_grade:
            return best
        bar, cut.grade = greater((least_grade - 1) * node.grid, 0.0), grade_before


@apart
def scan(
    criterion: Criterion,
    judge: Judge,
    run: Pointer,
    n_cuts: int,
    work: Work,
    least_grade: int,
    cut: Record,
) -> int:
    """`offer_bounded` for the cuts after `run[:n_cuts]`."""
    top = INADMISSIBLE
    for side in range(judge.limits.n_sides):
        combine(criterion, work.trial, work.before, side, work.missing)
        out = at(work.bounds, side * n_cuts)
        top = greater(bound_cuts(criterion, judge, run, n_cuts, work, out), top)
    cuts = RunCuts(work.bounds, n_cuts, top, run)
    return offer_bounded(criterion, judge, cuts, work, least_grade, cut)


@subroutine
def count_cuts(criterion: Criterion, judge: Judge, run: Pointer, n_cuts: int, work: Work) -> int:
    """How many cuts of a run are admissible: C4.5 charges a feature for each."""
    rows, weight, count = work.before[ROWS], work.before[WEIGHT], 0
    for i in range(n_cuts):
        id = run[i] & ID_MASK
        rows = rows + rows_of(criterion, work.units, id)
        weight = weight + weight_of(criterion, work.units, id)
        count += may_cut(judge, run, i, rows, weight, work.whole)
    return count
