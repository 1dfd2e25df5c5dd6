"""Predicting each training row by the trees that never drew it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import numpy as np

from jtree.devices import on_host
from jtree.ensembles.bootstrap import Bootstrap
from jtree.growth.training import TrainingSet
from jtree.prediction import find_values
from jtree.tree import Tree
from jtree_kernels.contract import Array


def predict_out_of_bag(
    data: TrainingSet, bootstrap: Bootstrap, seeded: Iterable[tuple[int, Tree]], n_threads: int
) -> tuple[Array, Array]:
    """The mean values, and which rows a score covers: those with a value and a weight.

    The trees read the inputs that they were grown on, in which no row's own target has a part.
    """
    total = np.zeros((bootstrap.n_rows, len(data.n_classes) * max(data.n_classes)))
    n_trees = np.zeros((bootstrap.n_rows, 1))
    for seed, tree in seeded:
        is_out = bootstrap.counts(seed)[:, None] == 0
        np.add(
            total, on_host(find_values(tree, data.rows.table, n_threads)), out=total, where=is_out
        )
        n_trees += is_out
    is_scored = n_trees[:, 0] > 0
    if not is_scored.all():
        warnings.warn(
            "Some inputs do not have OOB scores. This probably means too few trees were used "
            "to compute any reliable OOB estimates.",
            stacklevel=4,
        )
    if data.weights is not None:
        is_scored &= data.weights > 0
    return total / np.maximum(n_trees, 1), is_scored
