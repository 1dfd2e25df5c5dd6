"""Opening a root and its descendants: their sums, ranges, and random draws."""

from __future__ import annotations

import math

import numpy as np

from jtree_kernels.contract import NO_CHILD, Array, Record
from jtree_kernels.rule.boosting.gains import Units, Whole, rows_in, step_of
from jtree_kernels.rule.boosting.records import Groups
from jtree_kernels.rule.constants import CHILDREN
from jtree_kernels.rule.draws import draw, draw_fraction, shuffle
from jtree_kernels.runtime.intrinsics import Pointer, greater, shift_right
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.primitives import clear

ROUNDS, SCORES, BAG, BAGGED_ANYWAY = range(4)  # streams of the fit's seed, and of a round's
NO_SLOT = -1


@inline
def round_seed(seed: int, round: int) -> int:
    return draw(seed, ROUNDS, round)


@inline
def tree_seed(of_round: int, score: int) -> int:
    return draw(of_round, SCORES, score)


@inline
def is_in_bag(of_round: int, row: int, n_rows: int, share: float) -> bool:
    """One row is in it for certain, so that no tree is without rows."""
    certain = shift_right(draw(of_round, BAGGED_ANYWAY, 0), 32) * n_rows >> 32
    return (draw_fraction(of_round, BAG, row) < share) | (row == certain)


@kernel
def seed_of_round(seed: int, round: int) -> int:
    return round_seed(seed, round)


@kernel
def seed_of_tree(seed: int, round: int, score: int) -> int:
    return tree_seed(round_seed(seed, round), score)


@kernel
def _mark_bag(seed: int, round: int, share: float, marks: Array) -> None:
    for row in range(len(marks)):
        marks[row] = is_in_bag(round_seed(seed, round), row, len(marks), share)


def draw_bag(seed: int, round: int, share: float, n_rows: int) -> Array:
    marks = np.empty(n_rows, np.bool_)
    _mark_bag(seed, round, share, marks)
    return np.flatnonzero(marks).astype(np.int32)


@inline
def whole_of(node: Record) -> Whole:
    return Whole(node.gradient, node.mass, node.lowest, node.highest)


@inline
def open_root(root: Record, seed: int) -> None:
    root.parent, root.first_child, root.depth, root.seed = NO_CHILD, NO_CHILD, 0, seed
    root.lowest, root.highest, root.slot = -math.inf, math.inf, NO_SLOT
    root.weight = 0


@inline
def set_value(plan: Record, units: Units, node: Record) -> None:
    node.value = step_of(units, whole_of(node)) * units.per_step * plan.learning_rate


@subroutine
def open_children(units: Units, nodes: Array, index: int, cut: Record, trend: int) -> None:
    """Fill in the two nodes from `nodes[index].first_child` on."""
    parent = nodes[index]
    left, right = nodes[parent.first_child], nodes[parent.first_child + 1]
    left.gradient, left.mass = cut.left_gradient, cut.left_mass
    right.gradient, right.mass = parent.gradient - left.gradient, parent.mass - left.mass
    for side in range(2):
        child = nodes[parent.first_child + side]
        child.parent, child.first_child, child.slot = index, NO_CHILD, NO_SLOT
        child.depth, child.seed = parent.depth + 1, draw(parent.seed, CHILDREN, side)
        child.lowest, child.highest, child.weight = parent.lowest, parent.highest, 0
    middle = (step_of(units, whole_of(left)) + step_of(units, whole_of(right))) / 2
    if trend > 0:
        left.highest = right.lowest = middle
    elif trend < 0:
        left.lowest = right.highest = middle


@inline
def may_split(plan: Record, units: Units, node: Record) -> bool:
    return node.depth < plan.max_depth and rows_in(units, node.mass) >= 2 * plan.min_rows


@inline
def splits_sooner(gain: float, seed: int, other_gain: float, other_seed: int) -> bool:
    """Of two leaves. Seeds break ties, so it does not matter which leaf was made first."""
    return gain > other_gain or (gain == other_gain and seed > other_seed)


@subroutine
def allow_features(
    groups: Groups, nodes: Array, cuts: Array, index: int, n_features: int, allowed: Pointer
) -> None:
    """Mark the members of the groups that hold every feature above a node."""
    is_member, is_above = 1, 2
    clear(allowed, n_features)
    n_above, ancestor = 0, nodes[index].parent
    while ancestor != NO_CHILD:
        n_above += allowed[cuts[ancestor].feature] == 0
        allowed[cuts[ancestor].feature], ancestor = is_above, nodes[ancestor].parent
    for group in range(len(groups.starts) - 1):
        start, end, n_held = groups.starts[group], groups.starts[group + 1], 0
        for member in range(start, end):
            n_held += allowed[groups.members[member]] >= is_above
        if n_held == n_above:
            for member in range(start, end):
                allowed[groups.members[member]] |= is_member


@subroutine
def draw_features(
    seed: int, share: float, n_features: int, allowed: Pointer, pool: Pointer
) -> None:
    """Unmark all but a share of the allowed features."""
    n_allowed = 0
    for feature in range(n_features):
        pool[n_allowed] = feature
        n_allowed += allowed[feature] != 0
    n_drawn = greater(math.ceil(share * n_allowed), 1)
    shuffle(seed, pool, n_allowed, 0, n_drawn)
    for position in range(n_drawn, n_allowed):
        allowed[pool[position]] = 0
