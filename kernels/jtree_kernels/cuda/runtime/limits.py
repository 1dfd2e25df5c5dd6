"""Sizes that never change a tree. Tests lower them to send tiny tables down every path."""

from __future__ import annotations

SMALL_NODE = 2048  # entries up to which a node is sorted in shared memory, not binned
PIECE_SIZE = 2**13  # entries that one block takes; a histogram's block takes several times that
SORT_TILE = 4096  # keys sorted at once in shared memory
LEAST_BUDGET, MOST_BUDGET = 2**25, 2**30


def budget_for(n_rows: int, n_features: int) -> int:
    """The bytes that one batch's arrays may take: a third of a byte per cell, within limits."""
    return min(max(n_rows * n_features // 3, LEAST_BUDGET), MOST_BUDGET)
