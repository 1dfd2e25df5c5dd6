"""C4.5's estimate of a leaf's error on new rows, and the pruning that needs nothing else."""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import LEAF, Array
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.trees.pruning.sweeps import children_total

# Both are weights, in the user's units, as in J48.
NEGLIGIBLE = 1e-6
_SLACK = 0.1  # the simpler tree may be expected to make this many more errors


class Confidence(NamedTuple):
    level: float
    z: float  # the normal deviate that is exceeded with this probability


@inline
def is_no_worse(simpler: float, other: float) -> bool:
    return simpler < other + _SLACK + NEGLIGIBLE


@inline
def _upper_limit(weight: float, errors: float, z: float) -> float:
    """Wilson's upper limit on the number of errors, with a continuity correction."""
    if errors + 0.5 >= weight:
        return max(weight, errors)
    corrected = errors + 0.5
    spread = sqrt(corrected * (1 - corrected / weight) + z * z / 4)
    return (corrected + z * z / 2 + z * spread) / (1 + z * z / weight)


@subroutine
def expected_errors(weight: float, errors: float, confidence: Confidence) -> float:
    if weight < NEGLIGIBLE:
        return 0.0
    if errors >= 1:
        return _upper_limit(weight, errors, confidence.z)
    # The normal approximation fails here. The limit is exact for no errors; interpolate from it.
    flawless = weight * (1 - confidence.level ** (1 / weight))
    return flawless + errors * (_upper_limit(weight, 1.0, confidence.z) - flawless)


@kernel
def _replace_by_leaves(
    nodes: Array, errors: Array, confidence: Confidence, expected: Array, keeps_split: Array
) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        expected[index] = expected_errors(nodes[index].weight, errors[index], confidence)
        below = children_total(nodes, index, expected)
        if nodes[index].kind != LEAF and not is_no_worse(expected[index], below):
            expected[index], keeps_split[index] = below, True


def find_worthwhile_splits(nodes: Array, errors: Array, confidence: Confidence) -> Array:
    """Which splits stay, given the weight that each node would misclassify as a leaf."""
    keeps_split = np.zeros(len(nodes), np.bool_)
    _replace_by_leaves(nodes, errors, confidence, np.empty(len(nodes)), keeps_split)
    return keeps_split
