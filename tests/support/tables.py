"""Random tables with the awkward traits of real ones, and ways to steer the engine through them."""

from contextlib import contextmanager
from unittest import mock

import numpy as np

from jtree_kernels.cpu import growth
from jtree_kernels.cpu.sparse import storage
from jtree_kernels.cpu.storage import ranking

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "float32": lambda rng, n: rng.normal(size=n).astype(np.float32),
    "few": lambda rng, n: rng.integers(0, 4, n),
    "heavy": lambda rng, n: np.exp(rng.normal(size=n) * 30),
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.2),
    "clustered": lambda rng, n: rng.integers(0, 3, n) * 1e9 + rng.integers(0, 9, n) * 1e-6,
    "infinite": lambda rng, n: rng.choice([-np.inf, -0.0, 0.0, 1.0, 1.7e308, np.inf], n),
    "sorted": lambda rng, n: 1.7e9 + np.arange(n),
    "constant": lambda rng, n: np.full(n, 3.0),
}


def random_table(rng, n_rows, n_features, missing=0.0, categorical=()):
    kinds = rng.choice(list(COLUMNS), n_features)
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds]).astype(float)
    for feature in categorical:
        X[:, feature] = rng.integers(0, rng.integers(2, 7), n_rows)
    X[rng.random(X.shape) < missing * rng.integers(0, 2, n_features)] = np.nan
    return X


def random_target(rng, X, criterion, n_outputs=1):
    """Related to the features' order, so that bounds have something to prune."""
    ranks = X.argsort(axis=0).argsort(axis=0) / len(X)
    signal = ranks @ rng.normal(size=(X.shape[1], n_outputs)) * rng.choice([0, 1, 5])
    y = signal + rng.normal(size=signal.shape)
    if criterion == "poisson":
        y = rng.poisson(np.exp(y.clip(-3, 3))) + (np.arange(len(y)) == 0)[:, None]
    elif criterion in ("squared_error", "absolute_error"):
        y = [y, y.round(), y + 1e9, np.exp(4 * y.clip(-9, 9))][rng.integers(4)]
    else:
        y = np.floor(y * 1.5).astype(int) % rng.choice([2, 2, 3, 7])
    return y[:, 0] if n_outputs == 1 else y


def random_weights(rng, n_rows):
    weights = [rng.integers(0, 4, n_rows), rng.random(n_rows), rng.lognormal(0, 2, n_rows)]
    weights = weights[rng.integers(3)].astype(float)
    weights[:2] = 1, 2  # never all equal, which is the unweighted case
    return weights


@contextmanager
def histograms_above(n_rows):
    """Bin even a tiny table, and send nodes of more than `n_rows` through the histogram path."""
    limits = mock.patch.multiple(growth, SMALL_TABLE=0, SMALL_NODE=n_rows)
    with limits, sparse_growth(False), without_counting():
        yield


def without_counting():
    return mock.patch.object(ranking, "MOST_DISTINCT", -1)


def assert_same_tree(first, second):
    for ours, theirs in zip(first.tree_.arrays, second.tree_.arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@contextmanager
def sparse_growth(is_used=True):
    """Grow on the lists of unusual cells, however small or full the table is; or never."""
    most = 1e9 if is_used else -1.0
    with (
        mock.patch.multiple(storage, MOST_UNUSUAL=most, _MOST_UNUSUAL_IF_SHALLOW=most),
        mock.patch.object(growth, "SMALL_TABLE", 0 if is_used else growth.SMALL_TABLE),
    ):
        yield
