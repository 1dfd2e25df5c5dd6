"""Only + - x / and a logarithm of our own, so that any device gets the same bits."""

from __future__ import annotations

import numpy as np

from jtree_kernels.rule.constants import LOG_2, TINY
from jtree_kernels.runtime.intrinsics import bits_of, float_of, greater, select
from jtree_kernels.runtime.jit import inline

_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@inline
def log_ratio(top: float, bottom: float, difference: float) -> float:
    """log(top / bottom). The caller's exact `top - bottom` keeps it accurate near 1."""
    bits = bits_of(top / bottom)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = float_of(bits - (exponent << 52))  # between √½ and √2
    near = exponent == 0
    s = select(near, difference, mantissa - 1.0) / select(near, top + bottom, mantissa + 1.0)
    # The series of 2 artanh(s), in two independent halves.
    t = s * s
    u = t * t
    even = 1.0 + u * (1 / 5 + u * (1 / 9 + u * (1 / 13 + u * (1 / 17))))
    odd = 1 / 3 + u * (1 / 7 + u * (1 / 11 + u * (1 / 15 + u * (1 / 19))))
    return exponent * LOG_2 + 2.0 * s * (even + t * odd)


@inline
def information(part: float, rest: float) -> float:
    """part x log(whole / part), in nats."""
    return select(part > 0, part * log_ratio(part + rest, part, rest), 0.0)


@inline
def power_above(number: float) -> float:
    """The least power of two above a number that is not negative."""
    return float_of(((bits_of(greater(number, TINY)) >> 52) + 1) << 52)


@inline
def inverse_power(power: float) -> float:
    """1 / a power of two, without a division."""
    return float_of((2046 << 52) - bits_of(power))


@inline
def exponent_of(number: float) -> int:
    """Of the greatest power of two that is not above it."""
    return (bits_of(number) >> 52) - 1023


@inline
def needs_float64(threshold: float, below: float, above: float) -> bool:
    """Whether rounding to float32 would take one of its neighbouring values across it."""
    return not np.float32(below) <= threshold < np.float32(above)
