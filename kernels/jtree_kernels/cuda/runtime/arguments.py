"""Kernels' arguments, held to their declarations: a RawKernel would check none of them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda.runtime import sources

_INTEGERS = (int, np.integer)


class Buffer(NamedTuple):
    """A flat array on a device, which lasts as long as its `owner`."""

    address: int
    dtype: np.dtype
    size: int
    owner: Any

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def part(self, start: int, end: int | None = None) -> Buffer:
        end = self.size if end is None else end
        if not 0 <= start <= end <= self.size:
            raise IndexError(f"{start}:{end} lies outside a buffer of {self.size}.")
        address = self.address + start * self.dtype.itemsize
        return Buffer(address, self.dtype, end - start, self.owner)


class Group:
    """A struct of arguments.cuh. Members that are not given are null or zero."""

    def __init__(self, c_type: str, **given: Any) -> None:
        members, dtype = sources.groups()[c_type]
        self.c_type, self._given, values = c_type, given, dict.fromkeys(members, 0)
        for name, value in given.items():
            if name not in members:
                raise TypeError(f"{c_type} has no member {name}.")
            checked = _checked(c_type, name, members[name], value)
            values[name] = checked[0] if isinstance(value, Group) else checked
        # CuPy passes an array of one by value.
        self.packed: Array = np.array([tuple(values.values())], dtype)

    def __getitem__(self, member: str) -> Any:
        if member in self._given:
            return self._given[member]
        return None if sources.groups()[self.c_type][0][member].is_pointer else 0

    def but(self, **changes: Any) -> Group:
        return Group(self.c_type, **self._given | changes)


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
            return value.packed
    elif c_type == "i64":
        if isinstance(value, _INTEGERS):
            return value
    elif isinstance(value, np.void) and value.dtype == dtype:
        return value
    given = f"a buffer of {value.dtype}" if isinstance(value, Buffer) else type(value).__name__
    raise TypeError(
        f"{name} of {where} is declared {c_type}{'*' * is_pointer}, but was given {given}."
    )


def pack_arguments(kernel: str, arguments: dict[str, Any]) -> tuple[Any, ...]:
    parameters, packed = sources.kernels()[kernel].parameters, []
    if arguments.keys() != parameters.keys():
        raise TypeError(f"{kernel} takes {', '.join(parameters)}, not {', '.join(arguments)}.")
    for name, parameter in parameters.items():
        value = _checked(kernel, name, parameter, arguments[name])
        if parameter.is_pointer or parameter.c_type == "i64":
            value = np.uint64(value) if parameter.is_pointer else np.int64(value)
        packed.append(value)
    return tuple(packed)
