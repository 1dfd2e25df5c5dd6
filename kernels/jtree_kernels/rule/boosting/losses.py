"""Each loss and its derivatives for one row, from + - x / alone."""

from __future__ import annotations

from jtree_kernels.rule.arithmetic import log_ratio
from jtree_kernels.rule.constants import LOG_2
from jtree_kernels.runtime.intrinsics import Pointer, at, bits_of, float_of, greater, lesser, select
from jtree_kernels.runtime.jit import inline, subroutine

SUM_TILE = 512  # rows whose floats are added up together; see `fold`
ROUNDER = 1.5 * 2.0**52  # adding it leaves a number's nearest integer in the low bits
ROUNDER_BITS = 0x4338000000000000
MAX_EXPONENT = 600.0
MAX_DERIVATIVE = 2.0**100  # in its unit: a fit that diverges must not overflow a float32


@inline
def exp(x: float) -> float:
    """Within 3e-10, as its results end as float32s."""
    x = lesser(greater(x, -MAX_EXPONENT), MAX_EXPONENT)
    rounded = x * (1 / LOG_2) + ROUNDER
    r = x - (rounded - ROUNDER) * LOG_2
    r2 = r * r
    low = (1.0 + r) + r2 * (1 / 2 + r * (1 / 6))
    high = (1 / 24 + r * (1 / 120)) + r2 * ((1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320))
    return float_of(bits_of(low + (r2 * r2) * high) + (bits_of(rounded) << 52))


@inline
def log_one_plus(x: float) -> float:
    return log_ratio(1.0 + x, 1.0, x)


# Losses are scikit-learn's: half the deviance, without the terms that no score changes.


@inline
def squared_loss(target: float, score: float) -> float:
    return 0.5 * ((score - target) * (score - target))


@inline
def pinball_gradient(target: float, score: float, quantile: float) -> float:
    return select(target >= score, -quantile, 1.0 - quantile)


@inline
def poisson_derivatives(target: float, score: float) -> tuple[float, float]:
    mean = exp(score)
    return mean - target, mean


@inline
def gamma_derivatives(target: float, score: float) -> tuple[float, float]:
    ratio = target * exp(-score)
    return 1.0 - ratio, ratio


@inline
def logistic_derivatives(target: float, score: float) -> tuple[float, float]:
    """From the odds of the less likely class, which keep their precision in either tail."""
    odds = exp(-abs(score))
    likelier = 1.0 / (1.0 + odds)
    rarer = odds * likelier
    miss = select((score > 0) == (target > 0), rarer, likelier)
    return select(target > 0, -miss, miss), rarer * likelier


@inline
def logistic_loss(target: float, score: float) -> float:
    return log_one_plus(exp(-abs(score))) + greater(select(target > 0, -score, score), 0.0)


@inline
def softmax_derivatives(is_own: bool, odds: float, per_total: float) -> tuple[float, float]:
    """`odds` is exp(score - the row's highest), and `per_total` 1 over their sum."""
    share = odds * per_total
    return share - select(is_own, 1.0, 0.0), share * (1.0 - share)


@inline
def weighed(derivative: float, weight: float, unit: float) -> float:
    return lesser(greater(derivative * weight * unit, -MAX_DERIVATIVE), MAX_DERIVATIVE)


@subroutine
def fold(numbers: Pointer, n: int) -> float:
    """Their sum, in an order that suits both vectors and a GPU's threads. Overwrites them.

    A sum over rows is the fold of the folds of each SUM_TILE.
    """
    while n > 1:
        half = (n + 1) >> 1
        upper = at(numbers, half)
        for i in range(n - half):
            numbers[i] += upper[i]
        n = half
    return numbers[0] if n else 0.0
