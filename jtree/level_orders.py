"""How the levels of a regularised column become numbers that a threshold can split."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array


class LevelOrder(NamedTuple):
    """One order of one column's levels. A tree reads it as a numeric input of its own."""

    column: int
    scores: Array  # float32 per level; then a new level's, which may be NaN; then NaN, for a gap

    @property
    def of_new_level(self) -> float:
        return float(self.scores[-2])

    def score(self, codes: Array) -> Array:
        return self.scores.take(np.maximum(codes, -1))  # a gap's code is its dtype's minimum

    def sides(self, threshold: float) -> Array:
        """(2, levels + 1): whether each level, and last a new one, takes each child of a split."""
        scores = self.scores[:-1].astype(np.float64)
        return np.stack([scores <= threshold, scores > threshold])


LevelOrders = tuple[LevelOrder, ...]  # one object, which the trees of a forest have in common


def input_positions(orders: LevelOrders, n_columns: int) -> list[int]:
    """A column's first order stands in its place, and further ones follow the last column."""
    positions, seen, n_inputs = [], set(), n_columns
    for order in orders:
        positions.append(n_inputs if order.column in seen else order.column)
        n_inputs += order.column in seen
        seen.add(order.column)
    return positions


def are_equal(orders: LevelOrders, others: LevelOrders) -> bool:
    return len(orders) == len(others) and all(
        one.column == other.column and np.array_equal(one.scores, other.scores, equal_nan=True)
        for one, other in zip(orders, others, strict=True)
    )
