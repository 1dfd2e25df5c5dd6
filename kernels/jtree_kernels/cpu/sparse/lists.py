"""A node's cells in a list for each feature, without those that have the feature's usual value.

That value is 0 in a sparse matrix. In a dense table it is whatever most rows have, even NaN. A list
is a run (see `rule/runs`) whose keys find their values in the list's `values`:

    values   -3  -1  |  2    2    5    |  NaN  (end)     the unlisted would stand at the first bar
    keys      0   1  |  A+2  A+2  A+4  |  MISSING_KEY    A: the bit ABOVE

Entries that leave the node are only marked. A list drops them when it is next read, and is not
even filled or sorted until then.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.constants import FEATURE_BITS
from jtree_kernels.rule.records import Allocate, Sorting
from jtree_kernels.rule.runs import (
    ID_MASK,
    KEY_SHIFT,
    MISSING_KEY,
    new_sorting,
    sort_by_value,
    sort_words,
)
from jtree_kernels.runtime.intrinsics import Pointer, at, select
from jtree_kernels.runtime.jit import inline, subroutine

ABOVE = 1 << 62
ABSENT = -1  # as a feature's slot, or a row's id
UNFILLED, UNSORTED, SORTED = range(3)
LIST = np.dtype(
    [("start", "i8"), ("values_start", "i8"), ("length", "i4"), ("feature", "i4"), ("state", "i8")]
)
USE = np.dtype([("slots", "i8"), ("words", "i8")])
_FEW = 16  # values, which are sorted by insertion


class Cells(NamedTuple):
    """A table's unusual cells: by row, and by column as sorted lists of rows."""

    usual: Array  # by feature
    row_starts: Array
    features: Array
    row_values: Array
    column_starts: Array
    column_words: Array
    column_values: Array


class Ordering(NamedTuple):
    """Scratch for sorting one list."""

    order: Array
    values: Array
    sorting: Sorting


class Lists(NamedTuple):
    values: Array  # the table's own, if the lists are filled from its columns
    words: Array
    records: Array  # LIST, by slot
    used: Array
    slots: Array  # by feature; ABSENT throughout while no node is open
    ids: Array  # by row of the table; likewise
    is_gone: Array  # by id
    ordering: Ordering


class Listed(NamedTuple):
    """One list."""

    run: Pointer
    n: int
    values: Pointer
    usual: float


@inline
def listed_at(cells: Cells, lists: Lists, record: Record) -> Listed:
    run, values = at(lists.words, record.start), at(lists.values, record.values_start)
    return Listed(run, record.length + 0, values, cells.usual[record.feature])


def new_ordering(n: int, allocate: Allocate) -> Ordering:
    return Ordering(allocate(n + 1, np.int64), allocate(n, np.float64), new_sorting(n, allocate))


@inline
def value_of(values: Pointer, word: int) -> float:
    return math.nan if word >= MISSING_KEY else values[(word & ABOVE - 1) >> KEY_SHIFT]


@inline
def _sort_by_insertion(run: Pointer, n: int, values: Pointer) -> None:
    for i in range(1, n):
        word, value, j = run[i], values[i], i
        while j and values[j - 1] > value:
            run[j], values[j] = run[j - 1], values[j - 1]
            j -= 1
        run[j], values[j] = word, value


@inline
def _sort_by_digits(run: Pointer, n: int, values: Pointer, scratch: Ordering) -> None:
    order = scratch.order
    for i in range(n):
        order[i], scratch.values[i] = i, values[i]
    sort_by_value(order, n, values, scratch.sorting)
    for i in range(n):
        origin = order[i] & ID_MASK
        order[i], values[i] = run[origin], scratch.values[origin]
    for i in range(n):
        run[i] = order[i]


