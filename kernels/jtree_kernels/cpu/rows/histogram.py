"""Summing entries by feature and bin."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cpu.batch import NO_FEATURE, Histograms, Local, Nodes, figures_of, row, widths_of
from jtree_kernels.cpu.rows.pieces import FEATURES_PER_JOB, NO_EXTRA, Pieces
from jtree_kernels.cpu.storage.coding import bin_shift
from jtree_kernels.cpu.storage.reading import Codes, Keys, read_keys, read_neighbours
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
from jtree_kernels.runtime.board import Board, run_in_ranges
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    lesser,
    own,
    pointers,
    with_first,
)
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import clear, four_from

_TILE = 4096  # entries, enough to repay bringing a feature's cells into the cache
_STRIDE = _TILE + 32  # which keeps the lanes out of each other's cache sets


class Summing(NamedTuple):
    """What the jobs of one batch have in common."""

    codes: Codes
    maps: Array
    entries: Entries
    pieces: Pieces
    extras: Array
    # Per thread, for a tile.
    steps: Array
    keys: Array


class _Target(NamedTuple):
    """The histogram that one piece goes to."""

    cells: Pointer
    features: Pointer
    offsets: Pointer
    bits: int


def new_steps(criterion: Criterion, allocate: Allocate) -> Array:
    """No step is wider than the head and two numbers for each output."""
    return allocate(_TILE * (HEAD + 2 * (criterion.outputs or 1)), widths_of(criterion).cell_dtype)


def new_keys(n_slots: int, allocate: Allocate) -> Array:
    return allocate(min(n_slots, FEATURES_PER_JOB) * _STRIDE, np.uint16)


@inline
def _lane(maps: Array, target: _Target, width: int, slot: int) -> tuple[int, Pointer]:
    """One feature's shift and cells."""
    shift = bin_shift(maps[target.features[slot]], target.bits)
    return shift, at(target.cells, (target.offsets[slot] - target.offsets[0]) * width)


@inline
def _add_tile(criterion: Criterion, summing: Summing, target: _Target, slots: Span, n: int) -> None:
    """Four features at a time, so that rows in one bin do not wait for each other's sums."""
    maps, width, (first, end) = summing.maps, cell_width(criterion), slots
    for slot in range(first, end, 4):
        (b, c, d), n_lanes = four_from(slot, end), end - slot
        shift_a, cells_a = _lane(maps, target, width, slot)
        shift_b, cells_b = _lane(maps, target, width, b)
        shift_c, cells_c = _lane(maps, target, width, c)
        shift_d, cells_d = _lane(maps, target, width, d)
        for i in range(n):
            keys = at(summing.keys, (slot - first) * _STRIDE + i)
            step = at(summing.steps, i * step_width(criterion))
            head = step[0]
            add_step(criterion, at(cells_a, (keys[0] >> shift_a) * width), step, head, 1)
            if n_lanes > 1:
                add_step(criterion, at(cells_b, (keys[_STRIDE] >> shift_b) * width), step, head, 1)
            if n_lanes > 2:
                bin = keys[2 * _STRIDE] >> shift_c
                add_step(criterion, at(cells_c, bin * width), step, head, 1)
            if n_lanes > 3:
                bin = keys[3 * _STRIDE] >> shift_d
                add_step(criterion, at(cells_d, bin * width), step, head, 1)


@inline
def _sum_pieces(
    job: int, thread: int, criterion: Criterion, nodes: Nodes, shared: Summing, out: Histograms
) -> None:
    """One job's pieces, for one group of features."""
    summing = own(shared, thread)
    codes, maps, entries, pieces, extras, steps, keys = summing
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
        target = _Target(cells, features, offsets, out.plans[index].bits)
        n_cells = (offsets[end] - offsets[first]) * width
        clear(at(cells, (offsets[first] - offsets[0]) * width), n_cells)
        summary = Summary(nodes.open[index], *figures_of(nodes, index))
        for start in range(piece.start, piece.end if end > first else 0, _TILE):
            n, rows = lesser(_TILE, piece.end - start), at(entries.rows, start)
            if n_slots == len(maps):
                read_neighbours(
                    codes, at(features, first), end - first, rows, n, Keys(keys, _STRIDE)
                )
            else:
                read_keys(codes, at(features, first), end - first, rows, n, Keys(keys, _STRIDE))
            write_steps(criterion, summary, entries, (start, start + n), steps)
            if is_binary(criterion):  # a constant width saves a quarter
                _add_tile(with_first(criterion, 2), summing, target, (first, end), n)
            else:
                _add_tile(criterion, summing, target, (first, end), n)


@kernel
def sum_pieces(
    board: Board, criterion: Criterion, nodes: Nodes, summing: Summing, out: Histograms
) -> None:
    n_jobs = len(summing.pieces.job_ends) * -(-out.features.shape[1] // FEATURES_PER_JOB)
    run_in_ranges(board, n_jobs, _sum_pieces, (criterion, nodes, pointers(summing), out))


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
