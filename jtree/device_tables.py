"""Reading an X that may lie on a GPU, as an array or as a cuDF frame.

The host's readers check a stand-in, with zeros in place of the numbers that stay on the device.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from jtree.devices import alongside, is_cudf, is_on_gpu, on_host
from jtree.table import Schema, conform_table, read_table
from jtree.table.column import Column
from jtree.table.frames import Source
from jtree.table.names import select_columns
from jtree.table.sources import open_source
from jtree_kernels.contract import Array, Table


class _Opened(NamedTuple):
    stand_in: Any
    neighbour: Array | None  # on the device; the whole table if that is one array
    kept: dict[int, Array] | None = None  # unless it stays whole: by position, the columns that do

    def on_device(self, table: Table) -> Table:
        """The table that was read from the stand-in. Only the columns that came down are new."""
        if self.neighbour is None:
            return table
        if self.kept is None:
            return Table.of_numbers(self.neighbour)
        assert isinstance(table.cells, tuple)
        columns = (self.kept.get(position, cells) for position, cells in enumerate(table.cells))
        nullable = table.nullable.copy()
        nullable[list(self.kept)] = False
        return Table(
            tuple(alongside(self.neighbour, each) for each in columns), table.n_levels, nullable
        )


def _readable(array: Array) -> tuple[Array, Array]:
    """Device numbers as kernels read them, and a host array like them that takes no memory."""
    from jtree_kernels.cuda.storage.arrays import readable

    cells = readable(array)
    dtype = array.dtype if array.dtype == np.bool_ else cells.dtype
    return cells, np.broadcast_to(np.zeros((), dtype), cells.shape)


def numbers_in(data: Any) -> Array | None:
    """A device array, or a cuDF series of numbers with NaN for its nulls; otherwise None."""
    if not (is_on_gpu(data) or is_cudf(data)):
        return None
    from jtree_kernels.cuda.storage.arrays import adopt

    if is_on_gpu(data):
        return adopt(data)
    if data.ndim != 1:
        return None
    # pandas' nullable dtypes lie as NumPy's do, but cuDF fills their nulls by other rules.
    dtype = data.dtype if data.null_count else getattr(data.dtype, "numpy_dtype", data.dtype)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
        return None
    if data.null_count == len(data) or (data.null_count and data.dtype.kind == "b"):
        return None  # what these are is for the host's readers to say
    if data.null_count:
        data = (data if data.dtype.kind == "f" else data.astype(np.float64)).to_cupy(
            na_value=np.nan
        )
    return adopt(data)


def _open_array(array: Array, encoded: Collection[int]) -> _Opened:
    cells, zeros = _readable(array)
    if not encoded:
        return _Opened(zeros, cells)
    stand_in = np.zeros(cells.shape, zeros.dtype, order="F")  # only the pages written take memory
    for feature in encoded:
        stand_in[:, feature] = on_host(cells[:, feature])
    return _Opened(
        stand_in, cells, {i: cells[:, i] for i in range(cells.shape[1]) if i not in encoded}
    )


def _open_frame(frame: Any, encoded: Collection[int]) -> _Opened:
    parts, kept = [], {}
    for position, (_, series) in enumerate(frame.items()):
        numbers = None if position in encoded else numbers_in(series)
        if numbers is not None:
            kept[position], series = _readable(numbers)
        parts.append(series)

    def convert(part: Any) -> Column:
        if isinstance(part, np.ndarray):
            return Column(part)
        source = open_source(on_host(part), "X")
        return source.convert(source.parts[0])

    stand_in = Source(frame.shape, frame.columns.tolist(), None, parts, convert)
    return _Opened(stand_in, next(iter(kept.values()), None), kept)


def _lies_on_gpu(X: Any) -> bool:
    return type(X) is not np.ndarray and (is_on_gpu(X) or (is_cudf(X) and X.ndim == 2))


def training_table(X: Any, categorical_features: Any, device: str) -> tuple[Table, Schema]:
    if device == "cpu" or not _lies_on_gpu(X):
        return read_table(on_host(X), categorical_features)
    if is_cudf(X):
        opened = _open_frame(
            X, select_columns(categorical_features, X.shape[1], X.columns.tolist())
        )
    else:
        array: Array = numbers_in(X)
        listed = (
            select_columns(categorical_features, array.shape[1], None) if array.ndim == 2 else ()
        )
        opened = _open_array(array, listed)
    table, schema = read_table(opened.stand_in, categorical_features)
    return opened.on_device(table), schema


def prediction_table(X: Any, schema: Schema, model_name: str) -> Table:
    if not _lies_on_gpu(X):
        return conform_table(X, schema, model_name)
    source: Any = X if is_cudf(X) else numbers_in(X)
    encoded = set()
    if source.shape[1:] == (len(schema.features),) and not schema.is_numeric:
        kinds = [feature.kind for feature in schema.features]
        encoded = {index for index, kind in enumerate(kinds) if kind not in ("number", "boolean")}
    opened = (_open_frame if is_cudf(X) else _open_array)(source, encoded)
    return opened.on_device(conform_table(opened.stand_in, schema, model_name))
