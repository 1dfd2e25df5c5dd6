"""The one flat tree that every algorithm grows, with scikit-learn's view of it."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any, cast

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from jtree.level_orders import LevelOrder, LevelOrders, input_positions
from jtree.table.sparse import open_sparse
from jtree_kernels.contract import (
    LEAF,
    THRESHOLD,
    Array,
    Backend,
    PackedTree,
    Router,
    Table,
    TreeArrays,
)
from jtree_kernels.cpu.backend import CPU, CpuRouter
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.trees import routing, structure
from jtree_kernels.trees.packing import pack, unpack
from jtree_kernels.trees.pruning.sweeps import find_parents

TREE_LEAF = -1  # scikit-learn's child of a leaf
TREE_UNDEFINED = -2  # scikit-learn's feature and threshold of a leaf


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _frozen(arrays: TreeArrays) -> TreeArrays:
    return TreeArrays(*map(_read_only, arrays))


# A forest of small trees would otherwise spend much of its memory on the headers of arrays.


@cache
def _empty(dtype: np.dtype) -> Array:
    return _read_only(np.empty(0, dtype))


@lru_cache(maxsize=16)
def _common(numbers: tuple[int, ...]) -> Array:
    return _read_only(np.array(numbers, np.intp))


def _lean(packed: PackedTree) -> PackedTree:
    arrays = (part if len(part) else _empty(part.dtype) for part in packed[:-2])
    return PackedTree._make((*arrays, *packed[-2:]))


class Tree:
    """A fitted tree. It never changes: pruning returns a new one.

    `arrays` is laid out as `jtree_kernels.contract` describes. A tree that is `stored` packed
    unpacks them when they are first needed. `n_classes` has an element per output, which is 1 for
    regression. A node's `feature` is an input: one of the `n_features` columns, or one of the
    `orders`.
    """

    def __init__(
        self,
        stored: TreeArrays | PackedTree,
        n_features: int,
        n_classes: Any,
        orders: LevelOrders = (),
    ) -> None:
        self.stored = _frozen(stored) if isinstance(stored, TreeArrays) else _lean(stored)
        self.is_packed = isinstance(stored, PackedTree)
        self.n_features = n_features
        self.n_classes = _common(tuple(n_classes))
        self.orders = orders

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self.stored, self.n_features, self.n_classes, self.orders)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tree:
        return self

    @cached_property
    def arrays(self) -> TreeArrays:
        return _frozen(unpack(self.stored))

    @property
    def smallest(self) -> TreeArrays | PackedTree:
        """Packed, if it can be."""
        return self.stored if self.is_packed else self._packed_arrays

    @cached_property
    def _packed_arrays(self) -> TreeArrays | PackedTree:
        return pack(self.arrays) or self.arrays

    @cached_property
    def _routers(self) -> dict[str, Router]:
        return {}

    def packed(self) -> Tree:
        """The same tree in less memory, until something asks for its arrays."""
        return self if self._is_only_packed else self.with_arrays(self.smallest)

    @property
    def _is_only_packed(self) -> bool:
        return self.is_packed and "arrays" not in vars(self)

    def on_loan(self) -> Tree:
        """The same tree, which can be unpacked without this one growing."""
        return self.with_arrays(self.stored) if self._is_only_packed else self

    @property
    def n_values(self) -> int:
        """Per node."""
        stored = self.stored
        return stored.width if isinstance(stored, PackedTree) else stored.values.shape[1]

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
    def parents(self) -> Array:
        """-1 at the root."""
        return find_parents(self.nodes)

    @cached_property
    def shares_rows(self) -> bool:
        """Whether a row that lacks a value goes down several branches."""
        return not self.is_packed and bool(routing.shares_rows(self.nodes))

    @cached_property
    def votes(self) -> Array:
        """(nodes, outputs): the number of the heaviest class, the first of equals."""
        return _read_only(self.value.argmax(axis=2))

    @cached_property
    def order_of_input(self) -> dict[int, LevelOrder]:
        return dict(zip(input_positions(self.orders, self.n_features), self.orders, strict=True))

    @cached_property
    def column_of_input(self) -> Array:
        further = [each.column for i, each in self.order_of_input.items() if i >= self.n_features]
        return _read_only(np.array([*range(self.n_features), *further], np.intp))

    def _tested_columns(self) -> Array:
        inputs = self.nodes["feature"]
        return self.column_of_input.take(inputs) if self.orders else inputs.astype(np.intp)

    def with_arrays(self, arrays: TreeArrays | PackedTree) -> Tree:
        """Another tree on the same inputs and classes."""
        return Tree(arrays, self.n_features, self.n_classes, self.orders)

    def cut_back(self, keeps_split: Array) -> Tree:
        """A compact copy in which every node that is not marked is a leaf."""
        return self.with_arrays(structure.cut_back(self.arrays, keeps_split)[0])

    def router(self, backend: Backend, n_threads: int = 1) -> Router:
        if backend.name not in self._routers:
            self._routers[backend.name] = backend.router(self.arrays, n_threads)
        return self._routers[backend.name]

    def paths(self, table: Table, n_threads: int = 1) -> sparse.csr_matrix:
        """(rows, nodes): the share of each row of host inputs that reaches each node."""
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
        return len(self.stored.nodes)

    capacity = node_count

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes)

    @property
    def max_n_classes(self) -> int:
        return self.n_values // self.n_outputs

    @cached_property
    def n_leaves(self) -> int:
        return (self.node_count + 1) // 2 if self.is_packed else int(np.count_nonzero(self.is_leaf))

    @cached_property
    def max_depth(self) -> int:
        return int(self.on_loan().depths.max())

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
        return _read_only(np.where(self.is_leaf, TREE_UNDEFINED, self._tested_columns()))

    @cached_property
    def threshold(self) -> Array:
        """NaN at a split on levels."""
        threshold = np.where(self.split_kind == 0, self.nodes["threshold"], np.nan)
        return _read_only(np.where(self.is_leaf, TREE_UNDEFINED, threshold))

    @property
    def split_kind(self) -> Array:
        """scikit-learn's codes: -1 at a leaf, 0 at a threshold, 1 at a split on levels."""
        is_ordered = np.isin(self.nodes["feature"], list(self.order_of_input))
        on_levels = (self.nodes["kind"] != THRESHOLD) | is_ordered
        return _read_only(np.where(self.is_leaf, -1, on_levels).astype(np.int8))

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
        importances = np.bincount(self._tested_columns(), falls, self.n_features)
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
        if sparse.issparse(X) and X.ndim == 2 and X.shape[0]:
            X = open_sparse(X).grid
        else:
            X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the tree has {self.n_features}.")
        if (self.nodes["kind"] > THRESHOLD).any() or len(self.arrays.levels) or self.orders:
            raise ValueError(
                "This tree splits on categories, whose levels only its estimator knows: "
                "call the estimator's method of the same name."
            )
        return Table.of_numbers(X)
