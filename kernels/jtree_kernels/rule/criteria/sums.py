"""What all criteria do alike with their sums, which are integers and so exact in any order."""

from __future__ import annotations

import math

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.rule.arithmetic import exponent_of, power_above
from jtree_kernels.rule.constants import GRID, HEAD, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    add_target,
    cost_of_mix,
    extras_per_output,
    has_one_sum,
    has_row_units,
    holds_counts,
    one_sum_of,
    one_sum_units,
    row_units,
    set_one_sum,
    sums_per_output,
    target_units,
)
from jtree_kernels.rule.records import TARGETS, Bins, Entries, Judge, Span, Summary, Units, Work
from jtree_kernels.rule.runs import ID_MASK, keys_differ
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    given,
    greater,
    is_integer,
    lesser,
    nearest,
    or_one,
)
from jtree_kernels.runtime.jit import inline, subroutine

# The widths serve Python as well as kernels.


@inline
def _times(n: int, outputs: int | None) -> int:
    return n if outputs is None else n * outputs


@inline
def sums_width(criterion: Criterion) -> int:
    return HEAD + _times(sums_per_output(criterion), criterion.outputs)


@inline
def cell_width(criterion: Criterion) -> int:
    return sums_width(criterion) - HEAD * holds_counts(criterion)


@inline
def totals_width(criterion: Criterion) -> int:
    return sums_width(criterion) + _times(extras_per_output(criterion), criterion.outputs)


@inline
def extent_width(criterion: Criterion) -> int:
    return TARGETS + _times(extras_per_output(criterion), criterion.outputs)


@inline
def weight_units(criterion: Criterion, scale: float, entries: Entries, i: int) -> int:
    if not given(criterion.weighted):
        return 1
    weight = entries.weights[i]
    if is_integer(weight):  # a bootstrap's count: the same units, by a shift, which vectorises
        return np.int64(weight) << exponent_of(scale)
    return greater(nearest(weight * scale), 1)


@inline
def are_whole(criterion: Criterion, entries: Entries) -> bool:
    """Whether all weights are whole numbers, so that their units are multiples of the scale."""
    return not given(criterion.weighted) or is_integer(entries.weights[0])


@inline
def quantise(
    criterion: Criterion, summary: Summary, entries: Entries, i: int, units: Units, id: int
) -> None:
    """Note under `id` what entry `i` adds to the sums."""
    node, n_outputs = summary.node, or_one(criterion.outputs)
    weight = weight_units(criterion, node.weight_scale, entries, i)
    if given(criterion.weighted):
        units.weights[id] = weight
    if has_row_units(criterion):
        units.rows[id] = row_units(criterion, entries, i)
    for output in range(n_outputs):
        target, centre = entries.targets[i * n_outputs + output], summary.centres[output]
        scaled = target_units(criterion, target, centre, node.target_scale, weight)
        units.targets[id * n_outputs + output] = scaled + output * criterion.n_classes


@inline
def rows_of(criterion: Criterion, units: Units, id: int) -> int:
    return units.rows[id] if has_row_units(criterion) else 1


@inline
def weight_of(criterion: Criterion, units: Units, id: int) -> int:
    return units.weights[id] if given(criterion.weighted) else 1


@inline
def add_entry(criterion: Criterion, sums: Pointer, units: Units, id: int) -> None:
    weight, n_outputs = weight_of(criterion, units, id), or_one(criterion.outputs)
    sums[ROWS] += rows_of(criterion, units, id)
    sums[WEIGHT] += weight
    for output in range(n_outputs):
        target = units.targets[id * n_outputs + output]
        add_target(criterion, at(sums, HEAD), output, target, weight)


@inline
def add_entries(
    criterion: Criterion, sums: Pointer, units: Units, run: Pointer, span: Span
) -> None:
    """Those at some positions of a run."""
    if not has_one_sum(criterion):
        for i in range(span[0], span[1]):
            add_entry(criterion, sums, units, run[i] & ID_MASK)
        return
    rows, weight, total = sums[ROWS], sums[WEIGHT], one_sum_of(criterion, sums)
    for i in range(span[0], span[1]):
        id = run[i] & ID_MASK
        own = weight_of(criterion, units, id)
        rows, weight = rows + rows_of(criterion, units, id), weight + own
        total += one_sum_units(criterion, units.targets[id], own)
    sums[ROWS], sums[WEIGHT] = rows, weight
    set_one_sum(criterion, sums, total)


@subroutine
def combine(
    criterion: Criterion, result: Pointer, first: Pointer, sign: int, second: Pointer
) -> None:
    """`result = first + sign * second`."""
    for k in range(sums_width(criterion)):
        result[k] = first[k] + sign * second[k]


@subroutine
def cost_of(criterion: Criterion, sums: Pointer) -> float:
    return cost_of_mix(criterion, sums, 0, sums)


@inline
def separation(left_sum: int, left_weight: int, total: int, weight: int) -> float:
    """The fall in squared error, times `weight`. Swapping the sides gives the same bits."""
    w_left, w_right = float(left_weight), float(weight - left_weight)
    spread = float(left_sum) * w_right - float(total - left_sum) * w_left
    return spread * spread / (w_left * w_right)


@inline
def set_cost(node: Record, cost: float, cancelling: float) -> None:
    node.cost = cost
    node.grid = power_above(cost) * GRID
    node.slack = cost * 2.0**-44 + math.sqrt(cost * cancelling) * 2.0**-48


@inline
def most_gain(node: Record) -> float:
    """No cut gains more. A cost is less accurate than a gain where its squares cancel."""
    root = (node.slack - node.cost * 2.0**-44) * 2.0**48  # of cost x cancelling
    of_squares = root * root / node.cost * 2.0**-49 + 2 * node.n_entries / node.square_scale
    return node.cost + 4 * node.slack + (of_squares if root > 0 else 0.0)


@inline
def is_large_enough(judge: Judge, rows: int, weight: int, all_rows: int, all_weight: int) -> bool:
    """Whether a left side with these sums, and the rest, may both be children."""
    enough_rows = lesser(rows, all_rows - rows) >= judge.limits.min_rows
    return enough_rows & (lesser(weight, all_weight - weight) >= judge.limits.min_weight)


@inline
def may_cut(judge: Judge, run: Pointer, i: int, rows: int, weight: int, whole: Pointer) -> bool:
    is_large = is_large_enough(judge, rows, weight, whole[ROWS], whole[WEIGHT])
    return keys_differ(run[i], run[i + 1]) & is_large


@inline
def prefixes_of(bins: Bins, m: int, k: int, side: int, work: Work) -> tuple[Pointer, int, int]:
    """Sum k left of each edge, what the missing rows add to that on this side, and its whole."""
    return at(bins.prefixes, k * (m + 1)), side * work.missing[k], work.whole[k]
