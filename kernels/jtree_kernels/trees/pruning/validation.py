"""Trying each split with and without on a validation set, from the leaves up or the root down."""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import LEAF, Array, TreeArrays
from jtree_kernels.runtime.jit import kernel, subroutine
from jtree_kernels.trees.pruning.losses import Truth, blend_loss
from jtree_kernels.trees.pruning.sweeps import ROUNDING, children_total
from jtree_kernels.trees.routing import route


class SharedRows(NamedTuple):
    """The rows that go down several branches. Node i sees `rows[starts[i]:starts[i + 1]]`."""

    columns: Array
    truth: Truth
    starts: Array
    rows: Array
    shares: Array
    blends: Array  # each row's prediction by the tree as it stands
    trials: Array  # the same if the node in question were changed
    steps: Array  # room for `route`


@subroutine
def _try_change(
    tree: TreeArrays, shared: SharedRows, index: int, grows: bool
) -> tuple[float, float]:
    """The shared rows' loss with the node as a leaf, and as it is split in `tree`."""
    waiting, visited = shared.steps[0], shared.steps[1]
    standing, changed = 0.0, 0.0
    for visit in range(shared.starts[index], shared.starts[index + 1]):
        row = shared.rows[visit]
        share = shared.shares[visit] if grows else -shared.shares[visit]
        blend, trial = shared.blends[row], shared.trials[row]
        for slot in range(len(blend)):
            trial[slot] = blend[slot] - share * tree.values[index, slot]
        for step in range(route(tree, shared.columns, row, index, waiting, visited)):
            leaf = visited[step].node
            if tree.nodes[leaf].kind == LEAF:
                for slot in range(len(blend)):
                    trial[slot] += share * visited[step].share * tree.values[leaf, slot]
        standing += shared.truth.weights[row] * blend_loss(shared.truth, row, blend)
        changed += shared.truth.weights[row] * blend_loss(shared.truth, row, trial)
    return (standing, changed) if grows else (changed, standing)


@kernel
def judge_splits(
    tree: TreeArrays,
    kinds: Array,
    parents: Array,
    losses: Array,
    shared: SharedRows,
    grows: bool,
    cut_on_equal: bool,
) -> None:
    """Set each node's kind to its own, from `kinds`, or to LEAF.

    To grow, start with every kind LEAF. `losses` comes as each node's as a leaf, over the rows
    that are not shared, and is overwritten.
    """
    nodes = tree.nodes
    for position in range(len(nodes)):
        index = position if grows else len(nodes) - 1 - position
        if kinds[index] == LEAF or (index and nodes[parents[index]].kind == LEAF):
            continue
        nodes[index].kind = kinds[index]
        below = children_total(nodes, index, losses)
        as_leaf, as_split = _try_change(tree, shared, index, grows)
        as_leaf, as_split = as_leaf + losses[index], as_split + below
        is_tie = abs(as_leaf - as_split) <= ROUNDING * as_leaf
        cuts = cut_on_equal if is_tie else as_leaf < as_split
        if cuts:
            nodes[index].kind = LEAF
        else:
            losses[index] = below
        if cuts != grows:
            for visit in range(shared.starts[index], shared.starts[index + 1]):
                row = shared.rows[visit]
                for slot in range(shared.blends.shape[1]):
                    shared.blends[row, slot] = shared.trials[row, slot]
