"""Copying some rows' codes out of the table, feature by feature, as *keys*; and their order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.runs import count_below
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, prefetch, select
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.lanes import N_LANES, load_lanes, store_lanes, transpose_eight, where

_TILE = 256  # rows that stay in cache while the features take turns
_AHEAD = 32  # rows
_ANY_CODE = 2**16 - 1


class Codes(NamedTuple):
    """The table's codes, by row or by column."""

    cells: Array
    row_step: int
    feature_step: int


class Keys(NamedTuple):
    """A lane of codes for each feature."""

    cells: Pointer
    stride: int


@inline
def stride_for(n: int) -> int:
    """Of lanes of `n` keys: whole vectors, and an odd number, so that they share no cache set."""
    return (n + 31) & -32 | 16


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


@inline
def rank_by_pairs(keys: Pointer, n: int, missing: int, buckets: Pointer) -> None:
    """A key's bucket is the number of smaller ones, or `n` if it is missing."""
    for first in range(0, n, 2 * N_LANES):
        ranks = count_below(keys, first, n)
        store_lanes(buckets, first, where(load_lanes(keys, first) != missing, ranks, n))


@inline
def codes_around(keys: Pointer, buckets: Pointer, n: int, edge: int) -> tuple[int, int]:
    """The greatest key in the buckets up to `edge`, and the least in those after it."""
    last, first = np.uint16(0), np.uint16(_ANY_CODE)
    for id in range(n):
        is_left = buckets[id] <= np.uint16(edge)
        on_left = select(is_left, keys[id], np.uint16(0))
        on_right = select(is_left, np.uint16(_ANY_CODE), keys[id])
        last = select(on_left > last, on_left, last)
        first = select(on_right < first, on_right, first)
    return last, first
