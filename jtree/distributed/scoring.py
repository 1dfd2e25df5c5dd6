"""`regularize_levels` on partitions. Its sums are floats, so the partitions add theirs in turn."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jtree.distributed.training import PartitionedSet
from jtree.distributed.vectors import Vector
from jtree.growth.regularizing import score_rows, scoring_for
from jtree.table.cross_fitting import LevelRows, Order, Scales, Step, Targets
from jtree_kernels.contract import Array, Held, Table
from jtree_kernels.rule.folds import group_rows
from jtree_kernels.table.joining import columns_of


class _Present(NamedTuple):
    """A partition's rows of positive weight."""

    rows: Array | None
    targets: Targets


class _Column(NamedTuple):
    codes: Array
    groups: Array  # of the rows of positive weight


def _first_target(targets: Array, weights: Array | None) -> Array:
    return targets[0 if weights is None else (weights > 0).argmax()]


def _present(scales: Scales, is_weighted: bool, targets: Array, weights: Array | None) -> _Present:
    if weights is None:
        return _Present(None, Targets(targets, None, scales))
    rows = np.flatnonzero(weights)
    return _Present(rows, Targets(targets[rows], weights[rows] if is_weighted else None, scales))


def _open(column: int, n_levels: int, first_row: int, table: Table, present: _Present) -> _Column:
    codes = columns_of(table)[column]
    own = codes if present.rows is None else codes[present.rows]
    return _Column(codes, group_rows(own, n_levels, first_row))


def _has_gaps(column: _Column, present: _Present) -> bool:
    codes = column.codes if present.rows is None else column.codes[present.rows]
    return bool((codes < 0).any())


def _take_step(step: Step, sums: Any, column: _Column, present: _Present) -> Any:
    sums = copy.deepcopy(sums)
    step(sums, column.groups, present.targets)
    return sums


def _cells(number: int, order: Order | None, column: _Column, present: _Present) -> Array:
    if order is None:
        return np.zeros(len(column.codes), np.int8)
    return score_rows(number, order, column.codes, present.rows, column.groups)


@scoring_for.register(PartitionedSet)
class PartitionedScoring:
    """As `Scoring`."""

    def __init__(self, data: PartitionedSet, weights: Vector | None) -> None:
        self.data, self._workers, sample = data, data.rows.workers, data.sample(weights)
        sizes = data.targets.sizes if weights is None else weights.n_positive
        self._first_rows, self._n_rows = (sizes.cumsum() - sizes).tolist(), int(sizes.sum())
        parts, first = (data.targets.parts, data.parts_of(weights)), int((sizes > 0).argmax())
        shown = self._workers.gather(_first_target, *(each[first : first + 1] for each in parts))
        if data.classes is None:
            shown += list(data.target_ranges(weights).T)
        mean_weight = 1.0 if sample.weights is None else sample.weights[0] / self._n_rows
        self._scales = Scales.of(np.array(shown), data.classes and data.n_classes, mean_weight)
        present = partial(_present, self._scales, sample.weights is not None)
        self._present = self._workers.map(present, *parts)

    def open(self, column: int, n_levels: int) -> tuple[LevelRows, bool]:
        arguments = self._first_rows, self.data.rows.tables, self._present
        self._column = self._workers.map(partial(_open, column, n_levels), *arguments)
        has_gaps = any(self._workers.gather(_has_gaps, self._column, self._present))
        return LevelRows(n_levels, self._n_rows, self._scales, self._add_up), has_gaps

    def _add_up(self, step: Step, sums: Any) -> Any:
        return self._workers.in_turn(partial(_take_step, step), sums, self._column, self._present)

    def cells(self, column: int, order: Order | None) -> list[Held]:
        return self._workers.map(partial(_cells, column, order), self._column, self._present)

    def with_inputs(self, inputs: dict[int, list[Held]]) -> PartitionedSet:
        return replace(self.data, rows=self.data.rows.with_inputs(inputs))
