"""Describing a node: its scales, sums, value and impurity, and whether it may be split.

measure (any parts) -> choose_scales -> add_up (any parts) -> describe
"""

from __future__ import annotations

import math

from jtree_kernels.contract import LEAF, NO_CHILD, Record
from jtree_kernels.cpu.rule.impurity import cost_of, in_own_terms, information, log_ratio
from jtree_kernels.cpu.rule.sums import row_units, square_units, target_units, weight_units
from jtree_kernels.cpu.rule.task import (
    CAPACITY,
    REGRESSION,
    ROWS,
    SHARED_ROW,
    SLOTS,
    SQUARES,
    WEIGHT,
    Entries,
    Poisson,
    Task,
    is_regression,
    sums_width,
    width_of,
)
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    bit_length,
    bits_of,
    float_of,
    given,
    greater,
    lesser,
    nearest,
    or_one,
)
from jtree_kernels.runtime.jit import by_type, inline, variant

# A node's extent is the largest of each of these, so parts merge by `max`: the weight, then for
# each output the target and minus the target.
HEAVIEST, TARGETS = range(2)
# After its sums a node's totals hold, for each output of a regression:
OWN_SUM, DEVIANCE = range(2)  # the targets on the output's own scale; Σ u log(1/u), for Poisson

_STALE = 2.0**-14  # sums that fill less of their capacity than this get new scales
_GRID = 2.0**-36  # of the node's cost
_TINY = 2.0**-900
_ROUNDING = 1e-12  # what sums of weights may fall short of a limit that they meet on paper


def extent_width(task: Task) -> int:
    return TARGETS + 2 * (task.outputs or 1)


def totals_width(task: Task) -> int:
    return width_of(task) + 2 * (task.outputs or 1)


@inline
def power_above(number: float) -> float:
    """The least power of two above a number that is not negative."""
    return float_of(((bits_of(greater(number, _TINY)) >> 52) + 1) << 52)


@inline
def measure(
    task: Task, node: Record, entries: Entries, start: int, end: int, extent: Pointer
) -> int:
    """Write the extent of some entries; return their weight in the units inherited."""
    heaviest, units, scale = 0.0, 0, node.weight_scale
    if given(task.weighted):
        for i in range(start, end):
            heaviest = greater(heaviest, entries.weights[i])
            units += weight_units(task, scale, entries, i)
    extent[HEAVIEST] = heaviest
    if is_regression(task):
        n_outputs = or_one(task.outputs)
        for output in range(n_outputs):
            # As ordered integers, whose minimum LLVM vectorises.
            low, high = ordered_bits(math.inf), ordered_bits(-math.inf)
            for i in range(start, end):
                key = ordered_bits(entries.targets[i * n_outputs + output])
                low, high = lesser(low, key), greater(high, key)
            extent[TARGETS + 2 * output] = from_ordered_bits(high)
            extent[TARGETS + 2 * output + 1] = -from_ordered_bits(low)
    return units


@inline
def ordered_bits(number: float) -> int:
    """An int64 that compares as the float does, with both zeros equal."""
    bits = bits_of(number + 0.0)
    return bits ^ ((bits >> 63) & (2**63 - 1))


@inline
def from_ordered_bits(key: int) -> float:
    return float_of(key ^ ((key >> 63) & (2**63 - 1)))


@inline
def _spread(extent: Pointer, output: int) -> float:
    return extent[TARGETS + 2 * output] + extent[TARGETS + 2 * output + 1]


