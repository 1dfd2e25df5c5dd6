"""Passes over a finished tree's nodes."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import LEAF, NO_CHILD, Array, TreeArrays
from jtree_kernels.runtime.jit import kernel


def read_only(array: Array) -> Array:
    """A view like a fitted tree's arrays, so that kernels are not compiled again for others."""
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _measure_depths(nodes: Array, depths: Array) -> None:
    for index in range(len(nodes)):
        for child in range(nodes[index].n_children):
            depths[nodes[index].first_child + child] = depths[index] + 1


def node_depths(nodes: Array) -> Array:
    depths = np.zeros(len(nodes), np.int32)
    _measure_depths(read_only(nodes), depths)
    return depths


@kernel
def _measure_falls(nodes: Array, falls: Array) -> None:
    for index in range(len(nodes)):
        node = nodes[index]
        remaining = 0.0
        for child in range(node.first_child, node.first_child + node.n_children):
            remaining += nodes[child].weight * nodes[child].impurity
        if node.kind != LEAF and remaining < node.weight * node.impurity:
            falls[index] = node.weight * node.impurity - remaining


def impurity_falls(nodes: Array) -> Array:
    """How far each split lowers weight x impurity; 0 at leaves."""
    falls = np.zeros(len(nodes))
    _measure_falls(read_only(nodes), falls)
    return falls


@kernel
def _copy_reachable(
    nodes: Array, keeps_split: Array, waiting: Array, copies: Array, origins: Array
) -> int:
    origins[0], waiting[0] = 0, 0
    n_copies, n_waiting = 1, 1
    while n_waiting:
        n_waiting -= 1
        index = waiting[n_waiting]
        node, copy = nodes[origins[index]], copies[index]
        if node.kind == LEAF or not keeps_split[origins[index]]:
            copy.impurity, copy.weight, copy.n_rows = node.impurity, node.weight, node.n_rows
            copy.first_child = NO_CHILD
            continue
        copies[index] = node
        copy.first_child = n_copies
        for child in range(node.n_children):
            origins[n_copies + child] = node.first_child + child
            waiting[n_waiting + node.n_children - 1 - child] = n_copies + child
        n_copies += node.n_children
        n_waiting += node.n_children
    return n_copies


def _gather_ranges(pool: Array, starts: Array, counts: Array) -> tuple[Array, Array]:
    """The given ranges of `pool` end to end, and where each now starts (0 if it is empty)."""
    counts = counts.astype(np.int64)
    new_starts = np.cumsum(counts) - counts
    gathered = pool.take(np.repeat(starts - new_starts, counts) + np.arange(counts.sum()))
    return gathered, np.where(counts > 0, new_starts, 0)


def with_tidy_lists(tree: TreeArrays) -> TreeArrays:
    """Keep only the surrogates and levels in use, in canonical order. Updates `tree.nodes`."""
    nodes, values, levels, surrogates = tree
    if len(surrogates) or len(levels):
        surrogates, nodes["surrogates_start"] = _gather_ranges(
            surrogates, nodes["surrogates_start"], nodes["n_surrogates"]
        )
    if len(levels):
        levels, starts = _gather_ranges(
            levels,
            np.concatenate([nodes["levels_start"], surrogates["levels_start"]]),
            np.concatenate([nodes["n_listed"], surrogates["n_listed"]]),
        )
        nodes["levels_start"], surrogates["levels_start"] = np.split(starts, [len(nodes)])
    return TreeArrays(nodes, values, levels, surrogates)


def cut_back(tree: TreeArrays, keeps_split: Array) -> tuple[TreeArrays, Array]:
    """A compact, canonical copy in which the other nodes are leaves, and each node's origin.

    `tree` may be numbered in any order that has the root first and siblings adjacent.
    """
    copies = np.zeros(len(tree.nodes), tree.nodes.dtype)
    waiting, origins = np.empty((2, len(copies)), np.int32)
    n_copies = _copy_reachable(
        read_only(tree.nodes), read_only(keeps_split), waiting, copies, origins
    )
    copies.resize(n_copies, refcheck=False)
    origins = origins[:n_copies]
    copy = tree._replace(nodes=copies, values=tree.values.take(origins, axis=0))
    return with_tidy_lists(copy), origins
