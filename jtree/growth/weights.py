"""What weights mean beyond their ratios, and the sizes that float64 can carry through a fit."""

from __future__ import annotations

import numpy as np

from jtree.devices import sum_of
from jtree_kernels.contract import Array, Sample

_LEAST_SPREAD = 1e-150  # of targets, whose squares must not vanish
_LEAST_WEIGHT = 1e-250  # of the heaviest row; the engine's scales end not far below
_COSTS = 1e-300, 1e307  # weight x squared target


def as_counts(weights: Array | None) -> Array | None:
    """For rules that count rows. Weights that average under 1 are no counts, so they average 1."""
    if weights is None or not (n_rows := int(np.count_nonzero(weights))):
        return weights
    if sum_of(weights) / n_rows > 1 - 1e-9:
        return weights
    counts = weights / float(weights.max())  # makes equal weights exactly 1
    return counts * (n_rows / sum_of(counts))


def total_weight(sample: Sample) -> float:
    if sample.weights is None:
        return sample.common_weight * len(sample.targets)
    return sum_of(sample.weights)


def check_weights(weights: Array | None) -> None:
    """Refuse weights that would give wrong splits or importances."""
    heaviest = 1.0 if weights is None else float(weights.max())
    if heaviest == 0:
        raise ValueError("Sample weights must contain at least one non-zero number.")
    if weights is not None and heaviest * len(weights) == np.inf:
        raise ValueError(f"Weights as large as {heaviest:g} overflow when they are summed.")
    if heaviest < _LEAST_WEIGHT:
        raise ValueError(
            f"The largest weight is {heaviest:g}, and the limit is {_LEAST_WEIGHT:g}. Divide the "
            "weights by their largest."
        )


def check_spread(spread: float, total: float) -> None:
    """The same for a regression's targets, which differ by so much and weigh so much in all."""
    if 0 < spread < _LEAST_SPREAD:
        raise ValueError(
            f"The values of y differ by {spread:g} at most, and differences below "
            f"{_LEAST_SPREAD:g} vanish when they are squared. Rescale it."
        )
    if spread and not _COSTS[0] <= total * (spread * spread) <= _COSTS[1]:
        raise ValueError(
            f"The values of y differ by up to {spread:g} and the weights add up to {total:g}, so "
            "the weighted squared error is beyond the range of float64. Rescale y or the weights."
        )
