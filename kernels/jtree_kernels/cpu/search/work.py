"""Making the scratch in which cuts are judged."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.sums import sums_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Allocate, Levels, Units, Work
from jtree_kernels.rule.runs import new_sorting
from jtree_kernels.runtime.recycling import reserved


def new_units(criterion: Criterion, n: int, allocate: Allocate) -> Units:
    n_weights, n_targets = n if criterion.weighted else 0, n * (criterion.outputs or 1)
    return Units(*(allocate(length, np.int64) for length in (n, n_weights, n_targets)))


def new_work(problem: Problem, n_entries: int, allocate: Allocate) -> Work:
    criterion, n, levels = problem.criterion, n_entries + 1, None
    width = sums_width(criterion)
    if problem.max_levels:
        m = problem.max_levels
        levels = Levels(
            numbers=allocate(m, np.int64),
            sums=allocate(min(m, n) * width, np.int64),
            sides=allocate(m, np.int64),
            order=allocate(m, np.int64),
            scores=allocate(m, np.float64),
        )
    return Work(
        units=new_units(criterion, n, allocate),
        values=allocate(n, np.float64),
        bounds=allocate(2 * n, np.float64),
        sorting=new_sorting(n, allocate),
        whole=allocate(width, np.int64),
        missing=allocate(width, np.int64),
        before=allocate(width, np.int64),
        left=allocate(width, np.int64),
        trial=allocate(width, np.int64),
        levels=levels,
        private=criterion.new_scratch(n, allocate),
    )


def apart(n: int, dtype: Any) -> Array:
    """For one thread, clear of other threads' cache lines."""
    return reserved(n + 128 // np.dtype(dtype).itemsize + 1, dtype)[:n]
