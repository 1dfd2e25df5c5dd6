"""A deep tree's runs of splits on one feature, rearranged as balanced searches.

Such a run cuts a line into intervals, each with its own exit. Any tree with the same cuts and
exits sends every row to the same leaf.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.runtime.intrinsics import float_of
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.trees.packed import FEATURE, IS_MASK, MISSING_GOES_RIGHT, NODE_BITS, PACKED

_EXIT = np.dtype([("word", "i8"), ("node", "i8")])  # the word is that of its upper cut
_SPAN = np.dtype(
    [
        ("place", "i4"),
        ("first", "i4"),
        ("last", "i4"),
        ("gap", "i4"),
        ("test", "i4"),
        ("depth", "i4"),
    ]
)
_BRANCH = np.dtype([("low", "f8"), ("word", "i8"), ("node", "i4"), ("takes_gaps", "i4")])
_INFINITY = np.array(np.inf).view(np.int64).item()


class _Room(NamedTuple):
    exits: Array  # _EXIT, of all runs so far
    spans: Array  # _SPAN: ranges of exits that wait for their place in the new tree
    branches: Array  # _BRANCH: those of one run that are still to be listed


@inline
def _is_cut(node: Record) -> bool:
    return (node.offset != 0) & (node.test & IS_MASK == 0)


@inline
def _list_exits(nodes: Array, root: int, room: _Room, span: Record) -> None:
    """From left to right, at `span.first` and after. Fill in the span's last exit and its gap's."""
    feature, n_waiting, n_listed = nodes[root].test & FEATURE, 0, span.first + 0
    index, low, high, takes_gaps = np.int64(root), -np.inf, _INFINITY, True
    while True:
        node = nodes[index]
        is_inside = low <= float_of(node.word) <= float_of(high)  # or a branch is dead
        if _is_cut(node) and node.test & FEATURE == feature and is_inside:
            index, right = index + (node.offset >> NODE_BITS), room.branches[n_waiting]
            right.low, right.word, right.node = float_of(node.word), high, index + 1
            right.takes_gaps = takes_gaps and node.test & MISSING_GOES_RIGHT != 0
            high, takes_gaps = node.word, takes_gaps and not right.takes_gaps
            n_waiting += 1
            continue
        room.exits[n_listed].word, room.exits[n_listed].node = high, index
        span.gap, span.last = n_listed if takes_gaps else span.gap, n_listed
        if not n_waiting:
            return
        n_waiting, n_listed = n_waiting - 1, n_listed + 1
        right = room.branches[n_waiting]
        index, low, high, takes_gaps = (
            np.int64(right.node),
            right.low,
            right.word,
            right.takes_gaps != 0,
        )


@kernel
def _balance(nodes: Array, room: _Room, balanced: Array, origins: Array) -> int:
    """Return the sum of the leaves' depths."""
    exits, spans = room.exits, room.spans
    exits[0].node = spans[0].place = spans[0].first = spans[0].last = spans[0].depth = 0
    n_exits, n_spans, n_placed, depths = 1, 1, 1, 0
    while n_spans:
        span = spans[n_spans - 1]
        new, middle = balanced[span.place], np.int64(span.first)
        if span.first == span.last:
            index = origins[span.place] = exits[span.first].node
            node = nodes[index]
            new.word, new.test, new.offset = node.word, node.test, 0
            if node.offset == 0:
                n_spans, depths = n_spans - 1, depths + span.depth
                continue
            span.first, span.last, span.test = n_exits, n_exits + 1, node.test & FEATURE
            middle = n_exits
            if _is_cut(node):
                _list_exits(nodes, index, room, span)
            else:
                exits[middle].node = index + (node.offset >> NODE_BITS)
                exits[middle + 1].node, span.test = exits[middle].node + 1, -1
            n_exits = span.last + 1
        if span.test >= 0:
            middle = (span.first + span.last - 1) >> 1
            new.word = exits[middle].word
            new.test = span.test + MISSING_GOES_RIGHT * (span.gap > middle)
        new.offset, span.depth = (n_placed - span.place) << NODE_BITS, span.depth + 1
        spans[n_spans] = span
        left, span.place, span.first = spans[n_spans], n_placed + 1, middle + 1
        left.place, left.last = n_placed, middle
        n_spans, n_placed = n_spans + 1, n_placed + 2
    return depths


def balance(nodes: Array) -> tuple[Array, Array, float]:
    """Other PACKED nodes, for each of their leaves its old number, and the leaves' mean depth.

    No node may be LISTED.
    """
    n = len(nodes)
    room = _Room(np.empty(n, _EXIT), np.empty(n + 1, _SPAN), np.empty(n, _BRANCH))
    balanced, origins = np.empty(n, PACKED), np.empty(n, np.int32)
    return balanced, origins, _balance(nodes, room, balanced, origins) / (n // 2 + 1)
