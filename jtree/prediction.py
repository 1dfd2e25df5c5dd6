"""Sending rows down one tree, on the device where they lie."""

from __future__ import annotations

import numpy as np

from jtree.devices import on_host, prediction_backend, with_inputs
from jtree.level_orders import LevelOrders, input_positions
from jtree.tree import Tree
from jtree_kernels.contract import Array, Router, Table


def inputs_for(orders: LevelOrders, table: Table) -> Table:
    """What trees with these orders read of a table that conforms to their schema."""
    if not orders:
        return table
    positions = input_positions(orders, table.n_features)
    if isinstance(table.cells, np.ndarray):
        return _grid_of_inputs(orders, positions, table)
    scores = [order.score(on_host(table.cells[order.column])) for order in orders]
    return with_inputs(table, dict(zip(positions, scores, strict=True)))


def _grid_of_inputs(orders: LevelOrders, positions: list[int], table: Table) -> Table:
    """For a few records, which were read into floats."""
    n_further = max(max(positions) + 1 - table.n_features, 0)
    grid = np.concatenate([table.cells, np.empty((table.n_rows, n_further))], axis=1)
    n_levels = np.concatenate([table.n_levels, np.zeros(n_further, np.int32)])
    codes = np.fmax(grid[:, [order.column for order in orders]], -1).astype(np.intp).T
    for position, order, own in zip(positions, orders, codes, strict=True):
        grid[:, position], n_levels[position] = order.scores.take(own), 0
    return Table(grid, n_levels, np.zeros(len(n_levels), np.bool_))


def router_for(tree: Tree, inputs: Table, n_threads: int) -> Router:
    return tree.router(prediction_backend(inputs), n_threads)


def look_up(tree: Tree, inputs: Table, answers: Array, n_threads: int) -> Array:
    """For each row, its leaf's element of `answers`."""
    return router_for(tree, inputs, n_threads).look_up(inputs, answers, n_threads)


def find_values(tree: Tree, inputs: Table, n_threads: int) -> Array:
    """The tree's `values` for each row, blended if the row is shared between branches."""
    if tree.shares_rows:
        return router_for(tree, inputs, n_threads).blend(inputs, n_threads)
    return look_up(tree, inputs, tree.arrays.values, n_threads)
