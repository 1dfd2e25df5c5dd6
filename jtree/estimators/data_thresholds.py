"""C4.5's thresholds are values that occur in the training set, not midpoints."""

from __future__ import annotations

import numpy as np

from jtree.tree import Tree
from jtree_kernels.contract import THRESHOLD, Array, Table
from jtree_kernels.cpu.columns import column_values
from jtree_kernels.cpu.cuts import J48_TOLERANCE
from jtree_kernels.cpu.threads import share_ranges

_WORK_PER_CELL = 15  # nanoseconds


def lower_thresholds(tree: Tree, table: Table, rows: Array | None, n_threads: int) -> Tree:
    """Move each threshold to the largest value of `rows` that is not above it.

    No row of the node changes sides, but new rows and those of a raised subtree may.
    """
    nodes = tree.nodes.copy()
    numeric = np.flatnonzero(nodes["kind"] == THRESHOLD)
    numeric = numeric[nodes["feature"][numeric].argsort()]
    features, starts = np.unique(nodes["feature"][numeric], return_index=True)
    groups = np.split(numeric, starts[1:])

    def lower(start: int, end: int) -> None:
        for feature, splits in zip(features[start:end], groups[start:end], strict=True):
            values = column_values(table, feature)
            values = values if rows is None else values.take(rows)
            values.sort()
            below, above = _neighbours(values, nodes["threshold"][splits])
            nodes["threshold"][splits] = below + 0.0
            with np.errstate(over="ignore"):
                crosses = (below.astype(np.float32) > below) | (above.astype(np.float32) <= below)
            nodes["needs_float64"][splits] = crosses

    share_ranges(lower, len(features), n_threads, len(features) * table.n_rows * _WORK_PER_CELL)
    return Tree(tree.arrays._replace(nodes=nodes), tree.n_features, tree.n_classes)


def _neighbours(values: Array, midpoints: Array) -> tuple[Array, Array]:
    """The last of the sorted values up to each midpoint, and the first beyond it."""
    below = values[values.searchsorted(midpoints, "right") - 1]
    # 0.4 lies at the midpoint of 0.1 and 0.7, whatever rounding says. The node's own next value
    # is at least as far above the midpoint as `below` is under it, so the slack cannot reach it.
    with np.errstate(invalid="ignore"):
        slack = np.minimum(np.nan_to_num(midpoints / 4 - below / 4), J48_TOLERANCE)
    above = values.searchsorted(midpoints + slack, "right")
    return values[above - 1], values[above]
