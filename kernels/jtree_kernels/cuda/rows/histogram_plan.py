"""Which nodes get histograms, of how many bins, and whose follow from others'.

The host does this for every batch, in Numba: NumPy's many small calls would outlast the device.
A `layout` is the fields of a CellLayout, which reach a kernel sooner as a plain tuple.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda.problem import CellLayout, DeviceProblem
from jtree_kernels.cuda.records import END_CELLS, PLAN, WORD
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.storage.binning import resolution
from jtree_kernels.runtime.intrinsics import bit_length, greater, lesser
from jtree_kernels.runtime.jit import inline, kernel

_Layout = tuple[int, ...]
_NO_PARENTS = np.empty(0, PLAN)


class Plans(NamedTuple):
    records: Array  # a PLAN for each node
    n_cells: int
    most_bits: int
    n_derived: int


@inline
def _has_sibling(nodes: Array, first: int) -> bool:
    """Whether one follows it."""
    return first + 1 < len(nodes) and nodes[first].parent == nodes[first + 1].parent


@inline
def _larger_of_siblings(nodes: Array, i: int) -> int:
    size = nodes[i].n_entries
    if _has_sibling(nodes, i):
        size = greater(size, nodes[i + 1].n_entries)
    return greater(size, nodes[i - 1].n_entries) if i and _has_sibling(nodes, i - 1) else size


@inline
def _bits_for(n_entries: int, layout: _Layout) -> int:
    return lesser(greater(resolution(bit_length(n_entries * n_entries)), layout[0]), layout[1])


@inline
def _count_cells(bits: int, layout: _Layout) -> int:
    """Of a node's histograms, as `locate` in histogram.cuh lays them out."""
    n_binned, fewest_bins, level_cells = layout[2:]
    return n_binned * (greater(1 << bits, fewest_bins) + END_CELLS) + level_cells


@kernel
def _mark_sorted(nodes: Array, small: int, may_derive: bool, marks: Array) -> None:
    for i in range(len(nodes)):
        serves = may_derive and _larger_of_siblings(nodes, i) > 2 * small
        marks[i] = nodes[i].n_entries <= small and not serves


def are_sorted(nodes: Array, may_derive: bool) -> Array:
    """Which nodes need no histograms. A small one's may serve to derive a much larger sibling's."""
    marks = np.empty(len(nodes), np.bool_)
    _mark_sorted(nodes, limits.SMALL_NODE, may_derive, marks)
    return marks


@kernel
def _add_running_bytes(nodes: Array, layout: _Layout, per_cell: int, n_bytes: Array) -> None:
    total = 0
    for i in range(len(nodes)):  # siblings may get the same bins
        total += per_cell * _count_cells(_bits_for(_larger_of_siblings(nodes, i), layout), layout)
        n_bytes[i] += total


def count_fitting(problem: DeviceProblem, nodes: Array) -> int:
    """How many of the leading nodes fit the budget, with their histograms."""
    n_bytes = np.arange(1, len(nodes) + 1) * problem.node_bytes
    for each in [problem, problem.for_surrogates()] if problem.max_surrogates else [problem]:
        # Beside its sums, a cell has a count and the position of its segment.
        _add_running_bytes(nodes, tuple(each.cell_layout), WORD * (each.width + 2), n_bytes)
    return int(n_bytes.searchsorted(problem.budget, "right"))


@kernel
def _plan(nodes: Array, parents: Array, layout: _Layout, plans: Array) -> tuple[int, int, int]:
    for i in range(len(nodes)):
        plan = plans[i]
        plan.bits, plan.parent_cell, plan.sibling = _bits_for(nodes[i].n_entries, layout), -1, -1
        plan.parent_bits = parents[nodes[i].parent].bits if len(parents) else 0
    n_cells = most_bits = n_derived = 0
    for i in range(len(nodes)):
        if len(parents) and _has_sibling(nodes, i) and parents[nodes[i].parent].first_cell >= 0:
            larger = i + (nodes[i + 1].n_entries > nodes[i].n_entries)
            smaller = 2 * i + 1 - larger
            plans[larger].sibling, plans[smaller].sibling = smaller, larger
            plans[larger].parent_cell = parents[nodes[i].parent].first_cell
            plans[smaller].bits = plans[larger].bits
            n_derived += 1
        plans[i].first_cell, bits = n_cells, int(plans[i].bits)
        n_cells, most_bits = n_cells + _count_cells(bits, layout), greater(most_bits, bits)
    return n_cells, most_bits, n_derived


def plan_histograms(layout: CellLayout, nodes: Array, parents: Array | None = None) -> Plans:
    """Of two siblings, the larger is to be derived from the smaller and their parent's plan."""
    records, parents = np.empty(len(nodes), PLAN), _NO_PARENTS if parents is None else parents
    return Plans(records, *_plan(nodes, parents, tuple(layout), records))
