"""A finished tree in a third of its size, and back, without loss.

Both directions go from the last node to the first, so that a node's weight, values and impurity
can be noted as their small differences from what its children add up to.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import (
    LEAF,
    NO_CHILD,
    NODE,
    SUBSET,
    SURROGATE,
    THRESHOLD,
    Array,
    PackedTree,
    Record,
    TreeArrays,
)
from jtree_kernels.runtime.intrinsics import Pointer, at, bits_of, float_of, greater, lesser, select
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.primitives import nonzero_bits, pop_bit
from jtree_kernels.trees import packed as layout
from jtree_kernels.trees.notes import LONGEST_NOTE, read_note, write_note
from jtree_kernels.trees.packed import (
    CERTAIN,
    COUNTED,
    LISTED,
    NODE_BYTES,
    VALUES,
    stop_parts,
    stop_word,
)
from jtree_kernels.trees.structure import read_only

_MOST_WEIGHT = 0xFFFF  # of a COUNTED leaf
_FEW_VALUES = 2  # with more, a value that is 0 in both children is 0 in their parent, unnoted
_N_VALUES, _N_COUNTS, _N_NOTES = range(3)
_NO_SURROGATES = read_only(np.empty(0, SURROGATE))


class _Parts(NamedTuple):
    """Those of a PackedTree."""

    nodes: Array
    values: Array
    counts: Array
    notes: Array


@inline
def _noted_values(bits: Pointer, width: int, node: Record, first: int) -> int:
    """A bit for each of an inner node's values from `first` on, up to 64, that has a note."""
    if width <= _FEW_VALUES:
        return (1 << width) - 1
    left, n = at(bits, node.first_child * width + first), width - first
    return nonzero_bits(left, n) | nonzero_bits(at(left, width), n)


@inline
def _mean_of_children(tree: TreeArrays, node: Record, slot: int) -> float:
    first, second = node.first_child + 0, node.first_child + 1
    left, right = tree.values[first, slot], tree.values[second, slot]
    return (tree.nodes[first].weight * left + tree.nodes[second].weight * right) / node.weight


@inline
def _sums_of_children(nodes: Array, node: Record) -> tuple[float, float]:
    """Rows and weight; 0 for a leaf."""
    if node.kind == LEAF:
        return 0.0, 0.0
    left, right = nodes[node.first_child], nodes[node.first_child + 1]
    return left.n_rows + right.n_rows, left.weight + right.weight


@inline
def _guess_impurity(tree: TreeArrays, index: int) -> float:
    """Gini's, or the squared error, from a leaf's values or by the law of total variance."""
    node, width, squares = tree.nodes[index], tree.values.shape[1], 0.0
    if width > _FEW_VALUES:  # whose nodes are small enough beside a row of values
        return 0.0
    if node.kind == LEAF:
        return 2 * tree.values[index, 0] * tree.values[index, 1] if width == 2 else 0.0
    first, second = node.first_child + 0, node.first_child + 1
    for slot in range(width):
        difference = tree.values[first, slot] - tree.values[second, slot]
        squares += difference * difference
    left, right = tree.nodes[first], tree.nodes[second]
    within = left.weight * left.impurity + right.weight * right.impurity
    return (within + left.weight * right.weight * squares / node.weight) / node.weight


@subroutine
def _pack_answer(bits: Pointer, width: int, weight: float, parts: _Parts, used: Pointer) -> int:
    """From the bits of a leaf's values; return its word."""
    start, last, n_present = used[_N_COUNTS], 0, 0
    is_counted = _FEW_VALUES < width <= 0xFFFF and 1 <= weight <= _MOST_WEIGHT
    whole = np.int64(weight) if is_counted else 1
    for first in range(0, width, 64):
        present = nonzero_bits(at(bits, first), width - first)
        while present:
            position, present = pop_bit(present)
            last, n_present = first + position, n_present + 1
            if is_counted:
                count = np.int64(lesser(abs(float_of(bits[last])), 1.0) * whole + 0.5)
                is_counted = bits_of(count / whole) == bits[last]
                parts.counts[start + n_present] = (count << 16) + last
    if width > 1 and n_present == 1 and float_of(bits[last]) == 1:
        return stop_word(CERTAIN, 0, last)
    if is_counted:
        parts.counts[start], used[_N_COUNTS] = whole, start + 1 + n_present
        return stop_word(COUNTED, n_present, start)
    for slot in range(width):
        parts.values[used[_N_VALUES] + slot] = float_of(bits[slot])
    used[_N_VALUES] += width
    return stop_word(VALUES, 0, used[_N_VALUES] - width)


