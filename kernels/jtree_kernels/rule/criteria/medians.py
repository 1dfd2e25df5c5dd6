"""Absolute error, whose costs no sums give.

A node's entries are linked in order of target. Unlinking them one by one, in a feature's order,
moves the median only a step or so each time, so all cuts of a run cost linear time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.constants import INADMISSIBLE, MAX_ORDERS, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, in_own_terms
from jtree_kernels.rule.criteria.means import Means
from jtree_kernels.rule.criteria.sums import may_cut, quantise, rows_of, set_cost, weight_of
from jtree_kernels.rule.records import Allocate, Entries, Judge, Levels, Summary, Work
from jtree_kernels.rule.runs import ID_MASK, count_known, keys_differ, sort_by_value
from jtree_kernels.runtime.intrinsics import Pointer, at, greater, lesser, or_one, select
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.primitives import clear


class _Links(NamedTuple):
    """A linked list of a node's entries in order of target, for each output."""

    order: Array  # ids by rank
    ranks: Array  # ranks by id
    scaled: Array  # targets by rank
    # By rank, for the output at hand.
    previous: Array
    following: Array
    weights: Array
    sums: Array
    # By step of unlinking.
    leaving: Array
    costs: Array
    medians: Array
    predictions: Array  # both sides' medians, for each of `Work.bounds`
    run: Array  # a list of levels in another order


@subroutine
def _unlink(criterion: Criterion, work: Work, output: int, n: int, n_leaving: int) -> None:
    """Take out the ranks in `leaving`, noting the cost and median of what each step leaves.

    Ranks count from 1; 0 and n + 1 end the list.
    """
    links: _Links = work.private
    previous, following = links.previous, links.following
    weights, sums, scaled = links.weights, links.sums, at(links.scaled, output * n)
    weight, total = 0, 0
    for rank in range(1, n + 1):
        id = links.order[output * n + rank - 1]
        previous[rank], following[rank] = rank - 1, rank + 1
        weights[rank] = weight_of(criterion, work.units, id)
        sums[rank] = work.units.targets[id * or_one(criterion.outputs) + output]
        weight, total = weight + weights[rank], total + sums[rank]
    previous[n + 1], following[0] = n, 1
    middle, weight_up_to, sum_up_to = 1, weights[1], sums[1]  # up to and including the middle
    for step in range(n_leaving + 1):
        while 2 * weight_up_to < weight:
            middle = following[middle]
            weight_up_to, sum_up_to = weight_up_to + weights[middle], sum_up_to + sums[middle]
        while 2 * (weight_up_to - weights[middle]) >= weight:
            weight_up_to, sum_up_to = weight_up_to - weights[middle], sum_up_to - sums[middle]
            middle = previous[middle]
        median = scaled[middle - 1]
        links.costs[step] = (total - 2 * sum_up_to) + median * (2 * weight_up_to - weight)
        upper = following[middle] if 2 * weight_up_to == weight else middle
        links.medians[step] = (median + scaled[upper - 1]) / 2
        if step == n_leaving:
            break
        rank = links.leaving[step]
        weight, total = weight - weights[rank], total - sums[rank]
        weight_up_to -= select(rank <= middle, weights[rank], 0)
        sum_up_to -= select(rank <= middle, sums[rank], 0)
        middle = select(rank == middle, previous[rank], middle)
        following[previous[rank]], previous[following[rank]] = following[rank], previous[rank]


@inline
def _line_up(
    criterion: Criterion, links: _Links, output: int, step: int, run: Pointer, positions: range
) -> int:
    for position in positions:
        id = run[position] & ID_MASK
        links.leaving[step] = links.ranks[id * or_one(criterion.outputs) + output]
        step += 1
    return step


@inline
def _median_of(criterion: Criterion, ids: Pointer, n: int, work: Work) -> float:
    """Of `work.values`, whose order `ids` takes. Halfway, if the weight divides evenly."""
    sort_by_value(ids, n, work.values, work.sorting)
    weight, below, median = 0, 0, 0.0
    for i in range(n):
        weight += weight_of(criterion, work.units, ids[i] & ID_MASK)
    for i in range(n):
        id = ids[i] & ID_MASK
        if 2 * below < weight:
            median = work.values[id]
        elif 2 * below == weight:
            median = median / 2 + work.values[id] / 2
        below += weight_of(criterion, work.units, id)
    return median


@subroutine
def score_levels(
    criterion: Criterion,
    judge: Judge,
    run: Pointer,
    state: tuple[int, bool],
    work: Work,
    cut: Record,
) -> bool:
    """Propose an order of a list's levels, or return False. `state` counts those so far, and says
    whether the last one improved `cut`.

    No order is sure to hold the best subset. First come the medians of each output. Then, while it
    helps, the levels go by what they would save at the cut's left median rather than its right.
    """
    links: _Links = work.private
    levels: Levels = work.levels
    (attempt, has_improved), n, n_outputs = state, judge.node.n_entries, or_one(criterion.outputs)
    refines = attempt >= n_outputs
    if attempt == MAX_ORDERS or (refines and not (has_improved and n_outputs == 1)):
        return False
    output, scale, centre = attempt % n_outputs, judge.node.target_scale, judge.centres[0]
    on_left, on_right = (cut.left_value - centre) * scale, (cut.right_value - centre) * scale
    n_known, start, level = count_known(run, n), 0, 0
    while start < n_known:
        size, lead = 0, 0.0
        while start + size < n_known and not keys_differ(run[start], run[start + size]):
            id = links.run[size] = run[start + size] & ID_MASK
            target = links.scaled[output * n + links.ranks[id * n_outputs + output] - 1]
            units = weight_of(criterion, work.units, id)
            lead += (abs(target - on_left) - abs(target - on_right)) * units
            work.values[id], size = target, size + 1
        levels.scores[level] = lead if refines else _median_of(criterion, links.run, size, work)
        start, level = start + size, level + 1
    return True


