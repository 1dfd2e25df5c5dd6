"""`regularize_levels`: a training set whose columns of many levels have become numbers."""

from __future__ import annotations

from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from jtree.devices import on_host, with_inputs
from jtree.growth.training import TrainingSet
from jtree.level_orders import LevelOrder, input_positions
from jtree.stored_rows import StoredRows
from jtree.table import Feature, Schema
from jtree.table.cross_fitting import (
    LevelRows,
    Order,
    Scales,
    Step,
    Targets,
    are_identifiers,
    are_many,
    order_levels,
)
from jtree_kernels.contract import MAX_LEVELS, Array
from jtree_kernels.rule.folds import group_rows

# A model has no use for a name per row, and should not carry them into its files.
_FORGOTTEN = Feature("category", is_empty=True)


def _categorical(data: TrainingSet) -> list[tuple[int, int]]:
    """Each categorical column, with its number of levels."""
    n_levels = data.n_levels
    return [(column, int(n_levels[column])) for column in n_levels.nonzero()[0].tolist()]


def _with_features(schema: Schema, features: dict[int, Feature]) -> Schema:
    if not features:
        return schema
    return replace(
        schema, features=tuple(features.get(*each) for each in enumerate(schema.features))
    )


def mark_many_levels(data: TrainingSet) -> TrainingSet:
    """Note in the schema which columns are to be regularised."""
    marked = {
        column: replace(data.schema.features[column], is_regularized=True)
        for column, n_levels in _categorical(data)
        if are_many(n_levels, data.n_present)
    }
    return replace(data, schema=_with_features(data.schema, marked)) if marked else data


def refuse_too_many_levels(data: TrainingSet) -> None:
    """For a fit that lists levels in its nodes."""
    for column, n_levels in _categorical(data):
        if n_levels > MAX_LEVELS:
            raise ValueError(
                f"Column {data.schema.cite_column(column)} of X has {n_levels:,} levels, and the "
                f"limit is {MAX_LEVELS:,}. Drop it if it is an identifier, or group its rare "
                "levels. CART and forests take any number, with regularize_levels=True."
            )


def find_identifiers(data: TrainingSet) -> list[int]:
    return [column for column, n in _categorical(data) if are_identifiers(n, data.n_present)]


def score_rows(column: int, order: Order, codes: Array, rows: Array | None, groups: Array) -> Array:
    """What each row trains on. `rows` are those of positive weight, and `groups` are theirs."""
    if rows is None:
        return order.of_groups.take(groups)
    cells = LevelOrder(column, order.scores).score(codes)  # the other rows are as new data
    cells[rows] = order.of_groups.take(groups)
    return cells


class Scoring:
    """The work on rows that regularising needs, for a training set in memory."""

    def __init__(self, data: TrainingSet, weights: Array | None) -> None:
        self.data, sample = data, data.on_host().sample(weights)
        mean_weight = 1.0 if sample.weights is None else sample.weights.mean()
        self._scales = Scales.of(sample.targets, data.classes and data.n_classes, mean_weight)
        self._rows, self._targets = (
            sample.rows,
            Targets(sample.targets, sample.weights, self._scales),
        )

    def open(self, column: int, n_levels: int) -> tuple[LevelRows, bool]:
        """The column's rows, and whether any of them has a gap."""
        self._codes = codes = on_host(self.data.rows.table.cells[column])
        codes = codes if self._rows is None else codes[self._rows]
        self._groups = group_rows(codes, n_levels)
        return LevelRows(n_levels, len(codes), self._scales, self._add_up), codes.min() < 0

    def _add_up(self, step: Step, sums: Any) -> Any:
        step(sums, self._groups, self._targets)
        return sums

    def cells(self, column: int, order: Order | None) -> Any:
        """An input from the column that is open; without an order, one that says nothing."""
        if order is None:
            return np.zeros(len(self._codes), np.int8)
        return score_rows(column, order, self._codes, self._rows, self._groups)

    def with_inputs(self, inputs: dict[int, Any]) -> TrainingSet:
        data = self.data
        rows = StoredRows.of(with_inputs(data.rows.table, inputs), data.rows.store.device)
        return replace(data, rows=rows, plain=data)


@singledispatch
def scoring_for(data: TrainingSet, weights: Array | None) -> Scoring:
    return Scoring(data, weights)


def regularize(
    data: TrainingSet, weights: Array | None, most_listed: int = MAX_LEVELS
) -> TrainingSet:
    """The marked columns as inputs, from the targets of the rows of positive weight.

    None with more than `most_listed` levels is left to the search of subsets.
    """
    features = data.schema.features
    marked = [(column, n) for column, n in _categorical(data) if features[column].is_regularized]
    if not marked:
        return data
    scoring, orders, cells, gap_scores = scoring_for(data, weights), [], [], []
    unused, forgotten = {}, {}
    for column, n_levels in marked:
        rows, has_gaps = scoring.open(column, n_levels)
        found = order_levels(rows, most_listed)
        if found == []:
            unused[column] = scoring.cells(column, None)
            if are_identifiers(n_levels, rows.n_rows):
                forgotten[column] = _FORGOTTEN
        for order in found or ():
            orders.append(LevelOrder(column, order.scores))
            cells.append(scoring.cells(column, order))
            gap_scores.append(np.nan if has_gaps else orders[-1].of_new_level)
    if not orders and not unused:
        return scoring.data
    positions = input_positions(tuple(orders), len(features))
    gaps = np.full(max([len(features) - 1, *positions]) + 1, np.nan)
    gaps[positions] = gap_scores
    return replace(
        scoring.with_inputs(unused | dict(zip(positions, cells, strict=True))),
        schema=_with_features(data.schema, forgotten),
        orders=tuple(orders),
        gap_scores=gaps,
    )
