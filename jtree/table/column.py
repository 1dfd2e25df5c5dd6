"""One column in NumPy's terms, whichever container it came from."""

from __future__ import annotations

import datetime as dt
import reprlib
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from jtree_kernels.contract import CELL_DTYPES, Array

NATIVE_DTYPES = frozenset(CELL_DTYPES)
MOMENTS = (dt.date, np.datetime64)
DURATIONS = (dt.timedelta, np.timedelta64, dt.time)

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60


class Column(NamedTuple):
    values: Array  # 1-D, of any dtype; with a dictionary, positions in it, and -1 if missing
    missing: Array | None = None  # marks the gaps of a dtype that has no NaN or NaT
    dictionary: Sequence[Any] | None = None  # in any order; may hold unused and missing values
    declared: Literal["category", "ordinal"] | None = None  # by its dtype
    time_zone: str | None = None  # of datetimes, which are then held in UTC
    # All of an ordinal's levels in their order: once, or for each chunk that declares its own.
    declared_orders: Callable[[], list[list[Any]]] | None = None


class ColumnError(ValueError):
    """What is wrong with a column, as the rest of a sentence that starts with its name."""

    def __init__(self, predicate: str, culprit: str | None = None) -> None:
        super().__init__(predicate)
        self.culprit = culprit  # a value that shows the fault, for a list of several columns

    def about(self, subject: str, postscript: str = "") -> Exception:
        return ValueError(f"{subject} {self}{postscript}")


class CellTypeError(ColumnError):
    def __init__(self, value: Any) -> None:
        super().__init__(
            f"holds {shown(value)}, of type {type(value).__name__}: each cell of this argument "
            "must be a string, a number, a boolean, a date or a duration.",
            shown(value),
        )

    def about(self, subject: str, postscript: str = "") -> Exception:
        return TypeError(f"{subject} {self}{postscript}")


COMPLEX = "holds complex numbers, which have no order. Complex data not supported."


def shown(value: Any) -> str:
    """A value of any size, short enough for a message."""
    return _SHORT.repr(value.item() if isinstance(value, np.generic) else value)


def is_number(value: Any) -> bool:
    # NumPy counts its durations among the integers.
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def is_missing(value: Any) -> bool:
    if type(value) is str:
        return False
    if value is None or value is np.ma.masked:
        return True
    pandas = sys.modules.get("pandas")
    return (pandas is not None and value is pandas.NA) or bool(value != value)


def numpy_time(value: Any) -> Any:
    """A datetime64, in UTC if there is a zone; for a duration or time of day, a timedelta64."""
    if hasattr(value, "asm8"):  # pandas' scalars, whose nanoseconds NumPy would drop
        return value.asm8
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value, None) - dt.datetime.min
    if isinstance(value, DURATIONS):
        return np.timedelta64(value)  # type: ignore[call-overload]
    if getattr(value, "tzinfo", None) is not None:
        # In NumPy, since UTC may lie outside Python's years 1 to 9999.
        return np.datetime64(value.replace(tzinfo=None)) - np.timedelta64(value.utcoffset())
    return np.datetime64(value)


def gaps(column: Column) -> Array | None:
    """Which cells of a column of numbers, times or positions are missing; None if none can be."""
    values = column.values
    if column.dictionary is not None:
        return np.array([*map(is_missing, column.dictionary), True]).take(values)
    if values.dtype.kind not in "fmM":
        return column.missing
    return np.isnan(values) if column.missing is None else np.isnan(values) | column.missing


def readable(numbers: Array) -> Array:
    """Numbers of any shape in a dtype that kernels read; a view wherever the bytes allow one."""
    dtype = numbers.dtype
    if dtype in NATIVE_DTYPES:
        return numbers
    if not dtype.isnative:
        return readable(numbers.astype(dtype.newbyteorder("=")))
    if dtype.kind == "b":
        return numbers.view(np.uint8)
    if dtype == np.uint64 and numbers.max() < 2**63:
        return numbers.view(np.int64)
    return numbers.astype(np.float32 if dtype == np.float16 else np.float64)


def number_cells(numbers: Array, missing: Array | None) -> tuple[Array, bool]:
    """A column's cells, as narrow as its gaps allow, and whether they are `nullable`."""
    cells = readable(numbers)
    if missing is None or not missing.any():
        return cells, False
    if cells.dtype.kind == "i" or cells.dtype.kind == "u":
        for size in (cells.itemsize, min(2 * cells.itemsize, 8)):
            limits = np.iinfo(f"i{size}")
            if limits.min < int(cells.min()) and int(cells.max()) <= limits.max:
                cells = cells.astype(limits.dtype)
                np.putmask(cells, missing, limits.min)
                return cells, True
    return np.where(missing, np.nan, cells), False
