"""A jtree model as scikit-learn's own estimator, for the tools that take nothing else."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints

from jtree.estimators.base import BaseTree, TableEstimator
from jtree.export.splits import single_tree, split_at
from jtree.export.wording import Wording
from jtree.tree import Tree
from jtree_kernels.contract import THRESHOLD

_FITTED = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "classes_",
    "n_classes_",
    "oob_score_",
    "oob_decision_function_",
    "oob_prediction_",
)


def to_sklearn(model: Any, *, complete_rows: bool = False) -> Any:
    """scikit-learn's fitted tree or forest with the same nodes, numbered the same.

    A split that scikit-learn cannot express is refused by name. `complete_rows` accepts surrogates
    and fractional rows, for use on rows without gaps: a missing value then takes one fixed branch.
    """
    if isinstance(model, BaseTree) or not isinstance(model, TableEstimator):
        return _convert_tree(model, complete_rows, "")
    from sklearn import ensemble

    model._check_fitted()
    forest = _counterpart(model, _namesake(model, ensemble))
    forest.estimator_ = forest.estimator
    forest.estimators_ = [
        _convert_tree(tree, complete_rows, f" of tree {number}", type(forest.estimator))
        for number, tree in enumerate(model.estimators_)
    ]
    for tree in forest.estimators_:  # a forest hands its trees bare arrays
        vars(tree).pop("feature_names_in_", None)
    return forest


def _convert_tree(model: Any, complete_rows: bool, place: str, kind: Any = None) -> Any:
    import sklearn.tree

    tree = single_tree(model, "to_sklearn")
    _refuse_inexpressible(model, complete_rows, place)
    kind = (
        kind or _namesake(model, sklearn.tree) or sklearn.tree.DecisionTreeClassifier
    )  # ID3, C4.5
    converted = _counterpart(model, kind)
    converted.max_features_ = getattr(model, "max_features_", tree.n_features)
    converted.tree_ = _sklearn_tree(tree)
    return converted


def _namesake(model: Any, module: Any) -> Any:
    """The module's class that is named as the model's is, or as its nearest base is."""
    names = [base.__name__ for base in type(model).__mro__ if base.__name__ in module.__all__]
    return getattr(module, names[0]) if names else None


def _counterpart(model: Any, kind: Any) -> Any:
    """An estimator of that class with the model's fitted attributes and the parameters it takes."""
    converted, parameters = kind(), model.get_params(deep=False)
    if hasattr(model, "ccp_alpha_"):
        parameters["ccp_alpha"] = model.ccp_alpha_
    if parameters.get("criterion", "gain_ratio") == "gain_ratio":
        parameters["criterion"] = "entropy"  # what the impurities of ID3 and C4.5 then measure
    for name in parameters.keys() & converted.get_params(deep=False).keys():
        try:
            validate_parameter_constraints(
                kind._parameter_constraints, {name: parameters[name]}, ""
            )
        except InvalidParameterError:
            continue  # a choice that only jtree has, such as verbose="auto", keeps its default
        setattr(converted, name, copy.deepcopy(parameters[name]))
    for name in _FITTED:
        if hasattr(model, name):
            setattr(converted, name, copy.deepcopy(getattr(model, name)))
    if is_classifier(model) and model.n_outputs_ == 1:
        converted.n_classes_ = np.intp(model.n_classes_)
    elif is_classifier(model):  # scikit-learn predicts every output in the first one's dtype
        dtype = np.result_type(*model.classes_)
        converted.classes_ = [classes.astype(dtype) for classes in model.classes_]
    if hasattr(converted, "categorical_features"):  # since scikit-learn 1.10
        converted.is_categorical_ = None
    return converted


def _refuse_inexpressible(model: Any, complete_rows: bool, place: str) -> None:
    tree, features = model.tree_, model.schema_.features
    nodes = tree.nodes
    is_number = np.array([feature.kind in ("number", "boolean") for feature in features])
    remedy = "For use on rows without missing values, pass complete_rows=True."
    obstacles = [
        (
            (nodes["kind"] > THRESHOLD) | ~is_number[tree.column_of_input[nodes["feature"]]],
            "only splits on numbers convert, and this is a {kind} column. Encode the column as "
            "numbers and fit again.",
        ),
        (
            nodes["needs_float64"] != 0,
            "it rounds inputs to float32, which would move a training value across this "
            "threshold. Fit on float32 values, after subtracting any large offset.",
        ),
        ((nodes["n_surrogates"] > 0) & (not complete_rows), f"it has no surrogates. {remedy}"),
        (
            np.bool_(tree.shares_rows and not complete_rows),
            f"it cannot share a row that lacks the value between branches. {remedy}",
        ),
    ]
    for marked, reason in obstacles:
        if (marked := marked & ~tree.is_leaf).any():
            node = int(marked.argmax())
            split = split_at(tree, node)
            condition = Wording(model, "to_sklearn", brief=True).condition(split.tests[0])
            raise ValueError(
                f"scikit-learn cannot express the split '{condition}' at node {node}{place}: "
                + reason.format(kind=features[split.feature].kind.replace("ordinal", "category"))
            )


def _sklearn_tree(tree: Tree) -> Any:
    from sklearn.tree import _tree, _utils

    nodes = np.zeros(tree.node_count, _tree.NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = tree.children_left, tree.children_right
    for name in ("feature", "threshold", "impurity", "weighted_n_node_samples"):
        nodes[name] = getattr(tree, name)
    nodes["n_node_samples"] = np.rint(tree.n_node_samples)
    nodes["missing_go_to_left"] = tree.missing_go_to_left
    if tree.shares_rows:
        left, right = (tree.nodes["weight"][nodes[side]] for side in ("left_child", "right_child"))
        nodes["missing_go_to_left"] = ~tree.is_leaf & (left >= right)
    shape = [tree.n_features, tree.n_classes.copy(), tree.n_outputs]
    if "split_kind" in nodes.dtype.names:  # since scikit-learn 1.10
        nodes["split_kind"] = np.where(tree.is_leaf, _utils.SPLIT_LEAF, _utils.SPLIT_NUMERIC)
        shape.append(np.full(tree.n_features, -1, np.intp))  # no feature has categories
    converted = _tree.Tree(*shape)
    converted.__setstate__(
        {
            "max_depth": tree.max_depth,
            "node_count": tree.node_count,
            "nodes": nodes,
            "values": tree.value,
        }
    )
    return converted
