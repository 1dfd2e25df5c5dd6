"""One feature's sorted list of a whole node: making it, and finding its best cut."""

from __future__ import annotations

import math

from jtree_kernels.contract import Record
from jtree_kernels.cpu.rule.categories import split_levels
from jtree_kernels.cpu.rule.cuts import Limits, cut_between, cut_off_missing, open_feature
from jtree_kernels.cpu.rule.sums import add_entry, clear
from jtree_kernels.cpu.rule.task import BY_C45, Task, sums_width
from jtree_kernels.cpu.rule.workspace import Levels, Problem, Work
from jtree_kernels.cpu.runs.scan import count_cuts, scan
from jtree_kernels.cpu.runs.sorting import (
    CODE_SHIFT,
    ID_MASK,
    MISSING_KEY,
    count_known,
    keys_differ,
    sort_by_value,
    sort_words,
)
from jtree_kernels.cpu.storage.dense import Binned, only_value
from jtree_kernels.runtime.intrinsics import Pointer, at, bit_length, nearest, select
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant
from jtree_kernels.table.bin_maps import CATEGORICAL
from jtree_kernels.table.columns import prefetch_cell, value_at

# A node's entries have the ids `first_id` to `first_id + n - 1` when its lists are made.


@inline
def _read_values(column: Record, first_id: int, n: int, work: Work) -> None:
    for id in range(first_id, first_id + n):
        work.values[id] = value_at(column, work.table_rows[id])


@inline
def _sort_without_codes(column: Record, first_id: int, n: int, run: Pointer, work: Work) -> bool:

    _read_values(column, first_id, n, work)
    n_known, end = 0, n
    for id in range(first_id, first_id + n):
        is_missing = work.values[id] != work.values[id]
        run[select(is_missing, end - 1, n_known)] = select(is_missing, MISSING_KEY, 0) | id
        n_known, end = n_known + 1 - is_missing, end - is_missing
    return sort_by_value(run, n_known, work.values, work.sorting)


@inline
def _sort_with_codes(
    binned: Binned, column: Record, feature: int, first_id: int, n: int, run: Pointer, work: Work
) -> bool:
    """By code, reading values only where entries share a code that several values have."""
    bin_map, n_features = binned.maps[feature], len(binned.maps)
    codes, rows = at(binned.codes, feature), at(work.table_rows, first_id)
    for i in range(n):
        run[i] = codes[rows[i] * n_features] << CODE_SHIFT | first_id + i
    sort_words(run, n, CODE_SHIFT, bit_length(bin_map.missing_code), work.sorting)
    while n and run[n - 1] >> CODE_SHIFT == bin_map.missing_code:
        n -= 1
        run[n] |= MISSING_KEY
    if bin_map.kind == CATEGORICAL or bin_map.is_exact:
        return True
    starts, n_groups, was_tied = work.group_starts, 0, False
    for i in range(n - 1):
        is_tied = not keys_differ(run[i], run[i + 1])
        starts[n_groups] = i
        n_groups, was_tied = n_groups + (is_tied & ~was_tied), is_tied
    for group in range(n_groups):
        for i in range(starts[group], starts[group] + 2):
            prefetch_cell(column, work.table_rows[run[i] & ID_MASK])
    has_ties = False
    for group in range(n_groups):
        start, end = starts[group], starts[group] + 2
        while end < n and not keys_differ(run[start], run[end]):
            end += 1
        if math.isnan(only_value(binned, feature, run[start] >> CODE_SHIFT)):
            for i in range(start, end):
                id = run[i] & ID_MASK
                work.values[id] = value_at(column, work.table_rows[id])
            has_ties |= sort_by_value(at(run, start), end - start, work.values, work.sorting)
        else:
            has_ties = True
    return has_ties


@inline
def sort_list(
    binned: Binned, column: Record, feature: int, first_id: int, n: int, run: Pointer, work: Work
) -> bool:
    """Return False if no two values are equal."""
    if binned.n_rows:
        return _sort_with_codes(binned, column, feature, first_id, n, run, work)
    return _sort_without_codes(column, first_id, n, run, work)


@by_type
def _examine_levels(
    levels: Levels | None,
    task: Task,
    problem: Problem,
    node: Record,
    limits: Limits,
    run: Pointer,
    n_known: int,
    work: Work,
    cut: Record,
) -> int:
    return 0


@variant(_examine_levels, Levels)
def _(
    levels: Levels,
    task: Task,
    problem: Problem,
    node: Record,
    limits: Limits,
    run: Pointer,
    n_known: int,
    work: Work,
    cut: Record,
) -> int:
    n_levels, width, column = 0, sums_width(task), problem.columns[cut.feature]
    for i in range(n_known):
        id = run[i] & ID_MASK
        if i == 0 or keys_differ(run[i - 1], run[i]):
            levels.numbers[n_levels] = nearest(value_at(column, work.table_rows[id]))
            clear(at(levels.sums, n_levels * width), width)
            n_levels += 1
        add_entry(task, at(levels.sums, (n_levels - 1) * width), work, id)
    split_levels(task, problem.rule, node, limits, n_levels, work, cut)
    return n_levels


@subroutine
def examine_list(
    task: Task,
    problem: Problem,
    node: Record,
    centres: Pointer,
    totals: Pointer,
    run: Pointer,
    work: Work,
    least_grade: int,
    cut: Record,
) -> int:
    """Fill a forgotten `cut` from its feature's list; return how many levels are present.

    A `cut.threshold` that was drawn at random stays.
    """
    n, rule, column = node.end - node.start, problem.rule, problem.columns[cut.feature]
    n_known = count_known(run, n)
    clear(work.missing, sums_width(task))
    clear(work.before, sums_width(task))
    for i in range(n_known, n):
        add_entry(task, work.missing, work, run[i] & ID_MASK)
    limits = open_feature(task, rule, node, centres, totals, work, problem.trends[cut.feature])
    if column.n_levels:
        return _examine_levels(work.levels, task, problem, node, limits, run, n_known, work, cut)
    n_cuts = n_known if limits.n_sides == 2 else n_known - 1
    if n_cuts < 1:
        return 0
    if rule.selection == BY_C45:
        cut.n_cuts = count_cuts(task, limits, run, n_cuts, work)
    best = scan(task, node, limits, run, n_cuts, work, least_grade, cut)
    if best == n_known - 1:
        cut_off_missing(cut)
    elif best >= 0 and not rule.random_cuts:
        below = value_at(column, work.table_rows[run[best] & ID_MASK])
        cut_between(cut, below, value_at(column, work.table_rows[run[best + 1] & ID_MASK]))
    return 0
