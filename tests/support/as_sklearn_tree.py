"""A pytest plugin that puts jtree's classes in place of scikit-learn's trees."""

import sklearn.tree

import jtree

for family in ("DecisionTree", "ExtraTree"):
    for kind in ("Classifier", "Regressor"):
        setattr(sklearn.tree, family + kind, getattr(jtree, family + kind))

# scikit-learn searches the subsets of any number of levels as the textbook does.
for estimator in jtree.DecisionTreeClassifier, jtree.DecisionTreeRegressor:
    estimator.__init__.__kwdefaults__["regularize_levels"] = False
