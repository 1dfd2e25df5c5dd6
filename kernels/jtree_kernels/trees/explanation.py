"""Why one row went where it did."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import LEAF, NO_CHILD, Array, Table, TreeArrays
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.table.columns import locate_columns, value_at
from jtree_kernels.trees.routing import STEP, ask_surrogates, child_of, route

# What placed the row at a node, where it was not the surrogate of that rank.
NO_TEST, OWN_TEST = -1, -2


@kernel
def _trace(tree: TreeArrays, columns: Array, steps: Array, cells: Array, deciders: Array) -> int:
    for feature in range(len(columns)):
        cells[feature] = value_at(columns[feature], 0)
    n_visited = route(tree, columns, 0, 0, steps[0], steps[1])
    for step in range(n_visited):
        node = tree.nodes[steps[1, step].node]
        if node.kind == LEAF or child_of(node, cells[node.feature], tree.levels) != NO_CHILD:
            deciders[step] = OWN_TEST
        else:
            deciders[step] = ask_surrogates(tree, node, columns, 0)[1]
    return n_visited


def trace_row(tree: TreeArrays, table: Table) -> tuple[Array, Array, Array]:
    """The first row's cells, its STEPs depth first, and what placed it at each step's node."""
    steps, deciders = np.empty((2, len(tree.nodes)), STEP), np.empty(len(tree.nodes), np.int16)
    cells = np.empty(table.n_features)
    n_visited = _trace(tree, locate_columns(table), steps, cells, deciders)
    return cells, steps[1, :n_visited], deciders[:n_visited]
