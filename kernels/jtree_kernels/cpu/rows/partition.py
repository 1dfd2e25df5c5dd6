"""Dividing a range of entries among a split's children. Large and small nodes share these steps.

entries    a b c d e f          places  0 1 ? 0 1 0      ? lacks the value
moved      a d f | b e | c      the unplaced come last
spread     a d f c'| b e c''    only where rows are shared: each child gets a lighter copy
"""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import MAX_LEVELS, NO_CHILD, Array, Record, TreeArrays
from jtree_kernels.rule.constants import COUNT, LIGHTEST, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.sums import weight_units
from jtree_kernels.rule.records import Allocate, Entries, Span
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    bit_count,
    given,
    greater,
    lesser,
    or_one,
    select,
)
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.lanes import (
    N_LANES,
    compressed,
    count_lanes,
    lane_bits,
    load_eight,
    load_lanes,
    store_lanes,
)
from jtree_kernels.runtime.primitives import clear
from jtree_kernels.trees.routing import ask_surrogates

UNPLACED = MAX_LEVELS  # NO_CHILD as a uint16


def tally_width(n_children: int) -> int:
    """A COUNT and a WEIGHT for each child, then for the unplaced."""
    return 2 * (n_children + 1)


def blank_entries(criterion: Criterion, like: Entries, n: int, allocate: Allocate) -> Entries:
    return Entries(
        rows=allocate(n, np.int32),
        targets=allocate(n * (criterion.outputs or 1), like.targets.dtype),
        weights=allocate(n if criterion.weighted else 0, like.weights.dtype),
        shares=allocate(n if criterion.shares else 0, np.float64),
    )


@inline
def count_set(places: Pointer, n: int) -> int:
    """Of places that are 0 or 1."""
    count = 0
    for first in range(0, n & -16, 16):
        count += bit_count(lane_bits(load_lanes(places, first) != 0))
    for i in range(n & -16, n):
        count += places[i]
    return count


@inline
def place_by_code(keys: Pointer, n: int, missing_code: int, cut: Record, places: Pointer) -> None:
    """For a threshold that falls between two codes."""
    last, missing = np.uint16(cut.last_left_code), np.uint16(missing_code)
    missing_child = np.uint16(cut.missing_child)
    for i in range(n):
        places[i] = select(keys[i] == missing, missing_child, np.uint16(keys[i] > last))


@inline
def tally_sides(places: Pointer, n: int, tally: Pointer) -> None:
    """The COUNTs alone, of places that are 0 or 1."""
    n_right = count_set(places, n)
    tally[COUNT], tally[2 + COUNT], tally[4 + COUNT] = n - n_right, n_right, 0


