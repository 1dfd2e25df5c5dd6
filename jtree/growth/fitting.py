"""A training set and a rule in, a tree out. No estimator is involved."""

from __future__ import annotations

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from jtree.growth.grower import grow
from jtree.growth.resuming import trainer_for
from jtree.growth.training import TrainingSet
from jtree.tree import Tree
from jtree_kernels.contract import MAX_ROWS, THRESHOLD, Array, Sample, SplitRule, TreeArrays
from jtree_kernels.runtime.memory import SMALLER_TREE, require_memory


@singledispatch
def fit_tree(
    data: TrainingSet,
    sample: Sample,
    rule: SplitRule,
    n_threads: int,
    max_leaves: int | None = None,
    advance: Callable[[float], None] = lambda n_rows: None,
) -> Tree:
    """An unpruned tree. `advance` is told how many rows have reached their leaves."""
    require_room_for_classes(sample, rule, max_leaves)
    sample = data.rows.in_store(sample)
    trainer = trainer_for(data.rows.store, sample, rule)
    return as_tree(grow(trainer, sample, rule, n_threads, max_leaves, advance), data, rule)


def require_room_for_classes(sample: Sample, rule: SplitRule, max_leaves: int | None) -> None:
    # A tree that tells its classes apart has a leaf for each.
    n_leaves = min(sample.n_classes, max_leaves or MAX_ROWS, 2 ** min(rule.max_depth, 30))
    n_leaves = min(n_leaves, len(sample.targets) // max(int(rule.min_rows_leaf), 1))
    work = f"A tree of {sample.n_classes:,} classes"
    require_memory(16 * n_leaves * sample.n_classes, work, SMALLER_TREE)


def as_tree(arrays: TreeArrays, data: TrainingSet, rule: SplitRule) -> Tree:
    if data.gap_scores is not None and rule.missing == "learned":
        _send_gaps_with_new_levels(arrays.nodes, data.gap_scores)
    return Tree(arrays, len(data.schema.features), data.n_classes, data.orders)


def _send_gaps_with_new_levels(nodes: Array, gap_scores: Array) -> None:
    """Where there was no gap to learn from, the mean is a better guess than the majority."""
    scores = gap_scores.take(nodes["feature"])
    applies = (nodes["kind"] == THRESHOLD) & ~np.isnan(scores)
    np.copyto(nodes["missing_child"], scores > nodes["threshold"], where=applies)
