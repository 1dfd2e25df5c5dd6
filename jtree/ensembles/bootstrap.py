"""Which rows each tree of a forest sees: a vector of counts, never a copy of the table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from jtree.devices import alongside, is_on_gpu, on_device_of, sum_of
from jtree_kernels.contract import MAX_ROWS, Array
from jtree_kernels.rule.chances import count_draws_by_chance, ends_of_chances, guide_to
from jtree_kernels.rule.resampling import count_draws
from jtree_kernels.runtime.forks import cached_property


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Draws with replacement. As in scikit-learn, weights are the rows' chances of being drawn."""

    n_rows: int
    n_draws: int
    weights: Array | None
    gpu: int | None = None  # the number of the one that draws, and holds the weights

    @classmethod
    def of(cls, targets: Array, max_samples: Any, weights: Array | None) -> Bootstrap:
        """For the rows of these targets, and drawn where they lie."""
        n_rows = len(targets)
        if max_samples is None:
            n_draws = n_rows
        elif isinstance(max_samples, Integral):
            n_draws = int(max_samples)
        else:
            n_draws = max(1, int(max_samples * (n_rows if weights is None else sum_of(weights))))
        if n_draws > MAX_ROWS:
            raise ValueError(f"max_samples asks for {n_draws:,} draws; the limit is {MAX_ROWS:,}.")
        is_uniform = weights is None or float(weights.min()) == float(weights.max())
        return cls(n_rows, n_draws, None if is_uniform else weights).beside(targets)

    def beside(self, neighbour: Array | None) -> Bootstrap:
        """The same draws, made where an array lies; for None, on the host."""
        gpu = neighbour.device.id if neighbour is not None and is_on_gpu(neighbour) else None
        if gpu == self.gpu:
            return self
        return replace(self, weights=alongside(neighbour, self.weights), gpu=gpu)

    @cached_property
    def ends(self) -> Array | None:
        """See `rule.chances`."""
        if self.weights is None:
            return None
        with on_device_of(self.weights):
            return ends_of_chances(self.weights, sum_of(self.weights))

    @cached_property
    def _guide(self) -> Array:
        return guide_to(self.ends)

    def counts(self, seed: int) -> Array:
        """How often each row is drawn, as float64."""
        if self.gpu is not None:
            from jtree_kernels.cuda.rows.roots import draw_one_tree

            return draw_one_tree(self.gpu, seed, self.n_draws, self.n_rows, self.ends)
        if self.weights is None:
            return count_draws(seed, self.n_draws, self.n_rows)
        return count_draws_by_chance(seed, self.n_draws, self.ends, self._guide)

    def counts_in_version_1(self, seed: int) -> Array:
        """What the trees of a forest in that format drew."""
        if self.weights is None:
            return self.counts(seed)
        drawable = np.flatnonzero(self.weights)  # the last row takes what rounding leaves over
        chances, counts = self.weights[drawable], np.zeros(self.n_rows)
        counts[drawable] = np.random.default_rng(seed).multinomial(
            self.n_draws, chances / chances.sum()
        )
        return counts
