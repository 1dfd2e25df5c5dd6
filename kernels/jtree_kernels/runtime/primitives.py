"""Small steps that kernels of every kind take."""

from __future__ import annotations

import numpy as np

from jtree_kernels.runtime.intrinsics import Pointer, bit_length, bits_of, float_of, lesser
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
def take(target: Pointer, source: Pointer, indices: Pointer, n: int, shift: int) -> None:
    """`target[:n] = source[indices[:n] >> shift]`. LLVM would not unroll this by itself."""
    for first in range(0, n & -4, 4):
        for i in range(4):
            target[first + i] = source[indices[first + i] >> shift]
    for i in range(n & -4, n):
        target[i] = source[indices[i] >> shift]


@inline
def four_from(lane: int, end: int) -> tuple[int, int, int]:
    """The next three lanes, or the last one again."""
    return lesser(lane + 1, end - 1), lesser(lane + 2, end - 1), lesser(lane + 3, end - 1)


@inline
def nonzero_bits(numbers: Pointer, n: int) -> int:
    """A bit for each of the first `n`, up to 64, that is not 0: to skip the others unbranched."""
    bits = 0
    for i in range(lesser(n, 64)):
        bits |= np.int64(numbers[i] != 0) << i
    return bits


@inline
def pop_bit(bits: int) -> tuple[int, int]:
    """The position of the lowest set bit, and the other bits."""
    return bit_length(bits & -bits) - 1, bits & bits - 1


@inline
def list_bits(bits: int, first: int, out: Pointer, n: int) -> int:
    """Append `first` plus the position of each set bit to `out[:n]`; return the new length."""
    while bits:
        position, bits = pop_bit(bits)
        out[n], n = first + position, n + 1
    return n


@inline
def ordered_bits(number: float) -> int:
    """An int64 that compares as the float does, with both zeros equal."""
    bits = bits_of(number + 0.0)
    return bits ^ ((bits >> 63) & (2**63 - 1))


@inline
def from_ordered_bits(key: int) -> float:
    return float_of(key ^ ((key >> 63) & (2**63 - 1)))