@inline
def choose_scales(task: Task, node: Record, extent: Pointer, units: int, centres: Pointer) -> None:
    """Keep the parent's scales, which lets histograms be subtracted, while they are fine enough."""
    n = node.end - node.start
    fill, weight, spread = 1.0, 0.0, 0.0
    if given(task.weighted):
        weight = lesser((units + n) / node.weight_scale, n * extent[HEAVIEST])
        fill = weight * node.weight_scale / CAPACITY
    elif is_regression(task):
        fill = n / (CAPACITY * node.square_scale)
    if is_regression(task):
        for output in range(or_one(task.outputs)):
            spread = greater(spread, _spread(extent, output))
        used = spread * node.target_scale * node.square_scale
        fill *= used * used
    node.rescaled = node.target_scale == 0 or not fill >= _STALE
    if not node.rescaled:
        return
    node.square_scale = node.target_scale = 1.0
    if given(task.weighted):
        node.weight_scale = CAPACITY / power_above(weight)
    if is_regression(task):
        if not given(task.weighted):  # weights of 1 leave the whole capacity to the targets
            node.square_scale = (1 << bit_length(n)) / CAPACITY
        node.target_scale = 1.0 / (node.square_scale * power_above(spread if spread else 1.0))
        for output in range(or_one(task.outputs)):
            centres[output] = -extent[TARGETS + 2 * output + 1]


@by_type
def _deviance_units(task: Task, target: float, top: float, capacity: float) -> int:
    return 0


@variant(_deviance_units, Poisson)
def _(task: Task, target: float, top: float, capacity: float) -> int:
    return nearest(information(target, top - target) / greater(top, _TINY) * capacity)


@by_type
def _add_targets(
    task: Task,
    node: Record,
    centres: Pointer,
    extent: Pointer,
    entries: Entries,
    span: tuple[int, int],
    totals: Pointer,
) -> None:
    (start, end), n_outputs, scale = span, or_one(task.outputs), node.weight_scale
    if task.n_classes == 2 and not given(task.outputs):  # sums in registers
        weight, second = 0, 0
        for i in range(start, end):
            units = weight_units(task, scale, entries, i)
            weight, second = weight + units, second + units * entries.targets[i]
        totals[SLOTS] += weight - second
        totals[SLOTS + 1] += second
        return
    for i in range(start, end):
        units = weight_units(task, scale, entries, i)
        for output in range(n_outputs):
            label = entries.targets[i * n_outputs + output]
            totals[SLOTS + output * task.n_classes + label] += units


@variant(_add_targets, *REGRESSION)
def _(
    task: Task,
    node: Record,
    centres: Pointer,
    extent: Pointer,
    entries: Entries,
    span: tuple[int, int],
    totals: Pointer,
) -> None:
    n_outputs, scale, shrink = or_one(task.outputs), node.target_scale, node.square_scale
    for output in range(n_outputs):
        centre, weight_scale = centres[output], node.weight_scale
        high, low = extent[TARGETS + 2 * output], -extent[TARGETS + 2 * output + 1]
        own_scale = 1.0 / (shrink * power_above(high - low))
        total, squares, own, deviance = 0, 0, 0, 0
        for i in range(span[0], span[1]):
            target = entries.targets[i * n_outputs + output]
            weight = weight_units(task, weight_scale, entries, i)
            total += target_units(task, target, centre, scale, weight)
            squares += square_units(target, centre, scale, shrink, weight)
            own += nearest((target - low) * own_scale * weight)
            deviance += _deviance_units(task, target, high, weight / shrink)
        totals[SLOTS + 2 * output] += total
        totals[SLOTS + 2 * output + SQUARES] += squares
        totals[sums_width(task) + 2 * output + OWN_SUM] += own
        totals[sums_width(task) + 2 * output + DEVIANCE] += deviance


@inline
def add_up(
    task: Task,
    node: Record,
    centres: Pointer,
    extent: Pointer,
    entries: Entries,
    span: tuple[int, int],
    totals: Pointer,
) -> None:
    """Add a span of a node's entries to `totals`."""
    rows, weight, scale = 0, 0, node.weight_scale
    for i in range(span[0], span[1]):
        rows += row_units(task, entries, i)
        weight += weight_units(task, scale, entries, i)
    totals[ROWS] += rows
    totals[WEIGHT] += weight
    _add_targets(task, node, centres, extent, entries, span, totals)


@inline
def squared_error(node: Record, totals: Pointer, output: int) -> float:
    total = float(totals[SLOTS + 2 * output])
    return totals[SLOTS + 2 * output + SQUARES] / node.square_scale - total * total / totals[WEIGHT]


