"""The kernels' source, and what it declares: a RawKernel would check none of its arguments."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda import records

FOLDER = Path(__file__).parent
# A fused multiply-add rounds once where the CPU rounds twice.
OPTIONS = ("--std=c++17", "--fmad=false")
# These files judge every cut, and are compiled for each criterion. The others serve them all.
BY_CRITERION = frozenset({"bounds.cu", "categories.cu", "refinement.cu", "sorted_search.cu"})

_INCLUDE = re.compile(r'^#include "(.+)"\n', re.MULTILINE)
_KERNEL = re.compile(r"^(?:WIDE_)?KERNEL (\w+)\(([^)]*)\)", re.MULTILINE)
_GROUP = re.compile(r"^struct (\w+) \{(.*?)^\};", re.MULTILINE | re.DOTALL)
_DECLARATION = re.compile(r"\s*(?:const )?(\w+)(\*?) (\w+)\s*")


def read(name: str) -> str:
    return records.header() if name == "records.cuh" else (FOLDER / name).read_text("utf-8")


def whole_source(file: str, criterion: int | None) -> str:
    """With its headers written in, since CuPy's cache would miss a change to an included file."""
    included: set[str] = set()

    def expand(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = read(name)

        def include(found: re.Match[str]) -> str:
            next_line = text.count("\n", 0, found.end()) + 1
            return f'{expand(found[1])}#line {next_line} "{name}"\n'

        return f'#line 1 "{name}"\n{_INCLUDE.sub(include, text)}'

    return ("" if criterion is None else f"#define CRITERION {criterion}\n") + expand(file)


class Buffer(NamedTuple):
    """A flat array on a device, which lasts as long as its `owner`."""

    address: int
    dtype: np.dtype
    size: int
    owner: object

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def part(self, start: int, end: int | None = None) -> Buffer:
        end = self.size if end is None else end
        if not 0 <= start <= end <= self.size:
            raise IndexError(f"{start}:{end} lies outside a buffer of {self.size}.")
        address = self.address + start * self.dtype.itemsize
        return Buffer(address, self.dtype, end - start, self.owner)


class Parameter(NamedTuple):
    name: str
    c_type: str
    is_pointer: bool
    dtype: np.dtype | None  # of the value or of what it points to; None for a Group

    def check(self, value: Any, where: str) -> Any:
        """`value` as the kernel must get it."""
        if self.is_pointer:
            if value is None:
                return 0
            if isinstance(value, Buffer) and value.dtype == self.dtype:
                return value.address
        elif self.dtype is None:
            if isinstance(value, Group) and value.c_type == self.c_type:
                return value.packed
        elif self.dtype.names:
            if isinstance(value, np.void) and value.dtype == self.dtype:
                return value
        elif isinstance(value, int | np.integer) and self.c_type == "i64":
            return value
        given = f"a buffer of {value.dtype}" if isinstance(value, Buffer) else type(value).__name__
        raise TypeError(
            f"{self.name} of {where} is declared {self.c_type}{'*' * self.is_pointer}, "
            f"but was given {given}."
        )


def _parameters(declarations: list[str]) -> tuple[Parameter, ...]:
    dtypes, parameters = records.NUMBERS | records.RECORDS, []
    for declaration in declarations:
        found = _DECLARATION.fullmatch(declaration)
        if found is None:
            raise SyntaxError(f"Cannot read the declaration {declaration!r}.")
        parameters.append(Parameter(found[3], found[1], bool(found[2]), dtypes.get(found[1])))
    return tuple(parameters)


@cache
def kernels() -> dict[str, tuple[str, tuple[Parameter, ...]]]:
    """Each kernel's file and parameters."""
    return {
        name: (path.name, _parameters(parameters.split(",")))
        for path in sorted(FOLDER.glob("*.cu"))
        for name, parameters in _KERNEL.findall(read(path.name))
    }


@cache
def _groups() -> dict[str, tuple[tuple[Parameter, ...], np.dtype]]:
    groups = {}
    for name, body in _GROUP.findall(re.sub("//.*", "", read("arguments.cuh"))):
        members = _parameters(body.split(";")[:-1])
        fields = [(each.name, np.uint64 if each.is_pointer else each.dtype) for each in members]
        groups[name] = members, np.dtype(fields, align=True)
    return groups


class Group:
    """A struct of arguments.cuh. Members that are not given are null or zero."""

    def __init__(self, c_type: str, **given: Any) -> None:
        members, dtype = _groups()[c_type]
        self.c_type, self._given = c_type, {}
        for member in members:
            self._given[member.name] = given.pop(member.name, None if member.is_pointer else 0)
        if given:
            raise TypeError(f"{c_type} has no member {', '.join(given)}.")
        values = tuple(member.check(self._given[member.name], c_type) for member in members)
        self.packed: Array = np.array([values], dtype)  # CuPy passes an array of one by value

    def __getitem__(self, member: str) -> Any:
        return self._given[member]

    def but(self, **changes: Any) -> Group:
        return Group(self.c_type, **self._given | changes)


def pack_arguments(kernel: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    parameters = kernels()[kernel][1]
    if len(arguments) != len(parameters):
        raise TypeError(f"{kernel} takes {len(parameters)} arguments, not {len(arguments)}.")
    packed = []
    for parameter, argument in zip(parameters, arguments, strict=True):
        value = parameter.check(argument, kernel)
        if parameter.dtype is not None:
            value = np.uint64(value) if parameter.is_pointer else np.int64(value)
        packed.append(value)
    return tuple(packed)
