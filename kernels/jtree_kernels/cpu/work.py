"""Making the scratch in which cuts are judged."""

from __future__ import annotations

import numpy as np

from jtree_kernels.rule.criteria.hooks import Criterion, has_row_units
from jtree_kernels.rule.criteria.sums import sums_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Allocate, Levels, Units, Work
from jtree_kernels.rule.runs import new_sorting


def new_units(criterion: Criterion, n: int, allocate: Allocate) -> Units:
    return Units(
        rows=allocate(n if has_row_units(criterion) else 0, np.int64),
        weights=allocate(n if criterion.weighted else 0, np.int64),
        targets=allocate(n * (criterion.outputs or 1), np.int64),
    )


def new_work(problem: Problem, n: int, n_levels: int, allocate: Allocate) -> Work:
    """For runs of up to `n` entries, and nodes in which up to `n_levels` are present."""
    criterion, width, levels = problem.criterion, sums_width(problem.criterion), None
    if problem.max_levels:
        m = min(n_levels, problem.max_levels)
        levels = Levels(
            numbers=allocate(m + 1, np.int64),
            sums=allocate((m + 1) * width, np.int64),  # the screen sums the missing rows last
            sides=allocate(m, np.int64),
            order=allocate(m, np.int64),
            scores=allocate(m, np.float64),
        )
    return Work(
        units=new_units(criterion, n, allocate),
        values=allocate(n, np.float64),
        bounds=allocate(2 * n, np.float64),
        sorting=new_sorting(max(n, min(n_levels, problem.max_levels)), allocate),
        whole=allocate(width, np.int64),
        missing=allocate(width, np.int64),
        before=allocate(width, np.int64),
        left=allocate(width, np.int64),
        trial=allocate(width, np.int64),
        levels=levels,
        private=criterion.new_scratch(n, allocate),
    )
