"""A Forest on any device, from a Router per tree."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree_kernels.contract import Array, Draws, Router, Table


class RoutedForest:
    def __init__(self, routers: Sequence[Router]) -> None:
        self._routers = routers

    def add_values(self, table: Table, total: Array, n_threads: int) -> None:
        for number, router in enumerate(self._routers):
            values = router.blend(table, n_threads)
            first = number * values.shape[1] % total.shape[1]
            total[:, first : first + values.shape[1]] += values

    def leaves(self, table: Table, n_threads: int) -> Array:
        return np.stack([router.leaves(table, n_threads) for router in self._routers], axis=1)

    def out_of_bag(self, table: Table, draws: Draws, n_threads: int) -> tuple[Array, Array]:
        total = n_trees = 0
        for router, seed in zip(self._routers, draws.seeds, strict=True):
            values, is_out = router.blend(table, n_threads), draws.counts(seed) == 0
            total, n_trees = total + np.where(is_out[:, None], values, 0.0), n_trees + is_out
        return total, n_trees
