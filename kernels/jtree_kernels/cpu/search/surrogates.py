"""Surrogates: the splits on other features that best imitate a node's own.

They are found by the ordinary search, under the criterion Agreement.
"""

from __future__ import annotations

from jtree_kernels.contract import NO_CUT, SUBSET, THRESHOLD, Array, Record
from jtree_kernels.cpu.search.selection import best_by_gain
from jtree_kernels.rule.constants import COUNT, HEAD, NONE_CHOSEN, ROWS, WEIGHT
from jtree_kernels.rule.criteria.agreement import LEFT, RIGHT
from jtree_kernels.rule.criteria.sums import set_cost
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Summary
from jtree_kernels.runtime.intrinsics import Pointer, greater, lesser
from jtree_kernels.runtime.jit import inline, subroutine


@inline
def open_agreement(summary: Summary, tally: Pointer) -> None:
    """Turn a copy of a node into the one searched, given the tally of its primary split."""
    totals = summary.totals
    totals[ROWS], totals[WEIGHT] = tally[COUNT] + tally[2 + COUNT], 0
    for side in range(3):
        totals[HEAD + side] = tally[2 * side + WEIGHT]
        totals[WEIGHT] += tally[2 * side + WEIGHT]
    set_cost(summary.node, float(totals[WEIGHT]), 0.0)


@subroutine
def keep_surrogates(
    problem: Problem, cuts: Array, totals: Pointer, record: Record, surrogates: Array, start: int
) -> None:
    """Write the best of the features' `cuts` from `surrogates[start]` on, but not their levels."""
    known = totals[LEFT] + totals[RIGHT]
    majority = greater(totals[LEFT], totals[RIGHT])
    n_cuts = lesser(len(cuts), len(problem.columns))
    for cut in cuts[:n_cuts]:
        cut.grade = NO_CUT if cut.feature == record.feature else cut.grade
    record.surrogates_start, record.n_surrogates = start, 0
    for rank in range(problem.rule.max_surrogates):
        slot = best_by_gain(cuts, n_cuts)
        if slot == NONE_CHOSEN:
            break
        cut, surrogate = cuts[slot], surrogates[start + rank]
        is_subset = problem.columns[cut.feature].n_levels > 0
        surrogate.feature, surrogate.kind = cut.feature, SUBSET if is_subset else THRESHOLD
        surrogate.threshold = 0.0 if is_subset else cut.threshold
        surrogate.flipped = not is_subset and cut.left_value > cut.right_value
        surrogate.agreement = (majority + cut.gain) / known
        surrogate.adjusted = cut.gain / (known - majority)
        surrogate.levels_start = surrogate.n_listed = surrogate.padding = 0
        cut.grade = NO_CUT
        record.n_surrogates += 1
