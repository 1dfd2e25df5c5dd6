"""The schema and the classes of a whole table, from a few rows of each partition.

A partition names *witnesses*: rows that show all that the readers can learn from it. They are
joined as `.compute()` would join the partitions, and read by the readers of a table in memory.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from jtree.table import Schema, read_table
from jtree.table.column import Column, gaps
from jtree.table.encoding import encoded
from jtree.table.features import open_table
from jtree.table.frames import Source
from jtree.table.names import select_columns
from jtree.table.objects import as_numbers, typed, with_times_parsed
from jtree.table.sources import open_source
from jtree.table.targets import encode_labels
from jtree.table.times import finest_rows
from jtree_kernels.contract import Array

_ENOUGH_ROWS = 40  # beyond this, a column's length changes nothing in how it is read
_FEW_ENTRIES = 1000  # distinct values that are sent, though they look like numbers or times


class Witnesses(NamedTuple):
    cells: Any  # an array of NumPy's or pandas'
    are_complete: bool  # they have each of the column's values, and so can give its levels


class Survey(NamedTuple):
    headings: Sequence[Any] | None
    columns: list[Witnesses]


def _first_rows(positions: Array, n: int) -> Array:
    """For each of 0 to `n - 1`, and then for -1, a row that has it; or else -1."""
    rows = np.full(n + 1, -1)
    rows[positions] = np.arange(len(positions))
    return rows


def _with_each_value(column: Column) -> Array:
    rows = _first_rows(column.values, len(column.dictionary or ()))
    return rows[rows >= 0]


def _with_each_trait(column: Column) -> Array:
    """For numbers or times: a value if there is one, and those that decide the unit."""
    is_gap = (
        None if column.missing is None and column.values[0] == column.values[0] else gaps(column)
    )
    first = [0 if is_gap is None else is_gap.argmin()]
    return np.array(first + (finest_rows(column) if column.values.dtype.kind in "mM" else []))


def _witness_rows(column: Column, wants_all: bool, allows_levels: bool) -> tuple[Array, bool]:
    if wants_all or column.declared:
        return _with_each_value(encoded(column)), True
    if column.dictionary is None and column.values.dtype.kind in "biufmM":
        return _with_each_trait(column), False
    column = encoded(column)
    if len(column.dictionary or ()) > _FEW_ENTRIES:
        read = with_times_parsed(typed(column))
        if read.dictionary is not None and not allows_levels:
            read = as_numbers(read, "categorical_features=None allows no categories")
        if read.dictionary is None:
            return _with_each_trait(read), False
    return _with_each_value(column), True


def _arrays_of(source: Source) -> Sequence[Any]:
    return source.parts if source.grid is None else source.grid.T


def survey(X: Any, categorical_features: Any, in_full: Collection[int] = ()) -> Survey:
    """`in_full` are columns that have turned out to be categorical."""
    source = open_table(X, keep_types=False)
    listed = select_columns(categorical_features, source.shape[1], source.headings) | set(in_full)
    arrays, n_least = _arrays_of(source), min(source.shape[0], _ENOUGH_ROWS)

    def witnesses(column: Column, index: int) -> Witnesses:
        rows, is_all = _witness_rows(column, index in listed, categorical_features is not None)
        rows = np.resize(rows, max(len(rows), n_least)) if is_all else rows
        return Witnesses(arrays[index][rows], is_all)

    return Survey(source.headings, source.read("X", witnesses))


def _join(arrays: Sequence[Any]) -> Column:
    """Partitions may hold a column in different dtypes."""
    dtypes = {array.dtype for array in arrays}
    if all(
        isinstance(each, np.dtype) and (len(dtypes) == 1 or each.kind in "iuf") for each in dtypes
    ):
        is_masked = any(isinstance(array, np.ma.MaskedArray) for array in arrays)
        joined = (np.ma if is_masked else np).concatenate([*arrays])
    else:
        import pandas
        from dask.dataframe.dispatch import concat

        joined = concat([pandas.Series(array, dtype=array.dtype) for array in arrays])
    source = open_source(joined, "X")
    return source.convert(_arrays_of(source)[0])


def read_schema(surveys: Sequence[Survey], categorical_features: Any) -> tuple[Schema, list[int]]:
    """With the categorical columns whose levels some partition did not list."""
    headings, columns = surveys[0]
    by_column = list(zip(*(each.columns for each in surveys), strict=True))
    parts = [[each.cells for each in column] for column in by_column]
    source = Source((1, len(columns)), headings, None, parts, _join)
    schema = read_table(source, categorical_features)[1]
    return schema, [
        index
        for index, feature in enumerate(schema.features)
        if feature.kind == "category" and not all(each.are_complete for each in by_column[index])
    ]


def survey_labels(y: Any, n_rows: int) -> tuple[Array, list[Any]]:
    """The partition's own class numbers, and for each output a witness of each class."""
    (numbers, classes), arrays = encode_labels(y, n_rows), _arrays_of(open_source(y, "y"))
    rows = (_first_rows(own, len(each))[:-1] for own, each in zip(numbers.T, classes, strict=True))
    return numbers, [_as_array(array)[own] for array, own in zip(arrays, rows, strict=True)]


def _as_array(column: Any) -> Any:
    """Of a y that was in memory, which may be polars' or Arrow's."""
    return column if hasattr(column, "take") and hasattr(column, "dtype") else column.to_numpy()


def read_classes(witnesses: Sequence[list[Any]]) -> tuple[list[Array], list[tuple[Array, ...]]]:
    """Each output's classes; and by partition and output, the numbers of its own among them."""
    classes, numbers = [], []
    for arrays in zip(*witnesses, strict=True):
        ends = np.cumsum([len(array) for array in arrays])
        found, (own,) = encode_labels(Source((ends[-1],), None, None, [arrays], _join), ends[-1])
        classes.append(own)
        numbers.append(np.split(found[:, 0], ends[:-1]))
    return classes, list(zip(*numbers, strict=True))
