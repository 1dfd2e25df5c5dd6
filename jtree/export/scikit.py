"""A jtree model as scikit-learn's own estimator, for the tools that take nothing else."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints

from jtree.estimators.base import BaseTree
from jtree.export.scikit_levels import (
    MOST_LEVELS,
    bitset,
    fit_encoder,
    goes_left,
    has_levels,
    why_not_encoded,
)
from jtree.export.splits import check_estimator, single_tree, split_at
from jtree.export.wording import MAX_LEVELS_SHOWN, Wording
from jtree.table import Feature, Schema
from jtree.tree import Tree

_OTHER_WAYS = "jtree.shap_values and jtree.to_onnx need no conversion."
_WITHOUT_GAPS = "For use on rows without missing values, pass complete_rows=True."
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


class _Leeway(NamedTuple):
    """The differences from `predict` that the caller accepts."""

    complete_rows: bool
    allow_float32: bool


def to_sklearn(model: Any, *, complete_rows: bool = False, allow_float32: bool = False) -> Any:
    """scikit-learn's fitted tree or forest with the same nodes, numbered the same.

    A split that scikit-learn cannot express is refused by name. `complete_rows` accepts surrogates
    and fractional rows, for use on rows without gaps: a missing value then takes one fixed branch.
    `allow_float32` accepts thresholds that rounding to float32 moves a training value across.
    """
    leeway = _Leeway(complete_rows, allow_float32)
    check_estimator(model, "to_sklearn")
    if model._ensemble.baseline is not None:
        raise TypeError(f"to_sklearn takes a tree or a forest, not a boosted model. {_OTHER_WAYS}")
    if isinstance(model, BaseTree):
        return _with_encoder(_convert_tree(model, leeway, ""), model.schema_)
    from sklearn import ensemble

    forest = _counterpart(model, _namesake(model, ensemble))
    forest.estimator_ = forest.estimator
    forest.estimators_ = [
        _convert_tree(tree, leeway, f" of tree {number}", type(forest.estimator))
        for number, tree in enumerate(model._members.on_loan())
    ]
    _with_encoder(forest, model.schema_)
    for tree in forest.estimators_:  # a forest hands its trees bare arrays, already encoded
        vars(tree).pop("feature_names_in_", None)
        if _splits_levels():
            tree.is_categorical_ = forest.is_categorical_
    return forest


def _splits_levels() -> bool:
    """Whether the installed scikit-learn does, as since 1.10."""
    from sklearn.tree import _tree

    return "split_kind" in _tree.NODE_DTYPE.names


def _with_encoder(converted: Any, schema: Schema) -> Any:
    if _splits_levels():
        converted.is_categorical_ = None
        if any(map(has_levels, schema.features)):
            fit_encoder(converted, schema)
            converted.categorical_features = converted.is_categorical_
    return converted


def _convert_tree(model: Any, leeway: _Leeway, place: str, kind: Any = None) -> Any:
    import sklearn.tree

    tree = single_tree(model, "to_sklearn")
    if obstacle := next(_obstacles(tree, model.schema_.features, leeway), None):
        node, reason = obstacle
        words = Wording(model, "to_sklearn", max_levels=MAX_LEVELS_SHOWN)
        condition = words.condition(split_at(tree, node).tests[0])
        raise ValueError(
            f"scikit-learn cannot express the split '{condition}' at node {node}{place}: {reason}"
        )
    kind = (
        kind or _namesake(model, sklearn.tree) or sklearn.tree.DecisionTreeClassifier
    )  # ID3, C4.5
    converted = _counterpart(model, kind)
    converted.max_features_ = getattr(model, "max_features_", tree.n_features)
    converted.tree_ = _sklearn_tree(tree, model.schema_.features)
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
    return converted


def _obstacles(
    tree: Tree, features: Sequence[Feature], leeway: _Leeway
) -> Iterator[tuple[int, str]]:
    """Splits that do not convert, each with the reason and a remedy."""
    nodes, inner = tree.nodes, np.flatnonzero(~tree.is_leaf)
    for column, first in zip(*np.unique(tree.feature[inner], return_index=True), strict=True):
        if reason := _why_not_split(features[column]):
            yield int(inner[first]), f"{reason} {_OTHER_WAYS}"
    marks = {f"it has no split of more than two branches. {_OTHER_WAYS}": nodes["n_children"] > 2}
    if not leeway.allow_float32:
        marks[
            "it rounds inputs to float32, which would move a training value across this "
            "threshold. Pass allow_float32=True to let such values take the other branch, or fit "
            "on float32 values, after subtracting any large offset."
        ] = nodes["needs_float64"] != 0
    if not leeway.complete_rows:
        marks[f"it has no surrogates. {_WITHOUT_GAPS}"] = nodes["n_surrogates"] > 0
        marks[f"it cannot share a row that lacks the value between branches. {_WITHOUT_GAPS}"] = (
            np.full(len(nodes), tree.shares_rows)
        )
        of_new_level = np.full(len(tree.column_of_input), np.nan)
        of_new_level[list(tree.order_of_input)] = [order.of_new_level for order in tree.orders]
        scores = of_new_level[nodes["feature"]]
        marks[f"it sends new levels and gaps the same way. {_WITHOUT_GAPS}"] = ~np.isnan(scores) & (
            (scores > nodes["threshold"]) != nodes["missing_child"]
        )
    for reason, is_marked in marks.items():
        yield from ((int(node), reason) for node in inner[is_marked[inner]])


def _why_not_split(feature: Feature) -> str | None:
    if feature.kind in ("number", "boolean"):
        return None
    if not has_levels(feature):
        return f"it reads no times, and this is a {feature.kind} column."
    if not _splits_levels():
        return "before 1.10 only splits on numbers convert, and this is a category column."
    return why_not_encoded(feature)


def _sklearn_tree(tree: Tree, features: Sequence[Feature]) -> Any:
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
    if _splits_levels():
        nodes["split_kind"] = np.where(tree.is_leaf, _utils.SPLIT_LEAF, _utils.SPLIT_NUMERIC)
        on_levels = np.array(list(map(has_levels, features)))
        for index in np.flatnonzero(~tree.is_leaf & on_levels[tree.feature.clip(0)]).tolist():
            node, feature = nodes[index], features[tree.feature[index]]
            left = goes_left(tree, index, len(feature.levels), bool(node["missing_go_to_left"]))
            node["split_kind"], node["threshold"] = _utils.SPLIT_CATEGORICAL_BITSET, np.nan
            node["left_cat_bitset"], node["missing_go_to_left"] = bitset(feature, left), left[-1]
        n_levels = [min(max(len(feature.levels), 1), MOST_LEVELS) for feature in features]
        shape.append(np.where(on_levels, n_levels, -1).astype(np.intp))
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
