"""The levels of a categorical column: found in fit, and matched by value in predict."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import numpy as np

from jtree.table.column import (
    COMPLEX,
    CellTypeError,
    Column,
    ColumnError,
    is_missing,
    is_number,
    shown,
)
from jtree.table.objects import parse_number, used_entries
from jtree.table.schema import Feature
from jtree.table.times import DURATIONS, MOMENTS, numpy_time
from jtree_kernels.contract import MAX_LEVELS, Array

Level = str | bool | int | float

# Numbers as people and spreadsheets write them: 1.5, "1,5", "1 234.5", $12, 12 %, (12), 1e-3.
_WRITTEN_NUMBER = re.compile(
    r"""\s* [-+−(']? [$€£¥]? \s? [-−]?
    (?: (?: \d{1,3} (?: [\s,.'’] \d{2,3} )* [\s,.'’] \d{3} | \d+ ) (?: [.,] \d* )? | [.,] \d+ )
    (?: [eE] [-+]? \d+ )? \s? [%$€£¥]? [-)]? \s*""",
    re.VERBOSE,
)
_MANY_NUMBERS = 20  # more distinct numbers than this are no list of codes...
_SEVERAL_NUMBERS = 8  # ...and nor are more than this, if they hardly repeat
_NUMBERS_SHARE = 0.8  # of the distinct values


def _level(value: Any) -> Level:
    """One spelling for a value, whichever library's scalar it is, that any file format can hold."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if is_number(value):
        return int(value) if abs(value) != np.inf and value == int(value) else float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, MOMENTS):
        return str(np.datetime_as_string(numpy_time(value), unit="auto"))
    if isinstance(value, DURATIONS):
        return f"{numpy_time(value) / np.timedelta64(1, 's')} s"
    if isinstance(value, complex | np.complexfloating):
        raise ColumnError(COMPLEX)
    text = str(value)
    if text == object.__repr__(value):  # an address, which would match nothing later
        raise CellTypeError(value)
    return text


def _levels(values: list[Any]) -> list[Level]:
    return [value if type(value) is str else _level(value) for value in values]


def _codes(column: Column, used: list[int], numbers: list[int], n_levels: int) -> Array:
    """Each row's level in the narrowest nullable dtype, given the entries' levels or -1."""
    dtype = np.min_scalar_type(-max(n_levels, 1))
    by_entry = np.full(len(column.dictionary or ()) + 1, -1, dtype)
    by_entry[used] = numbers
    by_entry[by_entry < 0] = np.iinfo(dtype).min
    return by_entry.take(column.values)


def _refuse_misread_numbers(levels: list[Level], n_rows: int) -> None:
    numbers, others = [], []
    for level in levels:
        if not isinstance(level, str) or (len(level) < 40 and _WRITTEN_NUMBER.fullmatch(level)):
            numbers.append(level)
        else:
            others.append(level)
            if len(others) > (1 - _NUMBERS_SHARE) * len(levels):
                return
    if len(numbers) <= min(_MANY_NUMBERS, max(_SEVERAL_NUMBERS, n_rows // 2)):
        return
    texts = [level for level in numbers if isinstance(level, str)]
    examples = others or [text for text in texts if parse_number(text) is None] or texts
    if examples:
        raise ColumnError(
            f"is text, such as {shown(examples[0])}, though {len(numbers):,} of its "
            f"{len(levels):,} distinct values look like numbers. If they are quantities, convert "
            "the column to numbers (tell the file's reader how it marks missing values and "
            "decimals). If they are codes, list the column in categorical_features."
        )


def read_category(column: Column, is_declared: bool) -> tuple[Array, Feature]:
    """The levels that occur, sorted by value, and each row's position among them."""
    used, entries = used_entries(column)
    found = _levels(entries)
    distinct = list(dict.fromkeys(found))
    if not is_declared:
        _refuse_misread_numbers(distinct, len(column.values))
    if len(distinct) > MAX_LEVELS:
        raise ColumnError(
            f"has {len(distinct):,} levels, and the limit is {MAX_LEVELS:,}. Drop it if it is an "
            "identifier; otherwise group its rare levels, or convert it to numbers or dates."
        )
    numbers = sorted(level for level in distinct if not isinstance(level, str))
    texts = sorted(level for level in distinct if isinstance(level, str))
    feature = Feature("category", (*numbers, *texts))
    positions = list(map(feature.positions.__getitem__, found))
    return _codes(column, used, positions, len(distinct)), feature


def read_ordinal(column: Column) -> tuple[Array, Feature]:
    """Every declared level has its place, so that one absent from fit is still routed by order."""
    declared = [value for value in column.dictionary or () if not is_missing(value)]
    feature = Feature("ordinal", tuple(dict.fromkeys(_levels(declared))))
    return match_levels(column, feature), feature


def _match_across_types(found: list[Level], numbers: list[int], feature: Feature) -> None:
    """Match 7 with "7": whether a file's column is read as text can depend on a single row."""
    strangers = [i for i, number in enumerate(numbers) if number < 0]
    for is_text in {isinstance(found[i], str) for i in strangers}:
        parsed = {
            position: parse_number(level) if not is_text else level
            for position, level in enumerate(feature.levels)
            if isinstance(level, str) != is_text
        }
        by_value = {value: position for position, value in parsed.items() if value is not None}
        if not is_text and not by_value and len(parsed) == len(feature.levels) > 0:
            if not any(isinstance(level, str) for level in found):
                raise ColumnError(
                    f"holds numbers, such as {shown(found[0])}, but its levels in fit were text, "
                    f"such as {shown(feature.levels[0])}. Pass the values, not their codes."
                )
        spellings = Counter(parsed.values())
        for i in strangers:
            if isinstance(found[i], str) == is_text and by_value:
                value = parse_number(found[i]) if is_text else found[i]
                if value is not None and spellings[value] > 1:
                    raise ColumnError(
                        f"holds the number {shown(value)}, which several of its levels in fit "
                        "spell. Read the column as text."
                    )
                numbers[i] = -1 if value is None else by_value.get(value, -1)


def match_levels(column: Column, feature: Feature) -> Array:
    """Each row's position among the feature's levels. An unseen level is missing."""
    used, entries = used_entries(column)
    found = _levels(entries)
    numbers = [feature.positions.get(level, -1) for level in found]
    _match_across_types(found, numbers, feature)
    return _codes(column, used, numbers, len(feature.levels))
