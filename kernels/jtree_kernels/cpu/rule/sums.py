"""Entries as integers, so that sums are exact in any order and can be subtracted."""

from __future__ import annotations

from jtree_kernels.contract import Record
from jtree_kernels.cpu.rule.task import (
    REGRESSION,
    ROWS,
    SHARED_ROW,
    SLOTS,
    WEIGHT,
    Agreement,
    Entries,
    Poisson,
    Task,
    is_regression,
    sums_width,
)
from jtree_kernels.cpu.rule.workspace import Work
from jtree_kernels.runtime.intrinsics import Pointer, given, greater, lesser, nearest, or_one
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant

NEITHER_SIDE = 2  # Agreement's third class


@inline
def weight_units(task: Task, weight_scale: float, entries: Entries, i: int) -> int:
    return greater(nearest(entries.weights[i] * weight_scale), 1) if given(task.weighted) else 1


@by_type
def row_units(task: Task, entries: Entries, i: int) -> int:
    return greater(nearest(entries.shares[i] * SHARED_ROW), 1) if given(task.shares) else 1


@variant(row_units, Agreement)
def _(task: Task, entries: Entries, i: int) -> int:
    return 1 if entries.targets[i] < NEITHER_SIDE else 0


@by_type
def target_units(task: Task, target: float, centre: float, scale: float, weight: int) -> int:
    """A class number, or a scaled target times its weight."""
    return greater(target, 0)


@variant(target_units, Agreement)
def _(task: Task, target: float, centre: float, scale: float, weight: int) -> int:
    return lesser(target, NEITHER_SIDE)


@variant(target_units, *REGRESSION)
def _(task: Task, target: float, centre: float, scale: float, weight: int) -> int:
    return nearest((target - centre) * scale * weight)


@variant(target_units, Poisson)
def _(task: Task, target: float, centre: float, scale: float, weight: int) -> int:
    # A side may not sum to zero, so a positive count must not round to it.
    return greater(nearest((target - centre) * scale * weight), 1 if target > centre else 0)


@inline
def square_units(target: float, centre: float, scale: float, shrink: float, weight: int) -> int:
    scaled = (target - centre) * scale
    return nearest(scaled * weight * (scaled * shrink))


@inline
def quantise(
    task: Task, node: Record, centres: Pointer, entries: Entries, i: int, work: Work, id: int
) -> None:
    """Note under `id` what entry `i` adds to the sums."""
    weight = weight_units(task, node.weight_scale, entries, i)
    if given(task.weighted):
        work.weights[id] = weight
    work.rows[id] = row_units(task, entries, i)
    work.table_rows[id] = entries.rows[i]
    n_outputs = or_one(task.outputs)
    for output in range(n_outputs):
        target = entries.targets[i * n_outputs + output]
        units = target_units(task, target, centres[output], node.target_scale, weight)
        work.targets[id * n_outputs + output] = units + output * task.n_classes


@inline
def weight_of(task: Task, work: Work, id: int) -> int:
    return work.weights[id] if given(task.weighted) else 1


@by_type
def rows_of(task: Task, work: Work, id: int) -> int:
    return work.rows[id] if given(task.shares) else 1


@variant(rows_of, Agreement)
def _(task: Task, work: Work, id: int) -> int:
    return work.rows[id]


@inline
def add_entry(task: Task, sums: Pointer, work: Work, id: int) -> None:
    """SQUARES are left out: only histograms' bounds and a node's own cost need them."""
    weight, n_outputs = weight_of(task, work, id), or_one(task.outputs)
    sums[ROWS] += rows_of(task, work, id)
    sums[WEIGHT] += weight
    for output in range(n_outputs):
        if is_regression(task):
            sums[SLOTS + 2 * output] += work.targets[id * n_outputs + output]
        else:
            sums[SLOTS + work.targets[id * n_outputs + output]] += weight


@subroutine
def combine(task: Task, result: Pointer, first: Pointer, sign: int, second: Pointer) -> None:
    """`result = first + sign * second`."""
    for slot in range(sums_width(task)):
        result[slot] = first[slot] + sign * second[slot]


@inline
def copy(target: Pointer, source: Pointer, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@inline
def clear(target: Pointer, n: int) -> None:
    for i in range(n):
        target[i] = 0