@subroutine
def tally_places(
    criterion: Criterion,
    node: Record,
    entries: Entries,
    span: Span,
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
            tally[2 * child + WEIGHT] += weight_units(criterion, scale, entries, i)
        return
    n_right = n_unplaced = weight = on_right = unplaced = 0  # sums in vector registers
    for i in range(span[0], span[1]):
        units, place = weight_units(criterion, scale, entries, i), np.int64(places[i])
        is_unplaced = (place + 1) >> 16
        is_right = (place & 1) - is_unplaced
        n_right, n_unplaced, weight = n_right + is_right, n_unplaced + is_unplaced, weight + units
        on_right, unplaced = on_right + (units & -is_right), unplaced + (units & -is_unplaced)
    tally[COUNT] = span[1] - span[0] - n_right - n_unplaced
    tally[WEIGHT] = weight - on_right - unplaced
    tally[2 + COUNT] = n_right
    tally[2 + WEIGHT] = on_right
    tally[4 + COUNT] = n_unplaced
    tally[4 + WEIGHT] = unplaced


@subroutine
def place_rest(
    tree: TreeArrays,
    record: Record,
    columns: Array,
    rows: Pointer,
    span: Span,
    places: Pointer,
) -> None:
    """Place the unplaced by the node's surrogates, or else with the known majority."""
    for i in range(span[0], span[1]):
        if places[i] == UNPLACED:
            child = ask_surrogates(tree, record, columns, rows[i])[0]
            places[i] = record.known_majority if child == NO_CHILD else child


@inline
def copy_entry(criterion: Criterion, source: Entries, i: int, target: Entries, j: int) -> None:
    target.rows[j] = source.rows[i]
    n_outputs = or_one(criterion.outputs)
    for output in range(n_outputs):
        target.targets[j * n_outputs + output] = source.targets[i * n_outputs + output]
    if given(criterion.weighted):
        target.weights[j] = source.weights[i]
    if given(criterion.shares):
        target.shares[j] = source.shares[i]


@subroutine
def copy_entries(
    criterion: Criterion, source: Entries, start: int, n: int, target: Entries, to: int
) -> None:
    for i in range(n):
        copy_entry(criterion, source, start + i, target, to + i)


@inline
def _copy_some(source: Pointer, i: int, bits: int, target: Pointer, j: int) -> None:
    """Of the eight from i on, those whose bits are set. Up to eight are written."""
    lanes = load_lanes(source, i)
    if count_lanes(lanes) == N_LANES:
        store_lanes(target, j, compressed(lanes, bits))
    else:
        store_lanes(target, j, compressed(lanes, bits & 15))
        store_lanes(
            target, j + bit_count(bits & 15), compressed(load_lanes(source, i + 4), bits >> 4)
        )


@inline
def _copy_eight(
    criterion: Criterion, source: Entries, i: int, bits: int, target: Entries, j: int
) -> None:
    _copy_some(source.rows, i, bits, target.rows, j)
    _copy_some(source.targets, i, bits, target.targets, j)
    if given(criterion.weighted):
        _copy_some(source.weights, i, bits, target.weights, j)


@subroutine
def move(
    criterion: Criterion,
    source: Entries,
    span: Span,
    places: Pointer,
    n_children: int,
    cursors: Pointer,
    target: Entries,
) -> None:
    """Copy each entry to its child's cursor, keeping their order."""
    if n_children == 2 and not given(criterion.shares):
        left, right, (start, end) = cursors[0], cursors[1], span
        if end - start >= 4 * N_LANES and not given(criterion.outputs):
            n_right = count_set(at(places, start), end - start)
            last_left, last_right = (
                left + end - start - n_right - N_LANES,
                right + n_right - N_LANES,
            )
            while left <= last_left and right <= last_right:  # so that each has room for a vector
                bits = lane_bits(load_eight(places, start) != 0)
                _copy_eight(criterion, source, start, 255 - bits, target, left)
                _copy_eight(criterion, source, start, bits, target, right)
                n_moved = bit_count(bits)
                start, left, right = start + N_LANES, left + N_LANES - n_moved, right + n_moved
        for i in range(start, end):
            goes_right = places[i] != 0
            copy_entry(criterion, source, i, target, select(goes_right, right, left))
            left, right = left + 1 - goes_right, right + goes_right
        return
    for i in range(span[0], span[1]):
        child = lesser(places[i], n_children)
        copy_entry(criterion, source, i, target, cursors[child])
        cursors[child] += 1


@subroutine
def spread(
    criterion: Criterion,
    source: Entries,
    own: Span,
    unplaced: Span,
    share: float,
    target: Entries,
    to: int,
) -> int:
    """Write a child's own entries, then its share of the unplaced; return where they end."""
    copy_entries(criterion, source, own[0], own[1] - own[0], target, to)
    to += own[1] - own[0]
    n_shared = unplaced[1] - unplaced[0]
    copy_entries(criterion, source, unplaced[0], n_shared, target, to)
    weights, shares = at(target.weights, to), at(target.shares, to)
    for i in range(n_shared):
        weights[i] = greater(weights[i] * share, lesser(weights[i], LIGHTEST))
        shares[i] *= share
    return to + n_shared
