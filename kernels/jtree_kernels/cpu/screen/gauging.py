"""Rounding a node's entries to the screen's 32 bits, in ways that can only raise a score."""

from __future__ import annotations

import math

import numpy as np

from jtree_kernels.cpu.screen.records import (
    CLASSES,
    MAX_CLASSES,
    MOST_BUCKETS,
    RANKED,
    Screen,
)
from jtree_kernels.cpu.storage.reading import stride_for
from jtree_kernels.rule.constants import HEAD, WEIGHT
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    gain_per_deviation,
    has_classes,
    has_one_sum,
    one_sum_of,
    one_sum_units,
)
from jtree_kernels.rule.criteria.sums import weight_of
from jtree_kernels.rule.records import Summary, Units
from jtree_kernels.runtime.intrinsics import (
    at,
    bit_length,
    float_of,
    greater,
    lesser,
    select,
    shift_right,
)
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.lanes import (
    N_LANES,
    as_pairs,
)

_CAPACITY_BITS = 29  # of a sum, leaving room for what is added against rounding
_MOST = 2.0**30
_LIGHTEST = 64  # with more uneven weights, rounding would blunt the bounds
_ROUNDING = 2.0**-15  # of a score in float32, which sums up to MAX_CLASSES squares
_SPARE = 2**10  # added to a length in units of 2^-30, against rounding
_LOW_HALF = 2**32 - 1
_FINENESS = 3.5  # buckets per root of the entries


@inline
def _real(number: int, shift: int) -> float:
    """`number >> shift`, which is below 2^52, as a float. Unlike `float`, this vectorises."""
    return float_of(number >> shift | 0x433 << 52) - 2.0**52


@inline
def _write_steps(criterion: Criterion, summary: Summary, units: Units, screen: Screen) -> float:
    """Of one sum. Return the screen's units in one of deviation, or 0 if sums would not fit."""
    node, gauge, all_weight = summary.node, screen.gauge[0], summary.totals[WEIGHT]
    scale = 2.0**_CAPACITY_BITS / math.sqrt(all_weight * node.cost)  # by Cauchy–Schwarz
    whole, steps, up, down = (
        one_sum_of(criterion, summary.totals),
        screen.steps,
        gauge.up,
        gauge.down,
    )
    of_sum, of_weight = greater(bit_length(whole) - 52, 0), greater(down - 23, 0)
    per_sum, per_weight = scale * (1 << of_sum), whole / all_weight * scale * (1 << of_weight)
    total, all_travel, speed = 0, 0, np.int32(0)
    for id in range(node.n_entries):
        exact = weight_of(criterion, units, id)
        amount = _real(one_sum_units(criterion, units.targets[id], exact), of_sum) * per_sum
        deviation = lesser(greater(amount - _real(exact, of_weight) * per_weight, -_MOST), _MOST)
        weight, travel = np.int32(exact << up >> down), np.int32(abs(deviation) + 2)
        step = at(steps, 4 * id)
        step[0], step[1], step[2], step[3] = 1, weight, travel, np.int32(deviation)
        total, all_travel = total + np.int32(deviation), all_travel + travel
        own = np.float32(np.float32(travel) / np.float32(weight)).view(np.int32)
        speed = select(own > speed, own, speed)
    gauge.deviation, gauge.speed = total, np.int32(speed).view(np.float32)
    # Truncation takes less than 1 from a deviation, and the rounding before it must too.
    return scale if all_travel < _MOST and whole * scale < 2.0**48 else 0.0


@inline
def _write_binary_steps(
    criterion: Criterion, summary: Summary, units: Units, screen: Screen
) -> None:
    """An entry deviates by its weight times (its class - the second class's part)."""
    gauge, part = screen.gauge[0], summary.totals[HEAD + 1] / summary.totals[WEIGHT]
    up, down, screen.parts[0] = gauge.up, gauge.down, part
    of_first, pairs = int(part * 2**30) + _SPARE, as_pairs(screen.steps)
    for id in range(summary.node.n_entries):
        weight = shift_right(weight_of(criterion, units, id) << up, down) & _LOW_HALF
        is_second = -units.targets[id]  # as a mask
        length = of_first + (2**30 + 2 * _SPARE - 2 * of_first & is_second) & _LOW_HALF
        pairs[2 * id] = weight << 32 | 1
        pairs[2 * id + 1] = (weight & is_second) << 32 | shift_right(length * weight, 30) + 2
    gauge.speed = greater(part, 1 - part) * (1 + 1 / gauge.lightest)


@inline
def _write_class_steps(
    criterion: Criterion, summary: Summary, units: Units, screen: Screen
) -> None:
    """An entry deviates by its weight times (its class's corner - the node's parts)."""
    totals, gauge, squares, least = summary.totals, screen.gauge[0], 1 + 2.0**-20, 1.0
    for label in range(criterion.n_classes):
        screen.parts[label] = part = totals[HEAD + label] / totals[WEIGHT]
        squares, least = squares + part * part, lesser(part, least)
    up, down = gauge.up, gauge.down
    for id in range(summary.node.n_entries):
        label, weight = units.targets[id], np.int32(weight_of(criterion, units, id) << up >> down)
        length = np.sqrt(np.float32(squares) - np.float32(2) * screen.parts[label])
        travel = np.int32(length * np.float32(np.int32(weight + 1))) + 1
        step = at(screen.steps, 4 * id)
        step[0], step[1], step[2], step[3] = 1, weight, travel, CLASSES + label * N_LANES
    gauge.speed = math.sqrt(squares - 2 * least) * (1 + 1 / gauge.lightest)


@subroutine
def gauge_node(
    criterion: Criterion, summary: Summary, unit: int, units: Units, screen: Screen
) -> bool:
    """Write the gauge and the steps; return whether the node can be screened.

    `unit` is a power of two that divides all weights, or 0.
    """
    gauge, n = screen.gauge[0], summary.node.n_entries
    shift = bit_length(summary.totals[WEIGHT]) - _CAPACITY_BITS
    gauge.up, gauge.down = up, down = greater(-shift, 0), greater(shift, 0)
    total, lightest, all_bits = summary.totals[WEIGHT] << up >> down, unit << up >> down, 0
    if lightest < _LIGHTEST:
        total, lightest = 0, 1 << _CAPACITY_BITS
        for id in range(n):  # rounding weights down can only raise a score
            exact = weight_of(criterion, units, id)
            weight = exact << up >> down
            total, lightest, all_bits = total + weight, lesser(weight, lightest), all_bits | exact
    if lightest < _LIGHTEST or criterion.n_classes > MAX_CLASSES:
        return False
    gauge.n_entries, gauge.stride = n, stride_for(n)
    gauge.weight, gauge.lightest = total, lightest
    gauge.n_buckets = n if n <= RANKED else lesser(int(_FINENESS * math.sqrt(n)), MOST_BUCKETS)
    scale = per_weight = (1 << up) / (1 << down)
    if not has_classes(criterion):
        scale = _write_steps(criterion, summary, units, screen)
    elif has_one_sum(criterion):
        _write_binary_steps(criterion, summary, units, screen)
    else:
        _write_class_steps(criterion, summary, units, screen)
    gauge.error = total * 2.0**-21 + (2 * n if all_bits & (1 << down) - 1 else 0)
    gauge.slowness = (1 - _ROUNDING) / gauge.speed
    per_score = gain_per_deviation(criterion) * (1 + _ROUNDING) * total * per_weight
    gauge.gain_per_score = per_score / (scale * scale)
    return scale > 0
