"""Squared error, and what other regressions take from it. architecture.md proves the bounds.

Targets are centred on the node's least and scaled. For each output the sums are their SUM and
SQUARES, and the extent is the highest target and minus the lowest.
"""

from __future__ import annotations

import math

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.arithmetic import power_above
from jtree_kernels.rule.constants import CAPACITY, EPSILON, HEAD, INADMISSIBLE, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, has_one_sum, hook, row_units, target_units
from jtree_kernels.rule.criteria.one_sum import (
    Deviations,
    bound_by_deviations,
    new_deviations,
    prepare_deviations,
)
from jtree_kernels.rule.criteria.sums import (
    may_cut,
    prefixes_of,
    rows_of,
    separation,
    sums_width,
    weight_of,
    weight_units,
)
from jtree_kernels.rule.records import TARGETS, Allocate, Bins, Entries, Judge, Span, Summary, Work
from jtree_kernels.rule.runs import ID_MASK
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    add_four,
    at,
    bit_length,
    given,
    greater,
    lesser,
    nearest,
    or_one,
    select,
)
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.primitives import clear, from_ordered_bits, ordered_bits

SUM, SQUARES = range(2)
# The extras of a node's totals: the targets on the output's own scale, and `deviance_units`.
OWN_SUM, DEVIANCE = range(2)


@hook
def deviance_units(criterion: Criterion, target: float, top: float, capacity: float) -> int:
    return 0


@hook
def output_cost(criterion: Criterion, summary: Summary, output: int, mean: float) -> float:
    totals, k = summary.totals, HEAD + 2 * output
    total = float(totals[k])
    return totals[k + SQUARES] / summary.node.square_scale - total * total / totals[WEIGHT]


@hook
def cancelling_in_gains(criterion: Criterion, totals: Pointer, cost: float) -> float:
    """What to add to the squares, so that the node's slack covers a gain's other rounding."""
    return 0.0


@hook
def gain_per_squared_error(
    criterion: Criterion, judge: Judge, whole: Pointer, output: int
) -> float:
    """What turns a fall in squared error into a bound on the gain."""
    return 1.0


@inline
def _range_of(extent: Pointer, output: int) -> tuple[float, float]:
    return -extent[TARGETS + 2 * output + 1], extent[TARGETS + 2 * output]


@inline
def _widest_range(criterion: Criterion, extent: Pointer) -> float:
    widest = 0.0
    for output in range(or_one(criterion.outputs)):
        low, high = _range_of(extent, output)
        widest = greater(widest, high - low)
    return widest


@inline
def _square_units(target: float, centre: float, scale: float, shrink: float, weight: int) -> int:
    scaled = (target - centre) * scale
    return nearest(scaled * weight * (scaled * shrink))


@inline
def _apart(centred: float, left_weight: float, right_weight: float) -> float:
    """The gain of a cut whose left side has this centred sum; infinite if a side is empty."""
    product = left_weight * right_weight
    return select(product > 0, centred * centred * (left_weight + right_weight) / product, math.inf)


