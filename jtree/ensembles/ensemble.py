"""What any fitted model computes with: its trees. A single tree is an ensemble of one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

from jtree.devices import host_table, on_device_of, prediction_backend, rows_beside, zeros_beside
from jtree.ensembles.links import Link, apply_link
from jtree.level_orders import LevelOrders
from jtree.prediction import find_values, inputs_for, router_for
from jtree.tree import Tree
from jtree_kernels.contract import Array, Forest, Table

_SMALLEST = attrgetter("smallest")


class _Lending(Sequence[Any]):
    """Something of each tree, which is made for whoever takes it and then freed with them."""

    def __init__(self, trees: Sequence[Tree], lend: Callable[[Tree], Any]) -> None:
        self.kept, self._lend = trees, lend

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, index: Any) -> Any:
        found = self.kept[index]
        return self._lend(found) if isinstance(found, Tree) else _Lending(found, self._lend)

    def __iter__(self) -> Iterator[Any]:
        return map(self._lend, self.kept)


class Ensemble:
    """Trees and how they combine. It never changes. Methods take a table of the trees' schema.

    Without a `baseline` the trees' values are averaged. With one, which has a float64 per score,
    tree i adds its one value to score `i % len(baseline)`, in the trees' order.
    """

    def __init__(
        self, trees: Sequence[Tree], baseline: Array | None = None, link: Link = "identity"
    ) -> None:
        self.kept_trees = list(trees.kept if isinstance(trees, _Lending) else trees)
        self.baseline, self.link = baseline, link
        self._forests: dict[str, list[tuple[LevelOrders, Forest]]] = {}  # by device

    def __reduce__(self) -> tuple[Any, ...]:
        return Ensemble, (self.kept_trees, self.baseline, self.link)

    def __deepcopy__(self, memo: dict[int, Any]) -> Ensemble:
        return self

    @property
    def trees(self) -> Sequence[Tree]:
        """Each is unpacked for whoever takes it, so hold few at a time."""
        return _Lending(self.kept_trees, Tree.on_loan)

    @property
    def _lone_tree(self) -> Tree | None:
        """One that has its arrays predicts by them, and need not be packed whole."""
        first = self.kept_trees[0]
        is_lone = len(self.kept_trees) == 1 and self.baseline is None and not first.is_packed
        return first if is_lone else None

    def _groups(self) -> Iterator[list[Tree]]:
        """Trees of one fit read the same inputs; those of a warm start may have other orders."""
        return (list(group) for _, group in groupby(self.kept_trees, lambda tree: id(tree.orders)))

    def _with_inputs(self, table: Table, n_threads: int) -> Iterator[tuple[Forest, Table]]:
        backend = prediction_backend(table)
        if backend.name not in self._forests:
            self._forests[backend.name] = [
                (trees[0].orders, backend.forest(_Lending(trees, _SMALLEST), n_threads))
                for trees in self._groups()
            ]
        return ((each, inputs_for(orders, table)) for orders, each in self._forests[backend.name])

    def values(self, table: Table, n_threads: int) -> Array:
        """The predictions: (rows, outputs) values, or each class's probability."""
        return apply_link(self.link, self.raw(table, n_threads), n_threads)

    def raw(self, table: Table, n_threads: int) -> Array:
        """Summed in the trees' order, so that the result is the same for any number of threads."""
        if tree := self._lone_tree:
            return find_values(tree, inputs_for(tree.orders, table), n_threads)
        if self.baseline is None:
            total = zeros_beside(table, self.kept_trees[0].n_values)
        else:
            total = rows_beside(table, self.baseline)
        with on_device_of(total):
            for forest, inputs in self._with_inputs(table, n_threads):
                forest.add_values(inputs, total, n_threads)
            if self.baseline is None:
                total /= len(self.kept_trees)
        return total

    def leaves(self, table: Table, n_threads: int) -> Array:
        """(rows, trees): each row's leaf."""
        if tree := self._lone_tree:
            inputs = inputs_for(tree.orders, table)
            return router_for(tree, inputs, n_threads).leaves(inputs, n_threads)[:, None]
        groups = self._with_inputs(table, n_threads)
        with on_device_of(table):
            parts = [forest.leaves(inputs, n_threads) for forest, inputs in groups]
            return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def paths(self, table: Table, n_threads: int) -> list[sparse.csr_matrix]:
        """Per tree, the share of each row that reaches each node."""
        table, paths = host_table(table), []
        for trees in self._groups():
            inputs = inputs_for(trees[0].orders, table)
            paths += [tree.on_loan().paths(inputs, n_threads) for tree in trees]
        return paths

    def importances(self) -> Array:
        """The mean of the trees' importances."""
        total: Array = sum(tree.compute_feature_importances() for tree in self.trees)
        return total if len(self.kept_trees) == 1 else total / (np.sum(total) or 1.0)
