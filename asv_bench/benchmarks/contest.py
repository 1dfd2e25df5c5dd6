"""jtree beside its peers in one run, from a raw array to a model and from there to predictions.

Each entrant has a process of its own, so that no library's idle threads slow another.
"""

import importlib.util
import multiprocessing
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np

CORES = joblib.cpu_count()


def _scikit_style(trees, forests, case, depth, n_trees):
    options = {"max_depth": depth, "random_state": 0, **case.options}
    if n_trees == 1:
        model = getattr(trees, "DecisionTree" + case.kind)(**options)
    else:
        model = getattr(forests, case.family + case.kind)(n_trees, n_jobs=CORES, **options)
    return model.fit(case.X, case.y, case.weights).predict


def _jtree(case, depth, n_trees):
    import jtree

    return _scikit_style(jtree, jtree, case, depth, n_trees)


def _sklearn(case, depth, n_trees):
    from sklearn import ensemble, tree

    return _scikit_style(tree, ensemble, case, depth, n_trees)


def _onedal(case, depth, n_trees):
    """It has no single tree of its own: a forest of one, on all rows and features, is its way."""
    from sklearnex import ensemble

    single = {"bootstrap": False, "max_features": None} if n_trees == 1 else {}
    options = {"max_depth": depth, "n_jobs": CORES, "random_state": 0, **single, **case.options}
    model = getattr(ensemble, case.family + case.kind)(n_trees, **options)
    return model.fit(case.X, case.y, case.weights).predict


def _lightgbm(case, depth, n_trees):
    import lightgbm

    settings = {"num_leaves": 2**depth, "max_depth": depth, "min_data_in_leaf": 1}
    settings |= {"learning_rate": 1, "num_threads": CORES, "verbose": -1}
    return lightgbm.train(
        settings, lightgbm.Dataset(case.X, case.y, weight=case.weights), 1
    ).predict


def _xgboost(case, depth, n_trees):
    import xgboost

    settings = {"max_depth": depth, "eta": 1, "lambda": 0, "nthread": CORES}
    data = xgboost.QuantileDMatrix(case.X, case.y, weight=case.weights)
    return xgboost.train(settings, data, 1).inplace_predict


ENTRANTS = {  # by the module that each needs
    "jtree": _jtree,
    "sklearn": _sklearn,
    "sklearnex": _onedal,
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
}


def best_seconds(call, repeats=5, patience=3):
    """The fastest of some calls, and the last result. Slow calls are repeated less."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def _with_text_encoded(fit):
    def encode_and_fit(case, depth, n_trees):
        from sklearn.compose import make_column_transformer
        from sklearn.preprocessing import OrdinalEncoder

        text = list(case.X.select_dtypes(exclude="number"))
        encoder = make_column_transformer((OrdinalEncoder(), text), remainder="passthrough")
        predict = fit(replace(case, X=encoder.fit_transform(case.X)), depth, n_trees)
        return lambda X: predict(encoder.transform(X))

    return encode_and_fit


def _compete(name, case, depth, n_trees):
    warnings.simplefilter("ignore")
    fit = ENTRANTS[name]
    if name != "jtree" and hasattr(case.X, "columns"):
        fit = _with_text_encoded(fit)
    warm_up = case if name == "jtree" else case.head(2000)  # ours compiles for each kind of tree
    fit(warm_up, depth, n_trees)(warm_up.X)
    fitting, predict = best_seconds(lambda: fit(case, depth, n_trees))
    return fitting, best_seconds(lambda: predict(case.X), patience=1)[0]


def peers_for(case, depth, n_trees=1):
    """One round of boosting is a CART tree only for a single output, and crawls when unlimited."""
    names = ["sklearnex"]
    if depth and n_trees == 1 and (case.kind == "Regressor" or case.y.max() == 1):
        names += ["lightgbm", "xgboost"]
    names = list(filter(importlib.util.find_spec, names))
    # oneDAL hands these to scikit-learn, whose own tree is then the quicker way.
    if case.options or np.isnan(case.X).any() or not names:
        names = ["sklearn", *(name for name in names if name != "sklearnex")]
    return names


def in_own_process(function, *arguments):
    sys.path.append(str(Path(__file__).parents[1]))  # asv imports this package from off the path
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def contest(case, depth, n_trees=1, names=None):
    """{entrant: (seconds to fit, seconds to predict)}."""
    results = {}
    for name in names or ["jtree", *peers_for(case, depth, n_trees)]:
        results[name] = in_own_process(_compete, name, case, depth, n_trees)
    return results


class Contests:
    """For benchmarks that report several figures of one contest."""

    def setup_cache(self):
        """Makes asv run them in one folder, where `kept` has its files."""


def kept(race, *names):
    """`race(*names)`, once for each run of asv."""
    return joblib.Memory(".", verbose=0).cache(race)(*names)


def leads(results):
    """How many times faster jtree fits and predicts than the fastest peer at each."""
    peers = np.array([times for name, times in results.items() if name != "jtree"])
    return tuple(peers.min(axis=0) / results["jtree"])
