"""Sums by level and fold, from which a column of many levels is ordered on the host."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.draws import draw
from jtree_kernels.runtime.intrinsics import select, shift_right
from jtree_kernels.runtime.jit import kernel

N_FOLDS = 5


class Powers(NamedTuple):
    """Sums over each level's rows, with w a row's weight and v its value. Gaps come last."""

    by_fold: Array  # (levels + 1, folds) of w v
    rest: Array  # (levels + 1, 3) of w v v, w w v and w w v v

    @classmethod
    def zeros(cls, n_levels: int) -> Powers:
        return cls(np.zeros((n_levels + 1, N_FOLDS)), np.zeros((n_levels + 1, 3)))


@kernel
def _add_folds(codes: Array, n_levels: int, first_row: int) -> None:
    for row in range(len(codes)):
        fold = shift_right(draw(0, 0, first_row + row), 32) * N_FOLDS >> 32
        codes[row] = select(codes[row] < 0, n_levels, codes[row] + 0) * N_FOLDS + fold


def group_rows(codes: Array, n_levels: int, first_row: int = 0) -> Array:
    """Each row's level x N_FOLDS + its fold. Gaps count as the level after the last.

    The fold is a hash of the row's number, so that no order or period of the rows lines up with it.
    """
    groups = codes.astype(np.int64)
    _add_folds(groups, n_levels, first_row)
    return groups


@kernel
def _add_powers(groups: Array, values: Array, weights: Array, by_fold: Array, rest: Array) -> None:
    for row in range(len(groups)):
        group, value = np.uint64(groups[row]), values[row if len(values) > 1 else 0]
        weight, level = weights[row] if len(weights) else 1.0, group // np.uint64(N_FOLDS)
        by_fold[group] += weight * value
        rest[level, 0] += weight * value * value
        rest[level, 1] += weight * weight * value
        rest[level, 2] += weight * weight * value * value


def add_powers(powers: Powers, groups: Array, values: Array, weights: Array | None) -> None:
    """Row after row. `values` has one element for each row, or one for all."""
    weights = np.empty(0) if weights is None else weights
    _add_powers(groups, values, weights, powers.by_fold.reshape(-1), powers.rest)
