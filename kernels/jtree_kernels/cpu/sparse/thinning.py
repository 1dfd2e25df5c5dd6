"""A dense table in which most cells of each column are alike, without those cells."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, SparseCells
from jtree_kernels.runtime.intrinsics import at, lesser
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.team import Board, Team, run_jobs
from jtree_kernels.runtime.workspace import PerThread, own, per_thread
from jtree_kernels.table.bin_maps import sampled_rows
from jtree_kernels.table.columns import TILE, read_range, read_rows

_N_SAMPLED = 64  # rows
_CELLS_PER_JOB = 2**18


@inline
def is_usual(value: float, usual: float) -> bool:
    return (value == usual) | ((value != value) & (usual != usual))


@kernel
def _vote(columns: Array, rows: Array, values: Array, usual: Array) -> int:
    """Boyer and Moore's vote finds the value that most rows have, if any. Count the other cells."""
    n_unusual = 0
    for feature in range(len(columns)):
        read_rows(columns[feature], at(rows, 0), len(rows), at(values, 0))
        leader, lead = 0.0, 0
        for value in values:
            leader = value if lead == 0 else leader
            lead += 2 * is_usual(value, leader) - 1
        usual[feature] = leader
        for value in values:
            n_unusual += not is_usual(value, leader)
    return n_unusual


def guess_usual(columns: Array, n_rows: int) -> tuple[Array, float]:
    """From a few rows: each column's usual value, and the share of the cells that have another."""
    rows, usual = sampled_rows(n_rows), np.empty(len(columns))
    rows = rows[:: -(-len(rows) // _N_SAMPLED)].copy()
    return usual, _vote(columns, rows, np.empty(len(rows)), usual) / (len(rows) * len(columns))


@inline
def _thin_rows(
    job: int,
    thread: int,
    columns: Array,
    usual: Array,
    size: int,
    tiles: PerThread,
    out: tuple[Array, Array, Array],
) -> None:
    (cursors, features, values), tile = out, own(tiles, thread)
    end = lesser((job + 1) * size, len(cursors))
    for first_row in range(job * size, end, TILE):
        n, places = lesser(TILE, end - first_row), at(cursors, first_row)
        for feature in range(len(columns)):
            read_range(columns[feature], first_row, n, tile)
            common = usual[feature]
            if len(values) == 0:
                for i in range(n):
                    places[i] += not is_usual(tile[i], common)
                continue
            for i in range(n):
                if not is_usual(tile[i], common) and places[i] < len(values):
                    features[places[i]], values[places[i]] = feature, tile[i]
                    places[i] += 1


@kernel
def _thin(
    board: Board,
    columns: Array,
    usual: Array,
    size: int,
    tiles: PerThread,
    out: tuple[Array, Array, Array],
) -> None:
    """Write each row's cells at its cursor or, without room for any, only count them."""
    run_jobs(board, -(-len(out[0]) // size), _thin_rows, (columns, usual, size, tiles, out))


def thinned(
    columns: Array, usual: Array, n_rows: int, most: float, team: Team
) -> SparseCells | None:
    """None if there are more than `most` unusual cells."""
    starts, tiles = np.zeros(n_rows + 1, np.int64), per_thread(team, TILE, np.float64)
    size = max(TILE, _CELLS_PER_JOB // len(columns))
    _thin(team.board, columns, usual, size, tiles, (starts[1:], np.empty(0, np.int32), np.empty(0)))
    if (n := starts.cumsum(out=starts)[-1]) > most:
        return None
    out = starts[:-1].copy(), np.empty(n, np.int32), np.empty(n)
    _thin(team.board, columns, usual, size, tiles, out)
    return SparseCells(starts, *out[1:], len(columns), False)