@subroutine
def sort_list(listed: Listed, scratch: Ordering) -> None:
    """Sort words and their values, which stand side by side, and give the words their keys."""
    run, n, values, usual = listed
    for i in range(n - 1, -1, -1):
        if values[i] != values[i]:
            n -= 1
            word, run[i], values[i] = run[i], run[n], values[n]
            run[n] = MISSING_KEY | word & ID_MASK
    if n <= _FEW:
        _sort_by_insertion(run, n, values)
    else:
        _sort_by_digits(run, n, values, scratch)
    rank = 0
    for i in range(n):
        rank = select(values[i] == values[rank], rank, i)
        run[i] = select(values[i] > usual, ABOVE, 0) | rank << KEY_SHIFT | run[i] & ID_MASK


@subroutine
def open_by_rows(cells: Cells, rows: Pointer, n: int, is_in_order: bool, lists: Lists) -> None:
    """A slot for each feature that these rows have; in the features' order if that is asked."""
    slots, found, n_slots, n_words = lists.slots, lists.ordering.order, 0, 0
    for id in range(n):
        for cell in range(cells.row_starts[rows[id]], cells.row_starts[rows[id] + 1]):
            feature = found[n_slots] = cells.features[cell]
            n_slots += slots[feature] == ABSENT
            slots[feature] -= 1  # counts downwards, until the feature has a slot
    if is_in_order:
        sort_words(found, n_slots, 0, FEATURE_BITS, lists.ordering.sorting)
    for slot in range(n_slots):
        record, feature = lists.records[slot], found[slot]
        record.start = record.values_start = n_words
        record.length, record.feature, record.state = 0, feature, UNSORTED
        n_words += ABSENT - slots[feature] + 1
        slots[feature] = slot
    lists.used[0].slots = n_slots
    for id in range(n):
        lists.is_gone[id] = False
        for cell in range(cells.row_starts[rows[id]], cells.row_starts[rows[id] + 1]):
            record = lists.records[slots[cells.features[cell]]]
            lists.words[record.start + record.length] = record.length << KEY_SHIFT | id
            lists.values[record.start + record.length] = cells.row_values[cell]
            record.length += 1


@subroutine
def open_by_columns(cells: Cells, n_features: int, rows: Pointer, n: int, lists: Lists) -> None:
    """A slot for every feature. For a large node, sifting a sorted column beats sorting anew."""
    for id in range(n):
        lists.ids[rows[id]], lists.is_gone[id] = id, False
    for feature in range(n_features):
        record, start = lists.records[feature], cells.column_starts[feature]
        record.values_start, record.length = start, cells.column_starts[feature + 1] - start
        record.start, record.feature, record.state = 0, feature, UNFILLED
        lists.slots[feature] = feature
    lists.used[0].slots, lists.used[0].words = n_features, 0


@subroutine
def close_lists(rows: Pointer, n: int, lists: Lists) -> None:
    for slot in range(lists.used[0].slots):
        lists.slots[lists.records[slot].feature] = ABSENT
    for i in range(n):
        lists.ids[rows[i]] = ABSENT


@inline
def _fill(cells: Cells, record: Record, lists: Lists) -> None:
    record.start, n = lists.used[0].words, 0
    column, run = at(cells.column_words, record.values_start), at(lists.words, record.start)
    for i in range(record.length):
        id = lists.ids[column[i] & ID_MASK]
        run[n] = column[i] & ~ID_MASK | id
        n += id != ABSENT
    record.length, record.state = n, SORTED
    lists.used[0].words += n + 1


@inline
def update_list(cells: Cells, record: Record, needs_order: bool, lists: Lists) -> int:
    """Make a list ready to be read, with a MISSING_KEY after its end; return its length."""
    if record.length == 0:
        return 0
    if record.state == UNFILLED:
        _fill(cells, record, lists)
    run, values = at(lists.words, record.start), at(lists.values, record.values_start)
    is_unsorted, n = record.state == UNSORTED and needs_order, 0
    if is_unsorted:
        for i in range(record.length):
            word = run[i]
            run[n], values[n] = word, value_of(values, word)
            n += 1 - lists.is_gone[word & ID_MASK]
        sort_list(Listed(run, n, values, cells.usual[record.feature]), lists.ordering)
        record.state = SORTED
    else:
        for i in range(record.length):
            word = run[n] = run[i]
            n += 1 - lists.is_gone[word & ID_MASK]
    record.length, run[n] = n, MISSING_KEY
    return n
