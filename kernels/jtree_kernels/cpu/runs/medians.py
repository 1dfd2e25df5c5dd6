"""Absolute error, whose costs no sums give.

A node's entries are linked in order of target. Unlinking them one by one, in a feature's order,
moves the median only a step or so each time, so all cuts of a run cost linear time.
"""

from __future__ import annotations

from jtree_kernels.contract import Record
from jtree_kernels.cpu.rule.cuts import Limits
from jtree_kernels.cpu.rule.impurity import INADMISSIBLE, in_own_terms
from jtree_kernels.cpu.rule.summary import set_cost
from jtree_kernels.cpu.rule.sums import clear, quantise, rows_of, weight_of
from jtree_kernels.cpu.rule.task import ROWS, WEIGHT, AbsoluteError, Entries, Task
from jtree_kernels.cpu.rule.workspace import Medians, Work
from jtree_kernels.cpu.runs.screens import may_cut, screen
from jtree_kernels.cpu.runs.sorting import ID_MASK, count_known, sort_by_value
from jtree_kernels.runtime.intrinsics import Pointer, at, greater, lesser, or_one, select
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant


@by_type
def describe_medians(
    task: Task,
    node: Record,
    centres: Pointer,
    entries: Entries,
    ids: Pointer,
    work: Work,
    record: Record,
    values: Pointer,
) -> None:
    """Replace a described node's means and squared error, and rank its entries by target."""


@variant(describe_medians, AbsoluteError)
def _(
    task: Task,
    node: Record,
    centres: Pointer,
    entries: Entries,
    ids: Pointer,
    work: Work,
    record: Record,
    values: Pointer,
) -> None:
    medians: Medians = work.medians
    n, n_outputs, weight, cost = node.end - node.start, or_one(task.outputs), 0, 0.0
    for i in range(node.start, node.end):
        quantise(task, node, centres, entries, i, work, ids[i])
        weight += weight_of(task, work, ids[i])
    for output in range(n_outputs):
        order = at(medians.order, output * n)
        for i in range(n):
            order[i] = ids[node.start + i]
            work.values[order[i]] = entries.targets[(node.start + i) * n_outputs + output]
        sort_by_value(order, n, work.values, work.sorting)
        below, median = 0, 0.0
        for rank in range(n):
            id = order[rank] & ID_MASK
            order[rank] = id
            medians.ranks[id * n_outputs + output] = rank + 1
            medians.scaled[output * n + rank] = (
                work.values[id] - centres[output]
            ) * node.target_scale
            if 2 * below < weight:
                median = work.values[id]
            elif 2 * below == weight:
                median = median / 2 + work.values[id] / 2
            below += weight_of(task, work, id)
        for rank in range(n):
            cost += weight_of(task, work, order[rank]) * abs(work.values[order[rank]] - median)
        values[output] = lesser(greater(median, node.lowest), node.highest)
    set_cost(node, cost * node.target_scale, 0.0)
    record.impurity = in_own_terms(task, node, node.cost) * node.weight_scale / weight


@subroutine
def _peel(task: Task, work: Work, output: int, n: int, n_peeled: int) -> None:
    """Unlink the ranks in `medians.peeled`, noting the cost and median of what each step leaves.

    Ranks count from 1; 0 and n + 1 end the list.
    """
    medians: Medians = work.medians
    previous, following = medians.previous, medians.following
    weights, sums, scaled = medians.weights, medians.sums, at(medians.scaled, output * n)
    weight, total = 0, 0
    for rank in range(1, n + 1):
        id = medians.order[output * n + rank - 1]
        previous[rank], following[rank] = rank - 1, rank + 1
        weights[rank] = weight_of(task, work, id)
        sums[rank] = work.targets[id * or_one(task.outputs) + output]
        weight, total = weight + weights[rank], total + sums[rank]
    previous[n + 1], following[0] = n, 1
    middle, weight_up_to, sum_up_to = 1, weights[1], sums[1]  # up to and including the middle
    for step in range(n_peeled + 1):
        while 2 * weight_up_to < weight:
            middle = following[middle]
            weight_up_to, sum_up_to = weight_up_to + weights[middle], sum_up_to + sums[middle]
        while 2 * (weight_up_to - weights[middle]) >= weight:
            weight_up_to, sum_up_to = weight_up_to - weights[middle], sum_up_to - sums[middle]
            middle = previous[middle]
        median = scaled[middle - 1]
        medians.costs[step] = (total - 2 * sum_up_to) + median * (2 * weight_up_to - weight)
        upper = following[middle] if 2 * weight_up_to == weight else middle
        medians.middles[step] = (median + scaled[upper - 1]) / 2
        if step == n_peeled:
            break
        rank = medians.peeled[step]
        weight, total = weight - weights[rank], total - sums[rank]
        weight_up_to -= select(rank <= middle, weights[rank], 0)
        sum_up_to -= select(rank <= middle, sums[rank], 0)
        middle = select(rank == middle, previous[rank], middle)
        following[previous[rank]], previous[following[rank]] = following[rank], previous[rank]


@inline
def _queue(
    task: Task, medians: Medians, output: int, step: int, run: Pointer, positions: range
) -> int:
    for position in positions:
        id = run[position] & ID_MASK
        medians.peeled[step] = medians.ranks[id * or_one(task.outputs) + output]
        step += 1
    return step


@variant(screen, AbsoluteError)
def _(
    task: Task, node: Record, limits: Limits, run: Pointer, n_cuts: int, work: Work, out: Pointer
) -> float:
    """Exact. The run is always a whole node's, so any rows left of it are the missing ones."""
    medians: Medians = work.medians
    n = node.end - node.start
    n_known, missing_left = count_known(run, n), work.trial[WEIGHT] > 0
    n_aside = n - n_known if limits.n_sides == 1 else 0
    on_sides = at(medians.predictions, 2 * n_cuts * missing_left)
    clear(out, n_cuts)
    for output in range(or_one(task.outputs)):
        # From the front, which leaves right sides. Missing rows go first unless they stay right.
        n_first = n - n_known if missing_left else n_aside
        step = _queue(task, medians, output, 0, run, range(n - n_first, n, 1))
        step = _queue(task, medians, output, step, run, range(0, n_cuts, 1))
        _peel(task, work, output, n, lesser(step, n - 1))
        whole_cost = medians.costs[n_aside]
        for i in range(lesser(n_cuts, n - 1 - n_first)):
            out[i] += whole_cost - medians.costs[n_first + i + 1]
            on_sides[2 * i + 1] = medians.middles[n_first + i + 1]
        # From the back, which leaves left sides.
        last = n_known if missing_left else n
        step = _queue(task, medians, output, 0, run, range(last - 1, 0, -1))
        _peel(task, work, output, n, step)
        for i in range(n_cuts):
            out[i] -= medians.costs[last - 1 - i]
            on_sides[2 * i] = medians.middles[last - 1 - i]
    rows, weight, top = work.trial[ROWS], work.trial[WEIGHT], INADMISSIBLE
    for i in range(n_cuts):
        id = run[i] & ID_MASK
        rows, weight = rows + rows_of(task, work, id), weight + weight_of(task, work, id)
        is_open = may_cut(limits, run, i, rows, weight, work.whole)
        out[i] = select(is_open, greater(out[i], 0.0), INADMISSIBLE)
        top = greater(out[i], top)
        for side in range(2):
            on_sides[2 * i + side] = limits.centres[0] + on_sides[2 * i + side] / node.target_scale
    return top
