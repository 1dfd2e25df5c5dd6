"""Which way a row goes: the one definition that growth, prediction and pruning share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jtree_kernels.contract import (
    EVERY_CHILD,
    LEAF,
    MULTIWAY,
    NO_CHILD,
    THRESHOLD,
    Array,
    Record,
    TreeArrays,
)
from jtree_kernels.runtime.intrinsics import select
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.table.columns import value_at

STEP = np.dtype([("node", "i8"), ("share", "f8")])  # a node that a row reaches, and how much of it
NO_ROOM = -1


@inline
def shares_rows(nodes: Array) -> bool:
    """Whether a row that lacks a value goes down several branches. One policy rules a tree."""
    return nodes[0]["missing_child"] == EVERY_CHILD


@inline
def side_of(threshold: float, value: float) -> int:
    return select(value != value, NO_CHILD, np.int64(value > threshold))


@inline
def child_of(test: Record, value: float, levels: Array) -> int:
    """The child that a NODE's or SURROGATE's own test picks, or NO_CHILD."""
    if test.kind == THRESHOLD:
        return side_of(test.threshold, value)
    if value != value:
        return NO_CHILD
    level = np.int64(value)
    if test.kind == MULTIWAY:
        return level
    low, n = np.int64(test.levels_start), np.int64(test.n_listed)
    while n > 1:
        half = n >> 1
        low += select(levels[low + half].level <= level, half, 0)
        n -= half
    return select(levels[low].level == level, np.int64(levels[low].child), NO_CHILD)


@subroutine
def ask_surrogates(tree: TreeArrays, node: Record, columns: Array, row: int) -> tuple[int, int]:
    """The child picked by the first surrogate that can, and its rank; or NO_CHILD and -1."""
    for rank in range(node.n_surrogates):
        surrogate = tree.surrogates[node.surrogates_start + rank]
        child = child_of(surrogate, value_at(columns[surrogate.feature], row), tree.levels)
        if child != NO_CHILD:
            return child ^ np.int64(surrogate.flipped), np.int64(rank)
    return NO_CHILD, -1


@inline
def next_child(tree: TreeArrays, node: Record, columns: Array, row: int) -> int:
    """The child that a row goes to from an inner node, or EVERY_CHILD."""
    child = child_of(node, value_at(columns[node.feature], row), tree.levels)
    if child == NO_CHILD and node.n_surrogates:
        child = ask_surrogates(tree, node, columns, row)[0]
    return np.int64(node.missing_child) if child == NO_CHILD else child


@subroutine
def route(
    tree: TreeArrays, columns: Array, row: int, start: int, waiting: Array, visited: Array
) -> int:
    """List in `visited` the nodes that a row reaches from `start`, depth first; return how many.

    Return NO_ROOM if the two STEP arrays are too short. As many as the tree has nodes will do.
    """
    waiting[0].node, waiting[0].share = start, 1.0
    n_waiting, n_visited = 1, 0
    while n_waiting:
        n_waiting -= 1
        index, share = waiting[n_waiting].node, waiting[n_waiting].share
        while True:
            if n_visited == len(visited):
                return NO_ROOM
            visited[n_visited].node, visited[n_visited].share = index, share
            n_visited += 1
            node = tree.nodes[index]
            if node.kind == LEAF:
                break
            child = next_child(tree, node, columns, row)
            if child == EVERY_CHILD:
                if n_waiting + node.n_children > len(waiting):
                    return NO_ROOM
                for index in range(
                    node.first_child + node.n_children - 1, node.first_child - 1, -1
                ):
                    if tree.nodes[index].weight > 0:
                        waiting[n_waiting].node = index
                        waiting[n_waiting].share = share * tree.nodes[index].weight / node.weight
                        n_waiting += 1
                break
            index = node.first_child + child
    return n_visited


def with_steps(kernel: Callable[..., int], *arguments: Any) -> int:
    """Call a kernel with a last argument of (2, n) STEPs, and with more until it returns over 0."""
    n = 512
    while (result := kernel(*arguments, np.empty((2, n), STEP))) <= 0:
        n *= 8
    return result
