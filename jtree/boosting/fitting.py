"""scikit-learn's parameters and a training set in, an ensemble and its record of scores out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jtree.boosting.constraints import read_groups, read_trends
from jtree.boosting.examples import Rows, hold_out
from jtree.boosting.losses import Loss
from jtree.boosting.rounds import Rounds, Task
from jtree.boosting.stopping import has_stalled
from jtree.ensembles.ensemble import Ensemble
from jtree.growth.regularizing import regularize
from jtree.growth.training import TrainingSet
from jtree.resources import count_threads, progress_bar
from jtree_kernels.contract import MAX_ROWS, Array, Table
from jtree_kernels.rule.boosting.interface import MAX_BINS, BoostingRule

_MIN_HESSIAN = 1e-3  # of a leaf, as in scikit-learn


class Validation(NamedTuple):
    """The user's own, read."""

    table: Table
    targets: Array
    weights: Array | None


def _refuse_wide_subsets(data: TrainingSet) -> None:
    for column in np.flatnonzero(data.n_levels > MAX_BINS).tolist():
        raise ValueError(
            f"Column {data.schema.cite_column(column)} of X has {data.n_levels[column]:,} levels, "
            "and boosting on bins or with interaction_cst searches the subsets of at most "
            f"{MAX_BINS}. Any number works with regularize_levels=True."
        )


def set_task(
    settings: Any, data: TrainingSet, loss: Loss, validation: Validation | float | None, seed: int
) -> Task:
    """`validation` may also be the share or number of rows to hold out."""
    weights = data.weigh_classes(getattr(settings, "class_weight", None), data.weights)
    data.check_sizes(weights)
    trained, held_out = data.sample(weights).rows, None
    loss.check(data.targets if trained is None else data.targets[trained])
    shown = weights
    if validation is not None and not isinstance(validation, Validation):
        trained, held_out = hold_out(data, trained, validation, seed)
        shown = np.ones_like(data.targets[:, 0], np.float64) if weights is None else weights.copy()
        shown[held_out] = 0  # so that no order of levels knows their targets
    if weights is not None and (weights == 1).all():
        weights = None
    if settings.max_bins is None and settings.interaction_cst is None:
        data = regularize(data, shown)
    else:
        data = regularize(data, shown, MAX_BINS)
        _refuse_wide_subsets(data)
    held = None if held_out is None else Rows.of(data, weights, held_out)
    if isinstance(validation, Validation):
        loss.check(validation.targets, is_trained_on=False)
        held = Rows.of_table(data, *validation)
    return Task(
        data, loss, Rows.of(data, weights, trained), held, seed, count_threads(settings.n_jobs)
    )


def _rule(settings: Any, task: Task) -> BoostingRule:
    data, trained, loss = task.data, task.trained, task.loss
    # Weights or rates that are all small must not keep every node from splitting.
    typical = min(trained.total_weight / len(trained.targets), 1)
    typical *= min(loss.typical_hessian(trained.targets), 1)
    return BoostingRule(
        objective=loss.objective(trained.targets, task.heaviest),
        learning_rate=float(settings.learning_rate),
        max_leaves=settings.max_leaf_nodes and min(int(settings.max_leaf_nodes), MAX_ROWS),
        max_depth=min(int(settings.max_depth or MAX_ROWS), MAX_ROWS),
        min_rows_leaf=min(int(settings.min_samples_leaf), MAX_ROWS),
        min_hessian=_MIN_HESSIAN * typical,
        l2=float(settings.l2_regularization),
        feature_share=float(settings.max_features),
        row_share=float(settings.subsample),
        max_bins=settings.max_bins and int(settings.max_bins),
        trends=read_trends(settings.monotonic_cst, data),
        groups=read_groups(settings.interaction_cst, data),
        gap_values=np.full(len(data.n_levels), np.nan)
        if data.gap_scores is None
        else data.gap_scores,
    )


def start_rounds(settings: Any, task: Task, earlier: Ensemble | None) -> Rounds:
    if earlier is None:
        baseline = task.loss.baseline(task.trained.targets, task.trained.weights)
        earlier = Ensemble([], baseline, task.loss.link)
    return Rounds(task, _rule(settings, task), earlier)


def boost(
    settings: Any,
    rounds: Rounds,
    history: list[list[float]],
    score: Callable[[], list[float]] | None,
) -> None:
    """Go on until `max_iter` rounds are done, or the scores stall.

    `history` holds the scores so far, for each part of the rows: none without early stopping. A
    score is minus the loss, unless `score` gives them.
    """
    n_earlier, n_rounds = rounds.n_done, int(settings.max_iter)
    with progress_bar(settings.verbose, n_rounds - n_earlier, "round") as advance:
        for losses in rounds.run(n_rounds, measures=bool(history) and score is None):
            is_new, note = rounds.n_done > n_earlier, ""
            if history and (is_new or not history[-1]):
                latest = score() if score else [-loss for loss in losses]
                for scores, each in zip(history, latest, strict=True):
                    scores.append(each)
                note = "validation" if len(history) > 1 else "training"
                note += f" score {latest[-1]:.5g}" if score else f" loss {losses[-1]:.5g}"
            advance(is_new, note)
            if (
                is_new
                and history
                and has_stalled(history[-1], int(settings.n_iter_no_change), settings.tol)
            ):
                break
