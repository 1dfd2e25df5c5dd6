"""What each node would cost on its training rows if it were a leaf, in units of weight."""

from __future__ import annotations

import numpy as np

from jtree.tree import Tree
from jtree_kernels.contract import Array
from jtree_kernels.trees.pruning.sweeps import subtree_totals


def impurities(tree: Tree) -> Array:
    return tree.weighted_n_node_samples * tree.impurity


def misclassified(tree: Tree) -> Array:
    """The weight outside the heaviest class, averaged over outputs."""
    # One less the largest share would lose light rows that stand beside a heavy one.
    others = np.arange(tree.max_n_classes) != tree.votes[..., None]
    shares = np.einsum("nok,nok->n", tree.value, others)
    return tree.weighted_n_node_samples * shares / tree.n_outputs


def squares_between_leaves(tree: Tree) -> Array:
    """For a tree of means: the squared error, less the part within leaves, which no cut changes."""
    parents, means = tree.parents[1:], tree.arrays.values
    squares = tree.weighted_n_node_samples[1:] * ((means[1:] - means[parents]) ** 2).mean(axis=1)
    return subtree_totals(tree.nodes, np.bincount(parents, squares, tree.node_count))
