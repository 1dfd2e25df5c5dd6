"""Gradient boosting in float64, as plainly as it can be written. It shares no code with jtree.

Every distinct value is a candidate, so it agrees with bins on features of few values.
"""

import numpy as np
from scipy.special import expit, softmax


def derivatives(loss, y, raw):
    """Both are (rows, scores), like `raw`."""
    if loss == "squared_error":
        return raw - y[:, None], np.ones_like(raw)
    if loss == "poisson":
        return np.exp(raw) - y[:, None], np.exp(raw)
    if loss == "gamma":
        return 1 - y[:, None] * np.exp(-raw), y[:, None] * np.exp(-raw)
    if raw.shape[1] == 1:
        return np.where(y[:, None], -expit(-raw), expit(raw)), expit(raw) * expit(-raw)
    shares = softmax(raw, axis=1)
    return shares - np.eye(raw.shape[1])[y], shares * (1 - shares)


def best_split(X, g, h, model):
    """The gain, and which rows go left."""
    best, l2, sums = (0.0, None), model.l2_regularization, np.column_stack([g, h, np.ones(len(g))])
    for x in X.T:
        cuts = x <= np.unique(x[~np.isnan(x)])[:, None]
        lefts = np.concatenate([cuts, cuts | np.isnan(x)] if np.isnan(x).any() else [cuts])
        sides = np.stack([lefts @ sums, ~lefts @ sums])
        is_large = (sides[..., 1:] >= [1e-3, model.min_samples_leaf]).all(axis=(0, 2))
        if is_large.any():
            worth = (sides[:, is_large, 0] ** 2 / (sides[:, is_large, 1] + l2)).sum(axis=0)
            if (gain := worth.max() - g.sum() ** 2 / (h.sum() + l2)) > best[0] * (1 + 1e-12):
                best = gain, lefts[is_large][worth.argmax()]
    return best


def tree_steps(X, g, h, model):
    def leaf(rows):
        return (*best_split(X[rows], g[rows], h[rows], model), rows)

    leaves, steps = [leaf(np.arange(len(X)))], np.zeros(len(X))
    while len(leaves) < model.max_leaf_nodes and any(gain for gain, *_ in leaves):
        _, left, rows = leaves.pop(np.argmax([gain for gain, *_ in leaves]))
        leaves += [leaf(rows[left]), leaf(rows[~left])]
    for *_, rows in leaves:
        if h[rows].sum() >= 1e-3:
            steps[rows] = -g[rows].sum() / (h[rows].sum() + model.l2_regularization)
    return steps


def boost(model, X, y, weights=None):
    """The training rows' raw scores under a fitted model's parameters, from its baseline."""
    raw = np.tile(model.ensemble_.baseline, (len(X), 1))
    weights = np.ones(len(X)) if weights is None else weights
    for _ in range(model.max_iter):
        gradients, hessians = derivatives(model.loss, y, raw)
        for score, (g, h) in enumerate(zip(gradients.T, hessians.T, strict=True)):
            raw[:, score] += model.learning_rate * tree_steps(X, g * weights, h * weights, model)
    return raw
