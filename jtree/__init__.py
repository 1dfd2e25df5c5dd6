"""Exact decision trees at histogram speed, behind scikit-learn's API."""

from jtree import export
from jtree.estimators import pruned
from jtree.estimators.boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from jtree.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from jtree.estimators.extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
from jtree.estimators.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from jtree.estimators.inspection import histogram, split_scores
from jtree.estimators.leaf_values import with_leaf_values
from jtree.estimators.multiway import C45Classifier, ID3Classifier
from jtree.estimators.pruned import *  # noqa: F403
from jtree.export import *  # noqa: F403
from jtree.io.files import load, save
from jtree.precompiling import precompile
from jtree.prepared import prepare

__all__ = [
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "ID3Classifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "histogram",
    "load",
    "precompile",
    "prepare",
    "save",
    "split_scores",
    "with_leaf_values",
]
__all__ += pruned.__all__
__all__ += export.__all__
