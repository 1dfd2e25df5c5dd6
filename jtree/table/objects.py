"""What a column of Python objects or of text really holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jtree.table.column import (
    COMPLEX,
    DURATIONS,
    MOMENTS,
    Column,
    ColumnError,
    is_missing,
    is_number,
    shown,
)
from jtree.table.encoding import encoded, used_positions
from jtree.table.spelling import BOOLEANS, parse_number
from jtree.table.time_text import parse_time
from jtree.table.times import fixed_length, is_calendar_span, time_column
from jtree_kernels.contract import Array

_TIMES = MOMENTS + DURATIONS
_FLOAT_READY = frozenset({float, int, type(None), np.float64, np.float32, np.int64, np.int32})


def used_entries(column: Column) -> tuple[Array, list[Any]]:
    """The positions and values of the dictionary's entries that occur and are not missing."""
    dictionary: Any = column.dictionary
    used = used_positions(column.values, len(dictionary))
    entries = dictionary
    if len(used) < len(dictionary):
        entries = list(map(dictionary.__getitem__, used.tolist()))
    if set(map(type, entries)) <= {str, int, bool}:
        return used, entries
    return _without(is_missing, used, entries)


def _without(
    is_gap: Callable[[Any], bool], used: Array, entries: list[Any]
) -> tuple[Array, list[Any]]:
    kept = [index for index, value in enumerate(entries) if not is_gap(value)]
    return used[kept], [entries[index] for index in kept]


def _is_blank(value: Any) -> bool:
    """How a file marks a gap among numbers or times. Among levels it is one more."""
    return isinstance(value, str) and not value.strip()


def _spread(column: Column, used: Array, entries: Column) -> Column:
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
    if all(map(is_calendar_span, entries)):
        return _spread(column, used, time_column(list(map(fixed_length, entries))))
    if any(isinstance(value, complex | np.complexfloating) for value in entries):
        raise ColumnError(COMPLEX)
    return column


def _mixes_clocks(texts: list[Any]) -> bool:
    """Beside "1:02:03", "20:30" may as well be minutes and seconds."""
    return len({text.count(":") for text in texts if isinstance(text, str)} - {0}) > 1


def with_times_parsed(column: Column) -> Column:
    """Text that is all dates or all times, which file readers leave as text, has one meaning."""
    if column.dictionary is None:
        return column
    first = column.dictionary[column.values[0]] if column.values[0] >= 0 else None
    if isinstance(first, str) and first.strip() and parse_time(first) is None:
        return column
    used, entries = used_entries(column)
    times, kept = [], []
    for index, value in enumerate(entries):
        time = parse_time(value) if isinstance(value, str) else value
        if isinstance(time, _TIMES):
            times.append(time)
            kept.append(index)
        elif not _is_blank(value):
            return column
    are_moments = {issubclass(kind, MOMENTS) for kind in set(map(type, times))}
    if len(are_moments) != 1 or (are_moments == {False} and _mixes_clocks(entries)):
        return column
    return _spread(column, used[kept], time_column(times))


def is_all_blank(column: Column) -> bool:
    return column.dictionary is not None and all(map(_is_blank, used_entries(column)[1]))


def as_numbers(column: Column, reason: str) -> Column:
    """A column that has to be numeric, for the `reason` that its refusal gives."""
    column = typed(column)
    if column.values.dtype.kind in "mM":
        raise ColumnError(f"holds dates or durations, but {reason}.")
    if column.dictionary is None:
        return column
    used, entries = _without(_is_blank, *used_entries(column))
    numbers = [
        parse_number(BOOLEANS.get(value, value) if isinstance(value, str) else value)
        for value in entries
    ]
    if None in numbers:
        odd = shown(entries[numbers.index(None)])
        raise ColumnError(f"holds {odd}, which is not a number, but {reason}.", odd)
    return _spread(column, used, Column(_floats(numbers)))
