"""A model's state as JSON and a run of arrays, and back. No other type can come back."""

from __future__ import annotations

import datetime as dt
import inspect
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from jtree.estimators.state import STORED_RECORDS
from jtree.table.times import zone_name
from jtree_kernels.contract import Array

TAG = "$"
ALIGNMENT = 8

_PLAIN_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9]\d{0,7}|<[Mm]8\[\w{1,2}\]")
_RECORD_NAMES = {dtype: name for name, dtype in STORED_RECORDS.items()}
_SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "PredefinedSplit",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)


def _moment_parts(moment: dt.datetime) -> list[Any]:
    return [moment.isoformat(), getattr(moment.tzinfo, "key", None)]


def _moment_from(parts: list[Any]) -> dt.datetime:
    text, zone = parts
    moment = dt.datetime.fromisoformat(text)
    return moment if zone is None else moment.astimezone(ZoneInfo(zone))


def _random_state_from(parts: list[Any]) -> np.random.RandomState:
    keys, position, *gaussian = parts
    if keys.shape != (624,) or not 0 <= position <= 624:  # NumPy would read outside the keys
        raise ValueError("a RandomState has a position outside its keys")
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", keys, position, *gaussian))  # type: ignore[arg-type]
    return generator


def _random_state_parts(generator: np.random.RandomState) -> list[Any]:
    state: Any = generator.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        raise TypeError(f"a RandomState around {state['bit_generator']}")
    return [state["state"]["key"], state["state"]["pos"], state["has_gauss"], state["gauss"]]


def _splitter_class(name: str) -> type:
    from sklearn import model_selection

    if name not in _SPLITTERS:
        raise ValueError(f"{name!r} is not one of scikit-learn's splitters")
    return getattr(model_selection, name)


def _splitter_parts(splitter: Any) -> list[Any]:
    held = {**vars(splitter), **getattr(splitter, "cvargs", {})}  # Repeated* keep n_splits there
    arguments = {name: held[name] for name in inspect.signature(type(splitter)).parameters}
    return [type(splitter).__name__, arguments]


def _pandas() -> Any:
    import pandas

    return pandas


def _timestamp_from(parts: list[Any]) -> Any:
    moment, zone = parts
    stamp = _pandas().Timestamp(moment)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


def _objects_from(items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items))


# type: (tag, the value as simpler values, the inverse)
_TYPES: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: ("float", repr, float),
    tuple: ("tuple", list, tuple),
    bytes: ("bytes", bytes.hex, bytes.fromhex),
    Decimal: ("decimal", str, Decimal),
    Fraction: ("fraction", lambda f: [*f.as_integer_ratio()], lambda p: Fraction(*map(int, p))),
    UUID: ("uuid", str, UUID),
    dt.date: ("date", dt.date.isoformat, dt.date.fromisoformat),
    dt.time: ("time", dt.time.isoformat, dt.time.fromisoformat),
    dt.datetime: ("datetime", _moment_parts, _moment_from),
    dt.timedelta: (
        "timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: dt.timedelta(*parts),
    ),
    np.random.RandomState: ("random_state", _random_state_parts, _random_state_from),
}
# Labels that a categorical y holds, as `pd.cut` makes. By name, since pandas is optional.
_PANDAS_TYPES: dict[str, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "Interval": (
        "interval",
        lambda i: [i.left, i.right, i.closed],
        lambda p: _pandas().Interval(*p),
    ),
    "Timestamp": ("timestamp", lambda t: [t.asm8, zone_name(t.tz)], _timestamp_from),
    "Timedelta": ("span", lambda span: span.asm8, lambda span: _pandas().Timedelta(span)),
    "Period": (
        "period",
        lambda period: [period.ordinal, period.freqstr],
        lambda parts: _pandas().Period(ordinal=parts[0], freq=parts[1]),
    ),
}
_READERS: dict[str, Callable[[Any], Any]] = {
    **{tag: read for tag, _, read in (*_TYPES.values(), *_PANDAS_TYPES.values())},
    "dict": dict,
    "objects": _objects_from,
    "strings": lambda items: _objects_from(items).astype(np.dtypes.StringDType()),
    "scalar": lambda array: array.reshape(())[()],
    "splitter": lambda parts: _splitter_class(parts[0])(**parts[1]),
}


