"""The walk for any tree: a tile of rows is divided node by node while there are many.

One kind of test on one column at a time is a loop that the processor can predict. The few rows
that it leaves open go on alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import EVERY_CHILD, LEAF, NO_CHILD, Array, Record, Table, TreeArrays
from jtree_kernels.cpu.predict.slices import end_of_slice
from jtree_kernels.runtime.calls import nanoseconds
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, select
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import clear, copy
from jtree_kernels.table.columns import locate_columns, value_at
from jtree_kernels.trees.routing import child_of, next_child

# (first row, leaves) -> how many of the rows from that one on it found leaves for, in its slice.
LeafFinder = Callable[[int, Array], int]

_TILE = 4096
_PART = np.dtype([("node", "i4"), ("start", "i4"), ("end", "i4")])  # rows that wait at a node


class _Tile(NamedTuple):
    rows: Pointer
    groups: Pointer  # of each row
    ends: Pointer  # of each group
    moved: Pointer


@inline
def _heaviest_child(tree: TreeArrays, node: Record) -> int:
    heaviest = node.first_child + 0
    for index in range(node.first_child + 1, node.first_child + node.n_children):
        if tree.nodes[index].weight > tree.nodes[heaviest].weight:
            heaviest = index
    return heaviest - node.first_child


@inline
def _descend(tree: TreeArrays, columns: Array, row: int, index: int, stops: bool) -> int:
    while tree.nodes[index].kind != LEAF:
        node = tree.nodes[index]
        child = next_child(tree, node, columns, row)
        if child == EVERY_CHILD and stops:
            break
        index = node.first_child + (_heaviest_child(tree, node) if child == EVERY_CHILD else child)
    return index


@inline
def _group(tile: _Tile, start: int, end: int, n_groups: int) -> None:
    """Reorder a range of rows by group, with group `n_groups` last."""
    rows, groups, ends, moved = tile
    if n_groups == 2:  # two passes without counters in memory
        place, n_rest = start, 0
        for i in range(start, end):
            row, group = rows[i], groups[i]
            rows[place], moved[n_rest], groups[start + n_rest] = row, row, group
            place, n_rest = place + (group == 0), n_rest + (group != 0)
        ends[0], last = place, end - 1
        for i in range(n_rest):
            is_second = groups[start + i] == 1
            rows[select(is_second, place, last)] = moved[i]
            place, last = place + is_second, last - 1 + is_second
        ends[1] = place
        return
    clear(ends, n_groups + 2)
    ends[0] = start
    for i in range(start, end):
        ends[groups[i] + 1] += 1
    for group in range(n_groups):
        ends[group + 1] += ends[group]
    for i in range(start, end):
        moved[ends[groups[i]]] = rows[i]
        ends[groups[i]] += 1
    copy(at(rows, start), at(moved, start), end - start)


@kernel
def _walk_tiles(
    tree: TreeArrays, columns: Array, stops: bool, room: tuple, first_row: int, leaves: Array
) -> int:
    (words, waiting), deadline = room, end_of_slice()
    n = words.shape[1]
    tile = _Tile(at(words, 0), at(words, n), at(words, 2 * n), at(words, 3 * n))
    for first in range(0, len(leaves), _TILE):
        if first and nanoseconds() > deadline:
            return first
        root, n_waiting = waiting[0], 1
        root.node, root.start, root.end = 0, 0, lesser(_TILE, len(leaves) - first)
        for i in range(root.end):
            tile.rows[i] = first_row + first + i
        while n_waiting:
            n_waiting -= 1
            part = waiting[n_waiting]
            index, start, end = part.node, part.start, part.end
            node, alone = tree.nodes[index], start
            if node.kind != LEAF and end - start >= 4 * node.n_children:
                column, n_children = columns[node.feature], node.n_children
                for i in range(start, end):
                    child = child_of(node, value_at(column, tile.rows[i]), tree.levels)
                    tile.groups[i] = select(child == NO_CHILD, n_children, child)
                _group(tile, start, end, n_children)
                for child in range(n_children):
                    part, child_end = waiting[n_waiting], tile.ends[child]
                    part.node, part.start, part.end = node.first_child + child, alone, child_end
                    n_waiting, alone = n_waiting + (child_end > alone), child_end
            for i in range(alone, end):
                row = tile.rows[i]
                leaves[row - first_row] = _descend(tree, columns, row, index, stops)
    return len(leaves)


def tile_finder(tree: TreeArrays, table: Table, stops: bool) -> LeafFinder:
    """With `stops`, a row that would be shared stays at that node."""
    columns = locate_columns(table)

    def find(first_row: int, leaves: Array) -> int:
        n = min(len(leaves), _TILE) + 1
        room = np.empty((len(_Tile._fields), n), np.int32), np.empty(n, _PART)
        return _walk_tiles(tree, columns, stops, room, first_row, leaves)

    return find
