"""scikit-learn's constraints on columns, as constraints on a tree's inputs."""

from __future__ import annotations

import itertools
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import _check_monotonic_cst

from jtree.growth.training import TrainingSet
from jtree.level_orders import input_positions
from jtree_kernels.contract import Array


def read_trends(monotonic_cst: Any, data: TrainingSet) -> Array:
    features, trends = data.schema.features, np.zeros(len(data.n_levels), np.int8)
    if monotonic_cst is None:
        return trends
    if data.n_classes[0] > 2:
        raise ValueError("monotonic constraints are not supported for multiclass classification.")
    name = "HistGradientBoosting" + ("Regressor" if data.classes is None else "Classifier")
    columns = type(name, (), {"n_features_in_": len(features)})()  # as the fitted model will be
    if data.schema.names is not None:
        columns.feature_names_in_ = np.array(data.schema.names, object)
    trends[: len(features)] = _check_monotonic_cst(columns, monotonic_cst)
    if any(trends[column] and each.kind == "category" for column, each in enumerate(features)):
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return trends


def _column_groups(interaction_cst: Any, n_columns: int) -> list[set[int]]:
    if isinstance(interaction_cst, str):
        size = 2 if interaction_cst == "pairwise" else 1
        interaction_cst = itertools.combinations(range(n_columns), size)
    try:
        groups = [set(group) for group in interaction_cst]
    except TypeError:
        raise ValueError(
            f"Interaction constraints must be a sequence of tuples or lists, got: "
            f"{interaction_cst!r}."
        ) from None
    for group in groups:
        if not all(
            isinstance(column, Integral) and 0 <= int(column) < n_columns for column in group
        ):
            raise ValueError(
                "Interaction constraints must consist of integer indices in [0, n_features - 1] = "
                f"[0, {n_columns - 1}], specifying the position of features, got invalid indices: "
                f"{group!r}"
            )
    return [*groups, set(range(n_columns)).difference(*groups)]


def read_groups(interaction_cst: Any, data: TrainingSet) -> list[list[int]]:
    """The columns that no group lists form one more. A column's orders go where it goes."""
    if interaction_cst is None:
        return []
    n_columns = len(data.schema.features)
    inputs = [{column} for column in range(n_columns)]
    for order, position in zip(data.orders, input_positions(data.orders, n_columns), strict=True):
        inputs[order.column].add(position)
    groups = _column_groups(interaction_cst, n_columns)
    return [
        sorted(each for column in group for each in inputs[column]) for group in groups if group
    ]
