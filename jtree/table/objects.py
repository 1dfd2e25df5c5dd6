"""What a column of Python objects or of text really holds."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from jtree.table.column import COMPLEX, Column, ColumnError, is_missing, is_number, shown
from jtree.table.encoding import encoded, used_positions
from jtree.table.times import DURATIONS, MOMENTS, time_column
from jtree_kernels.contract import Array

_FLOAT_READY = frozenset({float, int, type(None), np.float64, np.float32, np.int64, np.int32})
ISO_MOMENT = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6}0*)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?"
)


def used_entries(column: Column) -> tuple[list[int], list[Any]]:
    """The positions and values of the dictionary's entries that occur and are not missing."""
    dictionary: Any = column.dictionary
    used = used_positions(column.values, len(dictionary)).tolist()
    used = [position for position in used if not is_missing(dictionary[position])]
    return used, [dictionary[position] for position in used]


def _spread(column: Column, used: list[int], entries: Column) -> Column:
    """Each row's value, given those of the used entries."""
    size = len(column.dictionary or ()) + 1
    values, missing = np.zeros(size, entries.values.dtype), np.ones(size, np.bool_)
    values[used], missing[used] = entries.values, False
    rows = column.values
    return Column(values.take(rows), missing.take(rows), time_zone=entries.time_zone)


def _floats(numbers: Any) -> Array:
    try:
        return np.array(numbers, np.float64)
    except OverflowError:
        raise ColumnError("holds a number that is too large for float64.") from None


def typed(column: Column) -> Column:
    """Numbers, booleans or times if the column holds nothing else; otherwise a dictionary."""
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
        numbers = np.array(entries) if are_booleans else _floats(entries)
        return _spread(column, used, Column(numbers))
    if any(all(isinstance(value, types) for value in entries) for types in (MOMENTS, DURATIONS)):
        return _spread(column, used, time_column(entries))
    if any(isinstance(value, complex | np.complexfloating) for value in entries):
        raise ColumnError(COMPLEX)
    return column


def with_dates_parsed(column: Column) -> Column:
    """Text that is all ISO 8601 dates, which file readers leave as text, has just one meaning."""
    if column.dictionary is None:
        return column
    if not all(ISO_MOMENT.fullmatch(text) for text in column.dictionary if isinstance(text, str)):
        return column
    used, entries = used_entries(column)
    try:
        moments = [datetime.fromisoformat(text) for text in entries]
    except (TypeError, ValueError):  # not text, or no day in the calendar
        return column
    return _spread(column, used, time_column(moments)) if moments else column


def parse_number(value: Any) -> Any:
    """A number, or text that is one beyond doubt; otherwise None."""
    if not isinstance(value, str):
        return value if is_number(value) else None
    if "_" not in value:
        with suppress(ValueError):
            return int(value) if value.isdigit() else float(value)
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
    return _spread(column, used, Column(_floats(numbers)))
