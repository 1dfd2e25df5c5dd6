"""SQL that reads a database's column as `predict` reads a table's, and tests it."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from jtree.export.splits import Condition
from jtree.export.sql_dialects import Dialect, TimeType
from jtree.export.values import nanoseconds
from jtree.table import Feature
from jtree.table.levels import level_spellings
from jtree.table.spelling import Level, plain_spelling, spells_time

_TO_THE_NANOSECOND = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}(?!000)\d{3}")


class SqlColumn(ABC):
    reads_times = False

    def __init__(self, sql: Dialect, name: str, feature: Feature) -> None:
        self.sql, self.name, self.feature = sql, sql.identifier(name), feature

    def test(self, side: Condition) -> str:
        """True just where the column holds one of a side's values; otherwise false or NULL."""
        return self.sql.false if side.admits_no_value else self._test(side)

    @abstractmethod
    def _test(self, side: Condition) -> str: ...


class SqlColumns(dict[int, SqlColumn]):
    """By number. Each is made when a split first needs it, so an unused one is never refused."""

    def __init__(self, sql: Dialect, names: list[str], features: Sequence[Feature]) -> None:
        self.sql, self._names, self._features = sql, names, features
        self._n_named = Counter(map(sql.identity, names))

    def __missing__(self, number: int) -> SqlColumn:
        sql, name = self.sql, self._names[number]
        if self._n_named[identity := sql.identity(name)] > 1:
            twins = [other for other in self._names if sql.identity(other) == identity]
            raise ValueError(
                f"{sql.name} cannot tell the columns {twins} apart: pass other feature_names."
            )
        self[number] = _sql_column(sql, name, self._features[number])
        return self[number]


def _sql_column(sql: Dialect, name: str, feature: Feature) -> SqlColumn:
    if feature.kind in ("ordinal", "category"):
        return _Levels(sql, name, feature)
    return (_Numbers if feature.kind in ("number", "boolean") else _Times)(sql, name, feature)


class _Numbers(SqlColumn):
    def _test(self, side: Condition) -> str:
        value = self.sql.boolean(self.name) if self.feature.kind == "boolean" else self.name
        if side.at_most is not None:
            return self.sql.compare_number(value, "<=", side.at_most)
        # Above infinity lie NaN in DuckDB and PostgreSQL, and text in SQLite. Both are missing.
        is_known = self.sql.compare_number(value, "<=", math.inf)
        if side.above is None:
            return is_known
        return f"{self.sql.compare_number(value, '>', side.above)} AND {is_known}"


class _Times(SqlColumn):
    reads_times = True

    def _test(self, side: Condition) -> str:
        feature = self.feature
        kind: TimeType = "TIMESTAMP" if feature.time_zone is None else "TIMESTAMPTZ"
        if feature.kind == "duration":
            kind = "INTERVAL"
        threshold = side.above if side.at_most is None else side.at_most
        if threshold is None:
            return f"{self.sql.time(self.name, kind)} IS NOT NULL"
        limit = nanoseconds(feature, _last_integer(threshold))
        value, constant = self.sql.time_operands(self.name, kind, limit, feature.unit == "ns")
        return f"{value} {'<=' if side.above is None else '>'} {constant}"


