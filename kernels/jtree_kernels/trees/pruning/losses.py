"""What held-out rows lose at each node, and in each tree of a nested sequence.

A row that ends in one leaf loses the same at a node whatever happens elsewhere, so such losses
are summed per node. A row that is shared between branches is predicted by a blend of its leaves,
which has to be followed row by row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, TreeArrays
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.trees.pruning.sweeps import ROUNDING
from jtree_kernels.trees.routing import route

SHARED = -1  # the leaf of a row that goes down several branches
# Sums of w x loss, w² x loss, w² x loss² and w² x loss x the row's loss at the root. They give a
# mean, its standard error, and that of its fall from the root's.
N_MOMENTS = 4


class Truth(NamedTuple):
    """What a set of rows should be predicted as. A loss is a mean over outputs."""

    targets: Array  # (rows, outputs) float64: values, or class numbers with -1 for an unknown class
    weights: Array
    n_classes: int  # 0 for regression
    scale: float  # multiplies residuals, to keep their fourth powers in range
    by_vote: bool  # for classes: misclassification, not the Brier loss, which needs known classes


@inline
def _output_loss(truth: Truth, row: int, output: int, values: Array, answer: float) -> float:
    """`answer` sums up an output's `values`: a prediction, a vote, or their sum of squares."""
    target = truth.targets[row, output]
    if not truth.n_classes:
        return ((answer - target) * truth.scale) ** 2
    if truth.by_vote:
        return np.float64(answer != target)
    return answer - 2 * values[output * truth.n_classes + np.int64(target)] + 1


@subroutine
def blend_loss(truth: Truth, row: int, blend: Array) -> float:
    """The loss of a prediction that is laid out like a node's values."""
    n_outputs, loss = truth.targets.shape[1], 0.0
    for output in range(n_outputs):
        first, vote, squares = output * truth.n_classes, 0, 0.0
        for label in range(truth.n_classes):
            squares += blend[first + label] ** 2
            if blend[first + label] > blend[first + vote] + ROUNDING:
                vote = label
        answer = (vote if truth.by_vote else squares) if truth.n_classes else blend[output]
        loss += _output_loss(truth, row, output, blend, answer)
    return loss / n_outputs


@inline
def _add_moments(moments: Array, weight: float, loss: float, before: float, at_root: float) -> None:
    """Count `loss` in the place of `before`."""
    moments[0] += weight * (loss - before)
    moments[1] += weight * weight * (loss - before)
    moments[2] += weight * weight * (loss * loss - before * before)
    moments[3] += weight * weight * (loss - before) * at_root


@kernel
def sum_node_losses(
    truth: Truth, leaves: Array, parents: Array, values: Array, answers: Array, moments: Array
) -> None:
    """Add what each row would lose at every node from its leaf up to the root."""
    n_outputs = truth.targets.shape[1]
    per_output = 1 / n_outputs
    for row in range(len(leaves)):
        index, at_root = leaves[row], blend_loss(truth, row, values[0])
        while index >= 0:
            loss = 0.0
            for output in range(n_outputs):
                loss += _output_loss(truth, row, output, values[index], answers[index, output])
            _add_moments(moments[index], truth.weights[row], loss * per_output, 0.0, at_root)
            index = parents[index]


@kernel
def add_visit_losses(
    truth: Truth, rows: Array, nodes: Array, shares: Array, values: Array, totals: Array
) -> None:
    """Add what each listed part of a row would lose at its node."""
    for visit in range(len(rows)):
        row, index = rows[visit], nodes[visit]
        totals[index] += truth.weights[row] * shares[visit] * blend_loss(truth, row, values[index])


# In a nested sequence of trees, largest first, a node's lifetime is the number of trees in which
# it is split. The two kernels below add to `changes[i]` how tree i differs from the one before.


@kernel
def sum_changes(nodes: Array, lifetimes: Array, moments: Array, changes: Array) -> None:
    for index in range(len(nodes)):
        first = nodes[index].first_child
        for moment in range(N_MOMENTS):
            change = moments[index, moment]
            for child in range(first, first + nodes[index].n_children):
                change -= moments[child, moment]
            if change:
                changes[lifetimes[index], moment] += change


@inline
def _sift_down(heap: Array, n: int, position: int) -> None:
    key = heap[position]
    while 2 * position + 1 < n:
        child = 2 * position + 1
        child += child + 1 < n and heap[child + 1] < heap[child]
        if key <= heap[child]:
            break
        heap[position], position = heap[child], child
    heap[position] = key


@kernel
def sum_shared_changes(
    tree: TreeArrays,
    columns: Array,
    truth: Truth,
    parents: Array,
    lifetimes: Array,
    steps: Array,
    events: Array,
    blend: Array,
    changes: Array,
) -> None:
    """A node joins a row's blend when its own lifetime ends, and quits when its parent's does."""
    waiting, visited = steps[0], steps[1]
    for row in range(len(truth.weights)):
        n_events = 0  # each is (time, step, whether it quits) in one integer
        for step in range(route(tree, columns, row, 0, waiting, visited)):
            index = visited[step].node
            joins = lifetimes[index]
            quits = lifetimes[parents[index]] if index else len(changes) - 1
            if joins < quits:
                events[n_events] = joins << 32 | 2 * step
                events[n_events + 1] = quits << 32 | 2 * step + 1
                n_events += 2
        for position in range(n_events // 2 - 1, -1, -1):
            _sift_down(events, n_events, position)
        for slot in range(len(blend)):
            blend[slot] = 0.0
        before, at_root = 0.0, blend_loss(truth, row, tree.values[0])
        while n_events:
            event, n_events = events[0], n_events - 1
            events[0] = events[n_events]
            _sift_down(events, n_events, 0)
            time, visit = event >> 32, visited[(event & 0xFFFFFFFF) >> 1]
            share = -visit.share if event & 1 else visit.share
            for slot in range(len(blend)):
                blend[slot] += share * tree.values[visit.node, slot]
            if n_events and events[0] >> 32 != time:
                loss = blend_loss(truth, row, blend)
                _add_moments(changes[time], truth.weights[row], loss, before, at_root)
                before = loss
