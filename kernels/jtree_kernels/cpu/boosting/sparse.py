"""A sparse table as codes. Only those that differ from their feature's code of 0 are kept."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.boosting.codes import STRIP, note_crossing
from jtree_kernels.cpu.boosting.histograms import (
    ROW_TILE,
    Piece,
    Summands,
    Tile,
    add_piece,
    complete_sums,
    list_tile,
)
from jtree_kernels.cpu.boosting.lists import Division, close_column, open_column
from jtree_kernels.cpu.boosting.vectors import add_pair
from jtree_kernels.rule.boosting.bins import code_of
from jtree_kernels.rule.boosting.gains import row_sums
from jtree_kernels.rule.boosting.interface import Bins, Part
from jtree_kernels.rule.boosting.records import CELL, GRADIENT, MASS
from jtree_kernels.rule.boosting.sparse_bins import stored_cells
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, prefetch
from jtree_kernels.runtime.jit import inline, kernel, variant

_AHEAD = 4  # rows


class SparseCodes(NamedTuple):
    row_starts: Array
    cells: Array  # uint32, row after row: the cell of a histogram that each entry adds to
    column_starts: Array
    rows: Array  # int32, column after column
    codes: Array  # uint32, likewise
    zero_codes: Array  # per feature
    column: Array  # uint8 per row: scratch, for the feature of a split
    total_cell: int  # after the features': it takes every row
    n_rows: int
    strip_width: int
    panel_width: int
    is_sparse: bool = True


@inline
def _code_of(bins: Bins, feature: Record, value: float) -> int:
    return code_of(at(bins.edges, feature.first_edge), feature.n_bins + 0, value)


@kernel
def _code_rows(
    source: tuple[Array, Array, Array], n_trained: int, bins: Bins, out: SparseCodes, places: Array
) -> None:
    """`source` is compressed rows. Its features are overwritten with those of the kept entries."""
    (starts, features, values), n_kept = source, 0
    for index in range(len(bins.features)):
        out.zero_codes[index] = _code_of(bins, bins.features[index], 0.0)
    for row in range(out.n_rows):
        for i in range(starts[row], starts[row + 1]):
            index, feature = features[i], bins.features[features[i]]
            code = _code_of(bins, feature, values[i])
            if row < n_trained and values.itemsize > 4 and not bins.is_exact:
                note_crossing(bins, feature, values[i], code)
            out.cells[n_kept], features[n_kept] = feature.first_cell + code, index
            is_kept = code != out.zero_codes[index]
            out.column_starts[index + 1] += is_kept
            n_kept += is_kept
        out.row_starts[row + 1] = n_kept
    for index in range(len(bins.features)):
        places[index] = out.column_starts[index]
        out.column_starts[index + 1] += places[index]
    for row in range(out.n_rows):
        for i in range(out.row_starts[row], out.row_starts[row + 1]):
            place = places[features[i]]
            out.rows[place], places[features[i]] = row, place + 1
            out.codes[place] = out.cells[i] - bins.features[features[i]].first_cell


def code_sparse(parts: list[Part], bins: Bins) -> SparseCodes:
    lengths, features, values = stored_cells(parts)
    n_rows, n_features, n_stored = len(lengths), len(bins.features), len(values)
    out = SparseCodes(
        np.zeros(n_rows + 1, np.int64),
        np.empty(n_stored + 1, np.uint32),
        np.zeros(n_features + 1, np.int64),
        np.empty(n_stored, np.int32),
        np.empty(n_stored, np.uint32),
        np.empty(n_features, np.uint32),
        np.zeros(n_rows, np.uint8),
        bins.n_cells,
        n_rows,
        STRIP,
        n_features,
    )
    starts = np.concatenate([[0], lengths.cumsum(dtype=np.int64)])
    source = starts, features, values
    _code_rows(source, parts[0].n_rows, bins, out, np.empty(n_features, np.int64))
    return out


@variant(add_piece, SparseCodes)
def _add_piece(
    codes: SparseCodes, summands: Summands, piece: Piece, span: tuple, tile: Tile, cells: Pointer
) -> None:
    place, derivatives = (0, piece.start), at(summands.derivatives, 0)
    starts, entries = at(codes.row_starts, 0), at(codes.cells, 0)
    for start in range(piece.start, piece.end, ROW_TILE):
        n = lesser(piece.end - start, ROW_TILE)
        place = list_tile(summands.lists, piece, place, n, tile.rows)
        for i in range(n):
            prefetch(entries, starts[tile.rows[lesser(i + _AHEAD, n - 1)]])
            row = np.int64(tile.rows[i])
            gradient, mass = row_sums(
                summands.units, derivatives[2 * row], derivatives[2 * row + 1]
            )
            add_pair(at(cells, CELL * codes.total_cell), gradient, mass)
            for entry in range(starts[row], starts[row + 1]):
                add_pair(at(cells, CELL * np.int64(entries[entry])), gradient, mass)


@variant(complete_sums, SparseCodes)
def _complete_sums(codes: SparseCodes, index: int, cells: Pointer, n: int, total: tuple) -> None:
    last = at(cells, CELL * (n - 1))
    gradient, mass = total[GRADIENT] - last[GRADIENT], total[MASS] - last[MASS]
    for code in range(codes.zero_codes[index], n):
        add_pair(at(cells, CELL * code), gradient, mass)


@variant(open_column, SparseCodes)
def _open_column(codes: SparseCodes, division: Division) -> Pointer:
    """The scratch is 0 between splits. It marks the rows that do not go with the zeros."""
    sides, starts = division.sides, at(codes.column_starts, division.feature)
    of_zeros = sides[codes.zero_codes[division.feature]]
    for i in range(starts[0], starts[1]):
        codes.column[codes.rows[i]] = sides[codes.codes[i]] != of_zeros
    sides[0], sides[1] = of_zeros, 1 - of_zeros
    return at(codes.column, 0)


@variant(close_column, SparseCodes)
def _close_column(codes: SparseCodes, feature: int) -> None:
    for i in range(codes.column_starts[feature], codes.column_starts[feature + 1]):
        codes.column[codes.rows[i]] = 0
