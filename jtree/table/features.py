"""X becomes a Table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jtree.table.column import NATIVE_DTYPES, Column, ColumnError, gaps, number_cells, readable
from jtree.table.encoding import encoded
from jtree.table.frames import Source
from jtree.table.levels import match_levels, read_category, read_ordinal
from jtree.table.names import check_names, read_names, select_columns
from jtree.table.objects import as_numbers, is_all_blank, typed, with_times_parsed
from jtree.table.records import as_records, reader_for
from jtree.table.schema import Feature, Schema
from jtree.table.sources import open_source
from jtree.table.sparse import empty_columns, with_columns
from jtree.table.times import describe_times, time_numbers
from jtree_kernels.contract import MAX_FEATURES, MAX_ROWS, Array, SparseCells, Table

Cells = tuple[Array, bool]  # a column of a Table, and whether it is nullable

_NUMBER, _BOOLEAN, _EMPTY = Feature(), Feature("boolean"), Feature(is_empty=True)


def open_table(X: Any, keep_types: bool) -> Source:
    shape = getattr(X, "shape", None)
    if isinstance(shape, tuple) and len(shape) == 2 and type(shape[0]) is int:
        _check_limits(shape)  # before anything is converted
    source = open_source(X, "X", keep_types)
    shape = source.shape
    if len(shape) > 2:
        raise ValueError(f"X must have 2 dimensions, rows and features, but has shape {shape}.")
    if shape[:1] == (0,) or shape[1:] == (0,):
        what = "sample" if shape[0] == 0 else "feature"
        raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    if len(shape) < 2 and isinstance(X, list | tuple) and isinstance(X[0], Mapping):
        raise TypeError("X is a list of dicts. Make it a table first, as with pandas.DataFrame(X).")
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array instead: X has shape {shape}. Reshape "
            "your data with X.reshape(-1, 1) if it is one feature or X.reshape(1, -1) if it is "
            "one row, or pass a frame in place of a series."
        )
    return source


def _check_limits(shape: tuple[int, ...]) -> None:
    if shape[0] > MAX_ROWS:
        raise ValueError(f"X has {shape[0]:,} rows, and the limit is {MAX_ROWS:,}.")
    if shape[1] > MAX_FEATURES:
        raise ValueError(f"X has {shape[1]:,} features, and the limit is {MAX_FEATURES:,}.")


def count_levels(features: tuple[Feature, ...]) -> Array:
    return np.array([len(f.levels) if f.kind == "category" else 0 for f in features], np.int32)


def _table(columns: list[Cells], features: tuple[Feature, ...]) -> Table:
    cells, nullable = zip(*columns, strict=True)
    return Table(cells, count_levels(features), np.array(nullable, np.bool_))


def _nothing(column: Column) -> Cells:
    return np.full(len(column.values), -128, np.int8), True


def _is_empty(column: Column) -> bool:
    first = column.values[0]
    if column.dictionary is None and column.missing is None and first == first:
        return False
    head = column._replace(values=column.values[:64], missing=None)
    if column.missing is None and not np.all(gaps(head)):
        return False
    return bool(np.all(gaps(column)))


def _is_ready(column: Column) -> bool:
    """A short cut for frames with thousands of columns."""
    is_plain = column.dictionary is None and column.missing is None
    return is_plain and column.values.dtype in NATIVE_DTYPES


def _read_column(column: Column, is_listed: bool, allows_levels: bool) -> tuple[Cells, Feature]:
    if not is_listed and _is_ready(column):
        return (column.values, False), _EMPTY if _is_empty(column) else _NUMBER
    if column.declared == "ordinal" and not is_listed:
        codes, feature = read_ordinal(column)
        return (codes, True), feature
    is_declared = is_listed or (column.declared is not None and allows_levels)
    column = encoded(column) if is_declared else with_times_parsed(typed(column))
    if column.dictionary is not None and allows_levels:
        codes, feature = read_category(column, is_declared)
        return (codes, True), feature if feature.levels else _EMPTY
    if column.dictionary is not None:
        column = as_numbers(column, "categorical_features=None allows no categories")
    if _is_empty(column):
        return _nothing(column), _EMPTY
    kind = column.values.dtype.kind
    if kind in "mM":
        feature = describe_times(column)
        return number_cells(*time_numbers(column, feature)), feature
    return number_cells(column.values, column.missing), _BOOLEAN if kind == "b" else _NUMBER


def _grid_table(grid: Array) -> Table:
    return Table.of_numbers(grid if isinstance(grid, SparseCells) else readable(grid))


def _grid_features(grid: Array) -> tuple[Feature, ...]:
    is_sparse = isinstance(grid, SparseCells)
    is_boolean = grid.is_boolean if is_sparse else grid.dtype.kind == "b"
    features = [_BOOLEAN if is_boolean else _NUMBER] * grid.shape[1]
    if is_sparse:
        for index in empty_columns(grid):
            features[index] = _EMPTY
    elif grid.dtype.kind == "f" and np.isnan(grid[0]).any():
        for index in np.flatnonzero(np.isnan(grid[:64]).all(axis=0)):
            if np.isnan(grid[:, index]).all():
                features[index] = _EMPTY
    return tuple(features)


def read_table(X: Any, categorical_features: Any) -> tuple[Table, Schema]:
    """A training table and its schema."""
    allows_levels = categorical_features is not None
    source = open_table(X, keep_types=allows_levels and not isinstance(categorical_features, str))
    names = read_names(source.headings)
    listed = select_columns(categorical_features, source.shape[1], source.headings)
    if source.grid is not None and not listed:
        table, features = _grid_table(source.grid), _grid_features(source.grid)
    else:
        source = with_columns(source)
        columns, features = zip(
            *source.read("X", lambda column, i: _read_column(column, i in listed, allows_levels)),
            strict=True,
        )
        table = _table(list(columns), features)
    if names is None and source.headings is not None:
        return table, Schema(features, None, tuple(map(str, source.headings)))
    return table, Schema(features, names)


def _conform_column(column: Column, feature: Feature, subject: Callable[[], str]) -> Cells:
    if feature.is_empty:
        return _nothing(column)
    if feature.kind in ("category", "ordinal"):
        return match_levels(encoded(column), feature, subject), True
    is_numeric = feature.kind in ("number", "boolean")
    if is_numeric and _is_ready(column):
        return column.values, False
    column = typed(column) if is_numeric else with_times_parsed(typed(column))
    kind = column.values.dtype.kind
    if is_numeric and column.dictionary is None and kind not in "mM":
        return number_cells(column.values, column.missing)
    # A reader cannot tell the type of a column without values.
    if _is_empty(column) or is_all_blank(column):
        return _nothing(column)
    if is_numeric:
        column = as_numbers(column, f"it held {feature.kind}s in fit")
        return number_cells(column.values, column.missing)
    if kind != ("m" if feature.kind == "duration" else "M"):
        held = {"m": "durations", "M": "dates"}.get(kind, "numbers")
        if column.dictionary is not None:
            held = "text that is not all ISO 8601 dates or all times such as 13:45:00"
        raise ColumnError(f"holds {held}, but held {feature.kind}s in fit. Convert it.")
    return number_cells(*time_numbers(column, feature))


def conform_table(X: Any, schema: Schema, model_name: str) -> Table:
    """A table for a model that was fitted with `schema`."""
    features = schema.features
    if (
        type(X) is np.ndarray
        and X.shape[1:] == (len(features),)
        and 0 < len(X) <= MAX_ROWS
        and X.dtype in NATIVE_DTYPES
        and schema.names is None
        and schema.is_numeric
    ):
        return Table.of_numbers(X)  # serving one row at a time: every microsecond shows
    if (records := as_records(X)) is not None:
        reader = reader_for(schema)
        if (table := reader.plain_table(rows := reader.rows(records))) is not None:
            return table
        X = reader.source(rows)
    source = open_table(X, keep_types=not schema.is_numeric)
    check_names(source.headings, schema, model_name)
    if source.shape[1] != len(features):
        raise ValueError(
            f"X has {source.shape[1]} features, but {model_name} is expecting "
            f"{len(features)} features as input."
        )
    if source.grid is not None and schema.is_numeric:
        return _grid_table(source.grid)

    def conform(column: Column, index: int) -> Cells:
        return _conform_column(
            column, features[index], lambda: f"Column {schema.cite_column(index)} of X"
        )

    return _table(with_columns(source).read("X", conform), features)
