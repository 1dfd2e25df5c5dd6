"""Sizes that never change a tree. Tests lower them to send tiny tables down every path."""

from __future__ import annotations

SMALL_NODE = 2048  # entries up to which a node is sorted in shared memory, not binned
PIECE_SIZE = 2**13  # entries that one block takes; a histogram's block takes several times that
SORT_TILE = 4096  # keys sorted at once in shared memory
LONG_SEGMENT = 256  # keys beyond which a bin is narrowed before it is sorted
SMALL_BUFFER = 2**13  # bytes up to which buffers share an allocation
SMALL_PART = 2**20  # bytes up to which finished subtrees come to the host at once
GROVE_ENTRIES = 2**26  # of the trees that grow together; more would gain nothing
LEAST_BUDGET, MOST_BUDGET = 2**25, 2**30
_BUDGETS_IN_SPARE = 16


def least_budget(n_rows: int, n_features: int) -> int:
    """The bytes that one batch's arrays may always take: a third per cell, within limits."""
    return min(max(n_rows * n_features // 3, LEAST_BUDGET), MOST_BUDGET)


def budget_for(n_rows: int, n_features: int, spare_bytes: float) -> int:
    """More where there is room: every batch costs the same launches and waits."""
    generous = min(int(spare_bytes) // _BUDGETS_IN_SPARE, MOST_BUDGET)
    return max(least_budget(n_rows, n_features), generous)