class AbsoluteError(Means):
    def new_scratch(self, n_listed: int, allocate: Allocate) -> _Links:
        n_ranked, with_ends = n_listed * (self.outputs or 1), n_listed + 2
        return _Links(
            order=allocate(n_ranked, np.int64),
            ranks=allocate(n_ranked, np.int64),
            scaled=allocate(n_ranked, np.float64),
            previous=allocate(with_ends, np.int64),
            following=allocate(with_ends, np.int64),
            weights=allocate(with_ends, np.int64),
            sums=allocate(with_ends, np.int64),
            leaving=allocate(with_ends, np.int64),
            costs=allocate(with_ends, np.float64),
            medians=allocate(with_ends, np.float64),
            predictions=allocate(4 * with_ends, np.float64),
            run=allocate(n_listed, np.int64),
        )

    def needs_runs(self) -> bool:
        return True

    def evaluate_entries(
        self,
        summary: Summary,
        entries: Entries,
        ids: Pointer,
        work: Work,
        record: Record,
        values: Pointer,
    ) -> None:
        """Replace the means and squared error, and rank the entries by target."""
        links: _Links = work.private
        node, units, targets = summary.node, work.units, work.values
        n, n_outputs, weight, cost = node.n_entries, or_one(self.outputs), 0, 0.0
        for i in range(n):
            quantise(self, summary, entries, node.start + i, units, ids[i])
            weight += weight_of(self, units, ids[i])
        for output in range(n_outputs):
            order, centre = at(links.order, output * n), summary.centres[output]
            for i in range(n):
                order[i] = ids[i]
                targets[ids[i]] = entries.targets[(node.start + i) * n_outputs + output]
            median = _median_of(self, order, n, work)
            for rank in range(n):
                id = order[rank] & ID_MASK
                order[rank] = id
                links.ranks[id * n_outputs + output] = rank + 1
                links.scaled[output * n + rank] = (targets[id] - centre) * node.target_scale
            for rank in range(n):
                cost += weight_of(self, units, order[rank]) * abs(targets[order[rank]] - median)
            values[output] = lesser(greater(median, node.lowest), node.highest)
        set_cost(node, cost * node.target_scale, 0.0)
        record.impurity = in_own_terms(self, node, node.cost) * node.weight_scale / weight

    def outcome(
        self, judge: Judge, left: Pointer, work: Work, position: int
    ) -> tuple[float, float, float]:
        on_sides = work.private.predictions
        return work.bounds[position], on_sides[2 * position], on_sides[2 * position + 1]

    def bound_cuts(
        self, judge: Judge, run: Pointer, n_cuts: int, work: Work, out: Pointer
    ) -> float:
        """Exact. The run is always a whole node's, so any rows left of it are the missing ones."""
        links: _Links = work.private
        n, units = judge.node.n_entries, work.units
        n_known, missing_left = count_known(run, n), work.trial[WEIGHT] > 0
        n_aside = n - n_known if judge.limits.n_sides == 1 else 0
        on_sides = at(links.predictions, 2 * n_cuts * missing_left)
        clear(out, n_cuts)
        for output in range(or_one(self.outputs)):
            # From the front, leaving right sides. Missing rows go first unless they stay right.
            n_first = n - n_known if missing_left else n_aside
            step = _line_up(self, links, output, 0, run, range(n - n_first, n, 1))
            step = _line_up(self, links, output, step, run, range(0, n_cuts, 1))
            _unlink(self, work, output, n, lesser(step, n - 1))
            whole_cost = links.costs[n_aside]
            for i in range(lesser(n_cuts, n - 1 - n_first)):
                out[i] += whole_cost - links.costs[n_first + i + 1]
                on_sides[2 * i + 1] = links.medians[n_first + i + 1]
            # From the back, which leaves left sides.
            last = n_known if missing_left else n
            step = _line_up(self, links, output, 0, run, range(last - 1, 0, -1))
            _unlink(self, work, output, n, step)
            for i in range(n_cuts):
                out[i] -= links.costs[last - 1 - i]
                on_sides[2 * i] = links.medians[last - 1 - i]
        rows, weight, top = work.trial[ROWS], work.trial[WEIGHT], INADMISSIBLE
        for i in range(n_cuts):
            id = run[i] & ID_MASK
            rows, weight = rows + rows_of(self, units, id), weight + weight_of(self, units, id)
            is_open = may_cut(judge, run, i, rows, weight, work.whole)
            out[i] = select(is_open, greater(out[i], 0.0), INADMISSIBLE)
            top = greater(out[i], top)
            for k in range(2 * i, 2 * i + 2):
                on_sides[k] = judge.centres[0] + on_sides[k] / judge.node.target_scale
        return top
