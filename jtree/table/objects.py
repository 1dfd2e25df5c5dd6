"""What a column of Python objects or of text really holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree.table.column import COMPLEX, Column, ColumnError, is_missing, is_number, shown
from jtree.table.encoding import encoded, used_positions
from jtree.table.times import DURATIONS, MOMENTS, time_column
from jtree_kernels.contract import Array

_FLOAT_READY = frozenset({float, int, type(None), np.float64, np.float32, np.int64, np.int32})


def used_entries(column: Column) -> tuple[list[int], list[Any]]:
    """The positions and values of the dictionary's entries that occur and are not missing."""
    dictionary: Any = column.dictionary
    used = used_positions(column.values, len(dictionary)).tolist()
    used = [position for position in used if not is_missing(dictionary[position])]
    return used, [dictionary[position] for position in used]


def _spread(column: Column, used: list[int], entries: Array) -> Column:
    """Each row's value, given those of the used entries."""
    size = len(column.dictionary or ()) + 1
    values, missing = np.zeros(size, entries.dtype), np.ones(size, np.bool_)
    values[used], missing[used] = entries, False
    return Column(values.take(column.values), missing.take(column.values))


def _floats(numbers: Any) -> Array:
    try:
        return np.array(numbers, np.float64)
    except OverflowError:
        raise ColumnError("holds a number that is too large for float64.") from None


def typed(column: Column) -> Column:
    """Numbers, booleans or times if that is all the column holds; otherwise it gets a dictionary."""
    values = column.values
    if column.dictionary is None:
        if values.dtype.kind in "biufmM":
            return column
        if values.dtype == object and _FLOAT_READY.issuperset(map(type, values)):
            return column._replace(values=_floats(values))
        column = encoded(column)
    if any(type(value) is str for value in (column.dictionary or ())[:2]) and not column.declared:
        return column
    used, entries = used_entries(column)
    if all(map(is_number, entries)):
        are_booleans = entries and all(isinstance(value, bool | np.bool_) for value in entries)
        return _spread(column, used, np.array(entries) if are_booleans else _floats(entries))
    if any(all(isinstance(value, types) for value in entries) for types in (MOMENTS, DURATIONS)):
        times = time_column(entries)
        zone = times.time_zone or column.time_zone
        return _spread(column, used, times.values)._replace(time_zone=zone)
    if any(isinstance(value, complex | np.complexfloating) for value in entries):
        raise ColumnError(COMPLEX)
    return column


def parse_number(value: Any) -> float | None:
    """A number, or text that is one beyond doubt."""
    if not is_number(value) and not (isinstance(value, str) and "_" not in value):
        return None
    try:
        return float(value)
    except (ValueError, OverflowError):
        return None


def as_numbers(column: Column, reason: str) -> Column:
    """A column that has to be numeric, for the `reason` that its refusal gives."""
    column = typed(column)
    if column.values.dtype.kind in "mM":
        raise ColumnError(f"holds dates or durations, but {reason}.")
    if column.dictionary is None:
        return column
    used, entries = used_entries(column)
    numbers = [parse_number(value) for value in entries]
    if None in numbers:
        odd = entries[numbers.index(None)]
        raise ColumnError(f"holds {shown(odd)}, which is not a number, but {reason}.")
    return _spread(column, used, np.array(numbers, np.float64))
