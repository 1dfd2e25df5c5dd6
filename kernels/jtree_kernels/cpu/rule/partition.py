"""Dividing a range of entries among a split's children. Large and small nodes share these steps.

entries    a b c d e f          places  0 1 ? 0 1 0      ? lacks the value
moved      a d f | b e | c      the unplaced come last
spread     a d f c'| b e c''    only where rows are shared: each child gets a lighter copy
"""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import MAX_LEVELS, NO_CHILD, Array, Record, TreeArrays
from jtree_kernels.cpu.rule.sums import clear, weight_units
from jtree_kernels.cpu.rule.task import FRACTIONAL, LEARNED, Entries, Task
from jtree_kernels.runtime.intrinsics import Pointer, at, given, greater, lesser, or_one, select
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.trees.routing import ask_surrogates

UNPLACED = MAX_LEVELS  # NO_CHILD as a uint16
# A tally holds these for each child, then for the unplaced.
COUNT, HEFT = range(2)  # entries; their weight in units
_LIGHTEST = 2.0**-1000  # a share of a share must not vanish


@subroutine
def tally_places(
    task: Task,
    node: Record,
    entries: Entries,
    span: tuple[int, int],
    places: Pointer,
    n_children: int,
    tally: Pointer,
) -> None:
    scale = node.weight_scale
    if n_children > 2:
        clear(tally, 2 * n_children + 2)
        for i in range(span[0], span[1]):
            child = lesser(places[i], n_children)
            tally[2 * child + COUNT] += 1
            tally[2 * child + HEFT] += weight_units(task, scale, entries, i)
        return
    n_right = n_unplaced = weight = on_right = unplaced = 0  # sums in vector registers
    for i in range(span[0], span[1]):
        units, place = weight_units(task, scale, entries, i), np.int64(places[i])
        is_unplaced = (place + 1) >> 16
        is_right = (place & 1) - is_unplaced
        n_right, n_unplaced, weight = n_right + is_right, n_unplaced + is_unplaced, weight + units
        on_right, unplaced = on_right + (units & -is_right), unplaced + (units & -is_unplaced)
    tally[COUNT] = span[1] - span[0] - n_right - n_unplaced
    tally[HEFT] = weight - on_right - unplaced
    tally[2 + COUNT] = n_right
    tally[2 + HEFT] = on_right
    tally[4 + COUNT] = n_unplaced
    tally[4 + HEFT] = unplaced


@inline
def fallback_child(rule: Record, record: Record, tally: Pointer) -> int:
    """Where training rows go that no test places. `tally` counts those that the split places."""
    if rule.missing == FRACTIONAL:
        return NO_CHILD
    if rule.missing == LEARNED:
        return record.missing_child
    record.known_majority = tally[2 + HEFT] > tally[HEFT]
    return record.known_majority


@subroutine
def place_rest(
    tree: TreeArrays,
    record: Record,
    columns: Array,
    rows: Pointer,
    span: tuple[int, int],
    fallback: int,
    places: Pointer,
) -> None:
    """Place the unplaced by the node's surrogates, or else in `fallback`."""
    for i in range(span[0], span[1]):
        if places[i] == UNPLACED:
            child = ask_surrogates(tree, record, columns, rows[i])[0]
            places[i] = fallback if child == NO_CHILD else child


@inline
def settle_missing_child(rule: Record, record: Record, tally: Pointer) -> None:
    """Where later rows go that no test places, once the children's sizes are final."""
    if rule.missing == LEARNED:
        if record.missing_child == NO_CHILD:  # as scikit-learn: to more rows, on a tie right
            record.missing_child = tally[2 + COUNT] >= tally[COUNT]
    elif rule.missing != FRACTIONAL:
        record.missing_child = tally[2 + HEFT] > tally[HEFT]


@inline
def copy_entry(task: Task, source: Entries, i: int, target: Entries, j: int) -> None:
    target.rows[j] = source.rows[i]
    n_outputs = or_one(task.outputs)
    for output in range(n_outputs):
        target.targets[j * n_outputs + output] = source.targets[i * n_outputs + output]
    if given(task.weighted):
        target.weights[j] = source.weights[i]
    if given(task.shares):
        target.shares[j] = source.shares[i]


@subroutine
def copy_entries(task: Task, source: Entries, start: int, n: int, target: Entries, to: int) -> None:
    for i in range(n):
        copy_entry(task, source, start + i, target, to + i)


@subroutine
def move(
    task: Task,
    source: Entries,
    span: tuple[int, int],
    places: Pointer,
    n_children: int,
    cursors: Pointer,
    target: Entries,
) -> None:
    """Copy each entry to its child's cursor, keeping their order."""
    if n_children == 2 and not given(task.shares):
        left, right = cursors[0], cursors[1]
        for i in range(span[0], span[1]):
            goes_right = places[i] != 0
            copy_entry(task, source, i, target, select(goes_right, right, left))
            left, right = left + 1 - goes_right, right + goes_right
        return
    for i in range(span[0], span[1]):
        child = lesser(places[i], n_children)
        copy_entry(task, source, i, target, cursors[child])
        cursors[child] += 1


@subroutine
def spread(
    task: Task,
    source: Entries,
    own: tuple[int, int],
    unplaced: tuple[int, int],
    share: float,
    target: Entries,
    to: int,
) -> int:
    """Write a child's own entries, then its share of the unplaced; return where they end."""
    copy_entries(task, source, own[0], own[1] - own[0], target, to)
    to += own[1] - own[0]
    n_shared = unplaced[1] - unplaced[0]
    copy_entries(task, source, unplaced[0], n_shared, target, to)
    weights, shares = at(target.weights, to), at(target.shares, to)
    for i in range(n_shared):
        weights[i] = greater(weights[i] * share, lesser(weights[i], _LIGHTEST))
        shares[i] *= share
    return to + n_shared
