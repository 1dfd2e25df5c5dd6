"""Rounding derivatives to integers, and the gains and steps that follow from their sums."""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import Record
from jtree_kernels.rule.arithmetic import power_above
from jtree_kernels.rule.boosting.losses import ROUNDER, ROUNDER_BITS
from jtree_kernels.runtime.intrinsics import (
    bits_of,
    float_of,
    greater,
    lesser,
    nearest,
    select,
    shift_right,
)
from jtree_kernels.runtime.jit import inline

SUM_BITS = 50  # sums stay below twice this power of two, so that `as_float` is exact
LEAST_TOTAL = 2.0**-50  # keeps scales so low that a float32 near underflow always rounds to 0
MOST_L2 = 2.0**200  # in units


class Units(NamedTuple):
    """One tree's scales, and the rule on them."""

    gradient_scale: float
    hessian_scale: float
    row_bits: int
    min_rows: int
    min_hessian: float
    l2: float
    per_step: float  # a step in units, times this, is the user's
    per_gradient: float  # likewise
    level_prior: float
    is_monotonic: bool


class Whole(NamedTuple):
    """The node that is to be cut."""

    gradient: int
    mass: int
    lowest: float
    highest: float


@inline
def _scale_for(total: float, bits: int) -> float:
    return float(1 << bits) / power_above(greater(total, LEAST_TOTAL))


@inline
def choose_units(plan: Record, gradient_total: float, hessian_total: float) -> Units:
    """The totals, of |gradient| and of the Hessian over all rows, fill the sums' range."""
    gradient_scale = _scale_for(gradient_total, SUM_BITS)
    hessian_scale = _scale_for(hessian_total, lesser(62 - plan.row_bits, SUM_BITS))
    return Units(
        gradient_scale,
        hessian_scale,
        plan.row_bits,
        plan.min_rows,
        greater(plan.min_hessian * plan.hessian_unit * hessian_scale, 1.0),
        lesser(plan.l2 * plan.hessian_unit * hessian_scale, MOST_L2),
        (hessian_scale / gradient_scale) * (plan.hessian_unit / plan.gradient_unit),
        1.0 / gradient_scale / plan.gradient_unit,
        plan.level_prior,
        plan.is_monotonic != 0,
    )


# Conversions by way of the bits, which vectorise on any processor.


@inline
def as_float(number: int) -> float:
    return float_of(number + ROUNDER_BITS) - ROUNDER


@inline
def _rounded(number: float) -> int:
    return bits_of(number + ROUNDER) - ROUNDER_BITS


@inline
def row_sums(units: Units, gradient: float, hessian: float) -> tuple[int, int]:
    """What a row adds to a cell."""
    mass = (_rounded(hessian * units.hessian_scale) << (units.row_bits & 63)) + 1
    return _rounded(gradient * units.gradient_scale), mass


@inline
def weight_units(weight: float, scale: float) -> int:
    return greater(nearest(weight * scale), 1)


@inline
def rows_in(units: Units, mass: int) -> int:
    return mass & ((1 << (units.row_bits & 63)) - 1)


@inline
def hessian_in(units: Units, mass: int) -> float:
    return as_float(shift_right(mass, units.row_bits))


@inline
def _clipped_step(gradient: float, damped: float, whole: Whole) -> float:
    return lesser(greater(-gradient / damped, whole.lowest), whole.highest)


@inline
def step_of(units: Units, whole: Whole) -> float:
    """Newton's step, within the node's range. Only a root can lack the least Hessian."""
    hessian = hessian_in(units, whole.mass)
    step = _clipped_step(as_float(whole.gradient), hessian + units.l2, whole)
    return step + 0.0 if hessian >= units.min_hessian else 0.0


@inline
def _sides(
    units: Units, whole: Whole, gradient: int, mass: int
) -> tuple[float, float, float, float, bool]:
    """Each side's gradient and damped Hessian, and whether both sides may be children."""
    left_gradient, left_hessian = as_float(gradient), hessian_in(units, mass)
    right_gradient = as_float(whole.gradient) - left_gradient
    right_hessian = hessian_in(units, whole.mass) - left_hessian
    n_left, least = rows_in(units, mass), units.min_rows
    is_large = (n_left >= least) & (n_left <= rows_in(units, whole.mass) - least)
    is_large &= lesser(left_hessian, right_hessian) >= units.min_hessian
    return (
        left_gradient,
        left_hessian + units.l2,
        right_gradient,
        right_hessian + units.l2,
        is_large,
    )


@inline
def _pricing(units: Units, whole: Whole) -> tuple[float, float]:
    """A gain is the first times a cut's spread² / (its sides' damped Hessians), less the second."""
    total, damped = as_float(whole.gradient), hessian_in(units, whole.mass) + units.l2
    per_both = 1.0 / (damped + units.l2)
    return per_both, total * total * per_both * (units.l2 / damped)


@inline
def free_gain(units: Units, whole: Whole, gradient: int, mass: int) -> float:
    """The rise in Σ G²/(H + λ) from a cut with these sums on its left; not positive if barred.

    It is arranged so that nothing cancels where λ is 0: equal steps on both sides gain exactly 0.
    """
    left, left_damped, right, right_damped, is_large = _sides(units, whole, gradient, mass)
    (per_both, price), spread = _pricing(units, whole), left * right_damped - right * left_damped
    return select(is_large, spread * spread / (left_damped * right_damped) * per_both - price, 0.0)


@inline
def may_gain_more(units: Units, whole: Whole, gradient: int, mass: int, gain: float) -> bool:
    """True if `free_gain` is higher, and seldom otherwise. It has no division for each cut."""
    left, left_damped, right, right_damped, _ = _sides(units, whole, gradient, mass)
    (per_both, price), spread = _pricing(units, whole), left * right_damped - right * left_damped
    return spread * spread > (gain + price) / per_both * (1 - 2.0**-40) * (
        left_damped * right_damped
    )


@inline
def _worth(gradient: float, damped: float, step: float) -> float:
    return -step * (2.0 * gradient + damped * step)


@inline
def bounded_gain(units: Units, whole: Whole, gradient: int, mass: int, trend: int) -> float:
    """As `free_gain`, with steps held to the node's range and to the feature's trend."""
    left, left_damped, right, right_damped, is_large = _sides(units, whole, gradient, mass)
    total, damped = as_float(whole.gradient), hessian_in(units, whole.mass) + units.l2
    on_left = _clipped_step(left, left_damped, whole)
    on_right = _clipped_step(right, right_damped, whole)
    gain = _worth(left, left_damped, on_left) + _worth(right, right_damped, on_right)
    gain -= _worth(total, damped, _clipped_step(total, damped, whole))
    return select(is_large & (on_left != on_right) & ((on_right - on_left) * trend >= 0), gain, 0.0)


@inline
def level_key(units: Units, whole: Whole, gradient: int, mass: int) -> float:
    """Levels are ordered by this, then by their codes."""
    prior = units.level_prior * (hessian_in(units, whole.mass) + 1.0) / rows_in(units, whole.mass)
    return as_float(gradient) / (hessian_in(units, mass) + prior)
