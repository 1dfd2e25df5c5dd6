"""Choosing alpha by cross-validation: one tree per fold, scored at every alpha at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from jtree.growth.training import TrainingSet
from jtree.pruning.cost_complexity import Path
from jtree.pruning.holdout import Rows
from jtree.tree import Tree
from jtree_kernels.contract import Array
from jtree_kernels.runtime.team import Team
from jtree_kernels.trees.pruning.sweeps import ROUNDING

_MOST_TREES = 5  # that wait to be scored, which bounds their memory
_FEW = 10_000  # nodes and rows; below this the time goes to Python, which threads cannot share


class Folds:
    """Yields each fold's training weights and its held-out rows, none of which has weight 0."""

    def __init__(self, cv: Any, data: TrainingSet, weights: Array | None) -> None:
        self._n_rows, self._weights = data.n_rows, weights
        self._rows, targets = np.arange(self._n_rows), data.targets
        if isinstance(cv, Integral) and weights is not None:
            # Rows of weight 0 are absent. A splitter may hold row numbers, so it gets them all.
            self._rows, targets = self._rows[weights > 0], targets[weights > 0]
        y = targets[:, 0] if targets.shape[1] == 1 else targets
        self._arguments = np.broadcast_to(0.0, (len(y), 1)), y
        self._splitter = check_cv(cv, y, classifier=data.classes is not None)
        if isinstance(cv, Integral):  # the rows may be sorted, by a feature or by y
            self._splitter = type(self._splitter)(cv, shuffle=True, random_state=0)
        if hasattr(cv, "split") and get_routing_for_object(cv).consumes("split", ["groups"]):
            raise ValueError(
                f"{type(cv).__name__} needs groups, which fit does not take. Pass its folds "
                "instead: cv=list(splitter.split(X, y, groups))."
            )

    def __len__(self) -> int:
        return int(self._splitter.get_n_splits(*self._arguments))

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        weights, n_rows = self._weights, self._n_rows
        for train, test in self._splitter.split(*self._arguments):
            try:
                train, test = self._rows[train], self._rows[test]
            except IndexError as error:
                raise ValueError(f"cv must give numbers of X's {n_rows} rows: {error}.") from error
            fold_weights = np.bincount(train, minlength=n_rows).astype(np.float64)
            if weights is not None:
                fold_weights, test = fold_weights * weights, test[weights[test] > 0]
            if not fold_weights.any():
                raise ValueError("cv gives a fold without a training row of positive weight.")
            yield fold_weights, test


def typical_alphas(path: Path) -> Array:
    """The geometric middle of the range over which each tree of the path is the best."""
    roots = np.sqrt(path.alphas)
    last = np.inf if path.n_leaves[-1] == 1 else 0.0
    return np.append(roots[:-1] * roots[1:], last)


def score_folds(
    rows: Rows,
    folds: Folds,
    grow: Callable[[Array], tuple[Tree, Callable[[Rows], Array]]],
    n_threads: int,
) -> tuple[Array, Array]:
    """The sum of the folds' scores, and how often each row was held out.

    `grow(training weights)` gives a tree and the function that scores it on held-out rows.
    A growth uses all threads, but scoring only one, so several folds are scored side by side.
    """

    def score_group(group: list[tuple[Array, Array]]) -> list[Array]:
        trees, scorers = zip(*(grow(weights) for weights, _ in group), strict=True)
        scores = {}

        def score(job: int, thread: int) -> None:
            scores[job] = scorers[job](rows.take(group[job][1]))

        size = sum(tree.node_count for tree in trees) + sum(len(held) for _, held in group)
        Team(n_threads if size > _FEW else 1).each(len(group), score)
        return [scores[i] for i in range(len(group))]

    moments, times_held = 0.0, np.zeros(rows.table.n_rows)
    waiting = (fold for fold in folds if len(fold[1]))
    while group := list(islice(waiting, min(n_threads, _MOST_TREES))):
        moments = sum(score_group(group), moments)
        for _, held in group:
            np.add.at(times_held, held, 1.0)
    return moments, times_held


def tabulate(path: Path, rows: Rows, moments: Array, times_held: Array) -> dict[str, Array]:
    weights = rows.truth.weights
    total = (times_held * weights).sum()
    if not total:
        raise ValueError(
            "cv holds out no row of positive weight. If it is a generator, it may be used up: "
            "pass a list."
        )
    losses, weighted_losses, squares, products = np.transpose(moments)
    errors = np.maximum(losses / total, 0)
    square_total = (times_held * weights**2).sum()

    def spread_of(mean: Array, weighted_sum: Array, weighted_squares: Array) -> Array:
        return weighted_squares - mean * (2 * weighted_sum - mean * square_total)

    spread = spread_of(errors, weighted_losses, squares)
    if rows.truth.n_classes and not rows.truth.by_vote and path.n_leaves[-1] == 1:
        # A rare class makes every tree's Brier loss vary alike, by more than a good tree gains.
        # That part drops out of the differences from the last tree, which is the root.
        falls = errors - errors[-1], weighted_losses - weighted_losses[-1]
        spread = np.minimum(spread, spread_of(*falls, squares - 2 * products + squares[-1]))
        spread[-1] = 0.0
    n_repeats = total / weights.sum(where=times_held > 0)  # a row held out twice is not two rows
    return {
        "alpha": path.alphas,
        "n_leaves": path.n_leaves,
        "error": errors * rows.loss_unit,
        "standard_error": np.sqrt(np.maximum(spread, 0) * n_repeats) / total * rows.loss_unit,
    }


def choose_alpha(table: dict[str, Array], rule: str) -> float:
    """That of the smallest tree with the least error or, for "1se", within one standard error."""
    errors = table["error"]

    def smallest_within(limit: float) -> int:
        return int(np.flatnonzero(errors <= limit * (1 + ROUNDING))[-1])

    choice = smallest_within(errors.min())
    if rule == "1se":
        choice = smallest_within(errors[choice] + table["standard_error"][choice])
    return float(table["alpha"][choice])
