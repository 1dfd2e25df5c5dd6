"""Boosting beside LightGBM, XGBoost and scikit-learn, from raw arrays, at equal settings.

All grow best-first trees on 255 bins at a rate of 0.1. A fifth of the rows is held out.
"""

import importlib
import importlib.util
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.metrics import log_loss

import jtree

from . import accuracy, tables
from .contest import CORES, best_seconds
from .forests import flights_with_text
from .gpu import N_ROWS, _cupy
from .scale import peak_beyond

CASES = {  # a table, leaves and rounds
    "binary": (tables.classes, 31, 100),
    "binary, 255 leaves": (tables.classes, 255, 30),
    "regression": (tables.regression, 31, 50),
    "flights": (tables.flights, 31, 100),
    "fashion": (tables.fashion, 31, 100),
    "1,000 rows": (lambda: tables.classes(1250), 31, 100),
    "10,000 rows": (lambda: tables.classes(12_500), 31, 100),
    "50,000 rows": (lambda: tables.classes(62_500), 31, 100),
    "wide": (lambda: tables.regression(6250, 500), 31, 20),
    "heavy tails": (tables.SHAPES["heavy tails"], 31, 50),
    "frame with text": (flights_with_text, 31, 100),
    "26 classes": (lambda: tables.classes(25_000, 20, 26), 31, 10),
}
PEERS = ["lightgbm", "lightgbm quantised", "xgboost", "sklearn"]


def _model(name, kind, n_leaves, n_rounds, device="cpu"):
    if name in ("jtree", "sklearn"):
        module = importlib.import_module("jtree" if name == "jtree" else "sklearn.ensemble")
        model = getattr(module, "HistGradientBoosting" + kind)(early_stopping=False)
        model.set_params(learning_rate=0.1, max_iter=n_rounds, max_leaf_nodes=n_leaves)
        return model.set_params(device=device) if name == "jtree" else model
    options = {"n_estimators": n_rounds, "learning_rate": 0.1, "n_jobs": CORES}
    if name == "xgboost":
        options |= {"grow_policy": "lossguide", "max_leaves": n_leaves, "max_depth": 0}
        options |= {"enable_categorical": True}
        return getattr(importlib.import_module(name), "XGB" + kind)(device=device, **options)
    if name == "lightgbm quantised":
        options |= {"use_quantized_grad": True, "num_grad_quant_bins": 16}
    library = importlib.import_module("lightgbm")
    return getattr(library, "LGBM" + kind)(num_leaves=n_leaves, verbose=-1, **options)


class _WithCategories:
    """The peers take text only once it is categorical."""

    def __init__(self, model):
        self._model = model

    def fit(self, X, y):
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        self._dtypes = X.select_dtypes("category").dtypes.to_dict()
        self._model.fit(X, y)
        return self

    def predict_proba(self, X):
        return self._model.predict_proba(X.astype(self._dtypes))


