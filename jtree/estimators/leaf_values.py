"""`with_leaf_values`: a fitted tree's splits, with other answers."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier

from jtree.devices import on_host
from jtree.estimators.base import BaseTree
from jtree.tree import Tree
from jtree_kernels.contract import MAX_TARGET, Array

Model = TypeVar("Model", bound=BaseTree)


def _read_values(tree: Tree, values: Any) -> Array:
    """(leaves, outputs, classes), where regression has one class."""
    given, each = np.array(on_host(values), np.float64), tree.value.shape[1:]
    shape = tuple(n for n in each if n > 1)
    if given.shape[:1] not in ((tree.node_count,), (tree.n_leaves,)) or (
        tuple(n for n in given.shape[1:] if n != 1) != shape
    ):
        raise ValueError(
            f"values must have shape {(tree.node_count, *shape)}, by the nodes that `apply` gives, "
            f"or {(tree.n_leaves, *shape)} for the leaves alone. It has shape {given.shape}."
        )
    return (given if len(given) == tree.n_leaves else given[tree.is_leaf]).reshape(-1, *each)


def _refuse(tree: Tree, is_faulty: Array, fault: str) -> None:
    if is_faulty.any():
        leaf = np.flatnonzero(tree.is_leaf)[is_faulty.nonzero()[0][0]]
        raise ValueError(f"values {fault}, first at leaf {leaf}. Give every leaf an answer.")


def _with_inner_nodes(tree: Tree, of_leaves: Array) -> Array:
    """Each inner node gets the mean of the leaves below it, by their weight in training."""
    values, weights = np.zeros(tree.arrays.values.shape), tree.nodes["weight"]
    values[tree.is_leaf] = of_leaves.reshape(tree.n_leaves, -1)
    deepest_first = np.argsort(-tree.depths, kind="stable")
    for nodes in np.split(deepest_first, np.bincount(tree.depths)[::-1].cumsum())[:-2]:
        parents = tree.parents[nodes]
        np.add.at(values, parents, values[nodes] * (weights[nodes] / weights[parents])[:, None])
    return values


def with_leaf_values(model: Model, values: Any) -> Model:
    """A copy of a fitted tree whose leaves answer with `values`.

    `values[i]` is for the node that `model.apply` calls i, and those of inner nodes are ignored. It
    may also have an element for each leaf alone, in that order. For a classifier an element holds
    each class's weight, which is scaled to probabilities. Impurities and counts stay as trained.
    """
    if not isinstance(model, BaseTree):
        raise TypeError(f"with_leaf_values takes a single tree, not {type(model).__name__}.")
    model._check_fitted()
    tree = model.tree_
    given = _read_values(tree, values)
    _refuse(tree, ~(abs(given) <= MAX_TARGET), f"holds NaN or a number beyond ±{MAX_TARGET:g}")
    if is_classifier(model):
        is_class = np.arange(tree.max_n_classes) < tree.n_classes[:, None]
        _refuse(
            tree, (given < 0) | (given != 0) & ~is_class, "holds a weight that no class can have"
        )
        totals = given.sum(axis=2, keepdims=True)
        _refuse(tree, totals == 0, "gives no class any weight")
        given /= totals
    arrays = tree.arrays._replace(values=_with_inner_nodes(tree, given))
    return model._with_tree(tree.with_arrays(arrays))
