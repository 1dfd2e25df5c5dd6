"""Surrogates: the splits on other features that best imitate a node's own.

They are found by the ordinary search, under the Agreement task.
"""

from __future__ import annotations

from jtree_kernels.contract import NO_CUT, SUBSET, THRESHOLD, Array, Record
from jtree_kernels.cpu.rule.partition import COUNT, HEFT
from jtree_kernels.cpu.rule.selection import NONE_CHOSEN, best_by_gain
from jtree_kernels.cpu.rule.summary import set_cost
from jtree_kernels.cpu.rule.task import ROWS, SLOTS, WEIGHT, Agreement, Task
from jtree_kernels.cpu.rule.workspace import Problem
from jtree_kernels.runtime.intrinsics import Pointer, greater
from jtree_kernels.runtime.jit import inline, subroutine


def agreement_for(task: Task) -> Agreement:
    return Agreement(3, None, task.weighted, None)


@inline
def open_agreement(node: Record, tally: Pointer, totals: Pointer) -> None:
    """Turn a copy of a node into the one searched, given the tally of its primary split."""
    totals[ROWS], totals[WEIGHT] = tally[COUNT] + tally[2 + COUNT], 0
    for side in range(3):
        totals[SLOTS + side] = tally[2 * side + HEFT]
        totals[WEIGHT] += tally[2 * side + HEFT]
    set_cost(node, float(totals[WEIGHT]), 0.0)


@subroutine
def keep_surrogates(
    problem: Problem, cuts: Array, totals: Pointer, record: Record, surrogates: Array, start: int
) -> None:
    """Write the best of the features' `cuts` from `surrogates[start]` on, but not their levels."""
    known = totals[SLOTS] + totals[SLOTS + 1]
    majority = greater(totals[SLOTS], totals[SLOTS + 1])
    cuts[record.feature].grade = NO_CUT
    record.surrogates_start, record.n_surrogates = start, 0
    for rank in range(problem.rule.max_surrogates):
        feature = best_by_gain(cuts, len(problem.columns))
        if feature == NONE_CHOSEN:
            break
        cut, surrogate = cuts[feature], surrogates[start + rank]
        is_subset = problem.columns[feature].n_levels > 0
        surrogate.feature, surrogate.kind = feature, SUBSET if is_subset else THRESHOLD
        surrogate.threshold = 0.0 if is_subset else cut.threshold
        surrogate.flipped = not is_subset and cut.left_value > cut.right_value
        surrogate.agreement = (majority + cut.gain) / known
        surrogate.adjusted = cut.gain / (known - majority)
        surrogate.levels_start = surrogate.n_listed = surrogate.padding = 0
        cut.grade = NO_CUT
        record.n_surrogates += 1
