"""Choosing alpha by cross-validation: one tree per fold, scored at every alpha at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from jtree.estimators.training import TrainingSet
from jtree.pruning.cost_complexity import Path
from jtree.pruning.holdout import Rows
from jtree_kernels.contract import Array
from jtree_kernels.cpu.pruning.sweeps import ROUNDING


class Folds:
    """Yields each fold's training weights and its held-out rows, none of which has weight 0."""

    def __init__(self, cv: Any, data: TrainingSet, weights: Array | None) -> None:
        self._n_rows, self._weights = data.table.n_rows, weights
        self._rows, targets = np.arange(self._n_rows), data.targets
        if isinstance(cv, Integral) and weights is not None:
            # Rows of weight 0 are absent. A splitter may hold row numbers, so it gets them all.
            self._rows, targets = self._rows[weights > 0], targets[weights > 0]
        y = targets[:, 0] if targets.shape[1] == 1 else targets
        self._arguments = np.broadcast_to(0.0, (len(y), 1)), y
        self._splitter = check_cv(cv, y, classifier=data.classes is not None)
        if get_routing_for_object(self._splitter).consumes("split", ["groups"]):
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


def tabulate(
    path: Path,
    rows: Rows,
    folds: Folds,
    score: Callable[[Array, Rows], Array],
) -> dict[str, Array]:
    """`score(training weights, held-out rows)` gives one fold's moments for each tree."""
    moments, times_held = 0.0, np.zeros(rows.table.n_rows)
    for fold_weights, held in folds:
        if len(held):
            moments += score(fold_weights, rows.take(held))
            np.add.at(times_held, held, 1.0)
    weights = rows.truth.weights
    total = (times_held * weights).sum()
    if not total:
        raise ValueError(
            "cv holds out no row of positive weight. If it is a generator, it may be used up: "
            "pass a list."
        )
    losses, weighted_losses, weighted_squares = np.transpose(moments)
    errors = np.maximum(losses / total, 0)
    square_total = (times_held * weights**2).sum()
    spread = weighted_squares - errors * (2 * weighted_losses - errors * square_total)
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
