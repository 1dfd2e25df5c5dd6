"""What "auto" stands for.

A noisy table wants a few small trees, and a regular one a thousand large ones. Its size does not
tell which it is, so quick trial fits on part of its rows do.
"""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from jtree.boosting.fitting import set_task, start_rounds
from jtree.boosting.losses import Loss, mean_of
from jtree.boosting.rounds import Task
from jtree.growth.training import TrainingSet
from jtree.resources import progress_bar
from jtree_kernels.contract import Array, SparseCells
from jtree_kernels.rule.boosting.interface import MAX_BINS


class Schedule(NamedTuple):
    """Named as the parameters are. These defaults are scikit-learn's."""

    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    max_features: float = 1.0


_RATE, _MOST_ROUNDS = 0.03, 1000  # the rate is raised if it would need more rounds
_TRIAL_RATE, _MOST_TRIAL_ROUNDS, _PATIENCE = 0.12, 400, 15
_SHAPES = ((8, 10), (48, 5))  # that are tried: leaves, and their fewest rows
_L2, _FEATURE_SHARE = 2.0, 0.35
_HELD_OUT, _ENOUGH_HELD, _MOST_FOLDS = 0.2, 2500, 4
_MORE_ROUNDS = 1.15  # all rows bear more rounds than those of a trial
_FEWEST_TRIED = 30  # rows
_MOST_TRIED = 5_000_000  # work of a round
_MOST_WORK = 2e10  # of all rounds
STOPS_EARLY_ABOVE = 10_000  # rows


def _is_auto(value: Any) -> bool:
    return isinstance(value, str)


def settings_of(parameters: dict[str, Any], schedule: Schedule) -> Any:
    """The parameters as attributes, with the schedule's values for those that are "auto"."""
    chosen = {name: each for name, each in schedule._asdict().items() if _is_auto(parameters[name])}
    return SimpleNamespace(**parameters | chosen)


def _work_of_tree(data: TrainingSet) -> int:
    """Roughly, in cells that are summed. Searching the bins, and any tree at all, cost some too."""
    table = data.rows.store.table
    n_cells = table.n_features * data.n_present
    if isinstance(table.cells, SparseCells):
        n_cells = len(table.cells.values) * data.n_present // table.n_rows
    return n_cells + 30 * min(n_cells, MAX_BINS * table.n_features) + 60_000


def _mean_losses(settings: Any, folds: list[Task]) -> Array:
    """On held-out rows, before and after each round, until they have long stopped falling."""
    runs = [start_rounds(settings, task, None).run(_MOST_TRIAL_ROUNDS, True) for task in folds]
    losses: list[float] = []
    for by_fold in zip(*runs, strict=True):
        losses.append(sum(held for _, held in by_fold))
        if len(losses) > 1.1 * np.argmin(losses) + _PATIENCE:
            break
    return np.array(losses)


def _try_out(
    parameters: dict[str, Any], base: Schedule, data: TrainingSet, loss: Loss, seed: int
) -> Schedule:
    n_rows = data.n_present
    shapes = [
        base._replace(max_leaf_nodes=leaves, min_samples_leaf=min(rows, base.min_samples_leaf))
        for leaves, rows in _SHAPES
    ]
    if not (_is_auto(parameters["max_leaf_nodes"]) or _is_auto(parameters["min_samples_leaf"])):
        del shapes[1:]
    n_folds = min(math.ceil(_ENOUGH_HELD / (_HELD_OUT * n_rows)), _MOST_FOLDS)
    trials = [
        settings_of(parameters, shape._replace(learning_rate=_TRIAL_RATE)) for shape in shapes
    ]
    folds = [
        set_task(trials[0], data, loss, _HELD_OUT, (seed + fold) % 2**32) for fold in range(n_folds)
    ]
    curves = []
    with progress_bar(parameters["verbose"], len(trials), "trial") as advance:
        for settings in trials:
            curves.append(_mean_losses(settings, folds))
            advance(1)
    best = int(np.argmin([curve.min() for curve in curves]))
    distance = _MORE_ROUNDS * _TRIAL_RATE * int(curves[best].argmin())  # rate x rounds
    n_rounds = min(max(round(distance / _RATE), 1), _MOST_ROUNDS)
    return shapes[best]._replace(
        learning_rate=max(_RATE, distance / _MOST_ROUNDS), max_iter=n_rounds
    )


def choose_settings(
    parameters: dict[str, Any], data: TrainingSet, loss: Loss, is_validated: bool, seed: int
) -> Any:
    """`is_validated` if the user asks for early stopping, which then sets the number of rounds."""
    has_own_pace = not (_is_auto(parameters["learning_rate"]) and _is_auto(parameters["max_iter"]))
    if has_own_pace or parameters["warm_start"] or loss.function:
        return settings_of(parameters, Schedule())
    n_rows, work = data.n_present, _work_of_tree(data) * loss.n_scores
    present = slice(None) if data.weights is None else data.weights > 0
    l2 = _L2 * (parameters["max_bins"] is not None) * loss.typical_hessian(data.targets[present])
    l2 *= 1.0 if data.weights is None else mean_of(data.weights[present])
    base = Schedule(0.05, _MOST_ROUNDS, 31, min(n_rows // 30 + 1, 10), l2, _FEATURE_SHARE)
    if work > _MOST_TRIED and n_rows > STOPS_EARLY_ABOVE:
        n_rounds = min(max(int(_MOST_WORK / work), 100), _MOST_ROUNDS)
        return settings_of(parameters, Schedule(0.1, n_rounds, 63, 20, l2, 0.5))
    if is_validated:
        return settings_of(parameters, base)
    if work > _MOST_TRIED or n_rows < max(_FEWEST_TRIED, 2 * data.n_classes[0]):
        return settings_of(parameters, base._replace(learning_rate=0.1, max_iter=100))
    schedule = _try_out(parameters, base, data, loss, seed)
    return settings_of(parameters | {"early_stopping": False}, schedule)
