"""The `ccp_` parameters: cost-complexity pruning as a part of `fit`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import Bunch
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from jtree.devices import host_table, on_host
from jtree.estimators import cross_validation
from jtree.estimators.base import BaseTree
from jtree.growth.regularizing import regularize
from jtree.growth.training import TrainingSet
from jtree.prediction import inputs_for
from jtree.pruning import risks
from jtree.pruning.cost_complexity import WeakestLinks
from jtree.pruning.holdout import Holdout, Rows, routed_as_in_training
from jtree.resources import count_threads, progress_bar
from jtree.tree import Tree
from jtree_kernels.contract import Array

ALPHA = Interval(Real, 0.0, None, closed="left")
RISK = StrOptions({"impurity", "error"})


def recorded_risks(model: BaseTree, tree: Tree, risk: str) -> Array | None:
    """Each node's risk as a leaf, or None if only the training rows can tell."""
    if risk == "impurity":
        return risks.impurities(tree)
    if is_clipped(model):
        return None
    if is_classifier(model):
        return risks.misclassified(tree)
    return risks.impurities(tree) if model.criterion == "squared_error" else None


def is_clipped(model: BaseTree) -> bool:
    """Whether monotonic constraints may have moved the nodes' values off their rows' means."""
    return bool(np.any(getattr(model, "monotonic_cst", None)))


def find_links(tree: Tree, node_risks: Array, risk: str) -> WeakestLinks:
    # At an alpha of 0 scikit-learn prunes nothing, but rpart drops what corrects no error.
    return WeakestLinks(tree, node_risks, cuts_at_zero=risk == "error")


class CostComplexityTree(BaseTree):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseTree._parameter_constraints,
        "ccp_alpha": [ALPHA, StrOptions({"cv"})],
        "ccp_risk": [RISK],
        "ccp_rule": [StrOptions({"1se", "min"})],
        "cv": [
            Interval(Integral, 2, None, closed="left"),
            HasMethods(["split", "get_n_splits"]),
            Iterable,
        ],
    }
    ccp_alpha: Any
    ccp_risk: str
    ccp_rule: str
    cv: Any

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a tree and list its nested subtrees, largest first. This model stays as it is.

        The result has `ccp_alphas`, and each subtree's `n_leaves` and `impurities`, which are its
        risk under `ccp_risk`. With "impurity", links that tie get an entry each, as in
        scikit-learn; with "error", they share one, as in rpart's table.
        """
        data = self._read_training_set(X, y, sample_weight)
        with data.on_its_device():
            weights = self._weights(data)
            data = regularize(data, weights)
            # A clone, so that drawing a seed does not advance this model's random state.
            links = self._links(clone(self)._grow(data, weights), data, weights)
        path = links.every_step if self.ccp_risk == "impurity" else links.path
        return Bunch(ccp_alphas=path.alphas, impurities=path.risks, n_leaves=path.n_leaves)

    def _prune(self, tree: Tree, data: TrainingSet, weights: Array | None) -> Bunch:
        if self.ccp_alpha == 0 and self.ccp_risk == "impurity":
            return Bunch(tree_=tree)
        links = self._links(tree, data, weights)
        if self.ccp_alpha != "cv":
            return Bunch(tree_=links.at(self.ccp_alpha))
        table = self._cross_validate(links, data.on_host(), on_host(weights))
        alpha = cross_validation.choose_alpha(table, self.ccp_rule)
        return Bunch(tree_=links.at(alpha), ccp_alpha_=alpha, ccp_table_=table)

    def _links(self, tree: Tree, data: TrainingSet, weights: Array | None) -> WeakestLinks:
        node_risks = recorded_risks(self, tree, self.ccp_risk)
        if node_risks is None:
            node_risks = self._send_down(tree, self._rows(tree, data, weights)).node_losses()
        return find_links(tree, node_risks, self.ccp_risk)

    def _rows(self, tree: Tree, data: TrainingSet, weights: Array | None) -> Rows:
        table, targets = host_table(data.rows.table), on_host(data.targets)
        return Rows.of(table, targets, on_host(weights), tree, is_classifier(self))

    def _send_down(self, tree: Tree, rows: Rows) -> Holdout:
        if getattr(self, "missing", None) == "surrogate":
            tree = routed_as_in_training(tree)  # held-out rows too, as in rpart
        return Holdout(tree, rows, n_threads=1)

    def _cross_validate(
        self, links: WeakestLinks, data: TrainingSet, weights: Array | None
    ) -> dict[str, Array]:
        alphas = cross_validation.typical_alphas(links.path)
        # Each fold orders levels by its own rows, or the held-out targets would leak in.
        data = data.plain or data
        folds = cross_validation.Folds(self.cv, data, weights)
        rows, n_threads = self._rows(links.tree, data, weights), count_threads(self.n_jobs)
        if self.ccp_risk == "impurity":  # its trees are to rank rows, also where no vote changes
            rows = rows.by_probabilities()

        def grow(fold_weights: Array) -> tuple[Tree, Callable[[Rows], Array]]:
            fold = regularize(data, fold_weights)
            tree = self._grow(fold, fold_weights)
            advance(1)
            return tree, partial(score, tree, fold, fold_weights)

        def score(tree: Tree, fold: TrainingSet, fold_weights: Array, held: Rows) -> Array:
            lifetimes = self._links(tree, fold, fold_weights).lifetimes(alphas)
            held = held._replace(table=inputs_for(tree.orders, held.table))
            return self._send_down(tree, held).sequence_moments(lifetimes, len(alphas))

        with progress_bar(self.verbose, len(folds), "fold") as advance:
            scores = cross_validation.score_folds(rows, folds, grow, n_threads)
        return cross_validation.tabulate(links.path, rows, *scores)
