"""`prepare`: a table that is read, checked and binned once, for many fits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn, cast

import numpy as np

from jtree.device_tables import prediction_table, training_table
from jtree.devices import (
    beside,
    copy_table,
    host_table,
    map_cells,
    on_host,
)
from jtree.resources import count_threads
from jtree.stored_rows import StoredRows
from jtree.table import Schema, conform_table
from jtree.table.names import select_columns
from jtree.table.rereading import as_source, present_levels
from jtree_kernels.contract import MAX_LEVELS, Table


@dataclass(frozen=True, eq=False, repr=False)
class PreparedTable:
    """What `prepare` returns. `table[rows]` is a view of some rows, which is prepared too."""

    _rows: StoredRows
    schema: Schema
    _frame: tuple[Any, list[Any]] | None  # see `frame_of`

    @property
    def shape(self) -> tuple[int, int]:
        return self._rows.n_rows, len(self.schema.features)

    @property
    def device(self) -> str:
        return self._rows.store.backend.name

    def __len__(self) -> int:
        return self._rows.n_rows

    def __repr__(self) -> str:
        return "<PreparedTable of {:,} rows and {:,} columns>".format(*self.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("Only jtree's estimators read a prepared table. Pass this one the plain X.")

    def __getitem__(self, key: Any) -> PreparedTable:
        if isinstance(key, tuple):  # scikit-learn asks for `table[rows, ...]`
            key, *rest = key
            if not all(
                each is ... or (type(each) is slice and each == slice(None)) for each in rest
            ):
                raise IndexError("A prepared table has views of rows, not of columns.")
        if not isinstance(key, slice):
            key = np.asarray(on_host(key))
            if key.ndim != 1 or (len(key) and key.dtype.kind not in "biu"):
                raise IndexError("Select a prepared table's rows by a slice, a mask or positions.")
            key = key if len(key) else key.astype(np.intp)
        rows = self._rows.rows
        rows = (np.arange(len(self), dtype=np.int32) if rows is None else rows)[key]
        return replace(self, _rows=StoredRows(self._rows.store, rows.copy()))


def prepare(
    X: Any,
    *,
    categorical_features: Any = "from_dtype",
    device: str = "auto",
    n_jobs: int | None = None,
) -> PreparedTable:
    """Read, check and bin X once. Estimators, `histogram` and `split_scores` take the result.

    It holds a copy, so X may change afterwards. docs/prepared.md has the costs.
    """
    if isinstance(X, PreparedTable):
        rows, schema = training_rows(X, categorical_features, device)
    else:
        table, schema = training_table(X, categorical_features, device)
        rows = StoredRows.of(copy_table(table), device)
    # More levels than a bin can number are regularised, and binned as numbers, by each fit.
    if rows.store.table.n_levels.max() <= MAX_LEVELS:
        rows.store.trainer.prepare(count_threads(n_jobs))
    return PreparedTable(rows, schema, frame_of(X))


def frame_of(X: Any) -> tuple[Any, list[Any]] | None:
    """The library of a data frame, as narwhals names it, and its headings."""
    if isinstance(X, PreparedTable):
        return X._frame
    import narwhals

    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    return (frame.implementation, frame.columns) if isinstance(frame, narwhals.DataFrame) else None


def _headings(X: PreparedTable) -> list[Any] | None:
    if X._frame:
        return X._frame[1]
    return None if X.schema.names is None else list(X.schema.names)  # of a record array


def _rows_of(X: PreparedTable) -> StoredRows:
    if not len(X):
        raise ValueError(f"X has 0 sample(s) (shape={X.shape}) while a minimum of 1 is required.")
    return replace(X._rows)  # what one call copies must not stay with the view


def _check_categories(X: PreparedTable, selection: Any) -> None:
    features = X.schema.features
    listed = select_columns(selection, len(features), _headings(X))
    for column in range(len(features)) if selection is None else listed:
        feature = features[column]
        if (feature.kind == "category") != (column in listed) and not feature.is_empty:
            raise ValueError(
                f"Column {X.schema.cite_column(column)} of X was prepared as {feature.kind}, which "
                "categorical_features contradicts. Give categorical_features to prepare."
            )


def _without_absent_levels(rows: StoredRows, schema: Schema) -> tuple[StoredRows, Schema]:
    """As reading only these rows would give: a level that none of them has is not a level."""
    whole, features, recoded = rows.store.table, list(schema.features), {}
    for column in whole.n_levels.nonzero()[0].tolist():
        codes = on_host(whole.cells[column]).take(rows.rows)
        if found := present_levels(codes, features[column]):
            recoded[column], features[column] = found
    if not recoded:
        return rows, schema
    columns, n_levels = list(cast(tuple, rows.table.cells)), whole.n_levels.copy()
    for column, codes in recoded.items():
        columns[column], n_levels[column] = beside(whole, codes), len(features[column].levels)
    table = Table(tuple(columns), n_levels, whole.nullable)
    return StoredRows.of(table, rows.store.device), replace(schema, features=tuple(features))


def _repeats_a_row(rows: StoredRows) -> bool:
    if rows.rows is None or rows.is_ascending:
        return False
    return int(np.bincount(rows.rows).max()) > 1


def training_rows(X: Any, categorical_features: Any, device: str) -> tuple[StoredRows, Schema]:
    """Any X, prepared or not, ready to grow trees on."""
    if not isinstance(X, PreparedTable):
        table, schema = training_table(X, categorical_features, device)
        return StoredRows.of(table, device), schema
    _check_categories(X, categorical_features)
    rows, schema = _rows_of(X), X.schema
    if rows.rows is not None:
        rows, schema = _without_absent_levels(rows, schema)
    if device not in ("auto", X.device, X.device.partition(":")[0]):
        return StoredRows.of(rows.table, device), schema
    return rows.apart() if _repeats_a_row(rows) else rows, schema


def _reads_alike(own: Schema, fitted: Schema) -> bool:
    return (own.names, own.headings, len(own.features)) == (
        fitted.names,
        fitted.headings,
        len(fitted.features),
    ) and all(
        mine is theirs or theirs.is_empty or mine == replace(theirs, is_regularized=False)
        for mine, theirs in zip(own.features, fitted.features, strict=True)
    )


def prediction_rows(X: Any, schema: Schema, model_name: str) -> Table:
    """Any X, prepared or not, for a model that was fitted with `schema`."""
    if not isinstance(X, PreparedTable):
        return prediction_table(X, schema, model_name)
    table, own = _rows_of(X).table, X.schema
    if own is schema or _reads_alike(own, schema):
        return table
    source = as_source(host_table(table), own, _headings(X))
    conformed = conform_table(source, schema, model_name)
    return map_cells(conformed, lambda block: beside(table, block))
