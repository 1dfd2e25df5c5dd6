"""Whether arrays from outside are a finished tree, which other kernels walk without checks."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import (
    EVERY_CHILD,
    LEAF,
    MULTIWAY,
    NO_CHILD,
    SUBSET,
    THRESHOLD,
    Array,
    Record,
    TreeArrays,
)
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.trees.routing import shares_rows

_FAULTS = (
    "",
    "has a child index out of range",
    "has a child that does not come after it, which makes a cycle",
    "has children that are shared or out of order",
    "cannot be reached from the root",
    "has a weight, row count or impurity that is negative or not a number",
    "has a value that is not a prediction",
    "is a leaf but holds parts of a split",
    "tests a feature that is out of range",
    "has a test that does not suit its feature",
    "has a list of levels that is out of range or out of order",
    "has the wrong number of children",
    "has no valid branch for missing values",
    "has a list of surrogates that is out of range or out of order",
)
(
    _SOUND,
    _CHILD_RANGE,
    _CYCLE,
    _ORDER,
    _UNREACHABLE,
    _AMOUNTS,
    _VALUES,
    _LEAF_FIELDS,
    _FEATURE,
    _TEST,
    _LEVELS,
    _N_CHILDREN,
    _MISSING,
    _SURROGATES,
) = range(len(_FAULTS))


@kernel
def _check_numbering(nodes: Array, waiting: Array) -> tuple[int, int]:
    waiting[0] = 0
    n_waiting, n_numbered = 1, 1
    while n_waiting:
        n_waiting -= 1
        index = waiting[n_waiting]
        first, n_children = nodes[index].first_child, nodes[index].n_children
        if nodes[index].kind == LEAF:
            continue
        if first < 0 or not 0 <= n_children <= len(nodes) - first:
            return index, _CHILD_RANGE
        if first != n_numbered:
            return index, _CYCLE if first <= index else _ORDER
        for child in range(n_children):
            waiting[n_waiting + child] = first + n_children - 1 - child
        n_waiting += n_children
        n_numbered += n_children
    return n_numbered, _SOUND if n_numbered == len(nodes) else _UNREACHABLE


@inline
def _test_fault(test: Record, levels: Array, n_levels: Array, next_level: int) -> int:
    """For a NODE or SURROGATE. Lists must lie end to end, so no entry is checked twice."""
    if not 0 <= test.feature < len(n_levels):
        return _FEATURE
    is_ordered = n_levels[test.feature] == 0
    if not LEAF < test.kind <= MULTIWAY or (test.kind == THRESHOLD) != is_ordered:
        return _TEST
    if test.threshold != test.threshold or (test.kind == SUBSET) != (test.n_listed > 0):
        return _TEST
    if test.levels_start != (next_level if test.n_listed else 0):
        return _LEVELS
    if not 0 <= test.n_listed <= len(levels) - next_level:
        return _LEVELS
    previous = -1
    for entry in range(next_level, next_level + test.n_listed):
        if not previous < levels[entry].level < n_levels[test.feature] or levels[entry].child > 1:
            return _LEVELS
        previous = levels[entry].level
    return _SOUND


@inline
def _node_fault(node: Record, n_levels: Array, is_sharing: bool) -> int:
    if not (0 <= node.weight < np.inf and 0 <= node.n_rows < 2.0**31):
        return _AMOUNTS
    if node.impurity != node.impurity or (node.kind != LEAF and node.weight == 0):
        return _AMOUNTS
    if node.kind == LEAF:
        lists = node.n_listed | node.levels_start | node.n_surrogates | node.surrogates_start
        others = node.feature | node.n_children | node.missing_child
        return _LEAF_FIELDS if lists or others or node.first_child != NO_CHILD else _SOUND
    if node.n_children != (n_levels[node.feature] if node.kind == MULTIWAY else 2):
        return _N_CHILDREN
    if (node.missing_child == EVERY_CHILD) != is_sharing:
        return _MISSING
    if not EVERY_CHILD <= node.missing_child < node.n_children:
        return _MISSING
    most_surrogates = 255 if node.n_children == 2 else 0
    return _SOUND if 0 <= node.n_surrogates <= most_surrogates else _SURROGATES


@kernel
def _check_splits(tree: TreeArrays, n_levels: Array) -> tuple[int, int]:
    nodes, levels, surrogates = tree.nodes, tree.levels, tree.surrogates
    is_sharing = shares_rows(nodes)
    next_level, next_surrogate, has_surrogates = 0, 0, False
    for index in range(len(nodes)):
        node = nodes[index]
        fault = _SOUND if node.kind == LEAF else _test_fault(node, levels, n_levels, next_level)
        fault = fault or _node_fault(node, n_levels, is_sharing)
        if fault:
            return index, fault
        next_level += node.n_listed
        has_surrogates |= node.n_surrogates > 0
    for index in range(len(nodes) if has_surrogates else 0):
        node = nodes[index]
        if node.surrogates_start != (next_surrogate if node.n_surrogates else 0):
            return index, _SURROGATES
        for _ in range(node.n_surrogates):
            if next_surrogate == len(surrogates):
                return index, _SURROGATES
            surrogate = surrogates[next_surrogate]
            fault = _test_fault(surrogate, levels, n_levels, next_level)
            if fault or surrogate.kind == MULTIWAY or surrogate.flipped > 1:
                return index, fault or _TEST
            next_level += surrogate.n_listed
            next_surrogate += 1
    return 0, _SOUND


@kernel
def _check_values(values: Array, n_classes: Array) -> tuple[int, int]:
    """`n_classes` is empty for regression. Slots past an output's classes must never win a vote."""
    width = values.shape[1] // max(1, len(n_classes))
    for index in range(len(values)):
        for slot in range(values.shape[1]):
            if not abs(values[index, slot]) < np.inf:
                return index, _VALUES
        for output in range(len(n_classes)):
            for label in range(width):
                share = values[index, output * width + label]
                if not 0 <= share <= (1.000001 if label < n_classes[output] else 0.0):
                    return index, _VALUES
    return 0, _SOUND


def find_fault(tree: TreeArrays, n_levels: Array, n_classes: Array) -> str | None:
    """What is wrong with a tree of at least one node, whose `values` have the right shape."""
    index, fault = _check_numbering(tree.nodes, np.empty(len(tree.nodes), np.int64))
    if not fault:
        index, fault = _check_splits(tree, n_levels)
    if not fault:
        index, fault = _check_values(tree.values, n_classes)
    return f"node {index} {_FAULTS[fault]}" if fault else None
