"""Headings: keeping them, checking them in predict, and selecting columns by them.

A heading is its text, so 2019 and "2019" head the same column. Headings that are all strings are
also `names` in scikit-learn's sense.
"""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import Any

import numpy as np

from jtree.table.schema import Schema, is_numbering
from jtree.table.spelling import plain_spelling

_MOST_LISTED = 5


def read_names(headings: Sequence[Any] | None) -> tuple[str, ...] | None:
    """As in scikit-learn, headings are names only if all are strings."""
    if headings is None:
        return None
    types = set(map(type, headings))
    are_strings = {issubclass(kind, str) for kind in types}
    if True not in are_strings:
        return None
    if False in are_strings:
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X has "
            f"names of types {sorted(kind.__name__ for kind in types)}. Convert them with "
            "X.columns = X.columns.astype(str)."
        )
    names = tuple(headings if types == {str} else map(str, headings))
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has duplicate column names. Rename or drop:\n{_listed(repeated)}")
    return names


def _listed(items: Sequence[str]) -> str:
    items = [*items[:_MOST_LISTED], "..."] if len(items) > _MOST_LISTED else items
    return "".join(f"- {item}\n" for item in items)


def _mismatch(given: Sequence[str], fitted: Sequence[str]) -> ValueError:
    """In scikit-learn's words, which other libraries' tests look for."""
    message = "The feature names should match those that were passed during fit.\n"
    unseen, absent = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    if unseen:
        message += f"Feature names unseen at fit time:\n{_listed(unseen)}"
    if absent:
        message += f"Feature names seen at fit time, yet now missing:\n{_listed(absent)}"
    if not unseen and not absent:
        pairs = zip(given, fitted, strict=False)
        moved = [f"{now} stands where {before} was" for now, before in pairs if now != before]
        message += f"Feature names must be in the same order as they were in fit.\n{_listed(moved)}"
    return ValueError(message)


def _plain_heading(heading: Any) -> str:
    return plain_spelling(str(heading))


def _plain(headings: Iterable[Any]) -> list[str]:
    return list(map(_plain_heading, headings))


def _only_counts(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether one side has pandas' default headings, and the other none that contradicts them."""
    if not is_numbering(one):
        one, other = other, one
    places = {heading: place for place, heading in enumerate(one)}
    return is_numbering(one) and all(
        places.get(heading, place) == place for place, heading in enumerate(other)
    )


def check_names(headings: Sequence[Any] | None, schema: Schema, model_name: str) -> None:
    if headings is not None and tuple(headings) == schema.names:
        return
    names, fitted = read_names(headings), schema.names or schema.headings
    if names is not None and schema.names is not None:
        raise _mismatch(names, schema.names)
    message = None
    if headings is not None and fitted is not None:
        given = tuple(map(str, headings))
        if given == fitted or (plain := _plain(given)) == _plain(fitted):
            return
        if not _only_counts(plain, _plain(fitted)):
            raise _mismatch(given, fitted)
        if len(given) == len(fitted):  # otherwise an error about their number follows
            message = f"X has other headings than {model_name} was fitted with"
    if names is not None:
        message = f"X has feature names, but {model_name} was fitted without feature names"
    elif schema.names is not None:
        message = (
            f"X does not have valid feature names, but {model_name} was fitted with feature names"
        )
    if message is not None:
        warnings.warn(message, stacklevel=2)


def in_column_order(cells: Sequence[tuple[Any, Any]], schema: Schema) -> list[Any]:
    """The values of one row, given as pairs of a heading and a value in any order."""
    fitted, keys = schema.names or schema.headings, [str(key) for key, _ in cells]
    values = [value for _, value in cells]
    if fitted is None or tuple(keys) == fitted:
        return values
    wanted = list(fitted)
    if set(keys) != set(wanted):
        keys, wanted = _plain(keys), _plain(wanted)
    if sorted(keys) == sorted(set(wanted)) == sorted(wanted):
        return list(map(dict(zip(keys, values, strict=True)).get, wanted))
    if schema.names is None and _only_counts(keys, wanted):
        return values
    absent, unknown = sorted(set(wanted) - set(keys)), sorted(set(keys) - set(wanted))
    raise ValueError(
        f"The row's names differ from those seen in fit. Absent: {absent}. Unknown: {unknown}."
    )


def _is_integer(item: Any) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def _neither(item: Any, n_features: int) -> ValueError:
    return ValueError(
        f"categorical_features holds {item}, which is neither a column's name nor a position "
        f"from 0 to {n_features - 1}."
    )


def _select_by_integers(
    integers: list[int], n_features: int, places: dict[str, set[int]], are_names: bool
) -> set[int]:
    """They are all positions or all headings: whichever of the two they can be."""
    as_positions = set(integers) if all(0 <= item < n_features for item in integers) else None
    as_headings = None
    if all(str(item) in places for item in integers):
        as_headings = {place for item in integers for place in places[str(item)]}
    # Headings that are strings, or that repeat, are not what an integer would stand for.
    if as_positions is not None and (
        are_names or len(places) < n_features or as_headings in (None, as_positions)
    ):
        return as_positions
    if as_positions is not None:
        raise ValueError(
            f"categorical_features holds {integers}, which X has both as positions and as the "
            "headings of other columns. Give headings as text, such as "
            f"{list(map(str, integers))}, or give a boolean for each column."
        )
    if as_headings is not None:
        return as_headings
    for item in integers:
        if str(item) not in places and not 0 <= item < n_features:
            raise _neither(item, n_features)
    raise ValueError(f"categorical_features mixes positions and headings in {integers}.")


def select_columns(selection: Any, n_features: int, headings: Sequence[Any] | None) -> set[int]:
    """The positions that `categorical_features` gives as headings, positions or a mask."""
    if selection is None or (isinstance(selection, str) and selection == "from_dtype"):
        return set()
    if isinstance(selection, str) or not np.iterable(selection):
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of names, of positions "
            f"or of a boolean for each column, not {selection!r}."
        )
    items = list(selection)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_features:
            raise ValueError(
                f"categorical_features is a mask of {len(items)} booleans, but X has "
                f"{n_features} features."
            )
        return set(np.flatnonzero(items).tolist())
    are_names = headings is not None and isinstance(headings[0], str)
    spell = str if are_names else _plain_heading
    places: dict[str, set[int]] = {}
    for place, heading in enumerate(headings or ()):
        places.setdefault(spell(heading), set()).add(place)
    integers = [int(item) for item in items if _is_integer(item)]
    selected = _select_by_integers(integers, n_features, places, are_names)
    for item in filterfalse(_is_integer, items):
        if spell(item) in places:
            selected |= places[spell(item)]
        elif isinstance(item, str):
            lack = "no such column" if headings else "no column names: give positions"
            raise ValueError(f"categorical_features names {str(item)!r}, but X has {lack}.")
        else:
            raise _neither(item, n_features)
    return selected
