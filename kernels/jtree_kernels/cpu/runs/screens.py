"""Upper bounds on the gain of every cut of a sorted run, at a few operations per entry.

Only the cuts that come out on top are then judged exactly. A screen may therefore round as it
likes, provided that it adds a margin for it.
"""

from __future__ import annotations

import math

from jtree_kernels.contract import Record
from jtree_kernels.cpu.rule.cuts import Limits, is_large_enough
from jtree_kernels.cpu.rule.impurity import INADMISSIBLE, agreement_gain, gain_of, separation
from jtree_kernels.cpu.rule.sums import add_entry, rows_of, weight_of
from jtree_kernels.cpu.rule.task import (
    ROWS,
    SLOTS,
    WEIGHT,
    Agreement,
    Entropy,
    Error,
    Gini,
    Poisson,
    SquaredError,
    Task,
    sums_width,
)
from jtree_kernels.cpu.rule.workspace import N_TABULATED, Work
from jtree_kernels.cpu.runs.sorting import ID_MASK, keys_differ
from jtree_kernels.runtime.intrinsics import Pointer, greater, or_one, select
from jtree_kernels.runtime.jit import by_type, inline, variant

EPSILON = 2.0**-52


@inline
def may_cut(limits: Limits, run: Pointer, i: int, rows: int, weight: int, whole: Pointer) -> bool:
    is_large = is_large_enough(limits, rows, weight, whole[ROWS], whole[WEIGHT])
    return keys_differ(run[i], run[i + 1]) & is_large


@by_type
def screen(
    task: Task, node: Record, limits: Limits, run: Pointer, n_cuts: int, work: Work, out: Pointer
) -> float:
    """Bound the cut after each of `run[:n_cuts]` in `out`; return the highest bound.

    `work.trial` comes holding the rows left of the run, and is used up.
    """
    raise NotImplementedError


@by_type
def squared_error_factor(
    task: Task, node: Record, centres: Pointer, whole: Pointer, output: int
) -> float:
    """What turns a fall in squared error into a bound on the task's gain."""
    return 1.0


@variant(squared_error_factor, Poisson)
def _(task: Task, node: Record, centres: Pointer, whole: Pointer, output: int) -> float:
    """From log x <= x - 1. About twice the gain, so rounding needs no margin."""
    mean = centres[output] * node.target_scale + whole[SLOTS + 2 * output] / whole[WEIGHT]
    return 1.0 / mean if mean > 0 else 0.0


@variant(screen, SquaredError, Poisson)
def _(
    task: Task, node: Record, limits: Limits, run: Pointer, n_cuts: int, work: Work, out: Pointer
) -> float:
    whole, n_outputs, top = work.whole, or_one(task.outputs), INADMISSIBLE
    for output in range(n_outputs):
        slot = SLOTS + 2 * output
        rows, weight, total = work.trial[ROWS], work.trial[WEIGHT], work.trial[slot]
        factor = squared_error_factor(task, node, limits.centres, whole, output) / whole[WEIGHT]
        factor *= 1 + 8 * n_outputs * EPSILON
        for i in range(n_cuts):
            id = run[i] & ID_MASK
            rows += rows_of(task, work, id)
            weight += weight_of(task, work, id)
            total += work.targets[id * n_outputs + output]
            gain = separation(total, weight, whole[slot], whole[WEIGHT]) * factor
            gain += out[i] if output else 0.0
            out[i] = select(may_cut(limits, run, i, rows, weight, whole), gain, INADMISSIBLE)
            top = greater(out[i], top)
    return top


# Gini and entropy depend on the class weights only through the sum of a function of each.


@by_type
def concentration(task: Task, work: Work, weight: int) -> float:
    return float(weight) * float(weight)


@variant(concentration, Entropy)
def _(task: Task, work: Work, weight: int) -> float:
    return work.x_log_x[weight] if weight < N_TABULATED else weight * math.log(weight)


@by_type
def side_cost(task: Task, work: Work, concentrated: float, weight: int) -> float:
    return or_one(task.outputs) * float(weight) - concentrated / weight


@variant(side_cost, Entropy)
def _(task: Task, work: Work, concentrated: float, weight: int) -> float:
    return or_one(task.outputs) * concentration(task, work, weight) - concentrated


@variant(screen, Gini, Entropy)
def _(
    task: Task, node: Record, limits: Limits, run: Pointer, n_cuts: int, work: Work, out: Pointer
) -> float:
    whole, left, n_outputs = work.whole, work.trial, or_one(task.outputs)
    on_left, on_right, top = 0.0, 0.0, INADMISSIBLE
    for slot in range(SLOTS, sums_width(task)):
        on_left += concentration(task, work, left[slot])
        on_right += concentration(task, work, whole[slot] - left[slot])
    # Each running sum is off by at most this, which is added where it raises the bound.
    drift = concentration(task, work, whole[WEIGHT]) * n_outputs
    drift *= (n_cuts * n_outputs + sums_width(task)) * 4 * EPSILON
    rows, weight, cost = left[ROWS], left[WEIGHT], limits.cost + node.slack
    on_left, on_right = on_left + drift, on_right + drift
    for i in range(n_cuts):
        id = run[i] & ID_MASK
        moved = weight_of(task, work, id)
        rows, weight = rows + rows_of(task, work, id), weight + moved
        for output in range(n_outputs):
            slot = SLOTS + work.targets[id * n_outputs + output]
            own, rest = left[slot], whole[slot] - left[slot]
            left[slot] = own + moved
            on_left += concentration(task, work, own + moved) - concentration(task, work, own)
            on_right += concentration(task, work, rest - moved) - concentration(task, work, rest)
        remaining = side_cost(task, work, on_left, weight)
        remaining += side_cost(task, work, on_right, whole[WEIGHT] - weight)
        gain = greater(cost - remaining, 0.0)
        out[i] = select(may_cut(limits, run, i, rows, weight, whole), gain, INADMISSIBLE)
        top = greater(out[i], top)
    return top


@variant(screen, Error)
def _(
    task: Task, node: Record, limits: Limits, run: Pointer, n_cuts: int, work: Work, out: Pointer
) -> float:
    """Its exact gain costs little more than any bound would."""
    left, top = work.trial, INADMISSIBLE
    for i in range(n_cuts):
        add_entry(task, left, work, run[i] & ID_MASK)
        out[i] = INADMISSIBLE
        if may_cut(limits, run, i, left[ROWS], left[WEIGHT], work.whole):
            out[i] = gain_of(task, node, limits.centres, limits.cost, left, work.whole)
        top = greater(out[i], top)
    return top


@variant(screen, Agreement)
def _(
    task: Task, node: Record, limits: Limits, run: Pointer, n_cuts: int, work: Work, out: Pointer
) -> float:
    left, whole, top = work.trial, work.whole, INADMISSIBLE
    rows, weight, lead = left[ROWS], left[WEIGHT], left[SLOTS] - left[SLOTS + 1]
    for i in range(n_cuts):
        id = run[i] & ID_MASK
        rows, weight = rows + work.rows[id], weight + weight_of(task, work, id)
        lead += (1 - 2 * work.targets[id]) * work.rows[id] * weight_of(task, work, id)
        gain = agreement_gain(lead, whole[SLOTS], whole[SLOTS + 1], limits.cost)
        out[i] = select(may_cut(limits, run, i, rows, weight, whole), gain, INADMISSIBLE)
        top = greater(out[i], top)
    return top
