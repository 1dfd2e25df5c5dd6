"""Cutting dense host tables and their samples into some of their rows, and joining such parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jtree_kernels.contract import Array, Sample, Table


def columns_of(table: Table) -> Sequence[Array]:
    cells: Array = table.cells
    return cells if isinstance(cells, tuple) else cells.T


def row_bytes(table: Table) -> int:
    return sum(column.itemsize for column in columns_of(table))


def as_floats(cells: Array, is_nullable: bool, dtype: np.dtype | type = np.float64) -> Array:
    """A copy of a column with NaN for its gaps."""
    values = cells.astype(dtype)
    if is_nullable:
        values[cells == np.iinfo(cells.dtype).min] = np.nan
    return values


def select_rows(table: Table, rows: Array) -> Table:
    """A copy, which lies by row only if the table does."""
    cells: Array = table.cells
    if not isinstance(cells, tuple) and cells.flags.c_contiguous:
        return replace(table, cells=cells.take(rows, axis=0))
    rows = rows.astype(np.intp, copy=False)  # once, and not for each column
    columns = columns_of(table)
    taken = (each.take(rows) if each.flags.c_contiguous else each[rows] for each in columns)
    return replace(table, cells=tuple(taken))


def select_entries(sample: Sample, positions: Array) -> Sample:
    rows = positions if sample.rows is None else sample.rows.take(positions)
    weights = None if sample.weights is None else sample.weights.take(positions)
    targets = sample.targets.take(positions, axis=0)
    return replace(sample, rows=rows.astype(np.int32), targets=targets, weights=weights)


def join_samples(samples: Sequence[Sample]) -> Sample:
    """Their targets and weights, one after the other."""
    first, weights = samples[0], [each.weights for each in samples if each.weights is not None]
    targets = np.concatenate([each.targets for each in samples])
    return replace(first, targets=targets, weights=np.concatenate(weights) if weights else None)


def _join_column(parts: Sequence[Array], are_nullable: Array) -> tuple[Array, bool]:
    dtypes = {part.dtype for part in parts}
    if len(dtypes) == 1 and are_nullable.all() == are_nullable.any():
        return np.concatenate(parts), bool(are_nullable[0])
    dtype = np.result_type(np.float32, *dtypes)  # which rounds no more than kernels do
    floats = [as_floats(*each, dtype) for each in zip(parts, are_nullable, strict=True)]
    return np.concatenate(floats), False


def join_tables(tables: Sequence[Table]) -> Table:
    """Tables of the same features, one below the other. Each may hold a column in its own dtype."""
    first = tables[0]
    grids: list[Array] = [table.cells for table in tables]
    if len(tables) == 1:
        return first
    if all(isinstance(grid, np.ndarray) and grid.flags.c_contiguous for grid in grids):
        return replace(first, cells=np.concatenate(grids))
    by_feature = zip(*map(columns_of, tables), strict=True)
    are_nullable = np.transpose([table.nullable for table in tables])
    cells, nullable = zip(*map(_join_column, by_feature, are_nullable), strict=True)
    return Table(cells, first.n_levels, np.array(nullable, np.bool_))
