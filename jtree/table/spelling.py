"""When two values are the same: the one rule for levels, labels and headings.

A value changes type and spelling on its way through files and arrays. Two values are the same if
they have the same `plain_spelling`. That unites only what programs write for one value, so codes
such as "007", "1.10" and "1e3" stay apart from "7", "1.1" and "1000", and "True" from "1".
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jtree.table.column import (
    COMPLEX,
    DURATIONS,
    MOMENTS,
    CellTypeError,
    ColumnError,
    is_number,
    numpy_time,
)
from jtree.table.time_text import parse_time

Level = str | bool | int | float

BOOLEANS = {
    **dict.fromkeys(("True", "true", "TRUE"), True),
    **dict.fromkeys(("False", "false", "FALSE"), False),
}
# All text that may not be its own plain spelling.
_RESPELLED = re.compile(
    rf"""(?= [-(\[TtFf] | \d++[-./: ] ) (?:  # most text fails at once
      (?P<boolean> {"|".join(BOOLEANS)} )
    | (?P<whole> 0 | -?[1-9]\d*+ ) \.0
    | (?P<time> (?: \d{{4}}[-/]\d\d?[-/]\d | (?:\d++:)?\d\d:\d\d | -?\d++[ ]day ) (?:.{{0,30}}\S)? )
    | (?P<interval> [(\[] [-\d.einf]++ ,[ ] [-\d.einf]++ [)\]] ) )""",
    re.VERBOSE | re.ASCII,
)
_POINT_ZERO = re.compile(r"\.0\b")
_WHOLE_BOUND = re.compile(r"(?<=[(\[ ])-?\d+(?=[,)\]])")
_SECONDS = re.compile(r"-?\d[-+.e\d]* s")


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


def parse_number(value: Any) -> Any:
    """A number, or text that is one beyond doubt; otherwise None."""
    if not isinstance(value, str):
        return value if is_number(value) else None
    try:
        return None if "_" in value else int(value) if value.isdigit() else float(value)
    except ValueError:
        return None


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


def respellings(levels: Sequence[Level]) -> dict[Level, str]:
    """The plain spelling of each level that has another. Ordinary text costs one failed match."""
    texts: Any = levels
    plains: dict[Level, str] = {}
    if set(map(type, levels)) != {str}:
        texts = [level for level in levels if isinstance(level, str)]
        plains = {level: plain_spelling(level) for level in levels if not isinstance(level, str)}
    for text in filter(_RESPELLED.fullmatch, texts):
        if (plain := plain_spelling(text)) != text:
            plains[text] = plain
    return plains


def united(levels: list[Level]) -> list[Level]:
    """The levels, with all that are the same in one of their spellings, whatever their order.

    That is a number or a boolean if there is one, since text that reads as it may be ambiguous;
    otherwise the shortest text.
    """
    if set(map(type, levels)) <= {int, bool} or not (plains := respellings(levels)):
        return levels
    spelled = list(map(plains.get, levels, levels))
    if len(set(spelled)) == len(levels):
        return levels
    chosen: dict[Level, Level] = {}
    for level, plain in zip(levels, spelled, strict=True):
        rival = chosen.setdefault(plain, level)
        if rival is not level:
            chosen[plain] = min(rival, level, key=_preference)
    return list(map(chosen.__getitem__, spelled))


def _preference(level: Level) -> tuple[bool, int, str]:
    return isinstance(level, str), len(str(level)), str(level)


def spells_time(level: Level) -> bool:
    """Whether a level is a date, a time or a duration, which has no end of spellings."""
    if not isinstance(level, str):
        return False
    match = _RESPELLED.fullmatch(level)
    return bool(_SECONDS.fullmatch(level) or (match and parse_time(level) is not None))


def usual_spellings(level: Level) -> list[Level]:
    """Values that programs write for a level, other than a time. Some may repeat it."""
    plain = plain_spelling(level)
    if plain in BOOLEANS:
        return [*(text for text in BOOLEANS if text.capitalize() == plain), BOOLEANS[plain]]
    if (number := parse_number(plain)) is not None and number == number:
        is_whole = plain_spelling(f"{plain}.0") == plain
        return [plain, f"{plain}.0", int(plain)] if is_whole else [plain, as_level(number)]
    with_points = _WHOLE_BOUND.sub(r"\g<0>.0", plain)
    return [plain, with_points] if plain_spelling(with_points) == plain else [plain]
