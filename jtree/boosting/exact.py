"""`max_bins=None` on many distinct values: the grower of single trees, with Hessians as weights."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from jtree.boosting.binning import MOST_CONSTRAINED
from jtree.devices import on_host
from jtree.growth.fitting import fit_tree
from jtree.growth.training import TrainingSet
from jtree.prediction import router_for
from jtree.stored_rows import StoredRows
from jtree.tree import Tree
from jtree_kernels.contract import NO_CHILD, Array, Sample, SplitRule, TreeArrays
from jtree_kernels.cpu.backend import CPU
from jtree_kernels.rule.boosting.interface import BoostingRule, Examples, Objective, Refit
from jtree_kernels.rule.boosting.nodes import draw_bag, seed_of_tree
from jtree_kernels.rule.boosting.trees import reweigh
from jtree_kernels.trees.structure import impurity_falls

# A row's own step, -g/h, is held to so many typical ones by raising h. One with next to no Hessian
# would otherwise set the scale of all the others.
_LONGEST_STEP = 2.0**16
_LEAST_HESSIAN = 2.0**-120


class ExactBooster:
    """Derivatives are taken on the host, and trees are grown on the table's device."""

    def __init__(
        self, data: TrainingSet, examples: Examples, rule: BoostingRule, n_threads: int
    ) -> None:
        if rule.groups:
            raise ValueError(
                "With max_bins=None, interaction_cst takes at most "
                f"{MOST_CONSTRAINED:,} distinct values of all columns, divided by a tree's leaves, "
                "and X has more. Pass max_bins=255, round some columns, or lower max_leaf_nodes."
            )
        if rule.l2 and data.rows.store.backend is not CPU:
            raise ValueError(
                "With max_bins=None and so many distinct values, l2_regularization works only "
                "with device='cpu'."
            )
        self._data = replace(data, rows=StoredRows(data.rows.store, examples.parts[0].rows))
        self._examples, self._rule, self._n_threads = examples, rule, n_threads
        self._state = CPU.scored(examples, rule.objective, n_threads)
        self._derivatives = self._state.new_derivatives(self._state.team)
        self.scores = self._state.scores

    def arrays(self) -> Any:
        return self._state.arrays()

    def differentiate(self, measures: bool) -> Array | None:
        return self._state.differentiate(measures)

    def take_derivatives(self, gradients: Array, hessians: Array, objective: Objective) -> None:
        self._state.take_derivatives(gradients, hessians, objective)

    def grow(self, seed: int, round: int, refit: Refit | None) -> list[TreeArrays]:
        bag, share = None, self._rule.row_share
        if share < 1:
            bag = draw_bag(seed, round, share, self._examples.n_trained)
        seeds = (seed_of_tree(seed, round, score) for score in range(len(self.scores)))
        return [self._grow_tree(*each, bag, refit) for each in enumerate(seeds)]

    def _sample(self, score: int, bag: Array | None) -> Sample:
        """In the objective's units."""
        self._derivatives.take(self._state, score)
        pairs, (gradient_total, hessian_total) = self._derivatives.pairs, self._derivatives.totals
        gradients, hessians = (pairs if bag is None else pairs[bag]).T.astype(np.float64, "C")
        longest = _LONGEST_STEP * max(gradient_total / max(hessian_total, _LEAST_HESSIAN), 1.0)
        np.maximum(hessians, abs(gradients) / longest + _LEAST_HESSIAN, out=hessians)
        steps = np.divide(gradients, -hessians, out=gradients)[:, None]
        if not self._rule.l2 and hessians.min() == hessians.max():
            return Sample(bag, steps, 0, None, float(hessians[0]))
        return Sample(bag, steps, 0, hessians)

    def _split_rule(self, seed: int) -> SplitRule:
        rule, unit = self._rule, self._state.rows.objective.hessian_unit
        n_drawn = math.ceil(rule.feature_share * len(rule.trends))
        return SplitRule(
            "damped_error" if rule.l2 else "squared_error",
            max_depth=rule.max_depth,
            min_rows_leaf=rule.min_rows_leaf,
            min_weight_leaf=rule.min_hessian * unit,
            max_features=n_drawn if n_drawn < len(rule.trends) else None,
            seed=seed,
            trends=rule.trends,
            l2=rule.l2 * unit,
        )

    def _leaves(self, tree: Tree) -> Array:
        """Of all the examples. A table that several parts have rows of is routed once."""
        parts, n_threads = self._examples.parts, self._n_threads
        by_table = {
            table: on_host(router_for(tree, table, n_threads).leaves(table, n_threads))
            for table in {part.table for part in parts}
        }
        each = [by_table[table] if rows is None else by_table[table][rows] for table, rows in parts]
        return np.concatenate(each)

    def _grow_tree(
        self, score: int, seed: int, bag: Array | None, refit: Refit | None
    ) -> TreeArrays:
        split_rule, objective = self._split_rule(seed), self._state.rows.objective
        tree = fit_tree(
            self._data, self._sample(score, bag), split_rule, self._n_threads, self._rule.max_leaves
        )
        leaves, nodes, weights = self._leaves(tree), tree.nodes.copy(), self._examples.weights
        per_step = objective.hessian_unit / objective.gradient_unit
        may_step = nodes[0]["weight"] >= split_rule.min_weight_leaf
        values = tree.arrays.values * (per_step * self._rule.learning_rate * may_step)
        grown_on = slice(self._examples.n_trained) if bag is None else bag
        by_leaf = (
            nodes["n_rows"]
            if weights is None
            else np.bincount(leaves[grown_on], weights[grown_on], len(nodes))
        )
        reweigh(nodes, by_leaf, impurity_falls(nodes) * per_step / objective.gradient_unit)
        arrays = tree.arrays._replace(nodes=nodes, values=values)
        if refit:
            in_bag = np.full(self._examples.n_trained, NO_CHILD, np.int32)
            in_bag[grown_on] = leaves[grown_on]
            arrays = arrays._replace(values=refit(arrays, in_bag))
        self.scores[score] += arrays.values[:, 0].take(leaves)
        return arrays
