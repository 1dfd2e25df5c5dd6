"""Kernels' arguments, held to their declarations: a RawKernel would check none of them.

A small fit makes hundreds of these, so the common cases take no call.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.cuda.runtime import sources

_INTEGERS = (int, np.integer)


class Buffer:
    """A flat array on a device, which lasts as long as its `owner`."""

    __slots__ = ("address", "dtype", "owner", "size")

    def __init__(self, address: int, dtype: np.dtype, size: int, owner: Any) -> None:
        self.address = address
        self.dtype = dtype
        self.size = size
        self.owner = owner

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def part(self, start: int, end: int | None = None) -> Buffer:
        end = self.size if end is None else end
        if not 0 <= start <= end <= self.size:
            raise IndexError(f"{start}:{end} lies outside a buffer of {self.size}.")
        address = self.address + start * self.dtype.itemsize
        return Buffer(address, self.dtype, end - start, self.owner)


class _Layout(NamedTuple):
    """Of a struct. Each member has its position, and the dtype that it points to or else `int`."""

    members: dict[str, tuple[int, Any, sources.Parameter]]
    absent: dict[str, Any]  # what a member reads as until it is given
    zeros: list[Any]
    pack_into: Callable[..., None]
    new_bytes: Callable[[], Any]


def _usual(parameter: sources.Parameter) -> Any:
    if parameter.is_pointer:
        return parameter.dtype
    return int if parameter.c_type == "i64" else None


@cache
def _layout(c_type: str) -> _Layout:
    parameters, dtype = sources.groups()[c_type]
    codes, end, zeros = "=", 0, list[Any]()
    fields: Any = dtype.fields
    for name in parameters:
        kind, offset = fields[name][:2]
        codes += f"{offset - end}x" + (f"{kind.itemsize}s" if kind.names else "q")
        zeros.append(b"" if kind.names else 0)
        end = offset + kind.itemsize
    return _Layout(
        {name: (i, _usual(own), own) for i, (name, own) in enumerate(parameters.items())},
        {name: None if own.is_pointer else 0 for name, own in parameters.items()},
        zeros,
        struct.Struct(codes).pack_into,
        ctypes.c_char * dtype.itemsize,
    )


class Group:
    """A struct of arguments.cuh. Members that are not given are null or zero."""

    __slots__ = ("_given", "_values", "address", "c_type", "data")
    _values: list[Any]

    def __init__(self, c_type: str, _like: Group | None = None, /, **given: Any) -> None:
        members, absent, zeros, pack_into, new_bytes = _layout(c_type)
        values = (zeros if _like is None else _like._values).copy()
        for name, value in given.items():
            if name not in members:
                raise TypeError(f"{c_type} has no member {name}.")
            position, usual, parameter = members[name]
            if type(value) is Buffer and value.dtype is usual:
                values[position] = value.address
            elif type(value) is usual:
                values[position] = value
            else:
                values[position] = _checked(c_type, name, parameter, value)
        self.c_type, self._values = c_type, values
        self._given: dict[str, Any] = (absent if _like is None else _like._given) | given
        self.data = new_bytes()
        self.address = ctypes.addressof(self.data)  # on the host
        pack_into(self.data, 0, *values)

    def __getitem__(self, member: str) -> Any:
        return self._given[member]

    def as_array(self) -> Any:
        return np.frombuffer(self.data, sources.groups()[self.c_type][1])

    def but(self, **changes: Any) -> Group:
        return Group(self.c_type, self, **changes)


def _checked(where: str, name: str, parameter: sources.Parameter, value: Any) -> Any:
    """`value`, or its address or bytes."""
    c_type, is_pointer, dtype = parameter
    if is_pointer:
        if value is None:
            return 0
        if isinstance(value, Buffer) and (c_type == "void" or value.dtype == dtype):
            return value.address
    elif dtype is None:
        if isinstance(value, Group) and value.c_type == c_type:
            return bytes(value.data)
    elif c_type == "i64":
        if isinstance(value, _INTEGERS):
            return value
    elif isinstance(value, np.void) and value.dtype == dtype:
        return value.tobytes()
    given = f"a buffer of {value.dtype}" if isinstance(value, Buffer) else type(value).__name__
    raise TypeError(
        f"{name} of {where} is declared {c_type}{'*' * is_pointer}, but was given {given}."
    )


class Call:
    """A kernel's arguments in order, for launches that name some and whose holder has the rest."""

    def __init__(self, kernel: str, named: tuple[str, ...], holder: object) -> None:
        parameters = sources.kernels()[kernel].parameters
        held = {name for name in parameters if hasattr(holder, name)}
        if {*named} | held != parameters.keys():
            raise TypeError(f"{kernel} takes {', '.join(parameters)}, not {', '.join(named)}.")
        self._kernel = kernel
        self._parameters = [(key, key in named, own.c_type, own) for key, own in parameters.items()]

    def pack(
        self, named: dict[str, Any], holder: object, by_value: Callable[[Group], Any]
    ) -> tuple[Any, ...]:
        """`by_value` makes an argument of a struct."""
        packed = []
        for name, is_named, c_type, parameter in self._parameters:
            value = named[name] if is_named else getattr(holder, name)
            if type(value) is Group and value.c_type == c_type:
                packed.append(by_value(value))
            else:
                number = _checked(self._kernel, name, parameter, value)
                packed.append(np.uint64(number) if parameter.is_pointer else np.int64(number))
        return tuple(packed)
