"""Whether a model that was put together from a file is one that `fit` could have left."""

from __future__ import annotations

import math
from typing import Any, get_args

import numpy as np
from sklearn.base import is_classifier

from jtree.ensembles.ensemble import Ensemble
from jtree.estimators.base import BaseTree
from jtree.estimators.base_forest import BaseForest
from jtree.level_orders import LevelOrder
from jtree.table.schema import Feature, Kind, Schema
from jtree.tree import Tree
from jtree_kernels.contract import MAX_LEVELS, MAX_ROWS, MULTIWAY, Array
from jtree_kernels.trees.packing import pack
from jtree_kernels.trees.verification import find_fault


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def check_model(model: Any) -> None:
    """Raise a ValueError that names the first fault."""
    schema = model.schema_
    _check_schema(schema)
    n_classes = _check_attributes(model)
    n_levels = np.array([_count_levels(feature) for feature in schema.features], np.int32)
    if isinstance(model, BaseTree):
        _check_tree(model.tree_, model, n_levels, n_classes, "the tree")
        return
    if not isinstance(model, BaseForest):
        _check_boosting(model, n_levels, n_classes)
        return
    _check_draws(model)
    require(len(model), "the forest has no trees")
    for number, member in enumerate(model._members.on_loan()):
        require(
            isinstance(member, BaseTree)
            and member.schema_ is schema
            and _check_attributes(member) == n_classes
            and member.n_outputs_ == model.n_outputs_,
            f"tree {number} does not have the forest's features and classes",
        )
        _check_tree(member.tree_, member, n_levels, n_classes, f"tree {number}")


def _check_boosting(model: Any, n_levels: Array, n_classes: list[int]) -> None:
    ensemble = model.ensemble_
    require(isinstance(ensemble, Ensemble) and model.n_outputs_ == 1, "there is no ensemble")
    if not n_classes:
        links, n_scores = ["identity", "log"], 1
    else:
        links, n_scores = (["softmax"], n_classes[0]) if n_classes[0] > 2 else (["logit"], 1)
    require(
        ensemble.link in links
        and ensemble.baseline.shape == (n_scores,)
        and np.isfinite(ensemble.baseline).all(),
        "the ensemble's link or baseline does not suit its classes",
    )
    n_trees = len(ensemble.kept_trees)
    require(n_trees and n_trees % n_scores == 0, "the ensemble does not have whole rounds of trees")
    for number, tree in enumerate(ensemble.kept_trees):
        _check_tree(tree, model, n_levels, [], f"tree {number}")
        is_first = number % n_scores == 0
        require(
            is_first or tree.orders is ensemble.kept_trees[number - 1].orders,
            f"tree {number} does not read the inputs that its round reads",
        )


def _count_levels(feature: Feature) -> int:
    """As a Table counts them; or -1, which no test suits, for a feature without any values."""
    if feature.is_empty or (feature.kind == "ordinal" and not feature.levels):
        return -1
    return len(feature.levels) if feature.kind == "category" else 0


def _check_draws(forest: Any) -> None:
    """What `estimators_samples_` draws the bootstraps from again."""
    n_rows, n_draws, weights = forest._n_rows, forest._n_draws, forest._draw_weights
    require(
        isinstance(n_rows, int | np.integer)
        and 0 < n_rows <= MAX_ROWS
        and (
            n_draws is None or (isinstance(n_draws, int | np.integer) and 0 <= n_draws <= MAX_ROWS)
        )
        and isinstance(forest._digest, int | None)
        and (weights is None or (weights.dtype == np.float64 and weights.shape == (n_rows,))),
        "the forest's record of its bootstrap does not fit together",
    )


def _check_schema(schema: Schema) -> None:
    require(isinstance(schema, Schema) and schema.features, "the schema has no features")
    for names in schema.names, schema.headings:
        require(
            names is None
            or (
                all(isinstance(name, str) for name in names) and len(names) == len(schema.features)
            ),
            "the schema does not have one name per feature",
        )
    require(
        all(column in range(len(schema.features)) for column in schema.with_gaps or ()),
        "the schema lists gaps in a column that it does not have",
    )
    for number, feature in enumerate(schema.features):
        require(_is_valid(feature), f"feature {number} has a kind, unit or levels that do not fit")


