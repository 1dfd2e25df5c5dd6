"""The best cut inside a sorted run: a node's whole list, or the contents of one bin."""

from __future__ import annotations

from jtree_kernels.contract import Record
from jtree_kernels.cpu.rule.cuts import Limits, grade_of, offer
from jtree_kernels.cpu.rule.impurity import INADMISSIBLE
from jtree_kernels.cpu.rule.sums import add_entry, combine, copy, rows_of, weight_of
from jtree_kernels.cpu.rule.task import ROWS, WEIGHT, Task, sums_width
from jtree_kernels.cpu.rule.workspace import Work
from jtree_kernels.cpu.runs.screens import may_cut, screen
from jtree_kernels.cpu.runs.sorting import ID_MASK
from jtree_kernels.runtime.intrinsics import Pointer, at, greater
from jtree_kernels.runtime.jit import subroutine

_NEAR_THE_TOP = 1e-7  # of the node's cost: beyond the margin of a tight screen


@subroutine
def scan(
    task: Task,
    node: Record,
    limits: Limits,
    run: Pointer,
    n_cuts: int,
    work: Work,
    least_grade: int,
    cut: Record,
) -> int:
    """Improve `cut` by one after `run[i]` and return i, or return -1. Ties go to the lowest.

    `work.before` holds the rows left of the run. Cuts below `least_grade` may be overlooked.
    """
    top, bounds = INADMISSIBLE, work.bounds
    for side in range(limits.n_sides):
        combine(task, work.trial, work.before, side, work.missing)
        out = at(bounds, side * n_cuts)
        top = greater(screen(task, node, limits, run, n_cuts, work, out), top)
    grade_before, least_grade = cut.grade, greater(least_grade, cut.grade + 1)
    if grade_of(node, top) < least_grade:
        return -1
    # First trust that the top bound is nearly reached. If it is not, go through again.
    bar, second = greater(top - _NEAR_THE_TOP * node.cost, 0.0), n_cuts * (limits.n_sides - 1)
    while True:
        best, passed_over, n_added = -1, INADMISSIBLE, 0
        copy(work.left, work.before, sums_width(task))
        for i in range(n_cuts):
            bound = greater(bounds[i], bounds[second + i])
            if bound < bar:
                passed_over = greater(bound, passed_over)
            elif grade_of(node, bound) > cut.grade:
                while n_added <= i:
                    add_entry(task, work.left, work, run[n_added] & ID_MASK)
                    n_added += 1
                if offer(task, node, limits, work, (i, second + i), cut):
                    best = i
        least_grade = greater(least_grade, cut.grade)
        if grade_of(node, passed_over) < least_grade:
            return best
        bar, cut.grade = greater((least_grade - 1) * node.grid, 0.0), grade_before


@subroutine
def count_cuts(task: Task, limits: Limits, run: Pointer, n_cuts: int, work: Work) -> int:
    """How many cuts of a run are admissible: C4.5 charges a feature for each."""
    rows, weight, count = work.before[ROWS], work.before[WEIGHT], 0
    for i in range(n_cuts):
        id = run[i] & ID_MASK
        rows, weight = rows + rows_of(task, work, id), weight + weight_of(task, work, id)
        count += may_cut(limits, run, i, rows, weight, work.whole)
    return count
