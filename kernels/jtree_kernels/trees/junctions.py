"""Trees laid out for Shapley values: as two-way junctions, in the order of a depth-first walk.

A column that a coalition knows sends a row its own way; any other shares it out by training weight.
A Shapley value is the integral, over t from 0 to 1, of what a column adds when each of the others
is known with probability t. The integrand is a polynomial with a factor per column on a path, so
Gauss-Legendre quadrature with half as many points is exact. docs/shapley.md derives the walk.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import LEAF, Array, Record, TreeArrays
from jtree_kernels.runtime.jit import inline, kernel

NO_LEAF = -1
MOST_POINTS = 16  # of one walk, which bounds its memory; a tree that needs more takes several

# A split, or one halving of a multiway split's children.
JUNCTION = np.dtype(
    [
        ("cover", "f8"),  # the first side's share of the training weight
        ("reach", "f8"),  # its own share of the root's
        ("node", "i4"),
        ("boundary", "i4"),  # the node's children below this number make up the first side
        ("parent", "i4"),
        ("side", "i4"),  # of the parent
        ("depth", "i4"),
        ("n_columns", "i4"),  # distinct ones, from the root down to here
        ("input", "i4"),  # a position in the plan's `inputs`
        ("column", "i4"),  # and one in its `columns`
        ("recalled_depth", "i4"),  # just below the nearest junction on the same column; else 0
        ("is_recalled", "i4"),  # whether some junction recalls this one's depth
        ("first_leaf", "i4"),  # the node on each side, or NO_LEAF where a junction follows
        ("second_leaf", "i4"),
    ]
)
# One pass over one tree's junctions, for some of its quadrature points.
WALK = np.dtype(
    [("start", "i4"), ("end", "i4"), ("first_point", "i4"), ("n_points", "i4"), ("score", "i4")]
)
POINT = np.dtype([("known", "f8"), ("weight", "f8")])  # t, and the rule's weight over t(1 - t)
_WAITING = np.dtype([(name, "i4") for name in ("node", "low", "high", "parent", "side")])


class ShapleyPlan(NamedTuple):
    tree: TreeArrays  # several side by side
    junctions: Array
    walks: Array
    points: Array
    inputs: Array  # int32: those that the trees test
    columns: Array  # int32: the columns that those stand for

    @property
    def n_depths(self) -> int:
        return int(self.junctions["depth"].max()) + 1

    @property
    def most_points(self) -> int:
        return int(self.walks["n_points"].max())


@inline
def _weight_of(nodes: Array, start: int, end: int) -> float:
    weight = 0.0
    for node in range(start, end):
        weight += nodes[node].weight
    return weight


@inline
def _attach(junctions: Array, own: Record, index: int) -> None:
    """Fill in what follows from the path to a junction."""
    parent = junctions[own.parent]
    own.depth, own.n_columns = parent.depth + 1, parent.n_columns + 1
    own.reach = parent.reach * (1 - parent.cover if own.side else parent.cover)
    while junctions[index].depth:
        below = junctions[index]
        index = below.parent
        if junctions[index].column == own.column:
            own.recalled_depth, own.n_columns, below.is_recalled = below.depth, parent.n_columns, 1
            return


@kernel
def _list_junctions(
    nodes: Array, roots: Array, column_of_input: Array, junctions: Array, waiting: Array
) -> None:
    index = 0
    for root in roots:
        first = waiting[0]
        first.node, first.low, first.high = root, 0, nodes[root].n_children
        first.parent, first.side = -1, 0
        n_waiting = int(nodes[root].kind != LEAF)
        while n_waiting:
            n_waiting -= 1
            task, own = waiting[n_waiting], junctions[index]
            own.node, own.parent, own.side = task.node, task.parent, task.side
            node, low, high = nodes[task.node], task.low, task.high
            own.boundary, children = (low + high) // 2, node.first_child
            own.input, own.column = node.feature, column_of_input[node.feature]
            weight = _weight_of(nodes, children + low, children + own.boundary)
            total = weight + _weight_of(nodes, children + own.boundary, children + high)
            own.cover, own.reach, own.n_columns = weight / total if total else 0.0, 1.0, 1
            if own.parent >= 0:
                _attach(junctions, own, index)
            for side in (1, 0):
                task, leaf = waiting[n_waiting], NO_LEAF
                task.node, task.parent, task.side = own.node, index, side
                task.low, task.high = (own.boundary, high) if side else (low, own.boundary)
                if task.high - task.low == 1:
                    task.node = children + task.low
                    task.low, task.high = 0, nodes[task.node].n_children
                    leaf = task.node if nodes[task.node].kind == LEAF else NO_LEAF
                n_waiting += leaf == NO_LEAF
                if side:
                    own.second_leaf = leaf
                else:
                    own.first_leaf = leaf
            index += 1


@cache
def _points(n: int) -> Array:
    from scipy.special import roots_legendre

    roots, weights = roots_legendre(n)
    points = np.empty(n, POINT)
    points["known"] = known = (roots + 1) / 2
    points["weight"] = weights / 2 / (known * (1 - known))
    return points


def _side_by_side(trees: Sequence[TreeArrays]) -> tuple[TreeArrays, Array]:
    """The trees in one set of arrays, and their roots."""
    # As bytes, since NumPy joins records field by field.
    joint = TreeArrays(
        *(
            np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
            for parts in zip(*trees, strict=True)
        )
    )
    sizes = np.array([list(map(len, tree)) for tree in trees], np.int32)
    n_nodes, _, _, n_surrogates = sizes.T
    roots, _, first_levels, first_surrogates = (sizes.cumsum(axis=0, dtype=np.int32) - sizes).T
    joint.nodes["first_child"] += roots.repeat(n_nodes)
    joint.nodes["levels_start"] += first_levels.repeat(n_nodes)
    joint.nodes["surrogates_start"] += first_surrogates.repeat(n_nodes)
    joint.surrogates["levels_start"] += first_levels.repeat(n_surrogates)
    return joint, roots.copy()


def _renumber(junctions: Array, field: str) -> Array:
    """Number a field's values from 0 without gaps; return what the numbers stand for."""
    is_used = np.bincount(junctions[field]) > 0
    junctions[field] = (is_used.cumsum() - 1).take(junctions[field])
    return is_used.nonzero()[0].astype(np.int32)


