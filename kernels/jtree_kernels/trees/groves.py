"""Parting the nodes of trees that were grown together, and assembling each tree."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from jtree_kernels.contract import LEVEL, NODE, SURROGATE, Array, HeldSubtrees, Subtrees, TreeArrays
from jtree_kernels.trees.assembly import join_parts, pool_lists
from jtree_kernels.trees.structure import with_tidy_lists


def _trees_of_ids(splits: list[tuple[Array, TreeArrays]], n_ids: int) -> Array:
    """The roots come first, and each part's children have the next ids."""
    trees = np.arange(n_ids)
    for ids, part in splits:
        of_children = trees[ids].repeat(part.nodes["n_children"])
        first = part.nodes["first_child"][part.nodes["n_children"].argmax()]
        trees[first:][: len(of_children)] = of_children
    return trees


def assemble_grove(
    splits: list[tuple[Array, TreeArrays]],
    subtrees: list[Subtrees | HeldSubtrees],
    n_ids: int,
    n_values: int,
    n_threads: int,
) -> Iterator[TreeArrays]:
    """As `assemble` does for one binary tree."""
    no_nodes = TreeArrays(
        np.empty(0, NODE), np.empty((0, n_values)), np.empty(0, LEVEL), np.empty(0, SURROGATE)
    )
    parts = [no_nodes, *(part for _, part in splits)]
    lists = pool_lists(parts + [part.tree for part in subtrees if isinstance(part, Subtrees)])
    ids = np.concatenate([np.empty(0, np.int64), *(ids for ids, _ in splits)])
    nodes = np.concatenate([part.nodes for part in parts], dtype=NODE)
    values = np.concatenate([part.values for part in parts])
    trees = _trees_of_ids(splits, n_ids)
    sizes, own_ids = np.bincount(trees), np.empty(n_ids, np.int64)
    own_ids[trees.argsort(kind="stable")] = np.arange(n_ids) - (sizes.cumsum() - sizes).repeat(
        sizes
    )
    nodes["first_child"] = own_ids[nodes["first_child"]]  # of leaves it is not read
    tops = _by_tree(trees[ids], len(sizes))
    below = [_by_tree(trees[part.spans["id"]], len(sizes)) for part in subtrees]
    for part in subtrees:
        part.spans["id"] = own_ids[part.spans["id"]]
    for size, top, *positions in zip(sizes.tolist(), tops, *below, strict=True):
        own_top = own_ids[ids[top]], no_nodes._replace(nodes=nodes[top], values=values[top])
        own_below = [
            part._replace(spans=part.spans[own])
            for part, own in zip(subtrees, positions, strict=True)
            if len(own)
        ]
        yield with_tidy_lists(
            TreeArrays(*join_parts([own_top], own_below, size, n_threads), *lists)
        )


def _by_tree(trees: Array, n_trees: int) -> list[Array]:
    """For each tree, the ascending positions at which it is named."""
    return np.split(
        trees.argsort(kind="stable"), np.bincount(trees, minlength=n_trees).cumsum()[:-1]
    )
