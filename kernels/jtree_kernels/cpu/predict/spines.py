"""A walk that leaps along a deep tree's spines: the long paths that most rows keep to.

A row stays on a spine while each of its cells lies in an interval, which narrows with every node
that tests it. So it leaves at the earliest node that one of its cells fails, and each cell finds
that by a search of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.predict.cells import Cells, cell_at, hold_rows, step
from jtree_kernels.cpu.predict.lanes import SKIPPED
from jtree_kernels.cpu.predict.slices import end_of_slice
from jtree_kernels.runtime.calls import nanoseconds
from jtree_kernels.runtime.intrinsics import float_of, greater, lesser, select, shift_right
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.trees.packed import (
    FEATURE,
    IS_MASK,
    MISSING_GOES_RIGHT,
    NODE_BITS,
    offset_at,
)

_SHORTEST = 16  # nodes of a spine that repays a leap
_SPINE = np.dtype([("first", "i4"), ("end", "i4"), ("last_node", "i8")])  # with a range of tracks
# What a cell must satisfy to get past a node and all before it. A bound of NaN is none.
_GATE = np.dtype([("low", "f8"), ("high", "f8"), ("node", "i4"), ("admits_gaps", "i4")])
# The nodes of one spine that test one feature. It holds its last gate, but its first node.
_TRACK = np.dtype([*_GATE.descr, ("feature", "i4"), ("first", "i4"), ("n_gates", "i8")])
_SLOT = np.dtype([("feature", "i4"), ("track", "i4")])  # of a hash table; track 0 is none
_SCATTER = -0x61C8864680B583EB  # the golden ratio's 64 bits


class Spines(NamedTuple):
    spine_at: Array  # per node: the spine that starts there, or 0
    spines: Array  # _SPINE
    tracks: Array  # _TRACK; a spine's lie in the order of their first nodes
    gates: Array  # _GATE
    slots: Array  # _SLOT, by spine and feature


@inline
def _slot_of(index: Spines, spine: int, feature: int) -> Record:
    """The slot of a spine's track, or the free one that it would take."""
    own, last = index.spines[spine], len(index.slots) - 1
    position = shift_right((feature + (spine << 24)) * _SCATTER, 32) & last
    while True:
        slot = index.slots[np.uint64(position)]
        if slot.track == 0 or (slot.feature == feature and own.first <= slot.track < own.end):
            return slot
        position = (position + 1) & last


# ---- Finding the spines ----


@kernel
def _choose_sides(nodes: Array, sizes: Array, onward: Array) -> None:
    """Each node's next on its spine, or 0 at the end: the larger child."""
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        left = index + (node.offset >> NODE_BITS)
        sizes[index] = 1 + (sizes[left] + sizes[left + 1] if node.offset else 0)
        if node.offset and not node.test & IS_MASK:
            onward[index] = left + (sizes[left + 1] > sizes[left])


@inline
def _lay_tracks(nodes: Array, onward: Array, head: int, index: Spines, spine: int) -> None:
    """`spine` has an empty range of tracks, after one whose gates end where these begin."""
    own, place = index.spines[spine], np.int64(head)
    while onward[place]:
        feature = nodes[place].test & FEATURE
        slot = _slot_of(index, spine, feature)
        if not slot.track:
            slot.feature, slot.track, own.end = feature, own.end, own.end + 1
            track = index.tracks[slot.track]
            track.low = track.high = np.nan
            track.node, track.admits_gaps, track.feature, track.n_gates = place, 1, feature, 0
        index.tracks[slot.track].n_gates += 1
        place = np.int64(onward[place])
    own.last_node, place = place, np.int64(head)
    n_gates = index.tracks[own.first - 1].first + index.tracks[own.first - 1].n_gates
    for track in index.tracks[own.first : own.end]:
        track.first, track.n_gates, n_gates = n_gates, 0, n_gates + track.n_gates
    while onward[place]:
        node = nodes[place]
        track = index.tracks[_slot_of(index, spine, node.test & FEATURE).track]
        goes_right = onward[place] != place + (node.offset >> NODE_BITS)
        if goes_right:
            track.low = greater(track.low, float_of(node.word))
        else:
            track.high = lesser(track.high, float_of(node.word))
        track.admits_gaps &= goes_right == (node.test & MISSING_GOES_RIGHT != 0)
        gate, track.n_gates = index.gates[track.first + track.n_gates], track.n_gates + 1
        gate.low, gate.high, gate.node = track.low, track.high, place
        gate.admits_gaps, place = track.admits_gaps, np.int64(onward[place])


