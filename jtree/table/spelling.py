"""When two values are the same: the one rule for levels, labels and headings.

A value changes type and spelling on its way through files and arrays. Two values are the same if
they have the same `plain_spelling`. That unites only what programs write for one value, so codes
such as "007", "1.10" and "1e3" stay apart from "7", "1.1" and "1000", and "True" from "1".
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from jtree.table.column import COMPLEX, CellTypeError, ColumnError, is_number
from jtree.table.time_text import parse_time
from jtree.table.times import DURATIONS, MOMENTS, numpy_time

Level = str | bool | int | float

BOOLEANS = {
    **dict.fromkeys(("True", "true", "TRUE"), True),
    **dict.fromkeys(("False", "false", "FALSE"), False),
}
# All text that may not be its own plain spelling.
_RESPELLED = re.compile(
    rf"""(?P<boolean> {"|".join(BOOLEANS)} )
    | (?P<whole> 0 | -?[1-9]\d*+ ) \.0
    | (?P<time> (?: \d{{4}}[-/]\d\d?[-/]\d | (?:\d++:)?\d\d:\d\d | -?\d++[ ]day ) (?:.{{0,30}}\S)? )
    | (?P<interval> [(\[] [-\d.einf]++ ,[ ] [-\d.einf]++ [)\]] )""",
    re.VERBOSE | re.ASCII,
)
_POINT_ZERO = re.compile(r"\.0\b")


def as_level(value: Any) -> Level:
    """Any library's scalar as one that every file format can hold."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if is_number(value):
        return int(value) if abs(value) != np.inf and value == int(value) else float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, MOMENTS):
        return str(np.datetime_as_string(numpy_time(value), unit="auto"))
    if isinstance(value, DURATIONS):
        return f"{numpy_time(value) / np.timedelta64(1, 's')} s"
    if isinstance(value, complex | np.complexfloating):
        raise ColumnError(COMPLEX)
    text = str(value)
    if text == object.__repr__(value):  # an address, which would match nothing later
        raise CellTypeError(value)
    return text


def _plain_time(text: str) -> str:
    time = parse_time(text)
    if time is None:
        return text
    if isinstance(time, dt.timedelta):
        return f"{time.total_seconds()} s"
    iso = time.isoformat() if time.tzinfo is None else str(numpy_time(time))
    return iso.removesuffix(".000000").removesuffix("T00:00:00")


def plain_spelling(level: Level) -> str:
    """The text that all spellings of a value share."""
    if isinstance(level, float):
        narrow = np.float32(level)  # 0.1 is 0.10000000149... after a stay in float32
        return repr(float(str(narrow)) if float(narrow) == level else level)
    if not isinstance(level, str):
        return str(level)
    match = _RESPELLED.fullmatch(level)
    if match is None:
        return level
    if match.lastgroup == "boolean":
        return level.capitalize()
    if match.lastgroup == "time":
        return _plain_time(level)
    return _POINT_ZERO.sub("", level)


def respellings(texts: Iterable[str]) -> dict[str, str]:
    """The plain spelling of each text that has another. Ordinary text costs one failed match."""
    candidates = filter(_RESPELLED.fullmatch, texts)
    return {text: plain for text in candidates if (plain := plain_spelling(text)) != text}