def plan_walks(
    trees: Sequence[TreeArrays], scores: Sequence[int], column_of_input: Array
) -> tuple[ShapleyPlan, Array]:
    """The plan, and each tree's values averaged by training weight.

    A tree's values count towards the scores from its element of `scores` on.
    """
    joint, roots = _side_by_side(trees)
    sizes = np.add.reduceat(np.maximum(joint.nodes["n_children"] - 1, 0), roots).tolist()
    junctions = np.zeros(sum(sizes), JUNCTION)
    waiting = np.empty(max(sizes) + 2, _WAITING)
    _list_junctions(joint.nodes, roots, column_of_input.astype(np.int32), junctions, waiting)

    reaches = np.zeros(len(joint.nodes) + 1)  # of leaves; the last element takes NO_LEAF's
    reaches[roots] = np.equal(sizes, 0)
    reaches[junctions["first_leaf"]] = junctions["reach"] * junctions["cover"]
    reaches[junctions["second_leaf"]] = junctions["reach"] * (1 - junctions["cover"])
    means = np.add.reduceat(reaches[:-1, None] * joint.values, roots)

    walks, points, n_listed, end = [], [np.empty(0, POINT)], 0, 0
    for size, score in zip(sizes, scores, strict=True):
        if size:
            start, end = end, end + size
            n = (int(junctions["n_columns"][start:end].max()) + 1) // 2
            for first in range(0, n, MOST_POINTS):
                walks.append((start, end, n_listed + first, min(MOST_POINTS, n - first), score))
            points.append(_points(n))
            n_listed += n
    inputs, columns = _renumber(junctions, "input"), _renumber(junctions, "column")
    listed = np.frombuffer(bytearray().join(points), POINT)  # type: ignore[arg-type]
    return ShapleyPlan(joint, junctions, np.array(walks, WALK), listed, inputs, columns), means
