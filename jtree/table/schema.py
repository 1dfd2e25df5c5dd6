"""What a model remembers of its training table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["number", "boolean", "date", "datetime", "duration", "ordinal", "category"]


@dataclass(frozen=True)
class Feature:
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
    levels: tuple[Any, ...] = ()  # Python scalars: sorted, or in the declared order if ordinal
    unit: Literal["s", "ms", "us", "ns"] | None = None
    time_zone: str | None = None


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    names: tuple[str, ...] | None  # None if the table's columns had no names