def _is_valid(feature: Feature) -> bool:
    units = ("s", "ms", "us", "ns") if feature.kind in ("datetime", "duration") else (None,)
    most_listed = math.inf if feature.is_regularized else MAX_LEVELS
    most_levels = {"category": most_listed, "ordinal": math.inf}.get(feature.kind, 0)
    return (
        feature.kind in get_args(Kind)
        and feature.unit in units
        and isinstance(feature.time_zone, str | None)
        and isinstance(feature.is_empty, bool)
        and all(isinstance(level, str | int | float) and level == level for level in feature.levels)
        and len(set(feature.levels)) == len(feature.levels) <= most_levels
        and (bool(feature.levels) or feature.is_empty or feature.kind != "category")
        and isinstance(feature.is_regularized, bool)
        and (not feature.is_regularized or (feature.kind == "category" and not feature.is_empty))
    )


def _check_attributes(model: Any) -> list[int]:
    """Return each output's number of classes; nothing for regression."""
    model._validate_params()
    schema, n_outputs = model.schema_, model.n_outputs_
    require(
        type(model.n_features_in_) is int and model.n_features_in_ == len(schema.features),
        "n_features_in_ differs from the schema",
    )
    names = getattr(model, "feature_names_in_", None)
    require(
        (None if names is None else tuple(names)) == schema.names,
        "feature_names_in_ differs from the schema",
    )
    require(type(n_outputs) is int and n_outputs > 0, "n_outputs_ is not a positive number")
    if not is_classifier(model):
        return []
    classes = model.classes_ if n_outputs > 1 else [model.classes_]
    require(
        len(classes) == n_outputs
        and all(isinstance(each, np.ndarray) and each.ndim == 1 and len(each) for each in classes)
        and all(len(set(each.tolist())) == len(each) for each in classes),
        "classes_ is not a list of distinct labels for each output",
    )
    n_classes = [len(each) for each in classes]
    declared = model.n_classes_
    require(
        isinstance(declared, int | np.integer | np.ndarray)
        and np.asarray(declared).dtype.kind == "i"
        and np.array_equal(declared, n_classes if n_outputs > 1 else n_classes[0]),
        "n_classes_ differs from classes_",
    )
    return n_classes


def _suits(order: LevelOrder, features: tuple[Feature, ...]) -> bool:
    column, scores = order
    return (
        type(column) is int
        and 0 <= column < len(features)
        and features[column].is_regularized
        and (scores.dtype, scores.shape) == (np.float32, (len(features[column].levels) + 2,))
        and bool(np.isnan(scores[-1]))
    )


def _check_tree(tree: Tree, model: Any, n_levels: Array, n_classes: list[int], name: str) -> None:
    require(isinstance(tree, Tree) and tree.node_count, f"{name} has no nodes")
    require(
        type(tree.n_features) is int
        and tree.n_features == len(n_levels)
        and tree.n_classes.tolist() == (n_classes or [1] * model.n_outputs_),
        f"{name} does not have the model's features and classes",
    )
    width, tree = model.n_outputs_ * max(n_classes, default=1), tree.on_loan()
    require(  # of a packed tree first, as this is what it will be unpacked to
        (not tree.is_packed or (type(tree.n_values) is int and tree.n_values == width))
        and tree.arrays.values.shape == (tree.node_count, width),
        f"{name} does not have a value per node, output and class",
    )
    features = model.schema_.features
    require(
        all(_suits(order, features) for order in tree.orders),
        f"{name} has an order of levels that does not suit its column",
    )
    n_levels = n_levels.take(tree.column_of_input)
    n_levels[list(tree.order_of_input)] = 0
    # A branch per level has none for a new one, which a regularised column tells apart.
    multiway = tree.nodes["feature"][tree.nodes["kind"] == MULTIWAY]
    is_regularized = [feature.is_regularized for feature in features]
    require(
        not np.isin(multiway, np.flatnonzero(is_regularized)).any(),
        f"{name} has a branch per level of a regularised column",
    )
    fault = find_fault(tree.arrays, n_levels, np.array(n_classes, np.intp))
    require(fault is None, f"in {name}, {fault}")
    # Prediction reads what unpacking has no need of, such as masks.
    require(
        not tree.is_packed or _are_equal(pack(tree.arrays), tree.stored),
        f"{name} is not packed as its nodes say",
    )


def _are_equal(one: Any, other: Any) -> bool:
    return one is not None and all(
        np.asarray(mine).tobytes() == np.asarray(theirs).tobytes()
        for mine, theirs in zip(one, other, strict=True)
    )