@inline
def _has_only_what_is_kept(node: Record) -> bool:
    """Fields that do not apply hold 0 in a grown tree, so they are left out."""
    flags = node.missing_child | node.needs_float64 | node.known_majority
    has_test = (node.feature | flags != 0) | (bits_of(node.threshold) != 0)
    is_plain = select(node.kind == LEAF, not has_test, flags <= 1)
    return is_plain & ((node.kind != SUBSET) | (bits_of(node.threshold) == 0))


@inline
def _pack(tree: TreeArrays, parts: _Parts, used: Pointer) -> float:
    """Return the mean depth of its rows, or -1 if the tree cannot be packed."""
    notes, width, position, n_divided = parts.notes, tree.values.shape[1], 0, 0.0
    bits = at(tree.values.view(np.int64), 0)
    for index in range(len(tree.nodes) - 1, -1, -1):
        node, small = tree.nodes[index], parts.nodes[index]
        if not (layout.is_packable(node) & _has_only_what_is_kept(node)):
            return -1.0
        layout.pack_test(node, index, tree.levels, small)
        n_rows, weight = _sums_of_children(tree.nodes, node)
        position = write_note(notes, position, node.n_rows, n_rows)
        position = write_note(notes, position, node.weight, weight)
        position = write_note(notes, position, node.impurity, _guess_impurity(tree, index))
        own = at(bits, index * width)
        if node.kind == LEAF:
            small.word = _pack_answer(own, width, node.weight, parts, used)
            continue
        n_divided += node.n_rows
        for first in range(0, width, 64):
            noted = _noted_values(bits, width, node, first)
            if nonzero_bits(at(own, first), width - first) & ~noted:
                return -1.0
            while noted:
                slot, noted = pop_bit(noted)
                mean = _mean_of_children(tree, node, first + slot)
                position = write_note(notes, position, tree.values[index, first + slot], mean)
        if node.kind == SUBSET:
            position = write_note(notes, position, float(node.n_listed), 0.0)
        if layout.needs_list(node, tree.levels):
            entry = at(parts.counts, used[_N_COUNTS])
            entry[0], entry[1], entry[2] = small.test, small.offset, node.levels_start
            small.word = stop_word(LISTED, node.n_listed, used[_N_COUNTS])
            small.test, small.offset, used[_N_COUNTS] = 0, 0, used[_N_COUNTS] + 3
    used[_N_NOTES] = position
    return n_divided / greater(tree.nodes[0].n_rows, 1.0)


@kernel
def _pack_all(joined: TreeArrays, starts: Array, parts: _Parts, ends: Array, depths: Array) -> None:
    """`starts` has each tree's first node and level. `ends[i + 1]` follows tree i's parts."""
    for number in range(len(depths)):
        first, end, before = starts[number, 0], starts[number + 1, 0], ends[number]
        levels = joined.levels[starts[number, 1] :]
        tree = TreeArrays(joined.nodes[first:end], joined.values[first:end], levels, joined[-1])
        values, counts = parts.values[before[_N_VALUES] :], parts.counts[before[_N_COUNTS] :]
        own = _Parts(parts.nodes[first:end], values, counts, parts.notes[before[_N_NOTES] :])
        used = at(ends, (number + 1) * ends.shape[1])
        depths[number] = _pack(tree, own, used)
        for part in range(ends.shape[1]):
            used[part] += before[part]


def join_arrays(arrays: Sequence[Array]) -> Array:
    """As bytes, since `np.concatenate` is slow to compare the fields of records."""
    if len(arrays) == 1:
        return arrays[0]
    content = b"".join([each.view(np.uint8) for each in arrays if len(each)])
    return np.frombuffer(content, arrays[0].dtype).reshape(-1, *arrays[0].shape[1:])


def pack_all(trees: Sequence[TreeArrays]) -> list[PackedTree | None]:
    """Trees of one width, with read-only arrays, in one call. Their parts lie end to end.

    None for a tree with surrogates, shared rows or multiway splits.
    """
    starts = np.array([(0, 0)] + [(len(tree.nodes), len(tree.levels)) for tree in trees]).cumsum(0)
    nodes, values, levels, _ = zip(*trees, strict=True)
    joined = TreeArrays(
        join_arrays(nodes), join_arrays(values), join_arrays(levels), _NO_SURROGATES
    )
    n_nodes, width = joined.values.shape
    if n_nodes > layout.MOST_NODES or n_nodes * (width + 4) >= 2**32:
        return [None] * len(trees)
    parts = _Parts(  # of which only the pages that are used take memory
        np.empty(n_nodes, layout.PACKED),
        np.empty(n_nodes * width),  # nearly all may be leaves, until a multiway split is met
        np.empty(n_nodes * (width + 4), np.uint32),
        np.empty(n_nodes * (width + 4) * LONGEST_NOTE, np.uint8),
    )
    ends, depths = np.zeros((len(trees) + 1, 3), np.int64), np.empty(len(trees))
    _pack_all(joined, starts, parts, ends, depths)
    firsts, ends = starts[:, 0].tolist(), ends.tolist()

    def packed(number: int, depth: float) -> PackedTree:
        spans = zip(parts[1:], ends[number], ends[number + 1], strict=True)
        values, counts, notes = [part[start:end].copy() for part, start, end in spans]
        nodes = parts.nodes[firsts[number] : firsts[number + 1]]
        return PackedTree(nodes, values, counts, levels[number], notes, width, depth)

    return [None if depth < 0 else packed(i, depth) for i, depth in enumerate(depths.tolist())]


