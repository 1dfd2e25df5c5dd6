"""Leaf values for absolute and quantile losses, whose derivatives tell only which way to go."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import NO_CHILD, THRESHOLD, Array, TreeArrays


def quantile_of(numbers: Array, weights: Array | None, quantile: float) -> float:
    """As scikit-learn's losses take it. It reorders `numbers`."""
    if weights is not None:
        return float(np.quantile(numbers, quantile, weights=weights, method="inverted_cdf"))
    below, fraction = divmod(quantile * (len(numbers) - 1), 1)
    below = int(below)
    numbers.partition(below)
    step = numbers[below + 1 :].min() - numbers[below] if fraction else 0.0
    return float(numbers[below] + fraction * step)


def leaf_quantiles(
    tree: TreeArrays, leaves: Array, residuals: Array, weights: Array | None, quantile: float
) -> Array:
    """Per node: the quantile of a leaf's residuals, or else the mean of the leaves below it.

    `leaves` is NO_CHILD for a row that the tree was not grown on.
    """
    nodes, values = tree.nodes, np.zeros(len(tree.nodes))
    # NumPy sorts 16-bit keys by counting.
    order = leaves.astype(np.int16 if len(nodes) < 2**15 else np.int32).argsort(kind="stable")
    starts = np.bincount(leaves + 1, minlength=len(nodes) + 1).cumsum().tolist()
    residuals, sizes = residuals.take(order), nodes["n_rows"].tolist()
    weights = None if weights is None else weights.take(order)
    for index, child in reversed(list(enumerate(nodes["first_child"].tolist()))):
        if child == NO_CHILD:
            own = slice(starts[index], starts[index + 1])
            values[index] = quantile_of(
                residuals[own], None if weights is None else weights[own], quantile
            )
        else:
            share = sizes[child + 1] / sizes[index]
            values[index] = values[child] + share * (values[child + 1] - values[child])
    return values


def hold_to_trends(nodes: Array, values: Array, trends: Array) -> Array:
    """The values, clipped so that each split on a feature with a trend follows it."""
    ranges = np.tile([-np.inf, np.inf], (len(nodes), 1))
    for index in np.flatnonzero(nodes["first_child"] != NO_CHILD):
        node = nodes[index]
        children = node["first_child"] + np.arange(2)
        ranges[children] = ranges[index]
        if node["kind"] == THRESHOLD and (trend := trends[node["feature"]]):
            lower, higher = children[::trend]
            ranges[lower, 1] = ranges[higher, 0] = values[children].clip(*ranges[index]).mean()
    return values.clip(*ranges.T)
