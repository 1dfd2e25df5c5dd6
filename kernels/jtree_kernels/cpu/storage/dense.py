"""Coding every cell once, in two layouts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.storage.coding import Coding
from jtree_kernels.runtime.board import Board, run_jobs
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    atomic_max,
    bit_length,
    bits_of,
    greater,
    lesser,
    nearest,
    own,
    pointers,
    select,
    shift_right,
)
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.primitives import ordered_bits
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace
from jtree_kernels.table.bin_maps import (
    BIN_MAP,
    COARSE_MISSING,
    CODE_BITS,
    INTERPOLATED,
    LISTED,
    MAX_LISTED,
    N_BUCKETS,
    BinMaps,
    coarse_code,
    interpolate,
    locate,
)
from jtree_kernels.table.columns import TILE, read_range

_GROUP = 32  # features coded together: a cache line of codes
_MEMO_BITS = 12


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
    values: Array
    positions: Array
    memos: Array  # per feature of a group: (a value's bits, its two codes), placed by a hash


@subroutine
def _both_codes(bin_map: Record, edges: Pointer, value: float, extremes: Pointer) -> int:
    """A listed feature's coarse code << 16 | its code."""
    code, n_bins = 0, bin_map.missing_code
    if value != value:
        return COARSE_MISSING << 16 | n_bins
    while n_bins > 1:
        half = n_bins >> 1
        code += select(edges[code + half - 1] < value, half, 0)
        n_bins -= half
    key = ordered_bits(value)
    if key > extremes[2 * code]:
        atomic_max(extremes, 2 * code, key)
    if ~key > extremes[2 * code + 1]:
        atomic_max(extremes, 2 * code + 1, ~key)
    return coarse_code(code, bin_map.missing_code, bin_map.coarse_shift) << 16 | code


@inline
def _memo_bits(bin_map: Record) -> int:
    return lesser(bit_length(bin_map.missing_code) + 3, _MEMO_BITS)


@inline
def _code_tile(
    column: Record, feature: int, start: int, n: int, maps: BinMaps, out: Binned, scratch: _Scratch
) -> None:
    """Each loop writes both codes, as the look-ups in it would not vectorise anyway."""
    bin_map, values, n_features = maps.maps[feature], scratch.values, len(maps.maps)
    missing_code, shift = bin_map.missing_code, bin_map.coarse_shift
    coarse = at(out.coarse, feature * out.n_rows + start)
    by_row = at(out.codes, start * n_features + feature)
    edges, extremes = (
        at(maps.edges, feature * MAX_LISTED),
        at(out.extremes, 2 * feature * MAX_LISTED),
    )
    memo = at(scratch.memos, feature % _GROUP * 2 << _MEMO_BITS if bin_map.kind == LISTED else 0)
    read_range(column, start, n, values)
    if bin_map.kind == INTERPOLATED:
        buckets = at(maps.buckets, feature * N_BUCKETS)
        locate(bin_map, values, n, scratch.positions)
        for i in range(n):
            by_row[i * n_features] = code = interpolate(buckets, scratch.positions[i])
            coarse[i] = code >> CODE_BITS - 8
    elif bin_map.kind == LISTED and bin_map.span:  # whole numbers index their memo
        lowest, span, positions = bin_map.centre, bin_map.span, scratch.positions
        for i in range(n):
            above = np.int32(lesser(greater(values[i] - lowest, 0.0), float(span)))
            positions[i] = select(above + lowest == values[i], above, np.int32(span))
        for i in range(n):
            both = memo[positions[i]]
            if both < 0:
                both = _both_codes(bin_map, edges, values[i], extremes)
                memo[positions[i]] = both if positions[i] < span else -1
            by_row[i * n_features], coarse[i] = both & 0xFFFF, both >> 16
    elif bin_map.kind == LISTED:  # a search per distinct value, not per cell
        dropped = 64 - _memo_bits(bin_map)
        for i in range(n):
            bits = bits_of(values[i])
            mixed = np.uint64(bits ^ bits >> 32) * np.uint64(0x9E3779B97F4A7C15)
            k = 2 * shift_right(np.int64(mixed), dropped)
            if memo[k] != bits:
                memo[k], memo[k + 1] = bits, _both_codes(bin_map, edges, values[i], extremes)
            both = memo[k + 1]
            by_row[i * n_features], coarse[i] = both & 0xFFFF, both >> 16
    else:
        for i in range(n):
            code = nearest(select(values[i] != values[i], float(missing_code), values[i]))
            by_row[i * n_features], coarse[i] = code, coarse_code(code, missing_code, shift)


@inline
def _code_block(
    job: int, thread: int, columns: Array, maps: BinMaps, out: Binned, size: int, shared: _Scratch
) -> None:
    """A group of features in a block of `size` rows."""
    group, block = divmod(job, -(-out.n_rows // size))
    end_row, scratch = lesser((block + 1) * size, out.n_rows), own(shared, thread)
    end_feature = lesser((group + 1) * _GROUP, len(columns))
    for feature in range(group * _GROUP, end_feature):
        bin_map = maps.maps[feature]
        if bin_map.kind == LISTED:
            memo = at(scratch.memos, feature % _GROUP * 2 << _MEMO_BITS)
            missing = COARSE_MISSING << 16 | bin_map.missing_code
            for k in range(bin_map.span + 1):
                memo[k] = -1
            for k in range(0 if bin_map.span else 1 << _memo_bits(bin_map)):
                memo[2 * k], memo[2 * k + 1] = -1, missing  # -1 is a NaN
    for start in range(block * size, end_row, TILE):
        n = lesser(TILE, end_row - start)
        for feature in range(group * _GROUP, end_feature):
            _code_tile(columns[feature], feature, start, n, maps, out, scratch)


@kernel
def _code_cells(
    board: Board, columns: Array, maps: BinMaps, out: Binned, size: int, scratch: _Scratch
) -> None:
    n_jobs = -(-out.n_rows // size) * -(-len(columns) // _GROUP)
    run_jobs(board, n_jobs, _code_block, (columns, pointers(maps), pointers(out), size, scratch))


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
    scratch = _Scratch(
        workspace.per_thread(team, TILE, np.float64),
        workspace.per_thread(team, TILE, np.int32),
        workspace.per_thread(team, width * 2 << _MEMO_BITS if n_listed else 0, np.int64),
    )
    _code_cells(team.board, columns, maps, binned, size, scratch)
    seen = extremes[listed, :n_listed]
    maps.maps["is_exact"][listed] = (seen[..., 0] <= ~seen[..., 1]).all(axis=1)
    return binned


@inline
def _transpose_block(job: int, thread: int, codes: Array, size: int, out: Array) -> None:
    (n_rows, n_features), source = codes.shape, at(codes, 0)
    end = lesser((job + 1) * size, n_rows)
    for first in range(job * size, end, TILE):
        for feature in range(n_features):
            target = at(out, feature * n_rows)
            for row in range(first, lesser(first + TILE, end)):
                target[row] = source[row * n_features + feature]


@kernel
def _transpose(board: Board, codes: Array, size: int, out: Array) -> None:
    run_jobs(board, -(-len(codes) // size), _transpose_block, (codes, size, out))


def transposed(codes: Array, team: Team) -> Array:
    out = np.empty(codes.shape[::-1], codes.dtype)
    size = TILE * team.job_size(-(-len(codes) // TILE), 1, 2**15 // codes.shape[1])
    _transpose(team.board, codes, size, out)
    return out
