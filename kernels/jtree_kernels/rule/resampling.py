"""A bootstrap sample, drawn without holding the GIL."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.draws import draw_fraction
from jtree_kernels.runtime.jit import inline, kernel


@inline
def add_draws(seed: int, n_draws: int, counts: Array) -> None:
    for index in range(n_draws):  # from another seed than the root's own
        counts[np.uint64(draw_fraction(~seed, 0, index) * len(counts))] += 1


@kernel
def _count_draws(seed: int, n_draws: int, counts: Array) -> None:
    add_draws(seed, n_draws, counts)


def count_draws(seed: int, n_draws: int, n_rows: int) -> Array:
    """How often each row is drawn, as float64."""
    counts = np.zeros(n_rows, np.int32)  # half the cache misses of float64
    _count_draws(seed, n_draws, counts)
    return counts.astype(np.float64)
