"""Tables with every kind of column, and fitted models of every kind."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from jtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    ID3Classifier,
)

MODELS = {
    "learned": DecisionTreeClassifier(max_depth=7),
    "surrogate": DecisionTreeClassifier(max_depth=5, missing="surrogate", max_surrogates=3),
    "fractional": DecisionTreeClassifier(max_depth=4, missing="fractional"),
    "regression": DecisionTreeRegressor(max_depth=7),
    "surrogate regression": DecisionTreeRegressor(max_depth=4, missing="surrogate"),
    "fractional regression": DecisionTreeRegressor(max_depth=4, missing="fractional"),
    "id3": ID3Classifier(max_depth=3),
    "c45": C45Classifier(max_depth=4),
}
SIZES = ["small", "medium", "large", "huge"]
AWKWARD = [
    'say "hi"',
    "it's; DROP TABLE t; --",
    "<script>alert(1)</script> &lt;",
    "back\\slash \\N\\",
    "$x^2$ and $\\bad{",
    "two\nlines",
    "`tick` 纹理",
]


def mixed_table(seed=0, n_rows=400, gaps=0.1, new_levels=False):
    """X, and a score that depends on each of its columns."""
    rng = np.random.default_rng(seed)
    colours = ["red", "green", "blue", "grey", "pink", *["mauve"] * new_levels]
    X = pd.DataFrame(
        {
            "price": rng.normal(size=n_rows),
            "small": rng.random(n_rows, np.float32) * np.float32(1e-7),
            "count": pd.array(rng.integers(0, 9, n_rows), "Int64"),
            "member": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "colour": rng.choice(colours, n_rows),
            "size": pd.Categorical.from_codes(rng.integers(0, 4, n_rows), SIZES, ordered=True),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, n_rows), "D"),
            "moment": pd.Timestamp("2024-03-01", tz="America/New_York")
            + pd.to_timedelta(rng.integers(0, 3_000_000, n_rows), "us"),
        }
    )
    ranks = X.drop(columns="colour").rank(pct=True).to_numpy(float)
    score = (ranks > 0.5).sum(axis=1) + X["colour"].isin(["red", "grey"]) * 1.5
    return X.mask(rng.random(X.shape) < gaps), score.to_numpy() + rng.normal(0, 0.3, n_rows)


def fit(model, X, score):
    labels = np.array(["low", "mid", "high"])[np.digitize(score, [3.4, 4.8])]
    return clone(model).fit(X, labels if is_classifier(model) else score)


@cache
def fitted(name):
    """Shared between tests, so not to be changed."""
    return fit(MODELS[name], *mixed_table())


BOOSTED = ["regression", "poisson", "one class", "two classes", "three classes"]


@cache
def boosted(name):
    """A boosted model for each link. Shared between tests, so not to be changed."""
    (X, score), options = mixed_table(), {"max_iter": 4, "learning_rate": 0.5, "max_leaf_nodes": 7}
    if name in ("regression", "poisson"):
        loss = "poisson" if name == "poisson" else "squared_error"
        return HistGradientBoostingRegressor(loss=loss, **options).fit(X, abs(score))
    edges = [3.4, 4.8][: BOOSTED.index(name) - 2]
    labels = np.array(["low", "mid", "high"])[np.digitize(score, edges)]
    return HistGradientBoostingClassifier(**options).fit(X, labels)


def awkward_model(model):
    """Names, levels and labels that mean something in HTML, DOT, SQL or TeX; and the table."""
    X = pd.DataFrame({name: ["plain"] * len(AWKWARD) for name in AWKWARD})
    for row, name in enumerate(AWKWARD):
        X.loc[row, name] = name
    X.loc[len(X)] = "plain"
    return model.fit(X, [*AWKWARD, "rest"]), X


def chain(depth):
    """A tree in which every split peels off one row."""
    X = np.arange(depth + 1.0)[:, None]
    return DecisionTreeClassifier().fit(X, np.arange(depth + 1) % 2), X
