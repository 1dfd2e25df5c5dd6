"""Random draws, keyed by seed and node so that the order of work does not matter."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.rule.constants import FEATURES, THRESHOLDS
from jtree_kernels.runtime.intrinsics import Pointer, lesser, shift_right
from jtree_kernels.runtime.jit import inline


@inline
def draw(seed: int, stream: int, index: int) -> int:
    """64 random bits: the SplitMix64 generator, jumped to a position."""
    bits = np.uint64(seed) + np.uint64(4 * index + stream + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))


@inline
def draw_fraction(seed: int, stream: int, index: int) -> float:
    return shift_right(draw(seed, stream, index), 11) * 2.0**-53


@inline
def drawn_position(seed: int, n_features: int, position: int) -> int:
    """The one that a shuffle swaps with this."""
    bits = shift_right(draw(seed, FEATURES, position), 32)
    return position + (bits * (n_features - position) >> 32)


@inline
def _swap(seed: int, features: Pointer, n_features: int, position: int) -> None:
    other = drawn_position(seed, n_features, position)
    features[position], features[other] = features[other], features[position]


@inline
def shuffle(seed: int, features: Pointer, n_features: int, start: int, end: int) -> None:
    """Draw the positions from `start` to `end` by Fisher and Yates, if there are features."""
    for position in range(start, lesser(end, n_features)):
        _swap(seed, features, n_features, position)


@inline
def unshuffle(seed: int, features: Pointer, n_features: int, end: int) -> None:
    for position in range(lesser(end, n_features) - 1, -1, -1):
        _swap(seed, features, n_features, position)


@inline
def pick_threshold(
    node: Record, feature: int, extremes: tuple[float, float], finite: tuple[float, float]
) -> float:
    """Uniform between the finite extremes."""
    fraction = draw_fraction(node.seed, THRESHOLDS, feature)
    threshold = finite[0] * (1.0 - fraction) + finite[1] * fraction
    return (threshold if extremes[0] <= threshold < extremes[1] else extremes[0]) + 0.0
