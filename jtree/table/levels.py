"""The levels of a categorical column: found in fit, and matched by value in predict."""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from typing import Any

import numpy as np

from jtree.table.column import Column, ColumnError, is_missing, shown
from jtree.table.misread import refuse_misread
from jtree.table.objects import used_entries
from jtree.table.schema import Feature
from jtree.table.spelling import Level, as_level, united
from jtree_kernels.contract import Array

_CODE_TYPES = [(dtype, np.iinfo(dtype).min) for dtype in (np.int8, np.int16, np.int32)]
_MANY = 20  # rows of a batch, or levels of a column
_MOST_COMPARED = 1000  # values on each side, in the search for an example for a warning


def _levels(values: list[Any]) -> list[Level]:
    return values if set(map(type, values)) <= {str, int} else list(map(as_level, values))


def _codes(column: Column, used: Array, positions: Array, n_codes: int) -> Array:
    """Each row's code in the narrowest nullable dtype, given the used entries' codes or -1."""
    dtype, missing = next(each for each in _CODE_TYPES if n_codes <= -each[1])
    by_entry: Array = np.empty(len(column.dictionary or ()) + 1, dtype)
    by_entry.fill(missing)
    by_entry[used] = positions
    by_entry[by_entry < 0] = missing
    return by_entry.take(column.values)


def _ranked(found: list[Level]) -> tuple[tuple[Level, ...], Array]:
    """The distinct values, sorted with numbers before text, and the position of each of `found`."""
    keys: list[Any] = found
    if len(types := set(map(type, found))) > 1 and str in types:
        keys = [(isinstance(level, str), level) for level in found]
    order = np.array(sorted(range(len(found)), key=keys.__getitem__), np.intp)
    in_order = np.fromiter(found, object, len(found))[order]
    is_new = np.ones(len(found), np.bool_)
    is_new[1:] = in_order[1:] != in_order[:-1]
    positions = np.empty(len(found), np.int32)
    positions[order] = is_new.cumsum() - 1
    return tuple(in_order[is_new].tolist()), positions


def read_category(column: Column, is_declared: bool) -> tuple[Array, Feature]:
    """The levels that occur, sorted by value, and each row's position among them."""
    used, entries = used_entries(column)
    levels, positions = _ranked(united(_levels(entries)))
    if not is_declared:
        refuse_misread(levels, len(column.values))
    return _codes(column, used, positions, len(levels)), Feature("category", levels)


def _common_order(orders: list[list[Level]]) -> tuple[Level, ...]:
    """One order that agrees with each of these: that of first appearance, if it does."""
    places = {level: place for place, level in enumerate(dict.fromkeys(chain(*orders)))}
    steps = [step for order in orders[1:] for step in pairwise(order)]
    if all(places[lower] < places[higher] for lower, higher in steps):
        return tuple(places)
    sorter: TopologicalSorter[Level] = TopologicalSorter(dict.fromkeys(places, ()))
    for lower, higher in (*pairwise(orders[0]), *steps):
        sorter.add(higher, lower)
    try:
        return tuple(sorter.static_order())
    except CycleError:
        raise ColumnError(
            "is ordered, but its chunks declare orders that contradict each other. Declare one "
            "order, or list it in categorical_features."
        ) from None


def read_ordinal(column: Column) -> tuple[Array, Feature]:
    """Every declared level has its place, so that one absent from fit is still routed by order."""
    assert column.declared_orders is not None
    orders = [
        list(dict.fromkeys(_levels([value for value in order if not is_missing(value)])))
        for order in column.declared_orders()
    ]
    feature = Feature("ordinal", _common_order(orders))
    return match_levels(column, feature), feature


def _looks(level: Level) -> str:
    """What is left of a level without case, accents, blanks and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(level)).casefold()))


def _lookalike(found: list[Level], feature: Feature) -> tuple[Level, Level] | None:
    """An unknown value, and a level that it seems to be meant for."""
    by_looks = {_looks(level): level for level in feature.levels[:_MOST_COMPARED]}
    for value in found[:_MOST_COMPARED]:
        if (level := by_looks.get(_looks(value))) is not None:
            return value, level
    texts = [value for value in found[:_MOST_COMPARED] if isinstance(value, str)]
    for tidy in (str.strip, str.lower, str.upper):  # these reach all levels, however many
        positions = feature.index.find(list(map(tidy, texts)))
        if (positions >= 0).any():
            return texts[positions.argmax()], feature.levels[positions.max()]
    return None


def _warn_of_no_match(found: list[Level], n_rows: int, feature: Feature, subject: str) -> None:
    pair = _lookalike(found, feature)
    are_identifiers = len(feature.levels) > _MANY and 2 * len(found) > n_rows
    if pair is None and are_identifiers:  # of which every batch brings new ones
        return
    value, level = pair or (found[0], feature.levels[0])
    warnings.warn(
        f"{subject} has none of the levels that it had in fit: it holds {shown(value)}, for "
        f"example, where fit had {shown(level)}. The column is of no use for any of these "
        f"{n_rows:,} rows. If they are the same levels, spell them as in fit.",
        stacklevel=2,
    )


def _refuse_codes(found: Sequence[Level], feature: Feature) -> None:
    if not any(isinstance(value, str) or feature.index.could_hold(value) for value in found):
        raise ColumnError(
            f"holds no text but values such as {shown(found[0])}, and its levels in fit were "
            f"text, such as {shown(feature.levels[0])}. Pass the levels, not their codes."
        )


def match_levels(
    column: Column, feature: Feature, subject: Callable[[], str] = lambda: "A column"
) -> Array:
    """Each row's position among the feature's levels. `subject` names the column in a warning.

    An unseen level is missing, or in a regularized feature takes the position after the last.
    """
    used, entries = used_entries(column)
    found = _levels(entries)
    positions = feature.index.find(found)
    if found and feature.levels and positions[0] < 0 and positions.max() < 0:
        _refuse_codes(found, feature)
        if len(column.values) >= _MANY and (n_rows := np.isin(column.values, used).sum()) >= _MANY:
            _warn_of_no_match(found, int(n_rows), feature, subject())
    if feature.is_regularized:
        positions[positions < 0] = len(feature.levels)
    return _codes(column, used, positions, len(feature.levels) + feature.is_regularized)


def level_spellings(feature: Feature, position: int) -> list[Level]:
    """A level, then the usual other values that `predict` takes for it.

    A level that `spelling.spells_time` has more of them than any list could hold.
    """
    return feature.index.spellings(position)
