"""CART: binary trees behind scikit-learn's parameters."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from jtree.estimators import limits
from jtree.estimators.base import TreeClassifier, TreeRegressor
from jtree.estimators.cost_complexity import CostComplexityTree, is_clipped
from jtree.growth.training import TrainingSet
from jtree.growth.weights import total_weight
from jtree_kernels.contract import Array, Sample, SplitRule


class BaseCart(CostComplexityTree):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CostComplexityTree._parameter_constraints,
        **limits.GROWTH_CONSTRAINTS,
        "splitter": [StrOptions({"best", "random"})],
    }

    @property
    def max_features_(self) -> int:
        self._check_fitted()
        return limits.count_features(self.max_features, self.n_features_in_)

    def _split_rule(self, data: TrainingSet, sample: Sample) -> SplitRule:
        self._check_criterion(data)
        n_rows, weight = len(sample.targets), total_weight(sample)
        n_drawn = limits.count_inputs(
            self.max_features, len(data.schema.features), len(data.n_levels)
        )
        draws_features = n_drawn < len(data.n_levels)
        is_random = draws_features or self.splitter == "random"
        return SplitRule(
            criterion="entropy" if self.criterion == "log_loss" else self.criterion,
            missing=self.missing,
            max_depth=limits.depth_limit(self.max_depth),
            min_rows_split=max(2, limits.row_limit(self.min_samples_split, n_rows)),
            min_rows_leaf=limits.row_limit(self.min_samples_leaf, n_rows),
            min_weight_leaf=self.min_weight_fraction_leaf * weight,
            min_gain=self.min_impurity_decrease * weight,
            max_surrogates=self.max_surrogates if self.missing == "surrogate" else 0,
            max_features=n_drawn if draws_features else None,
            random_cuts=self.splitter == "random",
            seed=check_random_state(self.random_state).randint(2**31 - 1) if is_random else 0,
            trends=self._trends(data),
        )

    def _lacks_on_partitions(self) -> str | None:
        if self.criterion == "absolute_error":
            return "criterion='absolute_error'"
        if self.missing != "learned":
            return f"missing={self.missing!r}"
        if self.ccp_alpha == "cv":
            return "ccp_alpha='cv'"
        if self.ccp_risk == "error" and (is_clipped(self) or self.criterion == "poisson"):
            return "ccp_risk='error' with monotonic_cst or criterion='poisson'"
        return None

    def _check_criterion(self, data: TrainingSet) -> None:
        if self.criterion == "poisson":
            # All the user's rows, not this tree's: a bootstrap or fold of zeros is just a leaf.
            lowest, highest = data.target_ranges(data.weights).T
            if (lowest < 0).any():
                raise ValueError(
                    "Some value(s) of y are negative which is not allowed for Poisson regression."
                )
            if (highest <= 0).any():
                raise ValueError(
                    "Sum of y is not positive which is necessary for Poisson regression."
                )

    def _trends(self, data: TrainingSet) -> Array | None:
        if self.monotonic_cst is None:
            return None
        trends = np.asarray(self.monotonic_cst)
        if len(data.n_classes) > 1:
            raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
        if data.n_classes[0] > 2:
            raise ValueError(
                "Monotonicity constraints are not supported with multiclass classification."
            )
        features = data.schema.features
        if trends.shape != (len(features),):
            raise ValueError(
                f"monotonic_cst has shape {len(trends)} but the input data X has "
                f"{len(features)} features."
            )
        if not np.isin(trends, (-1, 0, 1)).all():
            raise ValueError(
                "monotonic_cst must be None or an array-like of -1, 0 or 1, but got "
                f"{np.unique(trends)}"
            )
        if trends[[feature.kind == "category" for feature in features]].any():
            raise ValueError("monotonic_cst must be 0 for unordered categorical features.")
        if self.missing != "learned":
            raise ValueError(
                "monotonic_cst needs missing='learned': under the other policies a child's "
                "prediction is not known when its split is chosen."
            )
        return np.pad(trends.astype(np.int8), (0, len(data.n_levels) - len(features)))


class DecisionTreeClassifier(TreeClassifier, BaseCart):
    """A CART classification tree whose every split is the exact optimum.

    Parameters that scikit-learn's `DecisionTreeClassifier` has mean the same here, and
    `criterion="error"` is the misclassification rate. docs/api.md lists the others.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseCart._parameter_constraints,
        "criterion": [StrOptions({"gini", "entropy", "log_loss", "error"})],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        regularize_levels: bool = True,
        missing: str = "learned",
        max_surrogates: int = 5,
        ccp_risk: str = "impurity",
        ccp_rule: str = "1se",
        cv: Any = 5,
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._keep_parameters(locals())


class DecisionTreeRegressor(TreeRegressor, BaseCart):
    """A CART regression tree whose every split is the exact optimum.

    Parameters that scikit-learn's `DecisionTreeRegressor` has mean the same here. docs/api.md
    lists the others.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseCart._parameter_constraints,
        "criterion": [StrOptions({"squared_error", "poisson", "absolute_error"})],
    }

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        regularize_levels: bool = True,
        missing: str = "learned",
        max_surrogates: int = 5,
        ccp_risk: str = "impurity",
        ccp_rule: str = "1se",
        cv: Any = 5,
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._keep_parameters(locals())
