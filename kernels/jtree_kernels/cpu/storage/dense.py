"""Coding every cell once, in two layouts."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.storage.coding import Coding
from jtree_kernels.cpu.storage.listing import (
    Listed,
    Memo,
    forget_codes,
    look_up_codes,
    memo_of,
    new_memos,
)
from jtree_kernels.runtime.board import Board, run_in_ranges
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    lesser,
    own,
    pointers,
    select,
)
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.lanes import (
    N_LANES,
    lane_bits,
    load_lanes,
    store_lanes,
    transpose_eight,
)
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace
from jtree_kernels.table.bin_maps import (
    BIN_MAP,
    INTERPOLATED,
    LISTED,
    MAX_LISTED,
    N_BUCKETS,
    BinMaps,
    Coder,
    coarse_code,
    coarse_codes,
    interpolate,
    new_coder,
)
from jtree_kernels.table.columns import TILE, prefetch_cell, read_range

_GROUP = 32  # features coded together: a cache line of codes


class Binned(NamedTuple):
    codes: Array  # (rows, features) uint16: a histogram reads whole rows
    coarse: Array  # (features, rows) uint8: finding a bin's rows reads one feature
    maps: Array
    extremes: Array
    n_rows: int

    @property
    def coding(self) -> Coding:
        return Coding(self.maps, self.extremes)


# For a table too small to repay binning. Kernels get the same types, so they compile only once.
UNBINNED = Binned(
    np.empty((0, 0), np.uint16),
    np.empty((0, 0), np.uint8),
    np.empty(0, BIN_MAP),
    np.empty((0, 0, 2), np.int64),
    0,
)


class _Scratch(NamedTuple):
    coder: Coder
    keys: Array  # a tile's codes, by feature of the group
    memos: Memo


@inline
def _code_tile(feature: int, n: int, maps: BinMaps, out: Binned, scratch: _Scratch) -> None:
    """From the coder's values to the feature's keys."""
    bin_map, lane, coder = maps.maps[feature], feature % _GROUP, scratch.coder
    codes, missing = at(scratch.keys, lane * TILE), float(bin_map.missing_code)
    if bin_map.kind == INTERPOLATED:
        interpolate(bin_map, at(maps.buckets, feature * N_BUCKETS), n, coder, codes)
    elif bin_map.kind == LISTED:
        first = feature * MAX_LISTED
        listed = Listed(at(maps.edges, first), at(out.extremes, 2 * first))
        look_up_codes(bin_map, listed, n, coder, memo_of(scratch.memos, lane), codes)
    else:
        for i in range(n):
            codes[i] = np.int32(
                select(coder.values[i] != coder.values[i], missing, coder.values[i])
            )


@inline
def _store_column(bin_map: Record, codes: Pointer, n: int, coarse: Pointer) -> None:
    missing_code, shift, gaps = bin_map.missing_code, bin_map.coarse_shift, 0
    for i in range(0, n & -16, 16):
        store_lanes(coarse, i, coarse_codes(load_lanes(codes, i), missing_code, shift))
        gaps |= lane_bits(load_lanes(codes, i) == missing_code)
    for i in range(n & -16, n):
        coarse[i] = coarse_code(codes[i], missing_code, shift)
        gaps |= codes[i] == missing_code
    if gaps and not bin_map.has_gaps:  # other threads read this record all the time
        bin_map.has_gaps = 1


@subroutine
def _turn(source: Pointer, step: int, shape: tuple[int, int], out: Pointer, stride: int) -> None:
    """Transpose a matrix. Squares at its edges overlap the ones before."""
    height, width = shape
    if lesser(height, width) < N_LANES:
        for i in range(height):
            for j in range(width):
                out[j * stride + i] = source[i * step + j]
        return
    for left in range(0, width, N_LANES):
        for top in range(0, height, N_LANES):
            i, j = lesser(top, height - N_LANES), lesser(left, width - N_LANES)
            transpose_eight(at(source, i * step + j), None, step, at(out, j * stride + i), stride)


@inline
def _code_block(
    job: int, thread: int, columns: Array, maps: BinMaps, out: Binned, size: int, shared: _Scratch
) -> None:
    """A group of features in a block of `size` rows."""
    group, block = divmod(job, -(-out.n_rows // size))
    end_row, scratch = lesser((block + 1) * size, out.n_rows), own(shared, thread)
    first, end = group * _GROUP, lesser((group + 1) * _GROUP, len(columns))
    for feature in range(first, end):
        if maps.maps[feature].kind == LISTED:
            forget_codes(maps.maps[feature], memo_of(scratch.memos, feature - first))
    n_fetched = -(-TILE // (end - first))  # of the next tile's rows, with each feature
    for start in range(block * size, end_row, TILE):
        n, ahead = lesser(TILE, end_row - start), start + TILE
        for feature in range(first, end):
            for column in range(first, end, 16):  # a cache line of float32
                for row in range(ahead, ahead + n_fetched):
                    prefetch_cell(columns[column], row)
            ahead += n_fetched
            read_range(columns[feature], start, n, scratch.coder.values)
            _code_tile(feature, n, maps, out, scratch)
            codes, coarse = (
                at(scratch.keys, (feature - first) * TILE),
                at(out.coarse, feature * out.n_rows + start),
            )
            _store_column(maps.maps[feature], codes, n, coarse)
        by_row = at(out.codes, start * len(columns) + first)
        _turn(scratch.keys, TILE, (end - first, n), by_row, len(columns))


@kernel
def _code_cells(
    board: Board, columns: Array, maps: BinMaps, out: Binned, size: int, scratch: _Scratch
) -> None:
    n_jobs = -(-out.n_rows // size) * -(-len(columns) // _GROUP)
    run_in_ranges(
        board, n_jobs, _code_block, (columns, pointers(maps), pointers(out), size, scratch)
    )


def bin_table(
    columns: Array, maps: BinMaps, n_rows: int, team: Team, workspace: Workspace
) -> Binned:
    n_features = len(columns)
    extremes = np.empty((n_features, MAX_LISTED, 2), np.int64)
    listed = maps.maps["kind"] == LISTED
    n_listed = maps.maps["missing_code"].max(initial=0, where=listed)
    extremes[listed, :n_listed] = -(2**63)
    codes = workspace.empty((n_rows, n_features), np.uint16)
    coarse = workspace.empty((n_features, n_rows), np.uint8)
    binned = Binned(codes, coarse, maps.maps, extremes, n_rows)
    n_tiles, n_groups = -(-n_rows // TILE), -(-n_features // _GROUP)
    width = min(n_features, _GROUP)
    # A job fills its memos afresh, so even one thread's are long.
    size = TILE * team.job_size(n_tiles * n_groups, 128 // width, 512)
    allocate = partial(workspace.per_thread, team)
    memos = new_memos(width if n_listed else 0, allocate)
    scratch = _Scratch(new_coder(TILE, allocate), allocate(width * TILE, np.uint16), memos)
    _code_cells(team.board, columns, maps, binned, size, scratch)
    seen = extremes[listed, :n_listed]
    maps.maps["is_exact"][listed] = (seen[..., 0] <= ~seen[..., 1]).all(axis=1)
    return binned


@inline
def _transpose_block(job: int, thread: int, codes: Array, size: int, out: Array) -> None:
    (n_rows, n_features), first = codes.shape, job * size
    end = lesser(first + size, n_rows)
    for start in range(first, end, TILE):
        source, n = at(codes, start * n_features), lesser(TILE, end - start)
        _turn(source, n_features, (n, n_features), at(out, start), n_rows)


@kernel
def _transpose(board: Board, codes: Array, size: int, out: Array) -> None:
    run_in_ranges(board, -(-len(codes) // size), _transpose_block, (codes, size, out))


def transposed(codes: Array, team: Team) -> Array:
    out = np.empty(codes.shape[::-1], codes.dtype)
    size = TILE * team.job_size(-(-len(codes) // TILE), 1, 2**15 // codes.shape[1])
    _transpose(team.board, codes, size, out)
    return out
