"""Summing entries by feature and bin."""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import Array
from jtree_kernels.cpu.batch import NO_FEATURE, Histograms, Local, Nodes, figures_of, row, widths_of
from jtree_kernels.cpu.rows.pieces import FEATURES_PER_JOB, NO_EXTRA, Pieces
from jtree_kernels.cpu.storage.coding import bin_shift
from jtree_kernels.rule.constants import HEAD
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    add_step,
    is_binary,
    step_width,
    write_steps,
)
from jtree_kernels.rule.criteria.sums import cell_width
from jtree_kernels.rule.records import Allocate, Entries, Span, Summary
from jtree_kernels.runtime.board import Board, run_jobs
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    lesser,
    own,
    pointers,
    prefetch,
    with_first,
)
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import clear

_TILE = 512  # rows whose codes stay in cache while the features take turns
_STRETCH = 32


class Codes(NamedTuple):
    """The table's codes, by row or by column."""

    cells: Array
    maps: Array
    row_step: int
    feature_step: int


class Summing(NamedTuple):
    """What the jobs of one batch have in common."""

    codes: Codes
    entries: Entries
    pieces: Pieces
    extras: Array
    steps: Array  # per thread


class _Target(NamedTuple):
    """The histogram that one piece goes to."""

    cells: Pointer
    features: Pointer
    offsets: Pointer
    bits: int
    draws: bool  # its slots do not hold all features in order


def new_steps(criterion: Criterion, allocate: Allocate) -> Array:
    """No step is wider than the head and two numbers for each output."""
    return allocate(_TILE * (HEAD + 2 * (criterion.outputs or 1)), widths_of(criterion).cell_dtype)


@inline
def _lane(codes: Codes, target: _Target, width: int, slot: int) -> tuple[Pointer, int, Pointer]:
    """One feature's codes, shift and cells."""
    feature, first_bin = target.features[slot], target.offsets[slot] - target.offsets[0]
    shift = bin_shift(codes.maps[feature], target.bits)
    return at(codes.cells, feature * codes.feature_step), shift, at(target.cells, first_bin * width)


