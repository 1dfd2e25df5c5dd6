"""Early stopping, by scikit-learn's rule."""

from __future__ import annotations

from typing import Any

from jtree.boosting.examples import draw_apart
from jtree.boosting.rounds import Task
from jtree.devices import on_host
from jtree_kernels.contract import Array

_MOST_SCORED = 10_000  # of the trained rows, by a scorer


def has_stalled(scores: list[float], patience: int, tolerance: float) -> bool:
    """Whether none of the last scores beats the one before them."""
    if len(scores) <= patience:
        return False
    return not any(score > scores[-patience - 1] + tolerance for score in scores[-patience:])


def scored_samples(task: Task) -> list[tuple[Any, Array, dict[str, Array]]]:
    """For a scorer, of each part of the rows: which are scored, their y, and further arguments."""
    samples, classes = [], task.data.classes
    for rows in task.parts:
        chosen: Any = slice(None)
        targets, weights = on_host(rows.targets), on_host(rows.weights)  # as the scores will be
        if rows is task.trained and len(targets) > _MOST_SCORED:
            chosen = draw_apart(targets, classes is not None, _MOST_SCORED, task.seed)
        y = targets[chosen] if classes is None else classes[0].take(targets[chosen])
        options = {} if weights is None else {"sample_weight": weights[chosen]}
        samples.append((chosen, y, options))
    return samples
