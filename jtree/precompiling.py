"""Compiling kernels ahead of time, by fitting and using models on small made-up tables."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier

from jtree.estimators.base_boosting import BaseBoosting
from jtree.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from jtree.estimators.forest import RandomForestClassifier, RandomForestRegressor
from jtree.io.files import load, save
from jtree.resources import count_threads, progress_bar
from jtree_kernels.contract import Array
from jtree_kernels.runtime.jit import CACHE_FOLDER

_USUAL = (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
# The parameters that call for other kernels. The rest might not suit a made-up table.
_COMPILED_IN = {"criterion", "splitter", "missing", "ccp_alpha", "ccp_risk", "bootstrap"}
# Each is fitted if the model has that parameter: few leaves, and few features of long rows.
_SIDE_PATHS = {"max_leaf_nodes": 8, "max_features": 2}


def precompile(
    models: Iterable[Any] | None = None, *, n_jobs: int | None = None, verbose: bool | str = "auto"
) -> Path:
    """Compile the CPU kernels that these estimators need, and return the cache's folder.

    It covers one output, sparse or not, with and without weights, gaps and categories. The default
    is CART and random forests, for classes and for numbers. `n_jobs` counts processes.
    """
    if CACHE_FOLDER is None:
        raise OSError("Kernels cannot be cached, since jtree is installed without its sources.")
    CACHE_FOLDER.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=CACHE_FOLDER).close()  # a fit would skip an unwritable cache quietly
    plain = [kind() for kind in _USUAL] if models is None else [_plain(model) for model in models]
    # With so many leaves, exact boosting takes the grower of single trees.
    exact = [clone(model) for model in plain if getattr(model, "max_bins", 0) is None]
    plain += [model.set_params(max_leaf_nodes=None, min_samples_leaf=1) for model in exact]
    cases = list(itertools.product(plain, (False, True), (False, True)))
    n_workers = max(1, min(count_threads(n_jobs), len(cases)))
    parallel = joblib.Parallel(n_workers, "loky", "generator_unordered", batch_size=1)
    with progress_bar(verbose, len(cases), "case") as advance:
        for _ in parallel(joblib.delayed(_rehearse)(*case) for case in cases):
            advance(1)
    return CACHE_FOLDER


def _plain(model: Any) -> Any:
    if isinstance(model, type) or not hasattr(model, "_read_training_set"):
        raise TypeError(f"precompile takes jtree's estimators, not {model!r}.")
    parameters = model.get_params()
    if isinstance(model, BaseBoosting):
        kept = {name: parameters[name] for name in ("max_bins", "l2_regularization")}
        return type(model)(max_iter=2, **kept)
    return type(model)(**{name: parameters[name] for name in _COMPILED_IN & set(parameters)})


def _table(n_rows: int, n_features: int, has_gaps: bool) -> tuple[Array, Array, Array]:
    """Mostly zeros and noise, on which a tree takes every path. Column 0 can be categorical."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.1)
    X[:, 0] = rng.integers(1, 4, n_rows) * (rng.random(n_rows) < 0.1)
    y = (rng.random(n_rows) < 0.5) | (X[:, 1] > 0) | (X[:, 0] == 2)
    full = X[::3, 1:]  # or else the table would count as sparse; the first split takes these off
    full[:], y[::3] = 9 + rng.random(full.shape), True
    X[: 5 * has_gaps, 1] = np.nan
    return X, y.astype(np.int64), 1 + rng.random(n_rows)


def _rehearse(model: Any, has_categories: bool, is_weighted: bool) -> None:
    settings = {"n_estimators": 2, "n_jobs": 2, "verbose": False, "random_state": 0}
    settings["categorical_features"] = [0] if has_categories else None  # type: ignore[assignment]
    known = set(model.get_params())
    model = clone(model).set_params(**{name: settings[name] for name in known & set(settings)})

    def fit(model: Any, n_rows: int, n_features: int, has_gaps: bool) -> tuple[Any, Array]:
        X, y, weights = _table(n_rows, n_features, has_gaps)
        return model.fit(X, y, weights if is_weighted else None), X

    for name in () if isinstance(model, BaseBoosting) else known & set(_SIDE_PATHS):
        _use(*fit(clone(model).set_params(**{name: _SIDE_PATHS[name]}), 3000, 70, False))
    for n_rows, has_gaps in itertools.product((200, 26_000), (False, True)):
        _use(*fit(model, n_rows, 6, has_gaps))
    if not isinstance(model, BaseBoosting):
        # On a table of this size values that repeat take other kernels than those that do not, and
        # a forest's only tree has several threads.
        X, y, weights = _table(12_000, 6, True)
        alone = clone(model).set_params(**dict.fromkeys(known & {"n_estimators"}, 1))
        for table in X, X + np.linspace(0, 1, len(X))[:, None] * (np.arange(6) > 0):
            alone.fit(table, y, weights if is_weighted else None)
    for n_rows in (200, 12_000) if "bootstrap" in known else ():
        # Many rows take other ways through small trees, and through leaves of several classes.
        small, X = fit(clone(model).set_params(min_samples_leaf=2), n_rows, 6, False)
        small.predict(np.resize(X, (100_000, 6)))
    for has_gaps in () if has_categories else (False, True):
        n_features = 300 if isinstance(model, BaseBoosting) else 70  # or it is made dense
        X, y, weights = (part[1::3] for part in _table(3000, n_features, has_gaps))
        for layout in (X, sparse.csr_array(X), sparse.csr_array(X, dtype=np.float32)):
            model.fit(layout, y, weights if is_weighted else None).predict(layout)
    if not (has_categories or is_weighted or isinstance(model, BaseBoosting)):
        X = np.eye(600, 500)  # each split takes off one row, and so deep a tree has its own walk
        _use(model.fit(X, X.any(axis=1).astype(np.int64)), X)
        for dtype in np.float32, np.float64, np.int64:  # full rows take another walk
            for rows in X, -np.ones_like(X):
                model.predict(sparse.csc_array(rows, dtype=dtype))
    if has_categories:  # a column of identifiers, which is regularised
        model.fit(np.arange(40)[:, None], np.arange(40) % 2)


def _use(model: Any, X: Array) -> None:
    for layout in (X, X.astype(np.float32), np.asfortranarray(X)):
        for n_rows in 1, 300, len(X):  # each takes another walk
            model.predict(layout[:n_rows])
    if is_classifier(model):
        model.predict_proba(X)
    if not isinstance(model, BaseBoosting):
        model.decision_path(X[:1])
        _ = model.feature_importances_, getattr(model, "estimators_", [model])[0].get_depth()
    with tempfile.TemporaryDirectory() as folder:
        save(model, Path(folder, "model.jtree"))
        load(Path(folder, "model.jtree"))