@by_type
def _output_cost(
    task: Task, node: Record, extent: Pointer, totals: Pointer, output: int, mean: float
) -> float:
    return squared_error(node, totals, output)


@variant(_output_cost, Poisson)
def _(
    task: Task, node: Record, extent: Pointer, totals: Pointer, output: int, mean: float
) -> float:
    top = extent[TARGETS + 2 * output]
    deviance = totals[sums_width(task) + 2 * output + DEVIANCE] * node.square_scale * top
    own = totals[WEIGHT] * mean * log_ratio(top, mean, top - mean)
    # The floor is the rounding of the two terms: it keeps the grid from collapsing.
    return greater(own - deviance, own * 2.0**-48) * node.target_scale


@by_type
def _evaluate(
    task: Task, node: Record, extent: Pointer, totals: Pointer, values: Pointer
) -> tuple[float, float]:
    """Write the node's value; return its cost and the size of the terms that cancel in a gain."""
    for slot in range(task.n_classes * or_one(task.outputs)):
        values[slot] = totals[SLOTS + slot] / totals[WEIGHT]
    if task.n_classes == 2 and not node.lowest <= values[1] <= node.highest:
        values[1] = lesser(greater(values[1], node.lowest), node.highest)
        values[0] = 1.0 - values[1]
    return cost_of(task, totals), 0.0


@variant(_evaluate, *REGRESSION)
def _(
    task: Task, node: Record, extent: Pointer, totals: Pointer, values: Pointer
) -> tuple[float, float]:
    cost, squares = 0.0, 0.0
    for output in range(or_one(task.outputs)):
        mean, spread = -extent[TARGETS + 2 * output + 1], _spread(extent, output)
        if spread > 0:  # purity is judged on the raw targets
            own = totals[sums_width(task) + 2 * output + OWN_SUM] / totals[WEIGHT]
            mean += own * node.square_scale * power_above(spread)
            size = totals[SLOTS + 2 * output + SQUARES] / node.square_scale
            squares += size
            part = _output_cost(task, node, extent, totals, output, mean)
            cost += part if part > 0 else (size + 1.0) * 2.0**-52
        values[output] = lesser(greater(mean, node.lowest), node.highest)
    return cost, squares


@inline
def set_cost(node: Record, cost: float, cancelling: float) -> None:
    node.cost = cost
    node.grid = power_above(cost) * _GRID
    node.slack = cost * 2.0**-44 + math.sqrt(cost * cancelling) * 2.0**-48


@inline
def least_weight(node: Record, weight: float) -> int:
    """The fewest units that count as `weight`: at least one, as a side must not be empty."""
    units = lesser(weight * node.weight_scale * (1.0 - _ROUNDING), 2 * CAPACITY)
    return greater(math.ceil(units), 1)


@inline
def describe(
    task: Task,
    rule: Record,
    node: Record,
    extent: Pointer,
    totals: Pointer,
    record: Record,
    values: Pointer,
) -> None:
    """Write the node into the tree as a leaf, and note whether it may be split."""
    cost, cancelling = _evaluate(task, node, extent, totals, values)
    set_cost(node, cost, cancelling)
    weight = totals[WEIGHT] / node.weight_scale
    make_leaf(record)
    record.impurity = in_own_terms(task, node, cost) / weight
    record.weight = weight * rule.common_weight
    record.n_rows = totals[ROWS] / (SHARED_ROW if given(task.shares) else 1)
    node.splittable = (
        (cost > 0) & (node.depth < rule.max_depth) & (totals[ROWS] >= rule.min_rows_split)
    )


@inline
def make_leaf(record: Record) -> None:
    record.threshold = record.impurity = record.weight = record.n_rows = 0.0
    record.first_child, record.kind = NO_CHILD, LEAF
    record.feature = record.levels_start = record.surrogates_start = 0
    record.n_children = record.n_listed = record.n_surrogates = 0
    record.missing_child = record.known_majority = record.needs_float64 = 0
