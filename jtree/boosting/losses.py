"""What a loss asks of the host: checked targets, a baseline, units, and a user's own function."""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jtree.boosting.quantiles import quantile_of
from jtree.devices import class_sizes, on_host, sum_of
from jtree.ensembles.links import Link
from jtree_kernels.contract import Array
from jtree_kernels.rule.boosting import interface as kinds
from jtree_kernels.rule.boosting.interface import Objective

_REGRESSIONS: dict[str, tuple[int, Link]] = {
    "squared_error": (kinds.SQUARED, "identity"),
    "absolute_error": (kinds.PINBALL, "identity"),
    "quantile": (kinds.PINBALL, "identity"),
    "poisson": (kinds.POISSON, "log"),
    "gamma": (kinds.GAMMA, "log"),
}
_OF_SKLEARN = {  # its loss objects, which it takes in place of names
    "HalfSquaredError": "squared_error",
    "AbsoluteError": "absolute_error",
    "PinballLoss": "quantile",
    "HalfPoissonLoss": "poisson",
    "HalfGammaLoss": "gamma",
    "HalfBinomialLoss": "log_loss",
    "HalfMultinomialLoss": "log_loss",
}
_LEAST_SHARE = 2.0**-52  # of a class that no trained row has


def _unit_for(size: float) -> float:
    return math.ldexp(1.0, -min(max(math.frexp(size)[1], -1000), 1000))


def mean_of(numbers: Array, weights: Array | None = None) -> float:
    """As `np.average`, on any device."""
    if weights is None:
        return sum_of(numbers) / numbers.size
    return sum_of(numbers * weights) / sum_of(weights)


def _named(loss: Any, known: Container[str]) -> Any:
    """The name of one of scikit-learn's loss objects; any other loss as it is."""
    if not hasattr(loss, "gradient_hessian"):
        return loss
    if (name := _OF_SKLEARN.get(type(loss).__name__, "")) not in known:
        raise ValueError(
            f"This model has no {type(loss).__name__}. Pass loss as a function from targets and "
            "raw scores to gradients and Hessians."
        )
    return name


class Given(NamedTuple):
    gradients: Array  # (scores, rows)
    hessians: Array
    objective: Objective


@dataclass(frozen=True)
class Loss:
    kind: int
    link: Link
    n_scores: int = 1
    quantile: float = 0.5
    factor: float = 1.0  # the user's loss over the kernels'
    function: Callable[[Array, Array], Any] | None = None

    @classmethod
    def of_classes(cls, loss: Any, n_classes: int) -> Loss:
        link: Link = "softmax" if n_classes > 2 else "logit"
        if callable(_named(loss, ["log_loss"])):
            return cls(kinds.GIVEN, link, n_classes if n_classes > 2 else 1, function=loss)
        return cls(kinds.SOFTMAX, link, n_classes) if n_classes > 2 else cls(kinds.LOGISTIC, link)

    @classmethod
    def of_values(cls, loss: Any, quantile: float | None) -> Loss:
        quantile = getattr(getattr(loss, "closs", None), "quantile", quantile)
        if callable(loss := _named(loss, _REGRESSIONS)):
            return cls(kinds.GIVEN, "identity", function=loss)
        if loss != "quantile":
            return cls(*_REGRESSIONS[loss], factor=2.0 if loss == "absolute_error" else 1.0)
        if quantile is None or not 0 < quantile < 1:
            raise ValueError(
                f"loss='quantile' needs a quantile between 0 and 1, but quantile={quantile}."
            )
        return cls(*_REGRESSIONS[loss], quantile=float(quantile))

    @property
    def takes_quantiles(self) -> bool:
        """Of each leaf's residuals, as its value."""
        return self.kind == kinds.PINBALL

    def check(self, targets: Array, is_trained_on: bool = True) -> None:
        if self.kind == kinds.GAMMA and targets.min() <= 0:
            raise ValueError("loss='gamma' requires strictly positive y.")
        if self.kind == kinds.POISSON and (
            targets.min() < 0 or (is_trained_on and not targets.any())
        ):
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")

    def baseline(self, targets: Array, weights: Array | None) -> Array:
        """The best constant scores. A user's function starts from 0, as it gives no loss."""
        if self.kind == kinds.GIVEN:
            return np.zeros(self.n_scores)
        if self.takes_quantiles:
            return np.array([quantile_of(targets.copy(), weights, self.quantile)])
        if self.kind in (kinds.LOGISTIC, kinds.SOFTMAX):
            sizes = class_sizes(targets, weights, max(self.n_scores, 2))
            logs = np.array([math.log(max(size / sizes.sum(), _LEAST_SHARE)) for size in sizes])
            return logs - logs.mean() if self.kind == kinds.SOFTMAX else np.diff(logs)
        least = float(targets.min())  # so that equal targets are their own mean
        mean = least + mean_of(targets - least, weights)
        return np.array([mean if self.link == "identity" else math.log(mean)])

    def objective(self, targets: Array, heaviest: float) -> Objective:
        size = float(targets.max() - targets.min()) if self.kind == kinds.SQUARED else 1.0
        size = float(targets.max()) if self.kind == kinds.POISSON else size
        gradient_unit = _unit_for(size * heaviest)
        hessian_unit = gradient_unit if self.kind == kinds.POISSON else _unit_for(heaviest)
        return Objective(self.kind, self.quantile, gradient_unit, hessian_unit)

    def typical_hessian(self, targets: Array) -> float:
        return mean_of(targets) if self.kind == kinds.POISSON else 1.0

    def call(self, library: Any, targets: Array, scores: Array, heaviest: float) -> Given:
        """The user's function, on arrays of either device. It gets copies, which it may change."""
        assert self.function is not None
        raw = scores[0].copy() if self.n_scores == 1 else scores.T.copy()
        result = self.function(targets.copy(), raw)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("The loss function must return a pair: gradients and Hessians.")
        gradients, hessians = (library.empty(scores.shape, np.float64) for _ in range(2))
        for name, given, out in zip(
            ("gradients", "Hessians"), result, (gradients, hessians), strict=True
        ):
            shape = given.shape if hasattr(given, "shape") else np.shape(given)
            if shape != raw.shape and (name == "gradients" or shape != ()):
                raise ValueError(
                    f"The loss function returned {name} of shape {shape} for raw scores "
                    f"of shape {raw.shape}."
                )
            (out[0] if self.n_scores == 1 else out.T)[...] = given
        extremes = np.abs(gradients).max(), hessians.max(), hessians.min()
        *sizes, least = (float(on_host(each)) for each in extremes)
        if not (math.isfinite(sum(sizes)) and least >= 0):
            raise ValueError(
                "The loss function must return finite gradients, and finite Hessians that are not "
                "negative. Where a loss is not convex, return a positive bound in their place."
            )
        units = (_unit_for(size * heaviest) for size in sizes)
        return Given(gradients, hessians, Objective(kinds.GIVEN, 0.0, *units))
