"""Predicting each training row by the trees that never drew it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from jtree.devices import (
    alongside,
    first_block,
    host_table,
    is_device_table,
    on_device_of,
    prediction_backend,
    sum_of,
)
from jtree.ensembles.bootstrap import Bootstrap
from jtree.growth.training import TrainingSet
from jtree.tree import Tree
from jtree_kernels.contract import Array, Draws, Table
from jtree_kernels.runtime.team import Team
from jtree_kernels.table.columns import locate_columns

_TREES_PER_THREAD = 8  # whose importances are held at a time


def _add_up(
    table: Table, bootstrap: Bootstrap, seeded: Sequence[tuple[int, Tree]], n_threads: int
) -> tuple[Array, Array]:
    """Where the table lies: each row's mean value, and whether it has any."""
    (seeds, trees), bootstrap = zip(*seeded, strict=True), bootstrap.beside(first_block(table))
    forest = prediction_backend(table).forest([tree.smallest for tree in trees], n_threads)
    draws = Draws(seeds, bootstrap.counts, bootstrap.n_draws, bootstrap.ends)
    with on_device_of(table):
        total, n_trees = forest.out_of_bag(table, draws, n_threads)
        total /= np.maximum(n_trees, 1)[:, None]
        return total, n_trees > 0


def predict_out_of_bag(
    data: TrainingSet, bootstrap: Bootstrap, seeded: Sequence[tuple[int, Tree]], n_threads: int
) -> tuple[Array, Array]:
    """The mean values, and which rows a score covers: those with a value and a weight.

    Both lie beside the targets. The trees read the inputs that they were grown on, in which no
    row's own target has a part.
    """
    table, found = data.rows.resident_table, None
    if is_device_table(table):
        with suppress(MemoryError):  # growing never had all the trees on the device at once
            found = _add_up(table, bootstrap, seeded, n_threads)
    found = found or _add_up(host_table(data.rows.table), bootstrap, seeded, n_threads)
    values, is_scored = (alongside(data.targets, each) for each in found)
    if not is_scored.all():
        warnings.warn(
            "Some inputs do not have OOB scores. This probably means too few trees were used "
            "to compute any reliable OOB estimates.",
            stacklevel=4,
        )
    if data.weights is not None:
        is_scored &= data.weights > 0
    return values, is_scored


def r_squared(truth: Array, guess: Array) -> float:
    """scikit-learn's `r2_score` of (rows, outputs), with the same bits wherever they lie."""
    if len(truth) < 2:
        return np.nan
    scores = []
    for own, guessed in zip(truth.T, guess.T, strict=True):
        errors = own - guessed, own - sum_of(own) / len(own)
        left, whole = (sum_of(each * each) for each in errors)
        scores.append(1 - left / whole if whole else float(left == 0))
    return float(np.mean(scores))


def permutation_importances(
    data: TrainingSet, bootstrap: Bootstrap, seeded: Sequence[tuple[int, Tree]], n_threads: int
) -> tuple[Array, Array]:
    """Per column, the mean and standard deviation over the trees of Breiman's importance.

    That is how far a tree's loss on the rows that it left out rises when the column is shuffled
    among them.
    """
    from jtree_kernels.trees.permuting import Trial, rises_in_loss

    data, bootstrap = data.on_host(), bootstrap.beside(None)
    table, n_columns, team = host_table(data.rows.table), len(data.schema.features), Team(n_threads)
    trial = Trial(
        locate_columns(table),
        seeded[0][1].column_of_input,
        n_columns,
        data.targets.astype(np.float64),
        0 if data.classes is None else max(data.n_classes),
        np.ones(data.n_rows) if data.weights is None else data.weights / data.weights.max(),
    )
    found: dict[int, Array] = {}

    def try_tree(first: int, job: int, thread: int) -> None:
        seed, tree = seeded[first + job]
        rows = np.flatnonzero((bootstrap.counts(seed) == 0) & (trial.weights > 0))
        if len(rows):
            donors = np.random.default_rng([seed, 1]).permutation(rows)  # not the bootstrap's draws
            arrays = tree.on_loan().arrays
            found[job] = rises_in_loss(arrays, trial, rows, donors, lambda: team.is_cancelled)

    n_tried, (mean, squares), size = 0, np.zeros((2, n_columns)), _TREES_PER_THREAD * n_threads
    for first in range(0, len(seeded), size):
        team.each(min(size, len(seeded) - first), partial(try_tree, first))
        for rises in map(found.pop, sorted(found)):  # Welford's update, in the trees' order
            n_tried, deviation = n_tried + 1, rises - mean
            mean += deviation / n_tried
            squares += deviation * (rises - mean)
    if not n_tried:
        raise ValueError("oob_importances needs rows that trees leave out. Lower max_samples.")
    return mean, np.sqrt(squares / n_tried)
