"""A pytest plugin that puts jtree's classes in place of scikit-learn's boosters."""

from types import SimpleNamespace

import numpy as np
import sklearn.ensemble

import jtree
from jtree.boosting.stopping import has_stalled


def as_predictor(tree):
    return SimpleNamespace(
        nodes=np.rec.fromarrays([tree.value.ravel(), tree.threshold], names="value,threshold"),
        get_max_depth=lambda: tree.max_depth,
        get_n_leaf_nodes=lambda: tree.n_leaves,
    )


def predictors(model):
    trees = np.array([as_predictor(tree) for tree in model.ensemble_.trees])
    return trees.reshape(model.n_iter_, -1).tolist()


for name in ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"):
    estimator = getattr(jtree, name)
    setattr(sklearn.ensemble, name, estimator)
    # The tests count on scikit-learn's defaults, which a given rate brings back...
    estimator.__init__.__kwdefaults__.update(learning_rate=0.1, regularize_levels=False)
    # ...and read some of its private names.
    estimator._predictors = property(predictors)
    estimator._baseline_prediction = property(lambda model: model.ensemble_.baseline)
    estimator._should_stop = lambda model, scores: has_stalled(
        scores, model.n_iter_no_change, model.tol
    )
