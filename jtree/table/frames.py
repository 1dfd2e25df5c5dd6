"""Columns out of pandas, polars and Arrow, with no copy where NumPy can view them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jtree.table import dictionaries
from jtree.table.column import Column, ColumnError
from jtree.table.schema import cite_column
from jtree.table.times import zone_name
from jtree_kernels.contract import Array

# Up to so many rows, copying a column of numbers takes less time than handling it by itself.
_SHORT = 2048
_MOST_LISTED = 100  # columns in one error

Result = TypeVar("Result")


class Source(NamedTuple):
    """A table whose columns are converted one at a time, so that few temporaries exist at once."""

    shape: tuple[int, ...]
    headings: Sequence[Any] | None = None
    grid: Array | None = None  # the whole table, if it is one array of numbers or SparseCells
    parts: Sequence[Any] = ()  # otherwise the library's own columns...
    convert: Callable[[Any], Column] = Column  # ...and their reader

    def read(self, name: str, reader: Callable[[Column, int], Result]) -> list[Result]:
        """`reader(column, position)` for each column. One error names all that it refuses."""
        results, errors = [], {}
        parts = self.parts if self.grid is None else self.grid.T
        for index in range(1 if len(self.shape) == 1 else self.shape[1]):
            try:
                results.append(reader(self.convert(parts[index]), index))
            except ColumnError as error:
                errors[index] = error.with_traceback(None)  # which would keep the column alive
                if len(errors) > _MOST_LISTED:
                    break
        if errors:
            raise self._refusal(name, errors)
        return results

    def _refusal(self, name: str, errors: dict[int, ColumnError]) -> Exception:
        (index, first), *others = errors.items()
        if len(self.shape) == 1:
            return first.about(f"Input {name}")
        are_names = self.headings is not None and isinstance(self.headings[index], str)
        lines = [
            f"\n- {cite_column(self.headings, other, are_names)} "
            + (f"holds {error.culprit}" if error.culprit else str(error))
            for other, error in others
        ]
        count = f"At least {len(others)}" if len(errors) > _MOST_LISTED else len(others)
        heading = "Another column is" if len(others) == 1 else f"{count} other columns are"
        return first.about(
            f"Column {cite_column(self.headings, index, are_names)} of {name}",
            f"\n{heading} refused too:{''.join(lines)}" if others else "",
        )


def _objects(values: list[Any]) -> Column:
    return Column(np.fromiter(values, object, len(values)))


def _narwhals_column(native: Any, encode_text: Callable[[Any], Column]) -> Column:
    """The dtypes that polars and Arrow share."""
    import narwhals as nw

    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if dtype == nw.String:
        return encode_text(native)
    if dtype == nw.Decimal:  # the direct cast is not always the nearest float
        return Column(series.cast(nw.String).cast(nw.Float64).to_numpy())
    if dtype.is_float() or dtype in (nw.Date, nw.Datetime, nw.Duration):
        return Column(series.to_numpy(), time_zone=zone_name(getattr(dtype, "time_zone", None)))
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        if not series.null_count():
            return Column(series.to_numpy())
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return Column(filled.to_numpy(), series.is_null().to_numpy())
    return _objects(series.to_list())


def _arrow_column(chunks: Any) -> Column:
    types, dtype = sys.modules["pyarrow"].types, chunks.type
    if types.is_floating(dtype) or (types.is_integer(dtype) and not chunks.null_count):
        return Column(chunks.to_numpy())
    if types.is_dictionary(dtype):
        return dictionaries.arrow_categorical(chunks)
    return _narwhals_column(chunks, dictionaries.arrow_text)


def _is_numpy_number(polars_dtype: Any) -> bool:
    name = type(polars_dtype).__name__
    return name.startswith(("Float", "Int", "UInt")) and not name.endswith("128")


def _polars_column(series: Any) -> Column:
    polars, dtype = sys.modules["polars"], series.dtype
    if _is_numpy_number(dtype) and (dtype.is_float() or not series.null_count()):
        return Column(series.to_numpy())
    if dtype == polars.Enum:
        return dictionaries.polars_enum(series)
    if dtype == polars.Categorical:
        return dictionaries.polars_categorical(series)
    return _narwhals_column(series, dictionaries.polars_text)


def _pandas_column(array: Any) -> Column:
    if isinstance(array, np.ndarray):
        return Column(array)
    pandas, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return dictionaries.pandas_categorical(array)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return _arrow_column(array.__arrow_array__())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return Column(np.asarray(array.tz_convert(None)), time_zone=zone_name(dtype.tz))
    if isinstance(dtype, pandas.PeriodDtype):
        return Column(np.asarray(array.to_timestamp()))
    masked = (pandas.arrays.IntegerArray, pandas.arrays.FloatingArray, pandas.arrays.BooleanArray)
    if isinstance(array, masked):
        missing = array.isna()
        if missing.any():
            return Column(array.to_numpy(dtype.numpy_dtype, na_value=0), missing)
        return Column(array.to_numpy(dtype.numpy_dtype))
    return Column(np.asarray(array))


def _pandas_source(frame: Any) -> Source:
    # A Series for each column would cost more than a whole fit on a wide, short frame.
    if hasattr(frame, "_iter_column_arrays"):
        arrays = list(frame._iter_column_arrays())
    else:
        arrays = [series.array for _, series in frame.items()]
    headings = frame.columns.tolist()
    if set(map(type, arrays)) == {np.ndarray} and len({array.dtype for array in arrays}) == 1:
        first, base = arrays[0], arrays[0].base
        if first.dtype.kind in "biuf":
            if base is not None and all(array.base is base for array in arrays):
                return Source(frame.shape, headings, frame.to_numpy())
            if len(first) <= _SHORT:
                return Source(frame.shape, headings, np.array(arrays).T)
    return Source(frame.shape, headings, None, arrays, _pandas_column)


def _polars_source(frame: Any) -> Source:
    if 0 < frame.height <= _SHORT:
        dtypes = frame.dtypes
        if len(set(map(type, dtypes))) == 1 and _is_numpy_number(dtypes[0]):
            grid = frame.to_numpy()
            if grid.dtype.kind != "f" or dtypes[0].is_float():  # or nulls made integers floats
                return Source(frame.shape, frame.columns, grid)
    return Source(frame.shape, frame.columns, None, frame.get_columns(), _polars_column)


def _arrow_source(table: Any) -> Source:
    arrow, names = sys.modules["pyarrow"], table.schema.names
    if names and 0 < len(table) <= _SHORT and len(batches := table.to_batches()) == 1:
        dtypes = table.schema.types
        is_float = arrow.types.is_floating(dtypes[0])
        if (is_float or arrow.types.is_integer(dtypes[0])) and all(map(dtypes[0].equals, dtypes)):
            with suppress(arrow.ArrowTypeError):  # integers with nulls
                grid = batches[0].to_tensor(null_to_nan=is_float, row_major=False).to_numpy()
                return Source(table.shape, names, grid)
    return Source(table.shape, names, None, table.columns, _arrow_column)


def _lazy(frame: Any, name: str) -> TypeError:
    return TypeError(
        f"{name} is a lazy frame ({type(frame).__name__}). Collect it first: .collect() in "
        "polars, .compute() in Dask, .df() in DuckDB."
    )


def open_frame(data: Any, name: str) -> Source | None:
    """A data frame or a series; None for anything else."""
    import narwhals as nw

    known = nw.dependencies
    if known.is_narwhals_dataframe(data) or known.is_narwhals_series(data):
        data = data.to_native()
    elif known.is_narwhals_lazyframe(data):
        raise _lazy(data, name)
    if known.is_pandas_dataframe(data):
        return _pandas_source(data)
    if known.is_pandas_series(data) or known.is_pandas_index(data):
        return Source(data.shape, None, None, [data.array], _pandas_column)
    if known.is_polars_dataframe(data):
        return _polars_source(data)
    if known.is_polars_series(data):
        return Source(data.shape, None, None, [data], _polars_column)
    if (pandas := known.get_pandas()) and isinstance(data, pandas.api.extensions.ExtensionArray):
        return Source(data.shape, None, None, [data], _pandas_column)
    if arrow := known.get_pyarrow():
        if isinstance(data, arrow.Table | arrow.RecordBatch):
            return _arrow_source(arrow.table(data) if isinstance(data, arrow.RecordBatch) else data)
        if isinstance(data, arrow.Array | arrow.ChunkedArray):
            chunks = arrow.chunked_array([data]) if isinstance(data, arrow.Array) else data
            return Source((len(data),), None, None, [chunks], _arrow_column)
    other = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(other, nw.LazyFrame):
        raise _lazy(data, name)
    if isinstance(other, nw.DataFrame | nw.Series):  # Modin, cuDF and the like
        return open_frame(other.to_pandas(), name)
    return None
