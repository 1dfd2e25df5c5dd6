"""Gradient boosting behind scikit-learn's parameters."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from jtree.devices import on_device_of
from jtree.ensembles.links import apply_link
from jtree.estimators.base import Classifier, Regressor
from jtree.estimators.base_boosting import BaseBoosting
from jtree.estimators.on_dask import is_dask, lazily
from jtree.growth.training import TrainingSet
from jtree_kernels.contract import Array

if TYPE_CHECKING:
    from jtree.boosting.losses import Loss


def _flat(raw: Array) -> Array:
    return raw[:, 0] if raw.shape[1] == 1 else raw


class HistGradientBoostingClassifier(Classifier, BaseBoosting):
    """Boosted trees for classes.

    Parameters that scikit-learn's class of this name has mean the same here. docs/boosting.md has
    the others, and what "auto" chooses.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseBoosting._parameter_constraints,
        "loss": [StrOptions({"log_loss"}), callable],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        learning_rate: float | str = "auto",
        max_iter: int | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int | str = "auto",
        l2_regularization: float | str = "auto",
        max_features: float | str = "auto",
        subsample: float = 1.0,
        max_bins: int | None = 255,
        categorical_features: Any = "from_dtype",
        regularize_levels: bool = True,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        random_state: Any = None,
        class_weight: Any = None,
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | int | str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags

    def _loss_for(self, data: TrainingSet) -> Loss:
        from jtree.boosting.losses import Loss

        return Loss.of_classes(self.loss, data.n_classes[0])

    def _likeliest(self, raw: Array) -> Array:
        with on_device_of(raw):
            if raw.shape[1] > 1:
                return self._labels(raw.argmax(axis=1)[:, None])
            return self._labels((raw > 0).astype(np.intp) * (self.n_classes_ - 1))

    def _probabilities(self, raw: Array) -> Array:
        if self.n_classes_ == 1:
            with on_device_of(raw):
                return np.ones_like(raw)
        return apply_link(self.ensemble_.link, raw, self.n_jobs)

    def predict(self, X: Any) -> Array:
        """The likeliest class; the first of `classes_` among equals."""
        if is_dask(X):
            return lazily(self, "predict", X)
        return self._likeliest(self._raw_predict(X))

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes) probabilities."""
        if is_dask(X):
            return lazily(self, "predict_proba", X)
        return self._probabilities(self._raw_predict(X))

    def predict_log_proba(self, X: Any) -> Array:
        if is_dask(X):
            return lazily(self, "predict_log_proba", X)
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"), on_device_of(probabilities):
            return np.log(probabilities)

    def decision_function(self, X: Any) -> Array:
        """The raw scores: (rows, classes), or for two classes the second one's log odds."""
        return _flat(self._raw_predict(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        yield from map(self._likeliest, self._staged_raw(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        yield from map(self._probabilities, self._staged_raw(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        yield from map(_flat, self._staged_raw(X))


class HistGradientBoostingRegressor(Regressor, BaseBoosting):
    """Boosted trees for numbers.

    Parameters that scikit-learn's class of this name has mean the same here. docs/boosting.md has
    the others, and what "auto" chooses.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseBoosting._parameter_constraints,
        "loss": [
            StrOptions({"squared_error", "absolute_error", "poisson", "gamma", "quantile"}),
            callable,
        ],
        "quantile": [Interval(Real, 0, 1, closed="both"), None],
    }

    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float | str = "auto",
        max_iter: int | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int | str = "auto",
        l2_regularization: float | str = "auto",
        max_features: float | str = "auto",
        subsample: float = 1.0,
        max_bins: int | None = 255,
        categorical_features: Any = "from_dtype",
        regularize_levels: bool = True,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        random_state: Any = None,
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | int | str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma")
        return tags

    def _loss_for(self, data: TrainingSet) -> Loss:
        from jtree.boosting.losses import Loss

        return Loss.of_values(self.loss, self.quantile)

    def _expected(self, raw: Array) -> Array:
        return apply_link(self.ensemble_.link, raw, self.n_jobs)[:, 0]

    def predict(self, X: Any) -> Array:
        if is_dask(X):
            return lazily(self, "predict", X)
        return self._expected(self._raw_predict(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        yield from map(self._expected, self._staged_raw(X))
