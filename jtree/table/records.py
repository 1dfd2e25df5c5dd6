"""Rows that come as dicts, as a service receives them: matched to the columns by name."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from scipy import sparse

from jtree.table.column import shown
from jtree.table.frames import Source
from jtree.table.schema import Feature, Schema
from jtree.table.spelling import plain_spelling
from jtree.table.time_text import parse_time
from jtree_kernels.contract import Table

# A cell's number. It raises KeyError for a value that only a column's reader can judge.
CellReader = Callable[[Any], float]

_MOST_BY_CELL = 16  # rows; more are read faster a column at a time
_MOST_NAMED = 5
_NUMBERS = frozenset({float, bool, np.float64, np.float32, np.int64, np.int32})
_EPOCH, _DAY, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(1), dt.timedelta(microseconds=1)


def reader_for(schema: Schema) -> RecordReader:
    """Made once, and kept beside the schema's other caches."""
    if (reader := vars(schema).get("record_reader")) is None:
        reader = vars(schema)["record_reader"] = RecordReader(schema)
    return reader


def as_records(X: Any) -> Sequence[Mapping[Any, Any]] | None:
    """A dict or a list of dicts as a list; None for any other table."""
    if isinstance(X, list | tuple):
        return X if X and isinstance(X[0], Mapping) else None
    return [X] if isinstance(X, Mapping) and not sparse.issparse(X) else None  # DOK is a dict


class RecordReader:
    """Reads the dicts for one schema."""

    def __init__(self, schema: Schema) -> None:
        headings = schema.names or schema.headings
        if headings is None or len(set(headings)) < len(headings):
            raise TypeError(
                "X holds dicts, but the model was fitted without a name for each column. Pass "
                "each row as a list of values, in the order of the columns."
            )
        self._headings = headings
        self._pick = itemgetter(*headings, headings[0])  # with one key it would give no tuple
        self._readers = list(map(_cell_reader, schema.features))
        n_levels = [len(each.levels) * (each.kind == "category") for each in schema.features]
        self._n_levels = np.array(n_levels, np.int32)
        self._nullable = np.zeros(len(n_levels), np.bool_)

    def rows(self, records: Sequence[Any]) -> list[Sequence[Any]]:
        """Each record's values, in the order of the columns."""
        try:
            if set(map(type, records)) == {dict}:  # others, as a defaultdict, may invent values
                return [self._pick(record)[:-1] for record in records]
        except KeyError:
            pass
        return [self._by_text(record, number) for number, record in enumerate(records)]

    def _by_text(self, record: Any, number: int) -> list[Any]:
        """A heading is its text, so the key 2019 stands for the column "2019"."""
        if not isinstance(record, Mapping):
            raise TypeError(f"Row {number} of X is {shown(record)}, but row 0 is a dict.")
        values = {str(key): value for key, value in record.items()}
        if absent := [heading for heading in self._headings if heading not in values]:
            plain = {plain_spelling(key): value for key, value in values.items()}
            values |= {key: plain[text] for key in absent if (text := plain_spelling(key)) in plain}
        if absent := [heading for heading in absent if heading not in values]:
            more = f" and {len(absent) - _MOST_NAMED} more" * (len(absent) > _MOST_NAMED)
            raise ValueError(
                f"Row {number} of X has no key for {', '.join(map(repr, absent[:_MOST_NAMED]))}"
                f"{more}. Every column of the fit needs one: give None for a missing value."
            )
        return [values[heading] for heading in self._headings]

    def source(self, rows: list[Sequence[Any]]) -> Source:
        columns = [np.fromiter(cells, object, len(rows)) for cells in zip(*rows, strict=True)]
        return Source((len(rows), len(columns)), self._headings, None, columns)

    def plain_table(self, rows: list[Sequence[Any]]) -> Table | None:
        """A short cut for a few rows of everyday values; None for any others."""
        if len(rows) > _MOST_BY_CELL:
            return None
        try:
            grid = np.array(
                [[read(x) for read, x in zip(self._readers, row, strict=True)] for row in rows],
                np.float64,
            )
        except KeyError:
            return None
        return Table(grid, self._n_levels, self._nullable)


def _cell_reader(feature: Feature) -> CellReader:
    if feature.is_empty:
        return lambda value: math.nan
    if feature.kind in ("number", "boolean"):
        return _read_number
    return (
        _level_reader(feature) if feature.kind in ("category", "ordinal") else _time_reader(feature)
    )


def _read_gap(value: Any) -> float:
    if value is None or (type(value) is float and value != value):
        return math.nan
    raise KeyError


def _read_number(value: Any) -> float:
    if type(value) in _NUMBERS or (type(value) is int and abs(value) < 2**63):
        return value
    return _read_gap(value)


def _level_reader(feature: Feature) -> CellReader:
    of_new_level = len(feature.levels) if feature.is_regularized else math.nan
    find_equal = feature.index.find_equal

    def read(value: Any) -> float:
        if type(value) in (str, int, bool) and (position := find_equal(value)) is not None:
            return position
        if type(value) is str:
            position = int(feature.index.find([value])[0])
            return of_new_level if position < 0 else position
        return _read_gap(value)

    return read


def _time_reader(feature: Feature) -> CellReader:
    unit = {None: _DAY, "us": _MICROSECOND}.get(feature.unit)
    epoch = _EPOCH if feature.time_zone is None else _EPOCH.replace(tzinfo=dt.UTC)

    def read(value: Any) -> float:
        time = parse_time(value) if type(value) is str else value
        if type(time) is dt.date:
            time = dt.datetime.combine(time, dt.time())
        if unit and feature.kind != "duration" and type(time) is dt.datetime:
            if (time.tzinfo is None) == (epoch.tzinfo is None):
                count, rest = divmod(time - epoch, unit)
                if not rest:
                    return float(count)
        elif unit and feature.kind == "duration" and type(time) is dt.timedelta:
            return float(time // unit)
        return _read_gap(value)

    return read
