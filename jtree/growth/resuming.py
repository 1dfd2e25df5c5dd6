"""Finishing nodes away from where they were opened: on a worker, or on a GPU once they fit it."""

from __future__ import annotations

import threading
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, cast

import numpy as np

from jtree.devices import on_host
from jtree.gaps import columns_with_gaps
from jtree.growth.best_first import LeafBudget
from jtree.growth.grower import grow_parts
from jtree.growth.room import TreeRoom
from jtree.stored_rows import Store, StoredRows
from jtree_kernels.contract import (
    SUBTREE,
    Array,
    Batch,
    Growth,
    LimitedTrainer,
    Sample,
    SparseCells,
    SplitRule,
    Subtrees,
    Table,
    Trainer,
    positions_in,
)
from jtree_kernels.table.joining import select_entries, select_rows
from jtree_kernels.trees.assembly import assemble

_MARGIN = 0.9  # of the rows that a GPU has room for, as its free memory may change meanwhile
_FEWEST_ROWS = 256  # a GPU with room for no more is as good as full
_GPU_TURN = threading.RLock()  # nodes are chosen to fill a GPU, so threads must take turns


def finish_nodes(
    table: Table, sample: Sample, rule: SplitRule, nodes: Batch, device: str, n_threads: int = 1
) -> list[Subtrees]:
    """The subtrees of nodes whose rows the sample lists, node after node."""
    with nullcontext() if device == "cpu" else _GPU_TURN:
        return _finish_in(Store(table, device), sample, rule, nodes, n_threads)


def _finish_in(
    store: Store, sample: Sample, rule: SplitRule, nodes: Batch, n_threads: int
) -> list[Subtrees]:
    subtrees = []
    sizes, depths = nodes.open["n_entries"], nodes.open["depth"]
    trainer, starts = trainer_for(store, sample, rule), sizes.cumsum() - sizes
    for depth in np.unique(depths):  # those of each are the roots of a grove
        (own,) = (depths == depth).nonzero()
        rows, roots = select_entries(sample, positions_in(starts[own], sizes[own])), nodes.take(own)
        roots.open["depth"], below = 0, replace(rule, max_depth=rule.max_depth - int(depth))
        growth, budget = trainer.resume(rows, below, roots, n_threads), LeafBudget(None, rule)
        parts = grow_parts(growth, budget, TreeRoom(rows, rule), lambda n_rows: None, len(own))
        del growth  # its memory goes to the subtrees
        for id, tree in zip(roots.open["id"], assemble(parts, False, n_threads), strict=True):
            subtrees.append(Subtrees(tree, np.array([(id, 0, len(tree.nodes))], SUBTREE)))
    return subtrees


def outgrows_device(store: Store, sample: Sample, rule: SplitRule) -> bool:
    """Whether the top of this tree has to grow on the CPU. If it cannot, the GPU will refuse."""
    if store.backend.name == "cpu":
        return False
    if not _FEWEST_ROWS < _rows_that_fit(store, sample, rule) < store.table.n_rows:
        return False
    # A part of a row is no entry of a sample.
    return rule.missing != "fractional" or not columns_with_gaps(StoredRows(store), 1)


def _rows_that_fit(store: Store, sample: Sample, rule: SplitRule) -> int:
    if isinstance(store.table.cells, SparseCells):
        return store.table.n_rows
    with _GPU_TURN:
        return cast(LimitedTrainer, store.trainer).rows_that_fit(sample, rule)


def trainer_for(store: Store, sample: Sample, rule: SplitRule) -> Trainer:
    is_too_large = outgrows_device(store, sample, rule)
    return cast(Trainer, _TwoDevices(store)) if is_too_large else store.trainer


class _TwoDevices:
    """Of a Trainer, what starts a tree."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def start(self, sample: Sample, rule: SplitRule, n_threads: int) -> Growth:
        return self.resume(sample, rule, None, n_threads)

    def resume(self, sample: Sample, rule: SplitRule, nodes: Batch | None, n_threads: int) -> Any:
        rows, targets, weights = map(on_host, (sample.rows, sample.targets, sample.weights))
        sample = replace(sample, rows=rows, targets=targets, weights=weights)
        top = self._store.host_trainer.resume(sample, rule, nodes, n_threads)
        rule = replace(rule, n_root_rows=rule.n_root_rows or len(sample.targets))
        most = int(_MARGIN * _rows_that_fit(self._store, sample, rule))
        return _HandingOver(top, self._store, rule, most, n_threads)


class _HandingOver:
    """The CPU's growth, in which a node is small once its rows fit the GPU."""

    def __init__(self, top: Any, store: Store, rule: SplitRule, most: int, n_threads: int) -> None:
        self._top, self._store, self._rule = top, store, rule
        self._most, self._n_threads = most, n_threads
        self.root, self.split, self.finish_rest = top.root, top.split, top.finish_rest

    def is_small(self, batch: Batch) -> Array:
        sizes = batch.open["n_entries"]
        return (sizes == 0) | ((sizes <= self._most) & (batch.open["depth"] < self._rule.max_depth))

    def n_at_once(self, batch: Batch, small: bool) -> int:
        if not small:
            return self._top.n_at_once(batch, small)
        return max(1, int(batch.open["n_entries"].cumsum().searchsorted(self._most, "right")))

    def finish(self, batch: Batch, min_gain: float) -> list[Subtrees]:
        has_rows = batch.open["n_entries"] > 0  # a branch of a multiway split may have none
        subtrees = []
        if not has_rows.all():
            subtrees += self._top.finish(batch.take(np.flatnonzero(~has_rows)), min_gain)
        if has_rows.any():
            nodes = batch.take(np.flatnonzero(has_rows))
            sample, rule = self._top.sample_of(nodes), replace(self._rule, min_gain=min_gain)
            table, sample = select_rows(self._store.table, sample.rows), replace(sample, rows=None)
            device = self._store.backend.name
            subtrees += finish_nodes(table, sample, rule, nodes, device, self._n_threads)
        return subtrees
