"""The layout of a PackedTree's nodes, and its leaves' answers. docs/saving.md specifies both.

A node is all that a row needs to take a step: a quarter of a cache line, and no branch. A leaf
looks like a test that sends every row to the leaf itself.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree_kernels.contract import (
    EVERY_CHILD,
    LEAF,
    SUBSET,
    THRESHOLD,
    Array,
    PackedTree,
    Record,
)
from jtree_kernels.runtime.intrinsics import Pointer, bits_of, lesser, load, select
from jtree_kernels.runtime.jit import inline

PACKED = np.dtype(
    [
        ("word", "i8"),  # a threshold's bits, a mask of the levels that go right, or a stop
        ("test", "u4"),  # the feature, under the flags below
        ("offset", "u4"),  # bytes from here to the first child; 0 at a stop
    ]
)
NODE_BYTES, NODE_BITS = PACKED.itemsize, 4
MOST_NODES = 2**32 // NODE_BYTES
FEATURE = 2**24 - 1
IS_MASK, NEEDS_FLOAT64, KNOWN_MAJORITY, MISSING_GOES_RIGHT = 1 << 24, 2 << 24, 4 << 24, 16 << 24
OTHER_LEVELS = 63  # the bit of a mask that stands for all higher levels, and for a gap

# A stop's word is a NaN, which no value exceeds: 16 bits of kind, 16 of count, 32 of start.
VALUES = 0x7FF8  # a leaf with a row of `values` from `start` on
CERTAIN = 0x7FF9  # a leaf whose value number `start` is 1, and all others 0
COUNTED = 0x7FFA  # a leaf with, in `counts`, its weight and `count` times (weight << 16) + number
LISTED = 0x7FFB  # a subset that no mask holds; `counts` has its test, offset and first level


@inline
def stop_word(kind: int, count: int, start: int) -> int:
    return (kind << 48) + (count << 32) + start


@inline
def stop_parts(word: int) -> tuple[int, int, int]:
    return word >> 48, (word >> 32) & 0xFFFF, word & 0xFFFFFFFF


@inline
def is_packable(node: Record) -> bool:
    """Whether a row that comes to this NODE needs only one cell, and goes only one way."""
    return (node.kind <= SUBSET) & (node.n_surrogates == 0) & (node.missing_child != EVERY_CHILD)


@inline
def needs_list(node: Record, levels: Array) -> bool:
    last = node.levels_start + node.n_listed - 1
    return node.kind == SUBSET and levels[last].level >= OTHER_LEVELS


@inline
def pack_test(node: Record, index: int, levels: Array, packed: Record) -> None:
    """For a packable NODE. A leaf has no answer yet, and a subset must not need a list."""
    is_leaf = node.kind == LEAF
    packed.word = select(is_leaf, stop_word(VALUES, 0, 0), bits_of(node.threshold))
    packed.offset = select(is_leaf, 0, (node.first_child - index) * NODE_BYTES)
    flags = MISSING_GOES_RIGHT * node.missing_child + IS_MASK * (node.kind > THRESHOLD)
    flags += NEEDS_FLOAT64 * node.needs_float64 + KNOWN_MAJORITY * node.known_majority
    packed.test = node.feature + flags
    if node.kind == SUBSET:
        mask = -np.int64(node.missing_child)
        for entry in range(node.levels_start, node.levels_start + node.n_listed):
            differs = np.int64(levels[entry].child != node.missing_child)
            mask ^= differs << lesser(np.int64(levels[entry].level), OTHER_LEVELS)
        packed.word = mask


# ---- Reading by address, so that the nodes of many trees can be walked at once ----

# The addresses are valid for as long as the PackedTree lives.
TREE = np.dtype([(name, "i8") for name in ("nodes", "values", "counts", "levels", "has_lists")])


def locate_trees(trees: Sequence[PackedTree]) -> Array:
    """A TREE for each. `has_lists` is 0 only if no node is LISTED."""
    records = [
        (*(part.ctypes.data for part in tree[:4]), len(tree.counts) and len(tree.levels))
        for tree in trees
    ]
    return np.array(records, TREE)


@inline
def word_at(node: int) -> int:
    return load(node, np.int64)


@inline
def threshold_at(node: int) -> float:
    return load(node, np.float64)


@inline
def test_at(node: int) -> int:
    return np.int64(load(node + 8, np.uint32))


@inline
def offset_at(node: int) -> int:
    return np.int64(load(node + 12, np.uint32))


@inline
def add_answer(tree: Record, word: int, width: int, total: Pointer) -> None:
    """Add a leaf's values. Its zeros are skipped, which changes no sum."""
    kind, count, start = stop_parts(word)
    if kind == CERTAIN:
        total[start] += 1.0
    elif kind == VALUES:
        for slot in range(width):
            total[slot] += load(tree.values + 8 * (start + slot), np.float64)
    else:
        weight = load(tree.counts + 4 * start, np.uint32)
        for i in range(start + 1, start + 1 + count):
            entry = load(tree.counts + 4 * i, np.uint32)
            total[entry & 0xFFFF] += (entry >> 16) / weight
