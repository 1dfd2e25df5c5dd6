"""The quickest way through one very deep tree."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from jtree_kernels.contract import Array, PackedTree
from jtree_kernels.cpu.predict.balancing import balance
from jtree_kernels.cpu.predict.cells import Cells
from jtree_kernels.cpu.predict.lanes import SKIPPED, walk_lanes
from jtree_kernels.cpu.predict.spines import find_spines, walk_spines
from jtree_kernels.trees.packed import locate_trees

TreeWalk = Callable[[Cells, Array, Array], Iterator[None]]  # as `walk_lanes`, for its own tree

_SHALLOW, _GAIN = 40, 0.75  # the depth of a balanced tree, and its part of the old one
_LEAPING_DEPTH = 100  # in a shallower tree, lanes make up for the longer way


def shortest_walk(tree: PackedTree) -> TreeWalk:
    """For a tree in which no node is LISTED, and which must outlive the result."""
    nodes, origins, depth = balance(tree.nodes)
    if depth > _SHALLOW and tree.mean_depth > _LEAPING_DEPTH:
        return partial(walk_spines, tree.nodes.ctypes.data, find_spines(tree.nodes))
    if depth > _GAIN * tree.mean_depth:
        return partial(walk_lanes, locate_trees([tree]))
    return partial(
        _walk_balanced, tree._replace(nodes=nodes), np.append(origins, np.int32(SKIPPED))
    )


def _walk_balanced(
    tree: PackedTree, origins: Array, cells: Cells, wanted: Array, leaves: Array
) -> Iterator[None]:
    yield from walk_lanes(locate_trees([tree]), cells, wanted, leaves)
    leaves[:] = origins.take(leaves)  # SKIPPED is the last
