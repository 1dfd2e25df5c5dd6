"""Column names: keeping them, checking them in predict, and selecting columns by them."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from jtree.table.schema import Schema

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
        pairs = zip(given, fitted, strict=True)
        moved = [f"{now} stands where {before} was" for now, before in pairs if now != before]
        message += f"Feature names must be in the same order as they were in fit.\n{_listed(moved)}"
    return ValueError(message)


def check_names(headings: Sequence[Any] | None, schema: Schema, model_name: str) -> None:
    if headings is not None and tuple(headings) == schema.names:
        return
    names = read_names(headings)
    if names is not None and schema.names is not None:
        raise _mismatch(names, schema.names)
    if names is not None:
        message = f"X has feature names, but {model_name} was fitted without feature names"
        warnings.warn(message, stacklevel=2)
    elif schema.names is not None:
        message = (
            f"X does not have valid feature names, but {model_name} was fitted with feature names"
        )
        warnings.warn(message, stacklevel=2)
    elif headings is not None and schema.headings is not None:
        given = tuple(map(str, headings))
        if given != schema.headings and sorted(given) == sorted(schema.headings):
            raise _mismatch(given, schema.headings)


def select_columns(selection: Any, n_features: int, names: tuple[str, ...] | None) -> set[int]:
    """The positions that `categorical_features` gives as names, positions or a mask."""
    if selection is None or (isinstance(selection, str) and selection == "from_dtype"):
        return set()
    if isinstance(selection, str) or not np.iterable(selection):
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of names, of positions "
            f"or of a boolean for each column, not {selection!r}."
        )
    items = list(selection)
    are_flags = [isinstance(item, bool | np.bool_) for item in items]
    if items and all(are_flags):
        if len(items) != n_features:
            raise ValueError(
                f"categorical_features is a mask of {len(items)} booleans, but X has "
                f"{n_features} features."
            )
        return set(np.flatnonzero(items).tolist())
    by_name = {name: position for position, name in enumerate(names or ())}
    positions = set()
    for item, is_flag in zip(items, are_flags, strict=True):
        if isinstance(item, str):
            if item not in by_name:
                lack = "no such column" if names else "no column names: give positions"
                raise ValueError(f"categorical_features names {str(item)!r}, but X has {lack}.")
            positions.add(by_name[item])
        elif isinstance(item, int | np.integer) and not is_flag and 0 <= item < n_features:
            positions.add(int(item))
        else:
            raise ValueError(
                f"categorical_features holds {item}, which is neither a column's name nor a "
                f"position from 0 to {n_features - 1}."
            )
    return positions
