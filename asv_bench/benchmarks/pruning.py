"""Pruning beside the growth that it follows."""

import numpy as np
from sklearn import tree

import jtree

from .contest import best_seconds
from .tables import TABLES, classes, regression


def warm_seconds(call):
    call()
    return best_seconds(call)[0]


def whole_path(model):
    """`cost_complexity_pruning_path` without its growth."""
    return model._links(model.tree_, None, None).every_step


class PruningPath:
    """Fully grown regression trees, which have a leaf per row."""

    params = ([10_000, 100_000, 1_000_000],)
    param_names = ("leaves",)

    def setup(self, n_leaves):
        self.case = regression(n_leaves)
        self.model = jtree.DecisionTreeRegressor().fit(self.case.X, self.case.y)
        whole_path(self.model)

    def time_path(self, n_leaves):
        whole_path(self.model)

    def track_cost_over_growth(self, n_leaves):
        growth = best_seconds(lambda: self.model.fit(self.case.X, self.case.y))[0]
        return best_seconds(lambda: whole_path(self.model))[0] / growth

    track_cost_over_growth.unit = "times"


class PathLeadOverScikitLearn:
    """At 100,000 leaves, with growth on both sides."""

    unit = "times"
    timeout = 600

    def track_lead(self):
        case = regression(100_000)

        def path(module):
            return module.DecisionTreeRegressor().cost_complexity_pruning_path(case.X, case.y)

        return best_seconds(lambda: path(tree))[0] / warm_seconds(lambda: path(jtree))


class CrossValidationCost:
    """Five folds, in plain fits."""

    params = (["binary", "regression", "noise", "flights", "diamonds", "500 rows"], [8, None])
    param_names = ("table", "depth")
    unit = "times"
    timeout = 300

    def track_cost(self, table, depth):
        case = classes(500) if table == "500 rows" else TABLES[table]()
        kind = getattr(jtree, "DecisionTree" + case.kind)
        plain, chosen = kind(max_depth=depth), kind(max_depth=depth, ccp_alpha="cv")
        seconds = warm_seconds(lambda: plain.fit(case.X, case.y))
        return warm_seconds(lambda: chosen.fit(case.X, case.y)) / seconds


def _with_gaps(share):
    case = classes(n_features=10)
    case.X[np.random.default_rng(0).random(case.X.shape) < share] = np.nan
    return case


C45_TABLES = {
    "binary": classes,
    "four features": lambda: classes(n_features=4),
    "26 classes": lambda: classes(n_features=10, n_classes=26),
    "10% missing": lambda: _with_gaps(0.1),
    "flights": TABLES["flights"],
}


class C45PruningCost:
    """Collapsing, replacing and raising, over growth. All but flights have a million rows."""

    params = (list(C45_TABLES),)
    param_names = ("table",)
    unit = "times"
    timeout = 300

    def track_cost(self, table):
        case = C45_TABLES[table]()
        model = jtree.C45Classifier().fit(case.X[:50_000], case.y[:50_000])
        data = model._read_training_set(case.X, case.y, None)
        growth, grown = best_seconds(lambda: model._grow(data, None), repeats=1)
        return best_seconds(lambda: model._prune(grown, data, None), repeats=1)[0] / growth


FUNCTIONS = {
    "alpha": lambda model, X, y: jtree.prune_cost_complexity(model, 1e-5),
    "n_leaves": lambda model, X, y: jtree.prune_cost_complexity(model, n_leaves=10_001),
    "reduced error": jtree.prune_reduced_error,
    "early": jtree.prune_early,
    "merge": lambda model, X, y: jtree.merge_leaves(model),
}


class PruningFunctions:
    """A full tree on 800,000 rows, with 200,000 to validate on."""

    params = (list(FUNCTIONS),)
    param_names = ("function",)

    def setup(self, function):
        case, n = classes(), 800_000
        model = jtree.DecisionTreeClassifier().fit(case.X[:n], case.y[:n])
        self.arguments = model, case.X[n:], case.y[n:]
        FUNCTIONS[function](*self.arguments)

    def time_call(self, function):
        FUNCTIONS[function](*self.arguments)

    def peakmem_call(self, function):
        FUNCTIONS[function](*self.arguments)
