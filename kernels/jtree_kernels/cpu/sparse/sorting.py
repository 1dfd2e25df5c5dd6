"""A table's unusual cells, sorted once for all the trees grown on it."""

from __future__ import annotations

from functools import partial

import numpy as np

from jtree_kernels.contract import Array, SparseCells
from jtree_kernels.cpu.search.selection import CHANGED
from jtree_kernels.cpu.sparse.lists import Cells, Listed, Ordering, new_ordering, sort_list
from jtree_kernels.cpu.sparse.thinning import is_usual
from jtree_kernels.runtime.intrinsics import at, own
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.memory import require_memory
from jtree_kernels.runtime.team import Board, Team, run_jobs
from jtree_kernels.runtime.workspace import per_thread

_CELL_BYTES = 36  # by row, by column, and in the root's lists
_CELLS_PER_JOB = 2**16


@kernel
def _copy_rows(starts: Array, features: Array, values: Array, cells: Cells) -> bool:
    """Leave out usual values, and count by column. Return whether the features are in order."""
    n, counts, n_features = 0, at(cells.column_starts, 1), len(cells.column_starts) - 1
    for row in range(len(starts) - 1):
        cells.row_starts[row], previous = n, -1
        for cell in range(starts[row], starts[row + 1]):
            feature, value = features[cell], values[cell]
            if not previous < feature < n_features:
                return False
            cells.features[n], cells.row_values[n], previous = feature, value, feature
            is_listed = not is_usual(value, cells.usual[feature])
            counts[feature] += is_listed
            n += is_listed
    cells.row_starts[-1] = n
    return True


@inline
def _sort_columns(job: int, thread: int, firsts: Array, cells: Cells, scratch: Ordering) -> None:
    for feature in range(firsts[job], firsts[job + 1]):
        start, end = cells.column_starts[feature], cells.column_starts[feature + 1]
        run, values = at(cells.column_words, start), at(cells.column_values, start)
        sort_list(Listed(run, end - start, values, cells.usual[feature]), own(scratch, thread))


@kernel
def _list_columns(
    board: Board, cursors: Array, firsts: Array, cells: Cells, scratch: Ordering
) -> None:
    """Job j sorts the features from `firsts[j]` on."""
    for row in range(len(cells.row_starts) - 1):
        for cell in range(cells.row_starts[row], cells.row_starts[row + 1]):
            place = cursors[cells.features[cell]]
            cursors[cells.features[cell]] = place + 1
            cells.column_words[place], cells.column_values[place] = row, cells.row_values[cell]
    run_jobs(board, len(firsts) - 1, _sort_columns, (firsts, cells, scratch))


def sort_cells(stored: SparseCells, usual: Array, team: Team) -> Cells:
    """In arrays of our own, which kernels may trust. Cells that are not stored are `usual`."""
    (n_rows, n_features), n = stored.shape, len(stored.values)
    require_memory(n * _CELL_BYTES, f"Sorting {n:,} non-zeros", "Use fewer rows or features.")
    starts = np.zeros(n_features + 1, np.int64)
    by_row = np.empty(n_rows + 1, np.int64), np.empty(n, np.int32), np.empty(n)
    cells = Cells(usual, *by_row, starts, np.empty(n, np.int64), np.empty(n))
    if not _copy_rows(stored.starts, stored.features, stored.values, cells):
        raise RuntimeError(CHANGED)
    scratch = new_ordering(int(starts.max()), partial(per_thread, team))
    starts.cumsum(out=starts)
    firsts = np.append(starts[:-1].searchsorted(np.arange(0, n, _CELLS_PER_JOB)), n_features)
    _list_columns(team.board, starts.copy(), firsts, cells, scratch)
    return cells
