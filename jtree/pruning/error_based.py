"""C4.5's pruning, which judges by a pessimistic reading of the training errors."""

from __future__ import annotations

import numpy as np
from scipy.special import entr, ndtri

from jtree.pruning.risks import misclassified
from jtree.tree import Tree
from jtree_kernels.contract import Sample, Table
from jtree_kernels.trees.pruning.pessimistic import Confidence, find_worthwhile_splits
from jtree_kernels.trees.pruning.raising import prune_and_raise
from jtree_kernels.trees.pruning.sweeps import find_parents, subtree_totals
from jtree_kernels.trees.structure import cut_back

_LEAST_CORRECTION = 1e-3  # a weight, as in J48


def _confidence(level: float) -> Confidence:
    return Confidence(float(level), -float(ndtri(level)))


def collapse(tree: Tree) -> Tree:
    """Without the subtrees that correct no training error."""
    errors = misclassified(tree)
    remaining = subtree_totals(tree.nodes, errors * tree.is_leaf)
    return tree.cut_back(remaining < errors - _LEAST_CORRECTION)


def replace_by_leaves(tree: Tree, confidence: float) -> Tree:
    errors = misclassified(tree)
    return tree.cut_back(find_worthwhile_splits(tree.nodes, errors, _confidence(confidence)))


def replace_and_raise(tree: Tree, confidence: float, table: Table, sample: Sample) -> Tree:
    """`table`, on the host, and `sample` are what the tree was grown on."""
    nodes, counts = prune_and_raise(tree.arrays, table, sample, _confidence(confidence))
    uncut = np.ones(len(nodes), np.bool_)
    pruned = cut_back(tree.arrays._replace(nodes=nodes, values=counts), uncut)[0]
    nodes, shares = pruned.nodes, pruned.values
    is_empty = nodes["weight"] == 0
    shares /= np.where(is_empty, 1, nodes["weight"])[:, None]
    nodes["impurity"] = entr(shares).sum(axis=1) / np.log(2)
    shares[is_empty] = shares[find_parents(nodes)[is_empty]]
    return tree.with_arrays(pruned)
