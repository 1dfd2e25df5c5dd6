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
_WHOLE_DAYS = re.compile(r"(-?\d{1,5}) days?", re.ASCII)


def _parse_moment(text: str) -> dt.datetime | None:
    if (match := _MOMENT.fullmatch(text)) is None:
        return None
    year, _, month, day, hour, rest, zone = match.groups()
    iso = f"{year}-{month.zfill(2)}-{day.zfill(2)}"
    if hour:
        iso += f"T{hour.zfill(2)}{rest}{'Z' if zone == 'UTC' else zone or ''}"
    try:
        return dt.datetime.fromisoformat(iso)
    except ValueError:  # no day in the calendar
        return None


def _parse_duration(text: str) -> dt.timedelta | None:
    if (match := _CLOCK.fullmatch(text)) is None:
        match = _WHOLE_DAYS.fullmatch(text)
        return dt.timedelta(int(match[1])) if match else None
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
