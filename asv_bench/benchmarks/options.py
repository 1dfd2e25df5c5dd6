"""Every estimator, option and inspection function, through arrays and frames."""

import numpy as np
import pandas as pd
from sklearn import ensemble, tree

import jtree

from .contest import best_seconds, contest, leads
from .tables import HEADLINE, classes, regression


def mixed_frame(n_rows=1_000_000, missing=0.0):
    """Twelve numeric columns, and eight categorical ones of 3 to 10 levels."""
    case = classes(n_rows, 20)
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(case.X).add_prefix("x").mask(rng.random(case.X.shape) < missing)
    for n_levels, name in enumerate(frame.columns[1:16:2], 3):
        codes = pd.qcut(frame[name], n_levels, labels=False)
        frame[name] = pd.Categorical(codes, rng.permutation(n_levels).astype(float))
    return frame, case.y


ESTIMATORS = {
    "CART": lambda: jtree.DecisionTreeClassifier(max_depth=8),
    "CART regression": lambda: jtree.DecisionTreeRegressor(max_depth=8),
    "surrogates": lambda: jtree.DecisionTreeClassifier(max_depth=8, missing="surrogate"),
    "fractional": lambda: jtree.DecisionTreeClassifier(max_depth=8, missing="fractional"),
    "best first": lambda: jtree.DecisionTreeClassifier(max_leaf_nodes=256),
    "ID3": lambda: jtree.ID3Classifier(max_depth=8),
    "C4.5": lambda: jtree.C45Classifier(),
    "random forest": lambda: jtree.RandomForestClassifier(10, random_state=0),
    "random forest regression": lambda: jtree.RandomForestRegressor(4, random_state=0),
    "extra trees": lambda: jtree.ExtraTreesClassifier(10, random_state=0),
    "extra trees regression": lambda: jtree.ExtraTreesRegressor(4, random_state=0),
}
INPUTS = {
    "array": lambda: (lambda case: (case.X, case.y))(classes(200_000, 20)),
    "frame": lambda: mixed_frame(200_000),
    "frame with gaps": lambda: mixed_frame(200_000, missing=0.1),
}


class Estimators:
    params = (list(ESTIMATORS), list(INPUTS))
    param_names = ("estimator", "input")

    def setup(self, estimator, source):
        self.X, self.y = INPUTS[source]()
        self.model = ESTIMATORS[estimator]().fit(self.X, self.y)
        self.model.predict(self.X)

    def time_fit(self, estimator, source):
        ESTIMATORS[estimator]().fit(self.X, self.y)

    def time_predict(self, estimator, source):
        self.model.predict(self.X)

    def peakmem_fit(self, estimator, source):
        ESTIMATORS[estimator]().fit(self.X, self.y)


FUNCTIONS = {
    "histogram": lambda model, X, y: jtree.histogram(X, y, np.arange(len(y)) % 16),
    "split_scores": lambda model, X, y: jtree.split_scores(X, y),
    "predict_proba": lambda model, X, y: model.predict_proba(X),
    "apply": lambda model, X, y: model.apply(X),
    "decision_path": lambda model, X, y: model.decision_path(X),
}


class Functions:
    params = (list(FUNCTIONS), list(INPUTS))
    param_names = ("function", "input")

    def setup(self, function, source):
        X, y = INPUTS[source]()
        self.arguments = ESTIMATORS["CART"]().fit(X, y), X, y
        FUNCTIONS[function](*self.arguments)

    def time_call(self, function, source):
        FUNCTIONS[function](*self.arguments)


def warm_seconds(model, X, y):
    model.fit(X, y)
    return best_seconds(lambda: model.fit(X, y))[0]


class CostOverPlainCart:
    """On a million mixed rows, at depth 8."""

    params = (["ID3", "surrogates", "fractional"], [0.0, 0.1])
    param_names = ("estimator", "missing")
    unit = "times"

    def track_cost(self, estimator, missing):
        data = mixed_frame(missing=missing)
        return warm_seconds(ESTIMATORS[estimator](), *data) / warm_seconds(
            ESTIMATORS["CART"](), *data
        )


def _outputs(y):
    return np.column_stack([y, np.roll(y, 1), y[::-1]])


OPTIONS = {  # the model from a module of trees, and what becomes of a real target
    "several labels": (lambda m: m.DecisionTreeClassifier(max_depth=12), lambda y: _outputs(y > 1)),
    "several targets": (lambda m: m.DecisionTreeRegressor(max_depth=12), _outputs),
    "random splitter": (lambda m: m.DecisionTreeRegressor(splitter="random"), np.asarray),
    "poisson": (
        lambda m: m.DecisionTreeRegressor(criterion="poisson"),
        lambda y: y.clip(0).round(),
    ),
    "absolute_error": (
        lambda m: m.DecisionTreeRegressor(criterion="absolute_error", max_depth=8),
        np.asarray,
    ),
    "monotonic_cst": (
        lambda m: m.DecisionTreeRegressor(monotonic_cst=[0] * 5 + [1] * 15),
        np.asarray,
    ),
    "AdaBoost": (
        lambda m: ensemble.AdaBoostClassifier(
            m.DecisionTreeClassifier(max_depth=1), n_estimators=10
        ),
        lambda y: y > 1,
    ),
}


class LeadOverScikitLearn:
    """On 200,000 x 20."""

    params = (list(OPTIONS),)
    param_names = ("option",)
    unit = "times"

    def track_lead(self, option):
        (make, reshape), case = OPTIONS[option], regression(200_000, 20)
        X, y = case.X, reshape(case.y)
        return best_seconds(lambda: make(tree).fit(X, y))[0] / warm_seconds(make(jtree), X, y)


class ForestLeadOverPeers:
    """Twenty fully grown trees."""

    params = (["binary", "flights", "fashion"], ["fit", "predict"])
    param_names = ("table", "step")
    unit = "times"

    def track_lead(self, table, step):
        results = contest(HEADLINE[table](), None, 20, ["jtree", "sklearnex", "sklearn"])
        return leads(results)[step == "predict"]
