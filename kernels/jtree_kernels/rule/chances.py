"""A bootstrap sample of rows that have chances, from the same keyed draws as one of equal rows.

The rows lie end to end on a line, each as long as its chance, and a draw takes the row under a
random point. The lengths are whole numbers, so every device finds the same ends.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.draws import draw_fraction
from jtree_kernels.runtime.jit import kernel

_LENGTH = 2.0**52  # of the line, before each row is rounded up: float64 still holds every sum
_TOGETHER = 256  # draws whose cache misses overlap


def ends_of_chances(weights: Array, total: float) -> Array:
    """Where each row ends, on the device of the weights, which add up to `total`."""
    return np.ceil(weights / total * _LENGTH).cumsum()


def guide_to(ends: Array) -> Array:
    """The first row of each of some equal parts of the line, from which a search starts."""
    n_parts = 1 << len(ends).bit_length()
    starts = np.arange(n_parts) / n_parts * ends[-1]
    return ends[:-1].searchsorted(starts, "right").astype(np.int32)


class Chances(NamedTuple):
    ends: Array
    guide: Array
    # Scratch for the draws at hand.
    points: Array
    rows: Array

    @classmethod
    def of(cls, ends: Array, guide: Array) -> Chances:
        return cls(ends, guide, np.empty(_TOGETHER), np.empty(_TOGETHER, np.uint32))


@kernel
def add_draws_by_chance(seed: int, n_draws: int, chances: Chances, counts: Array) -> None:
    ends, guide, points, rows = chances
    last = len(ends) - 1
    for first in range(0, n_draws, len(rows)):
        n = min(len(rows), n_draws - first)
        for i in range(n):
            fraction = draw_fraction(~seed, 0, first + i)
            points[i], rows[i] = fraction * ends[last], guide[np.uint64(fraction * len(guide))]
        for i in range(n):  # most searches end with this step, which does not branch
            rows[i] += (ends[rows[i]] <= points[i]) & (rows[i] < last)
        for i in range(n):
            while rows[i] < last and ends[rows[i]] <= points[i]:
                rows[i] += 1
        for i in range(n):
            counts[rows[i]] += 1


def count_draws_by_chance(seed: int, n_draws: int, ends: Array, guide: Array) -> Array:
    """How often each row is drawn, as float64."""
    counts = np.zeros(len(ends), np.int32)
    add_draws_by_chance(seed, n_draws, Chances.of(ends, guide), counts)
    return counts.astype(np.float64)
