"""The whole weakest-link sequence in one pass up the tree, in O(n log n).

A link is a connected group of splits that are cut at the same alpha. Its slope, the risk that it
saves per leaf that it adds, is that alpha. No split outlives its parent, so a node absorbs the
links below it, steepest first, while they are as steep as its own. Those that remain are cut
earlier, and pass upwards in a skew heap, which merges in amortised logarithmic time.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree_kernels.contract import LEAF, Array
from jtree_kernels.runtime.jit import inline, kernel

TIE = 1e-9  # slopes that are this close, relatively, are equal

# Known by the number of its topmost node. `n_leaves` is 0 for a leaf and for an absorbed link.
LINK = np.dtype([("slope", "f8"), ("n_leaves", "i4"), ("left", "i4"), ("right", "i4")])
Heap = Any  # the int64 number of its steepest link, or _EMPTY
_EMPTY = -1


@inline
def _merge(links: Array, one: Heap, other: Heap) -> Heap:
    if one == _EMPTY or other == _EMPTY:
        return max(one, other)
    if links[one].slope < links[other].slope:
        one, other = other, one
    top = one
    while other != _EMPTY:
        link = links[one]
        one = np.int64(link.right)
        if one == _EMPTY or links[one].slope < links[other].slope:
            one, other = other, one
        link.right, link.left = link.left, one
    return top


@kernel
def _form_links(nodes: Array, falls: Array, links: Array) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        node, link = nodes[index], links[index]
        if node.kind == LEAF:
            link.slope, link.n_leaves = -np.inf, 0
            continue
        heap = np.int64(_EMPTY)
        for child in range(node.first_child, node.first_child + node.n_children):
            if links[child].n_leaves:
                heap = _merge(links, heap, child)
        fall, n_leaves = falls[index], np.int64(node.n_children) - 1
        while heap != _EMPTY and links[heap].slope * n_leaves >= fall - TIE * abs(fall):
            steepest = links[heap]
            fall += steepest.slope * steepest.n_leaves
            n_leaves += steepest.n_leaves
            steepest.n_leaves = 0
            heap = _merge(links, np.int64(steepest.left), np.int64(steepest.right))
        link.slope, link.n_leaves, link.left, link.right = fall / n_leaves, n_leaves, heap, _EMPTY


def form_links(nodes: Array, falls: Array) -> Array:
    """A LINK per node, from each split's fall in risk."""
    links = np.empty(len(nodes), LINK)
    _form_links(nodes, falls, links)
    return links


@kernel
def cap_by_parents(nodes: Array, lifetimes: Array) -> None:
    """Lower each node's lifetime to its parent's."""
    for index in range(len(nodes)):
        first = nodes[index].first_child
        for child in range(first, first + nodes[index].n_children):
            lifetimes[child] = min(lifetimes[child], lifetimes[index])
