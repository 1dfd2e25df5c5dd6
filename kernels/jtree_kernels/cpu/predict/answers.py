"""Packed leaves' values as plain rows, which many rows of a table add without a branch."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.runtime.intrinsics import at
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.trees.packed import (
    LISTED,
    NODE_BYTES,
    add_answer,
    offset_at,
    stop_parts,
    word_at,
)

MOST_LISTED = 2**22  # nodes times values


@kernel
def _list_answers(trees: Array, roots: Array, width: int, by_node: bool, listed: Array) -> None:
    n = 1
    for number, tree in enumerate(trees):
        for index in range(roots[number + 1] - roots[number] - 1, -1, -1):
            node = tree.nodes + index * NODE_BYTES
            is_leaf = not offset_at(node) and stop_parts(word_at(node))[0] != LISTED
            if is_leaf:
                add_answer(tree, word_at(node), width, at(listed, n * listed.shape[1]))
            n += by_node or is_leaf


def list_answers(trees: Array, roots: Array, width: int, stride: int, by_node: bool) -> Array:
    """A row of zeros, and then one for each leaf or each node, from a tree's last to its first.

    `roots` has, for each TREE and one more, the nodes of the trees before it.
    """
    listed = np.zeros((1 + (roots[-1] if by_node else (roots[-1] + len(trees)) // 2), stride))
    _list_answers(trees, roots, width, by_node, listed)
    return listed
