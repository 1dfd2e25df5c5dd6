"""The walk through packed trees: many rows at a time, so that no step waits for another.

Eight rows go down a tree together, in registers, while most of them have further to go. The
others then join the lanes, which lie in memory and are packed again every few steps.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cpu.predict.cells import Cells, Doubles, hold_rows, past_lists, row_bytes, step
from jtree_kernels.cpu.predict.slices import end_of_slice
from jtree_kernels.runtime.calls import nanoseconds
from jtree_kernels.runtime.intrinsics import Pointer, at, given, lesser, prefetch
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.trees.packed import NODE_BITS, offset_at

SKIPPED = -1
EVERY_ROW = np.empty((0, 0), np.bool_)  # as `wanted`

BLOCK = 32  # rows that go through every tree while they are in cache
_GROUP = 8
_STRAGGLERS = 6  # so few of a group go on in the lanes
_LANES = 24  # enough to hide cache misses, few enough that their rows and nodes stay in cache
_STEPS = 4  # between two looks at which rows have arrived
_ROOM = _LANES + BLOCK
_STREAMED_BYTES = 256  # per tree: a row this narrow is read almost whole
_TIMED_STEPS = 2**14  # between two looks at the clock


class _Lanes(NamedTuple):
    rows: Pointer
    nodes: Pointer
    places: Pointer  # in the result


@subroutine
def _advance_lanes(cells: Cells, lanes: _Lanes, n: int, leaves: Pointer) -> int:
    """Record where the rows stand after a few steps; return how many have further to go."""
    rows, nodes, places = lanes
    for _ in range(_STEPS - 1):
        for lane in range(n):
            nodes[lane] = step(cells, nodes[lane], rows[lane])
            prefetch(nodes[lane], 0)
    n_left = 0
    for lane in range(n):
        row, node, place = rows[lane], nodes[lane], places[lane]
        leaves[place] = child = step(cells, node, row)
        prefetch(child, 0)
        rows[n_left], nodes[n_left], places[n_left] = row, child, place
        n_left += child != node
    return n_left


@inline
def _advance_group(cells: Cells, rows: Pointer, nodes: Pointer, ahead: int, end: int) -> int:
    """Meanwhile fetch the bytes from `ahead` to `end`. Return the number of steps."""
    a = b = c = d = e = f = g = h = nodes[0]
    n_steps, n_inner = 0, _GROUP
    while n_inner > _STRAGGLERS:
        for _ in range(_STEPS):
            if ahead < end:
                for line in range(4):
                    prefetch(ahead, 64 * line)
                ahead += 4 * 64
            a, b = step(cells, a, rows[0]), step(cells, b, rows[1])
            c, d = step(cells, c, rows[2]), step(cells, d, rows[3])
            e, f = step(cells, e, rows[4]), step(cells, f, rows[5])
            g, h = step(cells, g, rows[6]), step(cells, h, rows[7])
        nodes[0], nodes[1], nodes[2], nodes[3] = a, b, c, d
        nodes[4], nodes[5], nodes[6], nodes[7] = e, f, g, h
        n_steps, n_inner = n_steps + _GROUP * _STEPS, 0
        for lane in range(_GROUP):
            n_inner += offset_at(nodes[lane]) != 0
    return n_steps


@inline
def _keep_unfinished(lanes: _Lanes, first: int, end: int, leaves: Pointer) -> int:
    """Record where the rows from lane `first` on stand; return the new number of lanes."""
    (rows, nodes, places), n = lanes, first
    for lane in range(first, end):
        row, node, place = rows[lane], nodes[lane], places[lane]
        leaves[place], rows[n], nodes[n], places[n] = node, row, node, place
        prefetch(node + offset_at(node), 0)
        n += offset_at(node) != 0
    return n


@kernel
def _walk(trees: Array, cells: Cells, wanted: Array, first: int, room: Array, leaves: Array) -> int:
    """Go on from the `first` pair of a block and a tree; return the next, or 0 after the last."""
    lanes, n = _Lanes(at(room, 0), at(room, _ROOM), at(room, 2 * _ROOM)), 0
    (n_trees, n_rows), out, deadline, n_steps = leaves.shape, at(leaves, 0), end_of_slice(), 0
    # Where most cells that are read miss the cache, only the lanes have enough under way.
    is_narrow = row_bytes(cells) <= _STREAMED_BYTES * n_trees
    n_ahead = row_bytes(cells) * _GROUP // n_trees if cells.stride > 1 else 0  # bytes, per group
    start, tree, next_pair, end_held = first // n_trees * BLOCK, first % n_trees, 0, 0
    for pair in range(first, -(-n_rows // BLOCK) * n_trees):
        if start >= end_held:
            cells, end_held = hold_rows(cells, start)
        ahead = cells.origin + (start + BLOCK) * cells.stride + tree * n_ahead * (BLOCK // _GROUP)
        root, n_old = trees[tree].nodes, n
        for row in range(start, lesser(start + BLOCK, n_rows)):
            lanes.rows[n], lanes.nodes[n] = cells.origin + row * cells.stride, root
            lanes.places[n], out[tree * n_rows + row] = tree * n_rows + row, 0
            n += wanted[tree, row] if len(wanted) else True
        for group in range(n_old, n - _GROUP + 1 if is_narrow else 0, _GROUP):
            rows, nodes = at(lanes.rows, group), at(lanes.nodes, group)
            n_steps += _advance_group(cells, rows, nodes, ahead, ahead + n_ahead)
            ahead += n_ahead
        n = _keep_unfinished(lanes, n_old, n, out)
        start, tree = (start, tree + 1) if tree + 1 < n_trees else (start + BLOCK, 0)
        while n >= (_LANES if start < end_held else 1):
            n_steps += n * _STEPS
            n = _advance_lanes(cells, lanes, n, out)
        if n_steps > _TIMED_STEPS:
            n_steps = 0
            if nanoseconds() > deadline:
                next_pair = pair + 1
                break
    while n:
        n = _advance_lanes(cells, lanes, n, out)
    if not next_pair:
        number_leaves(trees, cells, leaves)
    return next_pair


@inline
def number_leaves(trees: Array, cells: Cells, leaves: Array) -> None:
    """In place of the addresses at which the rows have stopped; SKIPPED in place of 0."""
    n_rows = leaves.shape[1]
    for tree in range(len(trees)):
        own, root = at(leaves, tree * n_rows), trees[tree].nodes
        for row in range(n_rows if given(cells.masks) and trees[tree].has_lists else 0):
            if own[row]:
                own[row] = past_lists(
                    cells, trees[tree], own[row], cells.origin + row * cells.stride
                )
        for row in range(n_rows):
            own[row] = (own[row] - root) >> NODE_BITS if own[row] else SKIPPED


def walk_lanes(trees: Array, cells: Cells, wanted: Array, leaves: Array) -> Iterator[None]:
    """Write each row's leaf into (trees, rows) `leaves`, and yield after each slice of time.

    If `wanted` is not empty, the rows that it does not mark are SKIPPED.
    """
    room, pair = np.empty(len(_Lanes._fields) * _ROOM, np.int64), 0
    while pair := _walk(trees, cells, wanted, pair, room, leaves):
        yield


@kernel
def _walk_few(trees: Array, rows: Array, room: Array) -> None:
    cells = Doubles(int(np.int64(rows.ctypes.data)), 8 * rows.shape[1], True, True)
    leaves, n = room[0], len(trees) * len(rows)
    lanes = _Lanes(at(room, n), at(room, 2 * n), at(room, 3 * n))
    for tree in range(len(trees)):
        for row in range(len(rows)):
            lane = tree * len(rows) + row
            lanes.rows[lane], lanes.places[lane] = cells.origin + row * cells.stride, lane
            lanes.nodes[lane] = trees[tree].nodes
    while n:
        n = _advance_lanes(cells, lanes, n, at(leaves, 0))
    number_leaves(trees, cells, leaves)


def leaves_of_few(trees: Array, rows: Array) -> Array:
    """(trees, rows) for rows of float64, with a lane for each pair."""
    room = np.empty((1 + len(_Lanes._fields), len(trees), len(rows)), np.int64)
    _walk_few(trees, rows, room)
    return room[0]
