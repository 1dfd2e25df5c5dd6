"""An ensemble's Shapley values, on the device where the rows lie."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from jtree.devices import on_device_of, prediction_backend
from jtree.ensembles.ensemble import Ensemble
from jtree.prediction import inputs_for
from jtree.tree import Tree
from jtree_kernels.contract import Array, Table
from jtree_kernels.trees.junctions import plan_walks

_NODES_AT_ONCE = 2**17  # bounds the memory of a plan, and of trees that are expanded on demand


def _batches(trees: Iterator[tuple[int, Tree]]) -> Iterator[list[tuple[int, Tree]]]:
    batch, n_nodes = [], 0
    for number, tree in trees:
        batch.append((number, tree))
        if (n_nodes := n_nodes + tree.node_count) >= _NODES_AT_ONCE:
            yield batch
            batch, n_nodes = [], 0
    if batch:
        yield batch


def shapley_values(
    ensemble: Ensemble, table: Table, kept: slice, n_threads: int
) -> tuple[Array, Array]:
    """(rows, columns, scores) of the raw scores; and on the host, the scores that they start from.

    Of an average, only the `kept` columns of the trees' values are explained.
    """
    baseline = ensemble.baseline
    backend = prediction_backend(table)
    is_average = baseline is None
    expected = (
        np.zeros_like(ensemble.trees[0].arrays.values[0]) if baseline is None else baseline.copy()
    )
    total = backend.shapley_totals((table.n_rows, table.n_features, len(expected[kept])))
    for _, group in groupby(enumerate(ensemble.trees), lambda each: id(each[1].orders)):
        inputs = None
        for batch in _batches(group):
            first = batch[0][1]
            inputs = inputs or inputs_for(first.orders, table)
            scores = [0 if is_average else number % len(expected) for number, _ in batch]
            plan, means = plan_walks(
                [tree.arrays for _, tree in batch], scores, first.column_of_input
            )
            for score, mean in zip(scores, means, strict=True):
                expected[score : score + len(mean)] += mean
            if len(plan.walks):
                values = np.ascontiguousarray(plan.tree.values[:, kept])
                plan = plan._replace(tree=plan.tree._replace(values=values))
                backend.add_shapley_values(plan, inputs, total, n_threads)
    if is_average:
        with on_device_of(table):
            total /= len(ensemble.trees)
        expected /= len(ensemble.trees)
    return total, expected