class Means(Criterion):
    # ---- Layout ----

    def sums_per_output(self) -> int:
        return 2

    def extras_per_output(self) -> int:
        return 2

    def step_width(self) -> int:
        return sums_width(self)

    def cell_weight(self, cell: Pointer) -> int:
        return cell[WEIGHT] + 0

    def in_users_units(self, cells: Array, node: Record, centre: float, per_unit: float) -> Array:
        weight = cells[..., WEIGHT] * per_unit
        centred = cells[..., HEAD + SUM] / node["target_scale"] * per_unit
        squares = cells[..., HEAD + SQUARES] / node["square_scale"] / node["target_scale"]
        squares *= per_unit / node["target_scale"]
        total = centred + centre * weight
        return np.stack([weight, total, squares + centre * (centred + total)], axis=-1)

    # ---- Quantisation ----

    def measure_targets(self, entries: Entries, span: Span, extent: Pointer) -> None:
        n_outputs = or_one(self.outputs)
        for output in range(n_outputs):
            # As ordered integers, whose minimum LLVM vectorises.
            low, high = ordered_bits(math.inf), ordered_bits(-math.inf)
            for i in range(span[0], span[1]):
                key = ordered_bits(entries.targets[i * n_outputs + output])
                low, high = lesser(low, key), greater(high, key)
            extent[TARGETS + 2 * output] = from_ordered_bits(high)
            extent[TARGETS + 2 * output + 1] = -from_ordered_bits(low)

    def target_fill(self, summary: Summary) -> float:
        node = summary.node
        used = _widest_range(self, summary.extent) * node.target_scale * node.square_scale
        if given(self.weighted):
            return used * used
        return node.n_entries / (CAPACITY * node.square_scale) * (used * used)

    def scale_targets(self, summary: Summary) -> None:
        node, widest = summary.node, _widest_range(self, summary.extent)
        if not given(self.weighted):  # weights of 1 leave the whole capacity to the targets
            node.square_scale = (1 << bit_length(node.n_entries)) / CAPACITY
        node.target_scale = 1.0 / (node.square_scale * power_above(widest if widest else 1.0))
        for output in range(or_one(self.outputs)):
            summary.centres[output] = _range_of(summary.extent, output)[0]

    def target_units(self, target: float, centre: float, scale: float, weight: int) -> int:
        return nearest((target - centre) * scale * weight)

    def add_target(self, own: Pointer, output: int, target: int, weight: int) -> None:
        own[2 * output + SUM] += target

    def add_up_targets(self, summary: Summary, entries: Entries, span: Span) -> None:
        node, totals, n_outputs = summary.node, summary.totals, or_one(self.outputs)
        weight_scale, scale, shrink = node.weight_scale, node.target_scale, node.square_scale
        for output in range(n_outputs):
            centre, (low, high) = summary.centres[output], _range_of(summary.extent, output)
            own_scale = 1.0 / (shrink * power_above(high - low))
            total, squares, own, deviance = 0, 0, 0, 0
            for i in range(span[0], span[1]):
                target = entries.targets[i * n_outputs + output]
                weight = weight_units(self, weight_scale, entries, i)
                total += target_units(self, target, centre, scale, weight)
                squares += _square_units(target, centre, scale, shrink, weight)
                own += nearest((target - low) * own_scale * weight)
                deviance += deviance_units(self, target, high, weight / shrink)
            totals[HEAD + 2 * output + SUM] += total
            totals[HEAD + 2 * output + SQUARES] += squares
            totals[sums_width(self) + 2 * output + OWN_SUM] += own
            totals[sums_width(self) + 2 * output + DEVIANCE] += deviance

    def write_steps(self, summary: Summary, entries: Entries, span: Span, steps: Pointer) -> None:
        node, n_outputs, width = summary.node, or_one(self.outputs), sums_width(self)
        weight_scale, scale, shrink = node.weight_scale, node.target_scale, node.square_scale
        for i in range(span[0], span[1]):
            step = at(steps, (i - span[0]) * width)
            weight = weight_units(self, weight_scale, entries, i)
            step[ROWS], step[WEIGHT] = row_units(self, entries, i), weight
            for output in range(n_outputs):
                target, centre = entries.targets[i * n_outputs + output], summary.centres[output]
                own = at(step, HEAD + 2 * output)
                own[SUM] = target_units(self, target, centre, scale, weight)
                own[SQUARES] = _square_units(target, centre, scale, shrink, weight)

    def add_step(self, cell: Pointer, step: Pointer, first: int, sign: int) -> None:
        if not given(self.outputs) and sign > 0:
            add_four(cell, step)
        else:
            for k in range(sums_width(self)):
                cell[k] += sign * step[k]

    # ---- Leaf values ----

    def evaluate(self, summary: Summary, values: Pointer) -> tuple[float, float]:
        node, totals, cost, squares = summary.node, summary.totals, 0.0, 0.0
        for output in range(or_one(self.outputs)):
            mean, high = _range_of(summary.extent, output)
            if high > mean:  # purity is judged on the raw targets
                own = totals[sums_width(self) + 2 * output + OWN_SUM] / totals[WEIGHT]
                mean += own * node.square_scale * power_above(high - mean)
                size = totals[HEAD + 2 * output + SQUARES] / node.square_scale
                squares += size
                part = output_cost(self, summary, output, mean)
                cost += part if part > 0 else (size + 1.0) * EPSILON
            values[output] = lesser(greater(mean, node.lowest), node.highest)
        return cost, squares + cancelling_in_gains(self, totals, cost)

    def in_own_terms(self, node: Record, cost: float) -> float:
        """For a cost that grows in proportion to the targets."""
        return cost / node.target_scale / node.weight_scale / or_one(self.outputs)

    def predictions(self, judge: Judge, left: Pointer, whole: Pointer) -> tuple[float, float]:
        on_left = left[HEAD] / left[WEIGHT]
        on_right = (whole[HEAD] - left[HEAD]) / (whole[WEIGHT] - left[WEIGHT])
        centre, scale = judge.centres[0], judge.node.target_scale
        return centre + on_left / scale, centre + on_right / scale

    def next_order(self, is_exact: bool, whole: Pointer, previous: int) -> int:
        following = HEAD if previous == WEIGHT else previous + 2
        return following if following < sums_width(self) else 0

    # ---- Bounds ----

    def bound_bins(
        self, judge: Judge, m: int, side: int, floor: float, bins: Bins, work: Work
    ) -> None:
        weights, extra_weight, all_weight = prefixes_of(bins, m, WEIGHT, side, work)
        clear(bins.at_edge, m + 1)
        clear(bins.inside, m)
        centred, square_unit = bins.first, 1.0 / judge.node.square_scale
        rounding = 2.0 * judge.node.n_entries  # of the entries' squares, in their units
        for output in range(or_one(self.outputs)):
            sums, extra, total = prefixes_of(bins, m, HEAD + 2 * output + SUM, side, work)
            squares = at(bins.prefixes, (HEAD + 2 * output + SQUARES) * (m + 1))
            factor = gain_per_squared_error(self, judge, work.whole, output)
            mean, per_weight = total / all_weight, 1.0 / all_weight
            for j in range(m + 1):
                left_sum, weight = sums[j] + extra, weights[j] + extra_weight
                w_left, w_right = float(weight), float(all_weight - weight)
                centred[j] = (left_sum * w_right - (total - left_sum) * w_left) * per_weight
                fall = separation(left_sum, weight, total, all_weight) * per_weight
                bins.at_edge[j] += fall * factor
            for j in range(m):
                w_left, w_bin = float(weights[j] + extra_weight), float(weights[j + 1] - weights[j])
                w_right = float(all_weight - weights[j + 1] - extra_weight)
                bin_sum = float(sums[j + 1] - sums[j])
                spread = (float(squares[j + 1] - squares[j]) + rounding) * square_unit
                spread = (spread + mean * mean * w_bin) * (1 + 16 * EPSILON) - 2 * mean * bin_sum
                set_aside = spread + centred[j] * centred[j] / greater(w_left, 1.0)
                set_aside += centred[j + 1] * centred[j + 1] / greater(w_right, 1.0)
                # No part of the bin moves the centred sum further than this from zero.
                farthest = (abs(centred[j] + centred[j + 1]) + math.sqrt(w_bin * spread)) / 2
                lighter = lesser(w_left, w_right)
                corner = _apart(farthest, lighter, w_left + w_right + w_bin - lighter)
                bins.inside[j] += lesser(corner, set_aside) * factor

    def bound_cuts(
        self, judge: Judge, run: Pointer, n_cuts: int, work: Work, out: Pointer
    ) -> float:
        whole, units, n_outputs, top = work.whole, work.units, or_one(self.outputs), INADMISSIBLE
        for output in range(n_outputs):
            k = HEAD + 2 * output
            rows, weight, total = work.trial[ROWS], work.trial[WEIGHT], work.trial[k]
            factor = gain_per_squared_error(self, judge, whole, output) / whole[WEIGHT]
            factor *= 1 + 8 * n_outputs * EPSILON
            for i in range(n_cuts):
                id = run[i] & ID_MASK
                rows += rows_of(self, units, id)
                weight += weight_of(self, units, id)
                total += units.targets[id * n_outputs + output]
                gain = separation(total, weight, whole[k], whole[WEIGHT]) * factor
                gain += out[i] if output else judge.node.slack
                out[i] = select(may_cut(judge, run, i, rows, weight, whole), gain, INADMISSIBLE)
                top = greater(out[i], top)
        return top

    # ---- One sum ----

    def has_one_sum(self) -> bool:
        return not given(self.outputs)

    def one_sum_of(self, sums: Pointer) -> int:
        return sums[HEAD]

    def one_sum_units(self, target: int, weight: int) -> int:
        return target

    def set_one_sum(self, sums: Pointer, total: int) -> None:
        sums[HEAD + SUM], sums[HEAD + SQUARES] = total, 0


class SquaredError(Means):
    def new_scratch(self, n_listed: int, allocate: Allocate) -> Deviations:
        return new_deviations(self, n_listed, allocate)

    def in_own_terms(self, node: Record, cost: float) -> float:
        scale = node.target_scale
        return cost / scale / node.weight_scale / scale / or_one(self.outputs)

    def gain_of(self, judge: Judge, left: Pointer, whole: Pointer) -> float:
        gain = 0.0
        for output in range(or_one(self.outputs)):
            k = HEAD + 2 * output
            gain += separation(left[k], left[WEIGHT], whole[k], whole[WEIGHT])
        return gain / whole[WEIGHT]

    def gain_per_deviation(self) -> int:
        return 0 if self.outputs is not None else 1

    def prepare_lists(self, summary: Summary, ids: Pointer, work: Work) -> None:
        if has_one_sum(self):
            prepare_deviations(self, summary, ids, work)

    def bound_list(
        self, summary: Summary, run: Pointer, margin: int, has_ties: bool, work: Work
    ) -> float:
        if has_one_sum(self):
            return bound_by_deviations(self, summary, run, margin, has_ties, work.private)
        return math.inf
