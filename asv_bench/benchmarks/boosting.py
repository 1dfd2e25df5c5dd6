"""Boosting beside LightGBM, XGBoost and scikit-learn, from raw arrays, at equal settings.

All grow best-first trees on 255 bins at a rate of 0.1. A fifth of the rows is held out.
"""

import importlib
import importlib.util
import time
import warnings
from dataclasses import replace

import numpy as np
from sklearn.metrics import log_loss

import jtree

from . import accuracy, tables
from .contest import CORES, Contests, best_seconds, in_own_process, kept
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
            results[entrant] = in_own_process(_compete, entrant, case, *size)
    return results


def ratios(results):
    """The leads in fitting and predicting, the loss over the median, and memory over LightGBM's."""
    ours, peers = results["jtree"], np.array([results[name] for name in PEERS if name in results])
    leads = peers[:, :2].min(axis=0) / ours[:2]
    memory = ours[3] / max(results["lightgbm"][3], 1) if "lightgbm" in results else np.nan
    return *leads, ours[2] / np.median(peers[:, 2]), memory


class AgainstPeers(Contests):
    params = (list(CASES),)
    param_names = ("case",)
    unit = "times"
    timeout = 1800

    def setup(self, case):
        self.results = kept(contest, case)

    def track_seconds_to_fit(self, case):
        return self.results["jtree"][0]

    def track_lead_in_fitting(self, case):
        return ratios(self.results)[0]

    def track_lead_in_predicting(self, case):
        return ratios(self.results)[1]

    def track_loss_over_median(self, case):
        return ratios(self.results)[2]

    def track_memory_over_lightgbm(self, case):
        return ratios(self.results)[3]

    track_seconds_to_fit.unit = "seconds"


def _flights_and_noise():
    case = tables.flights()
    noise = np.random.default_rng(0).random(len(case.y), np.float32)
    return replace(case, X=np.column_stack([case.X, noise]))


EXACT = {
    "binary": tables.classes,
    "10,000 rows": lambda: tables.classes(10_000),
    "flights": tables.flights,
    "flights and a continuous column": _flights_and_noise,
}


class ExactSplits:
    """Whole fits of ten rounds, at XGBoost's default depth and penalty."""

    params = (list(EXACT),)
    param_names = ("table",)
    timeout = 600

    def setup(self, table):
        if not importlib.util.find_spec("xgboost"):
            raise NotImplementedError("needs xgboost")
        self.case = EXACT[table]()
        self.model = _model("jtree", self.case.kind, None, 1)
        self.model.set_params(max_bins=None, max_depth=6, l2_regularization=1)
        self.model.fit(self.case.X, self.case.y).set_params(max_iter=10)

    def _seconds(self, model):
        return best_seconds(lambda: model.fit(self.case.X, self.case.y), 3, 1)[0]

    def track_seconds(self, table):
        return self._seconds(self.model)

    def track_lead_over_xgboost(self, table):
        ours, options = self._seconds(self.model), {"learning_rate": 0.1, "tree_method": "exact"}
        theirs = importlib.import_module("xgboost").XGBClassifier(n_estimators=10, **options)
        return self._seconds(theirs) / ours

    track_seconds.unit = "seconds"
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