class _Levels(SqlColumn):
    """A level is matched in each spelling that `predict` takes, in a column of any type."""

    def __init__(self, sql: Dialect, name: str, feature: Feature) -> None:
        super().__init__(sql, name, feature)
        levels = feature.levels
        self._spellings = [level_spellings(feature, k) for k in range(len(levels))]
        self._has_text = any(isinstance(level, str) for level in levels)
        if self._has_text:
            self._drop_ambiguous_booleans()
        times = {k: time for k, level in enumerate(levels) if (time := self._time(level))}
        # An ordered column may declare one time twice. Each level then has only its own text.
        counts = Counter(times.values())
        self._times = {k: time for k, time in times.items() if counts[time] == 1}
        self.reads_times = bool(self._times)
        self._is_plain = not times and all(len(each) == 1 for each in self._spellings)
        if levels and all(isinstance(level, str) and level.endswith(" s") for level in levels):
            for _, microseconds in times.values():  # they came from a column of durations
                sql.check_duration(self.name, 1000 * microseconds)

    def _drop_ambiguous_booleans(self) -> None:
        """SQLite stores True as 1. If that is a level too, it stands for itself."""
        taken = {str(value) for each in self._spellings for value in each}
        for each in self._spellings:
            each[:] = [v for v in each if type(v) is not bool or self.sql.as_text(v) not in taken]

    def _time(self, level: Level) -> tuple[bool, int] | None:
        """Whether a level that spells a time is a duration, and its microseconds."""
        if not isinstance(level, str):
            return None
        if not _TO_THE_NANOSECOND.fullmatch(level):
            if not spells_time(level):
                return None
            if not (plain := plain_spelling(level)).endswith(" s"):
                return False, int(np.datetime64(plain, "us").astype(np.int64))
            if (microseconds := Decimal(plain.removesuffix(" s")).scaleb(6)) == int(microseconds):
                return True, int(microseconds)
        raise ValueError(
            f"The level {level!r} of {self.name} is finer than a microsecond, which SQL cannot "
            "match. Round the column, or do not declare it categorical, and fit again."
        )

    def _positions(self, side: Condition) -> list[int]:
        if side.levels is not None:
            return sorted(side.levels)
        return [
            position
            for position in range(len(self.feature.levels))
            if (side.above is None or position > side.above)
            and (side.at_most is None or position <= side.at_most)
        ]

    def _test(self, side: Condition) -> str:
        positions = self._positions(side)
        tests = [test for test in self._by_value(positions) + self._by_time(positions) if test]
        is_listed = f"({' OR '.join(tests)})" if len(tests) > 1 else "".join(tests)
        if not side.negated:
            return is_listed or self.sql.false
        is_known = f"{self.name} IS NOT NULL"
        if not self._has_text and self.sql.has_types:  # a column of floats may hold NaN
            is_known = f"lower(CAST({self.name} AS text)) NOT IN ('nan', '-nan')"
        return f"{is_known} AND ({is_listed}) IS NOT {self.sql.true}" if tests else is_known

    def _by_value(self, positions: list[int]) -> list[str]:
        sql, name = self.sql, self.name
        values = [value for position in positions for value in self._spellings[position]]
        texts = [value for value in values if isinstance(value, str)]
        others = [value for value in values if not isinstance(value, str)]
        if not self._has_text:
            return [_among(name, map(sql.constant, others if sql.has_types else others + texts))]
        as_text = f"CAST({name} AS text)"
        tests = [
            _among(name if self._is_plain and sql.has_types else as_text, map(sql.text, texts))
        ]
        # A column of numbers holds the level "007" as 7, which as text would be another value.
        if numbers := sorted({sql.as_text(value) for value in others} - set(texts)):
            tests.append(f"NOT {sql.is_text(name)} AND {_among(as_text, map(sql.text, numbers))}")
        return tests

    def _by_time(self, positions: list[int]) -> list[str]:
        times = [self._times[position] for position in positions if position in self._times]
        tests = []
        for kind in self.sql.time_types:
            counts = [count for is_duration, count in times if is_duration == (kind == "INTERVAL")]
            constants = [self.sql.time_constant(count, kind) for count in counts]
            tests.append(_among(self.sql.level_time(self.name, kind), constants))
        return tests


def _among(value: str, constants: Iterable[str]) -> str:
    """Empty for no constants."""
    listed = list(dict.fromkeys(constants))
    if len(listed) > 1:
        return f"{value} IN ({', '.join(listed)})"
    return f"{value} = {listed[0]}" if listed else ""


def _last_integer(threshold: float) -> float | int:
    """Past 2**53, the greatest integer that still rounds to a float64 of at most `threshold`."""
    if abs(threshold) < 2**53:
        return threshold
    halfway = (int(threshold) + int(math.nextafter(threshold, math.inf))) // 2
    return halfway if float(halfway) <= threshold else halfway - 1
