"""A bootstrap sample, drawn without holding the GIL."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.draws import draw_fraction
from jtree_kernels.runtime.jit import inline, kernel


@inline
def _drawn_row(seed: int, index: int, n_rows: int) -> int:
    return np.uint64(draw_fraction(~seed, 0, index) * n_rows)  # by another seed than the root's


@inline
def add_draws(seed: int, n_draws: int, counts: Array) -> None:
    for index in range(n_draws):
        counts[_drawn_row(seed, index, len(counts))] += 1


@kernel
def _count_draws(seed: int, n_draws: int, counts: Array) -> None:
    add_draws(seed, n_draws, counts)


@kernel
def _count_draws_from(first: int, seed: int, n_draws: int, n_rows: int, counts: Array) -> None:
    """The last of `counts` takes the draws of all other rows, which saves a branch."""
    n_counted = np.uint64(len(counts) - 1)
    for index in range(n_draws):
        counts[min(_drawn_row(seed, index, n_rows) - np.uint64(first), n_counted)] += 1


def count_draws_between(seed: int, n_draws: int, n_rows: int, start: int, end: int) -> Array:
    """`count_draws(...)[start:end]` as int32, in the memory of that part."""
    counts = np.zeros(end - start + 1, np.int32)
    _count_draws_from(start, seed, n_draws, n_rows, counts)
    return counts[:-1]


def count_draws(seed: int, n_draws: int, n_rows: int) -> Array:
    """How often each row is drawn, as float64."""
    counts = np.zeros(n_rows, np.int32)  # half the cache misses of float64
    _count_draws(seed, n_draws, counts)
    return counts.astype(np.float64)
