"""Which rows each tree of a forest sees: a vector of counts, never a copy of the table."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from jtree_kernels.contract import MAX_ROWS, Array
from jtree_kernels.rule.resampling import count_draws


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Draws with replacement. As in scikit-learn, weights are the rows' chances of being drawn."""

    n_rows: int
    n_draws: int
    weights: Array | None

    @classmethod
    def of(cls, n_rows: int, max_samples: Any, weights: Array | None) -> Bootstrap:
        if max_samples is None:
            n_draws = n_rows
        elif isinstance(max_samples, Integral):
            n_draws = int(max_samples)
        else:
            n_draws = max(1, int(max_samples * (n_rows if weights is None else weights.sum())))
        if n_draws > MAX_ROWS:
            raise ValueError(f"max_samples asks for {n_draws:,} draws; the limit is {MAX_ROWS:,}.")
        is_uniform = weights is None or weights.min() == weights.max()
        return cls(n_rows, n_draws, None if is_uniform else weights)

    def counts(self, seed: int) -> Array:
        """How often each row is drawn, as float64."""
        if self.weights is None:
            return count_draws(seed, self.n_draws, self.n_rows)
        drawable = np.flatnonzero(self.weights)  # the last row takes what rounding leaves over
        chances, counts = self.weights[drawable], np.zeros(self.n_rows)
        counts[drawable] = np.random.default_rng(seed).multinomial(
            self.n_draws, chances / chances.sum()
        )
        return counts
