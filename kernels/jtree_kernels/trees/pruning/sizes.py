"""The subtree of least risk among those with a given number of leaves.

The weakest-link sequence skips sizes, so this is a knapsack on the tree: each node gets a table
of the best cost for each number of leaves below it. Full tables take O(nodes x leaves). Costs are
therefore regrets, the excess of risk + alpha x leaves over the optimum at the alpha where the
sequence passes the size. No part of a subtree has negative regret, so tables can drop whatever
exceeds a limit, and the limit is raised until the size turns up.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import LEAF, Array, Record
from jtree_kernels.runtime.intrinsics import at, lesser
from jtree_kernels.runtime.jit import inline, kernel, subroutine

# `pool[start:][:n]` holds the least regret with `fewest`, `fewest + 1`... leaves.
TABLE = np.dtype([("start", "i8"), ("fewest", "i4"), ("n", "i4")])
REGRET = np.dtype([("as_leaf", "f8"), ("as_split", "f8"), ("above", "f8")])

_FIRST_LIMIT = 2.0**-16  # times alpha
_LIMIT_GROWTH = 8
_NO_ROOM, _TRIMMED, _COMPLETE = range(3)


class _Knapsack(NamedTuple):
    nodes: Array
    regrets: Array  # REGRET per node
    tables: Array  # TABLE per node
    joint: Array  # TABLE per node, for it and its earlier siblings together
    pool: Array
    n_leaves: int


@kernel
def _measure_regrets(nodes: Array, falls: Array, alpha: float, regrets: Array) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if node.kind != LEAF:
            profit = falls[index] - alpha * (node.n_children - 1)
            for child in range(node.first_child, node.first_child + node.n_children):
                profit += regrets[child].as_leaf
            regrets[index].as_leaf, regrets[index].as_split = max(profit, 0.0), max(-profit, 0.0)
    for index in range(len(nodes)):
        first = nodes[index].first_child
        for child in range(first, first + nodes[index].n_children):
            regrets[child].above = regrets[index].above + regrets[index].as_split


@inline
def _regret(pool: Array, table: Record, n_leaves: int) -> float:
    position = n_leaves - table.fewest
    return pool[table.start + position] if 0 <= position < table.n else np.inf


@subroutine
def _trim(pool: Array, table: Record, limit: float) -> bool:
    """Drop entries above the limit from both ends; return whether a finite one was among them."""
    dropped = False
    while table.n and pool[table.start + table.n - 1] > limit:
        dropped |= pool[table.start + table.n - 1] < np.inf
        table.n -= 1
    while table.n and pool[table.start] > limit:
        dropped |= pool[table.start] < np.inf
        table.start, table.fewest, table.n = table.start + 1, table.fewest + 1, table.n - 1
    return dropped


@subroutine
def _combine(pool: Array, one: Record, other: Record, both: Record) -> None:
    """Fill `both` with the best ways of sharing each number of leaves between two tables."""
    for i in range(both.n):
        pool[both.start + i] = np.inf
    if one.n > other.n:
        one, other = other, one
    for i in range(min(one.n, both.n)):
        regret = pool[one.start + i]
        if regret < np.inf:
            best, added = at(pool, both.start + i), at(pool, other.start)
            for j in range(min(other.n, both.n - i)):
                best[j] = lesser(regret + added[j], best[j])


@kernel
def _fill_tables(sack: _Knapsack, limit: float) -> int:
    nodes, regrets, tables, joint, pool, n_leaves = sack
    used, trimmed = 0, False
    for index in range(len(nodes) - 1, -1, -1):
        node, regret, table = nodes[index], regrets[index], tables[index]
        allowance = limit - regret.above
        if regret.above > limit:
            continue
        table.fewest, table.n = 1, 1
        last = node.first_child + node.n_children - 1
        splits = node.kind != LEAF and regret.above + regret.as_split <= limit
        if splits:
            joint[node.first_child] = tables[node.first_child]
            for child in range(node.first_child + 1, last + 1):
                one, other, both = joint[child - 1], tables[child], joint[child]
                both.start, both.fewest = used, one.fewest + other.fewest
                n_sizes = one.n + other.n - 1 if one.n and other.n else 0
                both.n = max(0, min(n_sizes, n_leaves + 1 - both.fewest))
                if used + both.n > len(pool):
                    return _NO_ROOM
                _combine(pool, one, other, both)
                trimmed |= _trim(pool, both, allowance)
                used = both.start + both.n
            if joint[last].n:
                table.fewest = 1 if regret.as_leaf <= allowance else joint[last].fewest
                table.n = joint[last].fewest + joint[last].n - table.fewest
        trimmed |= (node.kind != LEAF and not splits) or table.fewest > 1
        if used + table.n > len(pool):
            return _NO_ROOM
        table.start = used
        for size in range(table.fewest, table.fewest + table.n):
            pool[used] = (
                regret.as_leaf if size == 1 else regret.as_split + _regret(pool, joint[last], size)
            )
            used += 1
        trimmed |= _trim(pool, table, allowance)
    return _TRIMMED if trimmed else _COMPLETE


@kernel
def _hand_out_leaves(sack: _Knapsack, sizes: Array) -> None:
    nodes, _, tables, joint, pool, n_leaves = sack
    sizes[0] = n_leaves
    for index in range(len(nodes)):
        left, first = sizes[index], nodes[index].first_child
        if left <= 1:
            continue
        for child in range(first + nodes[index].n_children - 1, first, -1):
            least, table = np.inf, tables[child]
            for size in range(table.fewest, table.fewest + table.n):
                regret = _regret(pool, table, size) + _regret(pool, joint[child - 1], left - size)
                if regret < least:
                    least, sizes[child] = regret, size
            left -= sizes[child]
        sizes[first] = left


def best_of_size(nodes: Array, falls: Array, n_leaves: int, alpha: float) -> Array:
    """Which splits stay. Any `alpha` gives the same risk; the right one gives it quickly."""
    regrets, (tables, joint) = np.zeros(len(nodes), REGRET), np.zeros((2, len(nodes)), TABLE)
    _measure_regrets(nodes, falls, alpha, regrets)
    sack = _Knapsack(nodes, regrets, tables, joint, np.empty(4 * len(nodes)), n_leaves)
    scale = abs(alpha) or np.abs(falls[falls != 0]).min(initial=1.0)
    limit = max(float(scale) * _FIRST_LIMIT, np.finfo(float).tiny)
    while True:
        outcome = _fill_tables(sack, limit)
        if outcome == _NO_ROOM:
            sack = sack._replace(pool=np.empty(2 * len(sack.pool)))
            continue
        start, fewest, n = tables[0].item()
        found = fewest + np.flatnonzero(sack.pool[start : start + n] <= limit)
        if n_leaves in found:
            sizes = np.zeros(len(nodes), np.int64)
            _hand_out_leaves(sack, sizes)
            return sizes > 1
        if outcome == _COMPLETE and fewest + n <= n_leaves:
            raise ValueError(
                f"No subtree has exactly {n_leaves} leaves, because a multiway split adds several "
                f"at once. The nearest size below is {fewest + n - 1}."
            )
        limit *= _LIMIT_GROWTH
