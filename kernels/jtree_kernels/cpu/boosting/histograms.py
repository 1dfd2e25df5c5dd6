"""Summing a node's rows into cells.

The loop is bound by its stores, one per cell, and is fastest while the cells stay in the
first-level cache and their addresses are known early. So a tile of rows is gathered, and then taken
through one strip of features after another.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cpu.boosting.codes import STRIP, DenseCodes
from jtree_kernels.cpu.boosting.lists import BAGGED, END, START, Lists, half_of
from jtree_kernels.cpu.boosting.vectors import add_pair, codes_per_row, copy_row, eight_codes
from jtree_kernels.rule.boosting.gains import Units, row_sums
from jtree_kernels.rule.boosting.records import CELL, GRADIENT, MASS
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser
from jtree_kernels.runtime.jit import by_type, inline, subroutine
from jtree_kernels.runtime.primitives import copy

ROW_TILE = 1024


class Tile(NamedTuple):
    """One thread's scratch."""

    rows: Array
    steps: Array  # (ROW_TILE, CELL): what each row adds
    codes: Array  # ROW_BYTES for each row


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


@inline
def _gather(codes: Pointer, stride: int, summands: Summands, n: int, tile: Tile) -> None:
    derivatives, units = at(summands.derivatives, 0), summands.units
    for i in range(n):
        row, step = np.int64(tile.rows[i]), at(tile.steps, CELL * i)
        copy_row(at(tile.codes, codes_per_row(codes) * i), at(codes, row * stride))
        step[GRADIENT], step[MASS] = row_sums(units, derivatives[2 * row], derivatives[2 * row + 1])


@inline
def _add_strip(cells: tuple, width: int, codes: Pointer, steps: Pointer, n: int) -> None:
    # One counter serves all. With a second, a pointer is spilled, and every address comes late.
    i, end = 0, CELL * n
    while i < end:
        eight = eight_codes(at(codes, codes_per_row(codes) // CELL * i))
        gradient, mass, i = steps[i + GRADIENT], steps[i + MASS], i + CELL
        for k in range(width):
            add_pair(at(cells[k], CELL * eight[k]), gradient, mass)


@subroutine
def _add_any_strip(cells: tuple, width: int, codes: Pointer, steps: Pointer, n: int) -> None:
    """A constant width unrolls the loop over features, and keeps their pointers in registers."""
    if width == STRIP:
        _add_strip(cells, STRIP, codes, steps, n)
    elif width == 7:
        _add_strip(cells, 7, codes, steps, n)
    elif width == 6:
        _add_strip(cells, 6, codes, steps, n)
    elif width == 5:
        _add_strip(cells, 5, codes, steps, n)
    else:
        _add_strip(cells, lesser(width, 4), codes, steps, n)


@inline
def _cells_from(features: Array, first: int, cells: Pointer) -> tuple:
    def of(k: int) -> Pointer:
        return at(cells, CELL * features[lesser(first + k, len(features) - 1)].first_cell)

    return of(0), of(1), of(2), of(3), of(4), of(5), of(6), of(7)


@by_type
def add_piece(
    codes: DenseCodes, summands: Summands, piece: Piece, span: tuple, tile: Tile, cells: Pointer
) -> None:
    """Add to the cells of a span of features, which are whole strips of one panel."""
    (first, end), place = span, (0, piece.start)
    panel, offset = divmod(first, codes.panel_width)
    by_row = at(codes.by_row, panel * codes.n_rows * codes.stride)
    for start in range(piece.start, piece.end, ROW_TILE):
        n = lesser(piece.end - start, ROW_TILE)
        place = list_tile(summands.lists, piece, place, n, tile.rows)
        _gather(by_row, codes.stride, summands, n, tile)
        for feature in range(first, end, codes.strip_width):
            strip = _cells_from(summands.features, feature, cells)
            width = lesser(codes.strip_width, end - feature)
            _add_any_strip(strip, width, at(tile.codes, offset + feature - first), tile.steps, n)


@by_type
def complete_sums(codes: DenseCodes, index: int, cells: Pointer, n: int, total: tuple) -> None:
    """Add to a feature's `n` running sums the rows that `add_piece` left out."""
