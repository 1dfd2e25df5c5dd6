"""The class weights on each side of every feature's threshold, from the stored cells alone."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Sample, SparseCells


def sparse_branch_weights(
    cells: SparseCells, thresholds: Array, sample: Sample, weight_scale: float
) -> Array:
    """(features, 3, classes): left, right and missing. Summed in units, as a histogram is."""
    cells, labels = cells if sample.rows is None else cells[sample.rows], sample.targets[:, 0]
    weights = np.ones(len(labels)) if sample.weights is None else sample.weights
    units, lengths = np.rint(weights * weight_scale).clip(1).astype(np.int64), np.diff(cells.starts)
    branches = np.where(np.isnan(cells.values), 2, cells.values > thresholds[cells.features])
    sums = np.zeros((len(thresholds), 3, sample.n_classes), np.int64)
    totals = np.zeros(sample.n_classes, np.int64)
    np.add.at(sums, (cells.features, branches, labels.repeat(lengths)), units.repeat(lengths))
    np.add.at(totals, labels, units)
    sums[np.arange(len(sums)), (thresholds < 0).astype(np.intp)] += totals - sums.sum(axis=1)
    return sums * (sample.common_weight / weight_scale)
