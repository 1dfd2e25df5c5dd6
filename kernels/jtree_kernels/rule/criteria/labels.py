"""What the criteria of classes have in common: their own sums are each output's class weights."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.constants import HEAD, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    cost_of_mix,
    has_one_sum,
    holds_counts,
    row_units,
    step_width,
    target_units,
)
from jtree_kernels.rule.criteria.sums import are_whole, cost_of, sums_width, weight_units
from jtree_kernels.rule.records import Entries, Judge, Span, Summary, Work
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    add_four,
    at,
    given,
    greater,
    lesser,
    or_one,
    with_first,
)
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.lanes import N_LANES, count_up, lane_at, where
from jtree_kernels.runtime.primitives import clear, nonzero_bits, pop_bit

FEW_CLASSES = 32  # up to which arithmetic on the absent ones costs less than a branch


@inline
def add_up_counts(criterion: Criterion, sums: Pointer, n: int) -> None:
    """The head of `n` sets of class counts, laid out as (sums, n)."""
    rows, weights = at(sums, ROWS * n), at(sums, WEIGHT * n)
    clear(weights, n)
    for label in range(criterion.n_classes):
        counts = at(sums, (HEAD + label) * n)
        for j in range(n):
            weights[j] += counts[j]
    for j in range(n):
        rows[j] = weights[j]


@inline
def _add_up_in_lanes(criterion: Criterion, summary: Summary, entries: Entries, span: Span) -> None:
    """In a register, since in memory the entries of one class would wait for each other."""
    labels = count_up(entries.rows)
    counts = nothing = labels * 0
    for i in range(span[0], span[1]):
        weight = weight_units(criterion, 1.0, entries, i)
        counts = counts + where(labels == entries.targets[i], weight, nothing)
    unit = np.int64(summary.node.weight_scale)
    for label in range(criterion.n_classes):
        summary.totals[HEAD + label] += lane_at(counts, label) * unit


@inline
def renumber_classes(criterion: Criterion, totals: Pointer, renumbered: Pointer) -> int:
    """Close up the totals of the classes that are present; return how many those are."""
    own, n_present = at(totals, HEAD), 0
    for first in range(0, criterion.n_classes, 64):
        bits = nonzero_bits(at(own, first), criterion.n_classes - first)
        while bits:
            k, bits = pop_bit(bits)
            renumbered[first + k], own[n_present] = n_present, own[first + k]
            n_present += 1
    return n_present


class Labels(Criterion):
    # ---- Layout ----

    def sums_per_output(self) -> int:
        return self.n_classes

    def holds_counts(self) -> bool:
        return self.weighted is None

    def has_classes(self) -> bool:
        return True

    def is_binary(self) -> bool:
        return self.n_classes == 2

    def step_width(self) -> int:
        """Positions in the cell, after the head if there is one; for two classes a whole cell."""
        n_outputs = or_one(self.outputs)
        return n_outputs if holds_counts(self) else HEAD + 1 + n_outputs

    def cell_weight(self, cell: Pointer) -> int:
        if not holds_counts(self):
            return cell[WEIGHT] + 0
        if self.n_classes == 2:
            return cell[0] + cell[1]
        weight = 0
        for label in range(self.n_classes):
            weight += cell[label]
        return weight

    def complete_head(self, sums: Pointer, n: int) -> None:
        if holds_counts(self):
            add_up_counts(self, sums, n)

    def in_users_units(self, cells: Array, node: Record, centre: float, per_unit: float) -> Array:
        return cells[..., -self.n_classes :] * per_unit

    # ---- Quantisation ----

    def target_units(self, target: float, centre: float, scale: float, weight: int) -> int:
        return greater(target, 0)

    def add_target(self, own: Pointer, output: int, target: int, weight: int) -> None:
        own[target] += weight

    def add_up_targets(self, summary: Summary, entries: Entries, span: Span) -> None:
        own, scale = at(summary.totals, HEAD), summary.node.weight_scale
        if has_one_sum(self):
            weight, second = 0, 0
            for i in range(span[0], span[1]):
                units = weight_units(self, scale, entries, i)
                weight, second = weight + units, second + (units & -entries.targets[i])
            own[0] += weight - second
            own[1] += second
            return
        if self.n_classes <= N_LANES and are_whole(self, entries) and not given(self.outputs):
            _add_up_in_lanes(self, summary, entries, span)
            return
        n_outputs = or_one(self.outputs)
        for i in range(span[0], span[1]):
            units = weight_units(self, scale, entries, i)
            for output in range(n_outputs):
                own[output * self.n_classes + entries.targets[i * n_outputs + output]] += units

    def write_steps(self, summary: Summary, entries: Entries, span: Span, steps: Pointer) -> None:
        n_outputs, width, scale = or_one(self.outputs), step_width(self), summary.node.weight_scale
        for i in range(span[0], span[1]):
            step, weight = at(steps, (i - span[0]) * width), weight_units(self, scale, entries, i)
            if not holds_counts(self):
                step[ROWS], step[WEIGHT] = row_units(self, entries, i), weight
            for output in range(n_outputs):
                target = entries.targets[i * n_outputs + output]
                label = target_units(self, target, 0.0, 0.0, weight)
                if holds_counts(self):
                    step[output] = output * self.n_classes + label
                elif has_one_sum(self):
                    step[HEAD], step[HEAD + 1] = weight * (1 - label), weight * label
                else:
                    step[HEAD + output] = HEAD + output * self.n_classes + label

    def add_step(self, cell: Pointer, step: Pointer, first: int, sign: int) -> None:
        if holds_counts(self):
            cell[first] += sign
            for output in range(1, or_one(self.outputs)):
                cell[step[output]] += sign
        elif has_one_sum(self):
            if sign > 0:
                add_four(cell, step)
            for k in range(4 if sign < 0 else 0):
                cell[k] -= step[k]
        else:
            cell[ROWS] += sign * step[ROWS]
            cell[WEIGHT] += sign * step[WEIGHT]
            for output in range(or_one(self.outputs)):
                cell[step[HEAD + output]] += sign * step[WEIGHT]

    # ---- Leaf values ----

    def evaluate(self, summary: Summary, values: Pointer) -> tuple[float, float]:
        node, totals = summary.node, summary.totals
        n_values, has_few = self.n_classes * or_one(self.outputs), self.n_classes <= FEW_CLASSES
        for k in range(n_values if has_few else 0):
            values[k] = totals[HEAD + k] / totals[WEIGHT]
        clear(values, 0 if has_few else n_values)
        for first in range(0, 0 if has_few else n_values, 64):
            bits = nonzero_bits(at(totals, HEAD + first), n_values - first)
            while bits:
                k, bits = pop_bit(bits)
                values[first + k] = totals[HEAD + first + k] / totals[WEIGHT]
        if self.n_classes == 2 and not node.lowest <= values[1] <= node.highest:
            values[1] = lesser(greater(values[1], node.lowest), node.highest)
            values[0] = 1.0 - values[1]
        return cost_of(self, totals), 0.0

    def in_own_terms(self, node: Record, cost: float) -> float:
        return cost / node.weight_scale / or_one(self.outputs)

    def predictions(self, judge: Judge, left: Pointer, whole: Pointer) -> tuple[float, float]:
        """The second class's part of the weight."""
        second, right_weight = HEAD + 1, whole[WEIGHT] - left[WEIGHT]
        return left[second] / left[WEIGHT], (whole[second] - left[second]) / right_weight

    # ---- Gains ----

    def gain_of(self, judge: Judge, left: Pointer, whole: Pointer) -> float:
        remaining = cost_of(self, left) + cost_of_mix(self, whole, -1, left)
        return greater(judge.limits.cost - remaining, 0.0)

    def next_order(self, is_exact: bool, whole: Pointer, previous: int) -> int:
        """The second class if that order is exact; else the classes by weight, then by number."""
        if is_exact:
            return HEAD + 1 if previous == WEIGHT else 0
        best = 0
        for k in range(HEAD, sums_width(self)):
            follows = (whole[k], -k) < (whole[previous], -previous)
            if follows and whole[k] > (whole[best] if best else 0):
                best = k
        return best

    def narrowed(self, summary: Summary, ids: Pointer, work: Work) -> Criterion:
        """Renumber the classes that the node has, so that the others cost nothing."""
        if given(self.outputs) or self.n_classes <= 2:
            return self
        renumbered = work.trial
        n_present = renumber_classes(self, summary.totals, renumbered)
        for i in range(summary.node.n_entries):
            work.units.targets[ids[i]] = renumbered[work.units.targets[ids[i]]]
        return with_first(self, n_present)

    # ---- One sum: the weight of the second of two classes ----

    def has_one_sum(self) -> bool:
        return not given(self.outputs) and self.n_classes == 2

    def one_sum_of(self, sums: Pointer) -> int:
        return sums[HEAD + 1]

    def one_sum_units(self, target: int, weight: int) -> int:
        return weight & -target

    def set_one_sum(self, sums: Pointer, total: int) -> None:
        sums[HEAD], sums[HEAD + 1] = sums[WEIGHT] - total, total
