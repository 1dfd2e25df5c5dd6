"""Bounds that outlast a split, so that a list which lost no entry need not be read again.

The tails of such a list are as they were, and only the node's mean has moved. If it has drifted by
d, the root of the gain of a tail of weight w has risen by at most d √w, apart from a factor for the
other side. docs/sparse.md has the proof.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.constants import EPSILON, HEAD, WEIGHT
from jtree_kernels.rule.criteria.damped import DampedError
from jtree_kernels.rule.criteria.hooks import Criterion, sums_per_output
from jtree_kernels.rule.criteria.means import SquaredError
from jtree_kernels.rule.criteria.purity import Entropy, Gini
from jtree_kernels.rule.criteria.sums import sums_width
from jtree_kernels.rule.records import Allocate
from jtree_kernels.runtime.intrinsics import Pointer, greater, lesser, or_one
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant

# Of a list, or of a group of lists.
BOUND = np.dtype(
    [
        ("root", "f8"),  # of the most that a cut gained; UNKNOWN; or negative if there is no cut
        ("rate", "f8"),  # the root of the list's weight
        ("drift", "f8"),  # the node's, at that time
    ]
)
UNKNOWN, NO_ROOT = math.inf, -1.0
GROUP = 32  # slots
STATE = np.dtype([("drift", "f8"), ("weight", "f8"), ("imbalance", "f8")])
_MARGIN = 1 + 1e-9


class Bounds(NamedTuple):
    of_lists: Array
    of_groups: Array
    state: Array  # of the node at hand


def new_bounds(n_slots: int, allocate: Allocate) -> Bounds:
    n_groups = n_slots // GROUP + 1
    return Bounds(allocate(n_slots, BOUND), allocate(n_groups, BOUND), allocate(1, STATE))


@by_type
def _step(criterion: Criterion, before: Pointer, after: Pointer) -> tuple[float, float]:
    """How far the mean has drifted, and how much the other side of a tail can add to its gain."""
    return math.inf, 1.0


@variant(_step, Gini, SquaredError, DampedError)
def _(criterion: Criterion, before: Pointer, after: Pointer) -> tuple[float, float]:
    squares, stride = 0.0, 1 if criterion.n_classes else sums_per_output(criterion)
    for k in range(HEAD, sums_width(criterion), stride):
        old, new = before[k] / before[WEIGHT], after[k] / after[WEIGHT]
        distance = abs(new - old) + 4 * EPSILON * abs(old)
        squares += distance * distance
    return math.sqrt(squares), 1.0


@variant(_step, Entropy)
def _(criterion: Criterion, before: Pointer, after: Pointer) -> tuple[float, float]:
    ratio, rarest = 1.0, 1.0
    for k in range(HEAD, sums_width(criterion)):
        if before[k]:
            old, new = before[k] / before[WEIGHT], after[k] / after[WEIGHT]
            ratio, rarest = greater(ratio, greater(old / new, new / old)), lesser(rarest, new)
    return (ratio - 1 + 4 * EPSILON) * math.sqrt(or_one(criterion.outputs) / 2), 1 / rarest


@inline
def _forget(bound: Record) -> None:
    bound.root, bound.rate, bound.drift = UNKNOWN, 0.0, 0.0


@subroutine
def forget_bounds(n_slots: int, weight: int, bounds: Bounds) -> None:
    state = bounds.state[0]
    state.drift, state.weight, state.imbalance = 0.0, weight, 1.0
    for slot in range(n_slots):
        _forget(bounds.of_lists[slot])
    for group in range(n_slots // GROUP + 1):
        _forget(bounds.of_groups[group])


@inline
def follow_mean(
    criterion: Criterion, before: Pointer, after: Pointer, n_slots: int, bounds: Bounds
) -> None:
    """The node's sums have changed."""
    state, (distance, imbalance) = bounds.state[0], _step(criterion, before, after)
    state.drift = (state.drift + distance) * (1 + 2 * EPSILON)  # never rounded down
    state.weight, state.imbalance = after[WEIGHT], imbalance
    if distance == math.inf:
        forget_bounds(n_slots, after[WEIGHT], bounds)


@inline
def note_loss(slot: int, bounds: Bounds) -> None:
    """A list has lost an entry. If it had no cut, it has none now."""
    if bounds.of_lists[slot].root >= 0:
        bounds.of_lists[slot].root = bounds.of_groups[slot // GROUP].root = UNKNOWN


@inline
def note_bound(slot: int, gain: float, weight: int, bounds: Bounds) -> None:
    bound, has_cut = bounds.of_lists[slot], gain >= 0
    bound.root = math.sqrt(gain) if has_cut else NO_ROOT
    bound.rate, bound.drift = math.sqrt(weight) * _MARGIN if has_cut else 0.0, bounds.state[0].drift


@inline
def _root_now(bound: Record, state: Record) -> float:
    return bound.root + bound.rate * (state.drift - bound.drift)


@inline
def may_gain(bound: Record, gain: float, state: Record) -> bool:
    """Whether a cut might gain this much, which is not negative."""
    root, weight = _root_now(bound, state), bound.rate * bound.rate
    most = root * root * _MARGIN * (state.weight + (state.imbalance - 1) * weight)
    return (root >= 0) & (most >= gain * (state.weight - weight))


@inline
def renew_group(group: int, n_slots: int, bounds: Bounds) -> None:
    state, root, rate = bounds.state[0], NO_ROOT, 0.0
    for slot in range(group * GROUP, lesser(group * GROUP + GROUP, n_slots)):
        bound = bounds.of_lists[slot]
        root, rate = greater(_root_now(bound, state), root), greater(bound.rate, rate)
    bound = bounds.of_groups[group]
    bound.root, bound.rate, bound.drift = root, rate, state.drift
