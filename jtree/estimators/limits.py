"""scikit-learn's stopping parameters as settings of a split rule."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from jtree_kernels.contract import MAX_ROWS

SIZE_CONSTRAINTS: dict[str, Any] = {
    "max_depth": [Interval(Integral, 1, None, closed="left"), None],
    "min_samples_split": [
        Interval(Integral, 2, None, closed="left"),
        Interval(RealNotInt, 0.0, 1.0, closed="right"),
    ],
    "min_samples_leaf": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0.0, 1.0, closed="neither"),
    ],
}
GROWTH_CONSTRAINTS: dict[str, Any] = {
    **SIZE_CONSTRAINTS,
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "max_features": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0.0, 1.0, closed="right"),
        StrOptions({"sqrt", "log2"}),
        None,
    ],
    "random_state": ["random_state"],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "min_impurity_decrease": [Interval(Real, 0.0, None, closed="left")],
    "monotonic_cst": ["array-like", None],
    "regularize_levels": ["boolean"],
    "missing": [StrOptions({"learned", "surrogate", "fractional"})],
    "max_surrogates": [Interval(Integral, 0, 255, closed="both")],
}


def depth_limit(max_depth: int | None) -> int:
    return MAX_ROWS if max_depth is None else min(int(max_depth), MAX_ROWS)


def row_limit(count_or_share: float, n_rows: int) -> int:
    if isinstance(count_or_share, Integral):
        return min(int(count_or_share), MAX_ROWS)
    return math.ceil(count_or_share * n_rows)


def count_features(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    return max(1, int(max_features * n_features))


def count_inputs(max_features: Any, n_features: int, n_inputs: int) -> int:
    """How many inputs a node draws, where each further order of a column's levels is one."""
    takes_all = count_features(max_features, n_features) == n_features
    return n_inputs if takes_all else count_features(max_features, n_inputs)
