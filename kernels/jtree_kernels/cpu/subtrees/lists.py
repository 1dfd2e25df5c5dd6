"""A node's sorted lists: making them, and handing them down."""

from __future__ import annotations

import math

from jtree_kernels.contract import NO_CUT, Record
from jtree_kernels.cpu.search.cuts import cut_between
from jtree_kernels.cpu.storage.coding import Coding, only_value
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.cpu.subtrees.stack import UNSETTLED, Lists, Slots, list_at
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Span, Work
from jtree_kernels.rule.runs import (
    CODE_SHIFT,
    ID_MASK,
    MISSING_KEY,
    keys_differ,
    sort_by_value,
    sort_words,
)
from jtree_kernels.runtime.intrinsics import Pointer, at, bit_count, bit_length, select
from jtree_kernels.runtime.jit import apart, inline, subroutine
from jtree_kernels.runtime.lanes import compressed, load_lanes, store_lanes
from jtree_kernels.table.bin_maps import CATEGORICAL
from jtree_kernels.table.columns import prefetch_cell, read_rows, value_at


@inline
def sort_without_codes(column: Record, ids: Span, run: Pointer, lists: Lists, work: Work) -> bool:
    n_known, end = 0, ids[1] - ids[0]
    read_rows(column, at(lists.rows, ids[0]), end, at(work.values, ids[0]))
    for id in range(ids[0], ids[1]):
        is_missing = work.values[id] != work.values[id]
        run[select(is_missing, end - 1, n_known)] = select(is_missing, MISSING_KEY, 0) | id
        n_known, end = n_known + 1 - is_missing, end - is_missing
    return sort_by_value(run, n_known, work.values, work.sorting)


@apart
def sort_coded(
    binned: Binned, column: Record, feature: int, run: Pointer, n: int, lists: Lists, work: Work
) -> bool:
    """Sort words that hold a code and an id; return whether any values are equal.

    Values are read only where entries share a code that several values have.
    """
    bin_map, rows = binned.maps[feature], lists.rows
    sort_words(run, n, CODE_SHIFT, bit_length(bin_map.missing_code), work.sorting)
    while n and run[n - 1] >> CODE_SHIFT == bin_map.missing_code:
        n -= 1
        run[n] |= MISSING_KEY
    if bin_map.kind == CATEGORICAL or bin_map.is_exact:
        return True
    starts, n_groups, was_tied = lists.group_starts, 0, False
    for i in range(n - 1):
        is_tied = not keys_differ(run[i], run[i + 1])
        starts[n_groups] = i
        n_groups, was_tied = n_groups + (is_tied & ~was_tied), is_tied
    coding, n_mixed = Coding(binned.maps, binned.extremes), 0
    for group in range(n_groups):
        start = end = starts[group]
        if math.isnan(only_value(coding, feature, run[start] >> CODE_SHIFT)):
            starts[n_mixed], n_mixed = start, n_mixed + 1
            while end < n and not keys_differ(run[start], run[end]):
                prefetch_cell(column, rows[run[end] & ID_MASK])
                end += 1
    has_ties = n_mixed < n_groups
    for group in range(n_mixed):
        start = end = starts[group]
        while end < n and not keys_differ(run[start], run[end]):
            id, end = run[end] & ID_MASK, end + 1
            work.values[id] = value_at(column, rows[id])
        has_ties |= sort_by_value(at(run, start), end - start, work.values, work.sorting)
    return has_ties


@inline
def make_list(
    binned: Binned, column: Record, feature: int, ids: Span, run: Pointer, lists: Lists, work: Work
) -> bool:
    if not binned.n_rows:
        return sort_without_codes(column, ids, run, lists, work)
    codes, n_features = at(binned.codes, feature), len(binned.maps)
    for id in range(ids[0], ids[1]):
        run[id - ids[0]] = codes[lists.rows[id] * n_features] << CODE_SHIFT | id
    return sort_coded(binned, column, feature, run, ids[1] - ids[0], lists, work)


@apart
def make_lists(
    problem: Problem, binned: Binned, node: Record, slots: Slots, lists: Lists, work: Work
) -> None:
    ids = slots.first_id, slots.first_id + node.n_entries
    for slot in range(slots.n):
        feature, run = slots.features[slot], list_at(lists, slots, slot)
        column = problem.columns[feature]
        if lists.settled[slot] < node.depth or (problem.rule.random_cuts and not column.n_levels):
            continue
        lists.has_ties[slot] = make_list(binned, column, feature, ids, run, lists, work)


@inline
def _value_of(coding: Coding, column: Record, feature: int, word: int, rows: Pointer) -> float:
    value = only_value(coding, feature, word >> CODE_SHIFT) if len(coding.maps) else math.nan
    return value if value == value else value_at(column, rows[word & ID_MASK])


@subroutine
def settle_threshold(
    coding: Coding, column: Record, run: Pointer, rows: Pointer, cut: Record
) -> None:
    """For a cut that `examine_list` left at a position. Without maps, the run has no codes."""
    if cut.grade != NO_CUT and column.n_levels == 0 and math.isnan(cut.threshold):
        below = _value_of(coding, column, cut.feature, run[cut.last_left_code], rows)
        cut_between(
            cut, below, _value_of(coding, column, cut.feature, run[cut.last_left_code + 1], rows)
        )


@apart
def divide_lists(node: Record, slots: Slots, to: int, n_left: int, lists: Lists) -> None:
    """Note the features that are now constant; unless `to` is negative, partition the others."""
    n, sides = node.n_entries, lists.sides
    for slot in range(slots.n):
        if lists.settled[slot] < node.depth:
            continue
        run = list_at(lists, slots, slot)
        is_constant = not keys_differ(run[0], run[n - 1])
        lists.settled[slot] = node.depth if is_constant else UNSETTLED
        if to < 0 or is_constant:
            continue
        out, left, right = at(lists.words, to + slot * slots.stride), 0, n_left
        start = 0
        while left <= n_left - 4 and right <= n - 4:  # so that each has room for a vector
            words, bits = load_lanes(run, start), 0
            for i in range(4):
                bits |= sides[run[start + i] & ID_MASK] << i
            store_lanes(out, left, compressed(words, 15 - bits))
            store_lanes(out, right, compressed(words, bits))
            start, left, right = start + 4, left + 4 - bit_count(bits), right + bit_count(bits)
        for i in range(start, n):
            word = run[i]
            goes_right = sides[word & ID_MASK]
            out[select(goes_right != 0, right, left)] = word
            left, right = left + 1 - goes_right, right + goes_right
