"""How much a tree's loss rises when rows take one column's value from other rows.

A row goes down again only for the columns whose new value turns it off its path, so the work
follows the tree's depth and not the table's width.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import LEAF, Array, TreeArrays
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.table.columns import FLOAT64, value_at
from jtree_kernels.trees.routing import STEP, next_child, route, shares_rows

_ROWS_AT_ONCE = 1024


class Trial(NamedTuple):
    """What all trees are tried on."""

    columns: Array  # a COLUMN per input
    column_of_input: Array
    n_columns: int  # an input from this one on is a further order of some column's levels
    targets: Array  # (rows, outputs) float64
    n_classes: int  # 0 for regression
    weights: Array


class _Scratch(NamedTuple):
    inputs: Array  # the trial's columns, but for those that read `borrowed`
    borrowed: Array  # per input
    tried: Array  # per column: one more than the last row that went down again for it
    blend: Array
    steps: Array  # (3, nodes)


@subroutine
def _loss(tree: TreeArrays, trial: Trial, row: int, visited: Array, blend: Array) -> float:
    """The mean over the outputs of the squared error, or of whether the class is wrong."""
    for slot in range(len(blend)):
        blend[slot] = 0.0
    for step in visited:
        for slot in range(len(blend) if tree.nodes[step.node].kind == LEAF else 0):
            blend[slot] += step.share * tree.values[step.node, slot]
    loss, n_outputs = 0.0, trial.targets.shape[1]
    for output in range(n_outputs):
        truth, first, best = trial.targets[row, output], output * trial.n_classes, 0
        for label in range(1, trial.n_classes):
            best = label if blend[first + label] > blend[first + best] else best
        loss += (best != truth) * 1.0 if trial.n_classes else (blend[output] - truth) ** 2
    return loss / n_outputs


@inline
def _lend_input(trial: Trial, scratch: _Scratch, input: int, donor: int) -> None:
    scratch.inputs[input] = trial.columns[input]
    if donor >= 0:
        scratch.borrowed[input], own = value_at(trial.columns[input], donor), scratch.inputs[input]
        own.address = np.int64(scratch.borrowed.ctypes.data) + 8 * input
        own.stride, own.type = 0, FLOAT64


@inline
def _lend(trial: Trial, scratch: _Scratch, column: int, donor: int) -> None:
    """Let every row read a column's inputs as the donor has them; or, for -1, its own again."""
    _lend_input(trial, scratch, column, donor)
    for input in range(trial.n_columns, len(trial.columns)):
        if trial.column_of_input[input] == column:
            _lend_input(trial, scratch, input, donor)


@kernel
def _add_rises(
    tree: TreeArrays, trial: Trial, rows: Array, donors: Array, scratch: _Scratch, rises: Array
) -> None:
    waiting, path, detour = scratch.steps[0], scratch.steps[1], scratch.steps[2]
    for i in range(len(rows)):
        row = rows[i]
        n_visited = route(tree, trial.columns, row, 0, waiting, path)
        loss = _loss(tree, trial, row, path[:n_visited], scratch.blend)
        for step in path[:n_visited]:
            node = tree.nodes[step.node]
            child = 0 if node.kind == LEAF else next_child(tree, node, trial.columns, row)
            for rank in range(-1, node.n_surrogates if node.kind != LEAF else -1):
                input = (
                    tree.surrogates[node.surrogates_start + rank].feature
                    if rank >= 0
                    else node.feature
                )
                column = trial.column_of_input[input]
                if scratch.tried[column] == row + 1:
                    continue
                _lend(trial, scratch, column, donors[i])
                if next_child(tree, node, scratch.inputs, row) != child:
                    start = 0 if shares_rows(tree.nodes) else step.node
                    n = route(tree, scratch.inputs, row, start, waiting, detour)
                    rise = _loss(tree, trial, row, detour[:n], scratch.blend) - loss
                    rises[column] += trial.weights[row] * rise
                    scratch.tried[column] = row + 1
                _lend(trial, scratch, column, -1)


def rises_in_loss(
    tree: TreeArrays, trial: Trial, rows: Array, donors: Array, is_cancelled: Callable[[], bool]
) -> Array:
    """Per column, the weighted mean over `rows` when each has that column's value of its donor."""
    scratch = _Scratch(
        trial.columns.copy(),
        np.empty(len(trial.columns)),
        np.zeros(trial.n_columns, np.int64),
        np.empty(tree.values.shape[1]),
        np.empty((3, len(tree.nodes)), STEP),
    )
    rises = np.zeros(trial.n_columns)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        if is_cancelled():
            break
        some = slice(start, start + _ROWS_AT_ONCE)
        _add_rises(tree, trial, rows[some], donors[some], scratch, rises)
    return rises / trial.weights[rows].sum()