def pack(tree: TreeArrays) -> PackedTree | None:
    return pack_all([tree])[0]


@subroutine
def _unpack_answer(parts: _Parts, word: int, width: int, values: Pointer) -> bool:
    kind, count, start = stop_parts(word)
    if kind == CERTAIN and start < width:
        values[start] = 1.0
    elif kind == VALUES and start + width <= len(parts.values):
        for slot in range(width):
            values[slot] = parts.values[start + slot]
    elif kind == COUNTED and start + count < len(parts.counts):
        for i in range(start + 1, start + 1 + count):
            slot = lesser(np.int64(parts.counts[i] & 0xFFFF), width - 1)
            values[slot] = (parts.counts[i] >> 16) / parts.counts[start]
    else:
        return False
    return True


@inline
def _unpack_test(parts: _Parts, index: int, node: Record) -> bool:
    """Return whether its children exist."""
    small = parts.nodes[index]
    test, offset, (kind, _, start) = small.test, small.offset, stop_parts(small.word)
    if offset == 0 and kind == LISTED and start + 3 <= len(parts.counts):
        test, offset = parts.counts[start], parts.counts[start + 1]
    if offset == 0:
        node.first_child = NO_CHILD
        return True
    node.kind = SUBSET if test & layout.IS_MASK else THRESHOLD
    node.threshold = 0.0 if test & layout.IS_MASK else float_of(small.word)
    node.feature, node.n_children = test & layout.FEATURE, 2
    node.missing_child = test & layout.MISSING_GOES_RIGHT != 0
    node.needs_float64 = test & layout.NEEDS_FLOAT64 != 0
    node.known_majority = test & layout.KNOWN_MAJORITY != 0
    node.first_child = index + offset // NODE_BYTES
    return index < node.first_child < len(parts.nodes) - 1


@kernel
def _unpack(parts: _Parts, tree: TreeArrays) -> bool:
    """Into zeros. Whatever `parts` holds, nothing outside the arrays is touched."""
    notes, width, position, n_levels = parts.notes, tree.values.shape[1], 0, len(tree.levels)
    bits = at(tree.values.view(np.int64), 0)
    for index in range(len(tree.nodes) - 1, -1, -1):
        node, values = tree.nodes[index], at(tree.values, index * width)
        if not _unpack_test(parts, index, node):
            return False
        n_rows, weight = _sums_of_children(tree.nodes, node)
        node.n_rows, position = read_note(notes, position, n_rows)
        node.weight, position = read_note(notes, position, weight)
        if node.kind == LEAF and not _unpack_answer(parts, parts.nodes[index].word, width, values):
            return False
        node.impurity, position = read_note(notes, position, _guess_impurity(tree, index))
        if node.kind == LEAF:
            continue
        for first in range(0, width, 64):
            noted = _noted_values(bits, width, node, first)
            while noted:
                slot, noted = pop_bit(noted)
                mean = _mean_of_children(tree, node, first + slot)
                values[first + slot], position = read_note(notes, position, mean)
        if node.kind == SUBSET:
            n_listed, position = read_note(notes, position, 0.0)
            if not 1 <= n_listed <= n_levels:
                return False
            n_levels -= np.int64(n_listed)
            node.n_listed, node.levels_start = np.int64(n_listed), n_levels
    return position == len(notes)


def unpack(packed: PackedTree | TreeArrays) -> TreeArrays:
    """Safe for any arrays of the right dtypes, though the result is then not yet a sound tree."""
    if isinstance(packed, TreeArrays):
        return packed
    nodes, values, counts, levels, notes, width, _ = packed
    tree = TreeArrays(
        np.zeros(len(nodes), NODE), np.zeros((len(nodes), width)), read_only(levels), _NO_SURROGATES
    )
    if not _unpack(_Parts(*map(read_only, (nodes, values, counts, notes))), tree):
        raise ValueError("a packed tree refers to nodes, values or notes that it does not have")
    return tree
