"""The one flat tree that every algorithm grows, with scikit-learn's view of it."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from jtree_kernels.contract import (
    LEAF,
    THRESHOLD,
    Array,
    Backend,
    Router,
    Table,
    TreeArrays,
)
from jtree_kernels.cpu.backend import CPU, CpuRouter
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.trees import routing, structure

TREE_LEAF = -1  # scikit-learn's child of a leaf
TREE_UNDEFINED = -2  # scikit-learn's feature and threshold of a leaf


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


class Tree:
    """A fitted tree. It never changes: pruning returns a new one.

    `arrays` is laid out as `jtree_kernels.contract` describes. `n_classes` has an element per
    output, which is 1 for regression.
    """

    def __init__(self, arrays: TreeArrays, n_features: int, n_classes: Array) -> None:
        self.arrays = TreeArrays(*map(_read_only, arrays))
        self.n_features = n_features
        self.n_classes = np.asarray(n_classes, np.intp)
        self._routers: dict[str, Router] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self.arrays, self.n_features, self.n_classes)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tree:
        return self

    @property
    def nodes(self) -> Array:
        return self.arrays.nodes

    @cached_property
    def is_leaf(self) -> Array:
        return _read_only(self.nodes["kind"] == LEAF)

    @cached_property
    def depths(self) -> Array:
        return _read_only(structure.node_depths(self.nodes))

    @cached_property
    def shares_rows(self) -> bool:
        """Whether a row that lacks a value goes down several branches."""
        return bool(routing.shares_rows(self.nodes))

    @cached_property
    def votes(self) -> Array:
        """(nodes, outputs): the number of the heaviest class, the first of equals."""
        return _read_only(self.value.argmax(axis=2))

    def cut_back(self, keeps_split: Array) -> Tree:
        """A compact copy in which every node that is not marked is a leaf."""
        return Tree(
            structure.cut_back(self.arrays, keeps_split)[0], self.n_features, self.n_classes
        )

    def router(self, backend: Backend, n_threads: int = 1) -> Router:
        if backend.name not in self._routers:
            self._routers[backend.name] = backend.router(self.arrays, n_threads)
        return self._routers[backend.name]

    def paths(self, table: Table, n_threads: int = 1) -> sparse.csr_matrix:
        """(rows, nodes): the share of each row of a host table that reaches each node."""
        visits = cast(CpuRouter, self.router(CPU, n_threads)).visits(table, n_threads)
        shape = (table.n_rows, self.node_count)
        paths = sparse.csr_matrix((visits.shares, visits.nodes, visits.starts), shape)
        if self.shares_rows:
            paths.sort_indices()
            return paths
        return paths.astype(np.intp)

    # ---- scikit-learn's names ----

    @property
    def node_count(self) -> int:
        return len(self.nodes)

    capacity = node_count

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes)

    @property
    def max_n_classes(self) -> int:
        return self.arrays.values.shape[1] // self.n_outputs

    @cached_property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.is_leaf))

    @cached_property
    def max_depth(self) -> int:
        return int(self.depths.max())

    @cached_property
    def children_left(self) -> Array:
        """The first child."""
        return _read_only(self.nodes["first_child"].astype(np.intp))

    @cached_property
    def children_right(self) -> Array:
        """The last child; a multiway split's others are numbered in between."""
        last = self.children_left + self.nodes["n_children"] - 1
        return _read_only(np.where(self.is_leaf, TREE_LEAF, last))

    @cached_property
    def feature(self) -> Array:
        feature = self.nodes["feature"].astype(np.intp)
        return _read_only(np.where(self.is_leaf, TREE_UNDEFINED, feature))

    @cached_property
    def threshold(self) -> Array:
        """NaN at a split on levels."""
        threshold = np.where(self.nodes["kind"] == THRESHOLD, self.nodes["threshold"], np.nan)
        return _read_only(np.where(self.is_leaf, TREE_UNDEFINED, threshold))

    @cached_property
    def missing_go_to_left(self) -> Array:
        return _read_only((~self.is_leaf & (self.nodes["missing_child"] == 0)).astype(np.uint8))

    @cached_property
    def n_node_samples(self) -> Array:
        """Whole numbers, unless rows were shared between children."""
        n_rows = self.nodes["n_rows"]
        return n_rows if self.shares_rows else _read_only(n_rows.astype(np.intp))

    @property
    def weighted_n_node_samples(self) -> Array:
        return self.nodes["weight"]

    @property
    def impurity(self) -> Array:
        return self.nodes["impurity"]

    @property
    def value(self) -> Array:
        return self.arrays.values.reshape(self.node_count, self.n_outputs, -1)

    def compute_node_depths(self) -> Array:
        """Depths counted from 1 at the root."""
        return self.depths.astype(np.int64) + 1

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        falls = structure.impurity_falls(self.nodes)
        importances = np.bincount(self.nodes["feature"], falls, self.n_features)
        total = importances.sum() if normalize else self.nodes[0]["weight"]
        return importances / total if total > 0 else importances

    def apply(self, X: Any) -> Array:
        return self.router(CPU).leaves(self._table_of(X), 1)

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        return self.paths(self._table_of(X))

    def predict(self, X: Any) -> Array:
        values = self.router(CPU).blend(self._table_of(X), 1)
        return values if self.n_outputs == 1 else values.reshape(len(values), self.n_outputs, -1)

    def _table_of(self, X: Any) -> Table:
        X = X.toarray() if sparse.issparse(X) else X
        X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the tree has {self.n_features}.")
        if (self.nodes["kind"] > THRESHOLD).any() or len(self.arrays.levels):
            raise ValueError(
                "This tree splits on categories, whose levels only its estimator knows: "
                "call the estimator's method of the same name."
            )
        return Table.of_numbers(X)