@inline
def _add_tile(
    criterion: Criterion,
    codes: Codes,
    target: _Target,
    slots: Span,
    rows: Pointer,
    sizes: tuple[int, int],
    steps: Pointer,
) -> None:
    """Four features at a time, so that rows in one bin do not wait for each other's sums.

    `sizes` counts this tile's rows and the next's, whose codes are fetched a few at a time
    meanwhile: asked for all at once, most would be dropped.
    """
    row_step, width, (first, end), (n, n_next) = codes.row_step, cell_width(criterion), slots, sizes
    # The ends of the part of a row that holds these features. In columns, fetch the next four.
    first_code = at(codes.cells, 0 if target.draws else first)
    last_code = at(codes.cells, (len(codes.maps) if target.draws else end) - 1)
    per_stretch, ahead = -(-_STRETCH // -(-(end - first) // 4)) * (codes.feature_step == 1), n
    for slot in range(first, end, 4):
        codes_a, shift_a, cells_a = _lane(codes, target, width, slot)
        codes_b, shift_b, cells_b = _lane(codes, target, width, lesser(slot + 1, end - 1))
        codes_c, shift_c, cells_c = _lane(codes, target, width, lesser(slot + 2, end - 1))
        codes_d, shift_d, cells_d = _lane(codes, target, width, lesser(slot + 3, end - 1))
        n_lanes = end - slot
        n_columns_ahead = lesser(n_lanes - 4, 4) if codes.feature_step > 1 else 0
        for start in range(0, n, _STRETCH):
            for i in range(ahead, lesser(ahead + per_stretch, n + n_next)):
                prefetch(first_code, rows[i] * row_step)
                prefetch(last_code, rows[i] * row_step)
            ahead += per_stretch
            for later in range(slot + 4, slot + 4 + n_columns_ahead):
                column = at(codes.cells, target.features[later] * codes.feature_step)
                for i in range(start, lesser(start + _STRETCH, n)):
                    prefetch(column, rows[i])
            for i in range(start, lesser(start + _STRETCH, n)):
                to_row, step = rows[i] * row_step, at(steps, i * step_width(criterion))
                a, b, c, d = codes_a[to_row], codes_b[to_row], codes_c[to_row], codes_d[to_row]
                head = step[0]
                add_step(criterion, at(cells_a, (a >> shift_a) * width), step, head, 1)
                if n_lanes > 1:
                    add_step(criterion, at(cells_b, (b >> shift_b) * width), step, head, 1)
                if n_lanes > 2:
                    add_step(criterion, at(cells_c, (c >> shift_c) * width), step, head, 1)
                if n_lanes > 3:
                    add_step(criterion, at(cells_d, (d >> shift_d) * width), step, head, 1)


@inline
def _sum_pieces(
    job: int, thread: int, criterion: Criterion, nodes: Nodes, shared: Summing, out: Histograms
) -> None:
    """One job's pieces, for one group of features."""
    codes, entries, pieces, extras, steps = own(shared, thread)
    n_slots, width = out.features.shape[1], cell_width(criterion)
    part, group = divmod(job, -(-n_slots // FEATURES_PER_JOB))
    for position in range(pieces.job_ends[part - 1] if part else 0, pieces.job_ends[part]):
        piece, first = pieces.list[position], group * FEATURES_PER_JOB
        index, end = piece.node, lesser(first + FEATURES_PER_JOB, n_slots)
        features, offsets = row(out.features, index), row(out.offsets, index)
        while end > first and features[end - 1] == NO_FEATURE:
            end -= 1
        cells = at(out.cells, offsets[0] * width)
        if piece.extra != NO_EXTRA:
            cells = at(extras, piece.extra * width)
        target = _Target(cells, features, offsets, out.plans[index].bits, n_slots < len(codes.maps))
        n_cells = (offsets[end] - offsets[first]) * width
        clear(at(cells, (offsets[first] - offsets[0]) * width), n_cells)
        summary = Summary(nodes.open[index], *figures_of(nodes, index))
        for start in range(piece.start, piece.end if end > first else 0, _TILE):
            n, rows = lesser(_TILE, piece.end - start), at(entries.rows, start)
            sizes, slots = (n, lesser(_TILE, piece.end - start - n)), (first, end)
            if start == piece.start and codes.feature_step == 1:  # no tile before has fetched it
                for i in range(lesser(n, 4 * _STRETCH)):
                    prefetch(codes.cells, rows[i] * codes.row_step + first)
            write_steps(criterion, summary, entries, (start, start + n), steps)
            if is_binary(criterion):  # a constant width saves a quarter
                _add_tile(with_first(criterion, 2), codes, target, slots, rows, sizes, steps)
            else:
                _add_tile(criterion, codes, target, slots, rows, sizes, steps)


@kernel
def sum_pieces(
    board: Board, criterion: Criterion, nodes: Nodes, summing: Summing, out: Histograms
) -> None:
    n_jobs = len(summing.pieces.job_ends) * -(-out.features.shape[1] // FEATURES_PER_JOB)
    run_jobs(board, n_jobs, _sum_pieces, (criterion, nodes, pointers(summing), out))


@inline
def remove_entries(
    criterion: Criterion,
    local: Local,
    summary: Summary,
    span: Span,
    out: Histograms,
    steps: Pointer,
) -> None:
    """Take entries out of the first node's histogram of all features."""
    (binned, entries), bits, width = local, out.plans[0].bits, cell_width(criterion)
    for start in range(span[0], span[1], _TILE):
        n, rows = lesser(_TILE, span[1] - start), at(entries.rows, start)
        write_steps(criterion, summary, entries, (start, start + n), steps)
        for feature in range(len(binned.maps)):
            cells, codes = at(out.cells, out.offsets[0, feature] * width), at(binned.codes, feature)
            shift = bin_shift(binned.maps[feature], bits)
            for i in range(n):
                step, code = at(steps, i * step_width(criterion)), codes[rows[i] * len(binned.maps)]
                add_step(criterion, at(cells, (code >> shift) * width), step, step[0], -1)
