"""A table whose text columns have too many levels for a search of subsets."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from jtree import DecisionTreeClassifier, DecisionTreeRegressor

MODELS = {
    "learned": DecisionTreeRegressor(max_depth=8),
    "classes": DecisionTreeClassifier(max_depth=7),
    "surrogate": DecisionTreeClassifier(max_depth=5, missing="surrogate"),
    "fractional": DecisionTreeRegressor(max_depth=4, missing="fractional"),
    "subsets": DecisionTreeRegressor(max_depth=5),
}


def shops(seed=0, n_rows=3000, n_shops=300, gaps=0.0, effect=0.7):
    """X, and a score. `shop` has an effect, and `name` has none. Seeds share the shops' effects."""
    rng = np.random.default_rng([seed, 1])
    shop, x = rng.integers(0, n_shops, n_rows), rng.normal(size=n_rows)
    X = pd.DataFrame(
        {
            "name": [f"name {seed}-{row}" for row in range(n_rows)],
            "shop": [f"shop {number}" for number in shop],
            "x": x,
        }
    )
    effects = effect * np.random.default_rng(0).normal(size=n_shops)
    return X.mask(rng.random(X.shape) < gaps), effects[shop] + x + rng.normal(size=n_rows)


def new_rows(n_rows=400):
    """With shops that fit never saw, and gaps."""
    return shops(9, n_rows, n_shops=340, gaps=0.1)[0]


def classes_of(X, score):
    """Four classes that no one order of the shops tells apart."""
    number = X["shop"].str[5:].astype(float).fillna(0).to_numpy(int)
    follows = (score * 1e6).astype(int) % 10 < 6
    return np.where(follows, number % 4, (score > 0) + 2 * (X["x"] > 0))


@cache
def fitted(name, gaps):
    """Shared between tests, so not to be changed."""
    X, score = shops(gaps=gaps, **{"n_shops": 50, "effect": 3} if name == "subsets" else {})
    model = clone(MODELS[name])
    model.fit(X, classes_of(X, score) if is_classifier(model) else score)
    assert model.schema_.features[1].is_regularized
    assert bool(model.tree_.orders) == (name != "subsets")
    return model
