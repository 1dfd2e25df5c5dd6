"""A subset of levels, for a criterion whose gains only a scan of a run gives.

Each order of the levels makes a run, whose prefixes are scanned. The criterion proposes orders.
"""

from __future__ import annotations

from jtree_kernels.contract import Record
from jtree_kernels.cpu.search.categories import draw_sides, search_levels
from jtree_kernels.cpu.search.scan import scan
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.medians import AbsoluteError, score_levels
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Judge, Levels, Work
from jtree_kernels.rule.runs import ID_MASK, count_known, keys_differ, sort_by_value
from jtree_kernels.runtime.intrinsics import Pointer
from jtree_kernels.runtime.jit import by_type, inline, variant


@inline
def _line_up(run: Pointer, n: int, work: Work) -> None:
    """Copy a list of levels to the criterion's run, in the order of the levels' scores."""
    levels: Levels = work.levels
    n_known, ordered, level = count_known(run, n), work.private.run, -1
    for i in range(n_known):
        level += i == 0 or keys_differ(run[i - 1], run[i])
        ordered[i], work.values[run[i] & ID_MASK] = run[i] & ID_MASK, levels.scores[level]
    for i in range(n_known, n):
        ordered[i] = run[i]
    sort_by_value(ordered, n_known, work.values, work.sorting)


@inline
def _rank_scores(levels: Levels, n_levels: int, work: Work) -> None:
    """So that a cut may fall between levels of equal score."""
    for level in range(n_levels):
        levels.order[level] = level
    sort_by_value(levels.order, n_levels, levels.scores, work.sorting)
    for rank in range(n_levels):
        levels.scores[levels.order[rank] & ID_MASK] = rank


@by_type
def _scan_orders(
    levels: Levels | None,
    problem: Problem,
    judge: Judge,
    run: Pointer,
    n_levels: int,
    work: Work,
    cut: Record,
) -> None:
    pass


@variant(_scan_orders, Levels)
def _(
    levels: Levels,
    problem: Problem,
    judge: Judge,
    run: Pointer,
    n_levels: int,
    work: Work,
    cut: Record,
) -> None:
    criterion, n, attempt, has_improved = problem.criterion, judge.node.n_entries, 0, False
    n_cuts = count_known(run, n) + judge.limits.n_sides - 2
    while n_cuts > 0:
        if not problem.rule.random_cuts:
            if not score_levels(criterion, judge, run, (attempt, has_improved), work, cut):
                return
            _rank_scores(levels, n_levels, work)
        elif attempt:
            return
        else:
            draw_sides(judge.node, cut.feature, n_levels, levels)
            for level in range(n_levels):
                levels.scores[level] = levels.sides[level]
        _line_up(run, n, work)
        best = scan(criterion, judge, work.private.run, n_cuts, work, 0, cut)
        attempt, has_improved = attempt + 1, best >= 0
        for level in range(n_levels if has_improved else 0):
            levels.sides[level] = (
                levels.scores[level] > work.values[work.private.run[best] & ID_MASK]
            )


@by_type
def search_listed_levels(
    criterion: Criterion,
    problem: Problem,
    judge: Judge,
    run: Pointer,
    n_levels: int,
    work: Work,
    cut: Record,
) -> None:
    """As `search_levels`, with the feature's list at hand."""
    search_levels(work.levels, problem, judge, n_levels, work, cut)


@variant(search_listed_levels, AbsoluteError)
def _(
    criterion: Criterion,
    problem: Problem,
    judge: Judge,
    run: Pointer,
    n_levels: int,
    work: Work,
    cut: Record,
) -> None:
    _scan_orders(work.levels, problem, judge, run, n_levels, work, cut)
