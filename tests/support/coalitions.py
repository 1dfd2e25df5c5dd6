"""Shapley values by their definition: every coalition of columns, one at a time."""

import math

import numpy as np


def tree_by_brute_force(model, X):
    """(rows, columns, values), and the empty coalition's values, for a single tree."""
    tree, n = model.tree_, model.n_features_in_
    ways = _ways(model, X)
    coalitions = np.arange(2**n)

    def worth(node):
        """(coalitions, rows, values)"""
        if tree.is_leaf[node]:
            return tree.arrays.values[node]
        is_known = (coalitions >> tree.feature[node] & 1).astype(bool)[:, None]
        children = range(tree.children_left[node], tree.children_right[node] + 1)
        weights = tree.weighted_n_node_samples[children]
        return sum(
            np.where(is_known, way, weight / weights.sum())[..., None] * worth(child)
            for child, way, weight in zip(children, ways[node], weights, strict=True)
        )

    worths = np.broadcast_to(worth(0), (2**n, len(X), tree.arrays.values.shape[1]))
    values = np.zeros((len(X), n, worths.shape[2]))
    for column in range(n):
        for without in coalitions[coalitions >> column & 1 == 0].tolist():
            gain = worths[without | 1 << column] - worths[without]
            values[:, column] += gain / (n * math.comb(n - 1, without.bit_count()))
    return values, worths[0, 0]


def _ways(model, X):
    """Per inner node, (children, rows): each row's share in each child, were it to arrive there."""
    tree, ways = model.tree_, {}
    for node in np.flatnonzero(~tree.is_leaf):
        children = np.arange(tree.children_left[node], tree.children_right[node] + 1)
        nodes = tree.nodes[[node, *children]]
        nodes["first_child"], nodes["kind"][1:], nodes["n_children"][1:] = -1, 0, 0
        nodes["first_child"][0] = 1
        stump = tree.with_arrays(
            tree.arrays._replace(nodes=nodes, values=tree.arrays.values[[node, *children]])
        )
        ways[node] = model._with_tree(stump).decision_path(X).toarray().T[1:]
    return ways
