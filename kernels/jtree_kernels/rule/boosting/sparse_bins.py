"""The bins that a sparse table would get if it were dense, from its stored values alone."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, SparseCells
from jtree_kernels.rule.boosting.bins import Bins, cut_runs, describe_bins
from jtree_kernels.rule.boosting.interface import BoostingRule
from jtree_kernels.runtime.intrinsics import at
from jtree_kernels.runtime.jit import inline, kernel


@kernel
def _deal_to_columns(features: Array, values: Array, places: Array, out: Array) -> None:
    for i in range(len(features)):
        out[places[features[i]]] = values[i]
        places[features[i]] += 1


@inline
def _count(value: float, n: int, runs: tuple[Array, Array], n_runs: int) -> int:
    """Append `n` rows of a value to ascending runs; return how many runs there are."""
    values, ends = runs
    before = ends[n_runs - 1] if n_runs else 0
    n_runs += n_runs == 0 or values[n_runs - 1] != value
    values[n_runs - 1], ends[n_runs - 1] = value, before + n
    return n_runs


@kernel
def _cut_columns(
    starts: Array,
    stored: Array,
    limits: tuple,
    runs: tuple[Array, Array],
    edges: Array,
    n_bins: Array,
) -> None:
    """Each column's stored values are sorted, with its gaps last."""
    (n_rows, max_bins, least_stored), n_edges = limits, 0
    for feature in range(len(n_bins)):
        n_runs, n_stored = 0, starts[feature + 1] - starts[feature]
        n_zeros = n_rows - n_stored
        for i in range(starts[feature], starts[feature + 1] if n_stored >= least_stored else 0):
            if n_zeros and not stored[i] < 0:
                n_runs, n_zeros = _count(0.0, n_zeros, runs, n_runs), 0
            if stored[i] == stored[i]:
                n_runs = _count(stored[i], 1, runs, n_runs)
        if n_zeros or n_runs == 0:
            n_runs = _count(0.0, n_zeros, runs, n_runs)
        own = at(edges, n_edges)
        n_bins[feature] = cut_runs(at(runs[0], 0), at(runs[1], 0), n_runs, max_bins, own)
        n_edges += n_bins[feature]


def choose_sparse_bins(sample: SparseCells, is_whole: bool, rule: BoostingRule) -> Bins:
    """`sample` is our own copy. If it has all rows, columns too empty to split get one bin."""
    n_rows, n_features = sample.shape
    features, order = sample.features.clip(0, n_features - 1), sample.values.argsort()
    starts = np.concatenate([[0], np.bincount(features, minlength=n_features).cumsum()])
    stored, values = np.empty(len(order)), sample.values.take(order).astype(np.float64)
    _deal_to_columns(features.take(order), values, starts.copy(), stored)
    edges, n_bins = np.empty(len(stored) + n_features), np.empty(n_features, np.int64)
    longest = int(np.diff(starts).max()) + 1
    runs = np.empty(longest), np.empty(longest, np.int64)
    limits = n_rows, rule.max_bins, rule.min_rows_leaf * is_whole
    _cut_columns(starts, stored, limits, runs, edges, n_bins)
    return describe_bins(edges[: n_bins.sum()].copy(), n_bins, np.zeros(n_features, np.int32), rule)
