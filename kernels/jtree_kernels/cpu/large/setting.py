"""What every stage over a batch of large nodes needs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.problem import Problem
from jtree_kernels.runtime.recycling import recycled


class Setting(NamedTuple):
    criterion: Criterion
    problem: Problem
    max_levels: int
    n_threads: int

    @classmethod
    def of(cls, problem: Problem, n_threads: int) -> Setting:
        return cls(problem.criterion, problem, problem.max_levels, n_threads)


def integers(*shape: int) -> Array:
    return np.empty(shape, np.int64)


def flat(n: int, dtype: Any) -> Array:
    return recycled((n,), dtype)
