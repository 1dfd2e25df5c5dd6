"""One random cut per feature, as extremely randomised trees make them. Nothing is sorted."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.cpu.rule.cuts import cut_off_missing, offer, open_feature
from jtree_kernels.cpu.rule.draws import THRESHOLDS, draw_fraction
from jtree_kernels.cpu.rule.summary import from_ordered_bits, ordered_bits
from jtree_kernels.cpu.rule.sums import add_entry, clear, combine, rows_of, weight_of
from jtree_kernels.cpu.rule.task import (
    ROWS,
    SLOTS,
    WEIGHT,
    AbsoluteError,
    Task,
    is_regression,
    sums_width,
)
from jtree_kernels.cpu.rule.workspace import Problem, Work
from jtree_kernels.cpu.runs.lists import examine_list
from jtree_kernels.cpu.runs.sorting import KEY_SHIFT, MISSING_KEY
from jtree_kernels.runtime.intrinsics import Pointer, at, given, greater, lesser, select
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant
from jtree_kernels.table.columns import read_rows


class AtRandom(NamedTuple):
    """Its presence compiles in random cuts."""

    present: bool = True


@inline
def _extremes(values: Pointer, n: int, largest: float) -> tuple[float, float]:
    """Of the values no larger than this in magnitude. As ordered integers, to vectorise."""
    none_low, none_high = ordered_bits(math.inf), ordered_bits(-math.inf)
    low, high = none_low, none_high
    for i in range(n):
        key, counts = ordered_bits(values[i]), abs(values[i]) <= largest
        low = lesser(select(counts, key, none_low), low)
        high = greater(select(counts, key, none_high), high)
    return from_ordered_bits(low), from_ordered_bits(high)


@inline
def _draw_threshold(node: Record, values: Pointer, n: int, cut: Record) -> bool:
    """Uniform between the finite extremes. Return whether any value is missing."""
    low, high = finite_low, finite_high = _extremes(values, n, math.inf)
    if not high - low < math.inf:
        finite_low, finite_high = _extremes(values, n, np.finfo(np.float64).max)
    fraction = draw_fraction(node.seed, THRESHOLDS, cut.feature)
    threshold = finite_low * (1.0 - fraction) + finite_high * fraction
    threshold = (threshold if low <= threshold < high else low) + 0.0
    n_crossing = n_missing = 0
    for i in range(n):
        n_crossing += (np.float32(values[i]) > threshold) != (values[i] > threshold)
        n_missing += values[i] != values[i]
    cut.threshold, cut.needs_float64 = threshold, n_crossing > 0
    return n_missing > 0


@inline
def _sum_left(task: Task, first_id: int, n: int, threshold: float, work: Work) -> None:
    left, rows, weight, total = work.left, 0, 0, 0
    clear(left, sums_width(task))
    if given(task.outputs) or task.n_classes > 2:
        n_left = 0
        for id in range(first_id, first_id + n):
            work.group_starts[n_left] = id
            n_left += work.values[id] <= threshold
        for i in range(n_left):
            add_entry(task, left, work, work.group_starts[i])
        return
    for id in range(first_id, first_id + n):  # sums in vector registers
        mask, own = -np.int64(work.values[id] <= threshold), weight_of(task, work, id)
        rows, weight = rows + (rows_of(task, work, id) & mask), weight + (own & mask)
        total += (work.targets[id] if is_regression(task) else own & -work.targets[id]) & mask
    left[ROWS], left[WEIGHT] = rows, weight
    left[SLOTS], left[SLOTS + 1] = (total, 0) if is_regression(task) else (weight - total, total)


@by_type
def _judge(
    task: Task,
    problem: Problem,
    node: Record,
    centres: Pointer,
    totals: Pointer,
    ids: tuple[int, bool],
    run: Pointer,
    work: Work,
    cut: Record,
) -> None:
    """`ids` is the first of the node's, and whether any lacks the value. `run` is scratch."""
    (first_id, has_missing), n = ids, node.end - node.start
    clear(work.missing, sums_width(task))
    for id in range(first_id, first_id + n if has_missing else 0):
        if work.values[id] != work.values[id]:
            add_entry(task, work.missing, work, id)
    trend = problem.trends[cut.feature]
    limits = open_feature(task, problem.rule, node, centres, totals, work, trend)
    _sum_left(task, first_id, n, cut.threshold, work)
    is_between = work.left[WEIGHT] + work.missing[WEIGHT] < totals[WEIGHT]
    if is_between:
        offer(task, node, limits, work, (0, 0), cut)
    if limits.n_sides == 2 and work.missing[WEIGHT] < totals[WEIGHT]:
        combine(task, work.left, totals, -1, work.missing)
        if offer(task, node, limits, work, (0, 0), cut):
            cut_off_missing(cut)


@variant(_judge, AbsoluteError)
def _(
    task: Task,
    problem: Problem,
    node: Record,
    centres: Pointer,
    totals: Pointer,
    ids: tuple[int, bool],
    run: Pointer,
    work: Work,
    cut: Record,
) -> None:
    """Medians need a list: one key for the entries below the threshold, another for those above."""
    n_listed = 0
    for group in range(3):
        for id in range(ids[0], ids[0] + node.end - node.start):
            value = work.values[id]
            if (2 if value != value else 1 if value > cut.threshold else 0) == group:
                run[n_listed] = (MISSING_KEY if group == 2 else group << KEY_SHIFT) | id
                n_listed += 1
    examine_list(task, problem, node, centres, totals, run, work, 0, cut)


@subroutine
def cut_at_random(
    task: Task,
    problem: Problem,
    node: Record,
    centres: Pointer,
    totals: Pointer,
    first_id: int,
    run: Pointer,
    work: Work,
    cut: Record,
) -> None:
    """Fill a forgotten `cut`. The node's entries are in `work`, from `first_id` on."""
    n, values = node.end - node.start, at(work.values, first_id)
    read_rows(problem.columns[cut.feature], at(work.table_rows, first_id), n, values)
    ids = first_id, _draw_threshold(node, values, n, cut)
    _judge(task, problem, node, centres, totals, ids, run, work, cut)
