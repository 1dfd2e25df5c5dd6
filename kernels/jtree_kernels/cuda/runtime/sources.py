"""The kernels' source, and what it declares. Files are named by their path under cuda/."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.cuda import records

FOLDER = Path(__file__).parents[1]
# A fused multiply-add rounds once where the CPU rounds twice.
OPTIONS = ("--std=c++17", "--fmad=false")

_INCLUDE = re.compile(r'^#include "(.+)"\n', re.MULTILINE)
_KERNEL = re.compile(r"^(?:\w+_)?KERNEL (\w+)\(([^)]*)\)", re.MULTILINE)
_GROUP = re.compile(r"^struct (\w+) \{(.*?)^\};", re.MULTILINE | re.DOTALL)
_CRITERION = re.compile(r"^struct (\w+) : ", re.MULTILINE)
_DECLARATION = re.compile(r"\s*(?:const )?(\w+)(\*?) (\w+)\s*")


def _read(name: str, criterion: str | None = None) -> str:
    """Two headers are no files."""
    if name == "records.cuh":
        return records.header()
    if name == "criterion.cuh" and criterion:
        return f'#include "{criteria()[criterion]}"\nusing Criterion = {criterion};\n'
    return (FOLDER / name).read_text("utf-8")


def files(pattern: str) -> list[str]:
    return sorted(path.relative_to(FOLDER).as_posix() for path in FOLDER.glob(pattern))


def includes(file: str) -> list[str]:
    return _INCLUDE.findall(_read(file))


@cache
def criteria() -> dict[str, str]:
    """The header of each criterion that a GPU has, by the name of its class."""
    headers = files("rule/criteria/*.cuh")
    return {name: file for file in headers for name in _CRITERION.findall(_read(file))}


@cache
def needs_criterion(file: str) -> bool:
    """Whether the file is compiled for each."""
    return file == "criterion.cuh" or any(map(needs_criterion, includes(file)))


def whole_source(file: str, criterion: str | None = None) -> str:
    """With its headers written in, since CuPy's cache would miss a change to an included file."""
    included: set[str] = set()

    def expand(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = _read(name, criterion)

        def include(found: re.Match[str]) -> str:
            next_line = text.count("\n", 0, found.end()) + 1
            return f'{expand(found[1])}#line {next_line} "{name}"\n'

        return f'#line 1 "{name}"\n{_INCLUDE.sub(include, text)}'

    return expand(file)


class Parameter(NamedTuple):
    """Of a kernel, or a member of a group."""

    c_type: str
    is_pointer: bool
    dtype: np.dtype | None  # of the value or of what it points to; None for a group or for void


class Kernel(NamedTuple):
    file: str
    parameters: dict[str, Parameter]


def _parameters(declarations: list[str]) -> dict[str, Parameter]:
    dtypes, parameters = records.NUMBERS | records.RECORDS, {}
    for declaration in declarations:
        found = _DECLARATION.fullmatch(declaration)
        if found is None:
            raise SyntaxError(f"Cannot read the declaration {declaration!r}.")
        parameters[found[3]] = Parameter(found[1], bool(found[2]), dtypes.get(found[1]))
    return parameters


@cache
def kernels() -> dict[str, Kernel]:
    return {
        name: Kernel(file, _parameters(parameters.split(",")))
        for file in files("*/*.cu")
        for name, parameters in _KERNEL.findall(_read(file))
    }


@cache
def groups() -> dict[str, tuple[dict[str, Parameter], np.dtype]]:
    """The members and the layout of each struct of arguments.cuh."""
    found: dict[str, Any] = {}
    for name, body in _GROUP.findall(re.sub("//.*", "", _read("arguments.cuh"))):
        members = _parameters(body.split(";")[:-1])
        inner = {c_type: dtype for c_type, (_, dtype) in found.items()}  # a member may be a group
        fields = [
            (key, np.uint64 if own.is_pointer else inner.get(own.c_type, own.dtype))
            for key, own in members.items()
        ]
        found[name] = members, np.dtype(fields, align=True)
    return found
