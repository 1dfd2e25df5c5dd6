"""The text and categorical columns of pandas, polars and Arrow, as positions in a dictionary."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jtree.table.column import Column
from jtree_kernels.contract import Array

_SMALL_DICTIONARY = 256  # entries, which are quicker to convert than to sift


def _categorical(
    positions: Array, size: int, entries: Callable[[Array | None], list[Any]], is_ordered: bool
) -> Column:
    """A column of a categorical dtype, whose `entries` gives those at some positions, or all.

    A few rows cut from a large table keep its whole dictionary. Only what they use is converted.
    """
    if size > max(len(positions), _SMALL_DICTIONARY):
        used, renumbered = np.unique(positions, return_inverse=True)
        has_gaps = int(len(used) and used[0] < 0)
        positions, dictionary = renumbered - has_gaps, entries(used[has_gaps:])
    else:
        dictionary = entries(None)
    if is_ordered:
        return Column(positions, None, dictionary, "ordinal", None, lambda: [entries(None)])
    return Column(positions, None, dictionary, "category")


def _entries_of(levels: Any) -> Callable[[Array | None], list[Any]]:
    """For a pandas index or a polars series."""
    return lambda used: (levels if used is None else levels[used]).to_list()


def _arrow_positions(array: Any) -> Array:
    positions = array.indices
    if positions.null_count or np.dtype(positions.type.to_pandas_dtype()).kind == "u":
        positions = positions.cast("int32").fill_null(-1)
    return positions.to_numpy()


def arrow_text(chunks: Any) -> Column:
    array = chunks.dictionary_encode().combine_chunks()
    return Column(_arrow_positions(array), None, array.dictionary.to_pylist())


def arrow_categorical(chunks: Any) -> Column:
    """Each file brings its own dictionary, and Arrow cannot unite them past their index's type."""
    arrays = chunks.chunks
    dictionaries, starts = [arrays[0].dictionary], [0]
    for array in arrays[1:]:
        is_new = not array.dictionary.equals(dictionaries[-1])
        starts.append(starts[-1] + is_new * len(dictionaries[-1]))
        dictionaries += [array.dictionary] * is_new
    parts = list(map(_arrow_positions, arrays))
    if len(dictionaries) > 1:
        parts = [
            np.where(part < 0, -1, part + np.int64(start))
            for part, start in zip(parts, starts, strict=True)
        ]
    joined = sys.modules["pyarrow"].chunked_array(dictionaries)

    def entries(used: Array | None) -> list[Any]:
        return joined.to_pylist() if used is None else [joined[at].as_py() for at in used.tolist()]

    positions = parts[0] if len(parts) == 1 else np.concatenate(parts)
    column = _categorical(positions, len(joined), entries, chunks.type.ordered)
    if chunks.type.ordered and len(dictionaries) > 1:
        return column._replace(declared_orders=lambda: [each.to_pylist() for each in dictionaries])
    return column


def _polars_positions(series: Any) -> Array:
    positions = series.to_physical()
    if positions.null_count():
        positions = positions.cast(sys.modules["polars"].Int32).fill_null(-1)
    return positions.to_numpy()


def polars_text(series: Any) -> Column:
    distinct = series.unique().drop_nulls()
    positions = _polars_positions(series.cast(sys.modules["polars"].Enum(distinct)))
    return Column(positions, None, distinct.to_list())


def polars_enum(series: Any) -> Column:
    levels = series.dtype.categories
    return _categorical(_polars_positions(series), len(levels), _entries_of(levels), True)


def polars_categorical(series: Any) -> Column:
    # Its numbers refer to a dictionary that all columns in the process may share.
    distinct = series.unique().drop_nulls()
    by_number = dict(zip(distinct.to_physical().to_list(), distinct.to_list(), strict=True))
    size = max(by_number, default=-1) + 1

    def entries(used: Array | None) -> list[Any]:
        return list(map(by_number.get, range(size) if used is None else used.tolist()))

    return _categorical(_polars_positions(series), size, entries, False)


def pandas_categorical(array: Any) -> Column:
    levels = array.dtype.categories
    return _categorical(array.codes, len(levels), _entries_of(levels), bool(array.dtype.ordered))