def _compete(name, case, n_leaves, n_rounds):
    warnings.simplefilter("ignore")
    order, is_frame = np.random.default_rng(0).permutation(len(case.y)), hasattr(case.X, "iloc")
    (X, y), (X_test, y_test) = (
        (case.X.take(rows, axis=0), case.y[rows]) for rows in np.split(order, [len(order) * 4 // 5])
    )
    method = "predict" if case.kind == "Regressor" else "predict_proba"
    warm_up, model = (_model(name, case.kind, n_leaves, n) for n in (2, n_rounds))
    if is_frame and name != "jtree":
        warm_up, model = _WithCategories(warm_up), _WithCategories(model)
    # On a corner of the table, so that it leaves little memory for the fit to reuse.
    corner = X[:5000] if is_frame else X[:5000, :10]
    getattr(warm_up.fit(corner, y[:5000]), method)(corner)
    start = time.perf_counter()
    peak = peak_beyond(lambda: model.fit(X, y))[0]
    fitting = time.perf_counter() - start
    if fitting < 1:
        fitting = best_seconds(lambda: model.fit(X, y), 2)[0]
    predicting, predicted = best_seconds(lambda: getattr(model, method)(X_test), patience=1)
    loss = (
        np.mean((predicted - y_test) ** 2) if method == "predict" else log_loss(y_test, predicted)
    )
    return fitting, predicting, loss, peak


def contest(name):
    """{entrant: (seconds to fit, seconds to predict, held-out loss, peak bytes of the fit)}."""
    (make, *size), results = CASES[name], {}
    case = make()
    for entrant in ["jtree", *PEERS]:
        if importlib.util.find_spec(entrant.split()[0]):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results[entrant] = process.submit(_compete, entrant, case, *size).result()
    return results


def ratios(results):
    """The leads in fitting and predicting, the loss over the median, and memory over LightGBM's."""
    ours, peers = results["jtree"], np.array([results[name] for name in PEERS if name in results])
    leads = peers[:, :2].min(axis=0) / ours[:2]
    memory = ours[3] / max(results["lightgbm"][3], 1) if "lightgbm" in results else np.nan
    return *leads, ours[2] / np.median(peers[:, 2]), memory


class AgainstPeers:
    params = (list(CASES),)
    param_names = ("case",)
    unit = "times"
    timeout = 1800

    def setup_cache(self):
        return {name: ratios(contest(name)) for name in CASES}

    def track_lead_in_fitting(self, results, case):
        return results[case][0]

    def track_lead_in_predicting(self, results, case):
        return results[case][1]

    def track_loss_over_median(self, results, case):
        return results[case][2]

    def track_memory_over_lightgbm(self, results, case):
        return results[case][3]


class ExactSplits:
    params = (["binary", "flights"],)
    param_names = ("table",)
    timeout = 600

    def track_lead_over_xgboost(self, table):
        xgboost, case = importlib.import_module("xgboost"), tables.HEADLINE[table]()
        ours = _model("jtree", case.kind, None, 10).set_params(
            max_bins=None, max_depth=6, l2_regularization=1
        )
        theirs = xgboost.XGBClassifier(n_estimators=10, learning_rate=0.1, tree_method="exact")
        ours.fit(case.X[:20_000], case.y[:20_000])
        seconds = [best_seconds(lambda m=m: m.fit(case.X, case.y), 1)[0] for m in (theirs, ours)]
        return seconds[0] / seconds[1]

    def setup(self, table):
        if not importlib.util.find_spec("xgboost"):
            raise NotImplementedError("needs xgboost")

    track_lead_over_xgboost.unit = "times"


class Defaults:
    params = (list(accuracy.TABLES),)
    param_names = ("table",)

    def setup(self, table):
        self.X, self.y = accuracy.load(table)
        kind = "Regressor" if self.y.dtype.kind == "f" else "Classifier"
        self.model = getattr(jtree, "HistGradientBoosting" + kind)(random_state=0)

    def time_fit(self, table):
        self.model.fit(self.X, self.y)

    def track_loss(self, table):
        return accuracy.held_out_loss(self.model, self.X, self.y)

    track_loss.unit = "loss"


class OneRow:
    def setup(self):
        case = tables.classes(20_000)
        self.model, self.row = _model("jtree", case.kind, 31, 100).fit(case.X, case.y), case.X[:1]

    def time_predict_proba(self):
        self.model.predict_proba(self.row)


class RoundOnGpu:
    """Skipped without a GPU. XGBoost must be a build with CUDA."""

    params = (["depth 8", "255 leaves"],)
    param_names = ("trees",)
    timeout = 600

    def setup(self, trees):
        cupy, case = _cupy(), tables.classes(N_ROWS)
        self.X, self.y = cupy.asarray(case.X), case.y

    def _seconds(self, name, trees):
        model = _model(name, "Classifier", 255, 1, "cuda")
        if trees == "depth 8" and name == "jtree":
            model.set_params(max_depth=8, max_leaf_nodes=None)
        elif trees == "depth 8":
            model.set_params(max_depth=8, max_leaves=0, grow_policy="depthwise")

        def fit(n_rounds):
            model.set_params(**{"max_iter" if name == "jtree" else "n_estimators": n_rounds})
            return best_seconds(lambda: model.fit(self.X, self.y), 2, 60)[0]

        return (fit(110) - fit(10)) / 100

    def track_seconds(self, trees):
        return self._seconds("jtree", trees)

    def track_lead_over_xgboost(self, trees):
        return self._seconds("xgboost", trees) / self._seconds("jtree", trees)

    track_seconds.unit = "seconds"
    track_lead_over_xgboost.unit = "times"
