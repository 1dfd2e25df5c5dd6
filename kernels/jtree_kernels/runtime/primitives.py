"""Small steps that kernels of every kind take."""

from __future__ import annotations

from jtree_kernels.runtime.intrinsics import Pointer, bits_of, float_of
from jtree_kernels.runtime.jit import inline


@inline
def copy(target: Pointer, source: Pointer, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@inline
def clear(target: Pointer, n: int) -> None:
    for i in range(n):
        target[i] = 0


@inline
def ordered_bits(number: float) -> int:
    """An int64 that compares as the float does, with both zeros equal."""
    bits = bits_of(number + 0.0)
    return bits ^ ((bits >> 63) & (2**63 - 1))


@inline
def from_ordered_bits(key: int) -> float:
    return float_of(key ^ ((key >> 63) & (2**63 - 1)))
