"""Random forests and extremely randomised trees, behind scikit-learn's parameters."""

from __future__ import annotations

from collections.abc import Callable
from functools import partialmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from jtree.devices import on_host
from jtree.ensembles.out_of_bag import r_squared
from jtree.estimators.base import Classifier, Regressor, accuracy
from jtree.estimators.base_forest import BaseForest
from jtree.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from jtree.growth.training import TrainingSet
from jtree_kernels.contract import Array


def _score(metric: Callable[..., float], truth: Array, guess: Array) -> float:
    if not len(truth):
        return np.nan
    return metric(truth[:, 0], guess[:, 0]) if truth.shape[1] == 1 else metric(truth, guess)


class ForestClassifier(Classifier, BaseForest):
    _tree_class = DecisionTreeClassifier
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseForest._parameter_constraints,
        "criterion": DecisionTreeClassifier._parameter_constraints["criterion"],
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
    }

    def _out_of_bag_attributes(
        self, data: TrainingSet, values: Array, is_scored: Array
    ) -> dict[str, Any]:
        shares = values.reshape(len(values), len(data.n_classes), -1)
        truth, guess = data.targets[is_scored], shares.argmax(axis=2)[is_scored]
        if callable(self.oob_score):
            labels = (
                np.stack(list(map(np.take, data.classes or (), numbers.T)), axis=1)
                for numbers in map(on_host, (truth, guess))
            )
            score = _score(self.oob_score, *labels)
        else:
            score = accuracy(truth, guess) if len(truth) else np.nan
        shares = on_host(shares)
        return {
            "oob_score_": score,
            "oob_decision_function_": shares[:, 0]
            if shares.shape[1] == 1
            else shares.swapaxes(1, 2),
        }


class ForestRegressor(Regressor, BaseForest):
    _tree_class = DecisionTreeRegressor
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseForest._parameter_constraints,
        "criterion": DecisionTreeRegressor._parameter_constraints["criterion"],
    }

    def _out_of_bag_attributes(
        self, data: TrainingSet, values: Array, is_scored: Array
    ) -> dict[str, Any]:
        scored, values = (data.targets[is_scored], values[is_scored]), on_host(values)
        metric = self.oob_score
        return {
            "oob_score_": _score(metric, *map(on_host, scored))
            if callable(metric)
            else r_squared(*scored),
            "oob_prediction_": values[:, 0] if values.shape[1] == 1 else values,
        }


class RandomForestClassifier(ForestClassifier):
    """Exact classification trees on bootstrap samples, each node drawing its features.

    Parameters mean what they do in scikit-learn's class of this name. docs/api.md lists the others.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | str = "auto",
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        oob_importances: bool = False,
        regularize_levels: bool = True,
        missing: str = "learned",
        max_surrogates: int = 5,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())


class RandomForestRegressor(ForestRegressor):
    """Exact regression trees on bootstrap samples.

    Parameters mean what they do in scikit-learn's class of this name. docs/api.md lists the others.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | str = "auto",
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        oob_importances: bool = False,
        regularize_levels: bool = True,
        missing: str = "learned",
        max_surrogates: int = 5,
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreesClassifier(ForestClassifier):
    """Classification trees that choose among one random cut per drawn feature.

    Parameters mean what they do in scikit-learn's class of this name. docs/api.md lists the others.
    """

    _splitter = "random"

    __init__: Any = partialmethod(RandomForestClassifier.__init__, bootstrap=False)


class ExtraTreesRegressor(ForestRegressor):
    """Regression trees that choose among one random cut per feature.

    Parameters mean what they do in scikit-learn's class of this name. docs/api.md lists the others.
    """

    _splitter = "random"

    __init__: Any = partialmethod(RandomForestRegressor.__init__, bootstrap=False)
