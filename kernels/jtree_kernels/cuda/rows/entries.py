"""Entries and their units on the device."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from jtree_kernels.cuda.problem import DeviceProblem, target_dtype
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.rule.criteria import Criterion
from jtree_kernels.rule.criteria.hooks import sums_per_output

_Layout = dict[str, tuple[DTypeLike, int]]  # for each member, how many of what an entry has


def _entry_layout(criterion: Criterion) -> _Layout:
    return {
        "rows": (np.int32, 1),
        "targets": (target_dtype(criterion), criterion.outputs or 1),
        "weights": (np.float64, bool(criterion.weighted)),
        "shares": (np.float64, bool(criterion.shares)),
    }


def _unit_layout(criterion: Criterion, for_histograms: bool) -> _Layout:
    """A class says which one sum an entry adds to. Otherwise it has a unit for each."""
    n_outputs, n_extras = criterion.outputs or 1, sums_per_output(criterion) - 1
    return {
        "rows": (np.int32, bool(criterion.shares)),
        "weights": (np.int64, bool(criterion.weighted)),
        "targets": (f"i{target_dtype(criterion).itemsize}", n_outputs),
        "extras": (np.int64, n_outputs * n_extras * (for_histograms and not criterion.n_classes)),
    }


def _bytes(layout: _Layout) -> int:
    return sum(np.dtype(dtype).itemsize * count for dtype, count in layout.values())


def _allocate(memory: Memory, layout: _Layout, n: int) -> dict[str, Buffer]:
    return {name: memory.empty(n * each, dtype) for name, (dtype, each) in layout.items() if each}


def entry_bytes(criterion: Criterion) -> int:
    """Of an entry's two halves."""
    return 2 * _bytes(_entry_layout(criterion))


def unit_bytes(criterion: Criterion) -> int:
    return _bytes(_unit_layout(criterion, for_histograms=True))


def blank_entries(problem: DeviceProblem, half_size: int) -> Group:
    members = _allocate(problem.memory, _entry_layout(problem.criterion), 2 * half_size)
    return Group("Entries", **members, half_size=half_size)


def blank_units(problem: DeviceProblem, n: int, for_histograms: bool) -> Group:
    layout = _unit_layout(problem.criterion, for_histograms)
    return Group("Units", **_allocate(problem.memory, layout, n))
