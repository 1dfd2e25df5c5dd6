"""Dates and times that a file's reader left as text, in the forms that have just one meaning."""

from __future__ import annotations

import datetime as dt
import re

_MOMENT = re.compile(
    r"""(\d{4}) ([-/]) (\d\d?) \2 (\d\d?)
    (?: [T ] (\d\d?) ( :\d\d (?: :\d\d (?: \.\d{1,6}0* )? )? )
        (?: [ ]? ( Z | UTC | [-+]\d\d (?: :?\d\d )? ) )? )?""",
    re.VERBOSE | re.ASCII,
)
# A time of day, or a duration as pandas ("2 days 13:45:00") and Python ("2 days, 13:45:00") write.
_CLOCK = re.compile(
    r"""(?: (-?\d{1,5}) [ ]days?,?[ ]\+? )?
    (\d{1,4}) : ([0-5]\d) (?: : ([0-5]\d) (?: \.(\d{1,6})0* )? )? (?: [ ]? ([AP])M )?""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)


def _parse_moment(text: str) -> dt.datetime | None:
    if (match := _MOMENT.fullmatch(text)) is None:
        return None
    try:
        return dt.datetime.fromisoformat(text)
    except ValueError:
        year, _, month, day, hour, rest, zone = match.groups("")
    clock = hour and f"T{hour:0>2}{rest}{zone.replace('UTC', 'Z')}"
    try:
        return dt.datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{clock}")
    except ValueError:  # no day in the calendar
        return None


def _parse_duration(text: str) -> dt.timedelta | None:
    if (match := _CLOCK.fullmatch(text)) is None:
        return None
    days, hours, minutes, seconds, fraction, half = match.groups("")
    hour = int(hours)
    if half:
        if days or not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if half in "Pp" else 0)
    elif not seconds and hour > 24:  # minutes and seconds, or a score
        return None
    whole = 3600 * hour + 60 * int(minutes) + int(seconds or 0)
    return dt.timedelta(int(days or 0), whole, int(fraction.ljust(6, "0")))


def parse_time(text: str) -> dt.datetime | dt.timedelta | None:
    """A date that starts with its year, a time of day or a duration; otherwise None."""
    text = text.strip()
    return _parse_moment(text) or _parse_duration(text)
