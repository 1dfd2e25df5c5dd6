"""`regularize_levels`: a training set whose columns of many levels have become numbers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jtree.devices import on_host, with_inputs
from jtree.growth.training import TrainingSet
from jtree.level_orders import LevelOrder, input_positions
from jtree.stored_rows import StoredRows
from jtree.table import Feature, Schema
from jtree.table.cross_fitting import Targets, are_identifiers, are_many, order_levels
from jtree_kernels.contract import MAX_LEVELS, Array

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
    data = data.on_host()
    sample = data.sample(weights)
    rows = slice(None) if sample.rows is None else sample.rows
    targets = Targets(sample.targets, data.classes and data.n_classes, sample.weights)
    orders, cells, unused, forgotten = [], [], {}, {}
    for column, n_levels in marked:
        codes = on_host(data.rows.table.cells[column])
        found = order_levels(codes[rows], n_levels, targets, most_listed)
        if found == []:
            unused[column] = np.zeros(len(codes), np.int8)
            if are_identifiers(n_levels, len(sample.targets)):
                forgotten[column] = _FORGOTTEN
        for scores, of_rows in found or ():
            orders.append(LevelOrder(column, scores))
            if sample.rows is not None:  # the other rows are as new data
                of_rows, of_sample = orders[-1].score(codes), of_rows
                of_rows[rows] = of_sample
            cells.append(of_rows)
    if not orders and not unused:
        return data
    positions = input_positions(tuple(orders), len(features))
    gaps = np.full(max([len(features) - 1, *positions]) + 1, np.nan)
    for position, order, of_rows in zip(positions, orders, cells, strict=True):
        if not np.isnan(of_rows[rows]).any():
            gaps[position] = order.of_new_level
    inputs = with_inputs(data.rows.table, unused | dict(zip(positions, cells, strict=True)))
    return replace(
        data,
        rows=StoredRows.of(inputs, data.rows.store.device),
        schema=_with_features(data.schema, forgotten),
        orders=tuple(orders),
        plain=data,
        gap_scores=gaps,
    )
