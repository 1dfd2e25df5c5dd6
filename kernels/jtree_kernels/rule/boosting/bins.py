"""Choosing each feature's bins. The host does it for either back end."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.boosting.interface import Bins, BoostingRule, Part
from jtree_kernels.rule.boosting.records import FEATURE, LEARNED_GAPS
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, select
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.team import Team
from jtree_kernels.table.columns import TILE, locate_columns, read_rows

_MOST_SAMPLED = 200_000
_SAMPLED_TOGETHER = 16  # features: a cache line of a row


@inline
def between(below: float, above: float) -> float:
    middle = below / 2 + above / 2
    return (middle if below <= middle < above else below) + 0.0


@inline
def code_of(edges: Pointer, n_bins: int, value: float) -> int:
    """The first bin whose edge is not below the value, or else the last. A gap's is after that."""
    code, n = 0, n_bins
    while n > 1:
        half = n >> 1
        code, n = select(edges[code + half - 1] < value, code + half, code), n - half
    return select(value != value, n_bins, code)


@subroutine
def _find_runs(sample: Pointer, n: int, ends: Pointer) -> int:
    """Where each run of equal values ends; return how many there are."""
    n_runs = 0
    for i in range(n - 1):
        ends[n_runs] = i + 1
        n_runs += sample[i] != sample[i + 1]
    ends[n_runs] = n
    return n_runs + 1


@subroutine
def cut_runs(values: Pointer, ends: Pointer, n_runs: int, max_bins: int, edges: Pointer) -> int:
    """Divide ascending distinct values, with `ends[i]` rows up to the ith; return the bins' number.

    A value that would fill a bin gets its own, and the others divide the remaining bins evenly.
    """
    full, n_heavy, rows_left, start = ends[n_runs - 1] / max_bins, 0, 0, 0
    for run in range(n_runs):
        size, start = ends[run] - start, ends[run]
        n_heavy, rows_left = n_heavy + (size >= full), rows_left + size * (size < full)
    n_bins, n_held, start = 0, 0, 0
    for run in range(n_runs - 1):
        size, following, start = ends[run] - start, ends[run + 1] - ends[run], ends[run]
        n_heavy, n_held = n_heavy - (size >= full), n_held + size * (size < full)
        n_open = max_bins - n_bins
        is_even = (n_held + following / 2) * (n_open - n_heavy) > rows_left
        if n_open > 1 and (is_even or size >= full or following >= full or n_runs - run <= n_open):
            edges[n_bins] = between(values[run], values[run + 1])
            n_bins, rows_left, n_held = n_bins + 1, rows_left - n_held, 0
    edges[n_bins] = np.inf
    return n_bins + 1


@kernel
def _read_samples(columns: Array, rows: Array, start: int, samples: Array) -> None:
    """Into each feature's row of `samples`, from `start` on."""
    for first in range(0, len(rows), TILE):
        n = lesser(TILE, len(rows) - first)
        for feature in range(len(columns)):
            out = at(samples, feature * samples.shape[1] + start + first)
            read_rows(columns[feature], at(rows, first), n, out)


@kernel
def _cut_samples(samples: Array, ends: Array, edges: Array, n_bins: Array) -> None:
    """Each sample is sorted, with its gaps last."""
    (n_features, length), max_bins = samples.shape, edges.shape[1]
    for feature in range(n_features):
        sample, n = at(samples, feature * length), length
        while n > 1 and sample[n - 1] != sample[n - 1]:
            n -= 1
        n_runs = _find_runs(sample, n, at(ends, 0))
        for run in range(n_runs):
            sample[run] = sample[ends[run] - 1]
        own = at(edges, feature * max_bins)
        n_bins[feature] = cut_runs(sample, at(ends, 0), n_runs, max_bins, own)


def sampled_rows(part: Part) -> Array:
    """Evenly spread, with a jitter so that periodic rows do not fool the sample."""
    places = np.arange(min(part.n_rows, _MOST_SAMPLED), dtype=np.int32)
    if len(places) < part.n_rows:
        spread = (places + places * 0.6180339887 % 1) * (part.n_rows / len(places))
        places = spread.astype(np.int32)
    return places if part.rows is None else part.rows.take(places)


