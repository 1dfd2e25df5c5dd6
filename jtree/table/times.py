"""Dates and durations as ordered numbers."""

from __future__ import annotations

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from jtree.table.column import Column, ColumnError, gaps, numpy_time
from jtree.table.schema import Feature
from jtree_kernels.contract import Array

_NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_MICROSECOND = dt.timedelta(microseconds=1)
_SPAN_UNITS = {
    "weeks": 7 * _NANOSECONDS["D"],
    "days": _NANOSECONDS["D"],
    "hours": 3600 * 10**9,
    "minutes": 60 * 10**9,
    "seconds": 10**9,
    "milliseconds": 10**6,
    "microseconds": 10**3,
    "nanoseconds": 1,
}


def zone_name(zone: Any) -> str | None:
    """A zone's name in the tz database, or UTC for one that has none, such as a fixed offset."""
    if zone is None:
        return None
    try:
        return ZoneInfo(str(zone)).key
    except (KeyError, ValueError, OSError):
        return "UTC"


def is_calendar_span(value: Any) -> bool:
    """Arrow's month_day_nano, which is DuckDB's INTERVAL, or what pandas makes of it."""
    return type(value).__name__ in ("MonthDayNano", "DateOffset")


def fixed_length(span: Any) -> np.timedelta64:
    """A calendar span as a duration, with days of 24 hours."""
    if isinstance(span, tuple):
        parts, n = {"months": span[0], "days": span[1], "nanoseconds": span[2]}, 1
    else:
        parts, n = span.kwds or {"days": 1}, span.n
    if any(count for unit, count in parts.items() if unit not in _SPAN_UNITS):
        raise ColumnError(
            f"holds {span}, and months and years have no fixed length. Convert the column to "
            "durations or to a number of days."
        )
    total = n * sum(round(count * _SPAN_UNITS.get(unit, 0)) for unit, count in parts.items())
    try:
        return np.timedelta64(total, "ns") if total % 1000 else np.timedelta64(total // 1000, "us")
    except OverflowError:
        raise ColumnError(f"holds {span}, which is too long for a duration.") from None


def time_column(values: list[Any]) -> Column:
    """Python's moments, or its durations, as a column."""
    zones = {str(getattr(value, "tzinfo", None) or ""): value for value in values}
    if "" in zones and len(zones) > 1:
        raise ColumnError(
            f"mixes times that have a zone with times that have none, such as {zones['']}. Give "
            "them all a zone."
        )
    names = {zone_name(zone or None) for zone in zones}
    if set(map(type, values)) == {dt.datetime}:  # as parsed from text; NumPy converts them slowly
        epoch = dt.datetime(1970, 1, 1, tzinfo=None if "" in zones else dt.UTC)
        times = np.array([(value - epoch) // _MICROSECOND for value in values], np.int64).view(
            "M8[us]"
        )
    else:
        times = np.array([numpy_time(value) for value in values])
    zone = names.pop() if len(names) == 1 else "UTC"
    return Column(times, time_zone=zone if times.dtype.kind == "M" else None)


def _ticks(column: Column) -> tuple[Array, int, Array]:
    """The times as int64, 0 where missing; the nanoseconds in a tick; and the gaps."""
    times = column.values
    unit, multiple = np.datetime_data(times.dtype)
    if unit not in _NANOSECONDS or multiple != 1 or not times.dtype.isnative:
        if times.dtype.kind == "m" and unit in ("Y", "M"):
            raise ColumnError("holds durations in months or years, which have no fixed length.")
        if unit not in _NANOSECONDS:
            unit = "ns" if unit in ("ps", "fs", "as") else "s"
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    missing: Array = gaps(column)
    ticks = times.view(np.int64)
    return np.where(missing, 0, ticks) if missing.any() else ticks, _NANOSECONDS[unit], missing


def _are_whole(ticks: Array, step: int) -> bool:
    return step <= 1 or all((part // step * step == part).all() for part in (ticks[:64], ticks))


def describe_times(column: Column) -> Feature:
    """The unit follows from the values alone, because each library stores times in another."""
    ticks, tick, _ = _ticks(column)
    is_moment = column.values.dtype.kind == "M"
    if is_moment and column.time_zone is None and _are_whole(ticks, _NANOSECONDS["D"] // tick):
        return Feature("date")
    return Feature(
        "datetime" if is_moment else "duration",
        unit="us" if _are_whole(ticks, _NANOSECONDS["us"] // tick) else "ns",
        time_zone=column.time_zone,
    )


def finest_rows(column: Column) -> list[int]:
    """Rows from which `describe_times` learns as much as from all."""
    ticks, tick, _ = _ticks(column)
    steps = (max(_NANOSECONDS[unit] // tick, 1) for unit in ("D", "us"))
    return [int((ticks % step != 0).argmax()) for step in steps]


def time_numbers(column: Column, feature: Feature) -> tuple[Array, Array]:
    """The times in the feature's unit, and the gaps."""
    if (column.time_zone is None) != (feature.time_zone is None):
        raise ColumnError(
            f"has time zone {column.time_zone}, but had {feature.time_zone} in fit. A time "
            "without a zone cannot be compared with one that has a zone."
        )
    ticks, tick, missing = _ticks(column)
    unit = _NANOSECONDS[feature.unit or "D"]
    if tick > unit:
        return ticks * float(tick // unit), missing
    if tick < unit:
        whole = ticks // (unit // tick)
        rest = ticks - whole * (unit // tick)
        ticks = whole + rest / (unit // tick) if rest.any() else whole
    if feature.kind == "date" and ticks.dtype.kind == "i" and np.abs(ticks).max() < 2**31:
        ticks = ticks.astype(np.int32)
    return ticks, missing
