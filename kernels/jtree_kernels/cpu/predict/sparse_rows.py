"""Two ways to find the cells of sparse rows, whose features may lie in any order and repeat."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import Array, SparseLines
from jtree_kernels.cpu.predict.cells import cell_at, hold_rows, row_bytes
from jtree_kernels.runtime.intrinsics import at, lesser, load, shift_right, with_first
from jtree_kernels.runtime.jit import apart, inline, variant
from jtree_kernels.runtime.lanes import N_LANES, lane_bits, load_lanes
from jtree_kernels.runtime.primitives import clear, pop_bit
from jtree_kernels.trees.structure import read_only

_DAMAGED = "X is a damaged sparse matrix: its indices do not fit its shape."
_CLEARED_BYTES = 64  # in the time that one cell takes to undo


class SearchedRows(NamedTuple):
    """Compressed rows by their numbers. `features` has N_LANES elements at least."""

    starts: Array
    features: Array
    values: Array
    n_features: int
    gaps: Any = True
    masks: Any = None

    def between(self, start: int, end: int) -> SearchedRows:
        return SearchedRows(self.starts[start : end + 1], *self[1:])


def searched_rows(rows: SparseLines, n_features: int) -> SearchedRows:
    features = rows.indices
    if len(features) < N_LANES:
        features = np.concatenate([features, np.zeros(N_LANES, np.int32)])
    return SearchedRows(rows.starts, read_only(features), read_only(rows.values), n_features)


class TiledRows(NamedTuple):
    """By address in a tile that holds a few rows at a time, dense in the tested features."""

    origin: int
    stride: int
    gaps: Any
    masks: Any
    rows: SearchedRows
    slots: Array  # per feature, its column of the tile
    tile: Array  # zeros, but for the rows in `held`
    held: Array  # their start and end


@inline
def checked_index(indices: Array, position: int, limit: int) -> int:
    index = np.int64(np.uint32(indices[np.uint64(position)]))
    if index >= limit:
        raise ValueError(_DAMAGED)
    return index


@inline
def check_features(rows: SearchedRows, start: int, end: int) -> None:
    """For a walk that stays in its arrays whatever they are: this loop takes many at a time."""
    features, highest = at(rows.features, rows.starts[start]), np.uint32(0)
    for position in range(rows.starts[end] - rows.starts[start]):
        highest = np.maximum(highest, np.uint32(features[position]))
    if highest >= rows.n_features:
        raise ValueError(_DAMAGED)


@inline
def _places_of(feature: int, features: Array, start: int, n: int) -> int:
    """A bit for each of `n` stored cells, up to 64, that has this feature."""
    places = 0
    for done in range(0, n, N_LANES):
        first = lesser(start + done, len(features) - N_LANES)
        matches = lane_bits(load_lanes(features, first) == feature)
        places |= matches >> (start + done - first) << done
    return places & shift_right(-1, 64 - n)


@variant(cell_at, SearchedRows)
def _searched_at(cells: Any, row: int, feature: int) -> float:
    total, end = cells.values.dtype.type(0), cells.starts[np.uint64(row + 1)]
    for start in range(cells.starts[np.uint64(row)], end, 64):
        places = _places_of(feature, cells.features, start, lesser(end - start, 64))
        while places:
            place, places = pop_bit(places)
            total += cells.values[np.uint64(start + place)]
    return np.float64(total)


@variant(cell_at, TiledRows)
def _tiled_at(cells: Any, row: int, feature: int) -> float:
    slot = np.int64(cells.slots[np.uint64(feature)])
    return np.float64(load(row + cells.tile.itemsize * slot, cells.tile.dtype.type))


@variant(row_bytes, TiledRows)
def _row_bytes_of_tile(cells: Any) -> int:
    return 0  # the rows have just been written, so are in the cache


@apart
def _refill(rows: SearchedRows, slots: Array, tile: Array, held: Array, start: int) -> None:
    starts, features, width = rows.starts, rows.features, tile.shape[1]
    n_held = (held[1] - held[0]) * width
    if n_held * tile.itemsize < _CLEARED_BYTES * (starts[held[1]] - starts[held[0]]):
        clear(at(tile, 0), n_held)
    else:
        for row in range(held[0], held[1]):
            own = at(tile, (row - held[0]) * width)
            for position in range(starts[row], starts[row + 1]):
                own[slots[np.uint64(checked_index(features, position, len(slots)))]] = 0
    held[0], held[1] = start, lesser(start + len(tile), len(starts) - 1)
    for row in range(start, held[1]):
        own = at(tile, (row - start) * width)
        for position in range(starts[row], starts[row + 1]):
            slot = slots[np.uint64(checked_index(features, position, len(slots)))]
            own[slot] += rows.values[np.uint64(position)]


@variant(hold_rows, TiledRows)
def _hold_in_tile(cells: Any, start: int) -> tuple[Any, int]:
    _refill(cells.rows, cells.slots, cells.tile, cells.held, start)
    return with_first(cells, np.int64(cells.tile.ctypes.data) - start * cells.stride), cells.held[1]
