"""Sending rows down one tree, on the device where they lie."""

from __future__ import annotations

from jtree.devices import on_host, prediction_backend, with_inputs
from jtree.level_orders import LevelOrders, input_positions
from jtree.tree import Tree
from jtree_kernels.contract import Array, Router, Table


def inputs_for(orders: LevelOrders, table: Table) -> Table:
    """What trees with these orders read of a table that conforms to their schema."""
    if not orders:
        return table
    scores = [order.score(on_host(table.cells[order.column])) for order in orders]
    positions = input_positions(orders, table.n_features)
    return with_inputs(table, dict(zip(positions, scores, strict=True)))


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
