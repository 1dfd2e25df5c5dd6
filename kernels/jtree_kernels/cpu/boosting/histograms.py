"""Summing a node's rows into cells.

The loop is bound by its stores, one per cell, and is fastest while the cells stay in the
first-level cache. So a tile of rows is taken through one strip of features after another, while the
next tile is fetched from memory.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cpu.boosting.codes import PANEL, STRIP, DenseCodes
from jtree_kernels.cpu.boosting.lists import BAGGED, END, START, Lists, half_of
from jtree_kernels.cpu.boosting.vectors import add_pair
from jtree_kernels.rule.boosting.gains import Units, row_sums
from jtree_kernels.rule.boosting.records import CELL, GRADIENT, MASS
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, prefetch
from jtree_kernels.runtime.jit import by_type, inline, subroutine
from jtree_kernels.runtime.primitives import copy

ROW_TILE = 1024


class Tiles(NamedTuple):
    """One thread's scratch."""

    rows: Array  # (2, ROW_TILE): this tile's and the next one's
    steps: Array  # (ROW_TILE, CELL): what each row adds


class Piece(NamedTuple):
    """The rows from `start` to `end` of a node, counted through its shards."""

    node: int
    depth: int
    start: int
    end: int


class Summands(NamedTuple):
    codes: Any
    features: Array
    lists: Lists
    derivatives: Array  # (rows, 2)
    units: Units


@subroutine
def list_tile(lists: Lists, piece: Piece, place: tuple[int, int], n: int, out: Pointer) -> tuple:
    """Copy `n` rows from a place, which is a shard and a count from there; return the next one."""
    (shard, skipped), rows, n_listed = place, half_of(lists, piece.depth), 0
    while n_listed < n:
        span = lists.spans[piece.node, shard, BAGGED]
        n_here = span[END] - span[START] - skipped
        if n_here <= 0:
            shard, skipped = shard + 1, -n_here
            continue
        n_here = lesser(n_here, n - n_listed)
        copy(at(out, n_listed), at(rows, span[START] + skipped), n_here)
        n_listed, skipped = n_listed + n_here, skipped + n_here
    return shard, skipped


@subroutine
def write_steps(units: Units, derivatives: Pointer, rows: Pointer, n: int, steps: Pointer) -> None:
    for i in range(n):
        pair = at(derivatives, 2 * np.int64(rows[i]))
        steps[CELL * i + GRADIENT], steps[CELL * i + MASS] = row_sums(units, pair[0], pair[1])


class _Strip(NamedTuple):
    codes: Pointer
    stride: int
    cells: tuple  # a pointer for each feature
    ahead: int  # the address of an array of which the next tile's rows are fetched...
    ahead_stride: int  # ...and its bytes per row


@inline
def _add_strip(strip: _Strip, width: int, tile: Tiles, following: Pointer, n: int) -> None:
    for i in range(n):
        prefetch(strip.ahead, np.int64(following[i]) * strip.ahead_stride)
        codes = at(strip.codes, np.int64(tile.rows[i]) * strip.stride)
        gradient, mass = tile.steps[CELL * i + GRADIENT], tile.steps[CELL * i + MASS]
        for k in range(width):
            add_pair(at(strip.cells[k], CELL * np.int64(codes[k])), gradient, mass)


@subroutine
def _add_any_strip(strip: _Strip, width: int, tile: Tiles, following: Pointer, n: int) -> None:
    """A constant width unrolls the loop over features, and keeps their pointers in registers."""
    if width == STRIP:
        _add_strip(strip, STRIP, tile, following, n)
    elif width == 7:
        _add_strip(strip, 7, tile, following, n)
    elif width == 6:
        _add_strip(strip, 6, tile, following, n)
    elif width == 5:
        _add_strip(strip, 5, tile, following, n)
    elif width == 4:
        _add_strip(strip, 4, tile, following, n)
    elif width == 3:
        _add_strip(strip, 3, tile, following, n)
    else:
        _add_strip(strip, lesser(width, 2), tile, following, n)


@inline
def _cells_from(features: Array, first: int, cells: Pointer) -> tuple:
    def of(k: int) -> Pointer:
        return at(cells, CELL * features[lesser(first + k, len(features) - 1)].first_cell)

    return of(0), of(1), of(2), of(3), of(4), of(5), of(6), of(7)


@by_type
def add_piece(
    codes: DenseCodes, summands: Summands, piece: Piece, span: tuple, tiles: Tiles, cells: Pointer
) -> None:
    """Add to the cells of a span of features, which are whole strips of one panel."""
    (first, end), lists, derivatives = span, summands.lists, summands.derivatives
    panel, offset = divmod(first, PANEL * codes.strip_width)
    panel_start = panel * codes.n_rows * codes.stride
    rows, following = tiles.rows, at(tiles.rows, ROW_TILE)
    n_left = piece.end - piece.start
    place = list_tile(lists, piece, (0, piece.start), lesser(n_left, ROW_TILE), rows)
    while n_left > 0:
        n = lesser(n_left, ROW_TILE)
        n_left -= n
        place = list_tile(lists, piece, place, lesser(n_left, ROW_TILE), following)
        write_steps(summands.units, at(derivatives, 0), rows, n, tiles.steps)
        for feature in range(first, end, codes.strip_width):
            # The strips take turns to fetch codes and derivatives.
            ahead = np.int64(codes.by_row.ctypes.data) + panel_start, codes.stride
            if (feature - first) // codes.strip_width & 1:
                ahead = np.int64(derivatives.ctypes.data), 8
            own_codes = at(codes.by_row, panel_start + offset + feature - first)
            own_cells = _cells_from(summands.features, feature, cells)
            strip = _Strip(own_codes, codes.stride, own_cells, ahead[0], ahead[1])
            width = lesser(codes.strip_width, end - feature)
            _add_any_strip(strip, width, Tiles(rows, tiles.steps), following if n_left else rows, n)
        rows, following = following, rows
