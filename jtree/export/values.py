"""The numbers inside a tree as the values that users have, and those as text."""

from __future__ import annotations

import datetime as dt
import math
from contextlib import suppress
from fractions import Fraction
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from jtree.table import Feature


def nanoseconds(feature: Feature, number: float | int) -> int:
    """A date's, datetime's or duration's number in nanoseconds, rounded down."""
    unit = np.timedelta64(1, feature.unit or "D") // np.timedelta64(1, "ns")
    return math.floor(Fraction(number) * int(unit))


def users_value(feature: Feature, number: float) -> Any:
    """The greatest value, to the microsecond, whose number is at most `number`."""
    if feature.kind == "number" or not math.isfinite(number):
        return number
    if feature.kind == "boolean":
        return number >= 1
    if feature.kind in ("ordinal", "category"):
        return feature.levels[min(max(math.floor(number), 0), len(feature.levels) - 1)]
    try:
        if feature.kind == "date":
            return dt.date(1970, 1, 1) + dt.timedelta(math.floor(number))
        span = dt.timedelta(microseconds=nanoseconds(feature, number) // 1000)
        return span if feature.kind == "duration" else _moment(span, feature.time_zone)
    except OverflowError:  # Python's years end at 9999
        scalar: Any = np.timedelta64 if feature.kind == "duration" else np.datetime64
        return scalar(int(np.clip(number // 1, -9e18, 9e18)), feature.unit or "D")


def _moment(since_epoch: dt.timedelta, zone: str | None) -> dt.datetime:
    if zone is None:
        return dt.datetime(1970, 1, 1) + since_epoch
    moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + since_epoch
    # A loaded model may name a zone that is not installed. The same moment in UTC is still true.
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        moment = moment.astimezone(ZoneInfo(zone))
    return moment


def number_text(number: float, decimals: int | None, padded: bool = False) -> str:
    """With `decimals` None, the shortest text that reads back as the same number."""
    if decimals is None or not abs(number) < 1e16:
        return repr(float(number)).removesuffix(".0")
    if 0 < abs(number) < 10.0 ** min(1 - decimals, -1):  # rounding would leave a digit or none
        return f"{number:.{max(decimals, 2)}g}"
    text = f"{number:.{decimals}f}"
    return text if padded or not decimals else text.rstrip("0").rstrip(".")


def printable(value: Any) -> str:
    """Control characters become visible escapes. Line breaks and all kinds of space stay."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in "\n\xa0\u200c\u200d\u3000" else repr(c)[1:-1] for c in text
    )


def one_line(text: str) -> str:
    return text.replace("\n", "\\n")
