"""Copying some rows' codes out of the table, feature by feature, as *keys*."""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import Array
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, prefetch
from jtree_kernels.runtime.jit import subroutine
from jtree_kernels.runtime.lanes import N_LANES, transpose_eight

_TILE = 256  # rows that stay in cache while the features take turns
_AHEAD = 32  # rows


class Codes(NamedTuple):
    """The table's codes, by row or by column."""

    cells: Array
    row_step: int
    feature_step: int


class Keys(NamedTuple):
    """A lane of codes for each feature."""

    cells: Pointer
    stride: int


@subroutine
def read_keys(
    codes: Codes, features: Pointer, n_lanes: int, rows: Pointer, n: int, out: Keys
) -> None:
    """Of any features."""
    (cells, row_step, step), (keys, stride) = codes, out
    for start in range(0, n, _TILE):
        own, size = at(rows, start), lesser(_TILE, n - start)
        for lane in range(n_lanes):
            source, target = at(cells, features[lane] * step), at(keys, lane * stride + start)
            if n > _TILE and (lane == 0 or step > 1):
                for i in range(start + _TILE, lesser(start + 2 * _TILE, n)):
                    prefetch(source, rows[i] * row_step)
            for first in range(0, size & -4, 4):
                for i in range(4):
                    target[first + i] = source[own[first + i] * row_step]
            for i in range(size & -4, size):
                target[i] = source[own[i] * row_step]


@subroutine
def read_neighbours(
    codes: Codes, features: Pointer, n_lanes: int, rows: Pointer, n: int, out: Keys
) -> None:
    """Of features that follow each other. Squares at the edges overlap the ones before."""
    if lesser(n_lanes, n) < N_LANES:
        read_keys(codes, features, n_lanes, rows, n, out)
        return
    cells, row_step = at(codes.cells, features[0]), codes.row_step
    for first in range(0, n, N_LANES):
        i, ahead = lesser(first, n - N_LANES), at(rows, lesser(first + _AHEAD, n - N_LANES))
        for k in range(N_LANES):
            prefetch(cells, ahead[k] * row_step)
            prefetch(cells, ahead[k] * row_step + n_lanes - 1)
        for first_lane in range(0, n_lanes, N_LANES):
            lane = lesser(first_lane, n_lanes - N_LANES)
            target = at(out.cells, lane * out.stride + i)
            transpose_eight(at(cells, lane), at(rows, i), row_step, target, out.stride)
