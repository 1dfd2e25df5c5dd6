"""Random draws, keyed by seed and node so that the order of work does not matter."""

from __future__ import annotations

import numpy as np

from jtree_kernels.runtime.intrinsics import Pointer, shift_right
from jtree_kernels.runtime.jit import inline

# What a node's seed is used for. Each use draws from its own stream.
CHILDREN, FEATURES, THRESHOLDS, LEVELS = range(4)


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
def shuffle_step(seed: int, features: Pointer, n_features: int, position: int) -> None:
    """One swap of a Fisher-Yates shuffle. Repeating the steps backwards undoes them."""
    bits = shift_right(draw(seed, FEATURES, position), 32)
    other = position + (bits * (n_features - position) >> 32)
    features[position], features[other] = features[other], features[position]