def _listed_rows(part: Part) -> Array:
    return np.arange(part.n_rows, dtype=np.int32) if part.rows is None else part.rows


def _sorted_together(n_features: int, n_rows: int, team: Team) -> int:
    least = 2**14 // n_rows
    return team.job_size(n_features, least, max(_SAMPLED_TOGETHER * 2**15 // n_rows, least, 1))


def choose_bins(sample: Part, rule: BoostingRule, team: Team) -> Bins:
    """From rows of a table on the host."""
    columns, n_features, max_bins = locate_columns(sample.table), len(rule.trends), rule.max_bins
    assert max_bins is not None
    edges, n_bins = np.empty((n_features, max_bins)), np.empty(n_features, np.int64)

    def choose(start: int, end: int) -> None:
        samples = np.empty((end - start, sample.n_rows))
        _read_samples(columns[start:end], _listed_rows(sample), 0, samples)
        samples.sort()
        _cut_samples(
            samples, np.empty(sample.n_rows, np.int64), edges[start:end], n_bins[start:end]
        )

    team.each_range(n_features, _sorted_together(n_features, sample.n_rows, team), choose)
    kept = edges[np.arange(max_bins) < n_bins[:, None]]
    return describe_bins(kept, n_bins, sample.table.n_levels, rule)


def bin_each_value(
    parts: list[Part], rule: BoostingRule, most_bins: float, team: Team
) -> Bins | None:
    """Of tables on the host. None as soon as there are too many.

    What gaps count as is a value too, and so is 0, as in any column of a sparse table.
    """
    n_features, n_rows = len(rule.trends), sum(part.n_rows for part in parts)
    sources = [(locate_columns(part.table), _listed_rows(part)) for part in parts]
    further = np.column_stack([rule.gap_values, np.zeros(n_features)])
    edges: dict[int, Array] = {}
    n_bins = np.zeros(n_features, np.int64)

    def find(start: int, end: int) -> None:
        if n_bins.sum() > most_bins:
            return
        values = np.empty((end - start, n_rows + further.shape[1]))
        values[:, n_rows:], first = further[start:end], 0
        for columns, rows in sources:
            _read_samples(columns[start:end], rows, first, values)
            first += len(rows)
        values.sort()
        is_new = np.ones(values.shape, np.bool_)
        np.greater(values[:, 1:], values[:, :-1], out=is_new[:, 1:])
        edges[start], n_bins[start:end] = values[is_new], [*map(np.count_nonzero, is_new)]

    team.each_range(n_features, _sorted_together(n_features, n_rows, team), find)
    if n_bins.sum() > most_bins:
        return None
    in_order = np.concatenate([edges[start] for start in sorted(edges)])
    return describe_bins(in_order, n_bins, parts[0].table.n_levels, rule)


def describe_bins(edges: Array, n_edges: Array, n_levels: Array, rule: BoostingRule) -> Bins:
    """A categorical feature's bins are its levels, whatever its edges."""
    features = np.zeros(len(n_edges), FEATURE)
    features["is_categorical"], features["trend"] = n_levels > 0, rule.trends
    n_bins: Array = np.where(n_levels > 0, n_levels, n_edges)
    features["n_bins"] = n_bins
    features["first_edge"], features["gap_code"] = n_edges.cumsum() - n_edges, LEARNED_GAPS
    # Padded, lest the commonest cells of all features compete for one set of the cache.
    n_cells = n_bins + 1 + 4 * (n_bins > 250)
    features["first_cell"] = n_cells.cumsum() - n_cells
    for feature in np.flatnonzero(~np.isnan(rule.gap_values)):
        own = edges[features["first_edge"][feature] :][: n_edges[feature]]
        features["gap_code"][feature] = own.searchsorted(rule.gap_values[feature])
    return Bins(features, edges + 0.0, np.zeros(len(edges), np.bool_), rule.max_bins is None)
