"""How each database spells names and constants, and reads numbers and times."""

from __future__ import annotations

import datetime as dt
import math
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np

from jtree.table.labels import label_text, python_label

TimeType = Literal["TIMESTAMP", "TIMESTAMPTZ", "INTERVAL"]

_DAY = 86_400 * 10**9  # nanoseconds
_MOST_POWER = 700
# The text that counts as a time among levels. Databases read more, such as "1 month" as 30 days.
_DATE = "[1-9][0-9]{3}[-/](0?[1-9]|1[0-2])[-/](0?[1-9]|[12][0-9]|3[01])"
_CLOCK = "[0-9]{1,4}:[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_LEVEL_PATTERNS = {
    "TIMESTAMP": f"{_DATE}([T ]{_CLOCK})?",
    "TIMESTAMPTZ": f"{_DATE}[T ]{_CLOCK} ?(Z|UTC|[-+][0-9:]+)",
    "INTERVAL": f"(-?[0-9]{{1,5}} days?,? [+]?)?{_CLOCK}",
}


class Dialect:
    """What DuckDB and PostgreSQL have in common."""

    name: str
    max_nested_cases: int
    nesting_of_times = 0  # how many of those the reading of a time may take
    max_operator_depth = 900  # both SQLite and DuckDB stop at 1,000
    nests_sums = True  # each term makes a sum one operator deeper
    has_types = True  # all values of a column, or of a CASE, are of one type
    true, false = "TRUE", "FALSE"
    time_types: tuple[TimeType, ...] = ("TIMESTAMP", "TIMESTAMPTZ", "INTERVAL")

    def identifier(self, name: str) -> str:
        if not name:
            raise ValueError(f"{self.name} has no column without a name: pass feature_names.")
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
        """A level or a label. One that SQL has no type for, such as an interval, is its text."""
        value = _python_time(value)
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bool):
            return self.true if value else self.false
        if isinstance(value, int):
            return str(int(value))
        if isinstance(value, Decimal) and value.is_finite():
            return f"{value:f}"
        if isinstance(value, float):
            return self.double(value)
        if isinstance(value, bytes):
            return self._bytes(value)
        if isinstance(value, dt.date | dt.time | dt.timedelta):
            return self._time_label(value)
        return self.text(label_text(value))

    def _bytes(self, value: bytes) -> str:
        return f"decode('{value.hex()}', 'hex')"

    def _time_label(self, value: dt.date | dt.time | dt.timedelta) -> str:
        if isinstance(value, dt.timedelta):
            return self._interval(value // dt.timedelta(microseconds=1))
        if isinstance(value, dt.datetime | dt.time):
            kind = "TIME" if isinstance(value, dt.time) else "TIMESTAMP"
            return f"{kind}{'TZ' if value.tzinfo else ''} '{value}'"
        return f"DATE '{value}'"

    def _interval(self, microseconds: int) -> str:
        # Under IntervalStyle=sql_standard, a leading minus would apply to fields without a sign.
        days, rest = divmod(microseconds, _DAY // 1000)
        return f"INTERVAL '{days} days +{rest // 10**6} seconds +{rest % 10**6} microseconds'"

    def total(self, terms: list[str]) -> str:
        """The terms added up from first to last."""
        return "\n  + ".join(terms)

    def exp(self, power: str) -> str:
        """Within the range that PostgreSQL takes without an error."""
        return f"exp(GREATEST(LEAST({power}, {_MOST_POWER}), -{_MOST_POWER}))"

    def vote(self, sums: list[str], labels: list[str]) -> str:
        """The label with the greatest sum; the first of equals."""
        # Not `CASE winner WHEN ...`, for which DuckDB copies all the sums once per class.
        pairs = ",\n".join(f"ARRAY[{total}, {-k}]" for k, total in enumerate(sums, 1))
        return f"(ARRAY[{', '.join(labels)}])[-CAST((GREATEST({pairs}))[2] AS INTEGER)]"

    def check_labels(self, labels: Any) -> None:
        if self.has_types and len({isinstance(label, Real | Decimal) for label in labels}) > 1:
            raise ValueError(f"The labels mix numbers with other values, which {self.name} cannot.")

    def _is_of(self, column: str, kind: TimeType | Literal["text"]) -> str:
        """Whether the column's own type is one for such values."""
        raise NotImplementedError

    def is_text(self, column: str) -> str:
        return self._is_of(column, "text")

    def as_text(self, value: bool | int | float | str) -> str:
        """What casting a number or a boolean to text gives."""
        return self.constant(value).lower() if isinstance(value, bool) else str(value)

    def boolean(self, column: str) -> str:
        """A column of booleans as 0 and 1."""
        return f"CAST({column} AS INTEGER)"

    def compare_number(self, value: str, operator: str, threshold: float) -> str:
        return f"{value} {operator} {self.double(threshold)}"

    def check_duration(self, column: str, nanoseconds: int) -> None:
        """Refuse a duration that the database cannot hold."""

    def _readable(self, text: str, kind: str) -> str:
        """Text that spells a time, as the database's cast must have it."""
        raise NotImplementedError

    def _needs_text(self, column: str, kind: str) -> str:
        return self.is_text(column)

    def time(self, column: str, kind: str) -> str:
        """Times, also from text. Blank text is NULL, and text that is no time an error."""
        text = self._readable(f"NULLIF({_trimmed(column)}, '')", kind)
        return (
            f"CASE WHEN {self._needs_text(column, kind)} THEN CAST({text} AS {kind}) "
            f"ELSE CAST({column} AS {kind}) END"
        )

    def time_operands(
        self, column: str, kind: TimeType, limit: int, has_nanoseconds: bool
    ) -> tuple[str, str]:
        """The two sides of a comparison between a column and a time in nanoseconds."""
        return self._comparable(self.time(column, kind)), self.time_constant(limit // 1000, kind)

    def level_time(self, column: str, kind: TimeType) -> str:
        """The values of a categorical column that are such times; NULL for the rest."""
        text = _trimmed(column)  # an enum casts to nothing else
        is_spelled = f"{text} ~ '^({_LEVEL_PATTERNS[kind]})$'"
        return self._comparable(
            f"CASE WHEN {self._is_of(column, kind)} THEN CAST({text} AS {kind}) "
            f"WHEN {is_spelled} THEN CAST({self._readable(text, kind)} AS {kind}) END"
        )

    def _comparable(self, time: str) -> str:
        return time

    def time_constant(self, microseconds: int, kind: TimeType) -> str:
        """What to compare a column's times with."""
        if kind == "INTERVAL":
            return self._interval(microseconds)
        return f"{kind} '{_iso_time(microseconds, 'us')}{'+00' * (kind == 'TIMESTAMPTZ')}'"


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

    def _is_of(self, column: str, kind: TimeType | Literal["text"]) -> str:
        others = {"text": ",varchar,bpchar", "TIMESTAMP": ",date", "INTERVAL": ",time"}
        return f"pg_typeof({column}) = ANY('{{{kind.lower()}{others.get(kind, '')}}}'::regtype[])"

    def _readable(self, text: str, kind: str) -> str:
        if kind != "INTERVAL":
            return text
        return f"regexp_replace({text}, 'days?,? [+]?', 'days +')"  # for the reason in _interval


class DuckDB(Dialect):
    name = "DuckDB"
    max_nested_cases = 900
    nests_sums = False

    def total(self, terms: list[str]) -> str:
        # DuckDB takes minutes to plan a chain of several hundred additions.
        return "list_sum([" + ",\n  ".join(terms) + "])"

    def _bytes(self, value: bytes) -> str:
        return f"from_hex('{value.hex()}')"

    def _interval(self, microseconds: int) -> str:
        return f"to_microseconds({microseconds})"

    def _is_of(self, column: str, kind: TimeType | Literal["text"]) -> str:
        names = {"text": "VARCHAR", "TIMESTAMPTZ": "TIMESTAMP WITH TIME ZONE"}
        return f"typeof({column}) = '{names.get(kind, kind)}'"

    def _readable(self, text: str, kind: str) -> str:
        if kind == "TIMESTAMPTZ":
            return f"replace(replace({text}, ' +', '+'), ' -', '-')"
        return f"translate({text}, ',+', '')" if kind == "INTERVAL" else text

    def _needs_text(self, column: str, kind: str) -> str:
        if kind == "INTERVAL":  # there is no cast from TIME
            return f"NOT {self._is_of(column, 'INTERVAL')}"
        return self.is_text(column)

    def time_operands(
        self, column: str, kind: TimeType, limit: int, has_nanoseconds: bool
    ) -> tuple[str, str]:
        if kind == "TIMESTAMP" and has_nanoseconds:
            return self.time(column, "TIMESTAMP_NS"), f"TIMESTAMP_NS '{_iso_time(limit, 'ns')}'"
        return super().time_operands(column, kind, limit, has_nanoseconds)

    def _comparable(self, time: str) -> str:
        return f"epoch_us({time})"  # an interval's days and hours may differ in sign

    def time_constant(self, microseconds: int, kind: TimeType) -> str:
        return str(microseconds)


class SQLite(Dialect):
    """Dates and times are ISO 8601 text."""

    name = "SQLite"
    # Before 3.46 the parser's stack holds 100 symbols: six per CASE, and the rest for the longest
    # test and the query around it.
    max_nested_cases = 12
    nesting_of_times = 2
    has_types = False
    true, false = "1", "0"  # a column named TRUE or FALSE would take the keyword's place
    time_types = ("TIMESTAMPTZ", "INTERVAL")  # a time without a zone reads as one in UTC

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

    def _bytes(self, value: bytes) -> str:
        return f"x'{value.hex()}'"

    def _time_label(self, value: dt.date | dt.time | dt.timedelta) -> str:
        return f"'{value}'"

    def vote(self, sums: list[str], labels: list[str]) -> str:
        # Without arrays, each sum has to stand twice. MAX takes about 100 arguments at most, and
        # with only one it is the aggregate, so each call also gets minus infinity.
        groups = [",\n".join(sums[k : k + 99]) for k in range(0, len(sums), 99)]
        while len(groups) > 1:
            calls = [f"MAX(-9e999, {group})" for group in groups]
            groups = [", ".join(calls[k : k + 99]) for k in range(0, len(calls), 99)]
        pairs = zip(sums, labels, strict=True)
        whens = "".join(f"\nWHEN {total} THEN {label}" for total, label in pairs)
        return f"CASE MAX(-9e999, {groups[0]}){whens}\nEND"

    def exp(self, power: str) -> str:
        return f"exp({power})"

    def is_text(self, column: str) -> str:
        return f"typeof({column}) = 'text'"

    def boolean(self, column: str) -> str:
        return f"CASE lower({column}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {column} END"

    def compare_number(self, value: str, operator: str, threshold: float) -> str:
        # Beside a cast, text that spells a number is read as one. Other text, such as the blanks
        # of an imported CSV file, is greater than any number.
        limit = f"CAST({self.double(threshold)} AS REAL)"
        if not 2**53 <= abs(threshold) < math.inf:
            return f"{value} {operator} {limit}"
        is_number = self.compare_number(value, "<=", math.inf)
        return f"CAST({value} AS REAL) {operator} {limit} AND {is_number}"  # rounded, as by jtree

    def check_duration(self, column: str, nanoseconds: int) -> None:
        if not 0 <= nanoseconds < _DAY:
            raise ValueError(
                f"SQLite has no type for the durations in {column}, and reads only times of day. "
                "Convert them to numbers, and fit again."
            )

    def _days(self, column: str, kind: str, *otherwise: str) -> str:
        """The Julian day of text, to the millisecond. A time of day counts from 1970."""
        text = f"replace(trim({column}, ' UTC'), '/', '-')"
        texts = [f"'1970-01-01 ' || NULLIF(trim({column}), '')" if kind == "INTERVAL" else text]
        if kind == "TIMESTAMPTZ":  # julianday takes +01:00, but neither +01 nor +0100
            texts += f"{text} || ':00'", f"substr({text}, -2, -99) || ':' || substr({text}, -2)"
        readings = [*(f"julianday({each})" for each in texts), *otherwise]
        return f"COALESCE({', '.join(readings)})" if len(readings) > 1 else readings[0]

    def time(self, column: str, kind: str) -> str:
        # Text that julianday cannot read must not pass for a missing value. Only a trigger can
        # raise an error, but a bad JSON path does too, and is quoted in the message.
        complaint = f"json_extract('0', 'not an ISO 8601 time: ' || NULLIF(trim({column}), ''))"
        return self._days(column, kind, complaint)

    def _seconds(self, days: str, column: str, kind: str, since: int) -> tuple[str, str]:
        """The whole seconds since a moment; and the fraction, which must come from the text."""
        fraction = f"('0' || substr(trim({column}), {9 if kind == 'INTERVAL' else 20}))"
        elapsed = f"({days} - julianday('{_iso_time(since, 's')}')) * 86400"
        return f"round({elapsed} - {fraction})", fraction

    def time_operands(
        self, column: str, kind: TimeType, limit: int, has_nanoseconds: bool
    ) -> tuple[str, str]:
        if kind == "INTERVAL":
            self.check_duration(column, limit)
        seconds, rest = divmod(limit, 10**9)
        whole, fraction = self._seconds(self.time(column, kind), column, kind, seconds)
        return f"{whole} + {fraction}", f"0.{rest:09}"

    def level_time(self, column: str, kind: TimeType) -> str:
        whole, fraction = self._seconds(self._days(column, kind), column, kind, 0)
        return f"CAST({whole} AS INTEGER) * 1000000 + CAST(round({fraction} * 1e6) AS INTEGER)"

    def time_constant(self, microseconds: int, kind: TimeType) -> str:
        return str(microseconds)


DIALECTS = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL()}


def _trimmed(column: str) -> str:
    return f"trim(CAST({column} AS text))"


def _python_time(value: Any) -> Any:
    """A scalar as Python's own; also a time, unless that would drop its nanoseconds."""
    value = python_label(value)
    if not isinstance(value, np.datetime64 | np.timedelta64):
        return value
    coarse = value if value.dtype == "M8[D]" else value.astype(f"{value.dtype.kind}8[us]")
    return coarse.item() if coarse == value else value


def _iso_time(count: int, unit: Any) -> str:
    text = str(np.datetime64(count, unit)).replace("T", " ")
    return text.rstrip("0").rstrip(".") if "." in text else text
