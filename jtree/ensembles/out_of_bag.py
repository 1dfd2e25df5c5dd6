"""Predicting each training row by the trees that never drew it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import numpy as np

from jtree.devices import prediction_backend
from jtree.ensembles.bootstrap import Bootstrap
from jtree.growth.training import TrainingSet
from jtree.tree import Tree
from jtree_kernels.contract import Array, Draws


def predict_out_of_bag(
    data: TrainingSet, bootstrap: Bootstrap, seeded: Iterable[tuple[int, Tree]], n_threads: int
) -> tuple[Array, Array]:
    """The mean values, and which rows a score covers: those with a value and a weight.

    The trees read the inputs that they were grown on, in which no row's own target has a part.
    """
    seeds, trees = zip(*seeded, strict=True)
    table, n_draws = data.rows.table, bootstrap.n_draws if bootstrap.weights is None else None
    forest = prediction_backend(table).forest([tree.smallest for tree in trees], n_threads)
    total, n_trees = forest.out_of_bag(table, Draws(seeds, bootstrap.counts, n_draws), n_threads)
    is_scored = n_trees > 0
    if not is_scored.all():
        warnings.warn(
            "Some inputs do not have OOB scores. This probably means too few trees were used "
            "to compute any reliable OOB estimates.",
            stacklevel=4,
        )
    if data.weights is not None:
        is_scored &= data.weights > 0
    return total / np.maximum(n_trees, 1)[:, None], is_scored