@kernel
def _find_spines(nodes: Array, onward: Array, is_inside: Array, index: Spines) -> None:
    index.spines[0].end, n_spines = 1, 1
    index.tracks[0].first = index.tracks[0].n_gates = 0
    for head in range(len(nodes)):
        place, length = head, 0
        while onward[place] and not is_inside[head]:
            place, length = np.int64(onward[place]), length + 1
            is_inside[place] = True
        if length >= _SHORTEST:
            own = index.spines[n_spines]
            own.first = own.end = index.spines[n_spines - 1].end
            _lay_tracks(nodes, onward, head, index, n_spines)
            index.spine_at[head], n_spines = n_spines, n_spines + 1


def find_spines(nodes: Array) -> Spines:
    n_splits = len(nodes) // 2
    sizes, onward, spine_at = (np.zeros(len(nodes), np.int32) for _ in range(3))
    _choose_sides(nodes, sizes, onward)
    index = Spines(
        spine_at,
        np.empty(n_splits // _SHORTEST + 1, _SPINE),
        np.empty(n_splits + 1, _TRACK),
        np.empty(n_splits, _GATE),
        np.zeros(4 << n_splits.bit_length(), _SLOT),
    )
    _find_spines(nodes, onward, np.zeros(len(nodes), np.bool_), index)
    return index


# ---- Leaping ----


@inline
def _passes(gate: Record, value: float) -> bool:
    fails = (value <= gate.low) | (value > gate.high)
    return not (fails | ((value != value) & (gate.admits_gaps == 0)))


@inline
def _first_failure(index: Spines, track: Record, value: float, so_far: int) -> int:
    """The earlier of a node and the first on this track that a value fails."""
    if _passes(track, value):
        return so_far
    low, n = np.int64(track.first), track.n_gates + 0
    while n > 1:
        half = n >> 1
        low += select(_passes(index.gates[np.uint64(low + half - 1)], value), half, 0)
        n -= half
    return lesser(so_far, np.int64(index.gates[np.uint64(low)].node))


@inline
def _leap(cells: Cells, row: int, index: Spines, spine: int) -> int:
    """The node at which a row leaves a spine."""
    own = index.spines[spine]
    exit = own.last_node + 0
    for number in range(own.first, own.end):
        track = index.tracks[np.uint64(number)]
        if track.node >= exit:
            break
        exit = _first_failure(index, track, cell_at(cells, row, track.feature + 0), exit)
    return exit


@kernel
def _walk(root: int, index: Spines, cells: Cells, wanted: Array, first: int, leaves: Array) -> int:
    """Return the first row that is still to do."""
    deadline, end_held = end_of_slice(), 0
    for row in range(first, len(leaves)):
        if row & 255 == 255 and row > first and nanoseconds() > deadline:
            return row
        if len(wanted) and not wanted[0, row]:
            leaves[row] = SKIPPED
            continue
        if row >= end_held:
            cells, end_held = hold_rows(cells, row)
        node, own = root, cells.origin + row * cells.stride
        while offset_at(node):
            spine = index.spine_at[np.uint64((node - root) >> NODE_BITS)] + 0
            if spine:
                node = root + (_leap(cells, own, index, spine) << NODE_BITS)
            node = step(cells, node, own)
        leaves[row] = (node - root) >> NODE_BITS
    return len(leaves)


def walk_spines(
    root: int, index: Spines, cells: Cells, wanted: Array, leaves: Array
) -> Iterator[None]:
    """As `walk_lanes`, for one tree in which no node is LISTED."""
    row, cells = 0, cells._replace(gaps=True, masks=True)  # one variant serves, at little cost
    while (row := _walk(root, index, cells, wanted, row, leaves[0])) < leaves.size:
        yield
