"""Small awkward tables, and slow, plain ways to compute what pruning computes."""

from itertools import product

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from sklearn.base import is_classifier

from jtree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from jtree.tree import Tree

seeds = st.integers(0, 2**32 - 1)

# name: (model, outputs). Each is fitted on `awkward_table`, with weights.
MODELS = {
    "learned": (DecisionTreeClassifier(), 1),
    "surrogate": (DecisionTreeClassifier(missing="surrogate"), 1),
    "multiway": (ID3Classifier(), 1),
    "two labels": (DecisionTreeClassifier(), 2),
    "regression": (DecisionTreeRegressor(), 1),
    "fractional regression": (DecisionTreeRegressor(missing="fractional"), 1),
    "two values": (DecisionTreeRegressor(), 2),
}


def awkward_table(seed, n_rows, labelled=True, n_outputs=1, gaps=0.15):
    """X with tied numbers, categories and missing cells; a noisy y; uneven weights."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=n_rows), rng.integers(0, 6, n_rows).astype(float)
    c, d = rng.integers(0, 3, n_rows), rng.integers(0, 4, n_rows)
    y = (a + b / 3 + (c == 1) - d % 2)[:, None] + rng.normal(size=(n_rows, n_outputs))
    y = np.digitize(y, [0, 1.5]) if labelled else y
    levels = {
        "c": pd.Categorical.from_codes(c, [*"pqr"]),
        "d": pd.Categorical.from_codes(d, [*"stuv"]),
    }
    X = pd.DataFrame({"a": a, "b": b, **levels})
    X = X.mask(rng.random(X.shape) < gaps)
    return X, y[:, 0] if n_outputs == 1 else y, rng.uniform(0.5, 2, n_rows)


def table_for(name, seed, n_rows):
    model, n_outputs = MODELS[name]
    return awkward_table(seed, n_rows, is_classifier(model), n_outputs)


def children(tree, node):
    first = tree.children_left[node]
    return range(first, tree.children_right[node] + 1) if first >= 0 else range(0)


def all_subtrees(tree, node=0):
    """The leaves of every subtree that has this root."""
    below = [all_subtrees(tree, child) for child in children(tree, node)]
    return [[node]] + ([sum(parts, []) for parts in product(*below)] if below else [])  # noqa: RUF017


def row_losses(model, X, y, by_vote=True):
    if is_classifier(model) and not by_vote:
        shares, classes, y = model.predict_proba(X), model.classes_, np.reshape(y, (len(y), -1))
        if model.n_outputs_ == 1:
            shares, classes = [shares], [classes]
        outputs = zip(shares, classes, y.T, strict=True)
        return np.mean([((p - (t[:, None] == c)) ** 2).sum(axis=1) for p, c, t in outputs], axis=0)
    predicted, y = model.predict(X).reshape(len(y), -1), np.reshape(y, (len(y), -1))
    return (predicted != y if is_classifier(model) else (predicted - y) ** 2).mean(axis=1)


def node_errors(model, X, y, weights):
    """Each node's weighted training error as a leaf, from the rows themselves."""
    y, value = np.reshape(y, (len(y), 1, -1)), model.tree_.value
    if is_classifier(model):
        classes = model.classes_ if model.n_outputs_ > 1 else [model.classes_]
        answers = np.stack([c[v] for c, v in zip(classes, value.argmax(axis=2).T, strict=True)], 1)
        losses = y != answers
    else:
        losses = (y - value[:, :, 0]) ** 2
    return weights @ (model.decision_path(X).toarray() * losses.mean(axis=2))


def assert_same_tree(model, other):
    for mine, theirs in zip(model.tree_.arrays, other.tree_.arrays, strict=True):
        np.testing.assert_array_equal(mine, theirs)


def with_nodes(model, nodes):
    tree = model.tree_
    return model._with_tree(
        Tree(tree.arrays._replace(nodes=nodes), tree.n_features, tree.n_classes)
    )


def with_strict_tests(tree):
    """rpart tests `x < cut`, so a new value that lies on a cut goes the other way."""
    nodes, surrogates = tree.nodes.copy(), tree.arrays.surrogates.copy()
    nodes["threshold"] -= 1e-9
    surrogates["threshold"] -= 1e-9
    arrays = tree.arrays._replace(nodes=nodes, surrogates=surrogates)
    return Tree(arrays, tree.n_features, tree.n_classes)


def like_rpart(expected):
    kind = DecisionTreeRegressor if expected["task"] == "regression" else DecisionTreeClassifier
    return kind(missing="surrogate", min_samples_split=20, min_samples_leaf=7, ccp_risk="error")
