"""What a model remembers of its training table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from jtree.table.matching import LevelIndex
from jtree_kernels.runtime.forks import cached_property

Kind = Literal["number", "boolean", "date", "datetime", "duration", "ordinal", "category"]


class _WithCaches:
    def __reduce__(self: Any) -> tuple[Any, ...]:
        """Fields only, so that a model pickles to the same bytes before and after it predicts."""
        return type(self), tuple(getattr(self, each.name) for each in fields(self))


@dataclass(frozen=True)
class Feature(_WithCaches):
    """How a column's values map to the numbers that thresholds and level lists refer to.

    | kind              | number                                          |
    |-------------------|-------------------------------------------------|
    | number, boolean   | the value                                       |
    | date              | days since 1970-01-01                           |
    | datetime          | `unit`s since 1970-01-01, in UTC if it has a zone |
    | duration          | `unit`s                                         |
    | ordinal, category | the position in `levels`                        |
    """

    kind: Kind = "number"
    # str, bool, int or float: as declared, or else sorted within each chunk of a warm start.
    levels: tuple[Any, ...] = ()
    unit: Literal["s", "ms", "us", "ns"] | None = None
    time_zone: str | None = None  # a name in the tz database
    is_empty: bool = False  # it had no value in fit, so no split uses it and any type may follow
    is_regularized: bool = False  # a level not seen in fit then has the position `len(levels)`

    @cached_property
    def index(self) -> LevelIndex:
        return LevelIndex(self.levels)


@dataclass(frozen=True)
class Schema(_WithCaches):
    features: tuple[Feature, ...]
    names: tuple[str, ...] | None  # None if the table's columns had no names
    # A frame's headings that are no names, such as integers: as text.
    headings: tuple[str, ...] | None = field(default=None, compare=False)
    # The columns that had missing values in fit. None if that is unknown, as in format 1.
    with_gaps: tuple[int, ...] | None = field(default=None, compare=False)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether an array of numbers needs no conversion."""
        return all(feature.kind in ("number", "boolean") for feature in self.features)

    @property
    def column_names(self) -> list[str]:
        """What exports call the columns: their headings, unless those only count or repeat."""
        n_features, headings = len(self.features), self.names or self.headings
        if headings is None or len(set(headings)) < n_features:
            return [f"feature_{index}" for index in range(n_features)]
        if self.names is None and is_numbering(headings):
            return [f"feature_{index}" for index in headings]
        return list(headings)

    def cite_column(self, index: int) -> str:
        """For messages, as in f"Column {...} of X": what `categorical_features` would take."""
        return cite_column(self.names or self.headings, index, self.names is not None)


def is_numbering(headings: Sequence[str]) -> bool:
    """Whether these are the headings that pandas gives to columns that have none."""
    return all(heading == str(index) for index, heading in enumerate(headings))


def cite_column(headings: Sequence[Any] | None, index: int, are_names: bool) -> str:
    if headings is None:
        return str(index)
    text = str(headings[index])
    if headings.count(headings[index]) > 1:
        return str(index)
    if are_names or (text.isdecimal() and index != int(text) < len(headings)):
        return repr(text)  # bare, such a number would read as another column's position
    return text
