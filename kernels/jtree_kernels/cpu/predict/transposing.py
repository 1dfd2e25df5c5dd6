"""Some of a sparse table's columns, as compressed rows."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, SparseLines
from jtree_kernels.cpu.predict.sparse_rows import checked_index
from jtree_kernels.runtime.intrinsics import lesser, prefetch
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.team import Team

_AHEAD = 16  # cells, whose places are fetched early
_LEAST_CELLS, _LEAST_PER_ROW = 2**16, 24  # of a job; with fewer, threads write to the same lines


@kernel
def _count(columns: SparseLines, features: Array, counts: Array) -> None:
    for feature in features:
        for position in range(columns.starts[feature], columns.starts[feature + 1]):
            counts[np.uint64(checked_index(columns.indices, position, len(counts)))] += 1


@kernel
def _lay_out(places: Array, starts: Array) -> None:
    """Turn the counts of (jobs, rows) into the places of their first cells."""
    starts[0] = n_stored = 0
    for row in range(places.shape[1]):
        for job in range(len(places)):
            places[job, row], n_stored = n_stored, n_stored + places[job, row]
        starts[row + 1] = n_stored


@kernel
def _deal(columns: SparseLines, features: Array, places: Array, rows: SparseLines) -> None:
    last_stored, last_place = len(columns.indices) - 1, len(rows.indices) - 1
    for feature in features:
        for position in range(columns.starts[feature], columns.starts[feature + 1]):
            soon = np.uint32(columns.indices[np.uint64(lesser(position + _AHEAD, last_stored))])
            ahead = places[np.uint64(lesser(np.int64(soon), len(places) - 1))]
            prefetch(rows.indices, ahead)
            prefetch(rows.values, ahead)
            row = np.uint64(checked_index(columns.indices, position, len(places)))
            place = np.uint64(lesser(places[row], last_place))  # X may have changed meanwhile
            rows.indices[place], rows.values[place] = feature, columns.values[np.uint64(position)]
            places[row] += 1


def rows_of(columns: SparseLines, features: Array, n_rows: int, n_threads: int) -> SparseLines:
    """Without the cells of other features."""
    ends, team = (columns.starts[features + 1] - columns.starts[features]).cumsum(), Team(n_threads)
    n_stored = int(ends[-1]) if len(ends) else 0
    n_jobs = max(1, min(team.n_threads, n_stored // max(_LEAST_CELLS, _LEAST_PER_ROW * n_rows)))
    parts = np.split(features, ends.searchsorted(np.arange(1, n_jobs) * n_stored // n_jobs))
    places, starts = np.zeros((n_jobs, n_rows), np.int64), np.empty(n_rows + 1, np.int64)
    team.each(n_jobs, lambda job, thread: _count(columns, parts[job], places[job]))
    _lay_out(places, starts)
    rows = SparseLines(
        starts, np.empty(n_stored, np.int32), np.empty(n_stored, columns.values.dtype)
    )
    team.each(n_jobs, lambda job, thread: _deal(columns, parts[job], places[job], rows))
    return rows
