"""A grown tree becomes an ordinary one."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import (
    LEVEL,
    NO_CHILD,
    NODE,
    SUBSET,
    SURROGATE,
    THRESHOLD,
    Array,
    Record,
    TreeArrays,
)
from jtree_kernels.rule.arithmetic import needs_float64
from jtree_kernels.rule.boosting.bins import between
from jtree_kernels.rule.boosting.gains import choose_units, rows_in
from jtree_kernels.rule.boosting.interface import Bins
from jtree_kernels.runtime.intrinsics import shift_right
from jtree_kernels.runtime.jit import inline, kernel

_NO_LEVELS, _NO_SURROGATES = np.empty(0, LEVEL), np.empty(0, SURROGATE)


@inline
def has_code(words: Array, code: int) -> int:
    return shift_right(words[code >> 6], code & 63) & 1


@inline
def _write_threshold(cut: Record, bins: Bins, feature: Record, node: Record) -> None:
    node.kind, edge = THRESHOLD, feature.first_edge + cut.last_left
    if not bins.is_exact:
        node.threshold, node.needs_float64 = bins.edges[edge], bins.needs_float64[edge]
    elif cut.last_left == feature.n_bins - 1:
        node.threshold = np.inf
    else:
        node.threshold = threshold = between(cut.below, cut.above)
        node.needs_float64 = needs_float64(threshold, cut.below, cut.above)


@inline
def _write_split(cut: Record, bins: Bins, node: Record, levels: Array, n_listed: int) -> None:
    feature = bins.features[cut.feature]
    node.feature, node.n_children, node.missing_child = cut.feature, 2, cut.missing_child
    if not feature.is_categorical:
        _write_threshold(cut, bins, feature, node)
        return
    node.kind, node.levels_start = SUBSET, n_listed
    for level in range(feature.n_bins):
        if has_code(cut.listed, level):
            entry = levels[n_listed + node.n_listed]
            entry.level, entry.child = level, has_code(cut.on_right, level)
            node.n_listed += 1


@kernel
def _write_tree(
    plan: Record, totals: Array, grown: Array, cuts: Array, bins: Bins, out: TreeArrays, ids: Array
) -> tuple[int, int]:
    """Fill `out`, and `ids[0]` with each node's number in `grown`; count the nodes and levels."""
    units, origins, waiting = choose_units(plan, totals[0], totals[1]), ids[0], ids[1]
    origins[0], waiting[0], n_numbered, n_waiting = 0, 0, 1, 1
    while n_waiting:
        n_waiting -= 1
        index = waiting[n_waiting]
        first_child, out.nodes[index].first_child = grown[origins[index]].first_child, NO_CHILD
        if first_child != NO_CHILD:
            out.nodes[index].first_child = n_numbered
            origins[n_numbered], origins[n_numbered + 1] = first_child, first_child + 1
            waiting[n_waiting], waiting[n_waiting + 1] = n_numbered + 1, n_numbered
            n_numbered, n_waiting = n_numbered + 2, n_waiting + 2
    n_listed = 0
    for index in range(n_numbered):
        node, origin = out.nodes[index], grown[origins[index]]
        node.n_rows = rows_in(units, origin.mass)
        node.weight = origin.weight / plan.weight_scale if plan.weight_scale else node.n_rows
        out.values[index, 0] = origin.value
        if node.first_child != NO_CHILD:
            cut = cuts[origins[index]]
            _write_split(cut, bins, node, out.levels, n_listed)
            node.impurity = cut.gain * units.per_step * units.per_gradient
            n_listed += node.n_listed
    _sum_upwards(out.nodes)
    return n_numbered, n_listed


@inline
def _sum_upwards(nodes: Array) -> None:
    """From the leaves' weights and the splits' gains, which `impurity` holds, complete both.

    A node's impurity is what the splits below it gain, per unit of weight. So it falls by the gain.
    """
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if node.n_children:
            left, right = nodes[node.first_child], nodes[node.first_child + 1]
            node.weight = left.weight + right.weight
            below = left.impurity * left.weight + right.impurity * right.weight
            node.impurity = (node.impurity + below) / node.weight


@kernel
def _reweigh(nodes: Array) -> None:
    _sum_upwards(nodes)


def reweigh(nodes: Array, weights: Array, gains: Array) -> None:
    """Make another grower's nodes like these. Both arrays have an element per node."""
    nodes["weight"], nodes["impurity"] = weights, gains
    _reweigh(nodes)


class TreeWriter:
    def __init__(self, plan: Record, bins: Bins) -> None:
        self._plan, self._bins = plan, bins
        features = bins.features
        self._most_levels = int((features["n_bins"] * features["is_categorical"]).max())

    def write(self, totals: Array, grown: Array, cuts: Array) -> tuple[TreeArrays, Array]:
        """The tree of the GROWN nodes in reach, and for each of its nodes the number among them."""
        n = len(grown)
        levels = np.empty(n // 2 * self._most_levels, LEVEL) if self._most_levels else _NO_LEVELS
        out = TreeArrays(np.zeros(n, NODE), np.empty((n, 1)), levels, _NO_SURROGATES)
        ids = np.empty((2, n), np.int64)
        n, n_listed = _write_tree(self._plan, totals, grown, cuts, self._bins, out, ids)
        parts = out.nodes[:n], out.values[:n], levels[:n_listed], _NO_SURROGATES
        return TreeArrays(*(part.copy() for part in parts)), ids[0, :n]
