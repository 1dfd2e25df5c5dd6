"""Early stopping, by scikit-learn's rule."""

from __future__ import annotations

from typing import Any

from jtree.boosting.examples import draw_apart
from jtree.boosting.rounds import Task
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
        if rows is task.trained and len(rows.targets) > _MOST_SCORED:
            labels = None if classes is None else rows.targets
            chosen = draw_apart(labels, len(rows.targets), _MOST_SCORED, task.seed)
        y = rows.targets[chosen] if classes is None else classes[0].take(rows.targets[chosen])
        options = {} if rows.weights is None else {"sample_weight": rows.weights[chosen]}
        samples.append((chosen, y, options))
    return samples
