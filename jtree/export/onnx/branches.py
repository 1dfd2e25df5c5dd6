"""A tree's splits as the two-way branches of ONNX's tree operator, each with one comparison.

Any split but a plain threshold becomes several branches, which may lead to the same child.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree.export.onnx.graph import Graph
from jtree.tree import Tree
from jtree_kernels.contract import MULTIWAY, THRESHOLD, Array, Record

_MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_GT", b"BRANCH_EQ"])
_END, _AT_MOST, _ABOVE, _EQUAL = range(4)
# onnxruntime loads a tree by recursion, and overflows a stack of 1 MB from about 1,300 on.
_MOST_DEPTH = 1000
_MOST_ANSWERS = 2**24  # they pass through a float32

# An end's `value` is its answer. A branch leads to `yes` or `no`, by their positions.
BRANCH = np.dtype(
    [("mode", "u1"), ("input", "i4"), ("value", "f8"), ("yes", "i4"), ("no", "i4"), ("gap", "u1")]
)
Branch = tuple[int, int, float, int, int, int]


def leaf_finder(tree: Tree) -> Array:
    """BRANCHes that answer with a row's place among the leaves. No row is shared."""
    nodes, is_leaf = tree.nodes, tree.is_leaf
    branches = np.zeros(len(nodes), BRANCH)
    inner = nodes[~is_leaf]
    plain = np.zeros(len(inner), BRANCH)
    plain["mode"], plain["input"], plain["value"] = _AT_MOST, inner["feature"], inner["threshold"]
    plain["yes"], plain["no"] = inner["first_child"], inner["first_child"] + 1
    plain["gap"] = inner["missing_child"] == 0
    branches[~is_leaf], branches["value"][is_leaf] = plain, np.arange(tree.n_leaves)

    further: list[Branch] = []
    lengths = np.ones(len(nodes), np.int64)
    is_involved = (nodes["kind"] != THRESHOLD) | (nodes["n_surrogates"] > 0) | tree.shares_rows
    for index in np.flatnonzero(is_involved & ~is_leaf):
        node = nodes[index]
        children = range(node["first_child"], node["first_child"] + node["n_children"])
        unplaced = children[node["missing_child"]]
        if tree.shares_rows:
            unplaced = children[nodes["weight"][children].argmax()]
        first, *rest = _split(tree, node, children, unplaced, len(nodes) + len(further) - 1)
        branches[index] = first
        further += rest
        lengths[index] += len(rest).bit_length() if node["kind"] == MULTIWAY else len(rest)
    _check_size(tree, lengths)
    return np.concatenate([branches, np.array(further, BRANCH)])


def child_finder(tree: Tree, index: int) -> Array:
    """BRANCHes that answer with the child that a row takes at a node, from 1; or 0 if shared."""
    node, n_children = tree.nodes[index], int(tree.nodes[index]["n_children"])
    ends = [(_END, 0, answer, 0, 0, 0) for answer in range(n_children + 1)]
    first, *rest = _split(tree, node, range(2, n_children + 2), 1, n_children + 1)
    if node["kind"] != MULTIWAY and len(rest) > _MOST_DEPTH:
        raise _too_deep(len(rest))
    return np.array([first, *ends, *rest], BRANCH)


def _split(tree: Tree, node: Record, children: range, unplaced: int, start: int) -> list[Branch]:
    """One split's branches. All but the first are to lie from position `start + 1` on."""
    if node["kind"] == MULTIWAY:
        return _halvings(int(node["feature"]), children, unplaced, start)
    tests = [(node, children)] + [
        (surrogate, children[:: -1 if surrogate["flipped"] else 1])
        for surrogate in tree.arrays.surrogates[node["surrogates_start"] :][: node["n_surrogates"]]
    ]
    steps = []
    for rank, (test, sides) in enumerate(tests, 1):
        if test["kind"] == THRESHOLD:
            own = [(_AT_MOST, test["threshold"], sides[0]), (_ABOVE, test["threshold"], sides[1])]
        else:
            listed = tree.arrays.levels[test["levels_start"] :][: test["n_listed"]].tolist()
            own = [(_EQUAL, level, sides[child]) for level, child in listed]
        if rank == len(tests):  # whatever it does not place goes there anyway
            own = [step for step in own if step[2] != unplaced]
        steps += [(mode, test["feature"], value, yes) for mode, value, yes in own]
    nexts = [*range(start + 1, start + len(steps)), unplaced]
    return [(*step, no, 0) for step, no in zip(steps, nexts, strict=True)]


def _halvings(feature: int, children: range, unplaced: int, start: int) -> list[Branch]:
    """A search for the level's child, after one branch that sets gaps aside."""
    branches: list[Branch] = []

    def search(low: int, high: int) -> int:
        if high - low == 1:
            return children[low]
        middle = (low + high) // 2
        branches.append(
            (_AT_MOST, feature, middle - 1, search(low, middle), search(middle, high), 0)
        )
        return start + len(branches)

    first = (_AT_MOST, feature, -1, unplaced, search(0, len(children)), 1)
    return [first, *branches]


def _check_size(tree: Tree, lengths: Array) -> None:
    """`lengths` are the most branches that a row passes within each node."""
    if tree.n_leaves > _MOST_ANSWERS:
        raise ValueError(f"A tree has {tree.n_leaves:,} leaves, and ONNX takes {_MOST_ANSWERS:,}.")
    if lengths.max() * tree.max_depth > _MOST_DEPTH:
        for node in range(1, len(lengths)):  # parents come first
            lengths[node] += lengths[tree.parents[node]]
        if lengths.max() > _MOST_DEPTH:
            raise _too_deep(lengths.max())


def _too_deep(depth: int) -> ValueError:
    return ValueError(
        f"In ONNX a row would pass {depth:,} comparisons in one tree, and the limit is "
        f"{_MOST_DEPTH:,}. Lower max_depth, or keep regularize_levels=True for many levels."
    )


def used_inputs(finders: Sequence[Array]) -> Array:
    used = np.unique(
        np.concatenate([np.unique(each["input"][each["mode"] != _END]) for each in finders])
    )
    return used.astype(np.int64)


def find_answers(graph: Graph, finders: Sequence[Array], matrix: str, used: Array) -> str:
    """(finders, rows) of int64, from a matrix of the `used` inputs."""
    branches, sizes = np.concatenate(finders), list(map(len, finders))
    finder = np.arange(len(finders)).repeat(sizes)
    position = np.arange(len(branches)) - (np.cumsum(sizes) - sizes).repeat(sizes)
    is_end = branches["mode"] == _END
    answers = graph(
        "TreeEnsembleRegressor",
        matrix,
        n_targets=len(finders),
        nodes_treeids=finder,
        nodes_nodeids=position,
        nodes_modes=_MODES.take(branches["mode"]),
        nodes_featureids=np.searchsorted(used, branches["input"]),
        nodes_values_as_tensor=branches["value"].copy(),
        nodes_truenodeids=branches["yes"],
        nodes_falsenodeids=branches["no"],
        nodes_missing_value_tracks_true=branches["gap"],
        target_treeids=finder[is_end],
        target_nodeids=position[is_end],
        target_ids=finder[is_end],
        target_weights_as_tensor=branches["value"][is_end],
    )
    return graph("Transpose", graph.cast(answers, np.int64))
