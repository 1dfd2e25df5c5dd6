"""Small boosted models, and tables for them."""

from unittest import mock

import numpy as np

from jtree import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from jtree.boosting import binning
from tests.support.tables import random_table, random_weights

LOSSES = ["squared_error", "poisson", "gamma", "absolute_error", "quantile", 2, 3]
DEFAULTS = {"max_iter": 4, "learning_rate": 0.3, "l2_regularization": 0.0, "random_state": 0}
DEFAULTS |= {"max_leaf_nodes": 31, "min_samples_leaf": 20}


def booster(loss="squared_error", **options):
    """A number stands for log loss with so many classes."""
    options = DEFAULTS | options
    if isinstance(loss, int):
        return HistGradientBoostingClassifier(**options)
    return HistGradientBoostingRegressor(loss, quantile=0.8, **options)


def target_for(loss, signal, rng):
    signal = signal + 0.5 * rng.normal(size=len(signal))
    if isinstance(loss, int):
        return signal.argsort().argsort() * loss // len(signal)
    return np.exp(signal) if loss in ("poisson", "gamma") else signal


def few_values(loss, n_rows, seed=0, n_features=4, missing=0.0):
    """Each value has a bin."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 20, (n_rows, n_features)).astype(float)
    y = target_for(loss, np.sin(X[:, 0] / 3) + X[:, 1] * X[:, 2] / 200, rng)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def random_case(seed, n_rows, most_features=40):
    """A model with random options, and the arguments of its `fit`, on an awkward table."""
    rng = np.random.default_rng(seed)
    loss, n_features = LOSSES[rng.integers(len(LOSSES))], rng.integers(2, most_features)
    X = random_table(rng, n_rows, n_features, rng.choice([0, 0.2]), [0])
    signal = X.argsort(axis=0).argsort(axis=0) / n_rows @ rng.normal(size=n_features)
    choices = {
        "max_leaf_nodes": [2, 7, 12],
        "max_depth": [None, None, 3],
        "min_samples_leaf": [1, 5, 20],
        "l2_regularization": [0.0, 3.0],
        "max_features": [1.0, 0.4],
        "subsample": [1.0, 0.6],
        "max_bins": [255, 9, None],
        "categorical_features": [[0]],
        "interaction_cst": [None, None, "pairwise", [[0, 1]]],
        "monotonic_cst": [None, None if loss == 3 else [0, *rng.integers(-1, 2, n_features - 1)]],
        "early_stopping": [False, True],
    }
    options = {name: each[rng.integers(len(each))] for name, each in choices.items()}
    if rng.random() < 0.2:
        options.update(max_leaf_nodes=None, max_depth=4)
    if options["max_bins"] is None and not options["interaction_cst"]:
        options["interaction_cst"] = [range(n_features)]  # so that each value gets a bin
    weights = random_weights(rng, n_rows) if rng.random() < 0.4 else None
    return booster(loss, max_iter=2, **options), (X, target_for(loss, signal, rng), weights)


def exact_splits_by(grower):
    """With `max_bins=None`, small tables get a bin for each value, unless this is "trees"."""
    return mock.patch.object(binning, "MOST_SEARCHED", 0 if grower == "trees" else 2**25)


def raw_scores(model, X):
    return model._raw_predict(X)


def assert_same_model(first, second):
    assert first.ensemble_.baseline.tobytes() == second.ensemble_.baseline.tobytes()
    for ours, theirs in zip(first.ensemble_.trees, second.ensemble_.trees, strict=True):
        for one, other in zip(ours.arrays, theirs.arrays, strict=True):
            np.testing.assert_array_equal(one, other)
            assert one.tobytes() == other.tobytes()
    np.testing.assert_array_equal(first.train_score_, second.train_score_)
    np.testing.assert_array_equal(first.validation_score_, second.validation_score_)
