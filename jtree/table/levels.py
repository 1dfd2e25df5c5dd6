"""The levels of a categorical column: found in fit, and matched by value in predict."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree.table.column import Column, ColumnError, is_missing, shown
from jtree.table.misread import refuse_misread
from jtree.table.objects import parse_number, used_entries
from jtree.table.schema import Feature
from jtree.table.spelling import Level, as_level
from jtree_kernels.contract import MAX_LEVELS, Array


def _levels(values: list[Any]) -> list[Level]:
    return [value if type(value) is str else as_level(value) for value in values]


def _codes(column: Column, used: list[int], numbers: list[int], n_levels: int) -> Array:
    """Each row's level in the narrowest nullable dtype, given the entries' levels or -1."""
    dtype = np.min_scalar_type(-max(n_levels, 1))
    by_entry = np.full(len(column.dictionary or ()) + 1, -1, dtype)
    by_entry[used] = numbers
    by_entry[by_entry < 0] = np.iinfo(dtype).min
    return by_entry.take(column.values)


def read_category(column: Column, is_declared: bool) -> tuple[Array, Feature]:
    """The levels that occur, sorted by value, and each row's position among them."""
    used, entries = used_entries(column)
    found = _levels(entries)
    distinct = list(dict.fromkeys(found))
    if not is_declared:
        refuse_misread(distinct, len(column.values))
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


def _positions_by_number(feature: Feature) -> dict[Any, list[int]]:
    """Where the text levels are that spell each number."""
    positions: dict[Any, list[int]] = {}
    for position, level in enumerate(feature.levels):
        if (number := parse_number(level)) is not None:
            positions.setdefault(number, []).append(position)
    return positions


def _match_across_types(found: list[Level], numbers: list[int], feature: Feature) -> None:
    """Match 7 with "7": whether a file's column is read as text can depend on a single row."""
    strangers = []
    for index, level in enumerate(found):
        if numbers[index] < 0 and isinstance(level, str):
            numbers[index] = feature.positions.get(parse_number(level), -1)
        elif numbers[index] < 0:
            strangers.append(index)
    if not strangers or not feature.levels or not isinstance(feature.levels[-1], str):
        return
    spellings = _positions_by_number(feature)
    if not spellings and len(strangers) == len(found):
        raise ColumnError(
            f"holds no text but values such as {shown(found[0])}, and its levels in fit were "
            f"text, such as {shown(feature.levels[0])}. Pass the levels, not their codes."
        )
    for index in strangers:
        numbers[index], *others = spellings.get(found[index], [-1])
        if others:
            raise ColumnError(
                f"holds the number {shown(found[index])}, which several of its levels in fit "
                "spell. Read the column as text."
            )


def match_levels(column: Column, feature: Feature) -> Array:
    """Each row's position among the feature's levels. An unseen level is missing."""
    used, entries = used_entries(column)
    found = _levels(entries)
    numbers = [feature.positions.get(level, -1) for level in found]
    _match_across_types(found, numbers, feature)
    return _codes(column, used, numbers, len(feature.levels))
