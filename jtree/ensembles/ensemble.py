"""What any fitted model computes with: its trees. A single tree is an ensemble of one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from scipy import sparse

from jtree.devices import beside, host_table, prediction_backend
from jtree.ensembles.links import Link, apply_link
from jtree.prediction import find_values, inputs_for, router_for
from jtree.tree import Tree
from jtree_kernels.contract import Array, Table


class Ensemble:
    """Trees and how they combine. It never changes. Methods take a table of the trees' schema.

    Without a `baseline` the trees' values are averaged. With one, which has a float64 per score,
    tree i adds its one value to score `i % len(baseline)`, in the trees' order.
    """

    def __init__(
        self, trees: Sequence[Tree], baseline: Array | None = None, link: Link = "identity"
    ) -> None:
        self.trees, self.baseline, self.link = trees, baseline, link

    def _with_inputs(self, table: Table) -> Iterator[tuple[list[Tree], Table]]:
        """Trees of one fit read the same inputs; those of a warm start may have other orders."""
        for _, group in groupby(self.trees, lambda tree: id(tree.orders)):
            trees = list(group)
            yield trees, inputs_for(trees[0].orders, table)

    def values(self, table: Table, n_threads: int) -> Array:
        """The predictions: (rows, outputs) values, or each class's probability."""
        return apply_link(self.link, self.raw(table, n_threads))

    def raw(self, table: Table, n_threads: int) -> Array:
        """Summed in the trees' order, so that the result is the same for any number of threads."""
        if self.baseline is not None:
            scores = beside(table, np.tile(self.baseline, (table.n_rows, 1)))
            each = ((tree, inputs) for trees, inputs in self._with_inputs(table) for tree in trees)
            for number, (tree, inputs) in enumerate(each):
                scores[:, number % len(self.baseline)] += find_values(tree, inputs, n_threads)[:, 0]
            return scores
        first = self.trees[0]
        if len(self.trees) == 1:
            return find_values(first, inputs_for(first.orders, table), n_threads)
        total = None
        for trees, inputs in self._with_inputs(table):
            if total is None:
                total = find_values(trees.pop(0), inputs, n_threads)
            routers = [router_for(tree, inputs, n_threads) for tree in trees]
            prediction_backend(inputs).add_values(routers, inputs, total, n_threads)
        assert total is not None
        total /= len(self.trees)
        return total

    def leaves(self, table: Table, n_threads: int) -> list[Array]:
        """Per tree, each row's leaf."""
        return [
            router_for(tree, inputs, n_threads).leaves(inputs, n_threads)
            for trees, inputs in self._with_inputs(table)
            for tree in trees
        ]

    def paths(self, table: Table, n_threads: int) -> list[sparse.csr_matrix]:
        """Per tree, the share of each row that reaches each node."""
        groups = self._with_inputs(host_table(table))
        return [tree.paths(inputs, n_threads) for trees, inputs in groups for tree in trees]

    def importances(self) -> Array:
        """The mean of the trees' importances."""
        each = [tree.compute_feature_importances() for tree in self.trees]
        total = sum(each)
        return total if len(each) == 1 else total / (np.sum(total) or 1.0)
