"""Removing splits that change no predicted class."""

from jtree.tree import Tree
from jtree_kernels.trees.pruning.sweeps import find_disagreements


def merge_agreeing_leaves(tree: Tree) -> Tree:
    return tree.cut_back(find_disagreements(tree.nodes, tree.votes))
