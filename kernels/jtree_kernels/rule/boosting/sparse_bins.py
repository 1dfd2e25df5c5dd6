"""The bins that a sparse table would get if it were dense, from its stored values alone."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from jtree_kernels.contract import Array, SparseCells
from jtree_kernels.rule.boosting.bins import cut_runs, describe_bins
from jtree_kernels.rule.boosting.interface import Bins, BoostingRule, Part
from jtree_kernels.runtime.intrinsics import at
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.table.columns import column_values


def _compressed(part: Part) -> tuple[Array, Array, Array]:
    if isinstance(cells := part.table.cells, SparseCells):
        cells = cells if part.rows is None else cells[part.rows]
        return np.diff(cells.starts), cells.features, cells.values
    columns = [column_values(part.table, index) for index in range(part.table.n_features)]
    rows = csr_array(np.column_stack(columns))  # of a dense X_val
    return np.diff(rows.indptr), rows.indices, rows.data


def stored_cells(parts: list[Part]) -> tuple[Array, Array, Array]:
    """Copies of each row's number of stored cells, and of their features and values."""
    lengths, features, values = map(np.concatenate, zip(*map(_compressed, parts), strict=True))
    last = parts[0].table.n_features - 1  # another thread may have changed the user's indices
    return lengths, features.clip(0, last, out=features).astype(np.int32, copy=False), values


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


def _sort_columns(features: Array, values: Array, n_features: int) -> tuple[Array, Array]:
    """Where each column starts, and its values in ascending order."""
    starts = np.concatenate([[0], np.bincount(features, minlength=n_features).cumsum()])
    order, stored = values.argsort(), np.empty(len(values))
    ascending = values.take(order).astype(np.float64)
    _deal_to_columns(features.take(order), ascending, starts.copy(), stored)
    return starts, stored


def choose_sparse_bins(sample: Part, least_stored: int, rule: BoostingRule) -> Bins:
    """A column with fewer cells than `least_stored` gets one bin."""
    n_features = sample.table.n_features
    starts, stored = _sort_columns(*stored_cells([sample])[1:], n_features)
    edges, n_bins = np.empty(len(stored) + n_features), np.empty(n_features, np.int64)
    longest = int(np.diff(starts).max()) + 1
    runs = np.empty(longest), np.empty(longest, np.int64)
    _cut_columns(starts, stored, (sample.n_rows, rule.max_bins, least_stored), runs, edges, n_bins)
    return describe_bins(edges[: n_bins.sum()], n_bins, sample.table.n_levels, rule)


def bin_each_stored_value(parts: list[Part], rule: BoostingRule) -> Bins:
    (_, features, values), n_features = stored_cells(parts), len(rule.trends)
    features = np.concatenate([features, np.arange(n_features, dtype=np.int32)])
    with_zeros = np.concatenate([values, np.zeros(n_features, values.dtype)])
    starts, stored = _sort_columns(features, with_zeros, n_features)
    is_new = np.concatenate([[True], stored[1:] > stored[:-1]])
    is_new[starts[:-1]] = True
    n_bins = np.add.reduceat(is_new, starts[:-1], dtype=np.int64)
    return describe_bins(stored[is_new], n_bins, parts[0].table.n_levels, rule)