class Encoder:
    """Turns values into what `json.dumps` takes, and collects their arrays as bytes."""

    def __init__(self) -> None:
        self.chunks: list[Any] = []
        self.n_bytes = 0

    def encode(self, value: Any) -> Any:
        """Raises a TypeError that holds only the description of what cannot be encoded."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind in (list, range):
            return [self.encode(item) for item in value]
        is_pandas = kind.__module__.partition(".")[0] == "pandas"
        if known := _PANDAS_TYPES.get(kind.__name__) if is_pandas else _TYPES.get(kind):
            tag, simplify, _ = known
            return self._tagged(tag, simplify(value))
        if isinstance(value, Mapping):
            if all(type(key) is str and key != TAG for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return self._tagged("dict", [list(pair) for pair in value.items()])
        if isinstance(value, np.generic):
            return self._tagged("scalar", np.asarray(value))
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value))
        if kind.__name__ in _SPLITTERS and kind is _splitter_class(kind.__name__):
            return self._tagged("splitter", _splitter_parts(value))
        raise TypeError(f"a value of type {kind.__name__}")

    def _tagged(self, tag: str, value: Any) -> dict[str, Any]:
        return {TAG: tag, "value": self.encode(value)}

    def _array(self, array: Array) -> dict[str, Any]:
        if array.dtype.kind in "OT" and array.ndim == 1:
            return self._tagged("objects" if array.dtype.kind == "O" else "strings", list(array))
        name = _RECORD_NAMES.get(array.dtype)
        if name is None:
            name = array.dtype.newbyteorder("<").str
            is_storable = array.shape == (0,) or (array.size and array.ndim <= 3)
            if not (is_storable and _PLAIN_DTYPE.fullmatch(name)):
                raise TypeError(f"an array of dtype {array.dtype} and shape {array.shape}")
            array = array.astype(name, copy=False)
        entry = {TAG: "array", "dtype": name, "shape": list(array.shape), "offset": self.n_bytes}
        padding = -array.nbytes % ALIGNMENT
        self.chunks += [array.ravel().view(np.uint8), bytes(padding)]
        self.n_bytes += array.nbytes + padding
        return entry


class Decoder:
    """`decode` is an `object_hook` for `json.loads`. Arrays are views of `data`."""

    def __init__(self, data: Array) -> None:
        self._data = data
        self.n_bytes = 0

    def decode(self, entry: dict[str, Any]) -> Any:
        if TAG not in entry:
            return entry
        if entry[TAG] == "array":
            return self._array(entry["dtype"], entry["shape"], entry["offset"])
        if entry[TAG] not in _READERS:
            raise ValueError(f"a value has the unknown type {entry[TAG]!r}")
        return _READERS[entry[TAG]](entry["value"])

    def _array(self, name: str, shape: list[int], offset: int) -> Array:
        if name not in STORED_RECORDS and not _PLAIN_DTYPE.fullmatch(name):
            raise ValueError(f"an array has the unknown dtype {name!r}")
        dtype = STORED_RECORDS[name] if name in STORED_RECORDS else np.dtype(name)
        # An empty array of several dimensions could claim a trillion rows at no cost in bytes.
        if shape != [0] and not (len(shape) <= 3 and all(type(n) is int and n > 0 for n in shape)):
            raise ValueError(f"an array has the impossible shape {shape}")
        end = self.n_bytes + math.prod(shape) * dtype.itemsize
        if offset != self.n_bytes or end > len(self._data):
            raise ValueError("an array overlaps another or lies outside the file")
        cells = self._data[self.n_bytes : end]
        self.n_bytes = end + -end % ALIGNMENT
        if dtype.kind == "U" and cells.view("<u4").max(initial=0) > 0x10FFFF:
            raise ValueError("an array of text holds something that is not a character")
        return cells.view(dtype).reshape(shape)
