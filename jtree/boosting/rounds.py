"""The loop over rounds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jtree.boosting.binning import binning_for
from jtree.boosting.exact import ExactBooster
from jtree.boosting.examples import Rows, earlier_scores
from jtree.boosting.losses import Loss
from jtree.boosting.quantiles import hold_to_trends, leaf_quantiles
from jtree.devices import alongside, on_host
from jtree.ensembles.ensemble import Ensemble
from jtree.ensembles.packing import TOGETHER, with_small_packed
from jtree.growth.training import TrainingSet
from jtree.tree import Tree
from jtree_kernels.contract import Array, TreeArrays
from jtree_kernels.rule.boosting.interface import Booster, BoostingRule, Examples


@dataclass(eq=False)
class Task:
    data: TrainingSet
    loss: Loss
    trained: Rows
    held: Rows | None
    seed: int
    n_threads: int

    @property
    def parts(self) -> list[Rows]:
        return [self.trained] if self.held is None else [self.trained, self.held]

    @property
    def heaviest(self) -> float:
        return 1.0 if self.trained.weights is None else float(self.trained.weights.max())


def _examples(task: Task, earlier: Ensemble) -> Examples:
    parts, weights = task.parts, None
    targets = np.concatenate([rows.targets for rows in parts], dtype=np.float64)
    if any(rows.weights is not None for rows in parts):
        each = [
            np.ones_like(rows.targets, np.float64) if rows.weights is None else rows.weights
            for rows in parts
        ]
        weights = np.concatenate(each)
    assert earlier.baseline is not None
    if len(earlier.trees):
        each = [earlier_scores(earlier, task.data, rows, task.n_threads) for rows in parts]
        scores = np.concatenate(each, axis=1).copy("C")
    else:
        scores = alongside(targets, earlier.baseline[:, None]).repeat(len(targets), axis=1)
    return Examples([rows.inputs for rows in parts], targets, weights, scores)


def _start_booster(task: Task, rule: BoostingRule, examples: Examples) -> Booster:
    if (binning := binning_for(examples.parts, rule, task.n_threads)) is None:
        return ExactBooster(task.data, examples, rule, task.n_threads)
    return task.data.rows.store.backend.booster(examples, binning, rule, task.n_threads)


class Rounds:
    """Adds trees to an ensemble, which may have none yet."""

    def __init__(self, task: Task, rule: BoostingRule, earlier: Ensemble) -> None:
        self.task, self._rule, self._earlier = task, rule, earlier
        self._trees = earlier.kept_trees.copy()
        self._unpacked: list[Tree] = []  # the latest
        self._booster = _start_booster(task, rule, _examples(task, earlier))
        self._n_trained = len(task.trained.targets)

    @property
    def n_done(self) -> int:
        return (len(self._trees) + len(self._unpacked)) // self.task.loss.n_scores

    def _pack_latest(self) -> None:
        self._trees += [tree.packed() for tree in with_small_packed(self._unpacked) if tree]
        self._unpacked.clear()

    def ensemble(self) -> Ensemble:
        self._pack_latest()
        return Ensemble(self._trees, self._earlier.baseline, self._earlier.link)

    def scores(self) -> list[Array]:
        """(rows, scores) on the host, for the trained rows and the held-out ones."""
        return np.split(on_host(self._booster.scores).T, [self._n_trained])

    def run(self, n_rounds: int, measures: bool) -> Iterator[list[float]]:
        """Yield before each round, and after the last: if `measures`, each part's mean loss."""
        task, booster, loss = self.task, self._booster, self.task.loss
        weights, heaviest = [rows.total_weight for rows in task.parts], task.heaviest
        n_columns = len(task.data.schema.features)
        refit = self._refit if loss.takes_quantiles else None
        with booster.arrays() as library:
            targets = library.asarray(task.trained.targets) if loss.function else None
        for round in range(self.n_done, n_rounds + 1):
            sums = None
            if not loss.function and (measures or round < n_rounds):
                sums = booster.differentiate(measures)
            yield [] if sums is None else (sums[: len(weights)] * loss.factor / weights).tolist()
            if round == n_rounds:
                return
            if loss.function:
                with booster.arrays() as library:
                    scores = booster.scores[:, : self._n_trained]
                    booster.take_derivatives(*loss.call(library, targets, scores, heaviest))
            for arrays in booster.grow(task.seed, round, refit):
                self._unpacked.append(Tree(arrays, n_columns, [1], task.data.orders))
            if len(self._unpacked) >= TOGETHER:
                self._pack_latest()

    def _refit(self, tree: TreeArrays, leaves: Array) -> Array:
        trained, rule = self.task.trained, self._rule
        residuals = trained.targets - self.scores()[0][:, 0]
        values = leaf_quantiles(tree, leaves, residuals, trained.weights, self.task.loss.quantile)
        if rule.trends.any():
            values = hold_to_trends(tree.nodes, values, rule.trends)
        return rule.learning_rate * values[:, None]
