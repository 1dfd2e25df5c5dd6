"""A dense table as codes: by column to divide rows, and by row to sum them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.boosting.vectors import ROW_BYTES
from jtree_kernels.rule.boosting.interface import Bins, Part
from jtree_kernels.rule.boosting.records import LEAST_FLOAT32
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, nearest, own, select
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import copy
from jtree_kernels.runtime.team import Board, Team, run_jobs
from jtree_kernels.runtime.workspace import Workspace, per_thread
from jtree_kernels.table.columns import FLOAT32, TILE, locate_columns, read_range, read_rows
from jtree_kernels.table.ranks import rank_values

STRIP = 8  # the most features that are summed in one pass: their cells fill the first-level cache
PANEL = 4  # strips of bytes that are stored together, so that a row's codes lie in one cache line


class DenseCodes(NamedTuple):
    by_row: Array  # (panels, rows, stride), and then room for `copy_row` to read on
    by_column: Array  # (features, rows)
    n_rows: int
    strip_width: int  # in features
    panel_width: int
    stride: int
    is_sparse: bool = False


class _Source(NamedTuple):
    columns: Array
    rows: Array  # empty for all
    n_rows: int
    first_row: int  # in the codes


@inline
def note_crossing(bins: Bins, feature: Record, value: float, code: int) -> None:
    """Mark the edges that the value would cross as a float32. Threads only ever write True."""
    rounded = select(abs(value) < LEAST_FLOAT32, np.float32(0), np.float32(value))
    edge = feature.first_edge + code
    if rounded == value or value != value:
        return
    while rounded > bins.edges[edge]:
        bins.needs_float64[edge], edge = True, edge + 1
    while edge > feature.first_edge and rounded <= bins.edges[edge - 1] and rounded < value:
        bins.needs_float64[edge - 1], edge = True, edge - 1


@inline
def _code_tile(
    source: _Source, index: int, start: int, n: int, bins: Bins, values: Pointer, codes: Pointer
) -> None:
    column, feature = source.columns[index], bins.features[index]
    if len(source.rows):
        read_rows(column, at(source.rows, start), n, values)
    else:
        read_range(column, start, n, values)
    if feature.is_categorical:
        for i in range(n):
            codes[i] = nearest(select(values[i] != values[i], float(feature.n_bins), values[i]))
        return
    n_bins = feature.n_bins + 0
    rank_values(values, n, at(bins.edges, feature.first_edge), n_bins, codes)
    for i in range(n):
        codes[i] = select(values[i] != values[i], n_bins, codes[i])
    if column.type != FLOAT32 and source.first_row == 0 and not bins.is_exact:
        for i in range(n):
            note_crossing(bins, feature, values[i], codes[i] + 0)


@inline
def _code_block(
    job: int, thread: int, source: _Source, bins: Bins, out: DenseCodes, size: int, tiles: tuple
) -> None:
    """One panel of `size` rows."""
    (panel, block), (values, codes) = divmod(job, -(-source.n_rows // size)), own(tiles, thread)
    first, end_row = panel * out.panel_width, lesser((block + 1) * size, source.n_rows)
    for start in range(block * size, end_row, TILE):
        n, row = lesser(TILE, end_row - start), source.first_row + start
        by_row = at(out.by_row, (panel * out.n_rows + row) * out.stride)
        for index in range(first, lesser(first + out.panel_width, len(source.columns))):
            _code_tile(source, index, start, n, bins, values, codes)
            copy(at(out.by_column, index * out.n_rows + row), codes, n)
            for i in range(n):
                by_row[i * out.stride + index - first] = codes[i]


@kernel
def _code_part(
    board: Board, source: _Source, bins: Bins, out: DenseCodes, size: int, tiles: tuple
) -> None:
    n_panels = -(-len(source.columns) // out.panel_width)
    n_jobs = n_panels * -(-source.n_rows // size)
    run_jobs(board, n_jobs, _code_block, (source, bins, out, size, tiles))


def code_dense(parts: list[Part], bins: Bins, team: Team) -> DenseCodes:
    n_rows, n_features = sum(part.n_rows for part in parts), len(bins.features)
    workspace, dtype = Workspace(), np.min_scalar_type(bins.n_codes - 1)
    n_strips = -(-n_features // STRIP)
    strip_width = -(-n_features // n_strips)
    panel_width = PANEL // dtype.itemsize * strip_width
    n_panels = -(-n_features // panel_width)
    stride = 1 << (min(n_features, panel_width) - 1).bit_length()
    by_row = workspace.flat(n_panels * n_rows * stride + ROW_BYTES, dtype)
    by_column = workspace.flat(n_features * n_rows, dtype)
    out, first_row = DenseCodes(by_row, by_column, n_rows, strip_width, panel_width, stride), 0
    tiles = per_thread(team, TILE, np.float64), per_thread(team, TILE, np.int64)
    for part in parts:
        rows = np.empty(0, np.int32) if part.rows is None else part.rows
        source = _Source(locate_columns(part.table), rows, part.n_rows, first_row)
        size = TILE * team.job_size(-(-part.n_rows // TILE) * n_panels, 64 // stride, 512)
        _code_part(team.board, source, bins, out, size, tiles)
        first_row += part.n_rows
    return out
