"""How each database spells names, constants and the test of one column."""

from __future__ import annotations

import datetime as dt
import math
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from jtree.export.splits import Condition
from jtree.export.values import nanoseconds
from jtree.table import Feature


class Dialect:
    """What DuckDB and PostgreSQL have in common."""

    name: str
    max_nested_cases: int
    max_operator_depth = 900  # both SQLite and DuckDB stop at 1,000
    nests_sums = True  # each term makes a sum one operator deeper

    def identifier(self, name: str) -> str:
        return self._quote(name, '"')

    def identity(self, name: str) -> Any:
        """Names with equal identities mean the same column."""
        return name.encode(errors="replace").lower()  # these engines fold ASCII letters only

    def _quote(self, text: str, mark: str) -> str:
        if "\0" in text:
            raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
        return mark + text.replace(mark, mark * 2) + mark

    def text(self, text: str) -> str:
        return self._quote(text, "'")

    def double(self, number: float) -> str:
        """A constant that is read as exactly this float64, never as a decimal or a float32."""
        return f"'{float(number)!r}'::float8"

    def constant(self, value: Any) -> str:
        """A level or a label."""
        if isinstance(value, np.datetime64):
            value = value.astype("M8[D]" if value.dtype == "M8[D]" else "M8[us]").item()
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bool | np.bool_):
            return "TRUE" if value else "FALSE"
        if isinstance(value, Integral) and not isinstance(value, np.timedelta64):
            return str(int(value))
        if isinstance(value, Decimal) and value.is_finite():
            return f"{value:f}"
        if isinstance(value, float | np.floating):
            return self.double(float(value))
        if isinstance(value, dt.date):
            return self._time_constant(value)
        raise ValueError(
            f"{value!r}, of type {type(value).__name__}, cannot be written in SQL for {self.name}."
        )

    def _time_constant(self, value: dt.date) -> str:
        if not isinstance(value, dt.datetime):
            return f"DATE '{value}'"
        return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value}'"

    def total(self, terms: list[str]) -> str:
        """The terms added up from first to last."""
        return "\n  + ".join(terms)

    def vote(self, sums: list[str], labels: list[str]) -> str:
        """The label with the greatest sum; the first of equals."""
        # Not `CASE winner WHEN ...`, for which DuckDB copies all the sums once per class.
        pairs = ",\n".join(f"ARRAY[{total}, {-k}]" for k, total in enumerate(sums, 1))
        return f"(ARRAY[{', '.join(labels)}])[-CAST((GREATEST({pairs}))[2] AS INTEGER)]"

    def check_one_type(self, values: Any, subject: str) -> None:
        if len({isinstance(value, Real | Decimal) for value in values}) > 1:
            raise ValueError(f"{subject} mix numbers with other values, which {self.name} cannot.")

    def test(self, column: str, feature: Feature, side: Condition) -> str:
        """True just where the column holds one of a side's values; otherwise false or NULL."""
        if side.admits_no_value:
            return "FALSE"
        if feature.kind in ("ordinal", "category"):
            return self._level_test(column, feature, _levels_of(feature, side))
        if side.above is None and side.at_most is None:
            return self._is_known(column, feature)
        threshold = side.above if side.at_most is None else side.at_most
        assert threshold is not None
        value, limit = self._operands(column, feature, threshold)
        return f"{value} <= {limit}" if side.above is None else self._above(value, limit, feature)

    def _level_test(self, column: str, feature: Feature, levels: Any) -> str:
        listed = [self.constant(feature.levels[level]) for level in levels]
        if not listed:
            return "FALSE"
        return (
            f"{column} = {listed[0]}" if len(listed) == 1 else f"{column} IN ({', '.join(listed)})"
        )

    # These engines have a NaN, which is greater than infinity. To jtree it is missing.

    def _is_known(self, column: str, feature: Feature) -> str:
        if feature.kind == "number":
            return f"{column} <= {self.double(math.inf)}"
        return f"{column} IS NOT NULL"

    def _above(self, value: str, limit: str, feature: Feature) -> str:
        known = f" AND {self._is_known(value, feature)}" if feature.kind == "number" else ""
        return f"{value} > {limit}{known}"

    def _operands(self, column: str, feature: Feature, threshold: float) -> tuple[str, str]:
        if feature.kind == "number":
            return column, self.double(threshold)
        if feature.kind == "boolean":
            return f"CAST({column} AS INTEGER)", self.double(threshold)
        limit = nanoseconds(feature, _last_integer(threshold))
        if feature.kind == "duration":
            return column, self._interval(limit // 1000)
        return column, self._timestamp(limit, feature)

    def _interval(self, microseconds: int) -> str:
        days, rest = divmod(microseconds, 86_400_000_000)
        return f"INTERVAL '{days} days {rest // 10**6} seconds {rest % 10**6} microseconds'"

    def _timestamp(self, limit: int, feature: Feature) -> str:
        text = _iso_time(limit // 1000, "us")
        return f"TIMESTAMP '{text}'" if feature.time_zone is None else f"TIMESTAMPTZ '{text}+00'"


class PostgreSQL(Dialect):
    name = "PostgreSQL"
    max_nested_cases = 900

    def identity(self, name: str) -> Any:
        return name.encode(errors="replace")[:63]

    def text(self, text: str) -> str:
        # In a plain string a backslash depends on standard_conforming_strings; in E'' it does not.
        if "\\" in text:
            return "E" + self._quote(text.replace("\\", "\\\\"), "'")
        return super().text(text)


class DuckDB(Dialect):
    name = "DuckDB"
    max_nested_cases = 900
    nests_sums = False

    def total(self, terms: list[str]) -> str:
        # DuckDB takes minutes to plan a chain of several hundred additions.
        return "list_sum([" + ",\n  ".join(terms) + "])"

    def _interval(self, microseconds: int) -> str:
        return f"to_microseconds({microseconds})"

    def _timestamp(self, limit: int, feature: Feature) -> str:
        if feature.unit == "ns" and feature.time_zone is None:
            return f"TIMESTAMP_NS '{_iso_time(limit, 'ns')}'"
        return super()._timestamp(limit, feature)


class SQLite(Dialect):
    """Dates and times are ISO 8601 text."""

    name = "SQLite"
    # Before 3.46 the parser's stack holds 100 symbols: six per CASE, and the rest for the longest
    # test and the query around it.
    max_nested_cases = 12

    def identifier(self, name: str) -> str:
        # SQLite takes a name in double quotes for a string if there is no such column.
        return self._quote(name, "`")

    def double(self, number: float) -> str:
        if math.isinf(number):
            return "9e999" if number > 0 else "-9e999"
        # SQLite's reading of decimals is not correctly rounded: it misses the odd shortest form,
        # and many numbers with extreme exponents. Scaling by a power of two is exact.
        scaling = ""
        while 0 < abs(number) < 1e-60:
            number, scaling = number * 2.0**62, scaling + f" / {2**62}"
        while abs(number) > 1e60:
            number, scaling = number / 2.0**62, scaling + f" * {2**62}"
        shortest = repr(float(number))
        text = shortest if Decimal(shortest) == Decimal(number) else f"{number:.17e}"
        return f"({text}{scaling})" if scaling else text

    def _time_constant(self, value: dt.date) -> str:
        return f"'{value}'"

    def vote(self, sums: list[str], labels: list[str]) -> str:
        # Without arrays, each sum has to stand twice. MAX takes about 100 arguments at most, and
        # with only one it is the aggregate, so each call also gets a 0.
        groups = [",\n".join(sums[k : k + 99]) for k in range(0, len(sums), 99)]
        while len(groups) > 1:
            calls = [f"MAX(0, {group})" for group in groups]
            groups = [", ".join(calls[k : k + 99]) for k in range(0, len(calls), 99)]
        pairs = zip(sums, labels, strict=True)
        whens = "".join(f"\nWHEN {total} THEN {label}" for total, label in pairs)
        return f"CASE MAX(0, {groups[0]}){whens}\nEND"

    def check_one_type(self, values: Any, subject: str) -> None:
        """A column can hold values of any type."""

    def _is_known(self, column: str, feature: Feature) -> str:
        return f"{column} IS NOT NULL"  # SQLite stores NaN as NULL

    def _above(self, value: str, limit: str, feature: Feature) -> str:
        return f"{value} > {limit}"

    def _operands(self, column: str, feature: Feature, threshold: float) -> tuple[str, str]:
        if feature.kind in ("number", "boolean"):
            # The cast rounds large integers as jtree does, and reads numbers that are kept as text.
            return f"CAST({column} AS REAL)", self.double(threshold)
        if feature.kind == "duration":
            raise ValueError(
                f"SQLite has no type for the durations in {column}. Convert them to numbers, "
                "and fit again."
            )
        seconds, rest = divmod(nanoseconds(feature, _last_integer(threshold)), 10**9)
        if feature.kind == "date":
            return f"julianday({column})", f"julianday('{_iso_time(seconds, 's')}')"
        # julianday knows zones but keeps only milliseconds, so the fraction comes from the text.
        fraction = f"('0' || substr({column}, 20))"
        elapsed = f"(julianday({column}) - julianday('{_iso_time(seconds, 's')}')) * 86400"
        return f"round({elapsed} - {fraction}) + {fraction}", f"0.{rest:09}"


DIALECTS = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL()}


def _levels_of(feature: Feature, side: Condition) -> Any:
    if side.levels is not None:
        return sorted(side.levels)
    return [
        level
        for level in range(len(feature.levels))
        if (side.above is None or level > side.above)
        and (side.at_most is None or level <= side.at_most)
    ]


def _last_integer(threshold: float) -> float | int:
    """Past 2**53, the greatest integer that still rounds to a float64 of at most `threshold`."""
    if abs(threshold) < 2**53:
        return threshold
    halfway = (int(threshold) + int(math.nextafter(threshold, math.inf))) // 2
    return halfway if float(halfway) <= threshold else halfway - 1


def _iso_time(count: int, unit: Any) -> str:
    text = str(np.datetime64(count, unit)).replace("T", " ")
    return text.rstrip("0").rstrip(".") if "." in text else text
