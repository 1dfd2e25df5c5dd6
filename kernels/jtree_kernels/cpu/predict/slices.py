"""Dividing a table's rows among threads, in slices of time that keep Ctrl-C prompt.

A row may take nanoseconds or, in a very deep tree, a millisecond. So a kernel that walks rows
watches the clock, and says how far it came.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jtree_kernels.contract import Table
from jtree_kernels.runtime.calls import nanoseconds
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.team import Team

RowWorker = Callable[[int, int], int]  # (start, end) -> the first row that is still to do

_SLICE_NS = 50_000_000
_LEAST_ROWS, _MOST_ROWS = 2500, 2**17  # of a job, for one tree
_CACHED_CELLS = 2**20


@inline
def end_of_slice() -> int:
    return nanoseconds() + _SLICE_NS


def work_on_rows(workers: Sequence[RowWorker], table: Table, n_threads: int) -> None:
    """Every worker does every row. Several take turns on rows while those are in cache."""
    n_rows, n_workers = table.n_rows, len(workers)
    least = _LEAST_ROWS // min(n_workers, 16)
    team = Team(n_threads) if n_rows >= 2 * least else None

    def walk_rows(start: int, end: int) -> None:
        for worker in workers:
            row = start
            while row < end and not (team and team.is_cancelled):
                row = worker(row, end)

    if team:
        most = _MOST_ROWS if n_workers == 1 else max(1024, _CACHED_CELLS // table.n_features)
        most = min(most, _MOST_ROWS, max(2 * least, -(-n_rows // team.n_threads)))
        team.each_range(n_rows, team.job_size(n_rows, _LEAST_ROWS, most), walk_rows)
    else:
        walk_rows(0, n_rows)
