"""Trees of any shape without a fit, and the plainest walk through them."""

import numpy as np

from jtree.tree import Tree
from jtree_kernels.contract import LEVEL, NODE, SUBSET, SURROGATE, THRESHOLD, TreeArrays

VALUES = np.array([-np.inf, -2, -0.0, 0, 0.5, 1, 1 + 2**-40, 3, 1e300, np.inf])


def made_up_tree(rng, n_splits, n_levels, width=1, lopsided=0.0, thresholds=VALUES):
    """`n_levels` is per feature. `lopsided` is the chance that a split leaves one child a leaf."""
    nodes, levels = np.zeros(2 * n_splits + 1, NODE), {}
    nodes["first_child"] = -1
    waiting, n_numbered = [(0, n_splits)], 1
    while waiting:
        index, n_below = waiting.pop()
        node = nodes[index]
        node["n_rows"], node["weight"] = n_below + 1, 3 * (n_below + 1)
        node["impurity"] = rng.choice([0, rng.random()])
        if not n_below:
            continue
        node["feature"] = feature = rng.integers(len(n_levels))
        node["first_child"], node["n_children"] = n_numbered, 2
        node["missing_child"], node["needs_float64"] = rng.integers(2, size=2)
        node["kind"] = SUBSET if n_levels[feature] else THRESHOLD
        if n_levels[feature]:
            listed = np.unique(rng.integers(n_levels[feature], size=rng.integers(1, 40)))
            levels[index] = [(level, rng.integers(2)) for level in listed]
            levels[index][0] = listed[0], 1 - node["missing_child"]  # so both children get rows
        else:
            node["threshold"] = rng.choice(thresholds)
        n_left = rng.integers(n_below)
        if rng.random() < lopsided:  # zero goes on
            n_left = (n_below - 1) * (node["threshold"] >= 0)
        waiting += [(n_numbered + 1, n_below - 1 - n_left), (n_numbered, n_left)]
        n_numbered += 2
    pool = []
    for index in sorted(levels):
        nodes[index]["levels_start"], nodes[index]["n_listed"] = len(pool), len(levels[index])
        pool += levels[index]
    values = rng.normal(size=(len(nodes), width))
    if width > 1:  # class shares: certain, of whole counts, and of neither
        counts = rng.multinomial(3, rng.dirichlet(np.full(width, 0.3)), len(nodes))
        values = np.where(rng.random((len(nodes), 1)) < 0.8, counts / 3, abs(values))
        for node, own in zip(nodes[::-1], values[::-1], strict=True):
            if node["kind"]:
                own[:] = values[node["first_child"] :][:2].mean(axis=0)
    arrays = TreeArrays(nodes, values, np.array(pool, LEVEL), np.empty(0, SURROGATE))
    return Tree(arrays, len(n_levels), [width])


def made_up_rows(rng, n_rows, n_levels, gaps=0.1, values=VALUES):
    X = np.column_stack(
        [rng.integers(n + 1, size=n_rows) if n else rng.choice(values, n_rows) for n in n_levels]
    )
    return np.where(rng.random(X.shape) < gaps, np.nan, X)


def leaves_by_hand(tree, X):
    nodes, levels = tree.arrays.nodes, tree.arrays.levels
    leaves, waiting = np.zeros(len(X), np.intp), [(0, np.arange(len(X)))]
    while waiting:
        index, rows = waiting.pop()
        node, leaves[rows] = nodes[index], index
        if node["kind"] and len(rows):
            x = X[rows, node["feature"]].astype(float)
            children = np.where(np.isnan(x), node["missing_child"], x > node["threshold"])
            if node["kind"] == SUBSET:
                listed = dict(levels[node["levels_start"] :][: node["n_listed"]].tolist())
                children = np.array([listed.get(level, node["missing_child"]) for level in x])
            waiting += [(node["first_child"] + child, rows[children == child]) for child in (0, 1)]
    return leaves
