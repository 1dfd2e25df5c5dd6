"""Whatever container a user passes becomes a source of columns."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from jtree.table.column import Column, shown
from jtree.table.frames import Source, open_frame
from jtree.table.sparse import open_sparse
from jtree_kernels.contract import Array

_NOT_NUMBERS = (str, bool, np.bool_)


def _from_masked_rows(rows: Any) -> Array:
    """NumPy alone would drop the masks, and so bring back the values that they hide."""
    if all(isinstance(row, np.ndarray) and row is not np.ma.masked for row in rows):
        return np.ma.stack(rows)
    return np.ma.stack([np.ma.array(row, object) for row in rows])


def _from_rows(rows: Any, name: str, keep_types: bool) -> Array:
    """NumPy alone would turn numbers beside text into text, and booleans into numbers."""
    first = rows[0] if len(rows) else ()
    cells = first if isinstance(first, list | tuple) else [first]
    are_arrays = isinstance(first, np.ndarray)
    if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, rows))):
        with suppress(ValueError):  # ragged rows are reported below
            return _from_masked_rows(rows)
    if are_arrays or not (keep_types or any(isinstance(cell, _NOT_NUMBERS) for cell in cells)):
        with suppress(ValueError):  # ragged rows are reported below
            array = np.asarray(rows)
            if are_arrays or array.dtype.kind in "biufc":
                return array
    array = np.array(rows, object)
    if array.ndim == 1 and isinstance(first, list | tuple | np.ndarray):
        for index, row in enumerate(rows):
            if np.shape(np.array(row, object))[:1] != (len(first),):
                raise ValueError(
                    f"The rows of {name} differ in length: row 0 has {len(first)} values, and row "
                    f"{index} has {np.array(row, object).size}."
                )
    return array


def _masked_column(values: Any) -> Column:
    return Column(np.ma.getdata(values), np.ma.getmaskarray(values))


def _from_array(array: Array) -> Source:
    is_masked = isinstance(array, np.ma.MaskedArray) and (array.dtype.names or array.mask.any())
    convert = _masked_column if is_masked else Column
    if not is_masked:
        array = np.asarray(array)
    if (fields := array.dtype.names) and array.ndim == 1:
        parts = [array[field] for field in fields]
        if all(part.ndim == 1 for part in parts):
            return Source((len(array), len(fields)), fields, None, parts, convert)
    if array.ndim not in (1, 2):
        return Source(array.shape)
    grid = array if array.ndim == 2 else array[:, None]
    if grid.dtype.kind in "biuf" and not is_masked:
        return Source(array.shape, None, grid)
    return Source(array.shape, None, None, grid.T, convert)


def open_source(data: Any, name: str, keep_types: bool = False) -> Source:
    """`data` in any number of dimensions. With `keep_types`, a list's cells stay as they are."""
    if isinstance(data, np.ndarray):
        return _from_array(data)
    if isinstance(data, Source):
        return data
    if isinstance(data, list | tuple):
        return _from_array(_from_rows(data, name, keep_types))
    if name == "X" and isinstance(data, str | bytes | os.PathLike | io.IOBase):
        raise TypeError(
            f"X must be a table, but is {shown(data)}. If that is a file, read it first, as with "
            "pandas.read_parquet or pandas.read_csv."
        )
    if sparse.issparse(data):
        if name != "X":
            raise TypeError(f"Sparse data was passed for {name}. Convert it with .toarray().")
        return open_sparse(data)
    if (frame := open_frame(data, name)) is not None:
        return frame
    array = np.asarray(data)
    if isinstance(data, Mapping) or (array.ndim == 0 and array.dtype == object):
        raise TypeError(
            f"{name} must be an array, a list or a pandas, polars or Arrow table, not "
            f"{type(data).__name__}."
        )
    return _from_array(array)
