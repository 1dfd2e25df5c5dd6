"""Rows with known targets, sent down a tree once, and what they lose wherever it is cut."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jtree.tree import Tree
from jtree_kernels.contract import LEAF, Array, Table
from jtree_kernels.cpu.backend import CPU
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.table.columns import locate_columns
from jtree_kernels.trees.pruning import losses
from jtree_kernels.trees.pruning.losses import N_MOMENTS, SHARED, Truth
from jtree_kernels.trees.pruning.validation import SharedRows, judge_splits
from jtree_kernels.trees.routing import STEP

_STEPS_PER_CALL = 2**24  # from a node to its parent; Ctrl-C is seen between two calls


def _power_of_two_near(number: float) -> float:
    """For scaling without rounding."""
    return float(np.ldexp(1.0, np.clip(np.frexp(number)[1] - 1, -500, 1023)))


class Rows(NamedTuple):
    """A host table with its targets. Sums over it are in units that keep their squares in range."""

    table: Table
    truth: Truth
    weight_unit: float

    @classmethod
    def of(
        cls, table: Table, targets: Array, weights: Array | None, tree: Tree, labelled: bool
    ) -> Rows:
        weights = np.ones(table.n_rows) if weights is None else weights
        weight_unit, scale = _power_of_two_near(weights.max()), 1.0
        if not labelled:
            residuals = np.abs(targets - tree.arrays.values[0])
            scale /= _power_of_two_near(residuals.max(where=weights[:, None] > 0, initial=0.0))
        n_classes = tree.max_n_classes if labelled else 0
        truth = Truth(
            targets.astype(np.float64, "C"), weights / weight_unit, n_classes, scale, True
        )
        return cls(table, truth, weight_unit)

    @property
    def loss_unit(self) -> float:
        return self.truth.scale**-2

    def by_probabilities(self) -> Rows:
        """The same rows under the Brier loss, in place of misclassification."""
        return self._replace(truth=self.truth._replace(by_vote=False))

    def take(self, rows: Array) -> Rows:
        cells = self.table.cells
        cells = tuple(column[rows] for column in cells) if isinstance(cells, tuple) else cells[rows]
        return Rows(replace(self.table, cells=cells), _take(self.truth, rows), self.weight_unit)


def _take(truth: Truth, rows: Array) -> Truth:
    return truth._replace(
        targets=truth.targets.take(rows, axis=0), weights=truth.weights.take(rows)
    )


class Holdout:
    def __init__(self, tree: Tree, rows: Rows, n_threads: int) -> None:
        is_weighty = rows.truth.weights > 0
        self._tree, self._n_threads = tree, n_threads
        self._rows = rows if is_weighty.all() else rows.take(np.flatnonzero(is_weighty))
        self._parents = tree.parents
        self._leaves = self._find_leaves(self._rows.table)
        self._shared = self._rows.take(np.flatnonzero(self._leaves == SHARED))

    def _find_leaves(self, table: Table) -> Array:
        router = CPU.router(self._tree.arrays, self._n_threads)
        leaves = router.leaves(table, self._n_threads, stops=True)
        if self._tree.shares_rows:
            leaves[~self._tree.is_leaf[leaves]] = SHARED
        return leaves

    @cached_property
    def _moments(self) -> Array:
        """(nodes, N_MOMENTS) for each node as a leaf, over the rows that are not shared."""
        tree = self._tree
        # In order of leaf, one row's way up is still in the cache for the next.
        keys = np.sort(self._leaves << 32 | np.arange(len(self._leaves)))
        truth, n_at_once = self._rows.truth, 1 + _STEPS_PER_CALL // (tree.max_depth + 1)
        answers = tree.arrays.values.copy()
        if truth.n_classes:
            answers = (
                tree.votes.astype(np.float64) if truth.by_vote else (tree.value**2).sum(axis=2)
            )
        moments = np.zeros((tree.node_count, N_MOMENTS))
        for part in np.split(keys, range(n_at_once, len(keys), n_at_once)):
            truths, values = _take(truth, part & 0xFFFFFFFF), tree.arrays.values
            losses.sum_node_losses(truths, part >> 32, self._parents, values, answers, moments)
        return moments

    def node_losses(self) -> Array:
        """Each node's weighted loss as a leaf. A shared row counts by the part that arrives."""
        totals, truth = self._moments[:, 0].copy(), self._shared.truth
        if len(truth.weights):
            visits = self._tree.paths(self._shared.table, self._n_threads).tocoo()
            losses.add_visit_losses(
                truth, visits.row, visits.col, visits.data, self._tree.arrays.values, totals
            )
        return totals * self._rows.loss_unit * self._rows.weight_unit

    def sequence_moments(self, lifetimes: Array, n_trees: int) -> Array:
        """(trees, N_MOMENTS) for nested trees: a node is split in the first `lifetimes[node]`."""
        tree, shared = self._tree, self._shared
        changes = np.zeros((n_trees + 1, N_MOMENTS))
        losses.sum_changes(tree.nodes, lifetimes, self._moments, changes)
        if shared.table.n_rows:
            losses.sum_shared_changes(
                tree.arrays,
                locate_columns(shared.table),
                shared.truth,
                self._parents,
                lifetimes,
                np.empty((2, tree.node_count), STEP),
                np.empty(2 * tree.node_count, np.int64),
                np.empty(tree.arrays.values.shape[1]),
                changes,
            )
        return changes[:-1].cumsum(axis=0)

    def prune_reduced_error(self, cut_on_equal: bool) -> Tree:
        """From the leaves up, cut each subtree that does worse than a leaf in its place."""
        return self._judge_splits(grows=False, cut_on_equal=cut_on_equal)

    def prune_early(self, cut_on_equal: bool) -> Tree:
        """From the root down, keep each split that does better than the leaf that it replaces."""
        return self._judge_splits(grows=True, cut_on_equal=cut_on_equal)

    def _judge_splits(self, grows: bool, cut_on_equal: bool) -> Tree:
        tree, (table, truth, _) = self._tree, self._shared
        nodes, visits = tree.nodes.copy(), tree.paths(table, self._n_threads).tocsc()
        if grows:
            nodes["kind"] = LEAF
            blends = np.tile(tree.arrays.values[0], (table.n_rows, 1))
        else:
            blends = tree.router(CPU).blend(table, self._n_threads)
        shared = SharedRows(
            locate_columns(table),
            truth,
            visits.indptr.astype(np.int64),
            visits.indices.astype(np.int32, copy=False),
            visits.data.astype(np.float64, copy=False),
            blends,
            np.empty_like(blends),
            np.empty((2, tree.node_count), STEP),
        )
        judge_splits(
            tree.arrays._replace(nodes=nodes),
            tree.nodes["kind"].copy(),
            self._parents,
            self._moments[:, 0].copy(),
            shared,
            grows,
            cut_on_equal,
        )
        return tree.cut_back(nodes["kind"] != LEAF)


def routed_as_in_training(tree: Tree) -> Tree:
    """For a tree with surrogates: rows that none can place follow the majority of the known.

    Prediction sends them to the heavier child, which the surrogates' own rows may have changed.
    """
    nodes = tree.nodes.copy()
    nodes["missing_child"] = nodes["known_majority"]
    return tree.with_arrays(tree.arrays._replace(nodes=nodes))
